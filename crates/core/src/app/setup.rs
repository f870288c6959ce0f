//! What `hermes issues setup` needs to know. It passes the settings as they are, since they are not complete yet.

use rules::model::{APP_KEY_VARIABLE, ForgeKind, Repo};
use rules::settings::keys::GITHUB_API;
use rules::settings::{AuthMethod, Place, RepoAddress, Site, typed};
use serde::Serialize;
use serde_json::Value;

use crate::env::Env;
use crate::error::{Code, Error, Result};
use crate::forge::gitea;

/// The settings to store. `forge` and `api_url` are there only if they change.
#[derive(Serialize)]
pub struct NewSettings {
    #[serde(skip_serializing_if = "Option::is_none")]
    forge: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    api_url: Option<String>,
    repo: Repo,
}

#[derive(Serialize)]
pub struct TokenWanted {
    variable: &'static str,
    how_to_make: String,
}

/// `typed` is `owner/name` or a repository's address, which may be on another forge than the settings name.
pub async fn settings_for_repo(env: &Env<'_>, typed: &str, settings: &Value) -> Result<NewSettings> {
    let current = Site::parse(settings).ok();
    let allow_http = typed::flag(&settings["allow_http"]).unwrap_or(false);
    let address = RepoAddress::parse(typed).ok_or_else(not_a_repository)?;
    let staying = || {
        let repo = match &current {
            Some(site) => site.read_repo(typed),
            None => Repo::parse(typed),
        };
        Ok(NewSettings { forge: None, api_url: None, repo: repo.ok_or_else(not_a_repository)? })
    };
    let is_on_github = current.as_ref().is_some_and(|site| site.forge == ForgeKind::GitHub);
    let sites = match address.place(current.as_ref(), allow_http)? {
        Place::Unchanged => return staying(),
        Place::GitHubDotCom if is_on_github => return staying(),
        Place::GitHubDotCom => {
            let repo = Repo::parse(typed).ok_or_else(not_a_repository)?;
            return Ok(NewSettings { forge: Some("github"), api_url: Some(GITHUB_API.into()), repo });
        }
        Place::Elsewhere(sites) => sites,
    };
    let cause = match first_gitea(env, &sites).await {
        Ok(Some(site)) if Some(site) == current.as_ref() => return staying(),
        Ok(Some(site)) => {
            let repo = address.repo_on_gitea(site).ok_or_else(not_a_repository)?;
            return Ok(NewSettings { forge: Some("gitea"), api_url: Some(site.gitea_address().into()), repo });
        }
        Ok(None) => format!("{} does not answer as a Gitea", sites[0].gitea_address()),
        Err(error) => error.message,
    };
    // Somebody who has set the address of a GitHub Enterprise knows where the repository is.
    if is_on_github && current.as_ref().is_some_and(|site| site.api_url.as_str().trim_end_matches('/') != GITHUB_API) {
        return staying();
    }
    Err(Error::new(Code::InvalidArgument, cause).hint(
        "Nothing was changed. Give the repository's address as your browser shows it. For GitHub Enterprise, first \
         run `hermes issues config api_url https://HOST/api/v3`, with the setting `forge` at github.",
    ))
}

async fn first_gitea<'s>(env: &Env<'_>, sites: &'s [Site]) -> Result<Option<&'s Site>> {
    for site in sites {
        if gitea::answers_as_gitea(env, site).await? {
            return Ok(Some(site));
        }
    }
    Ok(None)
}

fn not_a_repository() -> Error {
    Error::new(Code::InvalidArgument, "that is neither owner/name nor a repository's URL")
        .hint("Run `hermes issues setup --repo OWNER/NAME`.")
}

const HOW_TO_MAKE_APP_KEY: &str =
    "On the App's page, generate a private key. In place of a token, give the full path of that .pem file.";

/// GitHub has two kinds of token, and each fails in some cases.
pub fn how_to_make_github_token(site: &str) -> String {
    format!(
        "If the repository is your own or your organisation's, make a fine-grained token for it alone, with read and \
         write on Issues, Contents and Pull requests, and read on Actions and Commit statuses:\n  \
         {site}/settings/personal-access-tokens/new\n\
         An account that is only a collaborator, such as your bot's, needs a classic token with the scope `repo`:\n  \
         {site}/settings/tokens/new?scopes=repo"
    )
}

/// `None` under OAuth, and for settings that name no usable forge, which `doctor` then explains.
pub fn token_wanted(settings: &Value) -> Option<TokenWanted> {
    match typed::choice(&settings["auth_method"]) {
        Ok(AuthMethod::Oauth) => return None,
        Ok(AuthMethod::App) => {
            return Some(TokenWanted { variable: APP_KEY_VARIABLE, how_to_make: HOW_TO_MAKE_APP_KEY.into() });
        }
        Ok(AuthMethod::Pat) | Err(_) => {}
    }
    let site = Site::parse(settings).ok()?;
    let how_to_make = match site.forge {
        ForgeKind::GitHub => how_to_make_github_token(&site.web_address()),
        ForgeKind::Gitea => {
            format!("Make a token with {}:\n  {}/user/settings/applications", gitea::SCOPES, site.gitea_address())
        }
    };
    Some(TokenWanted { variable: site.forge.token_variable(), how_to_make })
}
