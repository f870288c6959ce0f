//! The runner: the user's own agents take issues to merged pull requests. `docs/runner.md` is its manual.
//!
//! `supervisor.rs` polls each queue (`poll.rs`, `follow.rs`), and starts a job for whatever takes time:
//!
//! - `claimed.rs` holds a claim while `write.rs` or `review.rs` has an agent work, and then hands the issue off. The work
//!   begins at `start.rs`, and ends in `publish.rs`, or else in `saving.rs`;
//! - `merge.rs` verifies and merges one pull request, and `after_merge.rs` checks the result;
//! - `probe.rs` tries the machine out, and `sweep.rs` deletes merged branches and old workspaces.
//!
//! All of them share one thread. What they remember (`state.rs`) only spares requests and paces retries.

mod after_merge;
mod asking;
mod branch;
mod claim_backup;
mod claimed;
mod day;
mod failed_checks;
mod follow;
mod job;
mod merge;
mod note;
mod observe;
mod poll;
mod probe;
mod publish;
mod pushing;
mod review;
mod saving;
mod start;
mod state;
mod stuck;
mod supervisor;
mod sweep;
mod turn;
mod verify;
mod watch;
mod write;

use std::cell::RefCell;

use rules::model::IssueNumber;
use tokio::sync::Notify;

pub use self::job::origin_of;
use self::state::State;
pub use self::supervisor::Summary;
use crate::env::Env;
use crate::error::Result;
use crate::workshop::Workshop;

pub struct Options<'a> {
    /// The names of the queues to work on. It is asked before each poll, and with none the runner stops.
    pub queues: &'a dyn Fn(&Env<'_>) -> Result<Vec<String>>,
    /// Stop when nothing can move without a person, CI or a rest.
    pub once: bool,
    pub only: Option<IssueNumber>,
    pub is_quiet: bool,
}

pub struct Runner<'a> {
    env: &'a Env<'a>,
    workshop: &'a dyn Workshop,
    options: Options<'a>,
    state: RefCell<State>,
    job_added: Notify,
    job_ended: Notify,
    day_changed: Notify,
}

impl<'a> Runner<'a> {
    pub fn new(env: &'a Env<'a>, workshop: &'a dyn Workshop, options: Options<'a>) -> Self {
        let state = RefCell::new(State::new(env.now()));
        Self {
            env,
            workshop,
            options,
            state,
            job_added: Notify::new(),
            job_ended: Notify::new(),
            day_changed: Notify::new(),
        }
    }

    fn say(&self, line: &str) {
        if !self.options.is_quiet {
            self.env.say(&format!("{} {line}", self.env.now().strftime("%H:%M:%SZ")));
        }
    }
}
