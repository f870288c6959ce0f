//! The things that the rules talk about. Each forge turns its own answers into these.

mod account;
mod caller;
mod checks;
mod claim;
pub mod event;
mod forge;
mod issue;
pub mod marker;
mod money;
mod names;
mod pull;
mod repo_rules;
mod session;
mod tokens;
mod write;

pub use self::account::*;
pub use self::caller::*;
pub use self::checks::*;
pub use self::claim::*;
pub use self::event::{Event, EventKind};
pub use self::forge::{APP_KEY_VARIABLE, ForgeKind};
pub use self::issue::*;
pub use self::marker::{
    Action, Checkpoint, ClaimMarker, Fingerprints, LeaseState, Mark, Marker, Opened, PauseCause, Resumption,
    RoundRecord, Verdict, WaitsFor,
};
pub use self::money::{Amount, Bill, BillsByModel, Money, ShownBill};
pub use self::names::*;
pub use self::pull::*;
pub use self::repo_rules::*;
pub use self::session::*;
pub use self::tokens::Tokens;
pub use self::write::*;
