# From the repository's root, on Linux with a C library no newer than Debian 13's:
#   cargo xtask wheel --out deploy/dist && docker build -t hermes-runner deploy
FROM python:3.12-slim-trixie

# Add what your verify_command and your agent need.
RUN apt-get update && apt-get install -y --no-install-recommends git make tini && rm -rf /var/lib/apt/lists/*

COPY dist/*.whl /tmp/dist/
RUN pip install --no-cache-dir hermes-agent==0.19.0 /tmp/dist/*.whl
COPY start.sh /etc/hermes-runner/start.sh

RUN useradd --create-home --uid 10001 runner
USER 10001
ENV HOME=/home/runner HERMES_HOME=/home/runner/.hermes RUNNER_CONFIG=/config/config.yaml

HEALTHCHECK --interval=60s --timeout=30s --start-period=60s CMD ["hermes", "issues", "status"]
# tini reaps the processes that agents leave behind.
ENTRYPOINT ["tini", "--", "sh", "/etc/hermes-runner/start.sh"]
