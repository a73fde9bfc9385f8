//! The commands on data, and the table in which every command is declared.
//!
//! A data command sees a [`Context`] and nothing else: no socket, no file, no other client and no peer.
#![allow(clippy::unit_arg, reason = "handlers end in `Ok(cx.reply.ok())`")]

pub mod args;
mod comparison;
mod context;
pub mod data;
mod effects;
mod error;
pub mod glob;
mod long_double;
pub mod table;
pub mod values;

pub use comparison::Comparison;
pub use context::{Caller, Context, FollowUp, Handler, KeyWait, Limits};
pub use effects::Effects;
pub use error::{Error, Outcome};
