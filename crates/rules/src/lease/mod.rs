//! Who holds an issue. `docs/internals/protocol.md` explains these rules.

pub mod bills;
pub mod discussion;
pub mod election;
pub mod late_marks;
pub mod models;
pub mod renewal;
pub mod standing;
