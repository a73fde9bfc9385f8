//! Which shard's data stands for each slot at a time.

use std::{cmp::Reverse, collections::BTreeMap};

use russet_resp::SlotSet;

use super::{CLOCK_MARGIN, Shard, shard::Departure};
use crate::{
    Time,
    format::{Basis, Claim},
};

/// Every claim to slots that a history's shards have made, the strongest first.
pub(super) struct Grants(Vec<Grant>);

struct Grant {
    shard: String,
    epoch: u64,
    since: Time,
    /// The last time before a failover dropped the note that made it.
    until: Time,
    /// Its slots, and those that the whole cluster has. `None` outside a cluster.
    slots: Option<(SlotSet, SlotSet)>,
}

/// What one replay contributes.
pub(super) struct Share<'a> {
    pub shard: &'a str,
    /// `None` outside a cluster.
    pub slots: Option<SlotSet>,
    /// The note with which the shard gave these slots away. Its log drops their keys after that, so it is cut there.
    pub departure: Option<&'a Claim>,
}

impl Grants {
    /// Each claim comes with its shard, and the time until which it holds.
    pub fn new<'a>(claims: impl Iterator<Item = (&'a str, &'a Claim, Time)>) -> Self {
        let mut grants: Vec<Grant> = Vec::new();
        for (shard, claim, until) in claims {
            let grant = |epoch, slots| Grant { shard: shard.into(), epoch, since: claim.since, until, slots };
            match &claim.cluster {
                None => grants.push(grant(0, None)),
                Some(_) if claim.basis == Basis::Branch => {}
                Some(cluster) => {
                    let whole = || [(cluster.epoch, cluster.slots.clone())].into();
                    for (epoch, slots) in cluster.holdings.as_ref().map_or_else(whole, |held| held.by_epoch()) {
                        let new = grant(epoch, Some((slots, cluster.cluster_slots.clone())));
                        grants.extend((!grants.iter().any(|earlier| earlier.implies(&new))).then_some(new));
                    }
                }
            }
        }
        grants.sort_by_key(|grant| Reverse((grant.epoch, grant.since)));
        Self(grants)
    }

    /// Gives each slot to the strongest claim that holds at `time`. The error says what no claim has.
    pub fn owners(&self, time: Time) -> Result<BTreeMap<&str, Option<SlotSet>>, String> {
        let (mut owners, mut taken, mut required) = (BTreeMap::new(), SlotSet::default(), None);
        for grant in self.0.iter().filter(|grant| (grant.since..=grant.until).contains(&time)) {
            let Some((slots, cluster_slots)) = &grant.slots else {
                if owners.is_empty() {
                    return Ok([(&*grant.shard, None)].into());
                }
                continue;
            };
            required.get_or_insert(cluster_slots);
            let won = slots.difference(&taken);
            if !won.is_empty() {
                taken = taken.union(&won);
                let slots: &mut SlotSet = owners.entry(&*grant.shard).or_insert(None).get_or_insert_default();
                *slots = slots.union(&won);
            }
        }
        match required.map(|required| required.difference(&taken)) {
            Some(missing) if !missing.is_empty() => Err(format!("slots {missing} have no snapshot by then")),
            _ if owners.is_empty() => Err("there is no snapshot by then".into()),
            _ => Ok(owners),
        }
    }

    /// [`Self::owners`], with the slots apart that a shard has given away and no other has yet taken. That happens
    /// when the taker's clock is ahead, and at the latest time, when the taker's log is behind.
    pub fn shares<'a>(&'a self, shards: &'a BTreeMap<String, Shard>, time: Time) -> Result<Vec<Share<'a>>, String> {
        let mut shares = Vec::new();
        for (shard, mut slots) in self.owners(time)? {
            let departures = slots.as_ref().map(|won| shards[shard].departures(won, time)).unwrap_or_default();
            for departure in departures {
                let is_in_transit = time == Time::MAX || are_taken_next(shards, shard, &departure, time);
                let Departure { slots: gone, claim, .. } = departure;
                if claim.basis != Basis::Note || !is_in_transit {
                    let since = claim.since;
                    return Err(format!(
                        "slots {gone} left shard {shard} by {since}, and no log shows where they went"
                    ));
                }
                slots = slots.map(|slots| slots.difference(&gone));
                shares.push(Share { shard, slots: Some(gone), departure: Some(claim) });
            }
            if slots.as_ref().is_none_or(|slots| !slots.is_empty()) {
                shares.push(Share { shard, slots, departure: None });
            }
        }
        Ok(shares)
    }

    pub fn turning_points(&self) -> impl Iterator<Item = Time> {
        self.0.iter().map(|grant| grant.until.next()).filter(|until| *until != Time::MAX)
    }
}

/// Whether the slots are noted soon after `time` by the shard that took them. A note of a later epoch is no proof:
/// they were then with a shard whose log is not here, and that may have changed their keys.
fn are_taken_next(shards: &BTreeMap<String, Shard>, giver: &str, departure: &Departure<'_>, time: Time) -> bool {
    let soon = time.next()..=departure.claim.since.plus(CLOCK_MARGIN);
    let mut rest = departure.slots.clone();
    for (_, taker) in shards.iter().filter(|(name, _)| *name != giver) {
        for note in taker.claims.iter().filter(|claim| soon.contains(&claim.since)) {
            rest = rest.difference(&taker.gained_by(note, departure.epoch.saturating_add(1)));
            if rest.is_empty() {
                return true;
            }
        }
    }
    false
}

impl Grant {
    fn implies(&self, later: &Self) -> bool {
        let (Some((own, own_whole)), Some((slots, whole))) = (&self.slots, &later.slots) else { return false };
        (&self.shard, self.epoch, self.until) == (&later.shard, later.epoch, Time::MAX)
            && self.since <= later.since
            && own_whole == whole
            && slots.difference(own).is_empty()
    }
}
