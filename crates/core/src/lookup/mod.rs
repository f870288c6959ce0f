//! Reads that workers and views share. Each fetches the facts that a rule needs, and asks the rule. Nothing here can
//! write to a forge.

mod backlog;
mod base;
pub mod bills;
mod brief;
mod conversation;
mod discussion;
mod head;
mod refusals;
mod runners_pull;
mod skip_memory;
mod trust;
mod vetting;

use rules::model::{IssueKey, IssueNumber, PullKey, PullNumber};
use rules::settings::Queue;

pub use self::backlog::Backlog;
pub use self::discussion::{read_discussion, read_thread};
pub use self::skip_memory::SkipMemory;
use crate::env::Env;
use crate::forge::Forge;

/// One call's reading of one queue.
#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    pub env: &'a Env<'a>,
    pub forge: &'a dyn Forge,
    pub queue: &'a Queue,
}

impl Lookup<'_> {
    pub fn key(&self, number: IssueNumber) -> IssueKey {
        self.queue.repo.issue(number)
    }

    pub fn pull_key(&self, number: PullNumber) -> PullKey {
        self.queue.repo.pull(number)
    }
}
