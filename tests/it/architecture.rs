//! Imports go one way: between layers, and between the files of `sim` and of `cli`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

const LAYERS: [&str; 12] = [
    "engine", "stats", "model", "policy", "analysis", "sim", "plan", "data", "scenario", "study",
    "report", "cli",
];

type Module = Vec<String>;

/// The modules under `folder`, with their code but for its tests.
fn modules(folder: PathBuf, path: &[String], all: &mut BTreeMap<Module, String>) {
    for entry in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = entry.file_stem().unwrap().to_string_lossy().into_owned();
        let own = if name == "mod" { path.to_vec() } else { [path, &[name]].concat() };
        if entry.is_dir() && !entry.ends_with("sim/reference") {
            modules(entry, &own, all);
        } else if entry.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&entry).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests").next().unwrap().lines();
            all.insert(
                own,
                code.filter(|line| !line.trim().starts_with("//")).collect::<Vec<_>>().join("\n"),
            );
        }
    }
}

/// For each module, those that its code names by a path.
fn imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let mut all = BTreeMap::new();
    modules(Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut all);
    let mut imports = BTreeMap::new();
    for (module, code) in &all {
        // `super::{a, b}` names both.
        let mut code = code.clone();
        while let Some((before, rest)) = code.split_once("super::{") {
            let (list, after) = rest.split_once('}').unwrap();
            let paths: String =
                list.split(',').map(|item| format!("super::{} ", item.trim())).collect();
            code = format!("{before}{paths}{after}");
        }
        let mut named = BTreeSet::new();
        for path in code.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':') {
            let mut target = module.clone();
            for part in path.split("::").filter(|_| path.contains("::")) {
                match part {
                    "crate" => target.clear(),
                    "super" => drop(target.pop()),
                    _ if all.contains_key(&[&target[..], &[part.into()]].concat()) => {
                        target.push(part.into())
                    }
                    _ => break,
                }
            }
            if target != *module && !target.is_empty() {
                named.insert(target);
            }
        }
        imports.insert(module.clone(), named);
    }
    imports
}

#[test]
fn a_layer_uses_only_those_before_it() {
    let layer = |module: &Module| LAYERS.iter().position(|name| *name == module[0]);
    for (module, named) in imports().iter().filter(|(module, _)| layer(module).is_some()) {
        for other in named {
            assert!(layer(other) <= layer(module), "{module:?} uses {other:?}");
        }
    }
}

#[test]
fn sim_and_cli_have_no_circles_of_imports() {
    let mut left = imports();
    left.retain(|module, _| module[0] == "sim" || module[0] == "cli");
    assert!(left.len() > 50 && left.values().map(BTreeSet::len).sum::<usize>() > 200);
    // Whatever is not on or before a circle can be taken away, from the end.
    while let Some(last) =
        left.iter().find(|(_, named)| named.iter().all(|other| !left.contains_key(other)))
    {
        let last = last.0.clone();
        left.remove(&last);
    }
    assert!(left.is_empty(), "{:?}", left.keys());
}
