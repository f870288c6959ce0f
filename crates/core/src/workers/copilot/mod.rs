//! The Copilot pipeline: from a labelled issue to a merged pull request. `docs/pipeline.md` has the states.
//!
//! Nothing is stored between ticks. [`observe`] reads a [`snapshot`] from GitHub, [`decide`] maps it to a state and at
//! most one step, and [`act`] takes that step. A wrong merge is the worst outcome, so whatever is unknown means wait.

mod act;
mod diff;
mod observe;
mod readiness;
mod review;
mod tick;

use rules::settings::Queue;

pub use self::readiness::Finding;
pub use self::review::{ReviewAction, ReviewRequest};
pub use self::tick::{Line, Mode};
use crate::engine::Worker;

/// One call's access to one Copilot queue.
pub struct Pipeline<'a> {
    pub worker: &'a Worker<'a>,
    pub queue: &'a Queue,
}
