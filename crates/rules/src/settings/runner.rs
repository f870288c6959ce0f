//! The settings that only the runner has.

use jiff::SignedDuration;
use serde::Deserialize;
use serde_json::Value;

use super::{CommitSettings, ProofSettings, Reader, Sandbox, WorkerKind, invalid, paths, typed};
use crate::error::Result;
use crate::model::Login;
use crate::runner::AgentTask;
use crate::text::shell_word;

/// Each command is a shell line, and an empty one is not run.
#[derive(Clone, Debug, PartialEq)]
pub struct Runner {
    pub writer: AgentChoice,
    pub reviewer: AgentChoice,
    /// The agent that works while the first cannot.
    pub fallback: Option<AgentChoice>,
    pub agent_command: String,
    pub agent_env: Vec<String>,
    pub wrapper_command: String,
    pub sandbox: Sandbox,
    pub setup_command: String,
    pub verify_command: String,
    pub instructions: String,
    pub max_agents: usize,
    pub max_open_prs: usize,
    pub stall: SignedDuration,
    pub poll: SignedDuration,
    pub branch_prefix: String,
    pub protected_paths: Vec<String>,
    /// Whose review is requested.
    pub reviewers: Vec<HumanReviewer>,
    pub commits: CommitSettings,
    pub proof: ProofSettings,
}

#[derive(Clone, Debug, PartialEq)]
pub enum HumanReviewer {
    Person(Login),
    /// By its name within the repository's organisation.
    Team(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct AgentChoice {
    pub kind: AgentKind,
    /// Empty is the agent's own.
    pub model: String,
    /// The rest of a shell line.
    pub args: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentKind {
    Hermes,
    Claude,
    Codex,
    Opencode,
    Command,
}

impl AgentChoice {
    /// As in `codex`, or `codex (gpt-6)`.
    pub fn name(&self) -> String {
        let kind = format!("{:?}", self.kind).to_lowercase();
        if self.model.is_empty() { kind } else { format!("{kind} ({})", self.model) }
    }
}

impl AgentKind {
    /// Whose list prices Hermes should estimate by, for an agent that can leave tokens unpriced.
    pub fn provider(self) -> Option<&'static str> {
        match self {
            Self::Claude => Some("anthropic"),
            Self::Codex => Some("openai"),
            Self::Hermes | Self::Opencode | Self::Command => None,
        }
    }
}

impl Runner {
    /// The first of the writer, the reviewer and the fallback that is of that kind, and otherwise the writer.
    pub fn choice_of(&self, kind: AgentKind) -> &AgentChoice {
        [&self.writer, &self.reviewer]
            .into_iter()
            .chain(&self.fallback)
            .find(|it| it.kind == kind)
            .unwrap_or(&self.writer)
    }

    /// The agent whose task that is, as long as it can work.
    pub fn first_for(&self, task: AgentTask) -> &AgentChoice {
        if task == AgentTask::Review { &self.reviewer } else { &self.writer }
    }

    pub(super) fn read(from: &Reader<'_>, worker: WorkerKind) -> Result<Self> {
        let text = |key| from.get(key, typed::text);
        let count = |key, most| from.get(key, |value| typed::count(value, 1..=most)).map(|count| count as usize);
        let writer = from.get("agent", typed::choice)?;
        let kind_or_writers = |key| if text(key)?.is_empty() { Ok(writer) } else { from.get(key, typed::choice) };
        let reviewer = kind_or_writers("review_agent")?;
        let fallback = kind_or_writers("fallback_agent")?;
        let writers_args = from.get("agent_args", shell_line)?;
        // One program's arguments would keep another from starting.
        let choice = |kind, model| AgentChoice {
            kind,
            model,
            args: if kind == writer { writers_args.clone() } else { String::new() },
        };
        let has_fallback = fallback != writer || !text("fallback_model")?.is_empty();
        let wrapper_command = from.get("wrapper_command", shell_line)?;
        let runner = Self {
            writer: choice(writer, text("agent_model")?),
            reviewer: choice(reviewer, text("review_model")?),
            fallback: has_fallback.then_some(choice(fallback, text("fallback_model")?)),
            agent_command: from.get("agent_command", shell_line)?,
            agent_env: from.get("agent_env", variable_names)?,
            sandbox: Sandbox::read(from, &wrapper_command)?,
            wrapper_command,
            setup_command: from.get("setup_command", one_line)?,
            verify_command: from.get("verify_command", one_line)?,
            instructions: text("instructions")?,
            max_agents: count("max_agents", 100)?,
            max_open_prs: count("max_open_prs", 1000)?,
            stall: from.get("stall_minutes", typed::minutes)?,
            poll: SignedDuration::from_secs_f64(from.get("poll_seconds", |v| typed::number(v, 1.0..=86_400.0))?),
            branch_prefix: from.get("branch_prefix", branch_prefix)?,
            protected_paths: from.get("protected_paths", paths::globs)?,
            reviewers: from.get("reviewers", reviewers)?,
            commits: CommitSettings::read(from)?,
            proof: ProofSettings::read(from)?,
        };
        let needs_command = worker == WorkerKind::Runner && [writer, reviewer, fallback].contains(&AgentKind::Command);
        if needs_command && runner.agent_command.is_empty() {
            return Err(invalid(&from.path("agent_command"), "must be set when the agent is command"));
        }
        Ok(runner)
    }
}

/// As typed, or from a list with one word in each item.
fn shell_line(value: &Value) -> typed::Read<String> {
    let Value::Array(items) = value else { return typed::text(value) };
    let mut words = Vec::new();
    for item in items {
        words.push(shell_word(&typed::text(item)?));
    }
    Ok(words.join(" "))
}

/// A list could mean the words of one command, or several commands.
fn one_line(value: &Value) -> typed::Read<String> {
    typed::text(value).map_err(|_| "a shell line, with && between commands".into())
}

fn reviewers(value: &Value) -> typed::Read<Vec<HumanReviewer>> {
    let read = |name: &str| match name.split_once('/') {
        Some((_, team)) => Login::parse(team).map(|team| HumanReviewer::Team(team.to_string())),
        None => Login::parse(name).map(HumanReviewer::Person),
    };
    let reviewers: Option<_> = typed::list(value)?.iter().flat_map(|item| item.split_whitespace()).map(read).collect();
    reviewers.ok_or_else(|| "logins, or teams as org/team".into())
}

fn variable_names(value: &Value) -> typed::Read<Vec<String>> {
    let mut names = Vec::new();
    for name in typed::list(value)?.iter().flat_map(|item| item.split_whitespace()) {
        let name = name.trim_start_matches('$');
        if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err("names of variables, without their values".into());
        }
        names.push(name.to_owned());
    }
    Ok(names)
}

/// Stricter than git, so that the name is also safe in a URL and as an argument.
fn branch_prefix(value: &Value) -> typed::Read<String> {
    let prefix = typed::text(value)?;
    let is_plain = prefix.chars().all(|c| c.is_ascii_alphanumeric() || "-_/".contains(c));
    if is_plain && !prefix.starts_with(['-', '/']) && !prefix.contains("//") {
        Ok(prefix)
    } else {
        Err("the start of a branch's name, of letters, digits, -, _ and /".into())
    }
}

#[cfg(test)]
mod tests {
    use crate::samples::*;
    use crate::settings::{AgentKind, Reviewer, Settings};

    fn parse(mut raw: serde_json::Value) -> crate::error::Result<Settings> {
        raw["repo"] = json!(repo());
        raw["worker"] = "runner".into();
        raw.as_object_mut().unwrap().entry("queue_label").or_insert("agent".into());
        Settings::parse(&raw)
    }

    #[test]
    fn review_is_a_persons_unless_it_is_set() {
        for (typed, expected) in
            [(json!(null), Reviewer::Human), (json!(""), Reviewer::Human), (json!("Agent"), Reviewer::Agent)]
        {
            assert_eq!(parse(json!({"review": typed})).unwrap().queues[0].gate.review, expected);
        }
    }

    #[test]
    fn values_are_read_as_people_type_them() {
        let raw = json!({
            "agent": "Command", "agent_command": ["my agent", "--fast"], "agent_env": "$A, B C", "verify_command": true,
            "stall_minutes": "0.5", "protected_paths": [],
        });
        let runner = parse(raw).unwrap().queues.remove(0).runner;
        assert_eq!((runner.agent_command.as_str(), runner.verify_command.as_str()), ("'my agent' --fast", "true"));
        assert_eq!((runner.reviewer.kind, runner.stall.as_secs()), (AgentKind::Command, 30));
        assert_eq!((runner.agent_env.join(" ").as_str(), runner.protected_paths.len()), ("A B C", 0));
    }

    #[test]
    fn only_a_reviewer_of_the_writers_kind_gets_its_arguments() {
        for (review_agent, expected) in [("", "--fast"), ("OpenCode", "--fast"), ("codex", "")] {
            let raw = json!({"agent": "opencode", "agent_args": "--fast", "review_agent": review_agent});
            assert_eq!(parse(raw).unwrap().queues[0].runner.reviewer.args, expected);
        }
    }

    #[test]
    fn a_wrong_value_names_its_setting() {
        for (key, typed, named) in [
            ("agent", json!("command"), "agent_command"),
            ("review_agent", json!("clippy"), "review_agent"),
            ("fallback_agent", json!("clippy"), "fallback_agent"),
            ("fallback_agent", json!("command"), "agent_command"),
            ("queue_label", json!(""), "queue_label"),
            ("auth_method", json!("oauth"), "auth_method"),
            ("agent_env", json!("KEY=value"), "agent_env"),
            ("verify_command", json!(["make", "test"]), "verify_command"),
            ("branch_prefix", json!("--force "), "branch_prefix"),
            ("poll_seconds", json!(0.5), "poll_seconds"),
            ("max_agents", json!(0), "max_agents"),
        ] {
            let message = parse(json!({key: typed})).unwrap_err().message;
            assert!(message.contains(&format!("settings.{named} must")), "{message}");
        }
    }
}
