//! Whether a request may run on this node, and where it belongs if not.

use super::Cluster;
use crate::{
    args::{Args, borrowed},
    clients::{Blocked, State, Wait},
    engine::Engine,
    error::{Error, Outcome, error, fail, require},
    messaging::Scope,
    settings::Settings,
    table::{Flags, Row},
};
use russet_quorum::cluster::{Mark, Membership, Record};
use russet_resp::{SLOT_COUNT, SlotSet, key_slot};
use smallvec::SmallVec;

/// Elections and changes of owner take milliseconds, so requests wait this long for one before they get an error.
const GRACE_MILLIS: u64 = 2000;
const DOWN: Error = Error::fixed("CLUSTERDOWN The cluster is down");
const SPLIT: Error = Error::fixed("TRYAGAIN Multiple keys request during rehashing of slot");

/// What requests need of the membership, in the form that is quickest to check.
#[derive(Default)]
pub struct Routes {
    /// The slots that this primary serves with no further question, until `lease`.
    plain: SlotSet,
    open: SlotSet,
    pub lease: u64,
    /// The slots of this node's shard.
    pub shard: SlotSet,
    is_covered: bool,
    pub is_down: bool,
    troubled_since: Option<u64>,
    /// Whether a request waits for the next [`Self::update`].
    is_holding: bool,
}

impl Routes {
    pub fn update(&mut self, members: &Membership, settings: &Settings, now: u64) {
        let owned = members.leader().and_then(|leader| members.ownership.get(&leader.id));
        let mut owners = members.ownership.iter().filter(|(_, slots)| !slots.is_empty());
        self.is_covered = members.ownership.values().map(SlotSet::len).sum::<usize>() == SLOT_COUNT;
        self.is_down = settings.cluster_enabled
            && settings.require_full_coverage
            && (!self.is_covered || owners.any(|(id, _)| members.has_failed(id)));
        (self.shard, self.open, self.lease) =
            (owned.cloned().unwrap_or_default(), members.open_slots(), members.lease());
        self.plain = if self.is_down { SlotSet::default() } else { self.open.clone() };
        members.me.claim.iter().flat_map(|claim| claim.marks.keys()).for_each(|slot| self.plain.remove(*slot));
        let is_unsettled = members.me.is_primary() && (now >= self.lease || self.open != self.shard);
        self.troubled_since =
            (is_unsettled || self.is_down && self.is_covered).then(|| self.troubled_since.unwrap_or(now));
        self.is_holding = false;
    }
}

/// Why a request cannot run now, and whether that may soon pass.
struct Detour(Error, bool);

impl From<Error> for Detour {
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

impl Engine {
    /// Returns whether the request may run now, rather than wait.
    #[inline]
    pub fn check_route(&mut self, row: &Row, args: &Args, flags: Flags) -> Outcome<bool> {
        let Some(cluster) = &self.cluster else { return Ok(true) };
        let Err(Detour(error, may_pass)) = self.route(cluster, row, args, flags) else { return Ok(true) };
        let is_young = |since: u64| self.clock.millis() < since + GRACE_MILLIS;
        let may_pass = may_pass && (cluster.members.me.is_primary() || cluster.routes.is_down);
        if !may_pass || cluster.fault.is_some() || !cluster.routes.troubled_since.is_none_or(is_young) {
            return Err(error);
        }
        self.cluster.iter_mut().for_each(|cluster| cluster.routes.is_holding = true);
        Ok(false)
    }

    pub fn routes_hold_requests(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| cluster.routes.is_holding)
    }

    /// Whether this is a primary that cannot rule out that another has taken its place.
    #[inline]
    pub fn lacks_lease(&self) -> bool {
        let has_lapsed = |cluster: &Cluster| self.clock.millis() >= cluster.routes.lease;
        self.cluster.as_ref().is_some_and(has_lapsed) && self.replication.upstream.is_none() && !self.pause.for_handover
    }

    pub fn lease_error(&self) -> Error {
        match self.cluster.as_ref().and_then(|cluster| cluster.fault.as_ref()) {
            Some(fault) => error!("MISCONF This node takes no writes: {fault}"),
            None if self.settings.cluster_enabled => DOWN,
            None => Error::fixed("NOREPLICAS This primary is cut off from the majority of its deployment"),
        }
    }

    #[inline]
    fn route(&self, cluster: &Cluster, row: &Row, args: &Args, flags: Flags) -> Result<(), Detour> {
        if self.settings.cluster_enabled {
            let mut keys: Keys = keys_of(row, args).collect();
            for (row, args) in
                self.client().transaction.iter().filter(|_| row.name == "exec").flat_map(|it| &it.commands)
            {
                keys.extend(keys_of(row, &borrowed(args)));
            }
            match slot_of(&keys)? {
                Some(slot) if cluster.routes.plain.contains(slot) && !self.lacks_lease() => return Ok(()),
                Some(slot) => return self.route_slot(cluster, slot, row, &keys, flags),
                None => {}
            }
        }
        let writes = flags.contains(Flags::WRITE) || flags.contains(Flags::MAY_REPLICATE | Flags::SCRIPTING);
        let is_late = || cluster.routes.troubled_since.is_some_and(|since| self.clock.millis() >= since + GRACE_MILLIS);
        // A script may turn out only to read, so it waits and is then let in.
        if writes && self.lacks_lease() && (flags.contains(Flags::WRITE) || !is_late()) {
            return Err(Detour(self.lease_error(), true));
        }
        Ok(())
    }

    #[cold]
    fn route_slot(&self, cluster: &Cluster, slot: u16, row: &Row, keys: &Keys, flags: Flags) -> Result<(), Detour> {
        let (members, routes) = (&cluster.members, &cluster.routes);
        let owner = members.owner_of(slot).ok_or(Error::fixed("CLUSTERDOWN Hash slot not served"))?;
        let is_channel = flags.contains(Flags::PUBSUB);
        let reads = !flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE);
        let tolerates_down = is_channel || (reads && self.settings.reads_when_down);
        if routes.is_down && !tolerates_down {
            return Err(Detour(DOWN, routes.is_covered));
        }
        let is_asked = self.client().is(State::ASKING) || flags.contains(Flags::ASKING) || row.name == "migrate";
        let mark = members.me.mark(slot).filter(|_| !is_channel);
        let is_import = owner.id != members.me.id && is_asked && matches!(mark, Some(Mark::Importing(_)));
        if owner.id != members.me.id && !is_import {
            let replica_serves = is_channel || (self.client().is(State::READ_ONLY) && !flags.contains(Flags::WRITE));
            let is_served = routes.shard.contains(slot) && replica_serves;
            return if is_served { Ok(()) } else { Err(self.redirect("MOVED", slot, owner).into()) };
        }
        if self.lacks_lease() && !tolerates_down {
            return Err(Detour(self.lease_error(), true));
        }
        let missing = || keys.iter().filter(|key| self.db.peek(key).is_none()).count();
        match mark {
            _ if row.name == "migrate" && mark.is_some() => Ok(()),
            _ if is_import && keys.iter().any(|key| *key != keys[0]) && missing() > 0 => Err(SPLIT.into()),
            _ if is_import => Ok(()),
            _ if !routes.open.contains(slot) => Err(Detour(error!("TRYAGAIN Slot {slot} is changing its owner"), true)),
            Some(Mark::Migrating(shard)) => match (missing(), members.leader_of(shard)) {
                (0, _) | (_, None) => Ok(()),
                (count, Some(target)) if count == keys.len() => Err(self.redirect("ASK", slot, target).into()),
                _ => Err(SPLIT.into()),
            },
            _ => Ok(()),
        }
    }

    fn redirect(&self, kind: &str, slot: u16, node: &Record) -> Error {
        error!("{kind} {slot} {}:{}", node.contact.client_host(), node.contact.client_port(self.client_uses_tls()))
    }

    pub fn client_uses_tls(&self) -> bool {
        self.client().socket.as_ref().is_some_and(|socket| socket.is_tls())
    }

    /// For a key that a script names only as it runs.
    pub fn check_slot(&self, slot: u16, flags: Flags) -> Outcome {
        let Some(Cluster { routes, members, .. }) = &self.cluster else { return Ok(()) };
        let is_import = self.client().is(State::ASKING) && matches!(members.me.mark(slot), Some(Mark::Importing(_)));
        let replica_serves = self.replication.upstream.is_some()
            && (flags.contains(Flags::PUBSUB) || (self.client().is(State::READ_ONLY) && !flags.contains(Flags::WRITE)));
        if routes.open.contains(slot) || is_import || (replica_serves && routes.shard.contains(slot)) {
            return Ok(());
        }
        fail!("ERR Script attempted to access a non local key in a cluster node")
    }

    /// Redirects clients that wait for keys which this node no longer serves, and ends such subscriptions.
    pub(super) fn end_waits_on_lost_slots(&mut self) {
        for key in self.clients.connected() {
            let Some(Cluster { members, routes, .. }) = &self.cluster else { return };
            let mut channels = self.subscriptions_of(key, Scope::Shard);
            channels.retain(|channel| !routes.shard.contains(key_slot(channel)));
            let awaited = match self.clients[key].blocked.as_deref() {
                Some(Blocked { wait: Wait::Keys(wait), .. }) => wait.keys.first().map(|key| key_slot(key)),
                _ => None,
            };
            let is_imported = |slot: &u16| matches!(members.me.mark(*slot), Some(Mark::Importing(_)));
            let owner =
                awaited.filter(|slot| !is_imported(slot)).and_then(|slot| Some((slot, members.owner_of(slot)?)));
            if let Some((slot, owner)) = owner.filter(|(_, owner)| owner.id != members.me.id) {
                let owner = owner.clone();
                let error = self.as_client(key, |cx| cx.redirect("MOVED", slot, &owner));
                self.end_wait(key, Some(&error));
            }
            for channel in channels {
                self.unsubscribe(key, Scope::Shard, &channel);
                let left = self.subscriptions_of(key, Scope::Shard).len();
                self.push_to(key, |reply| {
                    reply.push(3);
                    reply.field("sunsubscribe").bulk(channel);
                    reply.count(left);
                });
            }
        }
    }
}
