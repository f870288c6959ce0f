//! What the plugin can be asked to do, as typed functions. Each connects to the forge, and hands the work to a worker
//! or a view.

pub mod board;
pub mod by_hand;
pub mod config;
pub mod cron;
pub mod doctor;
pub mod guided_setup;
pub mod hooks;
pub mod launch;
pub mod log;
pub mod news;
pub mod report;
pub mod runner;
pub mod schedule;
pub mod setup;
pub mod steer;
#[cfg(test)]
mod tests;
pub mod tick;
pub mod tools;
pub mod views;

pub use crate::engine::Mode;
pub use crate::store::JournalEntry;
pub use crate::views::claims::ClaimView;
pub use crate::views::queue::{Entry, Overview};
pub use crate::views::report::{DailyBudget, Item, Report};
pub use crate::views::usage::{IssueUsage, Usage, summed_by_model};
pub use crate::workers::copilot::{ReviewAction, ReviewRequest};
pub use crate::workers::hermes::{ClaimRequest, Claimed, HandedOff, HandoffRequest, Noted, Whose};
