//! The user's settings for each agent, as its private home gets them.
//!
//! They keep the model. They lose hooks, plugins and MCP servers, which name programs outside and often hold a token
//! for the forge.

use once_cell::sync::Lazy;
use regex_lite::Regex;
use serde_json::{Map, Value, json};

use super::network::Address;
use crate::runner::environment::Variables;

/// Hermes accepts no login without a refresh token. The real one stays outside, since it works only once.
const NO_REFRESH_TOKEN: &str = "held-by-the-runner";

/// The sections of Hermes's `config.yaml` that bear on one chat in a terminal.
#[rustfmt::skip]
const HERMES_SECTIONS: [&str; 34] = [
    "_config_version", "model", "providers", "custom_providers", "fallback_providers", "fallback_model",
    "credential_pool_strategies", "openrouter", "bedrock", "vertex", "moa", "auxiliary", "delegation", "model_catalog",
    "agent", "toolsets", "tools", "terminal", "web", "browser", "code_execution", "tool_output", "tool_loop_guardrails",
    "file_read_max_chars", "context_file_max_chars", "context", "compression", "prompt_caching", "memory", "skills",
    "approvals", "security", "network", "timezone",
];
const CLAUDE_LEFT_OUT: [&str; 6] = ["sandbox", "hooks", "statusLine", "enabledPlugins", "mcpServers", "env"];

static MODEL_ADDRESS: Lazy<Regex> = Lazy::new(|| {
    Regex::new(r#"(?i)(?:base_?url|api_base|endpoint\w*|_host)\\?["']?\s*[:=]\s*\\?["']?(https?://[^\s"'\\]+)"#)
        .expect("the pattern is fixed")
});
/// A string, which stays, or a comment or a last comma.
static BEYOND_JSON: Lazy<Regex> = Lazy::new(|| {
    Regex::new(r#"("(?:\\.|[^"\\])*")|//[^\n]*|/\*(?s:.*?)\*/|,(\s*[}\]])"#).expect("the pattern is fixed")
});

/// The addresses that settings, arguments or `NAME=value` lines give for a model.
pub fn model_addresses_in(text: &str) -> Vec<Address> {
    MODEL_ADDRESS.captures_iter(text).filter_map(|found| Address::of_url(&found[1])).collect()
}

/// `agent_args` can ask for an MCP server as a toolset, by its name.
pub fn hermes_config(users: &Map<String, Value>, agent_args: &str) -> Value {
    let mut config = users.clone();
    config.retain(|section, _| HERMES_SECTIONS.contains(&section.as_str()));
    let mut servers = users.get("mcp_servers").and_then(Value::as_object).cloned().unwrap_or_default();
    let words: Vec<_> = agent_args.split([' ', ',', '=', '"', '\'']).map(|it| it.trim_start_matches("mcp-")).collect();
    servers.retain(|name, _| words.contains(&name.as_str()));
    config.insert("mcp_servers".into(), servers.into());
    // The rest of that section has passwords, and variables for containers.
    if let Some(Value::Object(terminal)) = config.get_mut("terminal") {
        terminal.retain(|key, _| ["timeout", "lifetime_seconds", "env_passthrough"].contains(&key.as_str()));
    }
    for (section, key, value) in [
        // Any other would need a socket or a key that leads out of the sandbox.
        ("terminal", "backend", json!("local")),
        // Each new home would download this scanner of commands, and `--yolo` ignores what it says.
        ("security", "tirith_enabled", json!(false)),
    ] {
        let mut keys = config.get(section).and_then(Value::as_object).cloned().unwrap_or_default();
        keys.insert(key.into(), value);
        config.insert(section.into(), keys.into());
    }
    config.into()
}

/// For any part of Hermes's `auth.json`.
pub fn without_refresh_tokens(logins: &Value) -> Value {
    let entry = |(key, value): (&String, &Value)| {
        let is_refresh_token = key.to_lowercase().contains("refresh_token") && value.is_string();
        (key.clone(), if is_refresh_token { NO_REFRESH_TOKEN.into() } else { without_refresh_tokens(value) })
    };
    match logins {
        Value::Object(entries) => Value::Object(entries.iter().map(entry).collect()),
        Value::Array(items) => items.iter().map(without_refresh_tokens).collect(),
        other => other.clone(),
    }
}

/// Claude Code's `settings.json`, and apart from it the variables that it sets.
pub fn claude_settings(users: &str) -> (Map<String, Value>, Variables) {
    let mut settings: Map<String, Value> = serde_json::from_str(users).unwrap_or_default();
    let text_of = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let set = settings.get("env").and_then(Value::as_object).into_iter().flatten();
    let variables = set.map(|(name, value)| (name.clone(), text_of(value))).collect();
    settings.retain(|key, _| !CLAUDE_LEFT_OUT.contains(&key.as_str()));
    (settings, variables)
}

/// Codex's `config.toml`.
pub fn codex_config(users: &str) -> String {
    let is_left_out = |name: &str| ["mcp_servers", "hooks", "plugins"].iter().any(|start| name.starts_with(start));
    let mut is_in_left_out_table = false;
    let mut config = String::new();
    for line in users.lines() {
        let start = line.trim_start();
        if start.starts_with('[') {
            is_in_left_out_table = is_left_out(start.trim_start_matches(['[', ' ', '"']));
        }
        if !is_in_left_out_table && !start.starts_with("mcp_servers") && !start.starts_with('#') {
            config.extend([line, "\n"]);
        }
    }
    config
}

/// OpenCode's `opencode.json`, which may have comments. `None` if it cannot be read.
pub fn opencode_config(users: &str) -> Option<String> {
    // A comment can stand between a last comma and its bracket.
    let json = BEYOND_JSON.replace_all(&BEYOND_JSON.replace_all(users, "$1$2"), "$1$2").into_owned();
    let mut config: Map<String, Value> = serde_json::from_str(&json).ok()?;
    config.remove("mcp");
    Some(Value::from(config).to_string())
}

/// Whether OpenCode's `auth.json` has only keys and tokens. Another kind of entry makes it fetch settings, so one agent
/// could instruct the next.
pub fn is_plain_opencode_login(file: &str) -> bool {
    let logins: Option<Map<String, Value>> = serde_json::from_str(file).ok();
    logins.is_some_and(|logins| logins.values().all(|login| login["type"] == "api" || login["type"] == "oauth"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hermes_keeps_its_model_and_only_the_servers_that_are_asked_for() {
        let users = json!({
            "model": {"default": "m"}, "terminal": {"backend": "docker", "timeout": 9, "sudo_password": "abc"}, "plugins": {}, "hooks": {},
            "telegram": {"token": "abc"}, "mcp_servers": {"github": {"token": "abc"}, "docs": {"url": "u"}},
        });
        let expected = json!({
            "model": {"default": "m"}, "terminal": {"timeout": 9, "backend": "local"},
            "mcp_servers": {"docs": {"url": "u"}}, "security": {"tirith_enabled": false},
        });
        assert_eq!(hermes_config(users.as_object().unwrap(), "-t terminal,docs"), expected);
    }

    #[test]
    fn no_refresh_token_is_lent() {
        let login = |refresh: &str| json!({"access_token": "a", "refresh_token": refresh});
        let store = |refresh| json!({"providers": {"p": {"tokens": login(refresh)}}, "pool": {"p": [login(refresh)]}});
        assert_eq!(without_refresh_tokens(&store("once")), store(NO_REFRESH_TOKEN));
    }

    #[test]
    fn claude_code_loses_its_hooks_and_its_own_sandbox() {
        let (settings, variables) = claude_settings(r#"{"model": "m", "hooks": {}, "sandbox": {}, "env": {"A": 1}}"#);
        assert_eq!(Value::from(settings), json!({"model": "m"}));
        assert_eq!(variables, [("A".into(), "1".into())].into());
    }

    #[test]
    fn codex_and_opencode_lose_their_mcp_servers() {
        let codex =
            "model = 'm'\n[mcp_servers.github]\nargs = [\n'a']\n[mcp_servers.github.env]\nT = 'abc'\n[tui]\na = 1\n";
        assert_eq!(codex_config(codex), "model = 'm'\n[tui]\na = 1\n");
        let opencode = "{\"url\": \"http://a,]\", /* old */ \"mcp\": {\"T\": \"abc\"}, // the end\n}";
        assert_eq!(opencode_config(opencode).unwrap(), r#"{"url":"http://a,]"}"#);
    }

    #[test]
    fn a_login_that_fetches_settings_is_not_plain() {
        for (kind, expected) in [("api", true), ("oauth", true), ("wellknown", false)] {
            assert_eq!(is_plain_opencode_login(&json!({"p": {"type": kind}}).to_string()), expected);
        }
    }

    #[test]
    fn a_models_address_is_found_and_no_other() {
        let text = "OPENAI_BASE_URL=http://localhost:1/v1\nbase_url = 'https://a'\n{\"baseURL\":\"http://b:2\",\"url\":\"http://c\"}";
        let addresses: Vec<_> = model_addresses_in(text).iter().map(Address::to_string).collect();
        assert_eq!(addresses, ["localhost:1", "a:443", "b:2"]);
    }
}
