//! Who does the work on an issue.

pub mod copilot;
pub mod hermes;
