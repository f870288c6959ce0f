//! Everything in hermes-issue-orchestrator that touches the world. The decisions are in the crate `rules`.
//!
//! `docs/internals/architecture.md` is the map. Calls go down only, and the test `layers` holds that.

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
#[cfg(not(feature = "simulation"))]
mod workshop;
#[cfg(feature = "simulation")]
pub mod workshop;

pub use forge::http::HttpTransport;
pub use rules::error;
