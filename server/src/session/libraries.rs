//! Function libraries, which are part of the data: they are saved, logged and replicated.

use super::lua::{Function, NAME_RULE, Vm, is_name, split_shebang, unexpected};
use russet_commands::{
    Outcome,
    args::{excerpt, is, text},
    error, require,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

pub struct Library {
    pub name: String,
    pub source: Vec<u8>,
    pub functions: Vec<Rc<Function>>,
}

#[derive(Clone, Default)]
pub struct Libraries {
    libraries: BTreeMap<String, Rc<Library>>,
    /// By name in lower case.
    functions: BTreeMap<String, Rc<Function>>,
    vm: Option<Rc<Vm>>,
}

impl Libraries {
    pub fn by_name(&self) -> &BTreeMap<String, Rc<Library>> {
        &self.libraries
    }

    pub fn sources(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.libraries.values().map(|library| &library.source)
    }

    pub(super) fn vm(&mut self) -> Outcome<Rc<Vm>> {
        Vm::get_or_start(&mut self.vm, "@user_function")
    }

    /// Drops the interpreter too.
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    pub(super) fn function(&self, name: &[u8]) -> Option<&Rc<Function>> {
        self.functions.get(&text(name).to_lowercase())
    }

    pub fn function_count(&self) -> usize {
        self.functions.len()
    }

    pub fn memory(&self) -> usize {
        self.vm.as_ref().map_or(0, |vm| vm.used_memory())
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
