//! Every setting, once. Defaults, `plugin.yaml` and the table in `docs/reference/settings.md` all come from here.

pub struct Key {
    pub name: &'static str,
    /// As Hermes's `config_schema` calls it.
    pub kind: &'static str,
    /// As a person would type it.
    pub default: &'static str,
    pub meaning: &'static str,
}

/// These hold for the whole profile: a named queue cannot override them.
pub const TOP_LEVEL_ONLY: [&str; 7] =
    ["forge", "auth_method", "app_id", "worker_logins", "api_url", "allow_http", "queues"];

pub const GITHUB_API: &str = "https://api.github.com";

/// What says how CI runs, or runs there with its secrets, and who must review. Beside the workflows, a forge's folder
/// has their scripts and local actions, and the runner's own recipe for Actions.
const PROTECTED_PATHS: &str =
    ".github/, .gitea/, .forgejo/, action.yml, action.yaml, .circleci/, .drone.yml, .woodpecker*, CODEOWNERS";
/// The usual layouts of Python, JavaScript, Go, Rust, Java, Ruby and shell, with their fixtures and snapshots.
const TEST_PATHS: &str = "test/, tests/, spec/, __tests__/, __mocks__/, testdata/, fixtures/, snapshots/, __snapshots__/, \
    *.snap, test_*, *_test.*, *_spec.*, *.test.*, *.spec.*, test.*, tests.*, conftest.py, *.bats";
/// Dependencies; then the build's and the tests' configuration; CI and deployment; migrations; instructions for agents.
pub const SENSITIVE_PATHS: &str = "package.json, *.lock, *.lockb, *-lock.*, npm-shrinkwrap.json, requirements*, constraints*, \
    pyproject.toml, setup.py, setup.cfg, Pipfile, Cargo.toml, go.mod, go.sum, go.work, Gemfile, *.gemspec, pom.xml, \
    *.gradle, *.gradle.kts, composer.json, vendor/, \
    Makefile, *.mk, CMakeLists.txt, justfile, Rakefile, build.rs, rust-toolchain*, tsconfig*.json, *.config.*, *.ini, \
    conftest.py, noxfile.py, sitecustomize.py, *.pth, *_helper.rb, scripts/, \
    .*, ci/, Jenkinsfile, azure-pipelines.yml, Dockerfile*, Containerfile, *compose*.y*ml, Procfile, deploy/, k8s/, helm/, *.tf, \
    migrations/, migrate/, AGENTS.md, CLAUDE.md, GEMINI.md, SKILL.md, CONTRIBUTING.md";

const fn key(name: &'static str, kind: &'static str, default: &'static str, meaning: &'static str) -> Key {
    Key { name, kind, default, meaning }
}

/// The settings, under their headings in the manual.
#[rustfmt::skip]
pub const GROUPS: &[(&str, &[Key])] = &[
    ("The repository", &[
        key("repo", "string", "", "The repository, as owner/name or its URL"),
        key("forge", "string", "github", "github or gitea; forgejo and codeberg mean gitea"),
        key("api_url", "string", GITHUB_API, "A Gitea's address, or the API of a GitHub Enterprise"),
        key("allow_http", "boolean", "false", "Lets api_url be plain HTTP to another machine, as on a home network"),
        key("auth_method", "string", "pat", "pat for a token; on GitHub also app, or oauth"),
        key("app_id", "string", "", "With auth_method app: the GitHub App's id or client id"),
        key("worker_logins", "list", "", "The GitHub Apps that share the queue, such as my-app[bot]. No other bot's claims count"),
    ]),
    ("Which issues", &[
        key("worker", "string", "hermes", "Who writes the code: runner, hermes or copilot"),
        key("queue_label", "string", "", "Auto-pick takes only issues with this label, or with all of several"),
        key("queue_assignee", "string", "", "Auto-pick takes only issues of this login; none means unassigned"),
        key("priority_labels", "list", "", "Labels to take first, in order"),
        key("trusted_authors", "list", "", "Logins trusted besides people with write access; * trusts everyone"),
        key("bot_logins", "list", "", "Runner, Copilot: accounts that are bots, since Gitea marks none as one"),
        key("queues", "object", "", "Named queues; each may override any key but those for the forge and its sign-in"),
    ]),
    ("Agents", &[
        key("agent", "string", "hermes", "Runner: the agent that writes: hermes, claude, codex, opencode or command"),
        key("agent_model", "string", "", "Runner: the model that writes; empty is the agent's own"),
        key("agent_args", "string", "", "Runner: more arguments for the agent, as in a shell. A different review_agent or fallback_agent does not get them"),
        key("agent_command", "string", "", "Runner: the shell line that agent: command runs"),
        key("agent_env", "list", "", "Runner: names of further variables that the agent and the commands may see"),
        key("review_agent", "string", "", "Runner: the agent that reviews; empty is the same as agent"),
        key("review_model", "string", "", "Runner: the model that reviews; empty is the agent's own"),
        key("fallback_agent", "string", "", "Runner: the agent that works while the first is at a limit or down, and in an issue's last attempt"),
        key("fallback_model", "string", "", "Runner: the fallback's model. With no fallback_agent, the first agent falls back to it"),
        key("instructions", "string", "", "Runner: added to each prompt"),
        key("max_agents", "integer", "2", "Runner: agents at once on this runner"),
        key("stall_minutes", "number", "15", "Runner: an agent with no sign of life for this long is stopped"),
        key("timeout_minutes", "number", "90", "Runner, Copilot: longest run of an agent or a command, and longest wait"),
        key("max_attempts", "integer", "3", "Unattended tries at one issue before it is paused"),
    ]),
    ("Builds and the sandbox", &[
        key("setup_command", "string", "", "Runner: runs in each new workspace"),
        key("verify_command", "string", "", "Runner: must pass before a pull request is opened, updated or merged"),
        key("sandbox", "string", "auto", "Runner: what confines agents and commands: auto, bubblewrap, landlock, seatbelt or off"),
        key("sandbox_read", "list", "", "Runner: more paths that agents and commands may read; ~ is your home"),
        key("sandbox_write", "list", "", "Runner: more paths that agents and commands may write"),
        key("sandbox_network", "string", "public", "Runner: what they may connect to: public, host for no limit, or a list of hosts with *. patterns"),
        key("sandbox_ports", "list", "", "Runner: ports of this machine that they may connect to"),
        key("wrapper_command", "string", "", "Runner: goes before the agent and both commands, in place of sandbox: auto; {workspace} is filled in"),
    ]),
    ("Branches and commits", &[
        key("base_branch", "string", "", "Runner, Copilot: the branch to start from; empty is the default branch"),
        key("branch_prefix", "string", "agent/", "Runner: the branch is agent/issue-12"),
        key("protected_paths", "list", PROTECTED_PATHS, "Runner: globs that it never pushes by itself; [] is none. .gitmodules and .lfsconfig are always protected"),
        key("commit_name", "string", "", "Runner: the author of its commits; empty is the account's login"),
        key("commit_email", "string", "", "Runner: that author's address; empty is the account's no-reply address"),
        key("sign_off", "boolean", "false", "Runner: adds Signed-off-by to its commits, for DCO checks"),
        key("signing_key", "string", "", "Runner: the file of a private SSH key, which signs every commit. No agent can read it"),
    ]),
    ("Reviews and merges", &[
        key("review", "string", "", "Runner, Copilot: who approves a merge: human, agent, none or, for the runner, auto. Empty is human for the runner, and agent for Copilot"),
        key("reviewers", "list", "", "Runner: the people, or teams as org/team, whose review is requested when a pull request is ready for a person"),
        key("require_ci", "boolean", "true", "Runner, Copilot: with false, a commit with no checks, or only skipped ones, may merge"),
        key("merge_method", "string", "squash", "Runner, Copilot: squash, merge or rebase"),
        key("max_fix_rounds", "integer", "2", "Runner, Copilot: times that the agent is asked to fix one pull request, or a failed verify"),
        key("max_open_prs", "integer", "10", "Runner: with this many of the queue's pull requests open, no new issue starts"),
        key("hold_labels", "list", "do-not-merge, do not merge, hold", "Runner, Copilot: a pull request with one of these is left alone"),
        key("resolve_threads", "string", "bots", "Runner, Copilot: whose open threads are resolved to merge: bots, all or none"),
        key("test_paths", "list", TEST_PATHS, "Runner: globs for test files; [] turns the evidence off"),
        key("sensitive_paths", "list", SENSITIVE_PATHS, "Runner: globs for files whose change review: auto leaves to a person"),
        key("auto_max_lines", "integer", "200", "Runner: review: auto leaves a change of more lines outside tests to a person"),
        key("on_red_base", "string", "revert", "Runner: when the base's checks fail: revert, hold or ignore"),
        key("base_fix_label", "string", "fixes-base", "Runner: an issue with this label goes first, and is taken although the base is red"),
    ]),
    ("Budgets and notifications", &[
        key("cost_budget", "number", "0", "Dollars that one issue may use, such as 2.50; 0 is no limit"),
        key("token_budget", "integer", "0", "Tokens, in plus out, that one issue may use; 0 is no limit"),
        key("daily_cost_budget", "number", "0", "Dollars that all workers on the repository may use in 24 hours; 0 is no limit"),
        key("daily_token_budget", "integer", "0", "Tokens that all workers on the repository may use in 24 hours; 0 is no limit"),
        key("prices", "object", "", "Dollars per million tokens, by model: {my-model: {in: 3, cached: 0.3, out: 15}}"),
        key("notify", "list", "", "Where news goes: Hermes's delivery targets, such as telegram"),
        key("notify_command", "string", "", "A shell line that gets each piece of news on standard input, as JSON"),
    ]),
    ("Claims", &[
        key("in_progress_label", "string", "in-progress", "Added on claim, removed on handoff"),
        key("paused_label", "string", "status: pipeline-paused", "An issue that carries it is left alone"),
        key("lease_seconds", "integer", "3600", "How long a silent claim holds; at least 5"),
        key("claim_settle_seconds", "number", "2", "How long a claim waits for rivals to show; 0 to 30"),
        key("poll_seconds", "number", "30", "Runner: how often the forge is asked for news; at least 1"),
    ]),
    ("Hermes as the worker", &[
        key("allow_close", "boolean", "true", "Hermes: with false an agent's close is refused: only a merge or a person closes"),
        key("progress_enabled", "boolean", "true", "Hermes: post a progress line after a turn"),
        key("progress_include_reply", "boolean", "false", "Hermes: use the reply's first line, scrubbed, up to 180 characters"),
        key("progress_min_interval_seconds", "integer", "90", "Hermes: least gap between progress lines on an issue; 0 removes it"),
        key("progress_style", "string", "comment", "Hermes: comment adds a line each time; edit keeps the claim comment current"),
    ]),
    ("Copilot as the worker", &[
        key("max_in_flight", "integer", "1", "Copilot: issues of the queue with Copilot at once"),
        key("copilot_model", "string", "", "Copilot: the model to ask for; empty is GitHub's default"),
        key("copilot_instructions", "string", "", "Copilot: sent with each assignment"),
        key("ruleset_label", "string", "status: ruleset-blocked", "Copilot: pauses an issue that repository rules stop"),
    ]),
];

pub fn all() -> impl Iterator<Item = &'static Key> {
    GROUPS.iter().flat_map(|(_, keys)| *keys)
}

/// The known name that `typed` was probably meant to be.
pub fn nearest<'a>(typed: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    known.map(|name| (strsim::jaro_winkler(&typed, name), name)).max_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
}
