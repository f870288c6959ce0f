//! What `hermes issues config` shows, and whether it may store a change.

use serde::Serialize;
use serde_json::{Value, json};

use super::keys::{self, Key};
use super::table::{self, Table};
use super::{DEFAULT_QUEUE, Settings, named_queues, typed};
use crate::error::{Code, Error, Result};
use crate::model::comparable;
use crate::text;

/// A mistyped `--queue` must not start a second queue, so only these make one.
const KEYS_THAT_MAKE_A_QUEUE: [&str; 2] = ["repo", "queue_label"];

/// A setting as it is stored.
#[derive(Debug, PartialEq, Serialize)]
pub struct Stored {
    /// `None` at the top level.
    pub queue: Option<String>,
    pub key: &'static str,
    pub value: Value,
}

/// A change that has passed its checks.
#[derive(Debug, PartialEq)]
pub struct Edit {
    /// Below the plugin's table, with dots, and spelled as it is stored now.
    pub path: String,
    /// `None` removes the setting.
    pub value: Option<String>,
}

pub fn key_named(typed: &str) -> Result<&'static Key> {
    let name = table::setting_named(typed);
    keys::all().find(|key| Some(key.name) == name).ok_or_else(|| {
        let nearest = keys::nearest(typed, keys::all().map(|key| key.name)).unwrap_or_default();
        Error::new(Code::InvalidArgument, format!("{} is not a setting", text::code_span(typed)))
            .hint(format!("Did you mean `{nearest}`?"))
    })
}

/// The settings without which something would be different. With a `queue`, those of other queues are left out.
pub fn differing_from_defaults(raw: &Value, queue: Option<&str>) -> Result<Vec<Stored>> {
    let tables = Tables::read(raw)?;
    let wanted = queue.map(|name| tables.existing_queue(name)).transpose()?;
    let as_it_is = tables.parse().ok();
    let names = [None].into_iter().chain(tables.queues.iter().map(|(name, _)| Some(name.as_str())));
    let mut differing = Vec::new();
    for name in names.filter(|name| name.is_none() || wanted.is_none_or(|wanted| wanted == *name)) {
        for key in keys::all() {
            let Some(value) = tables.of(name).and_then(|table| table.get(key.name)) else { continue };
            if as_it_is.is_none() || tables.with(name, key, None).parse().ok() != as_it_is {
                differing.push(Stored { queue: name.map(Into::into), key: key.name, value: value.clone() });
            }
        }
    }
    Ok(differing)
}

/// The value that the queue has for the key, by itself or from the top level.
pub fn stored_value(raw: &Value, queue: Option<&str>, key: &Key) -> Result<Option<Value>> {
    let tables = Tables::read(raw)?;
    let own = tables.of(queue.map(|name| tables.existing_queue(name)).transpose()?.flatten());
    Ok(own.and_then(|table| table.get(key.name)).or(tables.top.get(key.name)).cloned())
}

/// The settings as they would be with these values at the top level.
pub fn with_values(raw: &Value, values: &[(&str, &str)]) -> Result<Settings> {
    let mut tables = Tables::read(raw)?;
    tables.top.extend(values.iter().map(|&(key, value)| (key.into(), value.into())));
    tables.parse()
}

/// Checks a new value, or with `None` the removal. A mistake that the settings have already is no obstacle.
pub fn edit(raw: &Value, queue: Option<&str>, key: &Key, value: Option<&str>) -> Result<Edit> {
    let refusal = |problem: &str, hint: &str| Err(Error::new(Code::InvalidArgument, problem).hint(hint));
    if key.name == "queues" {
        return refusal("`queues` is set queue by queue", "Run `hermes issues config --queue NAME queue_label LABEL`.");
    }
    let tables = Tables::read(raw)?;
    let queue = match queue.map(|name| (name.trim(), tables.existing_queue(name))) {
        None => None,
        Some((name, Err(_))) if value.is_some() && KEYS_THAT_MAKE_A_QUEUE.contains(&key.name) => Some(name),
        Some((_, found)) => found?,
    };
    if queue.is_some_and(|name| name.contains('.')) || tables.are_queues_text && queue.is_some() {
        return refusal("Hermes cannot address that queue's settings", "Edit them in Hermes's config.yaml.");
    }
    let mistake_with = |value: Option<&str>| {
        let mistake = |tables: Tables| tables.with_some_repo().parse().err();
        let new = mistake(tables.with(queue, key, value))?;
        let is_old = mistake(tables.clone()).is_some_and(|old| old.message == new.message);
        // The old mistake may hide one in this value.
        if is_old { mistake(tables.without_mistakes().with(None, key, value)) } else { Some(new) }
    };
    if let Some(mistake) = mistake_with(value) {
        let words = key.meaning.split(|c: char| !c.is_ascii_lowercase()).chain(["true", "false"]);
        let typed = value.unwrap_or_default();
        let is_alike = |word: &&str| strsim::jaro(word, &typed.to_lowercase()) > 0.75;
        let nearest = keys::nearest(typed, words.filter(is_alike).filter(|word| mistake_with(Some(word)).is_none()));
        let hint = match (nearest, mistake.hint) {
            (Some(word), _) => format!(" Did you mean `{word}`?"),
            (None, Some(hint)) if !hint.contains(&format!(" {} VALUE", key.name)) => format!(" {hint}"),
            _ => String::new(),
        };
        return Err(Error::new(mistake.code, mistake.message).hint(format!("Nothing was changed.{hint}")));
    }
    let own = queue.map_or(raw, |name| &raw["queues"][name]);
    let mut spellings = own.as_object().into_iter().flat_map(|table| table.keys());
    let spelling = spellings.find(|typed| table::setting_named(typed) == Some(key.name)).map_or(key.name, |it| it);
    let path = queue.map_or(spelling.into(), |name| format!("queues.{name}.{spelling}"));
    Ok(Edit { path, value: value.map(|value| kept_as_typed(key, value)) })
}

/// Hermes stores `3.10` as 3.1, and `yes` as true. A space after a text prevents that, and is no part of the value.
fn kept_as_typed(key: &Key, value: &str) -> String {
    let value = value.trim();
    let would_change = value.parse::<f64>().is_ok() || typed::flag(&value.into()).is_ok();
    if would_change && matches!(key.kind, "string" | "list") { format!("{value} ") } else { value.into() }
}

/// The plugin's table, with each known key under its proper name.
#[derive(Clone)]
struct Tables {
    /// Without `queues`.
    top: Table,
    queues: Vec<(String, Table)>,
    are_queues_text: bool,
}

impl Tables {
    fn read(raw: &Value) -> Result<Self> {
        let mut top = table::read(raw, "")?;
        let queues = named_queues(&top)?;
        let are_queues_text = top.remove("queues").is_some_and(|queues| queues.is_string());
        Ok(Self { top, queues, are_queues_text })
    }

    fn parse(&self) -> Result<Settings> {
        let mut raw = json!(self.top);
        raw["queues"] = self.queues.iter().map(|(name, table)| (name.clone(), json!(table))).collect();
        Settings::parse(&raw)
    }

    /// The queue's name as it is stored, or `None` for the top level.
    fn existing_queue(&self, typed: &str) -> Result<Option<&str>> {
        let names = || self.queues.iter().map(|(name, _)| name.as_str()).chain([DEFAULT_QUEUE]);
        match names().find(|name| comparable(name) == comparable(typed)) {
            Some(name) => Ok(Some(name).filter(|name| *name != DEFAULT_QUEUE)),
            None => {
                let nearest = text::code_span(keys::nearest(typed, names()).unwrap_or_default());
                Err(Error::new(Code::InvalidArgument, format!("there is no queue named {}", text::code_span(typed)))
                    .hint(format!("Did you mean {nearest}? To make a new one, first set its repo or its queue_label.")))
            }
        }
    }

    fn of(&self, queue: Option<&str>) -> Option<&Table> {
        let Some(wanted) = queue else { return Some(&self.top) };
        self.queues.iter().find(|(name, _)| name == wanted).map(|(_, table)| table)
    }

    fn with(&self, queue: Option<&str>, key: &Key, value: Option<&str>) -> Self {
        let mut new = self.clone();
        new.queues.extend(queue.filter(|_| self.of(queue).is_none()).map(|name| (name.into(), Table::new())));
        let named = new.queues.iter_mut().find(|(name, _)| Some(name.as_str()) == queue);
        let table = named.map_or(&mut new.top, |(_, table)| table);
        match value {
            Some(value) => table.insert(key.name.into(), value.into()),
            None => table.remove(key.name),
        };
        new
    }

    /// Settings may be given before the repository is.
    fn with_some_repo(mut self) -> Self {
        if self.queues.iter().all(|(_, table)| !table.contains_key("repo")) {
            self.top.entry("repo").or_insert("owner/name".into());
        }
        self
    }

    /// Settings for the same forge, under which any right value is accepted.
    fn without_mistakes(&self) -> Self {
        let mut top = self.top.clone();
        let has_site = super::Site::parse(&json!(top)).is_ok();
        top.retain(|key, _| has_site && ["forge", "api_url", "allow_http"].contains(&key.as_str()));
        top.extend([("queue_label".into(), "agent".into()), ("agent_command".into(), "true".into())]);
        Self { top, queues: Vec::new(), are_queues_text: false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usual() -> Value {
        json!({
            "repo": "a/b", "worker": "runner", "queue_label": "agent", "Max-Agents": 3, "require_ci": true,
            "review": "agent", "queues": {"docs": {"queue_label": "docs", "max_agents": "3"}},
        })
    }

    fn outcome(raw: Value, queue: Option<&str>, key: &str, value: Option<&str>) -> String {
        match key_named(key).and_then(|key| edit(&raw, queue, key, value)) {
            Ok(Edit { path, value }) => format!("{path}={value:?}"),
            Err(error) => error.explained(),
        }
    }

    #[test]
    fn a_change_is_checked_with_the_other_settings() {
        for (queue, key, value, expected) in [
            (None, "Review", Some(" auto"), r#"review=Some("auto")"#),
            (None, "max_agents", Some("4"), r#"Max-Agents=Some("4")"#),
            (None, "base_branch", Some("3.10"), r#"base_branch=Some("3.10 ")"#),
            (None, "review", None, "review=None"),
            (Some("default"), "cost_budget", Some("$2.50"), r#"cost_budget=Some("$2.50")"#),
            (Some("Docs"), "review", Some("none"), r#"queues.docs.review=Some("none")"#),
            (Some("web"), "repo", Some("a/web"), r#"queues.web.repo=Some("a/web")"#),
            (Some("dosc"), "review", Some("none"), "Did you mean `docs`?"),
            (Some("a.b"), "repo", Some("a/web"), "config.yaml"),
            (Some("docs"), "forge", Some("gitea"), "only at the top level"),
            (None, "reveiw", Some("auto"), "Did you mean `review`?"),
            (None, "review", Some("atuo"), "Did you mean `auto`?"),
            (None, "require_ci", Some("flase"), "Did you mean `false`?"),
            (None, "cost_budget", Some("2,50"), "no comma"),
            (None, "agent", Some("command"), "agent_command must be set"),
            (None, "queue_label", None, "every issue"),
        ] {
            let outcome = outcome(usual(), queue, key, value);
            assert!(outcome.contains(expected), "{key} {value:?}: {outcome}");
        }
    }

    #[test]
    fn broken_or_empty_settings_take_a_right_value_and_no_wrong_one() {
        for raw in [json!(null), json!({"repo": "a/b", "forge": "gitlab"}), json!({"repo": "a/b", "review": "x"})] {
            assert_eq!(outcome(raw.clone(), None, "merge_method", Some("rebase")), r#"merge_method=Some("rebase")"#);
            assert!(outcome(raw, None, "merge_method", Some("sqash")).contains("Did you mean `squash`?"));
        }
    }

    #[test]
    fn only_what_makes_a_difference_is_listed() {
        let listed = differing_from_defaults(&usual(), None).unwrap();
        let names: Vec<_> =
            listed.iter().map(|it| format!("{}:{}", it.queue.as_deref().unwrap_or(""), it.key)).collect();
        assert_eq!(names, [":repo", ":worker", ":queue_label", ":max_agents", ":review", "docs:queue_label"]);
    }
}
