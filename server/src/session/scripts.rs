//! The cache of scripts.

use super::lua::{Declared, Purpose, Vm, sha1_hex, split_shebang, unexpected};
use crate::core::Core;
use ahash::AHashMap;
use russet_commands::{Outcome, args::text, error, require};
use std::{borrow::Cow, rc::Rc};

/// Of the scripts that only EVAL has sent, the least recently used goes when there are more than this.
const MAX_UNPINNED: usize = 500;

#[derive(Clone)]
pub struct Script {
    pub body: Rc<mlua::RegistryKey>,
    pub declared: Option<Declared>,
}

#[derive(Default)]
pub struct Scripts {
    by_digest: AHashMap<String, Script>,
    /// When each script that SCRIPT LOAD has not sent was last used.
    unpinned: AHashMap<String, u64>,
    uses: u64,
    vm: Option<Rc<Vm>>,
    evicted: u64,
    may_call_debug: bool,
}

pub fn in_lower_case(digest: &[u8]) -> Cow<'_, str> {
    match std::str::from_utf8(digest) {
        Ok(digest) if !digest.bytes().fold(false, |found, byte| found | byte.is_ascii_uppercase()) => digest.into(),
        _ => text(digest).to_ascii_lowercase().into(),
    }
}

/// What a script's `#!` line declares, and its code.
fn parse(source: &[u8]) -> Outcome<(Option<Declared>, &[u8])> {
    let Some((words, code)) = split_shebang(source, "Invalid script shebang")? else { return Ok((None, source)) };
    require!(words[0] == b"#!lua", "{}", unexpected("Unexpected engine in script shebang", &words[0]));
    let mut declared = Declared::empty();
    for word in &words[1..] {
        let names = word.strip_prefix(b"flags=").ok_or_else(|| unexpected("Unknown lua shebang option", word))?;
        if names.is_empty() {
            continue;
        }
        for name in names.split(|byte| *byte == b',') {
            declared |= Declared::named(name).ok_or_else(|| unexpected("Unexpected flag in script shebang", name))?;
        }
    }
    Ok((Some(declared), code))
}

impl Scripts {
    pub fn count(&self) -> usize {
        self.by_digest.len()
    }

    pub fn memory(&self) -> usize {
        self.vm.as_ref().map_or(0, |vm| vm.used_memory())
    }

    pub fn evicted(&self) -> u64 {
        self.evicted
    }

    pub fn reset_statistics(&mut self) {
        self.evicted = 0;
    }

    pub(super) fn may_call_debug(&self) -> bool {
        self.may_call_debug
    }

    pub fn allow_debug(&mut self, is_allowed: bool) {
        self.may_call_debug = is_allowed;
    }

    pub(super) fn contains(&self, digest: &[u8]) -> bool {
        self.by_digest.contains_key(&*in_lower_case(digest))
    }

    pub(super) fn declared(&self, script: &[u8], is_digest: bool) -> Option<Declared> {
        if is_digest { self.by_digest.get(&*in_lower_case(script))?.declared } else { parse(script).ok()?.0 }
    }

    pub(super) fn vm(&mut self) -> Outcome<Rc<Vm>> {
        Vm::get_or_start(&mut self.vm, "@user_script")
    }

    pub(super) fn take_for_use(&mut self, digest: &str) -> Option<Script> {
        let script = self.by_digest.get(digest)?.clone();
        self.uses += 1;
        if let Some(used) = self.unpinned.get_mut(digest) {
            *used = self.uses;
        }
        Some(script)
    }

    /// Returns the script's digest. One that is pinned stays until SCRIPT FLUSH.
    pub fn load(&mut self, core: &Core, source: &[u8], pins: bool) -> Outcome<String> {
        let vm = self.vm()?;
        vm.limit_memory(core.budget(), if pins { Purpose::Load } else { Purpose::Run });
        let digest = sha1_hex(source);
        if !self.by_digest.contains_key(&digest) {
            let script = compile(&vm, source).inspect_err(|_| vm.collect_much_garbage())?;
            if !pins && self.unpinned.len() >= MAX_UNPINNED {
                self.evict_oldest();
            }
            self.by_digest.insert(digest.clone(), script);
            self.unpinned.insert(digest.clone(), 0);
        }
        if pins {
            self.unpinned.remove(&digest);
        }
        Ok(digest)
    }

    fn evict_oldest(&mut self) {
        let oldest = self.unpinned.iter().min_by_key(|(_, used)| **used);
        if let Some(digest) = oldest.map(|(digest, _)| digest.clone()) {
            self.unpinned.remove(&digest);
            self.by_digest.remove(&digest);
            self.evicted += 1;
        }
    }

    pub(super) fn flush(&mut self) {
        *self = Self { evicted: self.evicted, may_call_debug: self.may_call_debug, ..Self::default() };
    }
}

fn compile(vm: &Vm, source: &[u8]) -> Outcome<Script> {
    let (declared, code) = parse(source)?;
    let body = vm.compile(code).map_err(|fault| error!("ERR Error compiling script (new function): {fault}"))?;
    Ok(Script { body: Rc::new(body), declared })
}
