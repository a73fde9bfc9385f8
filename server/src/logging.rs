//! The server's log, in the line format of Redis or as JSON.

use crate::{args::excerpt, engine::Engine, error::Error, settings::Settings};
use anyhow::Context;
use env_logger::{Target, fmt::Formatter};
use jiff::Timestamp;
use log::{Level, LevelFilter, Record};
use serde_json::json;
use std::{
    fs::File,
    io::{self, Write},
};

pub fn start(settings: &Settings) -> anyhow::Result<()> {
    let target = match settings.log_file.as_str() {
        "" => Target::Stdout,
        path => {
            let file = File::options().append(true).create(true).open(path);
            Target::Pipe(Box::new(file.with_context(|| format!("cannot open the log file {path}"))?))
        }
    };
    let format = if settings.logs_json { write_json } else { write_line };
    env_logger::Builder::new()
        .target(target)
        .filter_module("russet_server", LevelFilter::Trace)
        .format(format)
        .try_init()?;
    log::set_max_level(settings.log_level);
    Ok(())
}

fn write_line(out: &mut Formatter, record: &Record) -> io::Result<()> {
    let sign = match record.level() {
        Level::Error | Level::Warn => '#',
        Level::Info => '*',
        Level::Debug => '-',
        Level::Trace => '.',
    };
    let time = Timestamp::now().strftime("%d %b %Y %H:%M:%S%.3f");
    // A user's text must not be able to forge a line.
    let message = record.args().to_string().replace(['\r', '\n'], " ");
    writeln!(out, "{}:M {time} {sign} {message}", std::process::id())
}

/// With the fields that the operator's and the agent's lines have.
fn write_json(out: &mut Formatter, record: &Record) -> io::Result<()> {
    let (time, message) = (Timestamp::now().to_string(), record.args().to_string());
    writeln!(out, "{}", json!({"timestamp": time, "level": record.level().as_str(), "message": message}))
}

impl Engine {
    /// A key's name for the log.
    pub fn loggable(&self, key: &[u8]) -> String {
        if self.settings.hides_user_data { "(redacted)".into() } else { format!("'{}'", excerpt(key)) }
    }

    /// A command's error for the log. Past its code, it may quote the user's data.
    pub fn loggable_error<'a>(&self, error: &'a Error) -> &'a str {
        if self.settings.hides_user_data { error.0.split(' ').next().unwrap_or_default() } else { &error.0 }
    }
}
