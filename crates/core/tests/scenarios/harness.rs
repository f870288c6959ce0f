//! A [`Scenario`] is GitHub and its people; a [`Profile`] is one Hermes with the plugin.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hermes_issues_core::HttpTransport;
use hermes_issues_core::api::{Process, Stores};
use hermes_issues_core::edges::{Clock, Host, HttpRequest, HttpResponse, LocalFuture, Transport};
pub use hermes_issues_sandbox::*;
use jiff::{SignedDuration, Timestamp};
pub use serde_json::{Value, json};

pub const CLAIMED: &str = "Hermes: claimed this issue and marked it in progress.";
pub const IN_PROGRESS: &str = "in-progress";
pub const PAUSED: &str = "status: pipeline-paused";
/// Past the default lease and its grace.
pub const EXPIRY: i64 = 3600 + 62;

/// Fails its test if the plugin posted a comment that no `expect` has accounted for.
pub struct Scenario {
    pub server: Arc<Server>,
    expected: Mutex<HashSet<u64>>,
}

impl Scenario {
    pub fn with_issues(count: u32) -> Self {
        let mut world = World::default();
        (1..=count).for_each(|number| _ = world.open(&format!("Task {number}"), &[]));
        Self { server: Arc::new(Server::start(world).unwrap()), expected: Mutex::default() }
    }

    pub fn world<T>(&self, act: impl FnOnce(&mut World) -> T) -> T {
        self.server.world(act)
    }

    pub fn issue(&self, number: u32) -> Issue {
        self.world(|world| world.issue(number).clone())
    }

    pub fn pass(&self, seconds: i64) {
        self.world(|world| world.advance(SignedDuration::from_secs(seconds)));
    }

    pub fn once(&self, on: &str, effect: Effect) {
        self.world(|world| world.once(on, effect));
    }

    pub fn always(&self, on: &str, effect: Effect) {
        self.world(|world| world.always(on, effect));
    }

    pub fn mend(&self) {
        self.world(|world| world.faults.clear());
    }

    pub fn profile(&self) -> Profile {
        self.profile_with(json!({}))
    }

    pub fn profile_with(&self, settings: Value) -> Profile {
        let profile = Profile::new(Arc::new(InSandbox(Arc::clone(&self.server))), token_of(BOT));
        profile.set("repo", REPO);
        profile.set("api_url", self.server.url.as_str());
        settings.as_object().unwrap().iter().for_each(|(key, value)| profile.set(key, value.clone()));
        profile
    }

    /// A profile with the token of another user, who has write access.
    pub fn profile_of(&self, login: &str) -> Profile {
        self.world(|world| world.repo().writers.push(login.into()));
        let profile = self.profile();
        profile.state().token = Some(token_of(login));
        profile
    }

    /// What `act` asks of GitHub, and how long it takes.
    pub fn traffic(&self, act: impl FnOnce()) -> Traffic {
        let start = self.world(|world| (world.log.clear(), world.now()).1);
        act();
        self.world(|world| Traffic {
            requests: world.log.len(),
            quota: world.quota_used(),
            writes: world.writes(),
            seconds: world.now().duration_since(start).as_secs(),
        })
    }

    /// The plugin's comments on an issue, all of them. A text that ends in `…` gives only the start.
    #[track_caller]
    pub fn expect(&self, number: u32, texts: &[&str]) {
        let posted: Vec<_> = self.issue(number).comments.into_iter().filter(is_plugins).collect();
        let shown = posted.iter().enumerate().map(|(place, comment)| match texts.get(place) {
            Some(text) if text.strip_suffix('…').is_some_and(|start| comment.body.starts_with(start)) => text,
            _ => comment.text(),
        });
        assert_eq!(shown.collect::<Vec<_>>(), texts, "the comments on #{number}");
        self.expected.lock().unwrap().extend(posted.iter().map(|comment| comment.id));
    }

    #[track_caller]
    pub fn expect_claimed(&self, numbers: &[u32]) {
        numbers.iter().for_each(|&number| self.expect(number, &[CLAIMED]));
    }
}

fn is_plugins(comment: &Comment) -> bool {
    comment.author.starts_with("hermes-") && !comment.marker().is_null()
}

impl Drop for Scenario {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let expected = self.expected.lock().unwrap();
            self.server.world(|world| {
                for issue in world.repos.iter().flat_map(|repo| repo.issues.values()) {
                    let surprise =
                        issue.comments.iter().find(|comment| is_plugins(comment) && !expected.contains(&comment.id));
                    assert!(surprise.is_none(), "an unexpected comment on #{}: {:#?}", issue.number, issue.texts());
                }
            });
        }
    }
}

#[derive(Debug)]
pub struct Traffic {
    pub requests: usize,
    pub quota: usize,
    pub writes: Vec<String>,
    pub seconds: i64,
}

#[derive(Default)]
pub struct State {
    pub settings: Value,
    /// The plugin is disabled once it has asked for its settings this often.
    pub settings_answers_left: Option<u32>,
    pub token: Option<String>,
    pub logs: Vec<String>,
    pub cron_jobs: Vec<Value>,
    /// The rest of Hermes's answer about cron.
    pub cron: Value,
    pub clock_ahead: SignedDuration,
    /// Runs during the profile's next wait.
    pub while_waiting: Option<Box<dyn FnOnce() + Send>>,
    /// Moments left before the process is killed: one before each request, one after.
    lives_for: Option<usize>,
    model_calls: u32,
}

/// A profile's clock and network.
pub trait Surroundings: Send + Sync {
    fn now(&self) -> Timestamp;
    fn wait(&self, duration: SignedDuration);
    fn send<'a>(&'a self, http: &'a HttpTransport, request: HttpRequest) -> LocalFuture<'a, Exchange>;
}

pub type Exchange = hermes_issues_core::error::Result<HttpResponse>;

pub struct Profile {
    surroundings: Arc<dyn Surroundings>,
    folder: tempfile::TempDir,
    runtime: tokio::runtime::Runtime,
    http: HttpTransport,
    stores: Stores,
    state: Mutex<State>,
}

struct Killed;

impl Profile {
    /// With no settings yet.
    pub fn new(surroundings: Arc<dyn Surroundings>, token: String) -> Self {
        Self {
            surroundings,
            folder: tempfile::tempdir().unwrap(),
            runtime: tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap(),
            http: HttpTransport::default(),
            stores: Stores::default(),
            state: Mutex::new(State { token: Some(token), ..State::default() }),
        }
    }

    pub fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn set(&self, key: &str, value: impl Into<Value>) {
        self.state().settings[key] = value.into();
    }

    pub fn database(&self) -> PathBuf {
        self.folder.path().join("data.db")
    }

    pub fn restart(&mut self) {
        self.stores = Stores::default();
    }

    pub fn call(&self, mut request: Value) -> Value {
        request["data_dir"] = json!(self.folder.path());
        let process = Process { clock: self, transport: self, stores: &self.stores };
        let response = self.runtime.block_on(process.respond(request.to_string().as_bytes(), self, fastrand::u64(..)));
        let mut response: Value = serde_json::from_slice(&response).unwrap();
        self.state().logs.extend(response["logs"].as_array().unwrap().iter().map(Value::to_string));
        assert!(response.get("failure").is_none(), "{response}");
        response["result"].take()
    }

    /// False if `act` was over before that moment came.
    pub fn is_killed_at(&self, moment: usize, act: impl FnOnce()) -> bool {
        self.state().lives_for = Some(moment);
        let outcome = catch_unwind(AssertUnwindSafe(act));
        self.state().lives_for = None;
        outcome.map_err(|panic| panic.downcast::<Killed>().unwrap_or_else(|other| resume_unwind(other))).is_err()
    }

    fn live_one_moment(&self) {
        let left = self.state().lives_for;
        self.state().lives_for = left.map(|left| left.saturating_sub(1));
        if left == Some(0) {
            resume_unwind(Box::new(Killed));
        }
    }

    pub fn session<'a>(&'a self, id: &'a str) -> Session<'a> {
        Session { profile: self, id }
    }

    pub fn agent(&self) -> Session<'_> {
        self.session("s1")
    }

    /// What the default queue's cron job does before the model is woken, or is not.
    pub fn launch(&self) -> Value {
        self.call(json!({"call": "launch", "queue": "default"}))
    }

    pub fn slash(&self, text: &str) -> String {
        self.call(json!({"call": "slash", "text": text})).as_str().unwrap().into()
    }

    /// What the dashboard's tab is told. `address` holds the values in the page's address.
    pub fn board(&self, page: &str, mut address: Value) -> Value {
        (address["call"], address["page"]) = ("board".into(), page.into());
        self.call(address)
    }

    /// The exit code, and standard output followed by standard error.
    pub fn run(&self, argv: &[&str]) -> (u64, String) {
        let output = self.call(json!({"call": "command", "argv": argv}));
        (
            output["exit_code"].as_u64().unwrap(),
            format!("{}{}", output["stdout"].as_str().unwrap(), output["stderr"].as_str().unwrap()),
        )
    }

    pub fn run_json(&self, argv: &[&str]) -> Value {
        serde_json::from_str(&self.run(&[argv, &["--json"]].concat()).1).unwrap()
    }

    /// From now on its news goes to a file, unless a file named `down` lies beside the database.
    pub fn listen(&self) {
        self.set("notify_command", "if [ -e ../down ]; then echo No route >&2; exit 1; fi; cat >>../heard");
    }

    /// The pieces that have arrived since the last look.
    pub fn take_news(&self) -> Vec<Value> {
        let file = self.folder.path().join("heard");
        let heard = std::fs::read_to_string(&file).unwrap_or_default();
        std::fs::write(file, "").unwrap();
        heard.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// In and out.
    pub fn tokens_of(&self, number: u32) -> (u64, u64) {
        let usage = self.run_json(&["usage"]);
        let issue = usage["issues"].as_array().unwrap().iter().find(|issue| issue["issue_number"] == number).unwrap();
        (issue["tokens"]["in"].as_u64().unwrap(), issue["tokens"]["out"].as_u64().unwrap())
    }
}

#[derive(Clone, Copy)]
pub struct Session<'a> {
    profile: &'a Profile,
    id: &'a str,
}

impl Session<'_> {
    pub fn tool(self, name: &str, args: Value) -> Value {
        self.profile.call(json!({"call": "tool", "name": name, "args": args, "session_id": self.id}))
    }

    pub fn claim_with(self, args: Value) -> Value {
        self.tool("issue_claim", args)
    }

    /// The number of the issue that auto-pick gives.
    #[track_caller]
    pub fn pick(self) -> u32 {
        self.claim_with(json!({})).ok()["issue_number"].as_u64().unwrap() as u32
    }

    pub fn claim(self, number: u32) -> Value {
        self.claim_with(json!({"issue_number": number}))
    }

    pub fn note(self, note: &str) -> Value {
        self.tool("issue_comment_progress", json!({"note": note}))
    }

    pub fn hand_off_with(self, args: Value) -> Value {
        self.tool("issue_handoff", args)
    }

    pub fn hand_off(self, action: &str, summary: &str) -> Value {
        self.hand_off_with(json!({"action": action, "summary": summary}))
    }

    pub fn hook(self, name: &str, mut args: Value) -> Value {
        args["session_id"] = self.id.into();
        self.profile.call(json!({"call": "hook", "name": name, "args": args}))
    }

    pub fn spend(self, input: u64, output: u64) -> Value {
        self.profile.state().model_calls += 1;
        let id = format!("api:{}", self.profile.state().model_calls);
        self.hook(
            "post_api_request",
            json!({"api_request_id": id, "model": "m", "usage": {"prompt_tokens": input, "output_tokens": output}}),
        )
    }

    /// A call of 110 tokens, with Hermes's estimate of its cost.
    pub fn pay(self, dollars: f64) -> Value {
        let usage = json!({"prompt_tokens": 100, "output_tokens": 10});
        self.hook("post_api_request", json!({"model": "m", "usage": usage, "cost": dollars}))
    }

    /// Starts a subagent, which takes a model call.
    pub fn delegate<'c>(self, child: &'c str) -> Session<'c>
    where
        Self: 'c,
    {
        self.spend(0, 0);
        self.hook("subagent_start", json!({"parent_session_id": self.id, "child_session_id": child}));
        Session { profile: self.profile, id: child }
    }

    /// Why its next tool call would be refused.
    pub fn stop_order(self) -> Option<String> {
        self.hook("pre_tool_call", json!({}))["message"].as_str().map(Into::into)
    }

    pub fn end_turn(self) -> Value {
        self.hook("post_llm_call", json!({"assistant_response": "Done for now."}))
    }

    /// What is appended to the session's next tool result.
    pub fn notice(self) -> Option<String> {
        self.hook("transform_tool_result", json!({})).as_str().map(Into::into)
    }
}

/// An answer with the status 200, whatever the request.
pub fn answer(body: Value) -> Effect {
    Effect::Answer { status: 200, headers: vec![], body }
}

pub trait Outcome {
    fn ok(self) -> Value;
    /// Gives the message and the hint.
    fn fails(self, code: &str) -> String;
}

impl Outcome for Value {
    #[track_caller]
    fn ok(self) -> Value {
        assert_eq!(self["ok"], true, "{self}");
        self
    }

    #[track_caller]
    fn fails(self, code: &str) -> String {
        assert!(self["ok"] == false && self["code"] == code, "expected {code}: {self}");
        format!("{}\n{}", self["error"].as_str().unwrap(), self["hint"].as_str().expect("every failure has a hint"))
    }
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, parts: &[&str]) {
    let text = text.as_ref();
    parts.iter().for_each(|part| assert!(text.contains(part), "`{part}` is not in:\n{text}"));
}

impl Host for Profile {
    fn answer(&self, question: &[u8]) -> Option<Vec<u8>> {
        let (question, mut state): (Value, _) = (serde_json::from_slice(question).unwrap(), self.state());
        let value = match question["ask"].as_str().unwrap() {
            "settings" if state.settings_answers_left == Some(0) => {
                let failure = json!({"code": "invalid_setting", "error": "the plugin is disabled"});
                return Some(json!({"failure": failure}).to_string().into_bytes());
            }
            "settings" => {
                state.settings_answers_left = state.settings_answers_left.map(|left| left - 1);
                state.settings.clone()
            }
            "secret" => {
                let forge = state.settings["forge"].as_str().unwrap_or("github").to_uppercase();
                assert_eq!(question["name"], format!("HERMES_ISSUE_ORCHESTRATOR_{forge}_TOKEN"));
                json!(state.token)
            }
            "cron_jobs" => {
                let mut cron = state.cron.clone();
                cron["jobs"] = json!(state.cron_jobs);
                cron
            }
            "save_cron_job" => {
                let mut job = question["job"].clone();
                (job["id"], job["enabled"], job["has_launcher"]) = ("job1".into(), true.into(), true.into());
                if let Some(earlier) = state.cron_jobs.first() {
                    job["enabled"] = earlier["enabled"].clone();
                }
                state.cron_jobs = vec![job];
                Value::Null
            }
            "remove_cron_job" => state.cron_jobs.pop_if(|job| job["name"] == question["name"]).is_some().into(),
            _ => panic!("unexpected question {question}"),
        };
        Some(json!({"value": value}).to_string().into_bytes())
    }
}

impl Clock for Profile {
    fn now(&self) -> Timestamp {
        self.surroundings.now() + self.state().clock_ahead
    }

    fn sleep(&self, duration: SignedDuration) -> LocalFuture<'_, ()> {
        let meanwhile = self.state().while_waiting.take();
        if let Some(act) = meanwhile {
            std::thread::spawn(act).join().unwrap();
        }
        self.surroundings.wait(duration);
        Box::pin(async {})
    }
}

impl Transport for Profile {
    fn send(&self, request: HttpRequest) -> LocalFuture<'_, Exchange> {
        Box::pin(async move {
            self.live_one_moment();
            let response = self.surroundings.send(&self.http, request).await;
            self.live_one_moment();
            response
        })
    }
}

struct InSandbox(Arc<Server>);

impl Surroundings for InSandbox {
    fn now(&self) -> Timestamp {
        self.0.world(|world| world.now())
    }

    fn wait(&self, duration: SignedDuration) {
        self.0.world(|world| world.advance(duration));
    }

    /// Where the server hangs, the wait passes on the sandbox's clock.
    fn send<'a>(&'a self, http: &'a HttpTransport, request: HttpRequest) -> LocalFuture<'a, Exchange> {
        assert!(request.url.as_str().starts_with(&self.0.url), "a request left the sandbox: {}", request.url);
        let hangs = self
            .0
            .world(|world| world.faults.iter().any(|fault| fault.on == "*" && matches!(fault.effect, Effect::Hang)));
        let timeout = Duration::from_millis(if hangs { 50 } else { 60_000 });
        self.wait(if hangs { request.timeout.try_into().unwrap() } else { SignedDuration::ZERO });
        http.send(HttpRequest { timeout, ..request })
    }
}
