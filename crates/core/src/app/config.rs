//! `hermes issues config`: shows and changes the settings, whatever is wrong with them.

use rules::settings::editing::{self, Edit, Stored};
use rules::settings::typed;
use serde::Serialize;
use serde_json::Value;

use crate::edges::Question;
use crate::env::Env;
use crate::error::{Code, Error, Result};

/// One setting, as a queue has it.
#[derive(Serialize)]
pub struct Setting {
    pub key: &'static str,
    /// `None` if it is not set.
    pub value: Option<Value>,
    pub default: &'static str,
    pub meaning: &'static str,
}

pub fn list(env: &Env<'_>, queue: Option<&str>) -> Result<Vec<Stored>> {
    editing::differing_from_defaults(&env.host.ask(&Question::Settings)?, queue)
}

pub fn show(env: &Env<'_>, queue: Option<&str>, key: &str) -> Result<Setting> {
    let key = editing::key_named(key)?;
    let value = editing::stored_value(&env.host.ask(&Question::Settings)?, queue, key)?;
    Ok(Setting { key: key.name, value, default: key.default, meaning: key.meaning })
}

/// Stores the value, or with `None` removes the setting. Gives the setting as it then is.
pub fn change(env: &Env<'_>, queue: Option<&str>, key: &str, value: Option<&str>) -> Result<Setting> {
    let key = editing::key_named(key)?;
    let Edit { path, value } = editing::edit(&env.host.ask(&Question::Settings)?, queue, key, value)?;
    env.host.ask::<()>(&Question::StoreSetting { path: &path, value: value.as_deref() })?;
    let setting = match show(env, queue, key.name) {
        // Hermes removes a named queue together with its last setting.
        Err(_) if value.is_none() => show(env, None, key.name)?,
        shown => shown?,
    };
    let is_kept = |stored: &Value| key.kind != "string" || typed::text(stored) == typed::text(&value.clone().into());
    if value.is_some() && !setting.value.as_ref().is_some_and(is_kept) {
        let problem = format!("Hermes has not stored that value for {}", key.name);
        return Err(Error::new(Code::HostError, problem).hint("Set it in Hermes's config.yaml."));
    }
    Ok(setting)
}
