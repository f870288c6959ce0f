//! Plain data for a terminal or a chat. A view reads the forge and the database, and changes neither.

pub mod board;
pub mod claims;
mod closing;
pub mod fleet;
pub mod history;
pub mod issue;
pub mod known;
pub mod memory;
pub mod queue;
pub mod report;
pub mod state;
pub mod usage;
