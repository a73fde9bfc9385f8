//! Applying a write log: an AOF, a primary's stream, or an archive's.

use super::host::Host;
use crate::{
    log::{Part, check_logged, classify},
    settings::FailedWrites,
};
use russet_commands::{
    Outcome,
    args::{ArgList, Args, excerpt, is},
    error, fail,
    table::Row,
};
use russet_protocol::LogNote;
use russet_resp::{Limits, RequestParser};

/// Runs `work` in the mode for logs: nothing expires, nothing is logged again, and replies go nowhere.
/// `db` is the log's selected database, before and after.
pub fn applying_log<H: Host + ?Sized, R>(host: &mut H, db: &mut usize, work: impl FnOnce(&mut H) -> R) -> R {
    let before = host.core().begin_applying(*db);
    let result = work(host);
    *db = host.core().end_applying(before);
    result
}

#[derive(Default)]
pub struct Applier {
    /// Kept from one unit to the next, for its memory.
    parser: RequestParser,
    has_met_getack: bool,
}

impl Applier {
    /// Whether the log has asked its reader to say how far it is.
    pub fn has_met_getack(&self) -> bool {
        self.has_met_getack
    }

    /// Gives each write of a whole unit to `run`, and stops at its first error or at a command that no log may hold.
    pub fn apply_unit(
        &mut self,
        host: &mut dyn Host,
        mut unit: &[u8],
        mut run: impl FnMut(&mut dyn Host, &'static Row, &Args) -> Outcome,
    ) -> Outcome {
        let table = host.core().table;
        while !unit.is_empty()
            && let Ok(Some(length)) = self.parser.parse(unit, &Limits::LOG)
        {
            let args: ArgList = self.parser.arguments(unit).collect();
            let (row, part) = classify(table, &args).map_err(|fault| error!("ERR {fault}"))?;
            match part {
                Part::Bracket => {}
                Part::Note => {
                    if let Some(note) = args.get(1).and_then(|text| LogNote::parse(text)) {
                        host.core().log.read_note(note);
                    }
                }
                Part::Replconf => self.has_met_getack |= args.get(1).is_some_and(|option| is(option, "getack")),
                Part::Select => host.call(row, &args).map_err(|_| {
                    error!("ERR the log selects database {}, which this server lacks", excerpt(args[1]))
                })?,
                Part::Scripts => apply_write(host, row, &args)?,
                Part::Write => run(host, row, &args)?,
            }
            host.core().reply.bytes.clear();
            unit = &unit[length..];
        }
        Ok(())
    }
}

/// Whether Russet has all that a unit needs.
pub fn check_unit(host: &mut dyn Host, mut unit: &[u8]) -> Outcome {
    let table = host.core().table;
    let checks_options = stops_at_failed_write(host);
    let mut parser = RequestParser::default();
    while let Ok(Some(length)) = parser.parse(unit, &Limits::LOG) {
        let args: ArgList = parser.arguments(unit).collect();
        let checked = if checks_options { check_logged(table, &args) } else { classify(table, &args).map(drop) };
        checked.map_err(|fault| error!("ERR {fault}"))?;
        unit = &unit[length..];
    }
    Ok(())
}

/// Runs a write from an AOF or a primary. To go on after one that fails is to serve other data than the source's.
#[inline]
pub fn apply_write(host: &mut dyn Host, row: &'static Row, args: &Args) -> Outcome {
    let Err(error) = host.call(row, args) else { return Ok(()) };
    let stops = stops_at_failed_write(host);
    let core = host.core();
    core.stats.failed_log_commands += 1;
    let fault = check_logged(core.table, args).err().unwrap_or_else(|| {
        format!("the logged command '{}' failed: {}", row.name, core.settings.loggable_error(&error))
    });
    if stops {
        fail!("ERR {fault}; with propagation-error-behavior ignore, such a write is left out");
    }
    if core.stats.failed_log_commands.is_power_of_two() {
        tracing::warn!("The data may differ from its source, as {fault}");
    }
    Ok(())
}

fn stops_at_failed_write(host: &mut dyn Host) -> bool {
    let (persistence, core) = host.persistence();
    match core.settings.failed_writes {
        FailedWrites::Stop => true,
        FailedWrites::StopReplicas => !persistence.is_loading(),
        FailedWrites::PassOver => false,
    }
}
