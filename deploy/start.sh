#!/bin/sh
# Starts a runner in a home that may be empty. The arguments go to `hermes issues run`.
set -eu
# Hermes wants its configuration in its home, which it must be able to write to.
mkdir -p "$HERMES_HOME"
cat "$RUNNER_CONFIG" >"$HERMES_HOME/config.yaml"
exec hermes issues run "$@"
