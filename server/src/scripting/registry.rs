//! Function libraries, which are part of the data: they are saved, logged and replicated.

use super::{
    Declared,
    libraries::Arguments,
    run::{Kind, Run},
    split_shebang, unexpected,
    vm::{self, Purpose, Vm, raise, with_engine},
};
use crate::{
    args::{excerpt, is, text},
    engine::Engine,
    error::{Outcome, error, require},
};
use mlua::{Lua, Table, Value};
use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

const NAME_RULE: &str =
    "names can only contain letters, numbers, or underscores(_) and must be at least one character long";

pub struct Function {
    pub name: String,
    pub description: Option<Vec<u8>>,
    pub declared: Declared,
    pub body: mlua::RegistryKey,
}

pub struct Library {
    pub name: String,
    pub source: Vec<u8>,
    pub functions: Vec<Rc<Function>>,
}

#[derive(Clone, Default)]
pub struct Registry {
    pub libraries: BTreeMap<String, Rc<Library>>,
    /// By name in lower case.
    functions: BTreeMap<String, Rc<Function>>,
    pub(super) vm: Option<Rc<Vm>>,
    /// What the library that is loading has registered so far.
    registered: Vec<Rc<Function>>,
}

impl Registry {
    pub fn named(&self, name: &[u8]) -> Option<&Rc<Function>> {
        self.functions.get(&text(name).to_lowercase())
    }

    pub fn count(&self) -> usize {
        self.functions.len()
    }

    pub fn memory(&self) -> usize {
        self.vm.as_ref().map_or(0, |vm| vm.lua.used_memory())
    }

    pub fn remove(&mut self, name: &str) -> bool {
        let library = self.libraries.remove(name);
        library
            .iter()
            .flat_map(|library| &library.functions)
            .for_each(|function| _ = self.functions.remove(&function.name.to_lowercase()));
        library.is_some()
    }

    /// Adds libraries, all or none.
    pub fn add(&mut self, libraries: Vec<Library>, replace: bool) -> Outcome {
        let names: BTreeSet<_> = libraries.iter().map(|library| &library.name).collect();
        require!(names.len() == libraries.len(), "ERR A library is given twice");
        let old: Vec<_> = names.iter().filter_map(|name| self.libraries.get(*name)).collect();
        require!(replace || old.is_empty(), "ERR Library {} already exists", old[0].name);
        let freed: BTreeSet<_> =
            old.iter().flat_map(|library| &library.functions).map(|it| it.name.to_lowercase()).collect();
        let mut added = BTreeMap::new();
        for function in libraries.iter().flat_map(|library| &library.functions) {
            let name = function.name.to_lowercase();
            let is_free = freed.contains(&name) || !self.functions.contains_key(&name);
            require!(
                is_free && added.insert(name, function.clone()).is_none(),
                "ERR Function {} already exists",
                function.name
            );
        }
        names.into_iter().for_each(|name| _ = self.remove(name));
        self.functions.extend(added);
        Ok(self.libraries.extend(libraries.into_iter().map(|library| (library.name.clone(), Rc::new(library)))))
    }
}

fn is_name(name: &[u8]) -> bool {
    !name.is_empty() && name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
}

/// A library's name, from its `#!` line, and its code.
pub fn parse(source: &[u8]) -> Outcome<(String, &[u8])> {
    let (words, code) =
        split_shebang(source, "Invalid library metadata")?.ok_or_else(|| error!("ERR Missing library metadata"))?;
    let mut name = None;
    for word in &words[1..] {
        let (_, value) = word
            .split_at_checked(5)
            .filter(|(key, _)| is(key, "name="))
            .ok_or_else(|| unexpected("Invalid metadata value given", word))?;
        require!(name.replace(value).is_none(), "ERR Invalid metadata value, name argument was given multiple times");
    }
    let name = name.ok_or_else(|| error!("ERR Library name was not given"))?;
    require!(is_name(name), "ERR Library {NAME_RULE}");
    require!(is(&words[0], "#!lua"), "ERR Engine '{}' not found", excerpt(&words[0][2..]));
    Ok((text(name).into_owned(), code))
}

pub fn library_name(source: &[u8]) -> Outcome<String> {
    parse(source).map(|(name, _)| name)
}

impl Engine {
    /// Runs a library's top level, without yet adding it.
    pub(super) fn compile_library(&mut self, source: &[u8]) -> Outcome<Library> {
        let ((name, code), slot) = (parse(source)?, &mut self.scripting.functions.vm);
        let vm = slot
            .clone()
            .map_or_else(|| Vm::new("@user_function").map(Rc::new), Ok)
            .map_err(|fault| error!("ERR {fault}"))?;
        *slot = Some(vm.clone());
        vm.limit_memory(self, Purpose::Load);
        let body = vm.compile(code).map_err(|fault| error!("ERR Error compiling function: {fault}"))?;
        let outer = self.scripting.running.replace(Run::library(self.clock.tick() / 1000));
        let outcome = vm::lend(self, || vm.call_library(&body));
        self.scripting.running = outer;
        vm.collect_much_garbage();
        let functions = std::mem::take(&mut self.scripting.functions.registered);
        outcome.map_err(|fault| error!("ERR Error registering functions: {fault}"))?;
        require!(!functions.is_empty(), "ERR No functions registered");
        Ok(Library { name, source: source.to_vec(), functions })
    }

    /// Adds a library from a snapshot.
    pub fn load_library(&mut self, source: &[u8]) -> Outcome {
        let library = self.compile_library(source)?;
        self.scripting.functions.add(vec![library], true)
    }
}

/// `redis.register_function(name, callback)`, or with a table of named arguments.
pub fn register(lua: &Lua, args: Arguments) -> mlua::Result<()> {
    let fault = |text: &str| raise(format!("ERR {text}"));
    with_engine(|cx| {
        if cx.scripting.running.as_ref().is_none_or(|run| run.kind != Kind::Library) {
            return Err(fault("redis.register_function can only be called on FUNCTION LOAD command"));
        }
        let function = match &args[..] {
            [Value::String(name), Value::Function(body)] => Ok(Function {
                name: name.to_string_lossy(),
                description: None,
                declared: Declared::empty(),
                body: lua.create_registry_value(body)?,
            }),
            [Value::String(_), _] => Err("second argument to redis.register_function must be a function"),
            [_, _] => Err("first argument to redis.register_function must be a string"),
            [Value::Table(named)] => from_table(lua, named),
            [_] => Err(
                "calling redis.register_function with a single argument is only applicable to Lua table (representing named arguments).",
            ),
            _ => Err("wrong number of arguments to redis.register_function"),
        };
        let (function, registered) = (function.map_err(fault)?, &mut cx.scripting.functions.registered);
        if !is_name(function.name.as_bytes()) {
            return Err(fault(&format!("Library {NAME_RULE}")));
        }
        if registered.iter().any(|other| other.name == function.name) {
            return Err(fault("Function already exists in the library"));
        }
        Ok(registered.push(Rc::new(function)))
    })
}

fn from_table(lua: &Lua, named: &Table) -> Result<Function, &'static str> {
    let (mut name, mut description, mut body, mut declared) = (None, None, None, Declared::empty());
    for (key, value) in named.pairs::<Value, Value>().flatten() {
        let key = key.as_string().ok_or("named argument key given to redis.register_function is not a string")?;
        match (key.to_string_lossy().to_lowercase().as_str(), value) {
            ("function_name", Value::String(text)) => name = Some(text.to_string_lossy()),
            ("function_name", _) => {
                return Err("function_name argument given to redis.register_function must be a string");
            }
            ("description", Value::String(text)) => description = Some(text.as_bytes().to_vec()),
            ("description", _) => return Err("description argument given to redis.register_function must be a string"),
            ("callback", Value::Function(function)) => body = lua.create_registry_value(function).ok(),
            ("callback", _) => return Err("callback argument given to redis.register_function must be a function"),
            ("flags", Value::Table(flags)) => {
                let flag = |value: Value| Declared::named(&value.as_string()?.as_bytes());
                declared =
                    flags.sequence_values().flatten().map(flag).collect::<Option<_>>().ok_or("unknown flag given")?;
            }
            ("flags", _) => {
                return Err("flags argument to redis.register_function must be a table representing function flags");
            }
            _ => return Err("unknown argument given to redis.register_function"),
        }
    }
    let name = name.ok_or("redis.register_function must get a function name argument")?;
    Ok(Function {
        name,
        description,
        declared,
        body: body.ok_or("redis.register_function must get a callback argument")?,
    })
}
