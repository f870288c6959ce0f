//! The Copilot pipeline: from a labelled issue to a merged pull request. `docs/workers/copilot.md` has the states.
//!
//! No state is stored between ticks. `observe.rs` reads a snapshot from GitHub, the rules map it to a state and at most
//! one step, and `act.rs` takes that step.

mod act;
mod observe;
mod readiness;
mod review;
mod tick;

use rules::copilot::is_in_pipeline;
use rules::model::Issue;
use rules::settings::{Queue, Settings};

pub use self::readiness::Finding;
pub use self::review::{ReviewAction, ReviewRequest, Reviewed};
pub use self::tick::{Handled, Ticked};
use crate::engine::ForgeSession;
use crate::error::{Code, Error, Result};
use crate::forge::CopilotReader;
use crate::lookup::Lookup;

/// One call's reading of one Copilot queue. Only the methods that are given an outbox can write.
pub struct Pipeline<'a> {
    lookup: Lookup<'a>,
    settings: &'a Settings,
    copilot: &'a dyn CopilotReader,
}

impl<'a> Pipeline<'a> {
    pub fn new(session: &'a ForgeSession<'a>, queue: &'a Queue) -> Result<Self> {
        let lookup = session.lookup(queue);
        let Some(copilot) = lookup.forge.copilot() else {
            let problem = format!("the queue {} is set to Copilot, which its forge does not have", lookup.queue.name);
            return Err(Error::new(Code::InvalidSetting, problem).hint("Change the setting `worker`."));
        };
        Ok(Self { lookup, settings: session.settings, copilot })
    }

    pub fn has_issue(&self, issue: &Issue) -> bool {
        is_in_pipeline(self.settings, self.lookup.queue, issue)
    }
}
