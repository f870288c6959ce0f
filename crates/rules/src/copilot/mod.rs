//! The Copilot pipeline's next step for an issue, up to the gate. `docs/workers/copilot.md` has the states.

mod decide;
pub mod failed_start;
mod finished;
mod history;
pub mod linking;
mod persons_task;
mod room;
mod snapshot;
mod step;
pub mod wording;
mod work;

pub use self::decide::decide;
pub use self::history::IssueHistory;
pub use self::persons_task::PersonsTask;
pub use self::room::{Room, is_in_pipeline, is_owed_wrap_up};
pub use self::snapshot::{CopilotPull, Snapshot, Stray};
pub use self::step::{Decision, Obstacle, State, Step};
pub use self::work::{Work, WorkHistory};
