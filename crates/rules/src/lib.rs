//! Every decision of hermes-issue-orchestrator, as a pure function of some facts and a time.
//!
//! Nothing here reads a network, a file or a clock. `docs/internals/architecture.md` is the map, and
//! `docs/internals/glossary.md` has the words.

pub mod access;
pub mod billing;
pub mod board;
pub mod budget;
pub mod change;
pub mod conversation;
pub mod copilot;
pub mod day;
pub mod error;
pub mod explanation;
pub mod first_day;
pub mod gate;
pub mod handoff;
pub mod issue_state;
pub mod lease;
pub mod look;
pub mod model;
pub mod news;
pub mod pick;
pub mod progress;
pub mod proof;
pub mod provider;
pub mod report;
pub mod runner;
#[cfg(test)]
mod samples;
pub mod sandbox;
pub mod setback;
pub mod settings;
pub mod text;
pub mod wakes;
pub mod window;
pub mod wording;

// `setup` sets this to a fingerprint of the sources. Naming it makes cargo rebuild this crate where file times would
// not, as in a build folder that several copies of the plugin share.
const _: Option<&str> = option_env!("HERMES_ISSUES_SOURCES");
