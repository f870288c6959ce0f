//! The things that the rules talk about. Each forge turns its own answers into these.

pub mod marker;
mod names;
mod tokens;

pub use self::marker::{Action, ClaimMarker, LeaseState, Mark, Marker, PauseCause, Verdict};
pub use self::names::*;
pub use self::tokens::Tokens;
