//! Reading redis.conf and the command line.

use super::{Setting, Settings, named};
use anyhow::{Context, anyhow, bail, ensure};
use russet_commands::args::{excerpt, is, text};
use russet_resp::{quote, split_words};
use std::{
    ffi::OsString,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

const MAX_INCLUDE_DEPTH: usize = 16;
/// The files of modules whose commands Russet has.
const BUILT_IN_MODULES: [&str; 4] = ["rejson", "redisbloom", "libjson", "libvalkey_bloom"];
/// Redis's stock files load these whether or not they are used. Data that needs one is refused by name.
const ABSENT_MODULES: [&str; 2] = ["redisearch", "redistimeseries"];
const SENTINEL_PORT: u16 = 26379;

#[derive(Clone)]
pub struct ConfigFile {
    pub path: PathBuf,
    /// The directory that the server started in, from which a relative `include` counts.
    pub base: PathBuf,
}

/// What the server starts with.
#[derive(Default)]
pub struct Startup {
    pub settings: Settings,
    /// The words after each `user`.
    pub users: Vec<Vec<Vec<u8>>>,
    /// The words after each `sentinel`.
    pub sentinel: Vec<Vec<Vec<u8>>>,
    /// The words after each `rename-command`.
    pub renames: Vec<[Vec<u8>; 2]>,
    /// Those that `loadmodule` names, and that the server starts without.
    pub absent_modules: Vec<&'static str>,
    pub file: Option<ConfigFile>,
    /// The first `save` of a file or a command line replaces the rules, and later ones add to them.
    saw_save: bool,
    /// The first names of the settings that have been set.
    given: Vec<&'static str>,
}

impl Startup {
    /// Reads `[FILE] [--name value...]...`.
    pub fn from_arguments(arguments: impl Iterator<Item = OsString>) -> anyhow::Result<Self> {
        let mut arguments = arguments.map(OsString::into_vec).collect::<Vec<_>>();
        let mut startup = Self::default();
        if arguments.extract_if(.., |argument| argument == b"--sentinel").count() > 0 {
            let settings = &mut startup.settings;
            settings.sentinel_mode = true;
            settings.port = SENTINEL_PORT;
            settings.protected_mode = false;
        }
        if let Ok(port) = std::env::var(russet_protocol::PRIMARY_PORT_VARIABLE) {
            startup.read_directive(&["primary-port".into(), port.into()], 0).context("in the environment")?;
        }
        let mut arguments = arguments.into_iter().peekable();
        if let Some(path) = arguments.next_if(|first| !first.starts_with(b"--")) {
            let path = std::path::absolute(OsString::from_vec(path))?;
            startup.file = Some(ConfigFile { path: path.clone(), base: std::env::current_dir().unwrap_or_default() });
            startup.read_file(&path, 0)?;
            startup.saw_save = false;
        }
        while let Some(option) = arguments.next() {
            let name = option.strip_prefix(b"--").context("only the config file may come before the first --option")?;
            let mut words = split_words(name)?;
            // A value may itself start with two hyphens, as a password can.
            let takes_any = words.len() == 1 && !is(name, "save");
            words.extend(arguments.next_if(|_| takes_any));
            words.extend(std::iter::from_fn(|| arguments.next_if(|value| !value.starts_with(b"--"))));
            startup.read_directive(&words, 0).context("on the command line")?;
        }
        startup.settings.take_managed_defaults(|name| startup.given.contains(&name));
        startup.settings.check().map_err(|fault| anyhow!(fault))?;
        ensure!(
            startup.renames.is_empty() || !startup.settings.is_managed(),
            "rename-command is not for a managed node"
        );
        Ok(startup)
    }

    /// What a start would read if the file held this.
    pub(super) fn from_content(file: &ConfigFile, content: &[u8]) -> anyhow::Result<Self> {
        let mut startup = Self { file: Some(file.clone()), ..Self::default() };
        startup.read_text(content, 0).map(|()| startup)
    }

    fn read_file(&mut self, path: &Path, depth: usize) -> anyhow::Result<()> {
        ensure!(depth <= MAX_INCLUDE_DEPTH, "includes nest more than {MAX_INCLUDE_DEPTH} deep");
        let content = std::fs::read(path).with_context(|| format!("cannot read the config file {}", path.display()))?;
        self.read_text(&content, depth).with_context(|| format!("in {}", path.display()))
    }

    pub fn read_text(&mut self, content: &[u8], depth: usize) -> anyhow::Result<()> {
        for (number, words) in directives(content)? {
            self.read_directive(&words, depth).with_context(|| format!("line {number}"))?;
        }
        Ok(())
    }

    fn read_directive(&mut self, words: &[Vec<u8>], depth: usize) -> anyhow::Result<()> {
        let Some((name, values)) = words.split_first() else { bail!("an option has no name") };
        match values {
            [_, ..] if is(name, "user") => self.users.push(values.to_vec()),
            // The Sentinel writes these to its own file, and its next start would find them twice.
            [_, _, _, ..] if is(name, "sentinel") && depth > 0 => {
                bail!(
                    "a 'sentinel' line about a master must be in the Sentinel's own file, and not in one that it includes"
                )
            }
            [_, ..] if is(name, "sentinel") => self.sentinel.push(values.to_vec()),
            [old, new] if is(name, "rename-command") => self.renames.push([old.clone(), new.clone()]),
            _ if is(name, "rename-command") => {
                bail!("rename-command takes a command and its new name, or \"\" for none")
            }
            [path, ..] if is(name, "loadmodule") => self.note_module(Path::new(&*text(path)))?,
            [path] if is(name, "include") => {
                let base = self.file.as_ref().map(|file| file.base.clone()).unwrap_or_default();
                self.read_file(&base.join(&*text(path)), depth + 1)?
            }
            _ => {
                let setting = named(name).with_context(|| format!("Russet has no setting '{}'", excerpt(name)))?;
                self.set(setting, values).map_err(|fault| anyhow!("{}: {fault}", setting.names[0]))?;
            }
        }
        Ok(())
    }

    fn note_module(&mut self, path: &Path) -> anyhow::Result<()> {
        let name = path.file_stem().unwrap_or_default();
        let absent = ABSENT_MODULES.into_iter().find(|module| name == *module);
        let is_known = absent.is_some() || BUILT_IN_MODULES.iter().any(|module| name == *module);
        ensure!(is_known, "Russet cannot load the module {}; JSON and Bloom filters are built in", path.display());
        self.absent_modules.extend(absent);
        Ok(())
    }

    fn set(&mut self, setting: &Setting, values: &[Vec<u8>]) -> Result<(), String> {
        if values.len() != 1 && !setting.takes_words {
            return Err(format!("it takes one value, and got {}; quote a value that has spaces", values.len()));
        }
        let mut value = values.join(&b' ');
        if setting.names[0] == "save" && std::mem::replace(&mut self.saw_save, true) && !value.is_empty() {
            value = [(setting.show)(&self.settings), value].join(&b' ');
        }
        self.given.push(setting.names[0]);
        (setting.read)(&mut self.settings, &value)
    }
}

/// A line ends in LF, CRLF or CR.
pub(super) fn lines(content: &[u8]) -> impl Iterator<Item = &[u8]> {
    let content = content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content);
    content.chunk_by(|byte, next| *byte != b'\n' && (*byte != b'\r' || *next == b'\n'))
}

pub(super) fn words_of(line: &[u8]) -> Result<Vec<Vec<u8>>, russet_resp::UnbalancedQuotes> {
    if line.trim_ascii_start().starts_with(b"#") { Ok(Vec::new()) } else { split_words(line) }
}

/// The words of each line that has any, with its number. ACL files have this form too.
pub fn directives(content: &[u8]) -> anyhow::Result<Vec<(usize, Vec<Vec<u8>>)>> {
    ensure!(!matches!(content, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]), "the file is UTF-16; save it as UTF-8");
    let mut found = Vec::new();
    for (number, line) in (1..).zip(lines(content)) {
        let words = words_of(line).with_context(|| format!("line {number}"))?;
        found.extend(Some((number, words)).filter(|(_, words)| !words.is_empty()));
    }
    Ok(found)
}

/// A word as it must stand in a file to be read back the same.
pub fn file_word(word: &[u8]) -> String {
    let plain = !word.is_empty() && word.iter().all(|byte| byte.is_ascii_graphic() && !b"\"'".contains(byte));
    if plain { text(word).into_owned() } else { quote(word) }
}

/// The file with these lines, each after `name`, in place of those that start with it.
pub fn replace_directives(old: &[u8], name: &str, values: &[String]) -> Vec<u8> {
    let is_kept = |line: &&[u8]| !words_of(line).is_ok_and(|words| words.first().is_some_and(|first| is(first, name)));
    let kept = lines(old).filter(is_kept).flat_map(|line| [line.trim_ascii_end(), b"\n"].concat());
    kept.chain(values.iter().flat_map(|value| format!("{name} {value}\n").into_bytes())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(content: &[u8]) -> anyhow::Result<Settings> {
        let mut startup = Startup::default();
        startup.read_text(content, 0).map(|()| startup.settings)
    }

    #[test]
    fn a_file_as_windows_saves_it_reads_like_a_clean_one() {
        let clean = read(b"port 7000\nsave 10 1\nsave 20 2\nmaxmemory 1gb\n").unwrap();
        assert_eq!((clean.port, clean.max_memory, &clean.save_rules[..]), (7000, 1 << 30, &[[10, 1], [20, 2]][..]));
        let saved = "\u{feff}PORT 7000\r\n\r\n  # it's a note\r\nsave 10 1\r\nSave\t20 2\r\nmaxmemory 1GB";
        assert!(read(saved.as_bytes()).unwrap() == clean);
        assert!(read(saved.replace('\n', "").as_bytes()).unwrap() == clean);
    }

    #[test]
    fn a_fault_names_its_line_and_keeps_secrets() {
        let fault = |content: &[u8]| format!("{:#}", read(content).err().unwrap());
        assert_eq!(fault(b"\nprot 1"), "line 2: Russet has no setting 'prot'");
        assert_eq!(fault(b"port 70000"), "line 1: port: argument must be between 0 and 65535 inclusive");
        assert!(!fault(b"requirepass hunter two").contains("hunter"));
        assert!(fault(b"\xff\xfep\0").contains("UTF-16"));
    }

    #[test]
    fn options_override_and_may_start_with_hyphens() {
        let arguments = ["--save", "--requirepass", "--x", "--bind", "::1", "127.0.0.1"].map(OsString::from);
        let settings = Startup::from_arguments(arguments.into_iter()).unwrap().settings;
        assert_eq!((settings.save_rules.len(), &settings.password[..], settings.bind.len()), (0, &b"--x"[..], 2));
    }
}
