//! Clients and what belongs to them: users, waits, Pub/Sub, tracking, transactions and scripts.
//! It knows nothing of files, replicas' links or peers, and reaches the commands only through a [`Host`].

mod access;
pub mod acl;
mod blocking;
mod changes;
mod channels;
pub mod clients;
pub mod commands;
mod host;
mod hot_keys;
mod libraries;
mod lua;
mod monitors;
mod pause;
mod ready_keys;
mod requests;
mod script_calls;
mod script_runner;
mod scripts;
mod secrets;
mod sessions;
mod slow_log;
pub mod spec_fields;
mod tracking;
mod watches;

pub use host::{Handler, Host, HostHandler, as_client};
pub use hot_keys::{HotKeys, Ranking};
pub use libraries::{Library, library_name};
pub use ready_keys::serve_ready_keys;
pub use requests::take_input;
pub use script_runner::load_library;
pub use sessions::Sessions;
