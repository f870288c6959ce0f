//! Stand-ins for GitHub and for a language model, for tests, the demo and benchmarks. None of this ships.
//!
//! There are three layers: the [`World`] with its verbs, GitHub's API over it ([`World::handle`]), and a [`Server`]
//! on loopback. The API keeps GitHub's awkward habits, and `cargo xtask contract` holds it to GitHub's schemas.

mod api;
mod control;
mod copilot;
mod faults;
mod model;
mod pulls;
mod server;
mod world;

pub use api::{Logged, Reply, Request, Response};
pub use copilot::{Attempt, Fix};
pub use faults::{Effect, Fault};
pub use pulls::{ACTIONS, Check, Ci, Link, Pull, Review, Run, Thread};
pub use server::Server;
pub use world::{BOT, COPILOT, Comment, Issue, OWNER, REPO, REVIEWER, Repo, World, token_of};
