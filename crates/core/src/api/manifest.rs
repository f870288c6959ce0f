//! What Hermes must know before the library is loaded, generated from the code. A test guards the committed copies.

use clap::CommandFactory;
use rules::settings::{keys, typed};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::arguments::{ClaimArguments, HandoffArguments, NoteArguments, ReviewArguments};
use super::command::CommandLine;
use super::{hooks, tools};
use crate::app::setup::how_to_make_github_token;

/// `hermes_issues/tools.json`.
pub fn registration() -> Value {
    let commands = CommandLine::command();
    let commands =
        commands.get_subcommands().map(|command| (command.get_name(), command.get_about().map(ToString::to_string)));
    let mut built = CommandLine::command();
    built.build();
    let help =
        built.get_subcommands_mut().map(|command| (command.get_name().to_owned(), command.render_help().to_string()));
    let schemas = [
        tool::<ClaimArguments>(tools::CLAIM),
        tool::<NoteArguments>(tools::NOTE),
        tool::<HandoffArguments>(tools::HANDOFF),
        tool::<ReviewArguments>(tools::REVIEW),
    ];
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "tools": schemas,
        "conditional_tools": [tools::REVIEW],
        "hooks": hooks::FIELDS.iter().copied().collect::<Value>(),
        "commands": commands.collect::<Value>(),
        "how_to_make_github_token": how_to_make_github_token("https://github.com"),
        "help": help.collect::<Value>(),
    })
}

/// Kept to the keywords that every model provider accepts.
fn tool<T: JsonSchema>(name: &str) -> Value {
    let generator = SchemaSettings::openapi3().with(|settings| settings.inline_subschemas = true).into_generator();
    let schema = generator.into_root_schema_for::<T>().to_value();
    let description = |schema: &Value| schema["description"].as_str().unwrap_or_default().replace('\n', " ");
    let properties = schema["properties"].as_object().into_iter().flatten().map(|(name, property)| {
        let mut plain = json!({"type": property["type"], "description": description(property)});
        if let Some(choices) = property.get("enum") {
            plain["enum"] = choices.clone();
        }
        (name.clone(), plain)
    });
    let required = schema.get("required").cloned().unwrap_or(json!([]));
    let parameters = json!({"type": "object", "properties": properties.collect::<Map<_, _>>(), "required": required});
    json!({"name": name, "description": description(&schema), "parameters": parameters})
}

/// The generated part of `plugin.yaml`.
pub fn manifest_yaml() -> String {
    let registration = registration();
    let tools = registration["tools"].as_array().into_iter().flatten().filter_map(|tool| tool["name"].as_str());
    let mut lines = vec![format!("version: {}", registration["version"]), "provides_tools:".into()];
    lines.extend(tools.map(|tool| format!("  - {tool}")));
    lines.push("provides_hooks:".into());
    lines.extend(hooks::FIELDS.iter().map(|(hook, _)| format!("  - {hook}")));
    lines.push("config_schema:".into());
    for key in keys::all() {
        let default = match key.kind {
            "string" => json!(key.default).to_string(),
            "list" => json!(typed::list(&key.default.into()).expect("a default is valid")).to_string(),
            "object" => "{}".into(),
            _ => key.default.into(),
        };
        lines.push(format!(
            "  {}:\n    type: {}\n    default: {default}\n    description: {}",
            key.name,
            key.kind,
            json!(key.meaning)
        ));
    }
    lines.join("\n")
}

/// The tables in `docs/reference/settings.md`.
pub fn settings_table() -> String {
    let row = |key: &keys::Key| {
        let default = if key.default.is_empty() { String::new() } else { format!("`{}`", key.default) };
        format!("\n| `{}` | {default} | {} |", key.name, key.meaning.replace('*', "`*`"))
    };
    let table = |(heading, keys): &(&str, &[keys::Key])| {
        format!(
            "### {heading}\n\n| key | default | meaning |\n|---|---|---|{}",
            keys.iter().map(row).collect::<String>()
        )
    };
    keys::GROUPS.iter().map(table).collect::<Vec<_>>().join("\n\n")
}
