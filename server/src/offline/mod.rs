//! What the server can tell without running: of files, of settings, and of the commands in a log.

pub mod check;
mod logged;
#[cfg(test)]
mod manual;
mod preflight;

pub use logged::{check_logged, has_command, key_matches, keys_changed_by, keys_of};
pub use preflight::{check_acl, check_config, check_setting};
