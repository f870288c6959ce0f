//! Everything that the logic cannot compute: Hermes, the time and the network. Tests and simulations put their own
//! behind these traits, and run the same code as users do.

use std::future::Future;
use std::pin::Pin;
use std::time::Duration;

use http::{HeaderMap, Method, StatusCode};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::error::{Code, Error, Result};

/// Not `Send`: a call stays on the thread that made it, since Hermes tells profiles apart by thread.
pub type LocalFuture<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

pub trait Clock {
    fn now(&self) -> Timestamp;
    fn sleep(&self, duration: SignedDuration) -> LocalFuture<'_, ()>;
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn sleep(&self, duration: SignedDuration) -> LocalFuture<'_, ()> {
        Box::pin(tokio::time::sleep(duration.unsigned_abs()))
    }
}

#[derive(Clone, Debug)]
pub struct HttpRequest {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Value>,
    pub timeout: Duration,
}

#[derive(Clone, Debug)]
pub struct HttpResponse {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl HttpResponse {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

/// One HTTP exchange: no redirect, no retry. A failure is [`Error::uncertain`] unless nothing was sent.
pub trait Transport {
    fn send(&self, request: HttpRequest) -> LocalFuture<'_, Result<HttpResponse>>;
}

/// What only Hermes can answer. `docs/internals/architecture.md` gives each answer's shape.
#[derive(Debug, Serialize)]
#[serde(tag = "ask", rename_all = "snake_case")]
pub enum Question<'a> {
    Settings,
    /// `path` is below the plugin's table, with dots. With no `value`, the setting is removed.
    StoreSetting {
        path: &'a str,
        value: Option<&'a str>,
    },
    Secret {
        name: &'a str,
    },
    OauthRequest {
        method: &'a str,
        url: &'a str,
        headers: Value,
        json: Option<&'a Value>,
        timeout: f64,
    },
    /// Hermes's cron jobs. The `detailed` findings are too slow for every tick.
    CronJobs {
        detailed: bool,
    },
    SaveCronJob {
        job: Value,
    },
    RemoveCronJob {
        name: &'a str,
    },
    /// Prints a line at once.
    Say {
        text: &'a str,
    },
    /// Shows a question, and gives the line that the person types, or none if they break off.
    Prompt {
        text: &'a str,
    },
    /// Whether Hermes knows what its own default model costs.
    OwnModelHasPrice,
    /// Whether a person wants a long-running command to stop.
    IsSignalled,
    /// How to start another process of this Hermes.
    ChildHermes,
    /// Hermes's price for some tokens.
    Estimate {
        model: &'a str,
        provider: &'a str,
        usage: Value,
    },
    /// Starts a runner in the background.
    StartRunner,
}

pub trait Host {
    /// Takes a [`Question`] and gives `{"value": …}` or `{"failure": {"code", "error", "hint"?}}`, both as JSON.
    fn answer(&self, question: &[u8]) -> Option<Vec<u8>>;
}

impl dyn Host + '_ {
    pub fn ask<T: DeserializeOwned>(&self, question: &Question<'_>) -> Result<T> {
        #[derive(serde::Deserialize)]
        #[serde(rename_all = "snake_case")]
        enum Answer<T> {
            Value(T),
            Failure(Error),
        }
        let question = serde_json::to_vec(question).expect("a question is plain data");
        let answer = self.answer(&question).ok_or_else(|| broken_host("no answer"))?;
        match serde_json::from_slice(&answer).map_err(|_| unreadable_answer())? {
            Answer::Value(value) => Ok(value),
            Answer::Failure(error) => Err(error),
        }
    }
}

/// Without the parser's message: that can quote the answer, which may be the token.
pub(crate) fn unreadable_answer() -> Error {
    broken_host("an answer that it cannot read")
}

fn broken_host(gave: &str) -> Error {
    Error::new(Code::HostError, format!("Hermes gave the library {gave}"))
        .hint("Run `hermes issues setup`, then restart Hermes.")
}
