//! Which module needs which, among the members of each folder.

use crate::source::{Path, Source};
use std::collections::{BTreeMap, BTreeSet};

/// Stands, among a folder's members, for the code in its own `mod.rs`, `lib.rs` or `main.rs`.
const OWN_FILE: &str = "(self)";

/// For each member of a folder, the members that it needs, each with one import that shows it.
type Needs = BTreeMap<String, BTreeMap<String, String>>;

pub struct Graph {
    folders: BTreeMap<Path, Needs>,
    top_level: Vec<String>,
}

impl Graph {
    /// Reads a crate from its `lib.rs` or `main.rs`.
    pub fn read(root: &std::path::Path) -> Result<Self, String> {
        let mut modules = Modules::default();
        modules.read(Path::new(), root, root.parent().unwrap_or(root))?;
        let mut graph = Self { folders: BTreeMap::new(), top_level: modules.0[&Path::new()].children.clone() };
        for (module, source) in &modules.0 {
            for path in &source.paths {
                if let Some(target) = modules.resolve(module, path) {
                    graph.add(module, &target, path);
                }
            }
        }
        Ok(graph)
    }

    /// An import counts in the innermost folder that holds both of its ends.
    fn add(&mut self, from: &Path, to: &Path, import: &Path) {
        if from == to {
            return;
        }
        let depth = from.iter().zip(to).take_while(|(one, other)| one == other).count();
        let member = |module: &Path| module.get(depth).cloned().unwrap_or(OWN_FILE.into());
        let needs = self.folders.entry(from[..depth].to_vec()).or_default();
        let example = format!("{} names {}", name_of(from), import.join("::"));
        needs.entry(member(from)).or_default().entry(member(to)).or_insert(example);
    }

    /// One circle in each folder that has any.
    pub fn circles(&self) -> Vec<String> {
        self.circles_down_to(usize::MAX)
    }

    /// The same among the top-level modules alone.
    pub fn top_level_circles(&self) -> Vec<String> {
        self.circles_down_to(0)
    }

    fn circles_down_to(&self, depth: usize) -> Vec<String> {
        let mut circles = Vec::new();
        for (folder, needs) in self.folders.iter().filter(|(folder, _)| folder.len() <= depth) {
            let found = needs.keys().filter_map(|member| shortest_circle(needs, member));
            if let Some(imports) = found.min_by_key(Vec::len) {
                circles.push(format!("a circle in {}: {}", name_of(folder), imports.join("; ")));
            }
        }
        circles
    }

    /// `layers` lists every top-level module, the highest layer first. A layer's modules are separated by spaces.
    pub fn imports_that_point_up(&self, layers: &[&str]) -> Vec<String> {
        let depth_of = |module: &str| layers.iter().position(|layer| layer.split(' ').any(|name| name == module));
        let mut faults = Vec::new();
        for module in &self.top_level {
            if depth_of(module).is_none() {
                faults.push(format!("the module {module} is in no layer"));
            }
        }
        for (from, needs) in self.folders.get(&Path::new()).into_iter().flatten() {
            for (to, example) in needs {
                // The crate's root has no depth, which puts it above every layer.
                if depth_of(to) < depth_of(from) {
                    faults.push(format!("an import points up, from {from} to {to}: {example}"));
                }
            }
        }
        faults
    }
}

fn name_of(module: &Path) -> String {
    if module.is_empty() { "the crate's root".into() } else { module.join("::") }
}

/// The imports that lead from `start` back to it.
fn shortest_circle(needs: &Needs, start: &str) -> Option<Vec<String>> {
    let mut seen = BTreeSet::new();
    let mut ways = vec![(start, Vec::new())];
    while !ways.is_empty() {
        for (member, imports) in std::mem::take(&mut ways) {
            for (next, example) in needs.get(member).into_iter().flatten() {
                let longer = [&imports[..], std::slice::from_ref(example)].concat();
                if next == start {
                    return Some(longer);
                }
                if seen.insert(next) {
                    ways.push((next, longer));
                }
            }
        }
    }
    None
}

#[derive(Default)]
struct Modules(BTreeMap<Path, Source>);

impl Modules {
    fn read(&mut self, module: Path, file: &std::path::Path, folder: &std::path::Path) -> Result<(), String> {
        let text = std::fs::read_to_string(file).map_err(|error| format!("{}: {error}", file.display()))?;
        let source = Source::parse(&text).map_err(|error| format!("{}: {error}", file.display()))?;
        for child in &source.children {
            let child_folder = folder.join(child);
            let beside = child_folder.with_extension("rs");
            let child_file = if beside.exists() { beside } else { child_folder.join("mod.rs") };
            self.read([&module[..], std::slice::from_ref(child)].concat(), &child_file, &child_folder)?;
        }
        self.0.insert(module, source);
        Ok(())
    }

    /// The module that defines what `path` names, if it is in this crate.
    fn resolve(&self, from: &Path, path: &[String]) -> Option<Path> {
        let mut module = from.clone();
        for (index, segment) in path.iter().enumerate() {
            let source = &self.0[&module];
            match segment.as_str() {
                "crate" => module.clear(),
                "super" => _ = module.pop(),
                "self" => {}
                _ if source.children.contains(segment) => module.push(segment.clone()),
                _ if index == 0 => return None,
                _ => {
                    let export = source.exports.iter().find(|export| export.last() == Some(segment));
                    return match export {
                        Some(export) => self.resolve(&module, export),
                        None => Some(module),
                    };
                }
            }
        }
        Some(module)
    }
}
