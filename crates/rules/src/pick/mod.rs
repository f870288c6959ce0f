//! Which issue is next, whose words count, and what a model is told.

pub mod attempts;
pub mod brief;
pub mod brief_order;
pub mod eligibility;
pub mod failure;
pub mod in_review;
pub mod memory;
pub mod skip;
pub mod spread;
pub mod trust;
pub mod unpausing;
