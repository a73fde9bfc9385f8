//! The condition FaultTolerant.
//!
//! Where the pods have too few zones to choose from, no placement outlives the loss of each. The message then says
//! so, and the condition stays true, as an alert that nobody can mend would hide those that can be.

use std::collections::BTreeSet;

use russet_api::{FAULT_TOLERANT, Finding};

use super::layout::{Crowd, Layout, Places};
use crate::members::Situation;

pub(super) fn condition(now: &Situation, layout: &Layout) -> Finding {
    let machines = &layout.machines;
    if let Some(weakness) = copies_together(machines, "node").or_else(|| voters_together(machines, "node")) {
        return weakness;
    }
    let Some(zones) = &layout.zones else {
        let why =
            if now.world.machines.is_some() { "not every node has one" } else { "the operator cannot read Nodes" };
        return outlives_a_node("ZonesUnknown", &format!("zones are not checked, as {why}"));
    };
    let crowded = Vec::from_iter(zones.crowds().map(|crowd| crowd.place).collect::<BTreeSet<_>>()).join(" or ");
    match zones.room {
        ..=1 => outlives_a_node(
            "OneZone",
            &format!("the pods may use only the zone {crowded}, whose loss would stop writes"),
        ),
        2 => copies_together(zones, "zone").unwrap_or_else(|| {
            let limit =
                format!("the pods may use only two zones, and the loss of the zone {crowded} would stop writes");
            outlives_a_node("TwoZones", &limit)
        }),
        _ => copies_together(zones, "zone").or_else(|| voters_together(zones, "zone")).unwrap_or_else(|| {
            let message = "the loss of any one node or zone leaves a majority, and a copy of each shard";
            Finding::new(FAULT_TOLERANT, true, "Spread", message)
        }),
    }
}

fn outlives_a_node(reason: &'static str, limit: &str) -> Finding {
    let message = format!("the loss of any one node leaves a majority, and a copy of each shard; {limit}");
    Finding::new(FAULT_TOLERANT, true, reason, message)
}

fn copies_together(places: &Places, kind: &str) -> Option<Finding> {
    let (shard, place) = places.confined_shard()?;
    let message = format!("the {kind} {place} has every copy of shard {shard}");
    Some(Finding::new(FAULT_TOLERANT, false, "CopiesTogether", message))
}

fn voters_together(places: &Places, kind: &str) -> Option<Finding> {
    let Crowd { place, voters, all_voters, shard } = places.crowds().next()?;
    let outcome = match shard {
        Some(shard) => format!(" of shard {shard}, which could not fail over without it"),
        None => ", so no shard could fail over without it".into(),
    };
    let message = format!("the {kind} {place} has {voters} of the {all_voters} voters{outcome}");
    Some(Finding::new(FAULT_TOLERANT, false, "VotersTogether", message))
}
