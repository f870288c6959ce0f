//! What GitHub's refusals mean, and what mends each.

use http::{HeaderMap, HeaderValue, Method};
use jiff::{SignedDuration, Timestamp};
use rules::settings::Queue;
use rules::text::{self, Scrubber};
use serde_json::Value;
use url::Url;

use crate::edges::HttpResponse;
use crate::error::{Code, Error};
use crate::forge::http::{Call, Credential, Dialect, RateLimit, not_found_hint, server_time};

/// GitHub's quota resets every hour, so a longer wait is a mistake.
const LONGEST_WAIT: i64 = 3700;

pub struct GitHubDialect<'a> {
    /// For the hint on a 404.
    pub queues: &'a [Queue],
}

impl Dialect for GitHubDialect<'_> {
    fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        headers.insert(http::header::ACCEPT, HeaderValue::from_static("application/vnd.github+json"));
        headers.insert("x-github-api-version", HeaderValue::from_static("2022-11-28"));
        headers
    }

    fn limit_name(&self, call: &Call<'_>) -> &'static str {
        if is_graphql(call) { "GraphQL rate limit" } else { "rate limit" }
    }

    fn rate_limit(&self, call: &Call<'_>, response: &HttpResponse, now: Timestamp) -> Option<RateLimit> {
        if !is_rate_limited(call, response) {
            return None;
        }
        let seconds = seconds_to_wait(response, now);
        Some(RateLimit { wait: seconds.map(|seconds| SignedDuration::from_secs(seconds.clamp(1, LONGEST_WAIT))) })
    }

    fn refusal(&self, call: &Call<'_>, response: &HttpResponse, credential: &Credential) -> Error {
        refusal(&call.method, &call.url, response, credential, self.queues)
    }
}

fn is_graphql(call: &Call<'_>) -> bool {
    call.method == Method::POST && call.url.path().ends_with("/graphql")
}

fn is_rate_limited(call: &Call<'_>, response: &HttpResponse) -> bool {
    match response.status.as_u16() {
        429 => true,
        403 if is_quota_spent(response) || response.header("retry-after").is_some() => true,
        403 | 422 => says_slow_down(&complaint(response)),
        200 if is_graphql(call) => {
            let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
            body["errors"].as_array().is_some_and(|errors| errors.iter().any(is_graphql_rate_limit))
        }
        _ => false,
    }
}

fn is_quota_spent(response: &HttpResponse) -> bool {
    response.header("x-ratelimit-remaining") == Some("0")
}

fn seconds_to_wait(response: &HttpResponse, now: Timestamp) -> Option<i64> {
    if let Some(Ok(seconds)) = response.header("retry-after").map(|seconds| seconds.trim().parse()) {
        return Some(seconds);
    }
    if !is_quota_spent(response) {
        return None;
    }
    // The reset is a time on GitHub's clock. As a wait, it holds on ours too.
    let reset: i64 = response.header("x-ratelimit-reset")?.parse().ok()?;
    Some(reset.saturating_sub(server_time(response).unwrap_or(now).as_second()))
}

fn says_slow_down(complaint: &str) -> bool {
    let complaint = complaint.to_lowercase();
    ["rate limit", "submitted too quickly", "abuse"].iter().any(|words| complaint.contains(words))
}

fn is_graphql_rate_limit(error: &Value) -> bool {
    match error["type"].as_str().unwrap_or_default() {
        "UNPROCESSABLE" => says_slow_down(error["message"].as_str().unwrap_or_default()),
        kind => kind.starts_with("RATE_LIMIT"),
    }
}

fn refusal(method: &Method, url: &Url, response: &HttpResponse, credential: &Credential, queues: &[Queue]) -> Error {
    let status = response.status.as_u16();
    let said = text::line(&Scrubber(credential.token()).scrub(&complaint(response)), 300);
    let says = |words: &str| said.to_lowercase().contains(words);
    let (code, hint) = match status {
        401 => (Code::Unauthorized, format!("The credential is wrong or has expired. {}", credential.how_to_renew())),
        403 if says("is locked") || says("2500 comments") => {
            (Code::Locked, "The issue takes no comments. Unlock it on GitHub, or work on another.".into())
        }
        403 => (Code::Forbidden, forbidden_hint(&said.to_lowercase(), response, credential)),
        404 => (Code::NotFound, not_found_hint(url, queues)),
        410 => {
            (Code::Gone, "The issue was deleted, or the repository has issues switched off. Work on another.".into())
        }
        408 | 500.. => (Code::Unavailable, "This is on GitHub's side. Try again in a few minutes.".into()),
        _ => (Code::Rejected, "Correct what the message names; the same request would fail again.".into()),
    };
    let error = Error::new(code, format!("GitHub answered {status} to {method} {}: {said}", url.path())).hint(hint);
    Error { uncertain: code == Code::Unavailable, ..error.refused_with(status, &said) }
}

/// GitHub sends the permission that an endpoint needs with any 403, so that is the last guess.
fn forbidden_hint(said: &str, response: &HttpResponse, credential: &Credential) -> String {
    let single_sign_on = response.header("x-github-sso");
    let fix = if single_sign_on.is_some() || said.contains("saml") {
        let link = single_sign_on.and_then(|header| header.split_once("url="));
        let place = match link.and_then(|(_, link)| Url::parse(link).ok()) {
            Some(link) => format!("at <{}>", text::line(link.as_str(), 400)),
            None => "in its settings on GitHub".into(),
        };
        format!("Authorise the token for the organisation's single sign-on, {place}.")
    } else if said.contains("by integration") && !matches!(credential, Credential::App(_)) {
        return format!(
            "The plugin needs a user's token, not an app's, unless auth_method is app. {}",
            credential.how_to_renew()
        );
    } else if said.contains("ip allow list") {
        "Ask the organisation to add this machine's address to its IP allow list.".into()
    } else if said.contains("forbids access via") || said.contains("access restrictions") {
        "The organisation's policy refuses this kind of credential. Ask an owner which kind it allows.".into()
    } else if said.contains("archived") {
        "Unarchive the repository in its settings on GitHub.".into()
    } else if said.contains("suspended") {
        "The token's account is suspended. Use another account's token.".into()
    } else {
        let needed = response.header("x-accepted-github-permissions").unwrap_or("Issues: read and write");
        let whom = if matches!(credential, Credential::App(_)) { "App" } else { "token" };
        format!("Give the {whom} this permission on the repository: {}.", text::line(needed, 100))
    };
    format!("{fix} Then run `hermes issues doctor`.")
}

fn complaint(response: &HttpResponse) -> String {
    let Ok(body) = serde_json::from_slice::<Value>(&response.body) else {
        return "a page that is not JSON, such as a proxy's or an outage page".into();
    };
    let details = body["errors"].as_array().into_iter().flatten().map(|error| match error["message"].as_str() {
        Some(message) => message.to_owned(),
        None => [&error["field"], &error["code"], error]
            .iter()
            .filter_map(|part| part.as_str())
            .collect::<Vec<_>>()
            .join(" "),
    });
    body["message"].as_str().map(str::to_owned).into_iter().chain(details).collect::<Vec<_>>().join("; ")
}
