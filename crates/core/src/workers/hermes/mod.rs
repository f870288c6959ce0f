//! Hermes's own agents as workers.

pub mod claim;
pub mod handoff;
pub mod note;
pub mod progress;
pub mod release;
pub mod sessions;
pub mod unattended;
pub mod wakes;
