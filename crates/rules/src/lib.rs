//! Every decision of hermes-issue-orchestrator, as a pure function of some facts and a time.
//!
//! Nothing here reads a network, a file or a clock. `docs/architecture.md` is the map, and `docs/glossary.md` has the
//! words.

pub mod error;
pub mod gate;
pub mod model;
pub mod settings;
pub mod text;
