//! The logic of hermes-issue-orchestrator. `docs/architecture.md` is the map.
//!
//! Calls go down only: [`api`], then `queue` and `pipeline`, then `usage`, `github` and `store`, then `text`.

#![forbid(unsafe_code)]

pub mod api;
pub mod edges;
mod env;
mod forge;
mod pipeline;
mod queue;
mod store;
mod usage;

pub use forge::http::HttpTransport;
pub use rules::error;
