//! How the runner's work under a claim can end, and the handoff for each end.

use super::early_failures::Blame;
use super::rest::{Cause, Fault};
use super::wording;
use crate::budget::Limit;
use crate::error::{Code, Error};
use crate::model::{Action, IssueNumber, PullNumber};

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// The pull request is open and up to date.
    InReview {
        pull: PullNumber,
        summary: String,
    },
    /// Only a person can take the issue further. With what they are told.
    Paused(String),
    /// The same, where the agent asks. With its message.
    Asked(String),
    /// With the reason.
    Failed(String),
    /// The agent failed before any call to its model had worked. [`Self::blaming`] says whose fault that is.
    FailedEarly(String),
    /// For a reason that is not the issue's, and that needs no rest.
    Interrupted(String),
    Fault(Fault),
    /// A person or another worker has ended the claim. With the reason.
    Lost(String),
}

#[derive(Debug, PartialEq)]
pub enum Leaving {
    HandOff {
        action: Action,
        summary: String,
        /// For the journal: without an agent's words or a command's output.
        reason: String,
        is_attempt: bool,
    },
    /// Take the claim back and leave no comment, since this one would only repeat an earlier one.
    Withdraw,
    /// The claim is gone already.
    Nothing,
}

/// Whose fault an error is.
impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        match error.code {
            Code::ClaimLost => Self::Lost(error.message),
            code if code.is_transient() => Self::Interrupted(error.message),

            Code::NotFound | Code::Gone | Code::Locked | Code::Rejected | Code::TooLong => Self::Failed(error.message),
            _ => Self::Fault(Fault { cause: Cause::Machine, reason: error.explained().replace('\n', ". ") }),
        }
    }
}

impl Outcome {
    /// A rest ends when a probe passes, or another issue's agent works. If one issue starts rest after rest, the fault
    /// lies in that issue, such as in its branch or its prompt.
    pub fn after_earlier_faults(self, on_this_issue: u32, is_queue_resting: bool) -> Self {
        match self {
            Self::Fault(Fault { cause: Cause::Machine | Cause::Agent, reason })
                if on_this_issue >= 3 && !is_queue_resting =>
            {
                Self::Failed(reason)
            }
            other => other,
        }
    }

    /// Whether an agent that has finished just as this stopped it has its work published all the same. That costs no
    /// tokens. With no price, or a machine that cannot count, the queue must rest instead.
    pub fn leaves_finished_work_standing(&self) -> bool {
        !matches!(self, Self::Fault(Fault { cause: Cause::Price | Cause::Machine, .. }))
    }

    /// For an early failure.
    pub fn blaming(self, blame: Blame) -> Self {
        match blame {
            Blame::Issue => Self::Failed(self.text().into()),
            Blame::NotYetKnown => Self::Interrupted(self.reason()),
            Blame::Account => {
                let reason = format!("two issues have failed before any call to the model worked: {}", self.reason());
                Self::Fault(Fault { cause: Cause::Agent, reason })
            }
        }
    }

    /// The same outcome, with its text changed.
    pub fn map_text(mut self, change: impl FnOnce(&str) -> String) -> Self {
        let (Self::InReview { summary: said, .. }
        | Self::Asked(said)
        | Self::Paused(said)
        | Self::Failed(said)
        | Self::FailedEarly(said)
        | Self::Interrupted(said)
        | Self::Fault(Fault { reason: said, .. })
        | Self::Lost(said)) = &mut self;
        *said = change(said);
        self
    }

    /// `is_repeat` says that the same fault or interruption has been told before.
    pub fn leaving(&self, issue: IssueNumber, is_repeat: bool) -> Leaving {
        let hand_off =
            |action, summary, is_attempt| Leaving::HandOff { action, summary, reason: self.own_words(), is_attempt };
        match self {
            Self::InReview { summary, .. } => hand_off(Action::Review, summary.clone(), false),
            Self::Paused(reason) | Self::Asked(reason) => hand_off(Action::Block, reason.clone(), false),
            Self::Failed(reason) | Self::FailedEarly(reason) => {
                hand_off(Action::Release, wording::failed(reason, issue), true)
            }
            Self::Interrupted(_) | Self::Fault(_) if is_repeat => Leaving::Withdraw,
            Self::Interrupted(reason) | Self::Fault(Fault { reason, .. }) => {
                hand_off(Action::Release, wording::no_attempt(reason), false)
            }
            Self::Lost(_) => Leaving::Nothing,
        }
    }

    /// Work of which nothing can be pushed waits for a person, whatever else has happened to its agent. A shutdown or an
    /// outage pauses nothing, since the agent had no chance to fix it.
    pub fn with_all_work_kept(self, reason: &str, folder: &str) -> Self {
        match self {
            Self::Failed(said) => Self::Paused(said),
            other => other,
        }
        .with_some_work_kept(reason, folder)
    }

    /// Says why a workspace is kept, and where.
    pub fn with_some_work_kept(self, reason: &str, folder: &str) -> Self {
        let kept = wording::kept(folder);
        match self {
            // Its reason is one line, which is shown for as long as the queue rests.
            Self::Fault(_) => self.map_text(|said| format!("{}. {kept}", said.trim_end_matches('.'))),
            _ if self.text() == reason => self.map_text(|_| format!("{reason}\n\n{kept}")),
            _ => self.map_text(|said| format!("{said}\n\nBesides, {reason}\n\n{kept}")),
        }
    }

    pub fn out_of_daily_budget(limit: Limit) -> Self {
        Self::Fault(Fault { cause: Cause::Day, reason: crate::day::used_up(limit) })
    }

    pub fn out_of_budget(limit: Limit) -> Self {
        Self::Paused(format!("the budget of {limit} is used up."))
    }

    fn own_words(&self) -> String {
        match self {
            Self::InReview { pull, .. } => format!("{pull} is open and up to date"),
            Self::Asked(_) => {
                "the agent asks a question, or has changed nothing; its comment on the issue says which".into()
            }
            other => other.text().split("```").next().unwrap_or_default().trim().trim_end_matches(':').to_owned(),
        }
    }

    /// On one line.
    pub fn reason(&self) -> String {
        crate::text::line(&self.text().replace("```", ""), 300)
    }

    fn text(&self) -> &str {
        let (Self::InReview { summary: said, .. }
        | Self::Asked(said)
        | Self::Paused(said)
        | Self::Failed(said)
        | Self::FailedEarly(said)
        | Self::Interrupted(said)
        | Self::Fault(Fault { reason: said, .. })
        | Self::Lost(said)) = self;
        said
    }

    /// For the terminal.
    pub fn headline(&self) -> String {
        let what = match self {
            Self::InReview { pull, .. } => &format!("in review in {pull}"),
            Self::Paused(_) | Self::Asked(_) => "paused",
            Self::Failed(_) | Self::FailedEarly(_) => "attempt failed",
            Self::Interrupted(_) | Self::Fault(_) => "released",
            Self::Lost(_) => "stopped",
        };
        format!("{what}: {}", self.reason())
    }
}

#[cfg(test)]
mod tests {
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
            let fault = Outcome::Fault(Fault { cause, reason: "429".into() });
            let outcome = fault.after_earlier_faults(earlier, is_queue_resting);
            assert_eq!(matches!(outcome, Outcome::Failed(_)), is_attempt, "{cause:?} {earlier} {is_queue_resting}");
        }
    }

    #[test]
    fn only_a_failure_is_an_attempt_and_a_fault_is_told_once() {
        let outage = Outcome::Fault(Fault { cause: Cause::Agent, reason: "429".into() });
        for (outcome, is_repeat, expected) in [
            (Outcome::Failed("exit 1".into()), true, Some((Action::Release, true))),
            (Outcome::Paused("Tabs?".into()), true, Some((Action::Block, false))),
            (Outcome::Interrupted("stopped".into()), false, Some((Action::Release, false))),
            (outage.clone(), false, Some((Action::Release, false))),
            (outage, true, None),
            (Outcome::Lost("closed".into()), false, None),
        ] {
            let handoff = match outcome.leaving(IssueNumber(1), is_repeat) {
                Leaving::HandOff { action, is_attempt, .. } => Some((action, is_attempt)),
                Leaving::Withdraw | Leaving::Nothing => None,
            };
            assert_eq!(handoff, expected, "{outcome:?}");
        }
    }
}
