//! The server's log, in the line format of Redis or as JSON.

use crate::settings::Settings;
use anyhow::Context;
use jiff::Timestamp;
use serde_json::json;
use std::{
    fmt::{self, Write},
    fs::File,
    sync::OnceLock,
};
use tracing::{Event, Level, Subscriber, field::Field, level_filters::LevelFilter};
use tracing_subscriber::{
    Registry,
    filter::Targets,
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer, writer::BoxMakeWriter},
    layer::SubscriberExt,
    registry::LookupSpan,
    reload,
};

static FILTER: OnceLock<reload::Handle<Targets, Registry>> = OnceLock::new();

pub fn start(settings: &Settings) -> anyhow::Result<()> {
    let output = match settings.log_file.as_str() {
        "" => BoxMakeWriter::new(std::io::stdout),
        path => {
            let file = File::options().append(true).create(true).open(path);
            BoxMakeWriter::new(file.with_context(|| format!("cannot open the log file {path}"))?)
        }
    };
    let format = if settings.logs_json { Format::Json } else { Format::Redis };
    let lines = tracing_subscriber::fmt::layer().log_internal_errors(false).event_format(format).with_writer(output);
    let (filter, handle) = reload::Layer::new(own_events(settings.log_level));
    tracing::subscriber::set_global_default(Registry::default().with(filter).with(lines))?;
    FILTER.get_or_init(|| handle);
    Ok(())
}

pub fn set_level(level: LevelFilter) {
    if let Some(filter) = FILTER.get() {
        // It fails only once the subscriber is gone.
        _ = filter.reload(own_events(level));
    }
}

fn own_events(level: LevelFilter) -> Targets {
    Targets::new().with_target("russet_server", level)
}

enum Format {
    Redis,
    /// With the fields that the operator's and the agent's lines have.
    Json,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for Format {
    fn format_event(&self, _: &FmtContext<S, N>, mut out: Writer, event: &Event) -> fmt::Result {
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| _ = write!(message, "{value:?}"));
        let level = *event.metadata().level();
        let now = Timestamp::now();
        match self {
            Self::Json => {
                let line = json!({"timestamp": now.to_string(), "level": level.as_str(), "message": message});
                writeln!(out, "{line}")
            }
            Self::Redis => {
                let time = now.strftime("%d %b %Y %H:%M:%S%.3f");
                // A user's text must not be able to forge a line.
                let message = message.replace(['\r', '\n'], " ");
                writeln!(out, "{}:M {time} {} {message}", std::process::id(), sign_of(level))
            }
        }
    }
}

fn sign_of(level: Level) -> char {
    match level {
        Level::ERROR | Level::WARN => '#',
        Level::INFO => '*',
        Level::DEBUG => '-',
        Level::TRACE => '.',
    }
}
