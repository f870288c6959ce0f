//! What requests to any forge share: the deadline, retries, redirects and rate limits.
mod app;
mod app_key;
mod client;
mod credential;
mod identity;
mod shared_writes;
mod transport;

pub use self::client::*;
pub use self::credential::Credential;
pub use self::transport::HttpTransport;
