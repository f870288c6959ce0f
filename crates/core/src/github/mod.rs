//! A typed client for the parts of GitHub that we use. [`client`] has what every request shares; the other modules
//! are endpoints.

mod checks;
mod client;
mod credential;
mod failure;
mod graphql;
mod http;
mod issues;
mod lenient;
mod paging;
mod pull_wire;
mod pulls;
mod wire;
mod writers;

pub use self::client::{GitHub, Patience};
pub use self::http::HttpTransport;
pub use self::paging::Cursor;

pub use self::pulls::Assignment;
