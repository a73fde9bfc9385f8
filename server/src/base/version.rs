//! What the server says that it is.

/// The version of Redis whose behaviour clients may expect.
pub const REDIS_VERSION: &str = "8.8.0";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
