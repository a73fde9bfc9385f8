//! One run of a script: what it may do, and what happens when it takes too long.

use super::{
    Declared, convert,
    vm::{self, Purpose, Vm, raise},
};
use crate::{
    args::{Args, is, owned},
    engine::Engine,
    error::{Error, Outcome, error, fail, require},
    table::{self, Flags, Row},
};
use russet_resp::{Frame, Protocol, Reply, key_slot};
use std::time::Duration;

const LOAD_MILLIS: u64 = 500;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Script,
    Function,
    /// The top level of a library, as it is loaded.
    Library,
}

#[derive(Default)]
pub struct Run {
    pub kind: Kind,
    pub name: String,
    /// Kept for FUNCTION STATS.
    pub request: Vec<Vec<u8>>,
    pub began: u64,
    /// What TIME says. As in Redis, it stands still in a short script and moves on in a long one.
    pub unix_micros: u64,
    /// `None` for a script with no `#!` line.
    declared: Option<Declared>,
    read_only: bool,
    slot: Option<u16>,
    /// In which it gets replies.
    pub protocol: Protocol,
    pub unlogged: bool,
    wrote: bool,
    pub killed: bool,
    /// The reply to its latest command, on its way to Lua.
    pub answer: Option<Outcome<Frame>>,
    /// The last error that a command gave it, which has been counted.
    last_error: Option<Error>,
}

impl Run {
    pub fn library(began: u64) -> Self {
        Self { kind: Kind::Library, began, ..Self::default() }
    }

    pub fn busy_error(&self) -> Error {
        let command = if self.kind == Kind::Script { "SCRIPT" } else { "FUNCTION" };
        error!("BUSY Redis is busy running a script. You can only call {command} KILL or SHUTDOWN NOSAVE.")
    }
}

pub struct Call<'a> {
    pub kind: Kind,
    pub name: &'a str,
    pub body: &'a mlua::RegistryKey,
    pub declared: Option<Declared>,
    pub keys: &'a Args<'a>,
    pub arguments: &'a Args<'a>,
}

impl Engine {
    /// Runs a script or a function for `request`, and replies.
    pub(super) fn run_script(&mut self, vm: &Vm, call: Call, request: &Args) -> Outcome {
        let Call { kind, name, declared, .. } = call;
        let asked_read_only = request[0].len() > 3 && request[0][request[0].len() - 3..].eq_ignore_ascii_case(b"_ro");
        let declares = |flag| declared.is_some_and(|declared| declared.contains(flag));
        require!(self.scripting.running.is_none(), "ERR This Redis command is not allowed from script");
        require!(
            !(declares(Declared::NO_CLUSTER) && self.settings.cluster_enabled),
            "ERR Can not run script on cluster, 'no-cluster' flag is set."
        );
        require!(
            !asked_read_only || declared.is_none() || declares(Declared::NO_WRITES),
            "ERR Can not execute a script with write flag using *_ro command."
        );
        require!(
            declared.is_some() || !self.refuses_stale_reads() || self.applying,
            "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'."
        );
        self.scripting.running = Some(Run {
            kind,
            name: name.into(),
            request: if kind == Kind::Function { owned(request) } else { Vec::new() },
            began: self.clock.millis(),
            unix_micros: self.clock.unix_micros(),
            declared,
            read_only: asked_read_only || declares(Declared::NO_WRITES),
            slot: call.keys.first().filter(|_| self.settings.cluster_enabled).map(|key| key_slot(key)),
            ..Run::default()
        });
        let (db, reply) = (self.db.selected(), std::mem::take(&mut self.reply));
        self.limit_reply();
        vm.limit_memory(self, Purpose::Run);
        let start = self.effects.begin_script();
        let result = vm::lend(self, || vm.call(call.body, call.keys, call.arguments, kind == Kind::Script));
        self.effects.end_script(start);
        let run = self.scripting.running.take().unwrap_or_default();
        self.db.select(db);
        self.reply = reply;
        let result = result.map(|value| convert::write_reply(self, &value, run.protocol));
        vm.collect_much_garbage();
        let (error, line) = match result {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(returned)) => (returned, None),
            Err((thrown, line)) => (Error(thrown.into()), line),
        };
        // It is counted again as this command's error.
        if run.last_error.as_ref() == Some(&error) {
            self.stats.uncount_error(error.0.as_bytes());
        }
        fail!("{error}{}", line.map(|line| format!(" script: {name}, on {}:{line}.", vm.source)).unwrap_or_default())
    }

    /// Called every so many instructions. Past the threshold, other clients get BUSY and can kill the script.
    pub(super) fn check_on_script(&mut self) -> mlua::Result<()> {
        let (now, is_terminating) = (self.clock.tick() / 1000, self.background.is_terminating());
        let Some(run) = &mut self.scripting.running else { return Ok(()) };
        let (kind, elapsed) = (run.kind, now - run.began);
        run.unix_micros = self.clock.unix_micros();
        if kind == Kind::Library {
            // What a primary loaded in time, its replica must load too.
            return if elapsed > LOAD_MILLIS && !self.applying {
                Err(raise("ERR FUNCTION LOAD timeout"))
            } else {
                Ok(())
            };
        }
        if elapsed >= self.settings.busy_threshold && self.settings.busy_threshold > 0 && !run.killed {
            run.killed = is_terminating && !run.wrote;
            self.breathe(Duration::ZERO);
        }
        match self.scripting.running.as_ref().is_some_and(|run| run.killed) {
            true => Err(raise(format!(
                "ERR Script killed by user with {} KILL...",
                if kind == Kind::Script { "SCRIPT" } else { "FUNCTION" }
            ))),
            false => Ok(()),
        }
    }

    pub(super) fn kill_script(&mut self, kind: Kind) -> Outcome {
        let Some(run) = &mut self.scripting.running else { fail!("NOTBUSY No scripts in execution right now.") };
        require!(
            !run.wrote,
            "UNKILLABLE Sorry the script already executed write commands against the dataset. You can either wait the script termination or kill the server in a hard way using the SHUTDOWN NOSAVE command."
        );
        require!(run.kind == kind, "{}", run.busy_error());
        run.killed = true;
        Ok(self.reply.ok())
    }

    /// Runs a command for the running script.
    pub(super) fn call_from_script(&mut self, args: &Args) -> Outcome<Frame> {
        let row = table::lookup(args).map_err(|_| error!("ERR Unknown Redis command called from script"));
        let outcome = row.and_then(|row| {
            self.admit_from_script(row, args).inspect_err(|_| self.stats.commands[row.id].rejected += 1)?;
            let (protocol, unlogged) =
                self.scripting.running.as_ref().map(|run| (run.protocol, run.unlogged)).unwrap_or_default();
            self.reply.bytes.clear();
            self.reply.protocol = protocol;
            self.effects.note_script_command(self.db.selected(), row, args);
            let logs = self.effects.enabled;
            self.effects.enabled &= !unlogged;
            let outcome = self.call(row, args);
            self.effects.enabled = logs;
            outcome
        });
        let mut frame = outcome.and_then(|()| parse_reply(&self.reply));
        if let (true, Ok(Frame::Array(items))) = (self.applying && is_sorted_for_scripts(args), &mut frame) {
            items.sort_by(|one, other| one.as_bytes().cmp(&other.as_bytes()));
        }
        if let (Err(error), Some(run)) = (&frame, &mut self.scripting.running) {
            self.stats.count_error(error.0.as_bytes());
            run.last_error = Some(error.clone());
        }
        frame
    }

    fn admit_from_script(&mut self, row: &Row, args: &Args) -> Outcome {
        row.check_arity(args).map_err(|_| error!("ERR Wrong number of args calling Redis command from script"))?;
        let by_debug = self.scripting.scripts.allows_any_command && row.name == "debug";
        require!(!row.is(Flags::NOSCRIPT) || by_debug, "ERR This Redis command is not allowed from script");
        require!(
            !self.refuses_stale_reads() || row.is(Flags::STALE) || self.applying,
            "ERR Can not execute the command on a stale replica"
        );
        self.check_permissions(row, args, "lua")
            .map_err(|fault| error!("ERR ACL failure in script: {}", fault.0.trim_start_matches("NOPERM ")))?;
        let Some(Run { declared, read_only, wrote, mut slot, .. }) = self.scripting.running else { return Ok(()) };
        let declares = |flag| declared.is_some_and(|declared| declared.contains(flag));
        require!(
            !(read_only && row.is(Flags::WRITE | Flags::MAY_REPLICATE)),
            "ERR Write commands are not allowed from read-only scripts."
        );
        // Once it has written, stopping it would leave half of its work done.
        if !wrote && !self.applying {
            if row.is(Flags::WRITE) {
                self.check_writable()?;
            }
            let is_short = self.settings.max_memory > 0 && self.stats.out_of_memory;
            require!(
                !(is_short && row.is(Flags::DENYOOM) && !declares(Declared::ALLOW_OOM)),
                "{}",
                Error::OUT_OF_MEMORY
            );
        }
        // But the server would lose far more by passing its limit.
        if row.is(Flags::WRITE | Flags::MAY_REPLICATE) {
            let copies = usize::from(row.is(Flags::DENYOOM)) + 2 * usize::from(self.effects.enabled);
            self.check_room_for(copies * args.iter().map(|arg| arg.len()).sum::<usize>())?;
        }
        if self.settings.cluster_enabled && !self.applying {
            let mut slots = row.find_keys(args).into_iter().map(|(index, _)| key_slot(args[index]));
            if let Some(first) = slots.next() {
                let spans = declared.is_some()
                    && !declares(Declared::ALLOW_CROSS_SLOT_KEYS)
                    && *slot.get_or_insert(first) != first;
                require!(
                    !spans && slots.all(|other| other == first),
                    "ERR Script attempted to access keys that do not hash to the same slot"
                );
                self.check_slot(first, row.flags)?;
            }
        }
        self.scripting.running.iter_mut().for_each(|run| (run.slot, run.wrote) = (slot, wrote || row.is(Flags::WRITE)));
        Ok(())
    }
}

/// A server that logs whole scripts, as Redis 6 can, has given them these replies in order.
fn is_sorted_for_scripts(args: &Args) -> bool {
    let names = ["hkeys", "hvals", "keys", "sdiff", "sinter", "smembers", "sunion"];
    args.first().is_some_and(|name| names.iter().any(|known| is(name, known)))
}

fn parse_reply(reply: &Reply) -> Outcome<Frame> {
    match Frame::parse(&reply.bytes) {
        Ok(Some((Frame::Error(text), _))) => Err(Error(text.into())),
        Ok(parsed) => Ok(parsed.map_or(Frame::Null, |(frame, _)| frame)),
        Err(fault) => fail!("ERR {fault}"),
    }
}
