# Copy this to .github/workflows/runner.yml, and config.yaml and start.sh to .github/hermes-runner/.
name: Runner

on:
  issues:
    types: [labeled]
  # On a private repository, each run is billed a minute or two for each runner, even if there is nothing to do.
  schedule:
    - cron: "7 */2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  run:
    # The queue's label, as in config.yaml.
    if: github.event_name != 'issues' || github.event.label.name == 'agent'
    concurrency: hermes-runner-${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        # For more runners: [1, 2, 3]
        runner: [1]
    runs-on: ubuntu-latest
    timeout-minutes: 350
    steps:
      - uses: actions/checkout@v4
        with:
          sparse-checkout: .github/hermes-runner
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install hermes-agent==0.19.0 "$WHEEL_URL"
        env:
          WHEEL_URL: ${{ vars.HERMES_ISSUES_WHEEL_URL }}
      # A cancelled job gets less time than a runner needs to save its work, so this ends it first.
      - run: timeout --preserve-status 330m sh .github/hermes-runner/start.sh --once
        env:
          HERMES_HOME: ${{ runner.temp }}/hermes
          RUNNER_CONFIG: .github/hermes-runner/config.yaml
          # Not GITHUB_TOKEN: that belongs to no account, and its pull requests start no CI.
          HERMES_ISSUE_ORCHESTRATOR_GITHUB_TOKEN: ${{ secrets.RUNNER_TOKEN }}
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
