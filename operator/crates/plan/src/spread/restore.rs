//! Decides when a move begins, and remembers those that failed.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::SignedDuration};
use russet_api::{FAULT_TOLERANT, FailedMoves, Finding, PodMove, READY, SpreadProgress, SpreadRepair, condition};

use super::{
    choice::choose,
    journey::{Journey, OtherWork, Turn},
    layout::Layout,
    tolerance,
};
use crate::{NodeId, Steering, Step, demands::Demands, members::Situation, obstacle::Obstacle, reason};

/// How long a deployment must have been Ready. In a run of drains, the next one may mend it anyway.
const CALM: SignedDuration = SignedDuration::from_mins(1);
/// After the first failure, the second and so on.
const HOURS_TO_WAIT: [i64; 4] = [1, 4, 16, 64];
const MOST_HOURS_TO_WAIT: i64 = 7 * 24;

#[derive(Default)]
pub(crate) struct Spread {
    pub step: Option<Step>,
    pub steering: Option<Steering>,
    pub progress: Option<SpreadProgress>,
    pub obstacle: Option<Obstacle>,
    /// `None` for a deployment with no replicas, and until every pod has a machine.
    pub finding: Option<Finding>,
}

pub(crate) fn restore(now: &Situation, other_work: OtherWork) -> Spread {
    let demands = Demands::of(now.deployment);
    let layout = if now.topology.replicas > 0 { Layout::new(now, &demands) } else { None };
    let mut repair = Repair {
        now,
        demands: &demands,
        layout: layout.as_ref(),
        other_work,
        progress: now.deployment.status.spread.clone().unwrap_or_default(),
    };
    let mut spread = match repair.progress.moving.clone() {
        Some(record) => repair.go_on(&record),
        None => Spread { step: repair.tidy_up(), finding: repair.consider(), ..Spread::default() },
    };
    spread.progress = Some(repair.progress).filter(|progress| *progress != SpreadProgress::default());
    spread
}

struct Repair<'a> {
    now: &'a Situation<'a>,
    demands: &'a Demands,
    layout: Option<&'a Layout<'a>>,
    other_work: OtherWork,
    progress: SpreadProgress,
}

impl Repair<'_> {
    /// Gives the condition, and records a move if one is due.
    fn consider(&mut self) -> Option<Finding> {
        let Self { now, demands, .. } = *self;
        let layout = self.layout?;
        let mut finding = tolerance::condition(now, layout);
        // Without the machines, a weak zone would pass for mended.
        let is_mended = finding.holds && now.world.machines.is_some();
        if is_mended || now.deployment.spec.spread_repair == Some(SpreadRepair::Never) {
            self.progress.failures = None;
        }
        if finding.holds {
            return Some(finding);
        }
        let failures = self.progress.failures.as_ref();
        finding.message.extend(failures.map(|failures| format!("; {}", failures.last)));
        let next_try = failures.map(|failures| failures.next_try.0).filter(|time| *time > now.world.time);
        let outlook = match (choose(now, layout, demands, failures.map_or(0, |it| it.count)), next_try) {
            (Err(why), _) => format!("no pod is moved, as {why}"),
            (Ok(_), Some(time)) => format!("the next try is at {time:.0}"),
            (Ok(record), None) => {
                let outlook =
                    format!("{} moves to the node {} once Ready has held for a minute", record.pod, record.to);
                self.progress.moving = self.may_begin().then_some(record);
                outlook
            }
        };
        finding.message += &format!("; {outlook}");
        Some(finding)
    }

    /// The stored condition also has what only the runtime knows, such as a restore that is writing.
    fn may_begin(&self) -> bool {
        let ready = condition(&self.now.deployment.status.conditions, READY).filter(|ready| ready.status == "True");
        let is_calm =
            ready.is_some_and(|ready| self.now.world.time.duration_since(ready.last_transition_time.0) >= CALM);
        is_calm && self.is_idle() && self.progress.leftover.is_none()
    }

    fn is_idle(&self) -> bool {
        self.other_work == OtherWork::None && !self.now.deployment.is_paused()
    }

    fn go_on(&mut self, record: &PodMove) -> Spread {
        let journey = Journey::new(self.now, record);
        let turn = match &journey {
            _ if self.now.deployment.is_paused() => Turn::Wait,
            Some(journey) => journey.turn(self.layout, self.demands, self.other_work),
            None => Turn::End,
        };
        let mut step = None;
        match turn {
            Turn::Wait => {}
            Turn::Take(next) => step = Some(next),
            Turn::End => self.end(),
            Turn::Fail(why) => {
                self.count_failure(format!("a move of {} to the node {} failed, as {why}", record.pod, record.to));
                self.end();
            }
        }
        let message = format!("moving {} from the node {} to {}", record.pod, record.from, record.to);
        Spread {
            step,
            steering: journey.and_then(|journey| journey.steering()),
            obstacle: Some(Obstacle::new(reason::UPDATING, &message)),
            finding: Some(Finding::new(FAULT_TOLERANT, false, reason::MOVING_POD, message)),
            progress: None,
        }
    }

    fn end(&mut self) {
        self.progress.moving = None;
        self.progress.leftover = self.now.stand_in.map(|id| self.now.name(id));
    }

    fn count_failure(&mut self, last: String) {
        let earlier = self.progress.failures.as_ref().map_or(0, |failures| failures.count);
        let hours = HOURS_TO_WAIT.get(usize::from(earlier)).copied().unwrap_or(MOST_HOURS_TO_WAIT);
        let time = self.now.world.time;
        let next_try = Time(time.checked_add(SignedDuration::from_hours(hours)).unwrap_or(time));
        self.progress.failures = Some(FailedMoves { count: earlier.saturating_add(1), last, next_try });
    }

    /// A stand-in's claim goes once its pod has, while its shard is in sync without it. If an edit of the counts comes
    /// first, the claim stays as any other does.
    fn tidy_up(&mut self) -> Option<Step> {
        if !self.is_idle() {
            return None;
        }
        let Self { now, .. } = *self;
        let node: NodeId = self.progress.leftover.take()?.parse().ok()?;
        let is_unused = !now.members.contains(&node) && node.shard < now.topology.shards && now.topology.replicas > 0;
        (is_unused && now.world.claims.contains_key(&node)).then_some(Step::DropClaim { node })
    }
}
