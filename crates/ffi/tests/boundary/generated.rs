//! Committed files that must say what the code says. `cargo xtask generate` rewrites them.

use std::fs;

use hermes_issues_core::api::manifest;

use crate::root;

fn expect_file(name: &str, expected: &str) {
    let path = root().join(name);
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        fs::write(&path, expected).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == expected, "{name} is out of date: run `cargo xtask generate`");
}

/// The lines between `generated: begin` and `generated: end`.
fn expect_section(name: &str, expected: &str) {
    let text = fs::read_to_string(root().join(name)).unwrap();
    let lines: Vec<_> = text.lines().collect();
    let place = |mark| lines.iter().position(|line| line.contains(mark)).unwrap();
    let whole = [&lines[..=place("generated: begin")], &[expected], &lines[place("generated: end")..], &[""]].concat();
    expect_file(name, &whole.join("\n"));
}

#[test]
fn the_header_is_current() {
    let ffi = root().join("crates/ffi");
    let config = cbindgen::Config::from_file(ffi.join("cbindgen.toml")).unwrap();
    let mut header = Vec::new();
    cbindgen::Builder::new()
        .with_config(config)
        .with_src(ffi.join("src/lib.rs"))
        .generate()
        .unwrap()
        .write(&mut header);
    expect_file("crates/ffi/include/hermes_issues.h", &String::from_utf8(header).unwrap());
}

#[test]
fn the_tool_schemas_are_current() {
    expect_file("hermes_issues/tools.json", &format!("{:#}\n", manifest::registration()));
}

#[test]
fn the_manifest_and_the_manual_have_every_setting() {
    expect_section("plugin.yaml", &manifest::manifest_yaml());
    expect_section("docs/reference/settings.md", &manifest::settings_table());
}

#[test]
fn the_first_60_characters_of_a_description_are_a_whole_sentence() {
    for tool in manifest::registration()["tools"].as_array().unwrap() {
        assert!(tool["description"].as_str().unwrap().find(". ").unwrap() < 60, "{tool}");
    }
}
