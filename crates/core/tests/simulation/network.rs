//! An unreliable network between processes that die and a GitHub that falters. All chance comes from one seed.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::{pending, poll_fn};
use std::path::Path;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use hermes_issues_core::api::{Process, Stores};
use hermes_issues_core::edges::{Clock, Host, HttpRequest, HttpResponse, LocalFuture, Transport};
use hermes_issues_core::error::{Code, Error, Result};
use hermes_issues_core::workshop::Workshop;
use hermes_issues_sandbox::{Effect, Reply, Request, World, token_of};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::Tally;

/// Who sent a request, and when the call that sent it began.
#[derive(Clone, Copy)]
pub struct Sender {
    pub profile: usize,
    pub call_began: Timestamp,
}

/// An issue on which every write fails with this status.
#[derive(Clone, Copy)]
pub struct BadIssue {
    pub number: u32,
    pub status: u16,
}

impl BadIssue {
    fn refuses(self, world: &mut World, request: &Request) -> bool {
        let Some((_, rest)) = request.target.split_once("/issues/") else { return false };
        let is_about_it = match rest.strip_prefix("comments/") {
            Some(id) => world.issue(self.number).comments.iter().any(|comment| comment.id.to_string() == id),
            None => rest.split('/').next() == Some(&self.number.to_string()),
        };
        request.method != "GET" && is_about_it
    }
}

/// No slow request and no rate limit lasts longer.
const LONGEST_MISHAP: SignedDuration = SignedDuration::from_secs(40);

/// Sees the world just after each write that it carried out.
type Observer = Box<dyn Fn(&mut World, Sender, &Request)>;

pub struct Network {
    world: RefCell<World>,
    rng: RefCell<fastrand::Rng>,
    start: (Instant, Timestamp),
    /// The chance that a request meets a fault, and that a process dies at an await.
    pub trouble: Cell<f64>,
    pub longest_lag_ms: Cell<u64>,
    pub bad_issue: Cell<Option<BadIssue>>,
    /// By profile.
    last_mishap: RefCell<BTreeMap<usize, Timestamp>>,
    pub observer: RefCell<Option<Observer>>,
    pub tally: RefCell<Tally>,
    verbose: bool,
}

impl Network {
    pub fn new(seed: u64) -> Rc<Self> {
        let mut world = World::default();
        world.lean = true;
        Rc::new(Self {
            start: (Instant::now(), world.now()),
            world: RefCell::new(world),
            rng: RefCell::new(fastrand::Rng::with_seed(seed)),
            trouble: Cell::new(0.0),
            longest_lag_ms: Cell::new(0),
            bad_issue: Cell::new(None),
            last_mishap: RefCell::default(),
            observer: RefCell::default(),
            tally: RefCell::default(),
            verbose: std::env::var_os("SEED").is_some(),
        })
    }

    pub fn now(&self) -> Timestamp {
        self.start.1 + self.start.0.elapsed()
    }

    pub fn world<T>(&self, act: impl FnOnce(&mut World) -> T) -> T {
        let mut world = self.world.borrow_mut();
        world.advance_to(self.now());
        act(&mut world)
    }

    pub fn below(&self, limit: u64) -> u64 {
        self.rng.borrow_mut().u64(..limit)
    }

    pub fn chance(&self, probability: f64) -> bool {
        self.rng.borrow_mut().f64() < probability
    }

    pub fn one_of<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize].clone()
    }

    pub async fn pause_up_to(&self, seconds: u64) {
        sleep(Duration::from_millis(self.below(seconds * 1000))).await;
    }

    pub fn count(&self, what: &'static str) {
        *self.tally.borrow_mut().entry(what).or_default() += 1;
    }

    pub fn trace(&self, line: impl FnOnce() -> String) {
        if self.verbose {
            println!("{:9.3} {}", self.start.0.elapsed().as_secs_f64(), line());
        }
    }

    /// From when on the profile has been free of faults, slow requests and crashes.
    pub fn calm_since(&self, profile: usize) -> Timestamp {
        self.last_mishap.borrow().get(&profile).map_or(self.start.1, |&mishap| mishap + LONGEST_MISHAP)
    }

    fn has_mishap(&self, profile: usize, probability: f64) -> bool {
        let happens = self.chance(probability);
        if happens {
            self.last_mishap.borrow_mut().insert(profile, self.now());
        }
        happens
    }

    fn latency(&self, profile: usize) -> Duration {
        Duration::from_millis(self.below(if self.has_mishap(profile, self.trouble.get()) { 20_000 } else { 400 }))
    }

    fn fault(&self, world: &mut World, profile: usize, request: &Request) -> Option<Effect> {
        if let Some(bad) = self.bad_issue.get().filter(|bad| bad.refuses(world, request)) {
            self.count(if bad.status == 403 { "bad issue: 403" } else { "bad issue: 500" });
            return Some(Effect::status(bad.status, "No"));
        }
        let partial = json!({"data": {"repository": null}, "errors": [{"message": "Something went wrong"}]});
        self.has_mishap(profile, self.trouble.get()).then(|| match self.below(8) {
            0 | 1 => Effect::status(502, "Bad Gateway"),
            2 | 3 => Effect::FailAfter(502),
            4 => Effect::status(429, "rate limit").header("retry-after", self.one_of(&[1, 5, 30])),
            5 if request.target.ends_with("graphql") => Effect::Answer { status: 200, headers: vec![], body: partial },
            5 => Effect::Stale,
            _ => Effect::LoseResponse,
        })
    }

    fn deliver(&self, sender: Sender, request: &Request) -> Reply {
        self.world(|world| {
            let fault = self.fault(world, sender.profile, request);
            let is_carried_out = !matches!(fault, Some(Effect::Answer { .. }));
            world.faults.clear();
            fault.into_iter().for_each(|effect| world.once("*", effect));
            world.comment_lag = SignedDuration::from_millis(self.below(self.longest_lag_ms.get() + 1) as i64);
            let reply = world.handle(request);
            let logged = world.log.last().unwrap();
            self.trace(|| {
                format!(
                    "p{} {} {} -> {} {}",
                    sender.profile,
                    logged.method,
                    logged.path,
                    logged.status,
                    logged.body["body"].as_str().unwrap_or_default().replace('\n', " ")
                )
            });
            if logged.is_write && is_carried_out {
                self.observer.borrow().iter().for_each(|observe| observe(world, sender, request));
            }
            reply
        })
    }
}

/// One process of a profile.
pub struct Node<'a> {
    pub network: &'a Rc<Network>,
    pub profile: usize,
    pub folder: &'a Path,
    pub login: &'a str,
    pub settings: &'a Value,
    pub clock_error: SignedDuration,
}

struct Running<'a> {
    node: &'a Node<'a>,
    sender: Sender,
    is_dead: Cell<bool>,
}

impl Node<'_> {
    /// The response, or `None` if the process died: then the call simply never runs on.
    pub async fn call(&self, stores: &Stores, request: Value) -> Option<Value> {
        self.call_in(None, stores, request).await
    }

    /// Runs a runner until it stops, or its process dies.
    pub async fn run_runner(&self, workshop: &dyn Workshop, stores: &Stores) {
        self.call_in(Some(workshop), stores, json!({"name": "run"})).await;
    }

    async fn call_in(&self, workshop: Option<&dyn Workshop>, stores: &Stores, mut request: Value) -> Option<Value> {
        request["data_dir"] = json!(self.folder);
        let running = Running {
            node: self,
            sender: Sender { profile: self.profile, call_began: self.network.now() },
            is_dead: Cell::new(false),
        };
        let (process, encoded) = (Process { clock: &running, transport: &running, stores }, request.to_string());
        let seed = self.network.below(u64::MAX);
        let mut call = pin!(async {
            match workshop {
                Some(workshop) => json!({"result": process.run_runner_in(workshop, self.folder, &running, seed).await})
                    .to_string()
                    .into(),
                None => process.respond(encoded.as_bytes(), &running, seed).await,
            }
        });
        let response = poll_fn(|context| match call.as_mut().poll(context) {
            Poll::Pending if running.is_dead.get() => Poll::Ready(None),
            other => other.map(Some),
        });
        let response: Option<Value> = response.await.map(|bytes| serde_json::from_slice(&bytes).unwrap());
        self.network.trace(|| {
            format!(
                "p{} {} {} {} => {:.400}",
                self.profile,
                request["session_id"],
                request["name"],
                request.get("argv").unwrap_or(&request["args"]),
                json!(response).to_string()
            )
        });
        response.inspect(|response| assert!(response.get("failure").is_none(), "{response}"))
    }
}

impl Running<'_> {
    fn dies(&self) -> bool {
        // Another task of a process that has just died must not bring it back, with the first one hanging.
        if self.is_dead.get() {
            return true;
        }
        let network = self.node.network;
        self.is_dead.set(network.has_mishap(self.node.profile, network.trouble.get() / 4.0));
        self.is_dead.get().then(|| network.count("crashes")).is_some()
    }

    async fn exchange(&self, request: HttpRequest) -> Result<HttpResponse> {
        let (network, sender, HttpRequest { method, url, headers, body, timeout }) =
            (Rc::clone(self.node.network), self.sender, request);
        let request = Request {
            method: method.to_string(),
            target: url[url::Position::BeforePath..].into(),
            headers,
            body: body.unwrap_or_default(),
        };
        // Once sent, a request arrives whether or not its sender lives, but never after its timeout.
        let there = network.latency(sender.profile).min(timeout.saturating_sub(Duration::from_millis(2)));
        let back = network.latency(sender.profile);
        let arrival = tokio::task::spawn_local(async move {
            sleep(there).await;
            network.deliver(sender, &request)
        });
        if self.dies() {
            pending::<()>().await;
        }
        let reply = arrival.await.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()));
        sleep(back.min(timeout - there)).await;
        match reply {
            _ if self.dies() => pending().await,
            Reply::Send(response) if there + back < timeout => Ok(HttpResponse {
                status: response.status.try_into().unwrap(),
                headers: response
                    .headers
                    .into_iter()
                    .map(|(name, value)| (name.parse::<http::HeaderName>().unwrap(), value.parse().unwrap()))
                    .collect(),
                body: response.body.into(),
            }),
            _ => Err(Error::new(Code::Unavailable, "no answer").uncertain()),
        }
    }
}

impl Transport for Running<'_> {
    fn send(&self, request: HttpRequest) -> LocalFuture<'_, Result<HttpResponse>> {
        Box::pin(self.exchange(request))
    }
}

impl Clock for Running<'_> {
    fn now(&self) -> Timestamp {
        self.node.network.now() + self.node.clock_error
    }

    fn sleep(&self, duration: SignedDuration) -> LocalFuture<'_, ()> {
        Box::pin(async move {
            // Not while polling for a lock, or no waiter would live to get it.
            if duration.as_millis() > 100 && self.dies() {
                pending::<()>().await;
            }
            sleep(duration.unsigned_abs()).await;
        })
    }
}

impl Host for Running<'_> {
    fn answer(&self, question: &[u8]) -> Option<Vec<u8>> {
        let value = match question {
            br#"{"ask":"settings"}"# => self.node.settings.clone(),
            _ if question.starts_with(br#"{"ask":"cron_jobs""#) => json!({"jobs": []}),
            _ if question.starts_with(br#"{"ask":"say""#) => {
                self.node.network.trace(|| format!("p{} {}", self.node.profile, String::from_utf8_lossy(question)));
                Value::Null
            }
            _ => token_of(self.node.login).into(),
        };
        Some(json!({"value": value}).to_string().into_bytes())
    }
}

/// Creating a database waits for the disk, so use memory where the system offers it as a folder.
pub fn data_folder() -> tempfile::TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}
