//! Keeps the manual's lists of commands and settings true to the tables. `UPDATE_DOCS=1` writes them.

use crate::{
    dispatch::table,
    settings::{self, Settings, Traits},
};
use russet_commands::args::text;
use std::collections::BTreeMap;

const MARK: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo test -p russet-server --lib manual -->\n";

fn check(page: &str, generated: &str) {
    let path = format!("{}/../docs/{page}", env!("CARGO_MANIFEST_DIR"));
    let old = std::fs::read_to_string(&path).unwrap();
    let new = format!("{}{MARK}{generated}", old.split_once(MARK).unwrap().0);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &new).unwrap();
    } else {
        assert!(old == new, "docs/{page} is stale; run UPDATE_DOCS=1 cargo test -p russet-server --lib manual");
    }
}

#[test]
fn the_list_of_commands_is_current() {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for row in table().top_level() {
        let subcommands: Vec<_> =
            row.subcommands().iter().map(|it| &it.name[row.name.len() + 1..]).filter(|name| *name != "help").collect();
        let suffix = if subcommands.is_empty() { String::new() } else { format!(" ({})", subcommands.join(", ")) };
        groups.entry(row.group).or_default().push(format!("{}{suffix}", row.name.to_uppercase()));
    }
    let rows: String = groups.iter().map(|(group, names)| format!("| {group} | {} |\n", names.join(", "))).collect();
    check("commands.md", &format!("\n## Every command\n\n| Group | Commands |\n|---|---|\n{rows}"));
}

#[test]
fn the_list_of_settings_is_current() {
    let with = |wanted: Traits| {
        settings::all()
            .iter()
            .filter(move |it| (it.traits & (Traits::INERT | Traits::UNSUPPORTED)).bits() == wanted.bits())
    };
    let default = |setting: &settings::Setting| text(&(setting.show)(&Settings::default())).into_owned();
    let row = |setting: &settings::Setting| {
        let notes = [
            (Traits::FIXED, "only at the start"),
            (Traits::PROTECTED, "needs `enable-protected-configs`"),
            (Traits::HIDDEN, "for tests"),
        ];
        let note = notes.into_iter().find(|(has, _)| setting.traits.contains(*has)).map_or("", |(_, note)| note);
        let shown = Some(default(setting)).filter(|value| !value.is_empty()).map(|value| format!("`{value}`"));
        format!("| `{}` | {} | {note} |\n", setting.names.join("`, `"), shown.unwrap_or_default())
    };
    let effective: String = with(Traits::empty()).map(row).collect();
    let inert: Vec<_> = with(Traits::INERT).map(|setting| format!("`{}`", setting.names[0])).collect();
    let fixed: Vec<_> =
        with(Traits::UNSUPPORTED).map(|setting| format!("`{} {}`", setting.names[0], default(setting))).collect();
    let sections = [
        format!("## In effect\n\n| Setting | Default | Changes |\n|---|---|---|\n{effective}"),
        format!(
            "## Inert\n\nThese tune machinery that Russet does not have. They are accepted, so that a redis.conf loads, and have no effect.\n\n{}\n",
            inert.join(", ")
        ),
        format!("## Accepted with one value only\n\n{}\n", fixed.join(", ")),
    ];
    check("settings.md", &format!("\n{}", sections.join("\n")));
}
