//! The keys of a table of settings, as people really type them.

use serde_json::{Map, Value};

use super::{invalid, keys};
use crate::error::{Code, Error, Result};
use crate::model::{PLUGIN, comparable, setting_path};
use crate::text;

pub type Table = Map<String, Value>;

/// Under this key, the shim lists the names of keys that it found around the plugin's table in `config.yaml`.
const KEYS_OUTSIDE: &str = "(keys outside)";
/// The keys that lead to the plugin's table.
const PATH: [&str; 4] = ["plugins", "entries", PLUGIN, "settings"];

/// If one of these is mistyped, more is merged, spent or taken on than the user has allowed.
const SAFEGUARDS: [&str; 22] = [
    "allow_close",
    "base_branch",
    "cost_budget",
    "daily_cost_budget",
    "daily_token_budget",
    "hold_labels",
    "max_agents",
    "max_attempts",
    "merge_method",
    "paused_label",
    "protected_paths",
    "queue_assignee",
    "queue_label",
    "queues",
    "require_ci",
    "resolve_threads",
    "review",
    "sandbox_network",
    "token_budget",
    "verify_command",
    "worker_logins",
    "wrapper_command",
];
/// By Jaro-Winkler. `verify` is just alike enough to `verify_command`.
const LEAST_LIKENESS: f64 = 0.88;

/// A mapping whose keys are the user's own names. `path` is its place, for an error.
pub fn mapping(value: &Value, path: &str) -> Result<Table> {
    let table = match value {
        Value::Null => Some(Map::new()),
        Value::Object(table) => Some(table.clone()),
        Value::String(typed) if typed.trim().is_empty() => Some(Map::new()),
        Value::String(typed) => serde_json::from_str(typed).ok(),
        _ => None,
    };
    table.ok_or_else(|| invalid(path, "must be a mapping of names to values"))
}

/// A mapping of settings, with each known key under its proper name.
pub fn read(value: &Value, path: &str) -> Result<Table> {
    let mut table = Table::new();
    for (typed, value) in mapping(value, path)? {
        let key = setting_named(&typed).map_or(typed, String::from);
        if table.get(&key).is_some_and(|earlier| *earlier != value) {
            let problem = "is set twice, in spellings that may differ only by an invisible character";
            return Err(invalid(&join(path, &key), problem).hint("Remove one of them from Hermes's config.yaml."));
        }
        table.insert(key, value);
    }
    Ok(table)
}

/// Each key that no setting has, with the nearest known one.
pub fn unknown_keys(table: &Table) -> impl Iterator<Item = (&str, &'static str)> {
    let unknown = table.keys().filter(|key| *key != KEYS_OUTSIDE && !names().any(|name| name == *key));
    unknown.filter_map(|key| Some((key.as_str(), keys::nearest(key, names())?)))
}

/// Fails for an unknown key that looks like a safeguard which the table does not set.
pub fn check_for_mistyped_safeguards(table: &Table, path: &str) -> Result<()> {
    for (typed, meant) in unknown_keys(table) {
        let is_alike = strsim::jaro_winkler(&letters(typed), &letters(meant)) >= LEAST_LIKENESS;
        if is_alike && SAFEGUARDS.contains(&meant) && !table.contains_key(meant) {
            let hint = format!("In Hermes's config.yaml, rename it to `{meant}`, or remove it.");
            return Err(invalid(&join(path, typed), &format!("is not a setting, so {meant} is not set")).hint(hint));
        }
    }
    Ok(())
}

/// Fails for a setting that wrong indentation, or an invisible character in a key above it, has left outside the table.
pub fn check_for_settings_outside(top: &Table) -> Result<()> {
    let outside = top.get(KEYS_OUTSIDE).and_then(Value::as_array).into_iter().flatten();
    for typed in outside.filter_map(Value::as_str) {
        if let Some(name) = names().chain(PATH).find(|name| letters(name) == letters(typed)) {
            let table = setting_path("");
            let problem = format!("a key `{name}` is outside {}, and would be ignored", table.trim_end_matches('.'));
            let hint = format!(
                "In Hermes's config.yaml, find \"{}\". Type it again, and indent it with plain spaces.",
                text::clip(&typed.escape_default().to_string(), 100)
            );
            return Err(Error::new(Code::InvalidSetting, problem).hint(hint));
        }
    }
    Ok(())
}

fn names() -> impl Iterator<Item = &'static str> {
    keys::all().map(|key| key.name)
}

/// Letter case, separators and invisible characters make no difference.
pub fn setting_named(typed: &str) -> Option<&'static str> {
    names().find(|name| *name == typed).or_else(|| names().find(|name| letters(name) == letters(typed)))
}

fn letters(key: &str) -> String {
    comparable(key).replace([' ', '_', '-'], "")
}

fn join(path: &str, key: &str) -> String {
    if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") }
}
