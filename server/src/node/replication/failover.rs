//! The state of FAILOVER, which swaps roles with a replica where no bus decides them.

type Address = (String, u16);

pub struct Failover {
    /// `None` takes the first replica that has everything.
    successor: Option<Address>,
    deadline: Option<u64>,
    is_forced: bool,
    /// Whether this node has stepped down, and asks the successor to step up.
    is_swapping: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum FailoverStep {
    Wait,
    Follow(Address),
    GiveUp,
}

impl Failover {
    pub fn new(successor: Option<Address>, deadline: Option<u64>, is_forced: bool) -> Self {
        Self { successor, deadline, is_forced, is_swapping: false }
    }

    /// As INFO names it.
    pub fn state(&self) -> &'static str {
        if self.is_swapping { "failover-in-progress" } else { "waiting-for-sync" }
    }

    /// `caught_up` has the replicas with the whole log.
    pub fn advance(&mut self, mut caught_up: impl Iterator<Item = Address>, now: u64) -> FailoverStep {
        if self.is_swapping {
            return FailoverStep::Wait;
        }
        let is_late = self.deadline.is_some_and(|deadline| deadline <= now);
        let mut chosen = caught_up.find(|address| self.successor.as_ref().is_none_or(|wanted| wanted == address));
        if chosen.is_none() && is_late && self.is_forced {
            chosen = self.successor.clone();
        }
        self.is_swapping = chosen.is_some();
        match chosen {
            Some(successor) => FailoverStep::Follow(successor),
            None if is_late => FailoverStep::GiveUp,
            None => FailoverStep::Wait,
        }
    }
}
