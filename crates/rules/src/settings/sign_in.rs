//! How the plugin signs in, and which other bots are its fellow workers.

use serde::Deserialize;
use serde_json::Value;

use super::{Queue, Reader, Site, WorkerKind, invalid, typed};
use crate::error::Result;
use crate::model::{ForgeKind, Login};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AuthMethod {
    Pat,
    Oauth,
    App,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SignIn {
    pub method: AuthMethod,
    /// Empty unless the method is `App`.
    pub app_id: String,
    /// Each ends in `[bot]`.
    pub worker_logins: Vec<Login>,
}

impl SignIn {
    pub(super) fn read(from: &Reader<'_>, site: &Site, queues: &[Queue]) -> Result<Self> {
        let method = from.get("auth_method", typed::choice)?;
        let has_worker = |worker| queues.iter().any(|queue| queue.worker == worker);
        let owner_of = |queue: &Queue| queue.repo.owner_and_name().0.to_owned();
        let problem = match method {
            AuthMethod::Pat => None,
            _ if site.forge != ForgeKind::GitHub => Some("must be pat on Gitea: app and oauth are for GitHub alone"),
            AuthMethod::Oauth if has_worker(WorkerKind::Runner) => {
                Some("must be pat or app for the runner, since git needs a token")
            }
            AuthMethod::App if has_worker(WorkerKind::Copilot) => {
                Some("cannot be app for Copilot, which only a user can assign")
            }
            AuthMethod::App if queues.iter().any(|queue| owner_of(queue) != owner_of(&queues[0])) => {
                Some("cannot be app for repositories of several owners: use a Hermes profile for each owner")
            }
            AuthMethod::Oauth | AuthMethod::App => None,
        };
        if let Some(problem) = problem {
            return Err(invalid("auth_method", problem));
        }
        let app_id = from.get("app_id", app_id)?;
        if method == AuthMethod::App && app_id.is_empty() {
            return Err(invalid("app_id", "must be set when auth_method is app"));
        }
        Ok(Self { method, app_id, worker_logins: from.get("worker_logins", bot_logins)? })
    }
}

/// The App's page shows it as `App ID: 123456`.
fn app_id(value: &Value) -> typed::Read<String> {
    let typed = typed::text(value)?;
    let id = typed::unquoted(typed.rsplit(':').next().unwrap_or_default().trim());
    let is_client_id = id.starts_with("Iv") && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '.');
    if is_client_id || id.chars().all(|c| c.is_ascii_digit()) {
        Ok(id.into())
    } else {
        Err("the App ID or the Client ID on the App's page".into())
    }
}

/// A user's claims count by their write access, so a bare name can only mean the App of that name.
fn bot_logins(value: &Value) -> typed::Read<Vec<Login>> {
    let read =
        |name: &str| Login::parse(&format!("{}[bot]", name.trim_start_matches("app/").trim_end_matches("[bot]")));
    let logins: Option<_> = typed::list(value)?.iter().flat_map(|item| item.split_whitespace()).map(read).collect();
    logins.ok_or_else(|| "the logins of Apps, such as my-app[bot]".into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::settings::Settings;

    fn read(more: Value) -> Result<SignIn> {
        let mut raw = json!({"repo": "a/b", "queue_label": "agent", "auth_method": "App", "app_id": 12});
        raw.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        Ok(Settings::parse(&raw)?.sign_in)
    }

    #[test]
    fn an_id_and_logins_are_read_as_people_paste_them() {
        let clean = read(json!({"worker_logins": ["a[bot]", "b[bot]", "c[bot]"]})).unwrap();
        assert_eq!(read(json!({"app_id": "App ID: 12", "worker_logins": "@a[bot], app/b c"})).unwrap(), clean);
    }

    #[test]
    fn what_cannot_work_with_an_app_is_named() {
        for (more, expected) in [
            (json!({"app_id": ""}), "app_id must be set"),
            (json!({"app_id": "my-app"}), "App ID or the Client ID"),
            (json!({"worker": "copilot"}), "only a user can assign"),
            (json!({"queues": {"q": {"repo": "c/d"}}}), "several owners"),
            (json!({"forge": "gitea", "api_url": "git.example"}), "GitHub alone"),
        ] {
            let message = read(more).unwrap_err().message;
            assert!(message.contains(expected), "{message}");
        }
    }
}
