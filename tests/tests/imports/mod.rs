//! Imports between a crate's top-level modules point one way. The crate's root wires all of them
//! together, so a module that imports something defined there closes a circle too.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

const CRATES: &[&str] = &["cli", "crates/agents", "crates/bridge", "crates/broker", "gateway"];
const ROOT: &str = "lib";

/// What each top-level module imports from.
type Graph = BTreeMap<String, BTreeSet<String>>;

#[test]
fn no_crate_has_a_circle_of_modules() {
    for name in CRATES {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src");
        let graph = graph(&files_in(&source, ""));
        assert!(graph.len() > 2, "{name} has no modules");
        assert_eq!(circle(&graph), None, "in {name}");
    }
}

#[test]
fn a_circle_is_found_however_its_imports_are_spelled() {
    let root = "mod a;\npub mod b;\npub use a::{Shown, other as Renamed};\nstruct Whole;";
    for (file, text, expected) in [
        ("b.rs", "use crate::a::Thing;", Some("a → b → a")),
        ("b.rs", "use super::a;", Some("a → b → a")),
        ("b/mod.rs", "use crate::{\n    b::{x, y},\n    Shown,\n};", Some("a → b → a")),
        ("b/inner.rs", "fn f() { super::super::Renamed() }", Some("a → b → a")),
        ("b.rs", "use crate::Whole;", Some("a → b → lib → a")),
        ("b/inner.rs", "use super::a;", None),
        ("b.rs", "use crate::{b::{x, a}};", None),
        ("b.rs", "/// See [`crate::a`].\n#[cfg(test)]\nmod tests {\n    use crate::a;\n}", None),
    ] {
        let files = [("lib.rs", root), ("a.rs", "use crate::b::Part;"), (file, text)];
        let files = files.map(|(path, text)| (path.to_owned(), text.to_owned()));
        assert_eq!(circle(&graph(&files.into())).as_deref(), expected, "{file}: {text}");
    }
}

/// Each file's text, by its path below `src`. Programs and tests are left out.
fn files_in(directory: &Path, prefix: &str) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if name == "bin" || name.trim_end_matches(".rs").ends_with("tests") {
            continue;
        }
        if entry.path().is_dir() {
            files.extend(files_in(&entry.path(), &format!("{prefix}{name}/")));
        } else if name.ends_with(".rs") {
            files.insert(format!("{prefix}{name}"), fs::read_to_string(entry.path()).unwrap());
        }
    }
    files
}

fn graph(files: &BTreeMap<String, String>) -> Graph {
    let modules = BTreeSet::from_iter(files.keys().map(|path| module_path(path)[0]));
    let root = code(&files["lib.rs"]);
    let exported = exports(&root, &modules);
    let mut graph = Graph::new();
    for (path, text) in files.iter().filter(|(path, _)| *path != "lib.rs") {
        let (own, text) = (module_path(path), code(text));
        let to_root = ["crate::".to_owned(), "super::".repeat(own.len())];
        let paths = to_root.iter().flat_map(|start| text.split(start).skip(1));
        let targets = paths.flat_map(first_segments).map(|name| match modules.contains(name) {
            true => name,
            false => exported.get(name).copied().unwrap_or(ROOT),
        });
        let others = targets.filter(|target| *target != own[0]).map(str::to_owned);
        graph.entry(own[0].to_owned()).or_default().extend(others);
    }
    graph.insert(ROOT.to_owned(), graph.keys().cloned().collect());
    graph
}

fn module_path(file: &str) -> Vec<&str> {
    file.trim_end_matches(".rs").trim_end_matches("/mod").split('/').collect()
}

/// Without comments, and without the tests at the end.
fn code(text: &str) -> String {
    let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n")
}

/// The module behind each name that the root imports or exports.
fn exports<'a>(root: &'a str, modules: &BTreeSet<&str>) -> BTreeMap<&'a str, &'a str> {
    let mut exported = BTreeMap::new();
    for statement in root.split("use ").skip(1).filter_map(|rest| rest.split(';').next()) {
        let mut words = words(statement).filter(|word| !matches!(*word, "crate" | "self"));
        if let Some(module) = words.next().filter(|first| modules.contains(first)) {
            exported.extend(words.map(|name| (name, module)));
        }
    }
    exported
}

/// `a::b` gives `a`, and `{a::{b, c}, d}` gives `a` and `d`.
fn first_segments(path: &str) -> Vec<&str> {
    let mut starts = vec![0];
    let mut depth = 0;
    for (at, character) in path.char_indices() {
        match character {
            '{' => depth += 1,
            '}' => depth -= 1,
            ',' if depth == 1 && !path[at + 1..].trim_start().starts_with('}') => starts.push(at),
            _ => {}
        }
        if depth == 0 {
            break;
        }
    }
    starts.into_iter().filter_map(|start| words(&path[start..]).next()).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|word| !word.is_empty())
}

/// One of the shortest circles through the first module that is on any.
fn circle(graph: &Graph) -> Option<String> {
    graph.keys().find_map(|start| {
        let mut seen = BTreeSet::new();
        let mut trails = std::collections::VecDeque::from([(start, start.clone())]);
        while let Some((module, trail)) = trails.pop_front() {
            for next in graph[module].iter().filter(|next| seen.insert(*next)) {
                let trail = format!("{trail} → {next}");
                if next == start {
                    return Some(trail);
                }
                trails.push_back((next, trail));
            }
        }
        None
    })
}
