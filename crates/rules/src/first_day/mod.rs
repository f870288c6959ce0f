//! What `hermes issues setup` proposes to a new user of the runner.

pub mod ci;
pub mod commands;
