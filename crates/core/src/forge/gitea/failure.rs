//! What Gitea's refusals mean, and what mends each.

use http::{HeaderMap, HeaderValue};
use jiff::{SignedDuration, Timestamp};
use rules::model::ForgeKind;
use rules::settings::Queue;
use rules::text::{self, Scrubber};
use serde::Deserialize;

use crate::edges::HttpResponse;
use crate::error::{Code, Error};
use crate::forge::http::{Call, Credential, Dialect, RateLimit, not_found_hint};

/// The scopes that the manual asks for, as Gitea's page for new tokens words them.
pub const SCOPES: &str = "issue: read and write, repository: read and write, user: read, organization: read";
const LONGEST_WAIT: i64 = 3600;
const WRONG_SITE: &str = "That is no answer from Gitea's API. Check the settings `api_url` and `forge`.";

pub struct GiteaDialect<'a> {
    /// For the hint on a 404.
    pub queues: &'a [Queue],
}

/// In place of the empty message of a 500.
pub const NO_REASON: &str = "it gives no reason, but its log has one";

#[derive(Deserialize)]
struct Complaint {
    message: String,
    /// Of the API's documentation. GitHub calls that field something else.
    url: Option<String>,
}

impl Dialect for GiteaDialect<'_> {
    fn headers(&self) -> HeaderMap {
        HeaderMap::from_iter([(http::header::ACCEPT, HeaderValue::from_static("application/json"))])
    }

    fn limit_name(&self, _: &Call<'_>) -> &'static str {
        "rate limit"
    }

    /// Gitea has no rate limit, but a proxy in front of it may.
    fn rate_limit(&self, _: &Call<'_>, response: &HttpResponse, _: Timestamp) -> Option<RateLimit> {
        if response.status != 429 {
            return None;
        }
        let seconds = response.header("retry-after").and_then(|seconds| seconds.trim().parse::<i64>().ok());
        Some(RateLimit { wait: seconds.map(|seconds| SignedDuration::from_secs(seconds.clamp(1, LONGEST_WAIT))) })
    }

    fn refusal(&self, call: &Call<'_>, response: &HttpResponse, credential: &Credential) -> Error {
        let status = response.status.as_u16();
        let complaint = serde_json::from_slice::<Complaint>(&response.body).ok();
        let said = match &complaint {
            Some(complaint) if complaint.message.is_empty() => NO_REASON.into(),
            Some(complaint) => text::line(&Scrubber(credential.token()).scrub(&complaint.message), 300),
            None => "a page that is not JSON, such as a proxy's or an outage page".into(),
        };
        let is_giteas = complaint.is_some_and(|complaint| complaint.url.is_some());
        let (code, hint) = match status {
            401 if is_giteas => {
                (Code::Unauthorized, format!("The token is wrong or was deleted. {}", credential.how_to_renew()))
            }
            401 => (Code::Unauthorized, WRONG_SITE.into()),
            403 if said.contains("locked issue") => {
                (Code::Locked, "The issue takes no comments. Unlock it on Gitea, or work on another.".into())
            }
            403 if said.contains("required scope") => (Code::Forbidden, missing_scope_hint()),
            403 => (Code::Forbidden, "Give the token's user write access. Then run `hermes issues doctor`.".into()),
            404 if is_giteas => (Code::NotFound, not_found_hint(&call.url, self.queues)),
            404 => (Code::NotFound, WRONG_SITE.into()),
            412 => (Code::Rejected, "Close the issues that block it, or hand off `block`.".into()),
            423 => (Code::Forbidden, "Unarchive the repository in its settings on Gitea.".into()),
            408 | 500.. => (Code::Unavailable, "This is on Gitea's side. Try again in a few minutes.".into()),
            _ => (Code::Rejected, "Correct what the message names; the same request would fail again.".into()),
        };
        let problem = format!("Gitea answered {status} to {} {}: {said}", call.method, call.url.path());
        let error = Error::new(code, problem).hint(hint).refused_with(status, &said);
        Error { uncertain: code == Code::Unavailable, ..error }
    }
}

fn missing_scope_hint() -> String {
    format!(
        "The token in {} lacks a scope. Make one with {SCOPES}. Store it with `hermes issues setup --new-token`.",
        ForgeKind::Gitea.token_variable()
    )
}

/// For a write that Gitea answered with a success, and did not carry out.
pub fn ignored(what: &str) -> Error {
    Error::new(Code::Forbidden, format!("Gitea took the request to {what}, and did nothing"))
        .hint("Check that the token's user has write access: `hermes issues doctor` does.")
}
