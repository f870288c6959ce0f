//! Holds the boundaries that `docs/internals/architecture.md` draws, by reading the source.

use std::fs;
use std::path::Path;

/// Any layer may use these.
const SHARED: [&str; 3] = ["edges", "env", "error"];

/// Each folder of the core, and the others that it may name.
const LAYERS: [(&str, &[&str]); 13] = [
    // It also owns what outlives a call: the HTTP client and the open databases.
    ("api/mod.rs", &["app", "forge::http", "store", "workshop"]),
    ("api/", &["api", "app"]),
    ("app/", &["app", "workers", "views", "engine", "lookup", "forge", "store", "workshop"]),
    ("workers/runner/", &["workers::runner", "engine", "lookup", "forge", "store", "workshop"]),
    ("workshop/", &["workshop"]),
    ("workers/hermes/", &["workers::hermes", "engine", "lookup", "forge", "store"]),
    ("workers/copilot/", &["workers::copilot", "engine", "lookup", "forge", "store"]),
    ("engine/", &["engine", "lookup", "forge", "store"]),
    ("views/", &["views", "lookup", "forge", "store"]),
    ("lookup/", &["lookup", "forge", "store"]),
    ("forge/", &["forge"]),
    ("store/", &["store"]),
    ("env.rs", &["store"]),
];

/// Text that may stand only in these files of the core.
const CONFINED: [(&str, &[&str]); 10] = [
    ("gitea::", &["forge/gitea/", "engine/session.rs", "app/setup.rs"]),
    ("ForgeKind::Gitea", &["forge/gitea/", "engine/session.rs", "app/setup.rs"]),
    ("github::", &["forge/github/", "engine/session.rs"]),
    ("wire::", &["forge/"]),
    ("dyn Writer", &["engine/outbox.rs"]),
    (".apply(", &["engine/outbox.rs"]),
    ("Outbox::new(", &["engine/session.rs"]),
    ("Change::Merge(", &["engine/merging.rs", "forge/"]),
    ("rusqlite", &["store/"]),
    ("clap", &["api/"]),
];

/// Some of the forges' words for states and events.
const WIRE_STRINGS: [&str; 12] = [
    "REQUEST_CHANGES",
    "change_title",
    "repo.issues",
    "MERGEABLE",
    "CLEAN",
    "OPEN",
    "APPROVED",
    "Bot",
    "completed",
    "labeled",
    "cross-referenced",
    "github-actions",
];

struct Source {
    /// From its crate's `src/`.
    path: String,
    /// Without comments and tests.
    code: String,
}

fn sources_of(crate_name: &str) -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(crate_name).join("src");
    let mut folders = vec![root.clone()];
    let mut sources = Vec::new();
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "rs") && !path.ends_with("tests.rs") {
                let text = fs::read_to_string(&path).unwrap();
                let before_tests = text.split("#[cfg(test)]\nmod tests").next().unwrap();
                let lines: Vec<_> = before_tests.lines().filter(|line| !line.trim().starts_with("//")).collect();
                let path = path.strip_prefix(&root).unwrap().to_str().unwrap().replace('\\', "/");
                sources.push(Source { path, code: lines.join("\n") });
            }
        }
    }
    assert!(sources.len() > 20, "the sources of {crate_name} were not found");
    sources
}

/// What follows each `crate::`. A list in braces counts as each of its entries.
fn paths_named(code: &str) -> Vec<&str> {
    let mut paths = Vec::new();
    for rest in code.split("crate::").skip(1) {
        match rest.strip_prefix('{') {
            Some(list) => paths.extend(list.split('}').next().unwrap().split(',').map(str::trim)),
            None => paths.extend(rest.split([';', ' ', '(', '{']).next()),
        }
    }
    paths
}

#[test]
fn calls_go_down_only() {
    for Source { path, code } in sources_of("core") {
        let allowed = match LAYERS.iter().find(|(folder, _)| path.starts_with(folder)) {
            Some((_, allowed)) => *allowed,
            None if ["lib.rs", "edges.rs", "workers/mod.rs"].contains(&path.as_str()) => &[],
            None => panic!("{path} is in no layer: add it to LAYERS, and to the map in docs/internals/architecture.md"),
        };
        for named in paths_named(&code) {
            assert!(allowed.iter().chain(&SHARED).any(|layer| named.starts_with(layer)), "{path} uses {named}");
        }
        // These would reach another layer without `crate::`.
        let is_top_of_layer = LAYERS.iter().any(|(folder, _)| path == format!("{folder}mod.rs"));
        let way_round = if is_top_of_layer { "super::" } else { "super::super" };
        assert!(!code.contains(way_round), "{path} goes round this test");
    }
}

#[test]
fn only_the_outbox_writes_and_only_the_session_chooses_a_forge() {
    let sources = sources_of("core");
    for (text, places) in CONFINED {
        let found: Vec<_> = sources.iter().filter(|source| source.code.contains(text)).collect();
        assert!(!found.is_empty(), "`{text}` is nowhere, so this row holds nothing");
        for Source { path, .. } in found {
            assert!(places.iter().any(|place| path.starts_with(place)), "{path} has `{text}`");
        }
    }
    for Source { path, code } in sources.iter().filter(|source| source.path.starts_with("views/")) {
        assert!(!code.contains(".write("), "{path} writes");
    }
}

#[test]
fn a_forges_strings_stay_in_its_folder() {
    let sources: Vec<_> = sources_of("core").into_iter().chain(sources_of("rules")).collect();
    for word in WIRE_STRINGS {
        let found: Vec<_> = sources.iter().filter(|source| source.code.contains(&format!("\"{word}\""))).collect();
        assert!(!found.is_empty(), "`{word}` is nowhere, so it holds nothing");
        for Source { path, .. } in found {
            assert!(
                path.starts_with("forge/") && path.matches('/').count() > 1 && !path.starts_with("forge/http/"),
                "{path} has `{word}`"
            );
        }
    }
}

#[test]
fn the_gate_knows_no_worker_and_alone_makes_a_permit() {
    for Source { path, code } in sources_of("rules") {
        let names_worker = code.to_lowercase().contains("copilot") || code.contains("WorkerKind");
        assert!(!path.starts_with("gate/") || !names_worker, "{path} names a worker");
        let makes_permit = code.replace("-> gate::MergePermit {", "").contains("MergePermit {");
        assert!(path == "gate/merge.rs" || !makes_permit, "{path} makes a permit");
    }
}

#[test]
fn the_rules_depend_on_no_network_database_or_runtime() {
    let manifest = include_str!("../../rules/Cargo.toml");
    let table = manifest.split("[dependencies]\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let names: Vec<_> = table.lines().map(|line| line.split(['.', ' ']).next().unwrap()).collect();
    assert_eq!(
        names.join(" "),
        "base64 glob icu_normalizer jiff once_cell percent-encoding pulldown-cmark regex-lite schemars secrecy serde \
         serde_json sha2 shlex strsim thiserror url"
    );
    for Source { path, code } in sources_of("rules") {
        for forbidden in ["async ", "::now()", "std::fs", "std::net", "std::env"] {
            assert!(!code.contains(forbidden), "{path} has `{forbidden}`");
        }
    }
}
