//! EVAL, and the cache of scripts.

use super::{
    Declared,
    run::{Call, Kind},
    split_keys, split_shebang, unexpected,
    vm::{Purpose, Vm},
};
use crate::{
    args::{Args, integer, is, text},
    commands::is_async,
    engine::Engine,
    error::{Error, Outcome, error, fail, require},
    table::{commands, container, help},
};
use ahash::AHashMap;
use sha1::{Digest, Sha1};
use std::{borrow::Cow, rc::Rc};

commands! {
    "eval", -3, [NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS SCRIPTING MAY_REPLICATE], [counted(2, 1, RW | ACCESS | UPDATE)]
        => eval;
    "eval_ro", -3, [READONLY NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS SCRIPTING], [counted(2, 1, RO | ACCESS)]
        => eval;
    "evalsha", -3, [NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS SCRIPTING MAY_REPLICATE], [counted(2, 1, RW | ACCESS | UPDATE)]
        => eval_by_digest;
    "evalsha_ro", -3, [READONLY NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS SCRIPTING], [counted(2, 1, RO | ACCESS)]
        => eval_by_digest;
    "script", -2, [], [] => container;
    "script|debug", 3, [NOSCRIPT SCRIPTING], [] => debug;
    "script|exists", -3, [NOSCRIPT SCRIPTING], [], "all_shards >agg_logical_and" => exists;
    "script|flush", -2, [NOSCRIPT SCRIPTING], [], "all_nodes >all_succeeded" => flush;
    "script|help", 2, [LOADING STALE SCRIPTING], [] => help;
    "script|kill", 2, [NOSCRIPT ALLOW_BUSY SCRIPTING], [], "all_shards >one_succeeded"
        => |cx, _| cx.kill_script(Kind::Script);
    "script|load", 3, [NOSCRIPT STALE SCRIPTING], [], "all_nodes >all_succeeded"
        => |cx, args| cx.load_script(args[2], true).map(|digest| cx.reply.bulk(digest));
}

/// Of the scripts that only EVAL has sent, the least recently used goes when there are more than this.
const MAX_UNPINNED: usize = 500;
const NO_SCRIPT: Error = Error::fixed("NOSCRIPT No matching script. Please use EVAL.");

struct Script {
    body: Rc<mlua::RegistryKey>,
    declared: Option<Declared>,
}

#[derive(Default)]
pub struct Scripts {
    by_digest: AHashMap<String, Script>,
    /// When each script that SCRIPT LOAD has not sent was last used.
    unpinned: AHashMap<String, u64>,
    uses: u64,
    vm: Option<Rc<Vm>>,
    pub evicted: u64,
    /// DEBUG SET-DISABLE-DENY-SCRIPTS, which lets scripts call DEBUG.
    pub allows_any_command: bool,
}

pub fn sha1_hex(bytes: &[u8]) -> String {
    hex::encode(Sha1::digest(bytes))
}

fn in_lower_case(digest: &[u8]) -> Cow<'_, str> {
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
        for name in names.split(|byte| *byte == b',').filter(|_| !names.is_empty()) {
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
        self.vm.as_ref().map_or(0, |vm| vm.lua.used_memory())
    }

    pub(super) fn declared(&self, script: &[u8], is_digest: bool) -> Option<Declared> {
        if is_digest { self.by_digest.get(&*in_lower_case(script))?.declared } else { parse(script).ok()?.0 }
    }

    fn vm(&mut self) -> Outcome<Rc<Vm>> {
        let vm = self
            .vm
            .take()
            .map_or_else(|| Vm::new("@user_script").map(Rc::new), Ok)
            .map_err(|fault| error!("ERR {fault}"))?;
        Ok(self.vm.insert(vm).clone())
    }

    /// Returns the script's digest.
    fn load(&mut self, source: &[u8], pin: bool) -> Outcome<String> {
        let digest = sha1_hex(source);
        if !self.by_digest.contains_key(&digest) {
            let (declared, code) = parse(source)?;
            let body = self
                .vm()?
                .compile(code)
                .map_err(|fault| error!("ERR Error compiling script (new function): {fault}"))?;
            let oldest = self
                .unpinned
                .iter()
                .filter(|_| !pin && self.unpinned.len() >= MAX_UNPINNED)
                .min_by_key(|(_, used)| **used);
            if let Some(oldest) = oldest.map(|(digest, _)| digest.clone()) {
                self.unpinned.remove(&oldest);
                self.by_digest.remove(&oldest);
                self.evicted += 1;
            }
            self.by_digest.insert(digest.clone(), Script { body: Rc::new(body), declared });
            self.unpinned.insert(digest.clone(), 0);
        }
        if pin {
            self.unpinned.remove(&digest);
        }
        Ok(digest)
    }
}

impl Engine {
    /// Returns the script's digest. One that is pinned stays until SCRIPT FLUSH.
    pub fn load_script(&mut self, source: &[u8], pin: bool) -> Outcome<String> {
        let vm = self.scripting.scripts.vm()?;
        vm.limit_memory(self, if pin { Purpose::Load } else { Purpose::Run });
        let digest = self.scripting.scripts.load(source, pin);
        if digest.is_err() {
            vm.collect_much_garbage();
        }
        digest
    }
}

fn eval(cx: &mut Engine, args: &Args) -> Outcome {
    split_keys(&args[2..], integer(args[2])?)?;
    let digest = cx.load_script(args[1], false)?;
    run(cx, &digest, args)
}

fn eval_by_digest(cx: &mut Engine, args: &Args) -> Outcome {
    require!(args[1].len() == 40, "{NO_SCRIPT}");
    run(cx, &in_lower_case(args[1]), args)
}

fn run(cx: &mut Engine, digest: &str, args: &Args) -> Outcome {
    let ((keys, arguments), scripts) = (split_keys(&args[2..], integer(args[2])?)?, &mut cx.scripting.scripts);
    let (body, declared) =
        scripts.by_digest.get(digest).map(|script| (script.body.clone(), script.declared)).ok_or(NO_SCRIPT)?;
    scripts.uses += 1;
    scripts.unpinned.get_mut(digest).into_iter().for_each(|used| *used = scripts.uses);
    let vm = scripts.vm()?;
    cx.run_script(&vm, Call { kind: Kind::Script, name: digest, body: &body, declared, keys, arguments }, args)
}

fn exists(cx: &mut Engine, args: &Args) -> Outcome {
    cx.reply.array(args.len() - 2);
    Ok(args[2..]
        .iter()
        .for_each(|digest| cx.reply.flag(cx.scripting.scripts.by_digest.contains_key(&*in_lower_case(digest)))))
}

fn flush(cx: &mut Engine, args: &Args) -> Outcome {
    require!(is_async(&args[2..]).is_some(), "ERR SCRIPT FLUSH only support SYNC|ASYNC option");
    let scripts = &mut cx.scripting.scripts;
    (scripts.by_digest, scripts.unpinned, scripts.vm) = Default::default();
    Ok(cx.reply.ok())
}

fn debug(cx: &mut Engine, args: &Args) -> Outcome {
    if is(args[2], "no") { Ok(cx.reply.ok()) } else { fail!("ERR Russet has no Lua debugger") }
}
