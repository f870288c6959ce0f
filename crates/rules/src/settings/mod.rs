//! The profile's settings. They are read on each call, so a change needs no restart.

mod address;
mod commits;
pub mod editing;
pub mod keys;
mod labels;
mod paths;
mod prices;
mod proof;
mod queue;
mod runner;
mod sandbox;
mod sign_in;
mod site;
mod table;
pub mod typed;

use serde_json::{Map, Value};

pub use self::address::{Place, RepoAddress};
pub use self::commits::{Author, CommitSettings};
pub use self::labels::MissingLabel;
pub use self::prices::Prices;
pub use self::proof::{OnRedBase, ProofSettings};
pub use self::queue::*;
pub use self::runner::{AgentChoice, AgentKind, HumanReviewer, Runner};
pub use self::sandbox::{Sandbox, SandboxChoice};
pub use self::sign_in::{AuthMethod, SignIn};
pub use self::site::Site;
use crate::error::{Code, Error, Result};
use crate::model::{Repo, comparable, setting_path};
use crate::text;

pub const DEFAULT_QUEUE: &str = "default";

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub sign_in: SignIn,
    pub site: Site,
    /// Never empty. Named queues in the order written, then `default` if it has a repository.
    pub queues: Vec<Queue>,
}

impl Settings {
    pub fn parse(raw: &Value) -> Result<Self> {
        let top = table::read(raw, "")?;
        table::check_for_settings_outside(&top)?;
        table::check_for_mistyped_safeguards(&top, "")?;
        let reader = Reader { top: &top, queue: None };
        let site = Site::read(&reader)?;
        let mut queues = Vec::new();
        for (name, overrides) in named_queues(&top)? {
            let invalid = |key: &str, problem: &str| invalid(&format!("queues.{name}{key}"), problem);
            if comparable(&name) == DEFAULT_QUEUE || text::is_blank(&name) || name.contains(char::is_control) {
                return Err(invalid("", "needs another name: `default` is the top level, and a name is one line"));
            }
            if let Some(key) = keys::TOP_LEVEL_ONLY.iter().find(|&&key| overrides.contains_key(key)) {
                return Err(invalid(&format!(".{key}"), "can be set only at the top level"));
            }
            table::check_for_mistyped_safeguards(&overrides, &format!("queues.{name}"))?;
            let reader = Reader { top: &top, queue: Some((&name, &overrides)) };
            queues.push(Queue::read(&reader, &site)?.ok_or_else(repo_not_set)?);
        }
        queues.extend(Queue::read(&reader, &site)?);
        if queues.is_empty() {
            return Err(repo_not_set());
        }
        let keys: Vec<_> = queues.iter().filter_map(|queue| queue.runner.commits.signing_key.clone()).collect();
        queues.iter_mut().for_each(|queue| queue.runner.sandbox.signing_keys.clone_from(&keys));
        Ok(Self { sign_in: SignIn::read(&reader, &site, &queues)?, site, queues })
    }

    /// The queue of this name. With no name: `default`, or else the only queue that there is.
    pub fn queue(&self, name: Option<&str>) -> Result<&Queue> {
        let wanted = name.map_or(DEFAULT_QUEUE, str::trim);
        let found = self.queues.iter().find(|queue| queue.name == wanted);
        let found = found.or_else(|| self.queues.iter().find(|queue| comparable(&queue.name) == comparable(wanted)));
        let problem = match (found, name, self.queues.as_slice()) {
            (Some(queue), ..) | (None, None, [queue]) => return Ok(queue),
            (None, None, _) => "several queues are set up, and none was named".to_owned(),
            (None, Some(_), _) => format!("there is no queue named `{}`", text::line(wanted, 60)),
        };
        let names: Vec<_> = self.queues.iter().map(|queue| queue.name.as_str()).collect();
        Err(Error::new(Code::InvalidArgument, problem).hint(format!("Give `queue` as one of: {}.", names.join(", "))))
    }

    /// The settings for work that is already under way, which outlives a renamed or removed queue.
    pub fn queue_of_work(&self, name: &str) -> &Queue {
        let last = &self.queues[self.queues.len() - 1];
        self.queues.iter().find(|queue| queue.name == name).unwrap_or(last)
    }

    /// For a model call whose issue is not known yet.
    pub fn prices_for(&self, model: &str) -> Option<&Prices> {
        self.queues.iter().rev().map(|queue| &queue.prices).find(|prices| prices.has(model))
    }

    pub fn copilot_queues(&self) -> impl Iterator<Item = &Queue> {
        self.queues.iter().filter(|queue| queue.worker == WorkerKind::Copilot)
    }

    pub fn runner_queues(&self) -> impl Iterator<Item = &Queue> {
        self.queues.iter().filter(|queue| queue.worker == WorkerKind::Runner)
    }

    /// The queue of this name, or all of them.
    pub fn named_or_all(&self, name: Option<&str>) -> Result<Vec<&Queue>> {
        if name.is_some() { Ok(vec![self.queue(name)?]) } else { Ok(self.queues.iter().collect()) }
    }

    pub fn queues_of<'a>(&'a self, repo: &Repo) -> impl DoubleEndedIterator<Item = &'a Queue> {
        self.queues.iter().filter(move |queue| queue.repo == *repo)
    }
}

/// Each key that no setting has, with its nearest known one.
pub fn unknown_keys(raw: &Value) -> Vec<(String, &'static str)> {
    let top = table::read(raw, "").unwrap_or_default();
    let named = named_queues(&top).unwrap_or_default();
    let tables = named.iter().map(|(name, table)| (format!("queues.{name}."), table));
    let mut unknown = Vec::new();
    for (prefix, table) in [(String::new(), &top)].into_iter().chain(tables) {
        unknown.extend(table::unknown_keys(table).map(|(key, meant)| (format!("{prefix}{key}"), meant)));
    }
    unknown
}

fn named_queues(top: &Map<String, Value>) -> Result<Vec<(String, Map<String, Value>)>> {
    let queues = table::mapping(top.get("queues").unwrap_or(&Value::Null), "queues")?;
    queues.iter().map(|(name, table)| Ok((name.clone(), table::read(table, &format!("queues.{name}"))?))).collect()
}

fn repo_not_set() -> Error {
    Error::new(Code::RepoNotSet, format!("set {}", setting_path("repo")))
        .hint("Run `hermes issues setup --repo OWNER/NAME`.")
}

fn invalid(key: &str, problem: &str) -> Error {
    let path = text::line(setting_path(key).trim_end_matches('.'), 200);
    let hint = match command_to_set(key, "VALUE") {
        Some(command) => format!("Correct it in Hermes's config.yaml, or run `{command}`."),
        None => "Correct it in Hermes's config.yaml.".into(),
    };
    Error::new(Code::InvalidSetting, format!("{path} {problem}")).hint(hint)
}

/// The command that sets the setting at `path`, such as `review` or `queues.docs.review`, if that is a setting.
pub fn command_to_set(path: &str, value: &str) -> Option<String> {
    let (queue, key) = match path.strip_prefix("queues.").and_then(|rest| rest.rsplit_once('.')) {
        Some((queue, key)) => (format!(" --queue {}", text::shell_word(&text::line(queue, 100))), key),
        None => (String::new(), path),
    };
    let is_setting = key != "queues" && keys::all().any(|known| known.name == key);
    is_setting.then(|| format!("hermes issues config{queue} {key} {value}"))
}

/// Looks a key up in a named queue, then at the top level, then in the defaults.
struct Reader<'a> {
    top: &'a Map<String, Value>,
    queue: Option<(&'a str, &'a Map<String, Value>)>,
}

impl Reader<'_> {
    fn get<T>(&self, key: &str, read: impl Fn(&Value) -> typed::Read<T>) -> Result<T> {
        let default = Value::from(default_of(key));
        let value = self.own(key).or_else(|| value_in(self.top, key)).unwrap_or(&default);
        read(value)
            .map_err(|expected| invalid(&self.source(key), &format!("must be {expected}, not {}", text::quote(value))))
    }

    fn is_set(&self, key: &str) -> bool {
        self.own(key).or_else(|| value_in(self.top, key)).is_some()
    }

    fn own(&self, key: &str) -> Option<&Value> {
        self.queue.and_then(|(_, table)| value_in(table, key))
    }

    /// The setting that gives this queue its value for `key`.
    fn source(&self, key: &str) -> String {
        if self.own(key).is_some() { self.path(key) } else { key.to_owned() }
    }

    fn path(&self, key: &str) -> String {
        self.queue.map_or_else(|| key.to_owned(), |(name, _)| format!("queues.{name}.{key}"))
    }
}

fn default_of(key: &str) -> &'static str {
    keys::all().find(|known| known.name == key).expect("every key is in the table").default
}

/// Blank means "not set", except where blank is itself a value, such as no label.
fn value_in<'a>(table: &'a Map<String, Value>, key: &str) -> Option<&'a Value> {
    table.get(key).filter(|value| match value {
        Value::String(typed) => default_of(key).is_empty() && key != "review" || !text::is_blank(typed),
        other => !other.is_null(),
    })
}

#[cfg(test)]
mod tests;
