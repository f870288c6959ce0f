//! What keeps a job from starting, and the words for it.

use crate::budget::Limit;
use crate::explanation::Explanation;
use crate::runner::rest::Fault;
use crate::{day, text};

/// Why the scheduler does not start a job now.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// The queue rests after this fault.
    Resting(Fault),
    /// The queue has a daily budget, and the last poll could not read how much of it is used.
    DayUnknown,
    DailyBudget(Limit),
    /// The machine has not passed its probe yet.
    NotProbed,
    /// As many pull requests as `max_open_prs` allows are open or being written.
    OpenPulls {
        limit: usize,
    },
    /// As many agents as `max_agents` allows are at work.
    AgentsBusy {
        limit: usize,
    },
    /// This runner is merging in the same repository, or another runner has just had the merge lock.
    OtherMerge,
    /// A probe or a sweep is under way in the same repository, whose mirror and leftovers its queues share.
    OtherChore,
    /// No runner is running on this machine. Only a view finds this.
    NoRunner,
}

impl Obstacle {
    pub fn explanation(&self) -> Explanation {
        match self {
            Self::Resting(fault) => Explanation::new(format!("it rests: {}", fault.reason)),
            Self::DayUnknown => Explanation::new("the day's total cannot be read, so the daily budget may be used up"),
            Self::DailyBudget(limit) => Explanation::with_fix(day::used_up(*limit), "Wait, or raise that budget."),
            Self::NotProbed => Explanation::new("the runner is still checking this machine and the repository"),
            Self::OpenPulls { limit } => Explanation::with_fix(
                format!(
                    "it has reached `max_open_prs`, with {} open or being written",
                    text::count(*limit, "pull request")
                ),
                "Merge or close one, or raise that setting.",
            ),
            Self::AgentsBusy { limit } => Explanation::with_fix(
                format!("it has reached `max_agents`, with {} at work", text::count(*limit, "agent")),
                "Wait, or raise that setting.",
            ),
            Self::OtherMerge => Explanation::new("another merge into the repository is under way"),
            Self::OtherChore => Explanation::new("the runner is busy with the repository's mirror"),
            Self::NoRunner => {
                Explanation::with_fix("no runner is running on this machine", "`hermes issues run` starts one.")
            }
        }
    }
}
