//! Which of the runner's variables an agent or a command may see.

use crate::model::ForgeKind;
use crate::settings::AgentKind;

#[rustfmt::skip]
const ORDINARY: [&str; 30] = [
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "LANG", "LANGUAGE", "TZ", "TMPDIR",
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS",
    "CARGO_HOME", "RUSTUP_HOME", "GOPATH", "GOROOT", "JAVA_HOME", "NVM_DIR", "PYENV_ROOT",
    "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR",
];

/// `agent` is `None` for `setup_command` and `verify_command`. `listed` is the setting `agent_env`.
pub fn may_see(name: &str, agent: Option<AgentKind>, listed: &[String]) -> bool {
    if [ForgeKind::GitHub, ForgeKind::Gitea].iter().any(|forge| forge.token_variable() == name) {
        return false;
    }
    let is_ordinary = ORDINARY.contains(&name.to_uppercase().as_str()) || name.starts_with("LC_");
    let is_agents_own = agent.is_some_and(|agent| belongs_to(agent, name));
    is_ordinary || is_agents_own || listed.iter().any(|wanted| wanted == name)
}

/// Its providers' keys and addresses, and its own switches.
fn belongs_to(agent: AgentKind, name: &str) -> bool {
    let starts_with = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let is_any_providers = name.ends_with("_API_KEY") || name.ends_with("_BASE_URL");
    match agent {
        AgentKind::Hermes => is_any_providers,
        AgentKind::Claude => starts_with(&["ANTHROPIC_", "CLAUDE_", "DISABLE_"]),
        AgentKind::Codex => starts_with(&["OPENAI_", "CODEX_"]),
        AgentKind::Opencode => is_any_providers || starts_with(&["OPENCODE_"]),
        AgentKind::Command => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_sees_only_its_own_providers_keys() {
        let agents = [AgentKind::Claude, AgentKind::Codex, AgentKind::Opencode, AgentKind::Command];
        for (name, expected) in [
            ("ANTHROPIC_API_KEY", [true, false, true, false]),
            ("CLAUDE_CODE_OAUTH_TOKEN", [true, false, false, false]),
            ("CODEX_API_KEY", [false, true, true, false]),
            ("OPENCODE_CONFIG", [false, false, true, false]),
            ("GITHUB_TOKEN", [false; 4]),
        ] {
            assert_eq!(agents.map(|agent| may_see(name, Some(agent), &[])), expected, "{name}");
        }
    }

    #[test]
    fn a_providers_key_is_for_the_agent_alone_and_the_token_for_nobody() {
        let token = ForgeKind::Gitea.token_variable();
        let listed = ["DATABASE_URL".to_owned(), token.to_owned()];
        for (name, for_hermes, for_commands) in [
            ("PATH", true, true),
            ("https_proxy", true, true),
            ("DATABASE_URL", true, true),
            ("OPENAI_API_KEY", true, false),
            ("GH_TOKEN", false, false),
            ("SSH_AUTH_SOCK", false, false),
            ("_HERMES_GATEWAY", false, false),
            (token, false, false),
        ] {
            let seen = [Some(AgentKind::Hermes), None].map(|agent| may_see(name, agent, &listed));
            assert_eq!(seen, [for_hermes, for_commands], "{name}");
        }
    }
}
