//! Which issue is next, whose words count, and what a model is told.

pub mod brief_order;
pub mod eligibility;
