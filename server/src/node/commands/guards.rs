//! The checks and the steps that the commands on peers share.

use crate::node::{cluster::Cluster, membership::change_members, parts::Parts};
use russet_commands::{
    Error, Outcome,
    args::{Args, excerpt, text},
    error, fail, require,
    table::bad_subcommand,
};
use russet_protocol::CommandError;
use russet_quorum::cluster::{Membership, Record};

/// The reply to one of Russet's own commands that cannot be read.
pub fn unreadable(args: &Args, fault: CommandError) -> Error {
    if fault == CommandError::Subcommand { bad_subcommand(args) } else { Error::new(fault) }
}

pub fn cluster<'a>(cx: &'a Parts) -> Outcome<&'a Cluster> {
    match &cx.node.cluster {
        Some(cluster) if cx.core.settings.cluster_enabled => Ok(cluster),
        _ => fail!("ERR This instance has cluster support disabled"),
    }
}

pub fn unmanaged<'a>(cx: &'a Parts) -> Outcome<&'a Cluster> {
    require!(
        !cx.core.settings.is_managed(),
        "ERR The operator shapes a managed cluster; change its RedisCluster instead"
    );
    cluster(cx)
}

pub fn managed<'a>(cx: &'a Parts) -> Outcome<&'a Cluster> {
    check_not_loading(cx)?;
    match &cx.node.cluster {
        Some(cluster) if cx.core.settings.is_managed() => Ok(cluster),
        _ => fail!("ERR This node is not managed: it has no deployment-id"),
    }
}

fn check_not_loading(cx: &Parts) -> Outcome {
    require!(!cx.persistence.is_loading(), "LOADING Redis is loading the dataset in memory");
    Ok(())
}

pub fn node<'a>(cluster: &'a Cluster, id: &[u8]) -> Outcome<&'a Record> {
    cluster.members.record(&text(id)).ok_or_else(|| error!("ERR Unknown node {}", excerpt(id)))
}

/// Changes the membership and stores it.
pub fn store(cx: &mut Parts, change: impl FnOnce(&mut Membership)) -> Outcome {
    check_not_loading(cx)?;
    change_members(cx, change);
    let fault = cx.node.cluster.as_ref().and_then(Cluster::fault);
    fault.map_or(Ok(()), |fault| fail!("ERR The change takes effect once it is stored: {fault}"))
}

/// [`store`], and replies.
pub fn change(cx: &mut Parts, change: impl FnOnce(&mut Membership)) -> Outcome {
    store(cx, change).map(|()| cx.core.reply.ok())
}
