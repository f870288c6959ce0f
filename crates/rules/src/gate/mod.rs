//! The gate before every merge.

pub mod closing;
