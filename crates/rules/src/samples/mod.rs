//! Plain examples for the table tests. A row changes only what it is about.
//!
//! The repository is `acme/widgets`, the issue is #1 and its pull request is #9. The token's user is `me`, and `ann` is
//! another person. Unless a sample is given a time, it happened at second 0.

mod conversations;
mod copilot;
mod issues;
mod pulls;
mod sessions;

use jiff::Timestamp;
pub use serde_json::json;

pub use self::conversations::*;
pub use self::copilot::*;
pub use self::issues::*;
pub use self::pulls::*;
pub use self::sessions::*;
pub use crate::model::*;
use crate::settings::{Queue, Settings};

pub const MINUTE: i64 = 60;
pub const HOUR: i64 = 60 * MINUTE;
/// The default of `timeout_minutes`.
pub const TIMEOUT: i64 = 90 * MINUTE;
/// The default of `paused_label`.
pub const PAUSED: &str = "status: pipeline-paused";
/// The default of `ruleset_label`.
pub const RULESET: &str = "status: ruleset-blocked";

/// A row's name, its change to the base case, and the expected result.
pub type Row<Case, Expected> = (&'static str, fn(&mut Case), Expected);

pub fn changed<T>(mut base: T, change: impl FnOnce(&mut T)) -> T {
    change(&mut base);
    base
}

/// Second 0 is long after 1970, which the rules take for "never".
pub fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + seconds).unwrap()
}

pub fn repo() -> Repo {
    Repo::new("acme/widgets")
}

pub fn key(number: u32) -> IssueKey {
    repo().issue(IssueNumber(number))
}

pub fn me() -> Login {
    Login::new("me")
}

pub fn settings(mut raw: serde_json::Value) -> Settings {
    raw["repo"] = json!(repo());
    Settings::parse(&raw).unwrap()
}

/// Takes issues with the label `agent`. All else is the default.
pub fn queue() -> Queue {
    settings(json!({"queue_label": "agent"})).queues.remove(0)
}
