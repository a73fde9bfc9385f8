//! Whether a request may run on this node, and where it belongs if not.

use super::state::Cluster;
use crate::{
    core::Core,
    session::clients::{Client, State},
};
use russet_commands::{
    Error, Outcome,
    args::{Args, borrowed},
    error, fail, require,
    table::{Flags, Row},
};
use russet_quorum::cluster::{Mark, Record};
use russet_resp::key_slot;
use smallvec::SmallVec;

const DOWN: Error = Error::fixed("CLUSTERDOWN The cluster is down");
const SPLIT: Error = Error::fixed("TRYAGAIN Multiple keys request during rehashing of slot");

/// One client's view of the cluster.
pub struct Router<'a> {
    pub cluster: &'a Cluster,
    pub core: &'a Core,
    pub client: &'a Client,
    pub lacks_lease: bool,
}

#[derive(PartialEq, Eq)]
pub enum Route {
    Here,
    /// An election or a change of owner is about to end.
    Wait,
}

/// Why a request cannot run now, and whether that may soon pass.
struct Obstacle(Error, bool);

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        Self(error, false)
    }
}

type Keys<'a> = SmallVec<[&'a [u8]; 8]>;

fn keys_of<'a>(row: &Row, args: &Args<'a>) -> impl Iterator<Item = &'a [u8]> {
    row.find_keys(args).into_iter().map(|(index, _)| args[index])
}

fn slot_of(keys: &Keys) -> Outcome<Option<u16>> {
    let mut slots = keys.iter().map(|key| key_slot(key));
    let first = slots.next();
    require!(slots.all(|slot| Some(slot) == first), "CROSSSLOT Keys in request don't hash to the same slot");
    Ok(first)
}

pub fn redirect(client: &Client, kind: &str, slot: u16, node: &Record) -> Error {
    error!("{kind} {slot} {}:{}", node.contact.client_host(), node.contact.client_port(client.uses_tls()))
}

impl Router<'_> {
    #[inline]
    pub fn route(&self, row: &Row, args: &Args, flags: Flags) -> Outcome<Route> {
        let Err(Obstacle(error, may_pass)) = self.check(row, args, flags) else { return Ok(Route::Here) };
        let Cluster { members, routes, .. } = self.cluster;
        let may_pass = may_pass && (members.me.is_primary() || routes.is_down());
        if !may_pass || self.cluster.fault().is_some() || routes.is_past_grace(self.core.clock.millis()) {
            return Err(error);
        }
        Ok(Route::Wait)
    }

    pub fn lease_error(&self) -> Error {
        match self.cluster.fault() {
            Some(fault) => error!("MISCONF This node takes no writes: {fault}"),
            None if self.core.settings.cluster_enabled => DOWN,
            None => Error::fixed("NOREPLICAS This primary is cut off from the majority of its deployment"),
        }
    }

    #[inline]
    fn check(&self, row: &Row, args: &Args, flags: Flags) -> Result<(), Obstacle> {
        let routes = &self.cluster.routes;
        if self.core.settings.cluster_enabled {
            let mut keys: Keys = keys_of(row, args).collect();
            if let Some(transaction) = &self.client.transaction
                && row.name == "exec"
            {
                for (row, args) in &transaction.commands {
                    keys.extend(keys_of(row, &borrowed(args)));
                }
            }
            match slot_of(&keys)? {
                Some(slot) if routes.plain.contains(slot) && !self.lacks_lease => return Ok(()),
                Some(slot) => return self.route_slot(slot, row, &keys, flags),
                None => {}
            }
        }
        if !self.lacks_lease {
            return Ok(());
        }
        // A script may turn out only to read, so it waits and is then let in.
        let script_waits =
            flags.contains(Flags::MAY_REPLICATE | Flags::SCRIPTING) && !routes.is_past_grace(self.core.clock.millis());
        // Another primary may have taken writes that a read here would miss.
        let may_be_stale =
            self.core.committed.holds_replies() && !self.core.settings.reads_when_down && flags.may_read();
        if flags.contains(Flags::WRITE) || script_waits || may_be_stale {
            return Err(Obstacle(self.lease_error(), true));
        }
        Ok(())
    }

    #[cold]
    fn route_slot(&self, slot: u16, row: &Row, keys: &Keys, flags: Flags) -> Result<(), Obstacle> {
        let Cluster { members, routes, .. } = self.cluster;
        let owner = members.owner_of(slot).ok_or(Error::fixed("CLUSTERDOWN Hash slot not served"))?;
        let is_channel = flags.contains(Flags::PUBSUB);
        let reads = !flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE);
        let tolerates_down = is_channel || (reads && self.core.settings.reads_when_down);
        if routes.is_down() && !tolerates_down {
            return Err(Obstacle(DOWN, routes.is_covered));
        }
        let is_asked = self.client.is(State::ASKING) || flags.contains(Flags::ASKING) || row.name == "migrate";
        let mark = if is_channel { None } else { members.me.mark(slot) };
        let is_import = owner.id != members.me.id && is_asked && matches!(mark, Some(Mark::Importing(_)));
        if owner.id != members.me.id && !is_import {
            let replica_serves = is_channel || (self.client.is(State::READ_ONLY) && !flags.contains(Flags::WRITE));
            let is_served = routes.shard().contains(slot) && replica_serves;
            return if is_served { Ok(()) } else { Err(redirect(self.client, "MOVED", slot, owner).into()) };
        }
        if self.lacks_lease && !tolerates_down {
            return Err(Obstacle(self.lease_error(), true));
        }
        let missing = || keys.iter().filter(|key| self.core.db.peek(key).is_none()).count();
        match mark {
            _ if row.name == "migrate" && mark.is_some() => Ok(()),
            _ if is_import && keys.iter().any(|key| *key != keys[0]) && missing() > 0 => Err(SPLIT.into()),
            _ if is_import => Ok(()),
            _ if !routes.open.contains(slot) => {
                Err(Obstacle(error!("TRYAGAIN Slot {slot} is changing its owner"), true))
            }
            Some(Mark::Migrating(shard)) => match (missing(), members.leader_of(shard)) {
                (0, _) | (_, None) => Ok(()),
                (count, Some(target)) if count == keys.len() => Err(redirect(self.client, "ASK", slot, target).into()),
                _ => Err(SPLIT.into()),
            },
            _ => Ok(()),
        }
    }

    /// For a key that a script names only as it runs.
    pub fn check_script_slot(&self, slot: u16, flags: Flags, is_replica: bool) -> Outcome {
        let Cluster { members, routes, .. } = self.cluster;
        let is_import = self.client.is(State::ASKING) && matches!(members.me.mark(slot), Some(Mark::Importing(_)));
        let is_replica_read = self.client.is(State::READ_ONLY) && !flags.contains(Flags::WRITE);
        let replica_serves = is_replica && (flags.contains(Flags::PUBSUB) || is_replica_read);
        if routes.open.contains(slot) || is_import || (replica_serves && routes.shard().contains(slot)) {
            return Ok(());
        }
        fail!("ERR Script attempted to access a non local key in a cluster node")
    }
}
