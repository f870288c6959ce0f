//! Who holds an issue. `docs/protocol.md` explains these rules.

pub mod discussion;
pub mod election;
pub mod renewal;
pub mod standing;
