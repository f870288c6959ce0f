//! Reads of the forge that several parts need.

pub mod brief;
pub mod discussion;
pub mod refusals;
pub mod skip_memory;
pub mod trust;
