//! An issue of a Copilot queue, at the stages that it goes through.

use super::*;
use crate::copilot::{self, CopilotPull, IssueHistory, Snapshot, State, Step, Work};

pub const BLAMES_RULESET: &str = "I was unable to start working because of a ruleset.";
pub const LACKS_CREDITS: &str = "I was unable to start working: there are no AI Credits left.";

pub fn copilot_assigned(second: i64) -> Event {
    event(second, "me", EventKind::Assigned(actor("copilot")))
}

pub fn issue_history(timeline: &[Event]) -> IssueHistory {
    IssueHistory::read(timeline, &me(), &queue())
}

/// Assigned at second 0, with no pull request ten minutes later.
pub fn assigned() -> Snapshot {
    Snapshot {
        now: at(10 * MINUTE),
        me: me(),
        issue: full(changed(issue(), |issue| issue.assign("copilot"))),
        history: issue_history(&[copilot_assigned(0)]),
        pulls: Vec::new(),
        links_incomplete: false,
        stray: None,
        head: None,
        issue_lacks_approval: false,
    }
}

/// With a pull request that is ready to merge.
pub fn finished() -> Snapshot {
    changed(assigned(), Snapshot::finish)
}

impl Snapshot {
    /// Adds a pull request of this attempt. Copilot's one session on it stands at `work`.
    pub(crate) fn add_pull(&mut self, number: u32, work: EventKind) -> &mut CopilotPull {
        let timeline = [event(0, "copilot", work)];
        self.pulls.push(CopilotPull::read(pull_summary(number, 0), pull().as_issue, &timeline, &self.history, &me()));
        self.pulls.last_mut().unwrap()
    }

    pub(crate) fn finish(&mut self) {
        self.add_pull(PR.0, EventKind::CopilotFinished).facts = pull();
        self.head = Some(clean_head());
    }

    /// Copilot's latest session on the first pull request.
    pub(crate) fn set_work(&mut self, work: Work) {
        self.pulls[0].work.latest = work;
    }

    /// Under the default settings.
    pub(crate) fn next(&self) -> Next {
        let decision = copilot::decide(self, &queue());
        (decision.state, decision.step)
    }
}

pub type Next = (State, Option<Step>);

pub fn pauses(cause: PauseCause) -> Next {
    (State::Paused, Some(Step::Pause(cause)))
}

pub fn needs(task: impl Into<copilot::PersonsTask>) -> Next {
    (State::NeedsHuman, Some(Step::Ask(task.into())))
}
