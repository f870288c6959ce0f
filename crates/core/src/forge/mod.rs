//! Where issues live.

pub mod github;
pub mod http;
