# A draft entry for Hermes's plugin catalog, where the plugin's own name is taken.
# Before submitting it, fill in `repo`, `sha`, `maintainer` and `docs_url`.
# Hermes's validator passes it with one warning, about imports that are no public plugin API, such as `cron.jobs`.
name: hermes-issue-orchestrator-rs
repo: https://github.com/OWNER/hermes-issue-orchestrator
sha: "0000000000000000000000000000000000000000"
maintainer: OWNER
docs_url: https://github.com/OWNER/hermes-issue-orchestrator#readme
description: >-
  An issue queue on GitHub or Gitea that many agents can share, and a runner and a Copilot pipeline that take issues to merged pull requests.
  A Rust replacement for krantikaridev's hermes-issue-orchestrator, whose settings, tools and database it keeps.
  `hermes issues setup` runs cargo to build its library. It calls only your forge, posts comments without a prompt and,
  with the runner or Copilot, merges pull requests. The runner starts agents. No telemetry or self-update; see docs/reference/disclosure.md.
tier: community
category: automation
requires_hermes: ">=0.19.0"
capabilities:
  provides_tools: [issue_claim, issue_comment_progress, issue_handoff, issue_review]
  provides_hooks:
    - post_api_request
    - post_llm_call
    - pre_llm_call
    - pre_tool_call
    - transform_tool_result
    - api_request_error
    - subagent_start
    - on_session_finalize
  provides_middleware: []
  requires_env: []
