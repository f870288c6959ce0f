//! The runner: the user's own agents take issues to merged pull requests. `docs/guide/issue-to-merge.md` is its manual.
//!
//! The scheduler in `rules::runner::scheduler` decides what starts when. `supervisor.rs` polls each queue when it says
//! so (`poll.rs`, `inbox.rs`, `follow.rs`), and a poll starts a job for whatever takes time:
//!
//! - `claimed.rs` holds a claim while `write.rs` or `review.rs` has an agent work, and then hands the issue off. The
//!   work begins at `start.rs`, and ends in `publish.rs`, or else in `saving.rs`.
//!   `listening.rs` reads what people say meanwhile, and `handouts.rs` fetches what their words point to.
//!   `fallback.rs` chooses the agent, and `agent.rs` runs it.
//!   `evidence.rs` runs the tests against the change, and `revert.rs` undoes a merge;
//! - `verify.rs` runs the project's commands for any job, in workspaces that `warm.rs` starts from the base's build;
//! - `merge.rs` verifies and merges one pull request, and `after_merge.rs` checks the result;
//! - `probe.rs` checks that the machine works, `watch.rs` that the base is green, and `red_base.rs` acts if it is not;
//! - `sweep.rs` deletes merged branches and old workspaces.
//!
//! All of them share one thread. A job cannot reach the scheduler: it returns a result, which `dispatch.rs` passes on.

mod after_merge;
mod agent;
mod asking;
mod base_log;
mod branch;
mod claim_backup;
mod claimed;
mod dispatch;
mod evidence;
mod failed_checks;
mod fallback;
mod follow;
mod git;
mod handouts;
mod inbox;
mod job;
mod listening;
mod machine;
mod merge;
mod merge_lock;
mod merge_queue;
mod note;
mod observe;
mod poll;
mod probe;
mod process;
mod publish;
mod pushing;
mod red_base;
mod rejected;
mod repo_rules;
mod revert;
mod review;
mod saving;
mod scheduling;
mod start;
mod stop;
mod stuck;
mod supervisor;
mod sweep;
mod verify;
mod warm;
mod watch;
mod write;

pub use self::fallback::{forget_outages, outages};
pub use self::git::origin_of;
pub use self::repo_rules::RulesCheck;
pub use self::supervisor::{Options, Summary, run};
