//! A typed client for the parts of GitHub that we use. [`client`] has what every request shares; the other modules
//! are endpoints.

mod checks;
pub mod failure;
mod graphql;
mod issues;
mod lenient;
mod pull_wire;
mod pulls;
mod wire;
pub mod writers;

pub use self::pulls::Assignment;
