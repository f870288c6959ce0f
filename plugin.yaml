name: hermes-issue-orchestrator
description: Leave agents alone with a backlog on GitHub or Gitea. A runner from issue to merge, a shared queue, and a Copilot pipeline.
author: The hermes-issue-orchestrator contributors
license: MIT
kind: standalone
requires_hermes: ">=0.19.0"
tags: [github, gitea, issues, automation, cron]
optional_env:
  - name: HERMES_ISSUE_ORCHESTRATOR_GITHUB_TOKEN
    description: A fine-grained GitHub token, for auth_method pat
    url: https://github.com/settings/personal-access-tokens/new
    secret: true
  - name: HERMES_ISSUE_ORCHESTRATOR_GITEA_TOKEN
    description: A Gitea token, for forge gitea
    secret: true
  - name: HERMES_ISSUE_ORCHESTRATOR_GITHUB_CLIENT_ID
    description: The client ID of your GitHub OAuth app, for auth_method oauth
  - name: HERMES_ISSUE_ORCHESTRATOR_GITHUB_CLIENT_SECRET
    description: The client secret of your GitHub OAuth app, for auth_method oauth
    secret: true
oauth:
  - id: github
    authorize_url: https://github.com/login/oauth/authorize
    token_url: https://github.com/login/oauth/access_token
    scopes: [public_repo]
    client_id_env: HERMES_ISSUE_ORCHESTRATOR_GITHUB_CLIENT_ID
    client_secret_env: HERMES_ISSUE_ORCHESTRATOR_GITHUB_CLIENT_SECRET
    hosts: [api.github.com]
# generated: begin
version: "2.0.0"
provides_tools:
  - issue_claim
  - issue_comment_progress
  - issue_handoff
  - issue_review
provides_hooks:
  - post_api_request
  - api_request_error
  - post_llm_call
  - pre_llm_call
  - pre_tool_call
  - transform_tool_result
  - subagent_start
  - on_session_finalize
config_schema:
  repo:
    type: string
    default: ""
    description: "The repository, as owner/name or its URL"
  forge:
    type: string
    default: "github"
    description: "github or gitea; forgejo and codeberg mean gitea"
  api_url:
    type: string
    default: "https://api.github.com"
    description: "A Gitea's address, or the API of a GitHub Enterprise"
  allow_http:
    type: boolean
    default: false
    description: "Lets api_url be plain HTTP to another machine, as on a home network"
  auth_method:
    type: string
    default: "pat"
    description: "pat for a token; on GitHub also app, or oauth"
  app_id:
    type: string
    default: ""
    description: "With auth_method app: the GitHub App's id or client id"
  worker_logins:
    type: list
    default: []
    description: "The GitHub Apps that share the queue, such as my-app[bot]. No other bot's claims count"
  worker:
    type: string
    default: "hermes"
    description: "Who writes the code: runner, hermes or copilot"
  queue_label:
    type: string
    default: ""
    description: "Auto-pick takes only issues with this label, or with all of several"
  queue_assignee:
    type: string
    default: ""
    description: "Auto-pick takes only issues of this login; none means unassigned"
  priority_labels:
    type: list
    default: []
    description: "Labels to take first, in order"
  trusted_authors:
    type: list
    default: []
    description: "Logins trusted besides people with write access; * trusts everyone"
  bot_logins:
    type: list
    default: []
    description: "Runner, Copilot: accounts that are bots, since Gitea marks none as one"
  queues:
    type: object
    default: {}
    description: "Named queues; each may override any key but those for the forge and its sign-in"
  agent:
    type: string
    default: "hermes"
    description: "Runner: the agent that writes: hermes, claude, codex, opencode or command"
  agent_model:
    type: string
    default: ""
    description: "Runner: the model that writes; empty is the agent's own"
  agent_args:
    type: string
    default: ""
    description: "Runner: more arguments for the agent, as in a shell. A different review_agent or fallback_agent does not get them"
  agent_command:
    type: string
    default: ""
    description: "Runner: the shell line that agent: command runs"
  agent_env:
    type: list
    default: []
    description: "Runner: names of further variables that the agent and the commands may see"
  review_agent:
    type: string
    default: ""
    description: "Runner: the agent that reviews; empty is the same as agent"
  review_model:
    type: string
    default: ""
    description: "Runner: the model that reviews; empty is the agent's own"
  fallback_agent:
    type: string
    default: ""
    description: "Runner: the agent that works while the first is at a limit or down, and in an issue's last attempt"
  fallback_model:
    type: string
    default: ""
    description: "Runner: the fallback's model. With no fallback_agent, the first agent falls back to it"
  instructions:
    type: string
    default: ""
    description: "Runner: added to each prompt"
  max_agents:
    type: integer
    default: 2
    description: "Runner: agents at once on this runner"
  stall_minutes:
    type: number
    default: 15
    description: "Runner: an agent with no sign of life for this long is stopped"
  timeout_minutes:
    type: number
    default: 90
    description: "Runner, Copilot: longest run of an agent or a command, and longest wait"
  max_attempts:
    type: integer
    default: 3
    description: "Unattended tries at one issue before it is paused"
  setup_command:
    type: string
    default: ""
    description: "Runner: runs in each new workspace"
  verify_command:
    type: string
    default: ""
    description: "Runner: must pass before a pull request is opened, updated or merged"
  sandbox:
    type: string
    default: "auto"
    description: "Runner: what confines agents and commands: auto, bubblewrap, landlock, seatbelt or off"
  sandbox_read:
    type: list
    default: []
    description: "Runner: more paths that agents and commands may read; ~ is your home"
  sandbox_write:
    type: list
    default: []
    description: "Runner: more paths that agents and commands may write"
  sandbox_network:
    type: string
    default: "public"
    description: "Runner: what they may connect to: public, host for no limit, or a list of hosts with *. patterns"
  sandbox_ports:
    type: list
    default: []
    description: "Runner: ports of this machine that they may connect to"
  wrapper_command:
    type: string
    default: ""
    description: "Runner: goes before the agent and both commands, in place of sandbox: auto; {workspace} is filled in"
  base_branch:
    type: string
    default: ""
    description: "Runner, Copilot: the branch to start from; empty is the default branch"
  branch_prefix:
    type: string
    default: "agent/"
    description: "Runner: the branch is agent/issue-12"
  protected_paths:
    type: list
    default: [".github/",".gitea/",".forgejo/","action.yml","action.yaml",".circleci/",".drone.yml",".woodpecker*","CODEOWNERS"]
    description: "Runner: globs that it never pushes by itself; [] is none. .gitmodules and .lfsconfig are always protected"
  commit_name:
    type: string
    default: ""
    description: "Runner: the author of its commits; empty is the account's login"
  commit_email:
    type: string
    default: ""
    description: "Runner: that author's address; empty is the account's no-reply address"
  sign_off:
    type: boolean
    default: false
    description: "Runner: adds Signed-off-by to its commits, for DCO checks"
  signing_key:
    type: string
    default: ""
    description: "Runner: the file of a private SSH key, which signs every commit. No agent can read it"
  review:
    type: string
    default: ""
    description: "Runner, Copilot: who approves a merge: human, agent, none or, for the runner, auto. Empty is human for the runner, and agent for Copilot"
  reviewers:
    type: list
    default: []
    description: "Runner: the people, or teams as org/team, whose review is requested when a pull request is ready for a person"
  require_ci:
    type: boolean
    default: true
    description: "Runner, Copilot: with false, a commit with no checks, or only skipped ones, may merge"
  merge_method:
    type: string
    default: "squash"
    description: "Runner, Copilot: squash, merge or rebase"
  max_fix_rounds:
    type: integer
    default: 2
    description: "Runner, Copilot: times that the agent is asked to fix one pull request, or a failed verify"
  max_open_prs:
    type: integer
    default: 10
    description: "Runner: with this many of the queue's pull requests open, no new issue starts"
  hold_labels:
    type: list
    default: ["do-not-merge","do not merge","hold"]
    description: "Runner, Copilot: a pull request with one of these is left alone"
  resolve_threads:
    type: string
    default: "bots"
    description: "Runner, Copilot: whose open threads are resolved to merge: bots, all or none"
  test_paths:
    type: list
    default: ["test/","tests/","spec/","__tests__/","__mocks__/","testdata/","fixtures/","snapshots/","__snapshots__/","*.snap","test_*","*_test.*","*_spec.*","*.test.*","*.spec.*","test.*","tests.*","conftest.py","*.bats"]
    description: "Runner: globs for test files; [] turns the evidence off"
  sensitive_paths:
    type: list
    default: ["package.json","*.lock","*.lockb","*-lock.*","npm-shrinkwrap.json","requirements*","constraints*","pyproject.toml","setup.py","setup.cfg","Pipfile","Cargo.toml","go.mod","go.sum","go.work","Gemfile","*.gemspec","pom.xml","*.gradle","*.gradle.kts","composer.json","vendor/","Makefile","*.mk","CMakeLists.txt","justfile","Rakefile","build.rs","rust-toolchain*","tsconfig*.json","*.config.*","*.ini","conftest.py","noxfile.py","sitecustomize.py","*.pth","*_helper.rb","scripts/",".*","ci/","Jenkinsfile","azure-pipelines.yml","Dockerfile*","Containerfile","*compose*.y*ml","Procfile","deploy/","k8s/","helm/","*.tf","migrations/","migrate/","AGENTS.md","CLAUDE.md","GEMINI.md","SKILL.md","CONTRIBUTING.md"]
    description: "Runner: globs for files whose change review: auto leaves to a person"
  auto_max_lines:
    type: integer
    default: 200
    description: "Runner: review: auto leaves a change of more lines outside tests to a person"
  on_red_base:
    type: string
    default: "revert"
    description: "Runner: when the base's checks fail: revert, hold or ignore"
  base_fix_label:
    type: string
    default: "fixes-base"
    description: "Runner: an issue with this label goes first, and is taken although the base is red"
  cost_budget:
    type: number
    default: 0
    description: "Dollars that one issue may use, such as 2.50; 0 is no limit"
  token_budget:
    type: integer
    default: 0
    description: "Tokens, in plus out, that one issue may use; 0 is no limit"
  daily_cost_budget:
    type: number
    default: 0
    description: "Dollars that all workers on the repository may use in 24 hours; 0 is no limit"
  daily_token_budget:
    type: integer
    default: 0
    description: "Tokens that all workers on the repository may use in 24 hours; 0 is no limit"
  prices:
    type: object
    default: {}
    description: "Dollars per million tokens, by model: {my-model: {in: 3, cached: 0.3, out: 15}}"
  notify:
    type: list
    default: []
    description: "Where news goes: Hermes's delivery targets, such as telegram"
  notify_command:
    type: string
    default: ""
    description: "A shell line that gets each piece of news on standard input, as JSON"
  in_progress_label:
    type: string
    default: "in-progress"
    description: "Added on claim, removed on handoff"
  paused_label:
    type: string
    default: "status: pipeline-paused"
    description: "An issue that carries it is left alone"
  lease_seconds:
    type: integer
    default: 3600
    description: "How long a silent claim holds; at least 5"
  claim_settle_seconds:
    type: number
    default: 2
    description: "How long a claim waits for rivals to show; 0 to 30"
  poll_seconds:
    type: number
    default: 30
    description: "Runner: how often the forge is asked for news; at least 1"
  allow_close:
    type: boolean
    default: true
    description: "Hermes: with false an agent's close is refused: only a merge or a person closes"
  progress_enabled:
    type: boolean
    default: true
    description: "Hermes: post a progress line after a turn"
  progress_include_reply:
    type: boolean
    default: false
    description: "Hermes: use the reply's first line, scrubbed, up to 180 characters"
  progress_min_interval_seconds:
    type: integer
    default: 90
    description: "Hermes: least gap between progress lines on an issue; 0 removes it"
  progress_style:
    type: string
    default: "comment"
    description: "Hermes: comment adds a line each time; edit keeps the claim comment current"
  max_in_flight:
    type: integer
    default: 1
    description: "Copilot: issues of the queue with Copilot at once"
  copilot_model:
    type: string
    default: ""
    description: "Copilot: the model to ask for; empty is GitHub's default"
  copilot_instructions:
    type: string
    default: ""
    description: "Copilot: sent with each assignment"
  ruleset_label:
    type: string
    default: "status: ruleset-blocked"
    description: "Copilot: pauses an issue that repository rules stop"
# generated: end
  github_token:
    type: secret
    env: HERMES_ISSUE_ORCHESTRATOR_GITHUB_TOKEN
    description: "A fine-grained GitHub token with read and write on Issues; for the runner, also on Contents and Pull requests, and read on Actions and Commit statuses"
  gitea_token:
    type: secret
    env: HERMES_ISSUE_ORCHESTRATOR_GITEA_TOKEN
    description: "A Gitea token that may write issues and repositories, and read users and organizations"
