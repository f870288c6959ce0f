//! Where an issue stands, and the words for it. `list`, `status`, `report` and the board all show this one type.

use serde::{Deserialize, Serialize};

use crate::copilot::{self, Decision};
use crate::error::Code;
use crate::explanation::Explanation;
use crate::gate::{Need, Preparation, Wait, ci};
use crate::look::Motion;
use crate::model::{Label, Login, PullNumber, Reports, WaitsFor};
use crate::pick::skip::Skip;
use crate::runner::follow::Step;
use crate::runner::{FixReason, PauseReason, Work, wording};
use crate::settings::{Queue, WorkerKind};
use crate::text::code_span;

/// Where one issue stands.
#[derive(Clone, Debug, PartialEq)]
pub enum IssueState {
    /// A worker may take it.
    Ready,
    /// A worker has held a live claim on it for `seconds`.
    InProgress {
        holder: Login,
        seconds: i64,
    },
    /// This profile's runner claimed it, and is no longer running.
    Abandoned,
    /// It has the in-progress label with no claim behind it, so a person has put that there.
    LabelledByHand(Label),
    /// Its pull request is open.
    InReview {
        pull: PullNumber,
        wait: PullWait,
    },
    /// It has the paused label. `question` is what the worker asked, if one paused it.
    Paused {
        question: Option<String>,
        waits_for: Option<WaitsFor>,
        /// A sentence on how to resume it.
        fix: String,
    },
    /// The runner's last try got nowhere for this reason, and it waits a little before the next.
    BackingOff {
        pull: Option<PullNumber>,
        reason: String,
    },
    /// No worker takes it, for a reason that has no state of its own.
    Skipped(Skip),
    /// It is in a Copilot queue, where this is what a tick would decide.
    InPipeline(PipelineState),
    /// Its pull request is merged, and a worker is about to close it.
    Closing(PullNumber),
    /// It was closed by the merge of this pull request.
    Merged(PullNumber),
    /// It was closed with no merge of ours.
    Closed,
    Unknown(Doubt),
}

/// What an open pull request waits for.
#[derive(Clone, Debug, PartialEq)]
pub enum PullWait {
    /// A person's review and merge, in a queue whose worker never merges.
    Person,
    /// Something that passes by itself. `checks` are those that it concerns.
    Gate {
        wait: Wait,
        checks: Vec<String>,
    },
    /// Something that only a person can do. `checks` are those that it concerns.
    Need {
        need: Need,
        checks: Vec<String>,
    },
    Preparation(Preparation),
    /// A free agent, for a fix round.
    Fix(FixReason),
    /// A runner, to review it, update it or hand it in.
    Runner,
    /// A runner is about to pause its issue.
    Pause(PauseReason),
    /// A runner, to verify and merge it.
    Merge,
    /// Another runner of the fleet follows it, so this one has not looked.
    OtherRunner,
    /// Another account has opened it, and the runner leaves those alone.
    OtherAuthor,
    /// It has just been merged or closed, which the issue does not show yet.
    JustEnded,
}

/// The parts of a Copilot tick's decision that a view shows.
#[derive(Clone, Debug, PartialEq)]
pub struct PipelineState {
    state: copilot::State,
    pull: Option<PullNumber>,
    reason: String,
    obstacle: Option<copilot::Obstacle>,
}

/// Why an issue's state is not known.
#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    /// The forge's answer about it makes no sense.
    Unreadable,
    /// A request about it has failed in this way.
    Failed(Code),
    /// It is labelled in progress, and the view had no requests left to read its claim.
    ClaimNotRead,
    /// It has the labels of a Copilot queue, whose last dry run did not come across it.
    NotListed,
}

/// The part of a list, a report or the board in which an issue is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    NeedsPerson,
    /// An agent has it.
    Working,
    /// Its pull request is on its way to a merge.
    InReview,
    Next,
    Skipped,
    Done,
}

/// How far a queue's open issues have come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GroupCounts {
    pub next: usize,
    pub working: usize,
    pub in_review: usize,
    /// The pull requests that wait for a person.
    pub awaiting_person: usize,
}

impl GroupCounts {
    pub fn add(&mut self, state: &IssueState) {
        match state.group() {
            Group::Next => self.next += 1,
            Group::Working => self.working += 1,
            Group::InReview => self.in_review += 1,
            Group::NeedsPerson => self.awaiting_person += usize::from(state.pull().is_some()),
            Group::Skipped | Group::Done => {}
        }
    }
}

/// A state as `--json` and the board give it, and as a runner stores it for `status`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShownState {
    /// As [`IssueState::code`].
    #[serde(default = "unknown")]
    pub state: String,
    pub reason: Option<String>,
    pub fix: Option<String>,
    pub needs_person: bool,
    pub pull_request: Option<PullNumber>,
}

fn unknown() -> String {
    "unknown".into()
}

impl IssueState {
    /// The state of an open issue, from the reason for which a worker would skip it, if there is one.
    pub fn of(skip: Option<Skip>, queue: &Queue) -> Self {
        match skip {
            None => Self::Ready,
            Some(Skip::Held { by, seconds }) => Self::InProgress { holder: by, seconds },
            Some(Skip::InProgress) => Self::LabelledByHand(queue.in_progress_label.clone()),
            Some(Skip::Contested) => Self::Unknown(Doubt::ClaimNotRead),
            Some(Skip::Paused) => Self::paused(None, None, queue),
            Some(Skip::InReview(pull)) => Self::InReview { pull, wait: PullWait::Person },
            Some(Skip::Merged(pull)) => Self::Closing(pull),
            Some(Skip::Unreadable) => Self::Unknown(Doubt::Unreadable),
            Some(Skip::Closed) => Self::Closed,
            Some(other) => Self::Skipped(other),
        }
    }

    pub fn paused(question: Option<String>, waits_for: Option<WaitsFor>, queue: &Queue) -> Self {
        let fix = match (queue.worker, waits_for) {
            (WorkerKind::Runner, Some(WaitsFor::Reply)) => "To go on, reply on the issue.".to_owned(),
            (WorkerKind::Runner, Some(WaitsFor::Reader)) => {
                "Close the issue, or comment `/hermes resume` and say what to change.".to_owned()
            }
            (WorkerKind::Runner, _) => "To go on, comment `/hermes resume` on the issue.".to_owned(),
            _ => format!("To go on, remove the label {}.", code_span(queue.paused_label.as_str())),
        };
        Self::Paused { question, waits_for, fix }
    }

    /// The state of an issue in a Copilot queue. `question` is what the pipeline has last asked on the issue.
    pub fn in_pipeline(decision: &Decision, question: Option<String>) -> Self {
        Self::InPipeline(PipelineState {
            state: decision.state,
            pull: decision.pr,
            reason: question.unwrap_or_else(|| decision.reason.clone()),
            obstacle: decision.obstacle,
        })
    }

    /// The stable name of the state, for programs.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::InProgress { .. } => "in_progress",
            Self::Abandoned => "abandoned",
            Self::LabelledByHand(_) => "labelled_by_hand",
            Self::InReview { .. } => "in_review",
            Self::Paused { waits_for: Some(WaitsFor::Reader), .. } => "answered",
            Self::Paused { .. } => "paused",
            Self::BackingOff { .. } => "backing_off",
            Self::Skipped(skip) => skip.code(),
            Self::InPipeline(pipeline) if pipeline.would_stay_queued() => "skipped",
            Self::InPipeline(pipeline) => pipeline.state.name(),
            Self::Closing(_) | Self::Merged(_) => "merged",
            Self::Closed => "closed",
            Self::Unknown(_) => "unknown",
        }
    }

    pub fn group(&self) -> Group {
        match self {
            Self::Ready => Group::Next,
            Self::InProgress { .. } => Group::Working,
            Self::Abandoned | Self::Paused { .. } => Group::NeedsPerson,
            Self::InReview { wait, .. } if wait.needs_person() => Group::NeedsPerson,
            Self::InReview { .. } | Self::Closing(_) | Self::BackingOff { pull: Some(_), .. } => Group::InReview,
            Self::Skipped(skip) if skip.needs_person() => Group::NeedsPerson,
            Self::Skipped(_) | Self::LabelledByHand(_) | Self::BackingOff { pull: None, .. } => Group::Skipped,
            Self::InPipeline(pipeline) => pipeline.group(),
            Self::Merged(_) | Self::Closed => Group::Done,
            Self::Unknown(Doubt::ClaimNotRead | Doubt::NotListed) => Group::Skipped,
            Self::Unknown(Doubt::Failed(code)) if code.is_transient() => Group::Skipped,
            Self::Unknown(Doubt::Unreadable | Doubt::Failed(_)) => Group::NeedsPerson,
        }
    }

    /// The worker's pull request for the issue, as far as the state is about one.
    pub fn pull(&self) -> Option<PullNumber> {
        match self {
            Self::InReview { pull, .. } | Self::Closing(pull) | Self::Merged(pull) => Some(*pull),
            Self::BackingOff { pull, .. } | Self::InPipeline(PipelineState { pull, .. }) => *pull,
            _ => None,
        }
    }

    /// Whether the state can change with no sign in the forge's lists, as when a check ends or a claim runs out.
    pub fn motion(&self) -> Motion {
        Motion::moving_if(match self {
            Self::InReview { wait: PullWait::Need { need, .. }, .. } => need.is_about_checks(),
            // What the person is needed for may be a check.
            Self::InPipeline(PipelineState { state: copilot::State::NeedsHuman, pull, .. }) => pull.is_some(),
            Self::InPipeline(PipelineState { state: copilot::State::Merged, .. }) => false,
            Self::Unknown(_) => true,
            _ => matches!(self.group(), Group::Working | Group::InReview),
        })
    }

    /// Why the issue is where it is. A state that speaks for itself has no explanation.
    pub fn explanation(&self) -> Option<Explanation> {
        Some(match self {
            Self::Ready | Self::Merged(_) | Self::Closed => return None,
            Self::InProgress { holder, seconds } => {
                Explanation::new(Skip::Held { by: holder.clone(), seconds: *seconds }.to_string())
            }
            Self::Abandoned => Explanation::with_fix(
                "no runner is running, and the last one stopped in the middle of it",
                "`hermes issues run` starts one, which saves the work and carries on.",
            ),
            Self::LabelledByHand(label) => Explanation::with_fix(
                "labelled in progress, but no worker has claimed it",
                format!("To give it to the queue, remove the label {}.", code_span(label.as_str())),
            ),
            Self::InReview { wait, .. } => wait.explanation(),
            Self::Paused { question, waits_for, fix } => {
                let lead = if *waits_for == Some(WaitsFor::Reader) { "answered: " } else { "" };
                Explanation::with_fix(format!("{lead}{}", question.as_deref().unwrap_or("paused")), fix)
            }
            Self::BackingOff { reason, .. } => Explanation::new(reason),
            Self::Skipped(skip) => Explanation::new(skip.to_string()),
            Self::InPipeline(pipeline) => Explanation::new(&pipeline.reason),
            Self::Closing(_) => Explanation::new("it is merged, and the issue is about to be closed"),
            Self::Unknown(doubt) => doubt.explanation(),
        })
    }

    pub fn shown(&self) -> ShownState {
        let (reason, fix) = self.explanation().map(|why| (why.reason, why.fix)).unzip();
        ShownState {
            state: self.code().into(),
            reason,
            fix: fix.flatten(),
            needs_person: self.group() == Group::NeedsPerson,
            pull_request: self.pull(),
        }
    }
}

impl Serialize for IssueState {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.shown().serialize(to)
    }
}

impl ShownState {
    /// The explanation, led by the pull request that it is about.
    pub fn explanation(&self) -> Option<Explanation> {
        let pull = self.pull_request.map(|pull| format!("pull request {pull}: ")).unwrap_or_default();
        Some(Explanation { reason: format!("{pull}{}", self.reason.as_ref()?), fix: self.fix.clone() })
    }

    /// The explanation for a row of a table, or an empty text.
    pub fn line(&self) -> String {
        self.explanation().map(|why| why.on_one_line(300)).unwrap_or_default()
    }
}

impl PullWait {
    /// What a pull request waits for until a runner takes `step`. `reports` are the CI of its head.
    pub fn until(step: &Step, reports: &Reports) -> Self {
        let checks_if = |is_about_checks| if is_about_checks { ci::names_in_the_way(reports) } else { Vec::new() };
        match step {
            Step::Wait(wait) | Step::Soon(wait, _) => Self::Gate {
                wait: *wait,
                checks: checks_if(matches!(wait, Wait::UnfinishedChecks | Wait::CancelledCheck | Wait::FailsOnBase)),
            },
            Step::Ask(need) => Self::Need { need: need.clone(), checks: checks_if(need.is_about_checks()) },
            Step::Prepare(preparation) => Self::Preparation(preparation.clone()),
            Step::Claim(Work::Pause(reason)) => Self::Pause(reason.clone()),
            Step::Claim(Work::Fix(reason)) => Self::Fix(reason.clone()),
            Step::Claim(Work::Prove(_)) => Self::Gate { wait: Wait::Evidence, checks: Vec::new() },
            Step::Rerun { .. }
            | Step::Claim(Work::Implement | Work::Update(_) | Work::Review(_) | Work::HandIn | Work::DropRevert(_)) => {
                Self::Runner
            }
            Step::Merge(_) => Self::Merge,
        }
    }

    fn needs_person(&self) -> bool {
        matches!(self, Self::Person | Self::Need { .. } | Self::Pause(_) | Self::OtherAuthor)
    }

    fn explanation(&self) -> Explanation {
        match self {
            Self::Person => Explanation::with_fix("in review", "Review and merge it."),
            Self::Gate { wait: Wait::NoChecks, .. } => Explanation::with_fix(
                Wait::NoChecks.reason(),
                "If the repository has no CI, set `require_ci` to false.",
            ),
            Self::Gate { wait, checks } => Explanation::new(wait.reason().to_owned() + &wording::check_names(checks)),
            Self::Need { need, checks } => Explanation::with_fix(
                match need.shortfalls() {
                    Some(why) => format!("{}: {why}", need.text().problem),
                    None => need.text().problem.to_owned() + &wording::check_names(checks),
                },
                wording::remedy(need),
            ),
            Self::Preparation(preparation) => Explanation::new(preparation.reason()),
            Self::Fix(reason) => {
                Explanation::new(format!("{}, so it waits for an agent", wording::what_is_wrong(reason)))
            }
            Self::Runner => Explanation::new("it waits for an agent"),
            Self::Pause(reason) => wording::pause(reason),
            Self::Merge => Explanation::new("it waits for a runner to merge it"),
            Self::OtherRunner => Explanation::new("another runner follows it"),
            Self::OtherAuthor => {
                Explanation::with_fix("another account has opened it", "Merge it by hand, or close it.")
            }
            Self::JustEnded => Explanation::new("it has just been merged or closed"),
        }
    }
}

impl PipelineState {
    /// Whether something would keep it from Copilot even if the queue had room.
    fn would_stay_queued(&self) -> bool {
        self.state == copilot::State::Queued && self.obstacle.is_some()
    }

    fn group(&self) -> Group {
        use copilot::State;
        if self.obstacle.is_some_and(copilot::Obstacle::needs_person) {
            return Group::NeedsPerson;
        }
        match self.state {
            State::Queued if self.would_stay_queued() => Group::Skipped,
            State::Queued => Group::Next,
            State::Paused => Group::Skipped,
            State::NeedsHuman => Group::NeedsPerson,
            State::Working | State::Fixing => Group::Working,
            State::WaitingCi | State::NeedsReview | State::Merging | State::Merged => Group::InReview,
        }
    }
}

impl Doubt {
    fn explanation(&self) -> Explanation {
        match self {
            Self::Unreadable => Explanation::with_fix(
                "unknown: what the forge says about it cannot be read",
                "No worker takes it meanwhile. Look at it on the forge.",
            ),
            Self::Failed(code) => Explanation::new(format!(
                "unknown: a request about it failed with the error {}",
                serde_json::json!(code)
            )),
            Self::NotListed => Explanation::new("unknown: the board has not read it yet"),
            Self::ClaimNotRead => Explanation::new("unknown: it is labelled in progress, and its claim was not read"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    fn waits_for(step: Step, checks: Outcome) -> IssueState {
        IssueState::InReview { pull: PR, wait: PullWait::until(&step, &reports(checks)) }
    }

    fn skipped(skip: Skip) -> IssueState {
        IssueState::of(Some(skip), &queue())
    }

    fn examples() -> Vec<IssueState> {
        let red = || FixReason::Checks(vec!["test".into()]);
        let pipeline = |state| IssueState::in_pipeline(&Decision::wait(state, "its reason"), None);
        vec![
            IssueState::of(None, &queue()),
            skipped(Skip::Held { by: me(), seconds: 300 }),
            IssueState::Abandoned,
            skipped(Skip::InProgress),
            skipped(Skip::Paused),
            IssueState::paused(Some("Tabs or spaces?".into()), None, &queue()),
            skipped(Skip::BlockedBy(key(7))),
            skipped(Skip::Filtered),
            skipped(Skip::Untrusted),
            skipped(Skip::InReview(PR)),
            skipped(Skip::Merged(PR)),
            waits_for(Step::Wait(Wait::UnfinishedChecks), Outcome::Unfinished),
            waits_for(Step::Wait(Wait::NoChecks), Outcome::Passed),
            waits_for(Step::Ask(Need::Approval(head())), Outcome::Passed),
            waits_for(Step::Ask(Need::FailingChecks(head())), Outcome::Failed),
            waits_for(Step::Claim(Work::Fix(red())), Outcome::Failed),
            waits_for(Step::Claim(Work::Pause(PauseReason::FixRoundsUsedUp(red()))), Outcome::Failed),
            IssueState::InReview { pull: PR, wait: PullWait::OtherAuthor },
            IssueState::BackingOff { pull: None, reason: "another worker was quicker".into() },
            pipeline(copilot::State::Queued),
            pipeline(copilot::State::Fixing),
            pipeline(copilot::State::WaitingCi),
            pipeline(copilot::State::Paused),
            IssueState::Merged(PR),
            IssueState::Closed,
            skipped(Skip::Unreadable),
            skipped(Skip::Contested),
            IssueState::Unknown(Doubt::Failed(Code::Forbidden)),
        ]
    }

    #[test]
    fn each_state_has_one_code_group_and_wording() {
        let row = |state: &IssueState| format!("{} | {:?} | {}", state.code(), state.group(), state.shown().line());
        insta::assert_snapshot!(examples().iter().map(row).collect::<Vec<_>>().join("\n"));
    }

    #[test]
    fn an_unknown_state_has_a_reason_and_is_neither_ready_nor_worked_on() {
        for doubt in [Doubt::Unreadable, Doubt::ClaimNotRead, Doubt::Failed(Code::Busy), Doubt::Failed(Code::Gone)] {
            let state = IssueState::Unknown(doubt);
            assert!(matches!(state.group(), Group::NeedsPerson | Group::Skipped), "{state:?}");
            assert!(state.shown().line().starts_with("unknown: "), "{state:?}");
        }
    }

    #[test]
    fn a_state_that_an_earlier_release_stored_keeps_its_reason() {
        let stored = json!({"pull_request": 9, "needs_person": true, "reason": "it waits"});
        let shown: ShownState = serde_json::from_value(stored).unwrap();
        assert_eq!(shown.state, "unknown");
        assert_eq!(shown.line(), "pull request #9: it waits");
    }
}
