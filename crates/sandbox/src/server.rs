//! Real HTTP on loopback: GitHub at the root, the model under `/v1`, and orders at `/_sandbox`.

use std::collections::HashSet;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::body::{Body, Bytes};
use axum::extract::{ConnectInfo, DefaultBodyLimit};
use axum::serve::ListenerExt;
use axum::{Router, extract};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tokio::sync::oneshot;

use crate::api::{Reply, Request, Response};
use crate::control;
use crate::git::OnDisk;
use crate::model::Model;
use crate::model_apis::ModelApi;
use crate::world::{APP, BOT, World};

#[derive(Default)]
pub struct State {
    pub world: World,
    pub model: Model,
    /// One for each connection that has asked GitHub something.
    pub peers: HashSet<SocketAddr>,
    /// In answers to git.
    pub git_bytes: usize,
}

/// Serves until it is dropped.
pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
    _stop: oneshot::Sender<()>,
}

impl Server {
    pub fn start(mut world: World) -> std::io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let url = format!("http://{}", listener.local_addr()?);
        world.origin.clone_from(&url);
        let state = Arc::new(Mutex::new(State { world, ..State::default() }));
        let app = Router::new().fallback(answer).layer(DefaultBodyLimit::disable()).with_state(Arc::clone(&state));
        let (stop, stopped) = oneshot::channel();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::spawn(move || {
            runtime.block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener).expect("inside a runtime");
                let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
                let service = app.into_make_service_with_connect_info::<SocketAddr>();
                tokio::select! {
                    _ = axum::serve(listener, service).into_future() => {}
                    _ = stopped => {}
                }
            });
        });
        Ok(Self { url, state, _stop: stop })
    }

    /// Holds up every request until it returns.
    pub fn world<T>(&self, act: impl FnOnce(&mut World) -> T) -> T {
        act(&mut lock(&self.state).world)
    }

    pub fn connections(&self) -> usize {
        lock(&self.state).peers.len()
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn answer(
    extract::State(state): extract::State<Arc<Mutex<State>>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    head: http::request::Parts,
    body: Bytes,
) -> http::Response<Body> {
    if let Some((_, path)) = head.uri.path().split_once(".git/") {
        return answer_git(&state, format!("/{path}"), head, body.into()).await;
    }
    if let Some(name) = head.uri.path().strip_prefix("/_images/1-") {
        // This is another host on GitHub, which must not get the token.
        let is_allowed = head.uri.query().is_some_and(|query| query.ends_with("&jwt=signed"))
            && !head.headers.contains_key("authorization");
        let file = lock(&state).world.uploads.get(name.trim_end_matches(".png")).filter(|_| is_allowed).cloned();
        let answer = http::Response::builder().status(if file.is_some() { 200 } else { 404 });
        return answer.body(file.unwrap_or_default().into()).expect("it is valid");
    }
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let request =
        Request { method: head.method.to_string(), target: head.uri.to_string(), headers: head.headers, body };
    let reply = dispatch(&mut lock(&state), peer, request);
    match reply {
        Reply::Send(Response { status, headers, body }) => {
            let head = headers
                .into_iter()
                .fold(http::Response::builder().status(status), |head, (name, value)| head.header(name, value));
            head.body(body.into()).expect("the headers are valid")
        }
        Reply::Hang => std::future::pending().await,
        // Ends the connection's task, without the noise of a panic.
        Reply::Drop => std::panic::resume_unwind(Box::new(())),
    }
}

async fn answer_git(
    state: &Mutex<State>,
    path: String,
    head: http::request::Parts,
    body: Vec<u8>,
) -> http::Response<Body> {
    let refusal = |status: u16| {
        let head = http::Response::builder().status(status).header("www-authenticate", "Basic realm=\"GitHub\"");
        head.body(Body::empty()).expect("it is valid")
    };
    let is_push = head.uri.to_string().ends_with("git-receive-pack");
    let basic = head.headers.get("authorization").and_then(|value| value.as_bytes().strip_prefix(b"Basic "));
    let sign_in = basic.and_then(|encoded| String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok());
    let Some(user) = sign_in.as_ref().and_then(|pair| lock(state).world.user_of(pair.split_once(':')?.1)) else {
        return refusal(401);
    };
    let (repo, folder) = {
        let world = &mut lock(state).world;
        let is_asked_for = |repo: &crate::world::Repo| head.uri.path().starts_with(&format!("/{}.git/", repo.name));
        world.current = world.repos.iter().position(is_asked_for).unwrap_or(world.current);
        let is_denied = user == BOT && world.denied.iter().any(|denied| denied == "contents");
        if is_push && (is_denied || user != APP && !world.repo().writers.iter().any(|writer| writer == user)) {
            return refusal(403);
        }
        if is_push && world.push_limit.is_some_and(|limit| body.len() > limit) {
            return refusal(413);
        }
        let Some(folder) = world.repo().git.as_ref().and_then(|git| git.folder()) else { return refusal(404) };
        let folder = folder.to_owned();
        (world.current, folder)
    };
    let user = user.to_owned();
    let output =
        tokio::task::spawn_blocking(move || OnDisk::serve(&folder, &path, &user, &head, body)).await.expect("git ends");
    lock(state).git_bytes += output.len();
    if is_push {
        let world = &mut lock(state).world;
        world.catch_up();
        world.current = repo;
        world.follow_git();
    }
    let Some(gap) = output.windows(4).position(|bytes| bytes == b"\r\n\r\n") else { return refusal(500) };
    let headers = String::from_utf8_lossy(&output[..gap]);
    let kind = headers.lines().find_map(|line| line.strip_prefix("Content-Type: ")).unwrap_or("text/plain");
    http::Response::builder().header("content-type", kind).body(output[gap + 4..].to_vec().into()).expect("it is valid")
}

fn dispatch(state: &mut State, peer: SocketAddr, request: Request) -> Reply {
    let send = |status, (body, kind): (String, &str)| {
        Reply::Send(Response { status, headers: vec![("content-type".into(), kind.into())], body })
    };
    if let Some(api) = ModelApi::at(request.path()) {
        let asked = api.as_chat(request.body);
        if let Some(act) = state.model.persons_act(&asked) {
            control::obey(state, serde_json::from_value(act).expect("the script has a valid order"));
        }
        return match state.model.refusal(&asked) {
            Some(refusal) => Reply::Send(refusal),
            None => send(200, api.answer(&asked, &state.model.complete(&asked))),
        };
    }
    match request.path() {
        "/v1/models" if state.model.lists_prices => send(200, (Model::price_list().to_string(), "application/json")),
        "/_sandbox" => match serde_json::from_value(request.body) {
            Ok(order) => send(200, (control::obey(state, order).to_string(), "application/json")),
            Err(problem) => send(400, (problem.to_string(), "text/plain")),
        },
        // Where GitHub keeps a job's log. It is another host there, which must not get the token.
        "/_logs" if request.headers.contains_key("authorization") => send(400, (String::new(), "text/plain")),
        "/_logs" => send(200, (state.world.job_log.clone(), "text/plain")),
        // Hermes probes a model server for what kind it is.
        _ if !request.headers.contains_key("x-github-api-version") => send(404, ("{}".into(), "application/json")),
        _ => {
            state.peers.insert(peer);
            state.world.handle(&request)
        }
    }
}
