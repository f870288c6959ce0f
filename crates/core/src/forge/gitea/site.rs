//! Telling whether an address is a Gitea's, before any token goes to it.

use std::time::Duration;

use http::{HeaderMap, Method};
use jiff::SignedDuration;
use rules::model::setting_path;
use rules::settings::Site;
use serde_json::Value;
use url::Url;

use super::Gitea;
use crate::edges::HttpRequest;
use crate::env::Env;
use crate::error::{Code, Error, Result};

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
const REMEMBER_SITE: SignedDuration = SignedDuration::from_hours(365 * 24);

/// Asks with no token.
pub async fn answers_as_gitea(env: &Env<'_>, site: &Site) -> Result<bool> {
    let url = Url::parse(&format!("{}/version", site.api_url)).expect("a URL with a word after it is a URL");
    let request =
        HttpRequest { method: Method::GET, url, headers: HeaderMap::new(), body: None, timeout: PROBE_TIMEOUT };
    let response = env.transport.send(request).await?;
    let answer: Value = serde_json::from_slice(&response.body).unwrap_or_default();
    // A site can be closed to all who are not signed in.
    let wants_sign_in = answer["message"].as_str().is_some_and(|message| message.contains("signed in user"));
    Ok(response.status.is_success() && answer["version"].is_string() || wants_sign_in)
}

/// For a profile whose `forge` was changed and whose `api_url` was not. The other forge's token must not go there.
pub fn check_not_known_as_gitea(env: &Env<'_>, api_url: &Url) -> Result<()> {
    let key = known_key(&Site::gitea_at(api_url.clone(), false));
    if env.read(|tx| tx.cached::<bool>(&key))?.is_none() {
        return Ok(());
    }
    let problem = format!("{} must be gitea, since `api_url` has answered as a Gitea", setting_path("forge"));
    Err(Error::new(Code::InvalidSetting, problem)
        .hint("Run `hermes issues setup --repo URL` with the repository's URL."))
}

fn known_key(site: &Site) -> String {
    format!("{} is a Gitea", site.api_url)
}

impl Gitea<'_> {
    pub(super) fn remember_site(&self) -> Result<()> {
        self.http.env.write(|tx| tx.cache(&known_key(&self.settings.site), &true, tx.now + REMEMBER_SITE))
    }
}
