//! Who does the work on an issue. A worker uses the engine and the rules, and never another worker.

pub mod copilot;
pub mod hermes;
pub mod runner;
