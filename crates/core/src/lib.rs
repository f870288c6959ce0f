//! The logic of hermes-issue-orchestrator. `docs/architecture.md` is the map.
//!
//! Calls go down only: [`api`], then `queue` and `pipeline`, then `usage`, `github` and `store`, then `text`.

#![forbid(unsafe_code)]

pub mod api;
pub mod edges;
mod env;
pub mod error;
mod github;
mod marker;
mod names;
mod pipeline;
mod queue;
mod settings;
mod store;
mod text;
mod tokens;
mod usage;

pub use github::HttpTransport;
