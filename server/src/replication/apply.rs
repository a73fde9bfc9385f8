//! Applying a write log: an AOF, a primary's stream, or an archive's.

use crate::{
    args::{ArgList, Args, excerpt, is, text},
    cluster::HOLDINGS_NOTE,
    engine::Engine,
    error::{Outcome, error, fail},
    logged::{Part, check_logged, classify},
    settings::FailedWrites,
    table::Row,
};
use russet_resp::{Limits, RequestParser, parse_integer};

fn resolve(args: &Args) -> Outcome<(&'static Row, Part)> {
    classify(args).map_err(|fault| error!("ERR {fault}"))
}

impl Engine {
    /// Runs `work` in the mode for logs: nothing expires, nothing is logged again, and replies go nowhere.
    /// `db` is the log's selected database, before and after.
    pub fn applying_log<R>(&mut self, db: &mut usize, work: impl FnOnce(&mut Self) -> R) -> R {
        let outer = (std::mem::take(&mut self.reply), self.db.selected(), self.applying);
        self.applying = true;
        self.refresh_modes();
        self.db.select(*db);
        let result = work(self);
        *db = self.db.selected();
        (self.reply, self.applying) = (outer.0, outer.2);
        self.db.select(outer.1);
        self.refresh_modes();
        result
    }

    /// Gives each write of a unit to `run`, and stops at its first error or at a command that no log may hold.
    pub fn apply_unit(
        &mut self,
        mut unit: &[u8],
        mut run: impl FnMut(&mut Self, &'static Row, &Args) -> Outcome,
    ) -> Outcome {
        let mut parser = std::mem::take(&mut self.replication.parser);
        while let Ok(Some(length)) = parser.parse(unit, &Limits::LOG) {
            let args: ArgList = parser.arguments(unit).collect();
            let (row, part) = resolve(&args)?;
            match part {
                Part::Bracket => {}
                Part::Note => args.get(1).into_iter().for_each(|note| self.read_note(note)),
                Part::Replconf => self
                    .replication
                    .upstream
                    .iter_mut()
                    .for_each(|link| link.owes_ack |= args.get(1).is_some_and(|it| is(it, "getack"))),
                Part::Select => self.call(row, &args).map_err(|_| {
                    error!("ERR the log selects database {}, which this server lacks", excerpt(args[1]))
                })?,
                Part::Scripts => self.apply_write(row, &args)?,
                Part::Write => run(self, row, &args)?,
            }
            self.reply.bytes.clear();
            unit = &unit[length..];
        }
        if unit.is_empty() {
            self.replication.parser = parser;
        }
        Ok(())
    }

    /// Whether Russet has all that a unit needs.
    pub fn check_unit(&self, mut unit: &[u8]) -> Outcome {
        let mut parser = RequestParser::default();
        while let Ok(Some(length)) = parser.parse(unit, &Limits::LOG) {
            let args: ArgList = parser.arguments(unit).collect();
            let checked = if self.stops_at_failed_write() { check_logged(&args) } else { classify(&args).map(drop) };
            checked.map_err(|fault| error!("ERR {fault}"))?;
            unit = &unit[length..];
        }
        Ok(())
    }

    fn read_note(&mut self, note: &[u8]) {
        match note.strip_prefix(HOLDINGS_NOTE.as_bytes()) {
            Some(holdings) => self.log.holdings = text(holdings).parse().ok(),
            None => self.log.time = parse_integer(note).map_or(self.log.time, i64::unsigned_abs),
        }
    }

    /// Runs a write from an AOF or a primary. To go on after one that fails is to serve other data than the source's.
    pub fn apply_write(&mut self, row: &'static Row, args: &Args) -> Outcome {
        let Err(error) = self.call(row, args) else { return Ok(()) };
        self.stats.failed_log_commands += 1;
        let fault = check_logged(args).err();
        let fault = fault
            .unwrap_or_else(|| format!("the logged command '{}' failed: {}", row.name, self.loggable_error(&error)));
        if self.stops_at_failed_write() {
            fail!("ERR {fault}; with propagation-error-behavior ignore, such a write is left out");
        }
        if self.stats.failed_log_commands.is_power_of_two() {
            log::warn!("The data may differ from its source, as {fault}");
        }
        Ok(())
    }

    fn stops_at_failed_write(&self) -> bool {
        match self.settings.failed_writes {
            FailedWrites::Stop => true,
            FailedWrites::StopReplicas => self.persistence.loading.is_none(),
            FailedWrites::PassOver => false,
        }
    }
}
