//! What every worker needs in order to change things: locks, the outbox, claims, the ledger and merging.
//!
//! Each part asks the rules, and then reads or writes. `docs/internals/protocol.md` explains the order of the writes.

mod acquire;
pub mod budget;
mod claims;
mod courier;
pub mod day;
mod fence;
pub mod handoff_draft;
pub mod holding;
mod in_review;
mod late_bill;
mod leave;
pub mod ledger;
mod lock;
pub mod merging;
mod news;
mod outbox;
mod picker;
mod progress;
mod release;
mod session;
mod setbacks;
pub mod steering;

pub use self::acquire::Acquired;
pub use self::claims::WRITE_WINDOW;
pub use self::claims::{Claims, RELEASE};
pub use self::courier::{Courier, Sent};
pub use self::lock::{IssueLock, LOCK_PATIENCE};
pub use self::outbox::Outbox;
pub use self::picker::{Pick, PickFor, Picker};
pub use self::release::Released;
pub use self::session::ForgeSession;
pub use self::setbacks::set_aside;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Act,
    /// Only say what would be done.
    DryRun,
}
