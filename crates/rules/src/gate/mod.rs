//! The gate before every merge.

pub mod ci;
pub mod closing;
pub mod hold;
