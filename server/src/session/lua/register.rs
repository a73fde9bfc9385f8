//! `redis.register_function`.

use super::{
    declared::Declared,
    libraries::Arguments,
    run::{Function, Kind, Run},
    server::{raise, with_server},
};
use mlua::{Lua, Table, Value};
use std::rc::Rc;

pub const NAME_RULE: &str =
    "names can only contain letters, numbers, or underscores(_) and must be at least one character long";

pub fn is_name(name: &[u8]) -> bool {
    !name.is_empty() && name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
}

/// `redis.register_function(name, callback)`, or with a table of named arguments.
pub fn register(lua: &Lua, args: Arguments) -> mlua::Result<()> {
    let fault = |text: &str| raise(format!("ERR {text}"));
    with_server(|server| {
        let Some(Run { kind: Kind::Library, registered, .. }) = server.run() else {
            return Err(fault("redis.register_function can only be called on FUNCTION LOAD command"));
        };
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
        let function = function.map_err(fault)?;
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
    let mut name = None;
    let mut description = None;
    let mut body = None;
    let mut declared = Declared::empty();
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
