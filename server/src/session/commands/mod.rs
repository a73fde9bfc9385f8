//! The commands on users, scripts, transactions and subscriptions.

mod acl;
mod connection;
mod eval;
mod functions;
mod pubsub;
mod transactions;

use super::host::{Handler, HostHandler};
use russet_commands::table::Family;

pub const FAMILIES: &[Family<Handler>] =
    &[("connection", connection::COMMANDS), ("pubsub", pubsub::COMMANDS), ("server", acl::COMMANDS)];

pub const HOST_FAMILIES: &[Family<HostHandler>] =
    &[("scripting", eval::COMMANDS), ("scripting", functions::COMMANDS), ("transactions", transactions::COMMANDS)];
