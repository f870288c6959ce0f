//! Hermes's own agents as workers.

pub mod claim;
pub mod handoff;
pub mod note;
pub mod notices;
pub mod progress;
pub mod release;
pub mod sessions;
pub mod turns;
pub mod unattended;
pub mod wakes;
