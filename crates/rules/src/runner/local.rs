//! What only this machine knows about its runner's issues, since the forge does not show it.

use serde::{Deserialize, Serialize};

use crate::gate::{Need, Wait};
use crate::issue_state::{IssueState, PullWait};
use crate::model::{CommitSha, IssueKey, Nonce, PullNumber};
use crate::text;

/// The facts that a view adds to what it reads from the forge.
#[derive(Clone, Debug, Default)]
pub struct LocalFacts {
    /// The claims of a runner that is no longer running. The forge shows them as live until they run out.
    pub abandoned: Vec<Nonce>,
    pub waits: Vec<(IssueKey, LocalWait)>,
}

impl LocalFacts {
    pub fn wait_of(&self, issue: &IssueKey) -> Option<&LocalWait> {
        self.waits.iter().find(|(key, _)| key == issue).map(|(_, wait)| wait)
    }
}

/// Why the runner leaves an issue alone that, on the forge, seems to wait only for a runner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LocalWait {
    BackingOff {
        pull: Option<PullNumber>,
        reason: String,
    },
    /// As [`Need::BranchHistory`], which takes a clone to see.
    BranchHistory {
        pull: PullNumber,
        head: CommitSha,
    },
    /// The base is red, or fails the same check, which the base's log and its commits show.
    RedBase {
        pull: PullNumber,
    },
    /// Another account has opened a pull request from the issue's branch.
    OtherAuthor {
        pull: PullNumber,
    },
}

impl LocalWait {
    /// The part of a state that the runner has found which no view could find by itself.
    pub fn of(state: &IssueState) -> Option<Self> {
        match state {
            IssueState::BackingOff { pull, reason } => {
                Some(Self::BackingOff { pull: *pull, reason: text::summary_line(reason, 300) })
            }
            IssueState::InReview { pull, wait: PullWait::Need { need: Need::BranchHistory(head), .. } } => {
                Some(Self::BranchHistory { pull: *pull, head: head.clone() })
            }
            IssueState::InReview { pull, wait: PullWait::Gate { wait: Wait::RedBase | Wait::FailsOnBase, .. } } => {
                Some(Self::RedBase { pull: *pull })
            }
            IssueState::InReview { pull, wait: PullWait::OtherAuthor } => Some(Self::OtherAuthor { pull: *pull }),
            _ => None,
        }
    }

    /// The state to show. The forge is fresher than the runner's last poll, so any other reason that it gives stands.
    pub fn applied_to(&self, on_forge: IssueState) -> IssueState {
        let waits_for_runner = matches!(
            on_forge,
            IssueState::Ready
                | IssueState::InReview { wait: PullWait::Merge | PullWait::Runner | PullWait::Fix(_), .. }
        );
        let own = self.state();
        // Nothing on an issue points to a pull request that somebody else has opened from its branch.
        let is_unlinked = on_forge.pull().is_none() && matches!(self, Self::OtherAuthor { .. });
        if waits_for_runner && (own.pull() == on_forge.pull() || is_unlinked) { own } else { on_forge }
    }

    fn state(&self) -> IssueState {
        match self.clone() {
            Self::BackingOff { pull, reason } => IssueState::BackingOff { pull, reason },
            Self::BranchHistory { pull, head } => {
                let wait = PullWait::Need { need: Need::BranchHistory(head), checks: Vec::new() };
                IssueState::InReview { pull, wait }
            }
            Self::RedBase { pull } => {
                IssueState::InReview { pull, wait: PullWait::Gate { wait: Wait::RedBase, checks: Vec::new() } }
            }
            Self::OtherAuthor { pull } => IssueState::InReview { pull, wait: PullWait::OtherAuthor },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::head;

    #[test]
    fn a_local_wait_replaces_only_a_wait_for_the_runner() {
        let in_review = |pull, wait| IssueState::InReview { pull: PullNumber(pull), wait };
        let backing_off =
            |pull: Option<u32>| IssueState::BackingOff { pull: pull.map(PullNumber), reason: "502".into() };
        let history = in_review(2, PullWait::Need { need: Need::BranchHistory(head()), checks: Vec::new() });
        for (runner_found, on_forge, is_replaced) in [
            (backing_off(None), IssueState::Ready, true),
            (backing_off(None), IssueState::Abandoned, false),
            (backing_off(None), in_review(2, PullWait::Merge), false),
            (backing_off(Some(2)), in_review(2, PullWait::Merge), true),
            (backing_off(Some(2)), in_review(2, PullWait::Person), false),
            (backing_off(Some(2)), IssueState::Ready, false),
            (history.clone(), in_review(2, PullWait::Merge), true),
            (history, in_review(3, PullWait::Merge), false),
            (in_review(2, PullWait::OtherAuthor), IssueState::Ready, true),
        ] {
            let shown = LocalWait::of(&runner_found).unwrap().applied_to(on_forge.clone());
            assert_eq!(&shown, if is_replaced { &runner_found } else { &on_forge }, "{runner_found:?} {on_forge:?}");
        }
        assert_eq!(LocalWait::of(&in_review(2, PullWait::Merge)), None);
    }
}
