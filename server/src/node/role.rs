//! What the node is: a primary, a replica, or one that must not serve.
//!
//! Expiry, logging and admission are computed from this whenever they are needed, so nothing can be out of date.

use super::target::Target;
use crate::core::Mode;
use russet_commands::{
    Outcome, fail,
    table::{Flags, Row},
};
use russet_quorum::lifecycle::{Lifecycle, Phase, PhaseAction, PhaseEvent};
use russet_store::ExpiryMode;

pub struct Role {
    lifecycle: Lifecycle,
    /// Present on a replica.
    primary: Option<Target>,
    /// Its data only ever comes from REPLAY, and stays as that left it.
    is_replay_only: bool,
}

pub enum RoleEvent<'a> {
    /// Follow this server, or with `None` become a primary.
    Follow(Option<Target>),
    Phase(PhaseEvent<'a>),
}

/// To be carried out in order. The role has already changed.
#[derive(Clone, Debug, PartialEq)]
pub enum RoleAction {
    /// What the running transaction has written belongs to the old role's log.
    CommitWrites,
    /// Stop adding to the log, and end the waits that only a primary could satisfy.
    StopLeading,
    DropLink,
    Connect(Target),
    /// Go on with the log under a new id.
    StartLeading,
    Phase(PhaseAction),
}

/// What bears on a command's mode beside the role.
#[derive(Clone, Copy, Default)]
pub struct Conditions {
    pub is_loading: bool,
    /// Writes are paused, and a removal is one.
    pub is_paused: bool,
    pub has_log: bool,
}

impl Role {
    pub fn new(is_replay_only: bool) -> Self {
        Self { lifecycle: Lifecycle::default(), primary: None, is_replay_only }
    }

    /// The one place where the role changes.
    pub fn on(&mut self, event: RoleEvent) -> Vec<RoleAction> {
        match event {
            RoleEvent::Phase(event) => self.lifecycle.on(event).into_iter().map(RoleAction::Phase).collect(),
            RoleEvent::Follow(primary) if primary == self.primary => Vec::new(),
            RoleEvent::Follow(primary) => {
                let leave = if self.is_replica() { RoleAction::DropLink } else { RoleAction::StopLeading };
                let enter = primary.clone().map_or(RoleAction::StartLeading, RoleAction::Connect);
                self.primary = primary;
                vec![RoleAction::CommitWrites, leave, enter]
            }
        }
    }

    pub fn lifecycle(&self) -> &Lifecycle {
        &self.lifecycle
    }

    #[inline]
    pub fn phase(&self) -> Phase {
        self.lifecycle.phase()
    }

    #[inline]
    pub fn is_serving(&self) -> bool {
        self.phase() == Phase::Serving
    }

    #[inline]
    pub fn is_replica(&self) -> bool {
        self.primary.is_some()
    }

    /// Whether the writes that it runs are its own, and so are the log's next.
    #[inline]
    pub fn leads(&self) -> bool {
        self.is_serving() && !self.is_replica()
    }

    /// For a client's command, and for the server's own removals.
    #[inline]
    pub fn mode(&self, conditions: Conditions) -> Mode {
        let expiry = if self.is_replay_only || conditions.is_loading {
            ExpiryMode::Ignore
        } else if self.leads() && !conditions.is_paused {
            ExpiryMode::Remove
        } else {
            ExpiryMode::Hide
        };
        Mode { expiry, logs_writes: self.leads() && conditions.has_log }
    }

    pub fn unready_reason(&self, is_loading: bool) -> Option<&'static str> {
        if is_loading {
            return Some("it is loading its data");
        }
        if self.is_serving() { None } else { Some(self.phase().unready_reason()) }
    }

    /// Refuses a request with these flags if it needs data that the node lacks.
    #[inline]
    pub fn check_has_data(&self, is_loading: bool, row: &Row, flags: Flags) -> Outcome {
        if (self.is_serving() && !is_loading) || flags.contains(Flags::LOADING) {
            return Ok(());
        }
        if is_loading {
            fail!("LOADING Redis is loading the dataset in memory");
        }
        if row.name != "ping" {
            fail!("LOADING This node has no data to serve: {}", self.phase().unready_reason());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::{RoleAction::*, *};
    use ExpiryMode::{Hide, Ignore, Remove};

    fn at(port: u16) -> Target {
        Target::at(("host".into(), port))
    }

    #[test]
    fn a_change_of_primary_leaves_the_old_role_and_enters_the_new() {
        let steps = [
            (None, vec![]),
            (Some(at(1)), vec![CommitWrites, StopLeading, Connect(at(1))]),
            (Some(at(1)), vec![]),
            (Some(at(2)), vec![CommitWrites, DropLink, Connect(at(2))]),
            (None, vec![CommitWrites, DropLink, StartLeading]),
        ];
        let mut role = Role::new(false);
        for (primary, wanted) in steps {
            assert_eq!(role.on(RoleEvent::Follow(primary)), wanted);
        }
    }

    #[test]
    fn only_a_serving_primary_removes_expired_keys_and_logs() {
        let after = |event| {
            let mut role = Role::new(false);
            role.on(event);
            role
        };
        let usual = Conditions { has_log: true, ..Conditions::default() };
        let cases = [
            (Role::new(false), usual, Remove, true),
            (Role::new(false), Conditions::default(), Remove, false),
            (Role::new(false), Conditions { is_paused: true, ..usual }, Hide, true),
            (Role::new(false), Conditions { is_loading: true, ..usual }, Ignore, true),
            (Role::new(true), usual, Ignore, true),
            (after(RoleEvent::Follow(Some(at(1)))), usual, Hide, false),
            (after(RoleEvent::Phase(PhaseEvent::ReplayBegan)), usual, Hide, false),
        ];
        for (index, (role, conditions, expiry, logs_writes)) in cases.into_iter().enumerate() {
            assert_eq!(role.mode(conditions), Mode { expiry, logs_writes }, "case {index}");
        }
    }
}
