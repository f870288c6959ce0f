//! GitHub's API over the [`World`]: what all endpoints share.

mod app;
mod graphql;
mod issues;
mod pulls;
mod shapes;

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::fmt::rfc2822::DateTimePrinter;
use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde_json::{Value, json};
use url::form_urlencoded;

use crate::faults::{Effect, Fault};
use crate::recording;
use crate::world::{APP, World, same};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// Path and query.
    pub target: String,
    pub headers: http::HeaderMap,
    pub body: Value,
}

impl Request {
    pub(crate) fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    pub(crate) fn operation(&self) -> Option<&str> {
        self.body["query"].as_str()?.split([' ', '(']).nth(1)
    }

    fn query(&self) -> impl Iterator<Item = (String, String)> {
        form_urlencoded::parse(self.target.split_once('?').unwrap_or_default().1.as_bytes()).into_owned()
    }

    fn parameter(&self, name: &str) -> Option<String> {
        self.query().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    fn token(&self) -> &str {
        self.header("authorization").and_then(|value| value.strip_prefix("Bearer ")).unwrap_or_default()
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Response {
    fn json(status: u16, body: Value) -> Self {
        Self { status, headers: Vec::new(), body: if body.is_null() { String::new() } else { body.to_string() } }
    }

    fn error(status: u16, message: &str) -> Self {
        Self::json(
            status,
            json!({
                "message": message, "documentation_url": "https://docs.github.com/rest", "status": status.to_string(),
            }),
        )
    }

    fn invalid(field: &str, code: &str, message: &str) -> Self {
        let errors = json!([{"resource": "Issue", "field": field, "code": code, "message": message}]);
        Self::json(
            422,
            json!({
                "message": "Validation Failed", "errors": errors, "documentation_url": "https://docs.github.com/rest",
            }),
        )
    }

    fn not_found() -> Self {
        Self::error(404, "Not Found")
    }

    fn with(mut self, name: &str, value: String) -> Self {
        self.headers.push((name.into(), value));
        self
    }
}

pub enum Reply {
    Send(Response),
    Hang,
    Drop,
}

#[derive(Clone, Debug, Serialize)]
pub struct Logged {
    pub method: String,
    pub path: String,
    pub user: String,
    pub status: u16,
    pub is_write: bool,
    /// Since 1970, with its fraction.
    pub second: f64,
    pub body: Value,
}

/// A request whose user is known.
struct Call<'a> {
    request: &'a Request,
    user: &'a str,
    /// The path within the repository, decoded.
    route: &'a [&'a str],
}

/// An early answer is an `Err`, so that `?` can give it.
type Answer = Result<Response, Response>;

impl World {
    pub fn handle(&mut self, request: &Request) -> Reply {
        self.catch_up();
        let user = self.user_of(request.token()).unwrap_or_default();
        let mut fault = self.take_fault(request);
        let mut reply = match fault.as_mut().map(|fault| &mut fault.effect) {
            None => Reply::Send(self.serve(request, user)),
            Some(effect) => self.serve_badly(request, user, effect),
        };
        if let Some(fault) = fault.filter(|fault| fault.times > 1) {
            self.faults.insert(0, Fault { times: fault.times - 1, ..fault });
        }
        let mut status = 0;
        if let Reply::Send(response) = &mut reply {
            response.headers.push((
                "date".into(),
                DateTimePrinter::new().timestamp_to_rfc9110_string(&self.now()).expect("in range"),
            ));
            status = response.status;
        }
        let is_write =
            request.method != "GET" && !request.body["query"].as_str().is_some_and(|query| query.starts_with("query"));
        let (method, path) = (request.method.clone(), request.operation().unwrap_or(request.path()).into());
        let second = self.now().as_duration().as_secs_f64();
        self.log.push(Logged { second, method, path, user: user.into(), status, is_write, body: request.body.clone() });
        reply
    }

    fn serve_badly(&mut self, request: &Request, user: &str, effect: &mut Effect) -> Reply {
        Reply::Send(match effect {
            Effect::Answer { status, headers, body } => Response {
                status: *status,
                headers: headers.clone(),
                body: body.as_str().map_or_else(|| body.to_string(), Into::into),
            },
            Effect::FailAfter(status) => {
                self.serve(request, user);
                Response::error(*status, "Server Error")
            }
            Effect::LoseResponse => {
                self.serve(request, user);
                return Reply::Drop;
            }
            Effect::Hang => return Reply::Hang,
            Effect::Stale => self.last_lists.get(&request.target).cloned().unwrap_or_else(|| self.serve(request, user)),
            Effect::Garble(change) => {
                let mut unconditional = request.clone();
                unconditional.headers.remove("if-none-match");
                let response = self.serve(&unconditional, user);
                let mut body = serde_json::from_str(&response.body).expect("the answer is JSON");
                change(&mut body);
                Response::json(response.status, body)
            }
            Effect::Meanwhile(act) => {
                act(self);
                self.serve(request, user)
            }
        })
    }

    fn serve(&mut self, request: &Request, user: &str) -> Response {
        let current = self.current;
        let mut response = self.route(request, user).unwrap_or_else(|early| early);
        if request.header("accept") == Some("application/vnd.github.full+json") && response.status == 200 {
            let mut answer: Value = serde_json::from_str(&response.body).expect("the answer is JSON");
            answer["body_html"] = self.html_of(answer["body"].as_str().unwrap_or_default()).into();
            response = Response::json(200, answer);
        }
        self.current = current;
        if !self.lean {
            recording::record_github(request, &response);
        }
        if request.method != "GET" || response.status != 200 {
            return response;
        }
        // Like GitHub's, it covers the body and not the `Link` header.
        let mut hasher = DefaultHasher::new();
        (user, &response.body).hash(&mut hasher);
        let etag = format!("W/\"{:x}\"", hasher.finish());
        let response = response.with("etag", etag.clone());
        if request.path().ends_with("/issues") {
            self.last_lists.insert(request.target.clone(), response.clone());
        }
        if request.header("if-none-match") == Some(&etag) {
            Response::json(304, Value::Null).with("etag", etag)
        } else {
            response
        }
    }

    fn route(&mut self, request: &Request, user: &str) -> Answer {
        if request.header("user-agent").is_none() {
            return Err(Response::error(403, "Request forbidden by administrative rules: a User-Agent is required"));
        }
        let path = request.path().trim_start_matches("/api/v3").trim_start_matches("/api");
        let parts: Vec<_> = path.split('/').skip(1).map(|part| percent_decode_str(part).decode_utf8_lossy()).collect();
        let parts: Vec<&str> = parts.iter().map(AsRef::as_ref).collect();
        if let Some(answer) = self.app_api(request, &parts) {
            return answer;
        }
        if user.is_empty() {
            return Err(Response::error(401, "Bad credentials"));
        }
        let (found, route) = match parts.as_slice() {
            ["user"] if user == APP => return Err(Response::error(403, "Resource not accessible by integration")),
            ["users", login] => return Ok(Response::json(200, self.profile_json(login))),
            ["user"] => return Ok(Response::json(200, self.profile_json(user))),
            ["rate_limit"] => return Ok(Response::json(200, self.rate_limit_json())),
            ["graphql"] => return Ok(Response::json(200, self.graphql(request, user))),
            ["repositories", id, route @ ..] => (self.repos.iter().position(|repo| repo.id.to_string() == *id), route),
            ["repos", owner, name, route @ ..] => (self.follow_name(request, &format!("{owner}/{name}"))?, route),
            _ => return Err(Response::not_found()),
        };
        self.current = found.ok_or_else(Response::not_found)?;
        if self.repo().private && !self.can_write(user) && user != APP {
            return Err(Response::not_found());
        }
        let call = Call { request, user, route };
        match route.first() {
            None | Some(&("issues" | "labels" | "collaborators")) => self.issues_api(&call),
            Some(_) => self.pulls_api(&call),
        }
    }

    /// A former name redirects: a read with 301, a write with 307.
    fn follow_name(&self, request: &Request, name: &str) -> Result<Option<usize>, Response> {
        if let Some(renamed) =
            self.repos.iter().find(|repo| repo.former_name.as_deref().is_some_and(|former| same(former, name)))
        {
            let rest = request.target.split_once(name).unwrap_or_default().1;
            return Err(self.redirect(request, &format!("/repositories/{}{rest}", renamed.id)));
        }
        Ok(self.repos.iter().position(|repo| same(&repo.name, name)))
    }

    fn redirect(&self, request: &Request, path: &str) -> Response {
        let url = format!("{}{path}", self.origin);
        Response::json(
            if request.method == "GET" { 301 } else { 307 },
            json!({"message": "Moved Permanently", "url": url}),
        )
        .with("location", url)
    }

    fn can_write(&self, login: &str) -> bool {
        self.repos[self.current].writers.iter().any(|writer| same(writer, login))
    }

    fn need(&self, permission: &str) -> Result<(), Response> {
        let refusal = || {
            Response::error(403, "Resource not accessible by personal access token")
                .with("x-accepted-github-permissions", format!("{permission}=write"))
        };
        if self.denied.iter().any(|denied| denied == permission) { Err(refusal()) } else { Ok(()) }
    }

    /// One page. Lists of issues go by cursor, refuse deep page numbers and have no `last`; others go by number.
    fn page<T>(&self, call: &Call<'_>, items: impl Iterator<Item = T>, body: impl FnOnce(Vec<T>) -> Value) -> Answer {
        let number =
            |name, default: usize| call.request.parameter(name).and_then(|value| value.parse().ok()).unwrap_or(default);
        let (size, page) = (number("per_page", 30).min(100), number("page", 1).max(1));
        let by_cursor = call.route == ["issues"];
        if by_cursor && page * size >= 10_000 && call.request.parameter("after").is_none() {
            return Err(Response::invalid(
                "page",
                "custom",
                "Pagination with the page parameter is not supported for large datasets",
            ));
        }
        let mut items: Vec<_> = items.skip((page - 1) * size).take(size + 1).collect();
        let has_more = items.len() > size;
        items.truncate(size);
        let response = Response::json(200, body(items));
        if !has_more {
            return Ok(response);
        }
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(call.request.query().filter(|(key, _)| key != "page" && key != "after"));
        query
            .extend_pairs(by_cursor.then(|| ("after", format!("Y3Vyc29y{page}"))))
            .append_pair("page", &(page + 1).to_string());
        let next = format!(
            "{}/repositories/{}/{}?{}",
            self.origin,
            self.repos[self.current].id,
            call.route.join("/"),
            query.finish()
        );
        Ok(response.with("link", format!("<{next}>; rel=\"next\"")))
    }
}
