# Hermes's configuration for a runner, for every recipe in this folder. Keys and tokens go into the environment.
model:
  provider: openrouter
  default: anthropic/claude-sonnet-4.6

plugins:
  enabled: [hermes-issue-orchestrator]
  entries:
    hermes-issue-orchestrator:
      settings:
        repo: acme/widgets
        # For Gitea, with HERMES_ISSUE_ORCHESTRATOR_GITEA_TOKEN:
        # forge: gitea
        # api_url: https://gitea.example.com
        queue_label: agent
        worker: runner
        verify_command: make test
        daily_cost_budget: 20
