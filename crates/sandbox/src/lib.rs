//! Stand-ins for GitHub and for a language model, for tests, the demo and benchmarks. None of this ships.
//!
//! There are three layers: the [`World`] with its verbs, GitHub's API over it ([`World::handle`]), and a [`Server`]
//! on loopback. The API keeps GitHub's awkward habits, and `cargo xtask contract` holds it to GitHub's schemas.
//!
//! There is no stand-in for Gitea. A [`Site`] lets one test act on this GitHub and on a real Gitea.

mod api;
mod control;
mod copilot;
mod faults;
mod git;
mod merge_queue;
mod model;
mod model_apis;
mod pulls;
mod recording;
mod server;
mod site;
mod world;

pub use api::{Logged, Reply, Request, Response};
pub use copilot::{Attempt, Fix};
pub use faults::{Effect, Fault};
pub use git::{Conflict, Git, GitCommit, MergeMethod, OnDisk};
pub use merge_queue::QueuePlace;
pub use pulls::{ACTIONS, Check, Ci, Link, Pull, Review, Run, Thread};
pub use recording::record_gitea;
pub use server::Server;
pub use site::{BranchRule, GiteaSite, SandboxSite, Seen, Site};
pub use world::{
    APP, APP_ID, BOT, COPILOT, Comment, Event, Issue, OWNER, REPO, REVIEWER, Repo, World, fine_grained_token_of,
    token_of,
};
