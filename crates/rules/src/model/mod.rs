//! The things that the rules talk about. Each forge turns its own answers into these.

pub mod event;
mod issue;
pub mod marker;
mod names;
mod tokens;

pub use self::event::{Event, EventKind};
pub use self::issue::*;
pub use self::marker::{Action, ClaimMarker, LeaseState, Mark, Marker, PauseCause, Verdict};
pub use self::names::*;
pub use self::tokens::Tokens;
