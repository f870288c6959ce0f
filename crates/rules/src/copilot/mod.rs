//! The Copilot pipeline's next step for an issue, up to the gate. `docs/pipeline.md` has the states.

pub mod decide;
pub mod failed_start;
pub mod history;
pub mod linking;
pub mod snapshot;
pub mod step;
pub mod wording;
