//! What the server says that it is.

/// The version of Redis whose behaviour clients may expect.
pub const REDIS_VERSION: &str = "8.8.0";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The modules whose commands are built in. Clients look for these names before they use JSON or Bloom filters.
pub const MODULES: [&str; 2] = ["ReJSON", "bf"];
pub const MODULE_VERSION: i64 = 80_800;
