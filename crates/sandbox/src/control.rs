//! The world's verbs as JSON, for tests and demos in other processes: `POST /_sandbox`.

use jiff::SignedDuration;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::copilot::{Attempt, Fix};
use crate::faults::Fault;
use crate::model::Script;
use crate::pulls::Link;
use crate::server::State;
use crate::world::OWNER;

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case", deny_unknown_fields)]
pub enum Order {
    Open {
        title: String,
        author: Option<String>,
        #[serde(default)]
        body: String,
        #[serde(default)]
        labels: Vec<String>,
        #[serde(default)]
        blocked_by: Vec<u32>,
        assignee: Option<String>,
        copies: Option<u32>,
        /// Each has a comment, and was closed in 2017.
        #[serde(default)]
        closed: bool,
    },
    OpenPull {
        issue: u32,
    },
    Comment {
        issue: u32,
        body: String,
    },
    Label {
        issue: u32,
        label: String,
    },
    Unlabel {
        issue: u32,
        label: String,
    },
    Close {
        issue: u32,
    },
    AddRepo {
        name: String,
    },
    UseRepo {
        index: usize,
    },
    /// Gives the repository real git, and its folder.
    AddGit,
    InstallApp,
    /// The last that an App has signed in with.
    LastJwt,
    AddWriter {
        login: String,
    },
    Advance {
        seconds: i64,
    },
    /// For making a history.
    SetClock {
        seconds_ago: i64,
    },
    /// With no conclusion, it is still running.
    ReportCheck {
        pull: u32,
        name: String,
        conclusion: Option<String>,
    },
    ReportStatus {
        commit: String,
        name: String,
        state: String,
    },
    Approve {
        pull: u32,
    },
    /// A person merges it by hand.
    Merge {
        pull: u32,
    },
    Faults {
        faults: Vec<Fault>,
    },
    ScriptCopilot {
        issue: u32,
        attempts: Vec<Attempt>,
        fixes: Vec<Fix>,
    },
    ScriptModel {
        scripts: Vec<Script>,
    },
    Issue {
        issue: u32,
    },
    Issues,
    ListPrices,
    /// Gives GitHub's requests, with their quota and connections, and starts the count again.
    TakeTraffic,
    TakeModelRequests,
    /// The tokens of each model call so far.
    Charged,
}

pub fn obey(state: &mut State, order: Order) -> Value {
    let world = &mut state.world;
    world.catch_up();
    match order {
        Order::Open { title, author, body, labels, blocked_by, assignee, copies, closed } => {
            let (labels, mut number) = (labels.iter().map(String::as_str).collect::<Vec<_>>(), 0);
            for _ in 0..copies.unwrap_or(1) {
                number = world.open_by(author.as_deref().unwrap_or(OWNER), &title, &labels);
                assignee.iter().for_each(|login| world.assign(number, OWNER, login));
                let issue = world.issue(number);
                (issue.body, issue.blocked_by) = (body.clone(), blocked_by.clone());
                if closed {
                    world.comment(number, OWNER, "Done.");
                    world.close(number, OWNER);
                    let (issue, long_ago) =
                        (world.issue(number), "2017-01-01T00:00:00Z".parse().expect("it is a time"));
                    (issue.updated_at, issue.closed_at, issue.comments[0].updated_at) =
                        (long_ago, Some(long_ago), long_ago);
                }
            }
            return number.into();
        }
        Order::OpenPull { issue } => return world.open_pull(OWNER, issue, Link::Mention).into(),
        Order::Comment { issue, body } => return world.comment(issue, OWNER, &body).into(),
        Order::Label { issue, label } => world.label(issue, OWNER, &label),
        Order::Unlabel { issue, label } => return world.unlabel(issue, OWNER, &label).into(),
        Order::Close { issue } => world.close(issue, OWNER),
        Order::AddRepo { name } => return world.add_repo(&name).into(),
        Order::UseRepo { index } => world.current = index,
        Order::AddGit => return json!(world.repo().git.insert(Box::<crate::OnDisk>::default()).folder()),
        Order::InstallApp => world.repo().has_app = true,
        Order::LastJwt => return world.last_jwt.clone().into(),
        Order::AddWriter { login } => world.repo().writers.push(login),
        Order::Advance { seconds } => world.advance(SignedDuration::from_secs(seconds)),
        Order::SetClock { seconds_ago } => world.set_clock(SignedDuration::from_secs(-seconds_ago)),
        Order::ReportCheck { pull, name, conclusion } => {
            world.report_check(pull, 1, "ci", &name, conclusion.as_deref())
        }
        Order::ReportStatus { commit, name, state } => world.report_status(&commit, &name, &state),
        Order::Approve { pull } => world.review(pull, OWNER, true),
        Order::Merge { pull } => world.merge(pull, OWNER),
        Order::Faults { faults } => world.faults = faults,
        Order::ScriptCopilot { issue, attempts, fixes } => world.script_copilot(issue, &attempts, &fixes),
        Order::ScriptModel { scripts } => state.model.scripts = scripts,
        Order::Issue { issue } => return json!(world.issue(issue)),
        Order::ListPrices => state.model.lists_prices = true,
        Order::Issues => return json!(world.repo().issues.values().collect::<Vec<_>>()),
        Order::TakeTraffic => {
            return json!({
                "quota": world.quota_used(), "requests": std::mem::take(&mut world.log),
                "connections": state.peers.drain().count(), "git_bytes": std::mem::take(&mut state.git_bytes),
            });
        }
        Order::Charged => return json!(state.model.charged),
        Order::TakeModelRequests => return std::mem::take(&mut state.model.requests).into(),
    }
    Value::Null
}
