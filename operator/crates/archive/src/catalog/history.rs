//! One deployment's history: its shards together, and which of them owned each slot.

use std::{cmp::Reverse, collections::BTreeMap, fmt};

use russet_resp::SlotSet;
use serde::Serialize;

use super::{Shard, Source};
use crate::{Error, Manifest, ManifestKind, Result, Snapshot, Time, format::Claim};

pub struct History {
    pub deployment: String,
    /// Oldest first.
    pub manifests: Vec<Manifest>,
    shards: BTreeMap<String, Shard>,
    /// Each with its shard's name, and the strongest first.
    claims: Vec<(String, Claim)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// Each shard as far as its own log goes.
    Latest,
    Time(Time),
    Backup(String),
}

/// Every millisecond in it, both ends included, can be restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Window {
    pub from: Time,
    pub to: Time,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub deployment: String,
    /// Lowest epoch first, so where two have a key, the later is the better.
    pub sources: Vec<Source>,
}

impl Plan {
    pub fn time(&self) -> Time {
        self.sources.iter().map(|source| source.time).max().unwrap_or_default()
    }

    /// The shards may hold keys outside their slots, so each is replayed whole.
    pub fn merges_by_key(&self) -> bool {
        self.sources.len() > 1 && self.sources.iter().any(|source| source.slots.is_none())
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Latest => f.write_str("the latest state"),
            Self::Time(time) => time.fmt(f),
            Self::Backup(id) => write!(f, "the backup '{id}'"),
        }
    }
}

/// The slots of each shard that has any. Outside a cluster, a shard has `None`.
type Owners<'a> = BTreeMap<&'a str, Option<SlotSet>>;

/// Gives each slot to the first claim that has it. The error says what no claim has.
fn owners<'a>(strongest_first: impl Iterator<Item = (&'a str, &'a Claim)>) -> std::result::Result<Owners<'a>, String> {
    let (mut owners, mut taken, mut required) = (Owners::new(), SlotSet::default(), None);
    for (shard, claim) in strongest_first {
        let Some(cluster) = &claim.cluster else {
            if owners.is_empty() {
                return Ok([(shard, None)].into());
            }
            continue;
        };
        required.get_or_insert(&cluster.cluster_slots);
        let won = cluster.slots.difference(&taken);
        if !won.is_empty() {
            taken = taken.union(&won);
            let slots = owners.entry(shard).or_default().get_or_insert_default();
            *slots = slots.union(&won);
        }
    }
    match required.map(|required| required.difference(&taken)) {
        Some(missing) if !missing.is_empty() => Err(format!("slots {missing} have no snapshot by then")),
        _ if owners.is_empty() => Err("there is no snapshot by then".into()),
        _ => Ok(owners),
    }
}

impl History {
    pub(crate) fn new(deployment: String, manifests: Vec<Manifest>, shards: BTreeMap<String, Shard>) -> Self {
        let mut claims = Vec::new();
        for (name, shard) in &shards {
            let changes = shard.claims.chunk_by(|a, b| a.cluster == b.cluster).map(|same| same[0].clone());
            claims.extend(changes.map(|claim| (name.clone(), claim)));
        }
        claims.sort_by_key(|(_, claim)| Reverse((claim.epoch(), claim.since)));
        Self { deployment, manifests, shards, claims }
    }

    fn owners_at(&self, time: Time) -> std::result::Result<Owners<'_>, String> {
        owners(self.claims.iter().filter(|(_, claim)| claim.since <= time).map(|(name, claim)| (&**name, claim)))
    }

    fn covers(&self, time: Time) -> bool {
        self.owners_at(time).is_ok_and(|owners| owners.keys().all(|name| self.shards[*name].covers(time)))
    }

    pub fn backups(&self) -> impl DoubleEndedIterator<Item = &Manifest> {
        self.manifests.iter().filter(|manifest| manifest.kind == ManifestKind::Backup)
    }

    /// Oldest first. What lies between two is a hole.
    pub fn windows(&self) -> Vec<Window> {
        let mut points: Vec<Time> = self.shards.values().flat_map(Shard::turning_points).collect();
        points.sort();
        points.dedup();
        let covered = points.windows(2).filter(|pair| self.covers(pair[0]));
        let mut windows: Vec<_> = covered.map(|pair| Window { from: pair[0], to: pair[1].previous() }).collect();
        windows.extend(self.backups().map(|backup| Window { from: backup.time(), to: backup.time() }));
        windows.sort_by_key(|window| window.from);
        windows.dedup_by(|next, kept| {
            let joined = next.from <= kept.to.next();
            kept.to = if joined { kept.to.max(next.to) } else { kept.to };
            joined
        });
        windows
    }

    /// Whether a running archiver could still make `time` restorable.
    pub(crate) fn may_reach(&self, time: Time) -> bool {
        self.manifests.iter().any(|manifest| manifest.kind == ManifestKind::Base)
            && self.shards.values().any(|shard| shard.log_end().is_none_or(|end| end <= time))
    }

    pub fn plan(&self, target: &Target) -> Result<Plan> {
        let sources = match target {
            Target::Latest => self.sources_at(None),
            // A cluster's snapshots are moments apart, so without a log its backup is known by the last of them.
            Target::Time(time) => self.sources_at(Some(*time)).or_else(|reason| {
                self.backups().find(|backup| backup.time() == *time).map_or(Err(reason), backup_sources)
            }),
            Target::Backup(id) => match self.backups().rfind(|backup| backup.id == *id) {
                Some(backup) => backup_sources(backup),
                None => Err("there is none with that id".into()),
            },
        };
        let mut sources = sources.map_err(|reason| self.refusal(target, &reason))?;
        if sources.iter().any(|source| self.has_unlogged_moves(source)) {
            sources.iter_mut().for_each(|source| source.slots = None);
        }
        sources.sort_by_key(|source| source.snapshot.cluster.as_ref().map(|cluster| cluster.epoch));
        Ok(Plan { deployment: self.deployment.clone(), sources })
    }

    fn sources_at(&self, target: Option<Time>) -> std::result::Result<Vec<Source>, String> {
        let limit = target.unwrap_or(Time::MAX);
        let source = |shard: &Shard| target.map_or_else(|| shard.latest(), |time| shard.source_at(time));
        let (owners, mut sources) = (self.owners_at(limit)?, Vec::new());
        for (name, slots) in &owners {
            let shard = &self.shards[*name];
            sources.push(Source { slots: slots.clone(), ..source(shard).ok_or_else(|| gap(name, shard, limit))? });
        }
        // A shard that is importing its first slot key by key has keys, though it owns nothing.
        let earliest = sources.iter().map(|source| source.time).min().unwrap_or_default();
        for (_, shard) in self.shards.iter().filter(|(name, _)| !owners.contains_key(name.as_str())) {
            let claim = shard.claims.iter().rfind(|claim| claim.since <= limit);
            if claim.and_then(|claim| claim.cluster.as_ref()).is_some_and(|cluster| cluster.slots.is_empty()) {
                let found = source(shard).filter(|source| source.time >= earliest);
                sources.extend(found.map(|source| Source { slots: Some(SlotSet::default()), ..source }));
            }
        }
        Ok(sources)
    }

    /// Whether slots may have moved with no record of when each key did.
    fn has_unlogged_moves(&self, source: &Source) -> bool {
        let Snapshot { shard, cluster: Some(base), stamped, time, .. } = &source.snapshot else { return false };
        let later = self.shards[shard].claims.iter().filter(|claim| (*time..=source.time).contains(&claim.since));
        let mut slots = &base.slots;
        let mut changes = later.filter_map(|claim| Some((claim.cluster.as_ref()?, claim.logged)));
        *stamped
            || changes.any(|(cluster, logged)| {
                let changed = *std::mem::replace(&mut slots, &cluster.slots) != cluster.slots;
                cluster.moving || (changed && !logged)
            })
    }

    fn refusal(&self, target: &Target, reason: &str) -> Error {
        let windows = self.windows();
        let time = if let Target::Time(time) = target { *time } else { Time::MAX };
        let before = windows.iter().rfind(|window| window.to < time);
        let help = match (target, before, windows.iter().find(|window| window.from > time)) {
            (Target::Backup(_), ..) => "`russet backup list` shows the backups".into(),
            (_, Some(before), Some(after)) => {
                format!("use --time {} or --time {}, the nearest restorable times", before.to, after.from)
            }
            (_, Some(Window { from, to }), None) | (_, None, Some(Window { from, to })) => {
                format!("the nearest restorable times are from {from} to {to}")
            }
            (_, None, None) => "no time can be restored yet".into(),
        };
        Error::Unrestorable(format!("cannot restore {target} of '{}': {reason}\nhelp: {help}", self.deployment))
    }
}

fn backup_sources(backup: &Manifest) -> std::result::Result<Vec<Source>, String> {
    let mut claims: Vec<_> = backup.snapshots.iter().map(|snapshot| (&*snapshot.shard, snapshot.claim())).collect();
    claims.sort_by_key(|(_, claim)| Reverse(claim.epoch()));
    let owners = owners(claims.iter().map(|(shard, claim)| (*shard, claim)))?;
    let slots = |shard: &str| owners.get(shard).cloned().unwrap_or(Some(SlotSet::default()));
    Ok(backup.snapshots.iter().map(|one| Source { slots: slots(&one.shard), ..Source::of_snapshot(one) }).collect())
}

fn gap(name: &str, shard: &Shard, time: Time) -> String {
    match (shard.break_before(time), shard.log_end()) {
        (Some((before, after)), _) => format!(
            "shard {name} has a hole in its log: bytes {} to {} are missing, between {} and {}",
            before.end,
            after.start,
            before.file_name(),
            after.file_name()
        ),
        (None, Some(_)) if time == Time::MAX => format!("no snapshot of shard {name} leads to the end of its log"),
        (None, Some(end)) if end > time => format!("shard {name} has a hole in its log there"),
        (None, Some(end)) => format!("the log of shard {name} ends at {end}"),
        (None, None) => format!("shard {name} has no archived log"),
    }
}
