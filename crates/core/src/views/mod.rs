//! Plain data about queues and usage.

pub mod queue;
pub mod usage;
