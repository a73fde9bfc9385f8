//! The command table. Dispatch, COMMAND, ACLs, cluster routing and the manual's list of commands all read it.

mod declare;
mod find_keys;
mod flags;
pub mod keys;
mod lookup;

pub(crate) use declare::commands;
pub use declare::{Command, Family, Signature};
pub use flags::{CATEGORIES, Flags};
pub use lookup::{Row, Table, bad_subcommand, unknown_command};
