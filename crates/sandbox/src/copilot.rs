//! A Copilot that follows a script, and the CI that its pushes start. Both act as the clock moves.

use std::collections::{HashMap, VecDeque};

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::pulls::Link;
use crate::world::{BOT, COPILOT, REVIEWER, World};

const OPENS_AFTER: i64 = 6;
const WORKS_FOR: i64 = 300;
const CI_TAKES: i64 = 120;
const FAILED_START: &str =
    "The agent was unable to start working on this issue. This may be caused by a repository ruleset violation.";
const NO_CREDITS: &str = "The agent was unable to start working on this issue: you need sufficient GitHub AI Credits.";

/// What comes of one assignment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Attempt {
    #[default]
    Finishes,
    BreaksCi,
    /// Opens its pull request, and no more.
    Stalls,
    /// Not even that.
    Silent,
    FailsToStart,
    /// Opens an empty draft first.
    FailsToStartWithDraft,
    /// Fails to start, and names the account as the cause.
    HasNoCredits,
    /// Pushes in mid-session, which makes rules request reviews in its name. It finishes half an hour later.
    SetsOffReviewRules,
    Fails,
    FinishesEmpty,
    /// After two hours.
    FinishesLate,
    ForgetsToLink,
    OnlyMentions,
    /// Once more, some minutes after it said that it had finished.
    PushesLate,
}

/// What comes of one `@copilot`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fix {
    #[default]
    Mends,
    BreaksCi,
    PushesNothing,
    Stalls,
    Silent,
    HasNoCredits,
}

pub(crate) enum Act {
    Open { issue: u32, attempt: Attempt },
    Say { on: u32, text: &'static str },
    RequestReviews { pr: u32 },
    Finish { pr: u32 },
    Report { pr: u32, event: &'static str },
    Push { pr: u32, passes: bool },
    Conclude { sha: String, run: u64, passes: bool },
}

#[derive(Default)]
pub struct Copilot {
    /// By issue. When a script runs out, Copilot does well.
    pub attempts: HashMap<u32, VecDeque<Attempt>>,
    pub fixes: HashMap<u32, VecDeque<Fix>>,
    /// Each assignment's issue and `agent_assignment`.
    pub assignments: Vec<(u32, Value)>,
    agenda: Vec<(Timestamp, usize, Act)>,
}

impl Copilot {
    pub(crate) fn take_due(&mut self, time: Timestamp) -> Option<(Timestamp, usize, Act)> {
        let next =
            self.agenda.iter().enumerate().filter(|(_, (at, ..))| *at <= time).min_by_key(|(_, (at, ..))| *at)?.0;
        Some(self.agenda.remove(next))
    }

    pub(crate) fn base_of(&self, issue: u32) -> Option<&str> {
        self.assignments.iter().rfind(|(number, _)| *number == issue)?.1["base_branch"]
            .as_str()
            .filter(|base| !base.is_empty())
    }
}

impl World {
    pub fn script_copilot(&mut self, issue: u32, attempts: &[Attempt], fixes: &[Fix]) {
        self.copilot.attempts.insert(issue, attempts.iter().copied().collect());
        self.copilot.fixes.insert(issue, fixes.iter().copied().collect());
    }

    /// On the pull request's timeline, where the actor is the person who asked.
    pub fn copilot_reports(&mut self, number: u32, event: &str) {
        self.event(number, BOT, event, json!({"app": "copilot-swe-agent"}));
    }

    /// Starts the repository's workflow on the head commit, if it has one.
    pub fn start_ci(&mut self, pr: u32, passes: bool) {
        if self.repo().has_ci && self.repo().holds_workflows {
            self.run_workflow(pr, 1, "test", Some("action_required"));
        } else if self.repo().has_ci {
            let (run, sha) = (self.run_workflow(pr, 1, "test", None), self.pull(pr).head());
            self.plan(CI_TAKES, Act::Conclude { sha, run, passes });
        }
    }

    pub(crate) fn copilot_is_assigned(&mut self, issue: u32, actor: &str, options: Value) {
        self.assign(issue, actor, COPILOT);
        self.assign(issue, actor, actor);
        self.copilot.assignments.push((issue, options));
        match self.copilot.attempts.get_mut(&issue).and_then(VecDeque::pop_front).unwrap_or_default() {
            Attempt::Silent => {}
            Attempt::FailsToStart => self.plan(OPENS_AFTER, Act::Say { on: issue, text: FAILED_START }),
            Attempt::HasNoCredits => self.plan(OPENS_AFTER, Act::Say { on: issue, text: NO_CREDITS }),
            attempt => self.plan(OPENS_AFTER, Act::Open { issue, attempt }),
        }
    }

    pub(crate) fn copilot_is_mentioned(&mut self, pr: u32) {
        let issue = self.pull(pr).written_for;
        let fix = self.copilot.fixes.get_mut(&issue).and_then(VecDeque::pop_front).unwrap_or_default();
        if fix == Fix::HasNoCredits {
            return self.plan(OPENS_AFTER, Act::Say { on: pr, text: NO_CREDITS });
        }
        if fix != Fix::Silent {
            self.plan(OPENS_AFTER, Act::Report { pr, event: "copilot_work_started" });
        }
        if matches!(fix, Fix::Mends | Fix::BreaksCi) {
            self.plan(WORKS_FOR - 10, Act::Push { pr, passes: fix == Fix::Mends });
        }
        if !matches!(fix, Fix::Silent | Fix::Stalls) {
            self.plan(WORKS_FOR, Act::Finish { pr });
        }
    }

    fn plan(&mut self, seconds: i64, act: Act) {
        let at = self.now() + SignedDuration::from_secs(seconds);
        self.copilot.agenda.push((at, self.current, act));
    }

    pub(crate) fn perform(&mut self, act: Act) {
        match act {
            Act::Say { on, text } => drop(self.comment(on, COPILOT, text)),
            Act::RequestReviews { pr } => {
                self.request_review(pr, COPILOT, REVIEWER);
                self.request_review(pr, COPILOT, BOT);
            }
            Act::Finish { pr } => {
                if let Some(title) = self.issue(pr).title.clone().strip_prefix("[WIP] ") {
                    self.retitle(pr, COPILOT, title);
                }
                self.copilot_reports(pr, "copilot_work_finished");
                self.request_review(pr, COPILOT, BOT);
            }
            Act::Open { issue, attempt } => self.begin(issue, attempt),
            Act::Report { pr, event } => self.copilot_reports(pr, event),
            Act::Push { pr, passes } if self.issue(pr).is_open() => {
                self.push(pr, COPILOT);
                self.pull(pr).conflicts = false;
                self.start_ci(pr, passes);
            }
            Act::Push { .. } => {}
            Act::Conclude { sha, run, passes } => {
                let (ci, conclusion) =
                    (self.repo().ci.entry(sha).or_default(), if passes { "success" } else { "failure" });
                let runs = ci.runs.iter_mut().filter(|own| own.id == run).map(|own| &mut own.conclusion);
                let checks = ci.checks.iter_mut().filter(|check| check.suite == run).map(|check| &mut check.conclusion);
                runs.chain(checks).for_each(|slot| *slot = Some(conclusion.into()));
            }
        }
    }

    fn begin(&mut self, issue: u32, attempt: Attempt) {
        let link = match attempt {
            Attempt::ForgetsToLink => Link::None,
            Attempt::OnlyMentions => Link::Mention,
            _ => Link::Fixes,
        };
        let pr = self.open_pull(COPILOT, issue, link);
        if attempt == Attempt::FailsToStartWithDraft {
            return self.plan(OPENS_AFTER, Act::Say { on: issue, text: FAILED_START });
        }
        self.copilot_reports(pr, "copilot_work_started");
        let takes = match attempt {
            Attempt::FinishesLate => 7200,
            Attempt::SetsOffReviewRules => 1800,
            _ => WORKS_FOR,
        };
        if attempt == Attempt::SetsOffReviewRules {
            self.plan(30, Act::Push { pr, passes: true });
            self.plan(31, Act::RequestReviews { pr });
        }
        if !matches!(attempt, Attempt::Stalls | Attempt::FinishesEmpty) {
            self.plan(takes - 10, Act::Push { pr, passes: attempt != Attempt::BreaksCi });
        }
        match attempt {
            Attempt::Stalls => {}
            Attempt::Fails => self.plan(takes, Act::Report { pr, event: "copilot_work_finished_failure" }),
            _ => self.plan(takes, Act::Finish { pr }),
        }
        if attempt == Attempt::PushesLate {
            self.plan(2 * takes, Act::Push { pr, passes: true });
        }
    }
}
