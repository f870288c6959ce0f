//! What the last release wrote, held against this code. `cargo xtask fixtures` has it write `fixtures/` again.
#![cfg(unix)]

mod answers;
mod comparison;
mod database;
#[allow(dead_code, reason = "the scenarios use the rest")]
#[path = "../scenarios/harness.rs"]
mod harness;
mod markers;
#[allow(dead_code, reason = "the runner's tests use the rest")]
#[path = "../runner/rig.rs"]
mod rig;
mod runner_stories;
mod session_stories;
#[allow(dead_code, reason = "the tests of 1.0 use the rest")]
#[path = "../scenarios/release_1_0/stories.rs"]
mod stories_of_1_0;
mod under_way;
