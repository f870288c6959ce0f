//! What requests to any forge share: the deadline, retries, redirects, rate limits, paging and ETags.

mod client;
mod credential;
mod paging;
mod transport;

pub use self::client::*;
pub use self::credential::Credential;
pub use self::paging::*;
pub use self::transport::HttpTransport;
