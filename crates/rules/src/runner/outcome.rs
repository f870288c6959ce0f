//! How the runner's work under a claim can end, and the handoff for each end.

use super::early_failures::Blame;
use super::reason::Reason;
use super::rest::{Cause, Fault};
use super::wording;
use crate::budget::Limit;
use crate::error::{Code, Error};
use crate::explanation::Explanation;
use crate::model::{Action, IssueNumber, PullNumber, WaitsFor};
use crate::text;

/// If an issue meets a fault this often while other issues work, the next one counts as a failed attempt.
const FAULTS_BEFORE_ATTEMPT: u32 = 3;

/// The result of the work under one claim.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    InReview(InReview),
    Halted(Halt),
}

/// The work has reached its goal: the issue's pull request is open and up to date.
#[derive(Clone, Debug, PartialEq)]
pub struct InReview {
    pub pull: PullNumber,
    /// What the handoff says about the work.
    pub summary: String,
}

/// Why a job ends before its goal.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    /// Only a person can take the issue further.
    Paused(Reason),
    /// The agent has asked a question or answered the issue, so the issue is paused.
    AgentWaits(WaitsFor, Reason),
    /// Nothing is left to do, so the issue is closed.
    Closed(Reason),
    /// The attempt has failed, and counts toward `max_attempts`.
    Failed(Reason),
    /// The agent failed before any call to its model had worked. [`Self::blaming`] says whose fault that is.
    FailedEarly(Reason),
    /// Something passing got in the way, such as an outage or a shutdown. It is neither the issue's fault nor the
    /// machine's.
    Interrupted(Reason),
    /// The machine or the model's provider is at fault, so the queue rests.
    Fault(Fault),
    /// A person or another worker has ended the claim.
    Lost(Reason),
}

/// How a claim is given up.
#[derive(Debug, PartialEq)]
pub enum Leaving {
    HandOff {
        action: Action,
        summary: String,
        /// The journal's entry, which has no agent's words and no command's output.
        reason: String,
        is_attempt: bool,
        waits_for: Option<WaitsFor>,
    },
    /// Take the claim back and post no comment, since it would only repeat an earlier one.
    Withdraw,
    /// The claim is gone already.
    Nothing,
}

/// Whether an earlier comment on the issue has reported the same fault or interruption.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Novelty {
    New,
    Repeat,
}

/// Decides whose fault an error is.
impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        match error.code {
            Code::ClaimLost => Self::Lost(error.message.into()),
            code if code.is_transient() => Self::Interrupted(error.message.into()),
            Code::NotFound | Code::Gone | Code::Locked | Code::Rejected | Code::TooLong => {
                Self::Failed(error.message.into())
            }
            _ => {
                let reason = Explanation { reason: error.message, fix: error.hint }.on_one_line(400);
                Self::Fault(Fault { cause: Cause::Machine, reason })
            }
        }
    }
}

impl Outcome {
    /// The same outcome, with `change` applied to its text.
    pub fn map_text(self, change: impl Fn(&str) -> String) -> Self {
        match self {
            Self::InReview(done) => Self::InReview(InReview { summary: change(&done.summary), ..done }),
            Self::Halted(halt) => Self::Halted(halt.map_reason(|reason| reason.map(change))),
        }
    }

    pub fn leaving(&self, issue: IssueNumber, novelty: Novelty) -> Leaving {
        match self {
            Self::InReview(InReview { pull, summary }) => Leaving::HandOff {
                action: Action::Review,
                summary: summary.clone(),
                reason: format!("{pull} is open and up to date"),
                is_attempt: false,
                waits_for: None,
            },
            Self::Halted(halt) => halt.leaving(issue, novelty),
        }
    }

    /// One line for the terminal.
    pub fn headline(&self) -> String {
        let (what, reason) = match self {
            Self::InReview(done) => (format!("in review in {}", done.pull), Reason::from(done.summary.as_str())),
            Self::Halted(halt) => (halt.name().to_owned(), halt.reason()),
        };
        format!("{what}: {}", reason.on_one_line())
    }
}

impl Halt {
    pub fn out_of_daily_budget(limit: Limit) -> Self {
        Self::Fault(Fault { cause: Cause::Day, reason: crate::day::used_up(limit) })
    }

    pub fn out_of_budget(limit: Limit) -> Self {
        Self::Paused(format!("the budget of {limit} is used up.").into())
    }

    /// A pause for which the agent's own `message` is the explanation.
    pub fn agent_waits(waits_for: WaitsFor, message: String) -> Self {
        let own_words = match waits_for {
            WaitsFor::Reader => "the agent says that nothing needs to change; its comment on the issue says why",
            _ => "the agent asks a question, or has changed nothing; its comment on the issue says which",
        };
        Self::AgentWaits(waits_for, Reason::quoting(message, own_words))
    }

    /// Turns a fault into a failed attempt if this issue keeps meeting it while the queue works. The cause then lies in
    /// the issue, such as in its branch or its prompt.
    pub fn after_earlier_faults(self, on_this_issue: u32, is_queue_resting: bool) -> Self {
        match self {
            Self::Fault(Fault { cause: Cause::Machine | Cause::Agent, reason })
                if on_this_issue >= FAULTS_BEFORE_ATTEMPT && !is_queue_resting =>
            {
                Self::Failed(reason.into())
            }
            other => other,
        }
    }

    /// Whether an agent that finished just as this stopped it has its work published all the same, which costs no
    /// tokens. With no price, or a machine that cannot count, the queue must rest instead.
    pub fn leaves_finished_work_standing(&self) -> bool {
        !matches!(self, Self::Fault(Fault { cause: Cause::Price | Cause::Machine, .. }))
    }

    /// Turns an early failure into a failed attempt, an interruption or a fault, by who is to blame.
    pub fn blaming(self, blame: Blame) -> Self {
        match blame {
            Blame::Issue => Self::Failed(self.reason()),
            Blame::NotYetKnown => Self::Interrupted(self.line().into()),
            Blame::Account => {
                let reason = format!("two issues have failed before any call to the model worked: {}", self.line());
                Self::Fault(Fault { cause: Cause::Agent, reason })
            }
        }
    }

    pub fn leaving(&self, issue: IssueNumber, novelty: Novelty) -> Leaving {
        let reason = self.reason();
        let hand_off = |action, summary, is_attempt| Leaving::HandOff {
            action,
            summary,
            reason: reason.own_words().to_owned(),
            is_attempt,
            waits_for: if let Self::AgentWaits(waits_for, _) = self { Some(*waits_for) } else { None },
        };
        match self {
            Self::Paused(_) | Self::AgentWaits(..) => hand_off(Action::Block, reason.text().to_owned(), false),
            Self::Closed(_) => hand_off(Action::Close, reason.text().to_owned(), false),
            Self::Failed(_) | Self::FailedEarly(_) => {
                hand_off(Action::Release, wording::failed(reason.text(), issue), true)
            }
            Self::Interrupted(_) | Self::Fault(_) if novelty == Novelty::Repeat => Leaving::Withdraw,
            Self::Interrupted(_) | Self::Fault(_) => {
                hand_off(Action::Release, wording::no_attempt(reason.text()), false)
            }
            Self::Lost(_) => Leaving::Nothing,
        }
    }

    /// As [`Self::with_some_work_kept`], where nothing could be pushed. A failed attempt then becomes a pause, since
    /// the next would not find the work. A shutdown or an outage does not, since the agent had no chance to fix it.
    pub fn with_all_work_kept(self, why_kept: &Reason, folder: &str) -> Self {
        let halt = match self {
            Self::Failed(reason) => Self::Paused(reason),
            other => other,
        };
        halt.with_some_work_kept(why_kept, folder)
    }

    /// Adds to the reason why a workspace is kept for a person, and in which folder.
    pub fn with_some_work_kept(self, why_kept: &Reason, folder: &str) -> Self {
        let kept = wording::kept(folder);
        match self {
            // A fault's reason is one line, which is shown for as long as the queue rests.
            Self::Fault(Fault { cause, reason }) => {
                Self::Fault(Fault { cause, reason: format!("{}. {kept}", reason.trim_end_matches('.')) })
            }
            _ if self.reason() == *why_kept => self.map_reason(|reason| reason.followed_by(&kept.into())),
            _ => {
                let besides = why_kept.clone().map(|why| format!("Besides, {why}"));
                self.map_reason(|reason| reason.followed_by(&besides).followed_by(&kept.into()))
            }
        }
    }

    /// The reason, cut to one line. A fault's has more room, since it ends with the fix.
    pub fn line(&self) -> String {
        match self {
            Self::Fault(fault) => text::summary_line(&fault.reason, 700),
            _ => self.reason().on_one_line(),
        }
    }

    fn reason(&self) -> Reason {
        match self {
            Self::Paused(reason)
            | Self::AgentWaits(_, reason)
            | Self::Closed(reason)
            | Self::Failed(reason)
            | Self::FailedEarly(reason)
            | Self::Interrupted(reason)
            | Self::Lost(reason) => reason.clone(),
            Self::Fault(fault) => fault.reason.as_str().into(),
        }
    }

    fn map_reason(self, change: impl FnOnce(Reason) -> Reason) -> Self {
        let reason = change(self.reason());
        match self {
            Self::Paused(_) => Self::Paused(reason),
            Self::AgentWaits(waits_for, _) => Self::AgentWaits(waits_for, reason),
            Self::Closed(_) => Self::Closed(reason),
            Self::Failed(_) => Self::Failed(reason),
            Self::FailedEarly(_) => Self::FailedEarly(reason),
            Self::Interrupted(_) => Self::Interrupted(reason),
            Self::Lost(_) => Self::Lost(reason),
            Self::Fault(fault) => Self::Fault(Fault { reason: reason.text().to_owned(), ..fault }),
        }
    }

    fn name(&self) -> &'static str {
        match self {
            Self::AgentWaits(WaitsFor::Reader, _) => "answered",
            Self::Paused(_) | Self::AgentWaits(..) => "paused",
            Self::Failed(_) | Self::FailedEarly(_) => "attempt failed",
            Self::Interrupted(_) | Self::Fault(_) => "released",
            Self::Closed(_) => "closed",
            Self::Lost(_) => "stopped",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Novelty::{New, Repeat};
    use super::*;

    #[test]
    fn a_fault_that_follows_one_issue_while_others_work_becomes_an_attempt() {
        for (cause, earlier, is_queue_resting, is_attempt) in [
            (Cause::Agent, 3, false, true),
            (Cause::Machine, 3, false, true),
            (Cause::Agent, 2, false, false),
            (Cause::Agent, 30, true, false),
            (Cause::Base, 30, false, false),
        ] {
            let fault = Halt::Fault(Fault { cause, reason: "429".into() });
            let halt = fault.after_earlier_faults(earlier, is_queue_resting);
            assert_eq!(matches!(halt, Halt::Failed(_)), is_attempt, "{cause:?} {earlier} {is_queue_resting}");
        }
    }

    #[test]
    fn only_a_failure_is_an_attempt_and_a_fault_is_reported_once() {
        let outage = Halt::Fault(Fault { cause: Cause::Agent, reason: "429".into() });
        for (halt, novelty, expected) in [
            (Halt::Failed("exit 1".into()), Repeat, Some((Action::Release, true))),
            (Halt::Paused("Tabs?".into()), Repeat, Some((Action::Block, false))),
            (Halt::Interrupted("stopped".into()), New, Some((Action::Release, false))),
            (outage.clone(), New, Some((Action::Release, false))),
            (outage, Repeat, None),
            (Halt::Lost("closed".into()), New, None),
        ] {
            let handoff = match halt.leaving(IssueNumber(1), novelty) {
                Leaving::HandOff { action, is_attempt, .. } => Some((action, is_attempt)),
                Leaving::Withdraw | Leaving::Nothing => None,
            };
            assert_eq!(handoff, expected, "{halt:?}");
        }
    }

    #[test]
    fn the_journal_gets_no_output_of_a_command() {
        let failed = Halt::Failed(wording::with_output("`make` exited with 2", "its output"));
        let kept = failed.with_all_work_kept(&wording::with_output("the forge refuses the push", "its words"), "w1");
        let Leaving::HandOff { reason, .. } = kept.leaving(IssueNumber(1), New) else { panic!("it pauses") };
        assert_eq!(
            reason,
            "`make` exited with 2\n\nBesides, the forge refuses the push\n\n\
             The workspace is kept as `runner/kept/w1` in the plugin's data folder."
        );
    }
}
