//! Signing in as a GitHub App. Its key buys tokens that last an hour, which are kept in memory alone.

use std::collections::HashMap;

use http::header::{ACCEPT, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method};
use jiff::{SignedDuration, Timestamp};
use rules::model::{Login, Repo, digest};
use rules::settings::Settings;
use rules::text::{self, Scrubber};
use secrecy::SecretString;
use serde_json::Value;
use url::Url;

use super::app_key::AppKey;
use super::client::{OUR_NAME, REQUEST_TIMEOUT, server_time};
use super::credential::send_with_token;
use crate::edges::{HttpRequest, HttpResponse};
use crate::env::Env;
use crate::error::{Code, Error, Result};

/// Of a token's hour. The rest is for a clone or a push that begins at the last moment.
const USE_TOKEN_FOR: SignedDuration = SignedDuration::from_mins(40);
/// A clock that is further off makes GitHub refuse the JWT.
const CLOCK_MAY_BE_OFF: SignedDuration = SignedDuration::from_secs(55);

pub struct App {
    id: String,
    key: AppKey,
    api_url: Url,
    /// It shows which installation is meant. All queues have the same owner.
    repo: Repo,
}

/// Each token by its App's fingerprint, with the time at which it was issued.
#[derive(Default)]
struct Tokens(HashMap<String, (SecretString, Timestamp)>);

impl App {
    pub fn new(settings: &Settings, key: &str) -> Result<Self> {
        let (id, api_url) = (settings.sign_in.app_id.clone(), settings.site.api_url.clone());
        Ok(Self { id, key: AppKey::read(key)?, api_url, repo: settings.queues[0].repo.clone() })
    }

    pub fn fingerprint(&self) -> String {
        digest(&[self.api_url.as_str(), &self.id, &self.key.fingerprint, self.repo.owner_and_name().0])
    }

    pub async fn login(&self, env: &Env<'_>) -> Result<Login> {
        let app = self.ask(env, Method::GET, "app").await?;
        app["slug"].as_str().map(|slug| Login::new(format!("{slug}[bot]"))).ok_or_else(unreadable)
    }

    /// A token that has at least twenty minutes left.
    pub async fn token(&self, env: &Env<'_>) -> Result<SecretString> {
        let now = env.now();
        let known = env.store.in_memory(|tokens: &mut Tokens| tokens.0.get(&self.fingerprint()).cloned());
        if let Some((token, _)) = known.filter(|(_, at)| (*at..*at + USE_TOKEN_FOR).contains(&now)) {
            return Ok(token);
        }
        let installation = self.ask(env, Method::GET, &format!("repos/{}/installation", self.repo)).await?;
        let id = installation["id"].as_u64().ok_or_else(unreadable)?;
        let issued = self.ask(env, Method::POST, &format!("app/installations/{id}/access_tokens")).await?;
        let token = issued["token"].as_str().filter(|token| token.chars().all(|c| c.is_ascii_graphic()));
        let token = SecretString::from(token.ok_or_else(unreadable)?);
        env.store.in_memory(|tokens: &mut Tokens| tokens.0.insert(self.fingerprint(), (token.clone(), now)));
        Ok(token)
    }

    /// A token can end early, as when the machine has slept. GitHub has then done nothing, so the request is repeated.
    pub async fn send(&self, env: &Env<'_>, request: HttpRequest) -> Result<HttpResponse> {
        let response = send_with_token(env, request.clone(), &self.token(env).await?).await?;
        if response.status != 401 {
            return Ok(response);
        }
        env.store.in_memory(|tokens: &mut Tokens| tokens.0.remove(&self.fingerprint()));
        send_with_token(env, request, &self.token(env).await?).await
    }

    /// One request as the App itself.
    async fn ask(&self, env: &Env<'_>, method: Method, path: &str) -> Result<Value> {
        let url = format!("{}/{path}", self.api_url.as_str().trim_end_matches('/'));
        let url = Url::parse(&url).expect("a URL with a plain path after it is a URL");
        let mut headers = HeaderMap::new();
        headers.insert(USER_AGENT, HeaderValue::from_static(OUR_NAME));
        headers.insert(ACCEPT, HeaderValue::from_static("application/vnd.github+json"));
        headers.insert("x-github-api-version", HeaderValue::from_static("2022-11-28"));
        let mut request = HttpRequest { method, url, headers, body: None, timeout: REQUEST_TIMEOUT.unsigned_abs() };
        let jwt = self.key.jwt(&self.id, env.now())?;
        let mut response = send_with_token(env, request.clone(), &jwt).await?;
        // The repository may have been renamed.
        if let Some(Ok(target)) = response.header("location").map(|location| request.url.join(location))
            && response.status.is_redirection()
            && target.origin() == request.url.origin()
        {
            request.url = target;
            response = send_with_token(env, request, &jwt).await?;
        }
        let answer: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        if response.status.is_success() { Ok(answer) } else { Err(self.refusal(&response, &answer, env.now())) }
    }

    fn refusal(&self, response: &HttpResponse, answer: &Value, now: Timestamp) -> Error {
        let Self { id, repo, .. } = self;
        let said = text::line(&Scrubber::default().scrub(answer["message"].as_str().unwrap_or_default()), 200);
        let ahead = server_time(response).map_or(SignedDuration::ZERO, |time| now.duration_since(time));
        match response.status.as_u16() {
            401 if ahead.abs() > CLOCK_MAY_BE_OFF => {
                let way = if ahead.is_positive() { "ahead of" } else { "behind" };
                let by = text::duration(ahead.abs().as_secs());
                Error::new(
                    Code::Unauthorized,
                    format!("this machine's clock is {by} {way} GitHub's, so the App cannot sign in"),
                )
                .hint("Set the clock, as with `timedatectl set-ntp true`.")
            }
            404 if !said.contains("Integration") => {
                Error::new(Code::Unauthorized, format!("the App {id} is not installed on {repo}"))
                    .hint("On the App's page, choose Install App, and give it that repository.")
            }
            401 | 404 => {
                Error::new(Code::Unauthorized, format!("GitHub does not know that key for the App {id}: {said}"))
                    .hint("Check the setting app_id. Store another key with `hermes issues setup --new-token`.")
            }
            status @ (408 | 429 | 500..) => {
                Error::new(Code::Unavailable, format!("GitHub answered {status} to the App's sign-in: {said}"))
                    .hint("Try again in a few minutes.")
            }
            status => Error::new(Code::Unauthorized, format!("GitHub answered {status} to the App's sign-in: {said}"))
                .hint("Check that the App's installation is not suspended."),
        }
    }
}

fn unreadable() -> Error {
    Error::unreadable("the answer to the App's sign-in is not what GitHub's API sends")
}
