//! Where a deployment's pods are, which losses would stop its writes, and what a move would change of that.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Machine, NodeId,
    councils::{Council, councils},
    demands::Demands,
    members::Situation,
};

/// Of two places, one always has half of the voters or more.
const PLACES_FOR_A_MAJORITY: usize = 3;

/// It leaves out a stand-in.
pub(super) struct Layout<'a> {
    pub machines: Places<'a>,
    /// `None` unless each pod's machine is known to have a zone.
    pub zones: Option<Places<'a>>,
}

/// Machines, or zones.
pub(super) struct Places<'a> {
    of_pod: BTreeMap<NodeId, &'a str>,
    voters: BTreeMap<&'a str, usize>,
    electorates: Vec<Electorate<'a>>,
    /// How many the pods have or may use, counted no further than a majority needs.
    pub room: usize,
}

/// Where the voters of one council are.
struct Electorate<'a> {
    council: Council,
    voters: BTreeMap<&'a str, usize>,
    size: usize,
}

/// A place whose loss would leave no majority.
pub(super) struct Crowd<'a> {
    pub place: &'a str,
    pub voters: usize,
    pub all_voters: usize,
    /// The shard on which they vote, unless that is every one.
    pub shard: Option<u16>,
}

/// What a move adds to the weaknesses, the gravest kind first. So one that compares below the default helps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Effect([i8; 4]);

#[derive(Default)]
struct Added {
    confined_shards: i8,
    excess_voters: i8,
}

impl Effect {
    pub fn helps(self) -> bool {
        self < Self::default()
    }

    pub fn harms(self) -> bool {
        self > Self::default()
    }
}

impl<'a> Layout<'a> {
    /// `None` until every pod has a machine.
    pub fn new(now: &Situation<'a>, demands: &Demands) -> Option<Self> {
        let (world, known) = (now.world, now.world.machines.as_deref());
        let pods = now.members.iter().filter(|id| Some(**id) != now.stand_in);
        let machines: BTreeMap<_, _> =
            pods.map(|id| Some((*id, world.instance(*id)?.machine.as_deref()?))).collect::<Option<_>>()?;
        let zones: Option<_> =
            machines.iter().map(|(id, name)| Some((*id, known?.get(*name)?.zone.as_deref()?))).collect();
        let all = || known.into_iter().flat_map(|known| known.values().map(AsRef::as_ref));
        Some(Self {
            machines: Places::new(machines, all(), demands, |machine| Some(&machine.name)),
            zones: zones.map(|zones| Places::new(zones, all(), demands, |machine| machine.zone.as_deref())),
        })
    }

    /// `None` where zones count, and the machine has none.
    pub fn effect(&self, pod: NodeId, to: &Machine) -> Option<Effect> {
        let on_zones = match &self.zones {
            Some(zones) => zones.added(pod, to.zone.as_deref()?),
            None => Added::default(),
        };
        let on_machines = self.machines.added(pod, &to.name);
        let (zone_copies, machine_voters) = (on_zones.confined_shards, on_machines.excess_voters);
        // Parting a shard's copies may crowd a machine. Only with three zones can a later move always mend that.
        let has_zones_enough = self.zones.as_ref().is_some_and(|zones| zones.room >= PLACES_FOR_A_MAJORITY);
        let [second, third] =
            if has_zones_enough { [zone_copies, machine_voters] } else { [machine_voters, zone_copies] };
        Some(Effect([on_machines.confined_shards, second, third, on_zones.excess_voters]))
    }
}

impl<'a> Electorate<'a> {
    fn new(council: Council, of_pod: &BTreeMap<NodeId, &'a str>) -> Self {
        let servers = council.shards.iter().flat_map(|shard| of_pod.range(NodeId::in_shard(*shard)));
        let witnesses = of_pod.iter().rev().take_while(|(id, _)| id.is_sentinel());
        let voters = count_places(servers.chain(witnesses).map(|(_, place)| *place));
        Self { council, size: voters.values().sum(), voters }
    }

    fn is_too_many(&self, voters: usize) -> bool {
        voters * 2 >= self.size
    }

    fn crowds(&self) -> impl Iterator<Item = Crowd<'a>> {
        let crowded = self.voters.iter().filter(|(_, voters)| self.is_too_many(**voters));
        crowded.map(|(&place, &voters)| Crowd { place, voters, all_voters: self.size, shard: self.council.subject })
    }

    fn excess_added(&self, pod: NodeId, from: &str, to: &str) -> i8 {
        if !pod.is_sentinel() && !self.council.shards.contains(&pod.shard) {
            return 0;
        }
        let voters_in = |place: &str| self.voters.get(place).copied().unwrap_or(0);
        i8::from(self.is_too_many(voters_in(to) + 1)) - i8::from(self.is_too_many(voters_in(from)))
    }
}

fn count_places<'a>(places: impl Iterator<Item = &'a str>) -> BTreeMap<&'a str, usize> {
    let mut counts = BTreeMap::new();
    for place in places {
        *counts.entry(place).or_default() += 1;
    }
    counts
}

impl<'a> Places<'a> {
    fn new(
        of_pod: BTreeMap<NodeId, &'a str>,
        machines: impl Iterator<Item = &'a Machine>,
        demands: &Demands,
        place_of: impl Fn(&'a Machine) -> Option<&'a str>,
    ) -> Self {
        let voters = count_places(of_pod.values().copied());
        let shards = of_pod.keys().filter(|id| !id.is_sentinel()).map(|id| id.shard).collect();
        let electorates = councils(shards).into_iter().map(|council| Electorate::new(council, &of_pod)).collect();
        let mut usable: BTreeSet<_> = voters.keys().copied().take(PLACES_FOR_A_MAJORITY).collect();
        for machine in machines {
            if usable.len() == PLACES_FOR_A_MAJORITY {
                break;
            }
            usable.extend(place_of(machine).filter(|place| !usable.contains(place) && demands.permit(machine)));
        }
        Self { of_pod, voters, electorates, room: usable.len() }
    }

    pub fn pods(&self) -> impl Iterator<Item = (NodeId, &'a str)> {
        self.of_pod.iter().map(|(id, place)| (*id, *place))
    }

    pub fn voters_in(&self, place: &str) -> usize {
        self.voters.get(place).copied().unwrap_or(0)
    }

    /// The first shard that has all its copies in one place, and that place.
    pub fn confined_shard(&self) -> Option<(u16, &'a str)> {
        let mut firsts = self.pods().filter(|(id, _)| id.ordinal == 0);
        firsts.find(|(id, place)| self.are_twins_in(*id, place)).map(|(id, place)| (id.shard, place))
    }

    pub fn crowds(&self) -> impl Iterator<Item = Crowd<'a>> {
        self.electorates.iter().flat_map(Electorate::crowds)
    }

    /// Whether every other copy of a server's shard is there.
    fn are_twins_in(&self, pod: NodeId, place: &str) -> bool {
        let mut copies = self.of_pod.range(NodeId::in_shard(pod.shard));
        !pod.is_sentinel() && copies.all(|(id, own)| *id == pod || *own == place)
    }

    fn added(&self, pod: NodeId, to: &str) -> Added {
        let Some(from) = self.of_pod.get(&pod).filter(|from| **from != to) else { return Added::default() };
        let confined_shards = i8::from(self.are_twins_in(pod, to)) - i8::from(self.are_twins_in(pod, from));
        let excess_voters = match self.room {
            PLACES_FOR_A_MAJORITY.. => {
                self.electorates.iter().map(|it| it.excess_added(pod, from, to)).fold(0, i8::saturating_add)
            }
            _ => 0,
        };
        Added { confined_shards, excess_voters }
    }
}
