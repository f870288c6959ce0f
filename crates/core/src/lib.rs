//! The logic of hermes-issue-orchestrator. `docs/architecture.md` is the map.
//!
//! Calls go down only: [`api`], then `queue` and `pipeline`, then `usage`, `github` and `store`, then `text`.

#![forbid(unsafe_code)]

pub mod api;
mod app;
pub mod edges;
mod engine;
mod env;
mod forge;
mod lookup;
mod store;
mod views;
mod workers;

pub use forge::http::HttpTransport;
pub use rules::error;
