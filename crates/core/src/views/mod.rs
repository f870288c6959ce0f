//! Plain data for a terminal or a chat. A view reads the forge and the database, and changes neither.

pub mod claims;
pub mod fleet;
pub mod queue;
pub mod report;
mod standing;
pub mod usage;
