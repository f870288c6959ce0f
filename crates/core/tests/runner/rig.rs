//! A [`Rig`] is a forge with a repository and its people; a [`Machine`] is one profile that can run the runner.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
pub use std::sync::Arc;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use hermes_issues_core::HttpTransport;
use hermes_issues_core::api::{Process, Stores};
use hermes_issues_core::edges::{Clock, Host, HttpRequest, HttpResponse, LocalFuture, Transport};
use hermes_issues_core::error::{Code, Error, Result};
pub use hermes_issues_sandbox::*;
use jiff::fmt::rfc2822::DateTimePrinter;
use jiff::{SignedDuration, Timestamp};
pub use serde_json::{Value, json};

pub const CLAIMED: &str = "Hermes: claimed this issue and marked it in progress.";
pub const PAUSED: &str = "status: pipeline-paused";
pub const BRANCH: &str = "agent/issue-1";
/// For an agent's script: see [`Rig::meanwhile`].
pub const WAIT: &str = "touch $S/waiting; for i in $(seq 1800); do [ -e $S/go ] && break; sleep 0.05; done";

/// Runs scenarios on each forge, and once more with the owner's token in place of a bot's.
#[allow(unused_macros, reason = "the tests of the last release share this file")]
macro_rules! on_each_forge_and_token {
    ($($scenario:ident),+ $(,)?) => {
        on_each_forge!($($scenario),+);
        mod with_owners_token {$(
            #[test]
            fn $scenario() {
                super::$scenario(std::sync::Arc::new(super::SandboxSite::with_owners_token()));
            }
        )+}
    };
}
#[allow(unused_imports, reason = "as above")]
pub(crate) use on_each_forge_and_token;

pub struct Rig {
    site: Arc<dyn Site>,
    /// For the people's clone, the agents' prompts, and their signs to the test.
    scratch: tempfile::TempDir,
}

impl std::ops::Deref for Rig {
    type Target = dyn Site;

    fn deref(&self) -> &Self::Target {
        &*self.site
    }
}

impl Rig {
    pub fn on(site: Arc<dyn Site>, issues: u32) -> Self {
        let rig = Self { site, scratch: tempfile::tempdir().unwrap() };
        fs::create_dir(rig.file("prompts")).unwrap();
        let url = rig.clone_url().replace("://", &format!("://ann:{}@", rig.token_of("ann")));
        rig.shell(rig.scratch.path(), &format!("git clone -q {url} clone"));
        (1..=issues).for_each(|number| _ = rig.open(&format!("Task {number}"), &["agent"]));
        rig
    }

    pub fn on_github(issues: u32) -> (Self, Arc<SandboxSite>) {
        let site = Arc::new(SandboxSite::default());
        (Self::on(site.clone(), issues), site)
    }

    pub fn is_on_gitea(&self) -> bool {
        self.settings()["forge"] == "gitea"
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    #[track_caller]
    fn shell(&self, folder: &Path, line: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-ec", line]).current_dir(folder).env("S", self.scratch.path());
        shell.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        for role in ["AUTHOR", "COMMITTER"] {
            shell.env(format!("GIT_{role}_NAME"), "ann").env(format!("GIT_{role}_EMAIL"), "ann@example.invalid");
        }
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().into()
    }

    /// In an up-to-date clone, where the branches are `origin/…`.
    #[track_caller]
    pub fn git(&self, line: &str) -> String {
        self.shell(&self.file("clone"), &format!("git fetch -q --prune; git {line}"))
    }

    /// A person runs `line` on a branch, and pushes the result.
    #[track_caller]
    pub fn commit(&self, branch: &str, line: &str) {
        self.git(&format!("checkout -qf --detach origin/{branch}; {line}; git add -A; git commit -qm Edit"));
        self.git(&format!("push -q origin HEAD:{branch}"));
    }

    /// A person runs `line` in the clone.
    #[track_caller]
    pub fn sh(&self, line: &str) -> String {
        self.git(&format!("version >/dev/null; {line}"))
    }

    /// The text of a file on a branch.
    #[track_caller]
    pub fn show(&self, branch: &str, file: &str) -> String {
        self.git(&format!("show origin/{branch}:{file}"))
    }

    /// CI passes and the runner runs, until the pull request is merged.
    #[track_caller]
    pub fn run_until_merged(&self, machine: &Machine, pr: u32) {
        for _ in 0..6 {
            self.ci(pr, "success");
            machine.once();
            if self.is_merged(pr) {
                return;
            }
        }
        panic!("#{pr} is not merged");
    }

    /// Whether any ref of the repository, but for the forge's own, has ever held a file of that name.
    pub fn any_ref_has_held(&self, file: &str) -> bool {
        let fetch = "fetch -q --prune origin '+refs/hermes-issues/*:refs/remotes/hidden/*'";
        !self.git(&format!("{fetch}; git log --full-history --remotes --format=%H -- {file}")).is_empty()
    }

    /// But for Gitea's own README.
    pub fn files(&self, branch: &str) -> Vec<String> {
        let names = self.git(&format!("ls-tree -rz --name-only origin/{branch}"));
        names.split_terminator('\0').filter(|name| *name != "README.md").map(Into::into).collect()
    }

    /// All but the base, its log and the forge's own.
    pub fn refs(&self) -> Vec<String> {
        let listed = self.git("ls-remote --refs origin 'refs/heads/*' 'refs/hermes-issues/*'");
        let names = listed.lines().map(|line| line[41..].trim_start_matches("refs/heads/").to_owned());
        names.filter(|name| name != "main" && !name.starts_with("refs/hermes-issues/log-")).collect()
    }

    pub fn pass_time(&self, seconds: i64) {
        self.wait(SignedDuration::from_secs(seconds));
    }

    /// CI reports, and the minute passes in which the gate waits for further checks.
    pub fn ci(&self, pr: u32, state: &str) {
        self.report(pr, "test", state);
        self.pass_time(61);
    }

    /// CI reports on the base's newest commit.
    pub fn ci_on_base(&self, state: &str) {
        self.report_on_commit(&self.git("rev-parse origin/main"), "test", state);
    }

    /// A person comments, a little after all that has happened, and the burst ends.
    pub fn say(&self, number: u32, author: &str, body: &str) -> u64 {
        self.pass(2);
        let id = self.comment(number, author, body);
        self.pass(11);
        id
    }

    /// Runs the runner once. While its first agent, which must run [`WAIT`], is at work, `act` happens.
    pub fn meanwhile(&self, machine: &Machine, act: impl FnOnce()) -> String {
        std::thread::scope(|scope| {
            let run = scope.spawn(|| machine.once());
            eventually("an agent is at work", || self.file("waiting").exists());
            act();
            fs::write(self.file("go"), "").unwrap();
            run.join().unwrap()
        })
    }

    /// Runs the runner once, and moves the clock on for as long as a command hangs.
    pub fn once_with_hangs(&self, machine: &Machine, is_hanging: impl Fn() -> bool) -> String {
        std::thread::scope(|scope| {
            let run = scope.spawn(|| machine.once());
            while !run.is_finished() {
                self.pass_time(if is_hanging() { 30 } else { 0 });
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
            run.join().unwrap()
        })
    }

    /// The prompt of the latest agent.
    pub fn last_prompt(&self) -> String {
        self.prompts().pop().unwrap()
    }

    /// Oldest first.
    pub fn prompts(&self) -> Vec<String> {
        (0..).map_while(|count| fs::read_to_string(self.file(&format!("prompts/{count}"))).ok()).collect()
    }

    /// All of the plugin's comments. A text that ends in `…` gives only the start.
    #[track_caller]
    pub fn expect(&self, number: u32, texts: &[&str]) {
        let mut posted = self.posted(number);
        for (posted, expected) in posted.iter_mut().zip(texts) {
            if expected.strip_suffix('…').is_some_and(|start| posted.starts_with(start)) {
                *posted = (*expected).into();
            }
        }
        assert_eq!(posted, texts, "the comments on #{number}");
    }

    pub fn posted(&self, number: u32) -> Vec<String> {
        let comments = self.see(number).comments;
        comments
            .iter()
            .filter_map(|body| Some(body.rsplit_once("\n\n<!-- hermes-issue-orchestrator:")?.0.into()))
            .collect()
    }

    pub fn last_posted(&self, number: u32) -> String {
        self.posted(number).pop().unwrap_or_default()
    }

    pub fn is_paused(&self, number: u32) -> bool {
        self.see(number).labels.contains(&PAUSED.into())
    }

    /// Its agent is `script`, in which `$N` is the issue's number, `$TASK` its task, `$RUN` the count of agents before
    /// it, `$PROMPT` the file with its prompt, and `$S` the scratch folder.
    pub fn machine(&self, script: &str, settings: Value) -> Machine {
        let machine = Machine {
            site: Arc::clone(&self.site),
            scratch: self.scratch.path().into(),
            home: tempfile::Builder::new().prefix("a home's ").tempdir().unwrap(),
            runtime: tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap(),
            http: HttpTransport::default(),
            stores: Stores::default(),
            token: self.token_of(BOT),
            settings: Mutex::new(self.settings()),
            is_saving_settings: AtomicBool::new(false),
            is_signalled: AtomicBool::new(false),
            said: Mutex::default(),
            troubles: Mutex::default(),
        };
        let usual = json!({
            "worker": "runner", "queue_label": "agent", "agent": "command", "claim_settle_seconds": 0, "review": "none",
            // The scripts act as people too, and signal the test through its folder. `confinement/` has the sandbox.
            "sandbox": "off",
        });
        usual
            .as_object()
            .into_iter()
            .chain(settings.as_object())
            .flatten()
            .for_each(|(key, value)| machine.set(key, value.clone()));
        machine.set_agent(script);
        machine
    }
}

type Act = Box<dyn FnOnce(&dyn Site) + Send>;

pub enum Trouble {
    /// The request is carried out, and then the connection drops.
    LostAnswer,
    /// No answer ever comes.
    Silence,
    /// Something happens just before the request gets through.
    Meanwhile(Act),
}

pub struct Machine {
    site: Arc<dyn Site>,
    scratch: PathBuf,
    pub home: tempfile::TempDir,
    runtime: tokio::runtime::Runtime,
    http: HttpTransport,
    stores: Stores,
    pub token: String,
    /// Null while the plugin is disabled.
    pub settings: Mutex<Value>,
    is_saving_settings: AtomicBool,
    is_signalled: AtomicBool,
    said: Mutex<Vec<String>>,
    /// Each with the end of the path of the one write that it hits.
    troubles: Mutex<Vec<(&'static str, Trouble)>>,
}

impl Machine {
    /// `$S` in a text is the scratch folder.
    pub fn set(&self, key: &str, value: impl Into<Value>) {
        self.settings.lock().unwrap()[key] = match value.into() {
            Value::String(text) => text.replace("$S", self.scratch.to_str().unwrap()).into(),
            other => other,
        };
    }

    pub fn set_agent(&self, script: &str) {
        let numbering = "RUN=0; until (set -C; : >$S/prompts/$RUN) 2>/dev/null; do RUN=$((RUN+1)); done";
        let names = "PROMPT=$S/prompts/$RUN N=$HERMES_ISSUES_NUMBER TASK=$HERMES_ISSUES_TASK";
        self.set("agent_command", format!("{numbering}; {names}; {}; cat >$PROMPT\n{script}\n", identity("agent")));
    }

    /// An editor empties the file before it writes, so the next look finds the plugin disabled.
    pub fn save_settings_in_place(&self) {
        self.is_saving_settings.store(true, Ordering::Relaxed);
    }

    pub fn once_on(&self, path_end: &'static str, trouble: Trouble) {
        self.troubles.lock().unwrap().push((path_end, trouble));
    }

    /// The exit code, and all that it printed.
    pub fn run(&self, argv: &[&str]) -> (u64, String) {
        let output = self.call(json!({"call": "command", "argv": argv}));
        (
            output["exit_code"].as_u64().unwrap(),
            format!("{}{}", output["stdout"].as_str().unwrap(), output["stderr"].as_str().unwrap()),
        )
    }

    pub fn board(&self) -> Value {
        self.call(json!({"call": "board", "page": "overview"}))
    }

    /// What the board shows of an opened issue.
    pub fn opened(&self, issue: u32) -> Value {
        self.call(json!({"call": "board", "page": "issue", "issue": issue.to_string()}))
    }

    pub fn call(&self, mut request: Value) -> Value {
        request["data_dir"] = json!(self.home.path());
        let process = Process { clock: self, transport: self, stores: &self.stores };
        let response = self.runtime.block_on(process.respond(request.to_string().as_bytes(), self, fastrand::u64(..)));
        serde_json::from_slice::<Value>(&response).unwrap()["result"].take()
    }

    /// Its summary.
    #[track_caller]
    pub fn once(&self) -> String {
        let (exit_code, summary) = self.run(&["run", "--once"]);
        println!("{summary}");
        assert_eq!(exit_code, 0);
        assert!(self.troubles.lock().unwrap().is_empty(), "no request met a trouble");
        summary
    }

    /// Runs the runner for as long as `act` takes, and then signals it.
    pub fn while_running(&self, act: impl FnOnce()) {
        self.while_running_as(&["run"], act);
    }

    pub fn while_running_as(&self, argv: &[&str], act: impl FnOnce()) {
        struct SignalAtEnd<'m>(&'m AtomicBool);
        impl Drop for SignalAtEnd<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }
        std::thread::scope(|scope| {
            scope.spawn(|| assert_eq!(self.run(argv).0, 0));
            let _signal = SignalAtEnd(&self.is_signalled);
            act();
        });
        self.is_signalled.store(false, Ordering::Relaxed);
    }

    /// Inside [`Self::while_running`], for a test that acts during the shutdown.
    pub fn signal(&self) {
        self.is_signalled.store(true, Ordering::Relaxed);
        eventually("it begins to stop", || self.times_said("Stopping") == 1);
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.run(&["status", "--json"]).1).unwrap()
    }

    /// How many of the lines that it has printed so far hold `words`.
    pub fn times_said(&self, words: &str) -> usize {
        self.said.lock().unwrap().iter().filter(|line| line.contains(words)).count()
    }

    pub fn workspaces(&self) -> usize {
        let repositories = entries(self.home.path().join("runner/repos"));
        repositories.into_iter().flat_map(entries).filter(|path| !path.ends_with("mirror.git")).count()
    }

    /// The workspaces that it has kept for a person.
    pub fn kept(&self) -> Vec<PathBuf> {
        entries(self.home.path().join("runner/kept"))
    }

    pub fn mirror(&self) -> PathBuf {
        entries(self.home.path().join("runner/repos")).remove(0).join("mirror.git")
    }
}

fn entries(folder: PathBuf) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

fn identity(name: &str) -> String {
    let email = format!("{name}@example.invalid");
    format!(
        "export GIT_AUTHOR_NAME={name} GIT_COMMITTER_NAME={name} GIT_AUTHOR_EMAIL={email} GIT_COMMITTER_EMAIL={email}"
    )
}

/// For an agent's script or a command: meanwhile, a person runs `line` in their own clone.
pub fn as_ann(line: &str) -> String {
    format!("(cd $S/clone; {}; git fetch -q --prune; {line}) >&2", identity("ann"))
}

/// For [`as_ann`] or [`Rig::sh`]: runs `line` on a branch, and pushes the result.
pub fn push_to(branch: &str, line: &str) -> String {
    format!(
        "git checkout -qf --detach origin/{branch}; {line}; git add -A; git commit -qm Edit; git push -q origin HEAD:{branch}"
    )
}

/// Runs the calling test again in a process of its own, since only that can have other variables. `prepare` is given
/// the command for that, and a folder. True in that process, where the test should go on.
pub fn is_in_own_process(prepare: impl FnOnce(&mut Command, &Path)) -> bool {
    is_in_own_process_under(&["env"], prepare)
}

/// `wrapper` is a command line that runs its further arguments.
pub fn is_in_own_process_under(wrapper: &[&str], prepare: impl FnOnce(&mut Command, &Path)) -> bool {
    if std::env::var_os("IS_OWN_PROCESS").is_some() {
        return true;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut test = Command::new(wrapper[0]);
    test.args(&wrapper[1..]).arg(std::env::current_exe().unwrap()).env("IS_OWN_PROCESS", "1");
    test.args(["--include-ignored", "--exact", std::thread::current().name().unwrap()]);
    prepare(&mut test, folder.path());
    let output = test.output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(said.contains("ok. 1 passed"), "{said}{}", String::from_utf8_lossy(&output.stderr));
    false
}

impl Host for Machine {
    fn answer(&self, question: &[u8]) -> Option<Vec<u8>> {
        let question: Value = serde_json::from_slice(question).unwrap();
        let value = match question["ask"].as_str().unwrap() {
            "settings" => {
                let settings = self.settings.lock().unwrap().clone();
                if settings.is_null() || self.is_saving_settings.swap(false, Ordering::Relaxed) {
                    return Some(br#"{"failure": {"code": "invalid_setting", "error": "disabled"}}"#.into());
                }
                settings
            }
            "secret" => self.token.clone().into(),
            "cron_jobs" => json!({"jobs": []}),
            "child_hermes" => json!({
                "python": "", "base_python": "/usr/bin/python3", "programs": "", "folders": [], "driver": "", "lender": "",
                "cli": "", "home": self.home.path(), "plugin": self.home.path().join("plugins"),
            }),
            "is_signalled" => self.is_signalled.load(Ordering::Relaxed).into(),
            "say" => {
                println!("{}", question["text"].as_str().unwrap());
                self.said.lock().unwrap().push(question["text"].as_str().unwrap().into());
                Value::Null
            }
            other => panic!("the runner asked for {other}"),
        };
        Some(json!({"value": value}).to_string().into_bytes())
    }
}

/// It runs by itself, as the processes do, and a test can move it on.
impl Clock for Machine {
    fn now(&self) -> Timestamp {
        self.site.now()
    }

    fn sleep(&self, duration: SignedDuration) -> LocalFuture<'_, ()> {
        let (end, began) = (self.now() + duration, Instant::now());
        // A busy machine must not use up a shutdown's time, so for a while only a test moves that on.
        let is_shutdowns_limit = self.is_signalled.load(Ordering::Relaxed) && duration.as_secs() > 10;
        let longest_hold = Duration::from_secs(if is_shutdowns_limit { 100 } else { 0 });
        Box::pin(async move {
            while self.now() < end + began.elapsed().min(longest_hold) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        })
    }
}

impl Transport for Machine {
    fn send(&self, request: HttpRequest) -> LocalFuture<'_, Result<HttpResponse>> {
        assert_eq!(request.url.host_str(), Some("127.0.0.1"), "a request left this machine");
        let mut troubles = self.troubles.lock().unwrap();
        let place = troubles.iter().position(|(end, _)| request.method != "GET" && request.url.path().ends_with(end));
        let trouble = place.map(|place| troubles.remove(place).1);
        Box::pin(async move {
            let request = HttpRequest { timeout: Duration::from_secs(60), ..request };
            match trouble {
                Some(Trouble::LostAnswer) => {
                    self.http.send(request).await?;
                    return Err(Error::new(Code::Unavailable, "the connection dropped").uncertain());
                }
                Some(Trouble::Silence) => std::future::pending().await,
                Some(Trouble::Meanwhile(act)) => act(&*self.site),
                None => {}
            }
            let mut response = self.http.send(request.clone()).await?;
            let HttpRequest { method, url, body, .. } = request;
            hermes_issues_sandbox::record_gitea(&method, &url, body.as_ref(), response.status, &response.body);
            // Gitea's own clock cannot be moved.
            let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&self.now()).unwrap();
            response.headers.insert("date", date.parse().unwrap());
            Ok(response)
        })
    }
}

/// For what other processes do.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !holds() {
        assert!(Instant::now() < deadline, "it never came about that {what}");
        std::thread::sleep(Duration::from_millis(30));
    }
}

/// `file` holds its id.
pub fn is_alive(file: &Path) -> bool {
    let state = Command::new("sh")
        .args(["-c", "cat /proc/$(cat \"$0\")/stat || ps -o stat= -p $(cat \"$0\")"])
        .arg(file)
        .output();
    let state = String::from_utf8(state.unwrap().stdout).unwrap();
    !state.is_empty() && !state.contains(") Z") && !state.starts_with('Z')
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, parts: &[&str]) {
    for part in parts {
        assert!(text.as_ref().contains(part), "`{part}` is not in:\n{:.4000}", text.as_ref());
    }
}
