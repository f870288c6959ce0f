//! One request, from its first try to an answer or an error.

use http::header::{ACCEPT, IF_NONE_MATCH, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method};
use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};
use once_cell::unsync::OnceCell;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rules::conversation::links::LARGEST_FILE;
use rules::model::{Download, Login};
use rules::settings::{Queue, Settings};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::credential::Credential;
use crate::edges::{HttpRequest, HttpResponse};
use crate::env::Env;
use crate::error::{Code, Error, Result};
use crate::forge::pace::{Pace, Patience};

pub(super) const REQUEST_TIMEOUT: SignedDuration = SignedDuration::from_secs(15);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_secs(10);
const UNNAMED_RATE_LIMIT: SignedDuration = SignedDuration::from_secs(60);
const MOST_REDIRECTS: usize = 5;
pub(super) const OUR_NAME: &str = concat!("hermes-issue-orchestrator/", env!("CARGO_PKG_VERSION"));
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// What differs from one forge's HTTP API to another's.
pub trait Dialect {
    /// For every request.
    fn headers(&self) -> HeaderMap;

    /// Calls with the same name here share a rate limit.
    fn limit_name(&self, call: &Call<'_>) -> &'static str;

    /// `None` unless the answer says to slow down.
    fn rate_limit(&self, call: &Call<'_>, response: &HttpResponse, now: Timestamp) -> Option<RateLimit>;

    /// What any other answer that is no success means, and what mends it.
    fn refusal(&self, call: &Call<'_>, response: &HttpResponse, credential: &Credential) -> Error;
}

pub struct RateLimit {
    /// `None` where the forge names no time.
    pub wait: Option<SignedDuration>,
}

/// Whether a request may be sent again when nobody knows what became of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    Harmless,
    Never,
}

/// Whether a download is sent the token. An address that a text has given never is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SignIn {
    WithToken,
    Anonymous,
}

pub struct Call<'a> {
    pub method: Method,
    pub url: Url,
    pub body: Option<Value>,
    pub etag: Option<&'a str>,
    pub repeat: Repeat,
}

pub struct Client<'a> {
    pub env: &'a Env<'a>,
    pub base: &'a Url,
    pub credential: Credential,
    pub pace: Pace<'a>,
    pub(super) me: OnceCell<Login>,
    dialect: Box<dyn Dialect + 'a>,
}

impl<'a> Client<'a> {
    pub fn new(
        env: &'a Env<'a>,
        settings: &'a Settings,
        patience: Patience,
        dialect: impl Dialect + 'a,
    ) -> Result<Self> {
        Ok(Self {
            env,
            base: &settings.site.api_url,
            credential: Credential::fetch(env, settings)?,
            pace: Pace::new(env.clock, settings.site.forge, patience),
            me: OnceCell::new(),
            dialect: Box::new(dialect),
        })
    }

    pub fn url(&self, path: &str) -> Url {
        let base = self.base.as_str().trim_end_matches('/');
        Url::parse(&format!("{base}/{path}")).expect("a URL with an encoded path after it is a URL")
    }

    /// A URL that the forge gave us. The token follows it only within `api_url`'s origin.
    pub fn given_url(&self, from: &Url, given: &str) -> Result<Url> {
        if let Ok(url) = from.join(given)
            && url.origin() == self.base.origin()
            && url.username().is_empty()
        {
            return Ok(url);
        }
        let problem = format!("the answer to {} points to another host, which was not called", from.path());
        Err(Error::new(Code::Forbidden, problem).hint("Check that the setting `api_url` is the API's own address."))
    }

    /// A request whose answer is not cached. A null `body` sends none.
    pub async fn request<T: DeserializeOwned>(
        &self,
        method: Method,
        url: Url,
        body: Value,
        repeat: Repeat,
    ) -> Result<T> {
        let body = if body.is_null() { None } else { Some(body) };
        let call = Call { method, url, body, etag: None, repeat };
        let response = self.send(&call).await?;
        let answer = if response.body.is_empty() { b"null".as_slice() } else { &response.body };
        serde_json::from_slice(answer).map_err(|_| self.unreadable(&call.url))
    }

    /// Gives a success or a 304. Anything else is an error.
    pub async fn send(&self, call: &Call<'_>) -> Result<HttpResponse> {
        let mut retries = self.pace.retries();
        let limit_name = &self.env.forge_key(self.dialect.limit_name(call));
        loop {
            if let Some(until) = self.env.read(|tx| tx.cached(limit_name))? {
                return Err(self.rate_limited(until));
            }
            let error = match self.follow_redirects(call).await {
                Ok(response) => {
                    if let Some(limit) = self.dialect.rate_limit(call, &response, self.env.now()) {
                        self.sit_out(limit_name, limit, retries.next()).await?;
                        continue;
                    }
                    if response.status.is_success() || response.status == 304 && call.etag.is_some() {
                        return Ok(response);
                    }
                    self.dialect.refusal(call, &response, &self.credential)
                }
                Err(error) if error.is_unreadable() => return Err(error),
                Err(error) => error,
            };
            let is_worth_retry = error.code == Code::Unavailable && error.uncertain && call.repeat == Repeat::Harmless;
            let Some(pause) = retries.next() else { return Err(error) };
            if !is_worth_retry || self.pace.wait(pause).await.is_err() {
                return Err(error);
            }
        }
    }

    /// Fails if the token may not send this. `body` must be one that the forge refuses anyway, and only after that.
    pub async fn check_may_post(&self, url: Url, body: Value) -> Result<()> {
        match self.request::<Value>(Method::POST, url, body, Repeat::Harmless).await {
            Err(error) if error.code != Code::Rejected => Err(error),
            _ => Ok(()),
        }
    }

    /// For a file that the forge may keep on another host, and hand out by a redirect. The token does not follow
    /// that. `None` if either refuses.
    pub async fn download(&self, url: Url, sign_in: SignIn) -> Result<Option<Vec<u8>>> {
        let call = Call { method: Method::GET, url: url.clone(), body: None, etag: None, repeat: Repeat::Harmless };
        let mut response = if sign_in == SignIn::WithToken {
            self.credential.send(self.env, plain_get(url.clone(), self.headers(&call))).await?
        } else {
            self.env.transport.send(plain_get(url.clone(), HeaderMap::new())).await?
        };
        if let Some(Ok(target)) = response.header("location").map(|location| url.join(location))
            && (target.scheme() == "https" || target.origin() == url.origin())
            && !target.path().ends_with("/login")
        {
            response = self.env.transport.send(plain_get(target, HeaderMap::new())).await?;
        }
        Ok(if response.status.is_success() { Some(response.body) } else { None })
    }

    /// As [`Self::download`], within the limit on attachments.
    pub async fn download_attachment(&self, url: Url, sign_in: SignIn) -> Result<Download> {
        match self.download(url, sign_in).await {
            Ok(Some(file)) if file.len() <= LARGEST_FILE => Ok(Download::File(file)),
            Ok(Some(_)) => Ok(Download::TooLarge),
            Ok(None) => Ok(Download::Missing),
            // The transport stops reading at a limit of its own.
            Err(error) if error.is_unreadable() => Ok(Download::TooLarge),
            Err(error) => Err(error),
        }
    }

    /// Reads an answer in another media type, with no cache and no retry. It is null after a refusal.
    pub async fn get_as(&self, url: Url, media_type: &'static str) -> Result<Value> {
        let call = Call { method: Method::GET, url: url.clone(), body: None, etag: None, repeat: Repeat::Harmless };
        let mut headers = self.headers(&call);
        headers.insert(ACCEPT, HeaderValue::from_static(media_type));
        let response = self.credential.send(self.env, plain_get(url, headers)).await?;
        Ok(serde_json::from_slice(&response.body).ok().filter(|_| response.status.is_success()).unwrap_or_default())
    }

    /// Waits for a short rate limit to pass. A long one closes that API to the whole profile until it has.
    async fn sit_out(&self, limit_name: &str, limit: RateLimit, retry_pause: Option<SignedDuration>) -> Result<()> {
        if let Some(retry_pause) = retry_pause {
            let pause = limit.wait.unwrap_or(retry_pause);
            if pause <= LONGEST_PAUSE && self.pace.wait(pause).await.is_ok() {
                return Ok(());
            }
        }
        let until = self.env.now() + limit.wait.unwrap_or(UNNAMED_RATE_LIMIT);
        self.env.write(|tx| tx.cache(limit_name, &until, until))?;
        Err(self.rate_limited(until))
    }

    /// By hand, because HTTP libraries turn a redirected write into a read that "succeeds".
    async fn follow_redirects(&self, call: &Call<'_>) -> Result<HttpResponse> {
        let mut url = call.url.clone();
        for _ in 0..=MOST_REDIRECTS {
            let request = HttpRequest {
                method: call.method.clone(),
                url: url.clone(),
                headers: self.headers(call),
                body: call.body.clone(),
                timeout: self.pace.time_left(SignedDuration::ZERO)?.min(REQUEST_TIMEOUT).unsigned_abs(),
            };
            let response = self.credential.send(self.env, request).await?;
            if let Some(time) = server_time(&response) {
                self.pace.note_forge_time(time);
            }
            let target = match response.header("location") {
                Some(location) if response.status.is_redirection() => self.given_url(&url, location)?,
                _ => return Ok(response),
            };
            // A renamed repository keeps its issues' numbers, and a transferred issue does not.
            if issue_number_in(&target) != issue_number_in(&url) {
                return Err(transferred());
            }
            url = target;
        }
        Err(self.unreadable(&call.url))
    }

    fn headers(&self, call: &Call<'_>) -> HeaderMap {
        let mut headers = self.dialect.headers();
        headers.insert(USER_AGENT, HeaderValue::from_static(OUR_NAME));
        if let Some(Ok(etag)) = call.etag.map(str::parse) {
            headers.insert(IF_NONE_MATCH, etag);
        }
        headers
    }

    fn rate_limited(&self, until: Timestamp) -> Error {
        let whole_seconds = until.as_second() + i64::from(until.subsec_nanosecond() > 0);
        let until = Timestamp::from_second(whole_seconds).unwrap_or(until);
        let problem = format!("{}'s rate limit is reached until {until}", self.env.forge_name());
        let error = Error::new(Code::RateLimited, problem).hint("Do not call the issue tools again before then.");
        Error { retry_at: Some(until), ..error }
    }

    pub fn unreadable(&self, url: &Url) -> Error {
        Error::unreadable(format!("the answer from {} is not what {}'s API sends", url.path(), self.env.forge_name()))
    }
}

fn plain_get(url: Url, headers: HeaderMap) -> HttpRequest {
    HttpRequest { method: Method::GET, url, headers, body: None, timeout: REQUEST_TIMEOUT.unsigned_abs() }
}

fn issue_number_in(url: &Url) -> Option<u32> {
    let (_, rest) = url.path().rsplit_once("/issues/")?;
    rest.split('/').next()?.parse().ok()
}

pub fn transferred() -> Error {
    Error::new(Code::Gone, "the issue was transferred to another repository").hint("Work on another issue.")
}

/// For a 404: what may be wrong with a request to `url`.
pub fn not_found_hint(url: &Url, queues: &[Queue]) -> String {
    let path = format!("{}/", url.path());
    for queue in queues.iter().rev() {
        if let Some((_, rest)) = path.split_once(&format!("/repos/{}/", queue.repo)) {
            let number = if rest.contains(|c: char| c.is_ascii_digit()) { "the number, " } else { "" };
            let command = queue.command_to_set_repo("OWNER/NAME");
            return format!(
                "Check {number}the repository's spelling and that the token may see it. \
                 `{command}` sets another repository."
            );
        }
    }
    "Check the settings `api_url` and `forge`, and that the token may see the repository.".into()
}

/// One path segment or query value, encoded exactly once.
pub fn encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub fn server_time(response: &HttpResponse) -> Option<Timestamp> {
    DateTimeParser::new().parse_timestamp(response.header("date")?).ok()
}
