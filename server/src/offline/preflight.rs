//! Whether a server would start with a setting or an ACL file, for one who writes those for it.

use crate::{
    dispatch::table,
    session::acl,
    settings::{self, Settings, Traits, file::Startup},
};
use russet_commands::args::excerpt;

/// Checks one setting by itself, with its value as CONFIG SET takes it.
pub fn check_setting(name: &str, value: &str) -> Result<(), String> {
    let Some(setting) = settings::named(name.as_bytes()) else {
        return Err(format!("Russet has no setting '{}'", excerpt(name.as_bytes())));
    };
    let mut settings = Settings::default();
    (setting.read)(&mut settings, value.as_bytes()).map_err(|fault| {
        let fault = if setting.traits.contains(Traits::SECRET) { "its value is not valid" } else { &fault };
        format!("{name}: {fault}")
    })?;
    settings.check_values().map_err(|fault| format!("{name}: {fault}"))
}

/// Checks the content of a config file, and the files that it includes.
pub fn check_config(content: &[u8]) -> anyhow::Result<()> {
    let mut startup = Startup::default();
    startup.read_text(content, 0)?;
    startup.settings.check().map_err(anyhow::Error::msg)
}

/// Checks the content of an ACL file.
pub fn check_acl(text: &str) -> Result<(), String> {
    let settings = Settings { acl_file: "line".into(), ..Settings::default() };
    let users = acl::users_in(table(), text.as_bytes(), &settings);
    users.map(drop).map_err(|fault| format!("{fault:#}").replacen("line:", "line ", 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_refused_as_a_start_would_refuse_it() {
        assert_eq!(check_setting("maxmemory-policy", "allkeys-lru"), Ok(()));
        assert_eq!(check_setting("save", "60 1 10 100"), Ok(()));
        assert_eq!(check_setting("maxmemory-polcy", "x"), Err("Russet has no setting 'maxmemory-polcy'".into()));
        assert_eq!(check_setting("maxmemory", "1Gi"), Err("maxmemory: argument must be a memory value".into()));
        assert!(check_setting("syslog-enabled", "yes").is_err());
        assert!(check_setting("rename-command", "FLUSHALL hidden").is_err());
        assert!(check_setting("latency-tracking-info-percentiles", "50 101").is_err());
    }

    #[test]
    fn a_bad_acl_is_refused_by_its_line_and_keeps_its_passwords() {
        assert_eq!(check_acl("# apps\nuser app on >secret ~app:* +@read\n"), Ok(()));
        let lines = [
            "user app on >hunter2 +nosuch",
            "user app on hunter2",
            "user app on >my hunter2",
            "user app on #hunter2",
            "user app on (>hunter2 +get)",
            "user app on (>hunter2",
            "user app on \">hunter2",
            "user russet-system on >hunter2",
            "hunter2",
        ];
        for line in lines {
            let fault = check_acl(&format!("user other\n{line}")).unwrap_err();
            assert!(fault.starts_with("line 2") && !fault.contains("hunter2"), "{fault}");
        }
    }
}
