//! The commands on a node's role, its files and its peers.

mod cluster;
mod cluster_scan;
mod databases;
mod durability;
mod failover;
mod guards;
mod managed;
mod moment;
mod moves;
mod publish;
mod replay;
mod replication;
mod saving;
mod sentinel;
mod shutdown;
mod slots;
mod topology;

pub use guards::unreadable;

use super::parts::{Handler, HostHandler};
use russet_commands::table::Family;

pub const FAMILIES: &[Family<Handler>] = &[
    ("cluster", cluster::COMMANDS),
    ("cluster", cluster_scan::COMMANDS),
    ("cluster", managed::COMMANDS),
    ("cluster", moves::COMMANDS),
    ("cluster", slots::COMMANDS),
    ("cluster", topology::COMMANDS),
    ("pubsub", publish::COMMANDS),
    ("sentinel", sentinel::COMMANDS),
    ("server", databases::COMMANDS),
    ("server", durability::COMMANDS),
    ("server", failover::COMMANDS),
    ("server", moment::COMMANDS),
    ("server", replication::COMMANDS),
    ("server", saving::COMMANDS),
];

pub const HOST_FAMILIES: &[Family<HostHandler>] = &[("server", replay::COMMANDS), ("server", shutdown::COMMANDS)];
