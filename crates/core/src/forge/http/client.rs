//! What every request shares: the origin, the deadline, redirects, retries and rate limits.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use http::header::{ACCEPT, IF_NONE_MATCH, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method};
use jiff::{SignedDuration, Timestamp};
use once_cell::unsync::OnceCell;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rules::model::{IssueKey, Login, Repo};
use rules::settings::{Queue, Settings};
use rules::text::Scrubber;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::credential::Credential;
use crate::edges::{HttpRequest, HttpResponse};
use crate::env::Env;
use crate::error::{Code, Error, Result};
use crate::forge::github::failure;
use crate::forge::github::writers::Writers;

const REQUEST_TIMEOUT: SignedDuration = SignedDuration::from_secs(15);
const HOOK_BUDGET: SignedDuration = SignedDuration::from_secs(3);
const RETRY_PAUSES: [SignedDuration; 2] = [SignedDuration::from_secs(2), SignedDuration::from_secs(4)];
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_secs(10);
const UNNAMED_RATE_LIMIT: SignedDuration = SignedDuration::from_secs(60);
const MOST_REDIRECTS: usize = 5;
const REST_LIMIT_KEY: &str = "rate limit";
const GRAPHQL_LIMIT_KEY: &str = "GraphQL rate limit";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// Somebody asked, and would rather wait than fail.
    Tool,
    /// A turn is held up: no retry, and three seconds in all.
    Hook,
}

/// Whether a request may be sent again when nobody knows what became of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    Harmless,
    Never,
}

pub struct Call<'a> {
    pub method: Method,
    pub url: Url,
    pub body: Option<Value>,
    pub etag: Option<&'a str>,
    pub repeat: Repeat,
}

pub struct GitHub<'a> {
    pub env: &'a Env<'a>,
    pub base: &'a Url,
    queues: &'a [Queue],
    pub credential: Credential,
    pub me: OnceCell<Login>,
    /// Yes-or-no answers that hold for the length of a call, by URL.
    pub known: RefCell<HashMap<Url, bool>>,
    /// By repository.
    pub writers: RefCell<HashMap<String, Writers>>,
    patience: Patience,
    deadline: Cell<Option<Timestamp>>,
    server_time: Cell<Option<Timestamp>>,
}

impl<'a> GitHub<'a> {
    pub fn new(env: &'a Env<'a>, settings: &'a Settings, patience: Patience) -> Result<Self> {
        Ok(Self {
            env,
            base: &settings.api_url,
            queues: &settings.queues,
            credential: Credential::fetch(env, settings.auth_method)?,
            me: OnceCell::new(),
            known: RefCell::default(),
            writers: RefCell::default(),
            patience,
            deadline: Cell::new((patience == Patience::Hook).then(|| env.now() + HOOK_BUDGET)),
            server_time: Cell::new(None),
        })
    }

    pub fn patience(&self) -> Patience {
        self.patience
    }

    pub fn scrubber(&self) -> Scrubber<'_> {
        Scrubber(self.credential.token())
    }

    /// GitHub's clock at its last answer: the only clock that machines share.
    pub fn now(&self) -> Timestamp {
        self.server_time.get().unwrap_or_else(|| self.env.now())
    }

    /// The pauses before each further try.
    pub fn retry_pauses(&self) -> &'static [SignedDuration] {
        if self.patience == Patience::Tool { &RETRY_PAUSES } else { &[] }
    }

    /// Waits, unless that would pass the deadline.
    pub async fn wait(&self, duration: SignedDuration) -> Result<()> {
        if duration.is_positive() {
            self.time_left(duration)?;
            self.env.clock.sleep(duration).await;
        }
        Ok(())
    }

    /// Runs `work` so that none of its requests is still under way after `limit`.
    pub async fn within<T>(&self, limit: SignedDuration, work: impl Future<Output = T>) -> T {
        let (outer, inner) = (self.deadline.get(), self.env.now() + limit);
        self.deadline.set(Some(outer.map_or(inner, |outer| outer.min(inner))));
        let result = work.await;
        self.deadline.set(outer);
        result
    }

    fn time_left(&self, at_least: SignedDuration) -> Result<SignedDuration> {
        let left = self.deadline.get().map_or(SignedDuration::MAX, |deadline| deadline.duration_since(self.env.now()));
        let late = || Error::new(Code::Unavailable, "GitHub took too long").hint("Try again in a few minutes.");
        if left > at_least { Ok(left) } else { Err(late()) }
    }

    pub fn url(&self, path: &str) -> Url {
        let base = self.base.as_str().trim_end_matches('/');
        Url::parse(&format!("{base}/{path}")).expect("a URL with an encoded path after it is a URL")
    }

    pub fn repo_url(&self, repo: &Repo, rest: &str) -> Url {
        self.url(&format!("repos/{repo}{rest}"))
    }

    pub fn issue_url(&self, issue: &IssueKey, rest: &str) -> Url {
        self.repo_url(&issue.repo, &format!("/issues/{}{rest}", issue.number.0))
    }

    /// A URL that GitHub gave us. The token follows it only within `api_url`'s origin.
    pub fn given_url(&self, from: &Url, given: &str) -> Result<Url> {
        from.join(given).ok().filter(|url| url.origin() == self.base.origin() && url.username().is_empty()).ok_or_else(
            || {
                Error::new(
                    Code::Forbidden,
                    format!("the answer to {} points to another host, which was not called", from.path()),
                )
                .hint("Check that the setting `api_url` is the API's own address.")
            },
        )
    }

    pub async fn change<T: DeserializeOwned>(
        &self,
        method: Method,
        url: Url,
        body: Value,
        repeat: Repeat,
    ) -> Result<T> {
        let call = Call { method, url, body: Some(body).filter(|body| !body.is_null()), etag: None, repeat };
        let response = self.send(&call).await?;
        let body = if response.body.is_empty() { b"null".as_slice() } else { &response.body };
        serde_json::from_slice(body).map_err(|_| failure::unreadable(&call.url))
    }

    /// A success or a 304; anything else is an error.
    pub async fn send(&self, call: &Call<'_>) -> Result<HttpResponse> {
        let mut pauses = self.retry_pauses().iter().copied();
        let graphql = call.url.path().ends_with("/graphql") && call.method == Method::POST;
        let limit_key = if graphql { GRAPHQL_LIMIT_KEY } else { REST_LIMIT_KEY };
        loop {
            if let Some(until) = self.env.read(|tx| tx.cached(limit_key))? {
                return Err(failure::rate_limited(until));
            }
            let error = match self.follow_redirects(call).await {
                Ok(response) => {
                    if let Some(limit) = failure::rate_limit(&response, graphql, self.env.now()) {
                        self.sit_out(limit_key, limit.wait, pauses.next()).await?;
                        continue;
                    }
                    if response.status.is_success() || response.status == 304 && call.etag.is_some() {
                        return Ok(response);
                    }
                    failure::refusal(&call.method, &call.url, &response, &self.credential, self.queues)
                }
                Err(error) if error.is_unreadable() => return Err(error),
                Err(error) => error,
            };
            let worth_retry = error.code == Code::Unavailable && error.uncertain && call.repeat == Repeat::Harmless;
            match pauses.next() {
                Some(pause) if worth_retry && self.wait(pause).await.is_ok() => {}
                _ => return Err(error),
            }
        }
    }

    /// Waits for a short rate limit to pass, or else closes that API to the whole profile until it has.
    async fn sit_out(&self, key: &str, named: Option<SignedDuration>, pause: Option<SignedDuration>) -> Result<()> {
        if let Some(pause) = pause.map(|pause| named.unwrap_or(pause)).filter(|&pause| pause <= LONGEST_PAUSE)
            && self.wait(pause).await.is_ok()
        {
            return Ok(());
        }
        let until = self.env.now() + named.unwrap_or(UNNAMED_RATE_LIMIT);
        self.env.write(|tx| tx.cache(key, &until, until))?;
        Err(failure::rate_limited(until))
    }

    /// By hand, because HTTP libraries turn a redirected write into a read that "succeeds".
    async fn follow_redirects(&self, call: &Call<'_>) -> Result<HttpResponse> {
        let mut url = call.url.clone();
        for _ in 0..=MOST_REDIRECTS {
            let timeout = self.time_left(SignedDuration::ZERO)?.min(REQUEST_TIMEOUT).unsigned_abs();
            let (method, body) = (call.method.clone(), call.body.clone());
            let request = HttpRequest { method, url: url.clone(), headers: headers(call.etag), body, timeout };
            let response = self.credential.send(self.env, request).await?;
            self.server_time.set(failure::server_time(&response).or(self.server_time.get()));
            let Some(location) = response.header("location").filter(|_| response.status.is_redirection()) else {
                return Ok(response);
            };
            let target = self.given_url(&url, location)?;
            if issue_part(&target) != issue_part(&url) {
                return Err(transferred());
            }
            url = target;
        }
        Err(failure::unreadable(&call.url))
    }
}

/// The part of a path that names an issue. A renamed repository keeps it, and a transferred issue does not.
fn issue_part(url: &Url) -> Option<&str> {
    url.path().rsplit_once("/issues/")?.1.split('/').next().filter(|part| part.parse::<u32>().is_ok())
}

pub fn transferred() -> Error {
    Error::new(Code::Gone, "the issue was transferred to another repository").hint("Work on another issue.")
}

/// One path segment or query value, encoded exactly once.
pub fn encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

fn headers(etag: Option<&str>) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert(ACCEPT, HeaderValue::from_static("application/vnd.github+json"));
    headers
        .insert(USER_AGENT, HeaderValue::from_static(concat!("hermes-issue-orchestrator/", env!("CARGO_PKG_VERSION"))));
    headers.insert("x-github-api-version", HeaderValue::from_static("2022-11-28"));
    headers.extend(etag.and_then(|etag| etag.parse().ok()).map(|etag| (IF_NONE_MATCH, etag)));
    headers
}
