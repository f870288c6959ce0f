//! What GitHub stores about issues, and what people do to it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::{Value, json};

use crate::api::{Logged, Response};
use crate::copilot::Copilot;
use crate::faults::Fault;
use crate::pulls::{Ci, Pull, issues_named};

pub const REPO: &str = "acme/widgets";
/// The user whose token the plugin has, unless a test gives it another.
pub const BOT: &str = "hermes-bot";
pub const OWNER: &str = "maintainer";
pub const APP: &str = "widgets-app[bot]";
pub const APP_ID: &str = "4242";
pub const COPILOT: &str = "Copilot";
/// Copilot's code reviewer: another account, which REST calls `Copilot` too.
pub const REVIEWER: &str = "copilot-pull-request-reviewer[bot]";

pub fn token_of(login: &str) -> String {
    format!("sandbox-{login}")
}

const FINE_GRAINED: &str = ".fine-grained";

/// GitHub offers such a token no permission for check runs, so it reads them in a public repository alone.
pub fn fine_grained_token_of(login: &str) -> String {
    token_of(login) + FINE_GRAINED
}

pub(crate) fn is_fine_grained(token: &str) -> bool {
    token.ends_with(FINE_GRAINED)
}

pub(crate) fn owner_of(token: &str) -> Option<&str> {
    token.trim_end_matches(FINE_GRAINED).strip_prefix(&token_of(""))
}

#[derive(Clone, Debug, Serialize)]
pub struct Comment {
    pub id: u64,
    /// Empty for a deleted account.
    pub author: String,
    pub body: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub visible_at: Timestamp,
}

impl Comment {
    /// Without the marker.
    pub fn text(&self) -> &str {
        self.body.rsplit_once("\n\n<!-- hermes-issue-orchestrator:").map_or(&self.body, |(text, _)| text)
    }

    pub fn marker(&self) -> Value {
        let payload = self
            .body
            .rsplit_once("\n<!-- hermes-issue-orchestrator:v1 ")
            .and_then(|(_, rest)| rest.strip_suffix(" -->"));
        payload.and_then(|payload| serde_json::from_str(payload).ok()).unwrap_or_default()
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Event {
    pub id: u64,
    pub kind: String,
    pub actor: String,
    pub at: Timestamp,
    pub detail: Value,
}

/// An issue or, with `pull`, a pull request.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Issue {
    pub number: u32,
    pub title: String,
    pub body: String,
    pub author: String,
    pub labels: Vec<String>,
    pub assignees: Vec<String>,
    pub comments: Vec<Comment>,
    pub events: Vec<Event>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub closed_at: Option<Timestamp>,
    pub edited_at: Option<Timestamp>,
    pub state_reason: Option<String>,
    pub locked: bool,
    pub deleted: bool,
    pub transferred_to: Option<(String, u32)>,
    pub blocked_by: Vec<u32>,
    pub sub_issues: Vec<u32>,
    pub pull: Option<Pull>,
}

impl Issue {
    pub fn is_open(&self) -> bool {
        self.closed_at.is_none()
    }

    pub fn has_label(&self, name: &str) -> bool {
        self.labels.iter().any(|label| same(label, name))
    }

    pub fn is_assigned_to(&self, login: &str) -> bool {
        self.assignees.iter().any(|assignee| same(assignee, login))
    }

    pub fn texts(&self) -> Vec<&str> {
        self.comments.iter().map(Comment::text).collect()
    }

    pub fn count_events(&self, kind: &str) -> usize {
        self.events.iter().filter(|event| event.kind == kind).count()
    }
}

pub(crate) fn same(a: &str, b: &str) -> bool {
    a == b || a.to_lowercase() == b.to_lowercase()
}

#[derive(Default)]
pub struct Repo {
    pub id: u64,
    pub name: String,
    pub former_name: Option<String>,
    pub private: bool,
    /// Private, and yet the whole enterprise can read it.
    pub internal: bool,
    pub writers: Vec<String>,
    pub labels: Vec<String>,
    pub issues: BTreeMap<u32, Issue>,
    pub ci: BTreeMap<String, Ci>,
    pub required_checks: Vec<String>,
    pub requires_approval: bool,
    pub requires_resolved_threads: bool,
    /// With git, a pull request that lacks a commit of its base is then `BEHIND`.
    pub requires_up_to_date: bool,
    pub holds_workflows: bool,
    pub has_merge_queue: bool,
    pub forbids_squash: bool,
    /// Of one ruleset, as REST lists them, each with the start of the names of the branches that it covers.
    pub rules: Vec<(String, Value)>,
    pub is_ruleset_bypassed: bool,
    /// Whether the account has registered the key that signs its commits.
    pub knows_signing_key: bool,
    /// Whether a push starts a workflow.
    pub has_ci: bool,
    pub has_copilot: bool,
    /// Whether [`APP`] is installed.
    pub has_app: bool,
    pub git: Option<Box<dyn crate::Git>>,
}

pub struct World {
    pub repos: Vec<Repo>,
    /// The repository that the verbs act on.
    pub current: usize,
    /// How long a new comment takes to show in lists.
    pub comment_lag: SignedDuration,
    /// What tokens are refused: `issues`, `pulls`, `checks`, `actions`, `reruns`, `statuses`, `collaborators`,
    /// `contents` or `copilot`.
    pub denied: Vec<String>,
    pub faults: Vec<Fault>,
    pub log: Vec<Logged>,
    /// Leaves out the fields that no client reads. A simulation spends most of its time on them otherwise.
    pub lean: bool,
    pub copilot: Copilot,
    /// Of every workflow's job.
    pub job_log: String,
    /// The comments that have a reaction, and whose it is.
    pub reactions: BTreeSet<(u64, String)>,
    /// Uploaded images, by UUID.
    pub uploads: HashMap<String, Vec<u8>>,
    /// A push of more bytes gets 413, as from a proxy.
    pub push_limit: Option<usize>,
    pub last_jwt: String,
    pub(crate) pulls_trail: bool,
    pub(crate) origin: String,
    pub(crate) last_lists: HashMap<String, Response>,
    time: Timestamp,
    /// How far the clock is ahead of the machine's, if it runs by itself.
    running: Option<SignedDuration>,
    last_id: u64,
}

impl Default for World {
    fn default() -> Self {
        let mut world = Self {
            repos: Vec::new(),
            current: 0,
            comment_lag: SignedDuration::ZERO,
            denied: Vec::new(),
            faults: Vec::new(),
            log: Vec::new(),
            lean: false,
            copilot: Copilot::default(),
            job_log: String::new(),
            reactions: BTreeSet::new(),
            uploads: HashMap::new(),
            push_limit: None,
            last_jwt: String::new(),
            pulls_trail: false,
            origin: "http://127.0.0.1:1".into(),
            last_lists: HashMap::new(),
            time: Timestamp::from_second(1_798_761_600).expect("the start of 2027"),
            running: None,
            // Past 32 bits, as real ids are.
            last_id: 6_000_000_000,
        };
        world.add_repo(REPO);
        world
    }
}

impl World {
    pub fn api_url(&self) -> &str {
        &self.origin
    }

    pub fn now(&self) -> Timestamp {
        self.time
    }

    /// For processes that keep real time.
    pub fn follow_wall_clock(&mut self) {
        self.set_clock(SignedDuration::ZERO);
    }

    /// It goes on running from there.
    pub fn set_clock(&mut self, ahead_of_wall_clock: SignedDuration) {
        self.running = Some(ahead_of_wall_clock);
        self.time = Timestamp::now() + ahead_of_wall_clock;
    }

    pub fn advance(&mut self, by: SignedDuration) {
        self.running = self.running.map(|ahead| ahead + by);
        self.advance_to(self.time + by);
    }

    /// Copilot and CI do what falls due on the way.
    pub fn advance_to(&mut self, time: Timestamp) {
        while let Some((at, repo, act)) = self.copilot.take_due(time) {
            self.time = self.time.max(at);
            let current = std::mem::replace(&mut self.current, repo);
            self.perform(act);
            self.current = current;
        }
        self.time = self.time.max(time);
    }

    pub(crate) fn catch_up(&mut self) {
        self.advance_to(self.running.map_or(self.time, |ahead| Timestamp::now() + ahead));
    }

    /// GitHub's times are whole seconds.
    pub(crate) fn stamp(&self) -> Timestamp {
        Timestamp::from_second(self.time.as_second()).expect("in range")
    }

    pub(crate) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn add_repo(&mut self, name: &str) -> usize {
        let (id, writers) = (1000 + self.repos.len() as u64, vec![OWNER.into(), BOT.into()]);
        self.repos.push(Repo { id, name: name.into(), writers, has_ci: true, has_copilot: true, ..Repo::default() });
        self.repos.len() - 1
    }

    pub fn repo(&mut self) -> &mut Repo {
        &mut self.repos[self.current]
    }

    pub fn rename_repo(&mut self, name: &str) {
        let repo = self.repo();
        repo.former_name = Some(std::mem::replace(&mut repo.name, name.into()));
    }

    pub fn issue(&mut self, number: u32) -> &mut Issue {
        self.repo().issues.get_mut(&number).unwrap_or_else(|| panic!("there is no #{number}"))
    }

    /// An issue by the repository's owner.
    pub fn open(&mut self, title: &str, labels: &[&str]) -> u32 {
        self.open_by(OWNER, title, labels)
    }

    /// The author applies the labels, as an issue template would.
    pub fn open_by(&mut self, author: &str, title: &str, labels: &[&str]) -> u32 {
        let (now, repo) = (self.stamp(), self.repo());
        let number = repo.issues.keys().next_back().map_or(1, |last| last + 1);
        let issue = Issue {
            number,
            title: title.into(),
            author: author.into(),
            created_at: now,
            updated_at: now,
            ..Issue::default()
        };
        repo.issues.insert(number, issue);
        labels.iter().for_each(|label| self.label(number, author, label));
        number
    }

    pub fn event(&mut self, number: u32, actor: &str, kind: &str, detail: Value) {
        let event = Event { id: self.next_id(), kind: kind.into(), actor: actor.into(), at: self.stamp(), detail };
        let issue = self.issue(number);
        issue.updated_at = event.at;
        issue.events.push(event);
    }

    /// An unknown label is created; a known one keeps the repository's spelling.
    pub fn label(&mut self, number: u32, actor: &str, name: &str) {
        let labels = &mut self.repo().labels;
        let name = labels.iter().find(|known| same(known, name)).cloned().unwrap_or_else(|| {
            labels.push(name.into());
            name.into()
        });
        if !self.issue(number).has_label(&name) {
            self.issue(number).labels.push(name.clone());
            self.event(number, actor, "labeled", json!({"label": name}));
        }
    }

    pub fn unlabel(&mut self, number: u32, actor: &str, name: &str) -> bool {
        let labels = &mut self.issue(number).labels;
        let Some(name) = labels.iter().position(|label| same(label, name)).map(|place| labels.remove(place)) else {
            return false;
        };
        self.event(number, actor, "unlabeled", json!({"label": name}));
        true
    }

    pub fn assign(&mut self, number: u32, actor: &str, login: &str) {
        if !self.issue(number).is_assigned_to(login) {
            self.issue(number).assignees.push(login.into());
            self.event(number, actor, "assigned", json!({"assignee": login}));
        }
    }

    pub fn unassign(&mut self, number: u32, actor: &str, login: &str) {
        if self.issue(number).is_assigned_to(login) {
            self.issue(number).assignees.retain(|assignee| !same(assignee, login));
            self.event(number, actor, "unassigned", json!({"assignee": login}));
        }
    }

    pub fn comment(&mut self, number: u32, author: &str, body: &str) -> u64 {
        let (id, now, visible_at) = (self.next_id(), self.stamp(), self.time + self.comment_lag);
        let issue = self.issue(number);
        issue.updated_at = now;
        issue.comments.push(Comment {
            id,
            author: author.into(),
            body: body.into(),
            created_at: now,
            updated_at: now,
            visible_at,
        });
        id
    }

    /// As on GitHub, an edit that changes nothing leaves `updated_at` alone.
    pub fn edit_comment(&mut self, id: u64, body: &str) -> Option<u32> {
        let now = self.stamp();
        self.repo().issues.values_mut().find_map(|issue| {
            let comment = issue.comments.iter_mut().find(|comment| comment.id == id)?;
            if comment.body != body {
                (comment.body, comment.updated_at) = (body.into(), now);
            }
            Some(issue.number)
        })
    }

    pub fn delete_comment(&mut self, id: u64) -> bool {
        self.repo().issues.values_mut().any(|issue| {
            issue
                .comments
                .iter()
                .position(|comment| comment.id == id)
                .map(|place| issue.comments.remove(place))
                .is_some()
        })
    }

    pub fn edit_body(&mut self, number: u32, body: &str) {
        let now = self.stamp();
        let issue = self.issue(number);
        (issue.body, issue.edited_at, issue.updated_at) = (body.into(), Some(now), now);
        if let Some(pull) = &mut issue.pull {
            pull.closes = issues_named(body, "Fixes #");
        }
    }

    /// Gives the address that GitHub puts into the text. As in a private repository, only a signed one gives the file.
    pub fn upload(&mut self, contents: &[u8]) -> String {
        let uuid = format!("00000000-0000-4000-8000-{:012}", self.next_id());
        self.uploads.insert(uuid.clone(), contents.into());
        format!("{}/user-attachments/assets/{uuid}", self.origin)
    }

    pub fn retitle(&mut self, number: u32, actor: &str, title: &str) {
        let from = std::mem::replace(&mut self.issue(number).title, title.into());
        self.event(number, actor, "renamed", json!({"rename": {"from": from, "to": title}}));
    }

    pub fn close(&mut self, number: u32, actor: &str) {
        if self.issue(number).is_open() {
            self.issue(number).closed_at = Some(self.stamp());
            self.event(number, actor, "closed", json!({}));
        }
    }

    pub fn reopen(&mut self, number: u32, actor: &str) {
        if self.issue(number).closed_at.take().is_some() {
            self.event(number, actor, "reopened", json!({}));
        }
    }

    /// Requests since the log was last cleared that count against the hourly limit.
    pub fn quota_used(&self) -> usize {
        self.log.iter().filter(|request| request.status != 304 && request.path != "/rate_limit").count()
    }

    /// The requests that changed something, or tried to, as `METHOD path` within the repository.
    pub fn writes(&self) -> Vec<String> {
        let writes = self.log.iter().filter(|request| request.is_write);
        let short = |path: &str| {
            path.splitn(5, '/')
                .nth(4)
                .unwrap_or(path)
                .split('/')
                .filter(|part| part.len() < 10 || part.parse::<u64>().is_err())
                .collect::<Vec<_>>()
                .join("/")
        };
        writes.map(|request| format!("{} {}", request.method, short(&request.path))).collect()
    }
}
