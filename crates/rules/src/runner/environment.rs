//! Which of the runner's variables an agent or a command may see: what configures, and only for an agent what
//! authenticates to its model.

use std::collections::BTreeMap;

use crate::model::{APP_KEY_VARIABLE, ForgeKind};
use crate::sandbox::build_files::without_logins_in_urls;
use crate::settings::AgentKind;
use crate::text::{is_secret_like, sets_a_secret};

pub type Variables = BTreeMap<String, String>;

// In these lists, a `*` stands for the start or the end of a name. Letter case makes no difference.

const ORDINARY: [&str; 9] = ["PATH", "USER", "LOGNAME", "SHELL", "TERM", "LANG", "LANGUAGE", "TZ", "LC_*"];
/// The proxy variables. They are passed on with their logins, without which nothing could be reached.
pub const PROXIES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];

/// Variables that name toolchains, libraries and certificates.
#[rustfmt::skip]
const PATHS_TO_READ: [&str; 34] = [
    "RUSTUP_HOME", "GOROOT", "JAVA_HOME", "NVM_DIR", "PYENV_ROOT", "RBENV_ROOT", "VOLTA_HOME", "ASDF_DIR", "ASDF_DATA_DIR",
    "MISE_DATA_DIR", "SDKMAN_DIR", "DOTNET_ROOT", "ANDROID_HOME", "MAVEN_HOME", "CONDA_PREFIX",
    "PKG_CONFIG_PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "CMAKE_PREFIX_PATH", "LIBCLANG_PATH",
    "PIP_FIND_LINKS", "UV_FIND_LINKS", "PIP_CONSTRAINT", "UV_CONSTRAINT",
    "*SSL_CERT_FILE", "SSL_CERT_DIR", "*_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "PIP_CERT",
    "NPM_CONFIG_CAFILE", "CARGO_HTTP_CAINFO",
];
/// Variables that name the user's own folders and files. In the sandbox, the private home takes their place.
#[rustfmt::skip]
const USERS_PLACES: [&str; 10] = [
    "HOME", "TMPDIR", "CARGO_HOME", "GOPATH", "GOENV", "GRADLE_USER_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME",
    "XDG_DATA_HOME", "XDG_RUNTIME_DIR",
];
/// Variables that configure builds. They are passed on unless they match [`PLACES_OF_BUILDS`] or hold a secret.
#[rustfmt::skip]
const OF_BUILDS: [&str; 42] = [
    "PIP_*", "UV_*", "POETRY_*", "PYENV_VERSION", "PYTHONUTF8", "PYTHONDONTWRITEBYTECODE",
    "NPM_CONFIG_*", "YARN_*", "COREPACK_*", "NODE_OPTIONS",
    "RUSTUP_*", "RUSTFLAGS", "CARGO_REGISTR*", "CARGO_HTTP_*", "CARGO_NET_*", "CARGO_BUILD_*", "CARGO_PROFILE_*",
    "CARGO_INCREMENTAL", "GOPROXY", "GONOPROXY", "GOPRIVATE", "GOSUMDB", "GONOSUMDB", "GOFLAGS", "GOTOOLCHAIN", "CGO_*",
    "NIX_*", "PKG_CONFIG*", "CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "SDKROOT", "DEVELOPER_DIR",
    "JAVA_TOOL_OPTIONS", "MAVEN_OPTS", "GRADLE_OPTS", "RBENV_VERSION", "CONDA_CHANNEL*", "HF_ENDPOINT",
];
/// Variables that would make builds share a folder with the user or with each other.
#[rustfmt::skip]
const PLACES_OF_BUILDS: [&str; 12] = [
    "*_DIR", "*CACHE", "*_FOLDER", "*_HOME", "*PREFIX", "PIP_TARGET", "*_ENVIRONMENT", "*_CONFIG_FILE", "*USERCONFIG",
    "*GLOBALCONFIG", "*_VIRTUALENVS_PATH", "*_CLIENT_CERT",
];
const ANY_PROVIDERS: [&str; 3] = ["*_API_KEY", "*_BASE_URL", "AWS_BEARER_TOKEN_BEDROCK"];

fn is_among(name: &str, patterns: &[&str]) -> bool {
    let name = name.to_uppercase();
    patterns.iter().any(|pattern| match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(end), _) => name.ends_with(end),
        (_, Some(start)) => name.starts_with(start),
        _ => name == *pattern,
    })
}

pub fn names_paths_to_read(name: &str) -> bool {
    is_among(name, &PATHS_TO_READ)
}

pub fn names_users_place(name: &str) -> bool {
    is_among(name, &USERS_PLACES)
}

pub fn names_proxy(name: &str) -> bool {
    is_among(name, &PROXIES) || is_among(name, &["PIP_PROXY", "*_CONFIG_PROXY", "*_HTTP_PROXY", "*_HTTPS_PROXY"])
}

/// Whether the variable configures builds, such as by naming a package mirror, without pointing them at a shared
/// folder.
pub fn configures_builds(name: &str) -> bool {
    is_among(name, &OF_BUILDS) && (!is_among(name, &PLACES_OF_BUILDS) || is_among(name, &["DEVELOPER_DIR"]))
}

/// Who is to see the variables.
#[derive(Clone, Copy)]
pub struct Viewer<'a> {
    /// The kind of agent, or `None` for `setup_command` and `verify_command`.
    pub agent: Option<AgentKind>,
    /// The setting `agent_env`.
    pub listed: &'a [String],
}

impl Viewer<'_> {
    /// The variables out of `all` that this viewer may see.
    pub fn view_of(self, all: &Variables) -> Variables {
        all.iter().filter_map(|(name, value)| Some((name.clone(), self.value_of(name, value)?))).collect()
    }

    /// The value that this viewer gets for a variable, or `None` if it is hidden. A forge's token is always hidden, and
    /// a build setting loses any login in its URLs.
    fn value_of(self, name: &str, value: &str) -> Option<String> {
        if [ForgeKind::GitHub.token_variable(), ForgeKind::Gitea.token_variable(), APP_KEY_VARIABLE].contains(&name) {
            return None;
        }
        let is_ordinary = [&ORDINARY[..], &PROXIES, &PATHS_TO_READ, &USERS_PLACES].iter().any(|it| is_among(name, it));
        let is_agents_own = self.agent.is_some_and(|agent| belongs_to(agent, name));
        if is_ordinary || is_agents_own || self.listed.iter().any(|wanted| wanted == name) {
            return Some(value.into());
        }
        let value = without_logins_in_urls(value);
        let is_secret = is_secret_like(name) || sets_a_secret(&value) || value.contains("access-tokens");
        (configures_builds(name) && !is_secret).then_some(value)
    }
}

/// Whether the variable is one of the agent's own: a key or an address of its providers, or one of its switches.
fn belongs_to(agent: AgentKind, name: &str) -> bool {
    match agent {
        AgentKind::Hermes => is_among(name, &ANY_PROVIDERS),
        AgentKind::Claude => is_among(name, &["ANTHROPIC_*", "CLAUDE_*", "DISABLE_*"]),
        AgentKind::Codex => is_among(name, &["OPENAI_*", "CODEX_*"]),
        AgentKind::Opencode => is_among(name, &ANY_PROVIDERS) || is_among(name, &["OPENCODE_*"]),
        AgentKind::Command => false,
    }
}

/// The variable from which an agent takes its key, or its choice of a cloud. `model` is the setting `agent_model`.
pub fn key_variable(agent: AgentKind, model: &str, all: &Variables) -> Option<String> {
    let of_provider = format!("{}_API_KEY", model.split('/').next().unwrap_or_default().to_uppercase());
    let names = match agent {
        AgentKind::Claude => {
            vec!["CLAUDE_CODE_USE_*", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"]
        }
        AgentKind::Codex => vec!["CODEX_API_KEY"],
        AgentKind::Opencode => vec![of_provider.as_str()],
        AgentKind::Hermes | AgentKind::Command => Vec::new(),
    };
    names.iter().find_map(|wanted| all.keys().find(|name| is_among(name, &[wanted]))).cloned()
}

/// Whether a variable in Hermes's `.env` only tunes Hermes.
pub fn is_switch_of_hermes(name: &str) -> bool {
    is_among(name, &["HERMES_*", "TERMINAL_TIMEOUT"]) && !is_secret_like(name) && name != APP_KEY_VARIABLE
}

/// A cloud that serves models. Its login opens far more than a model, so only an agent that uses the cloud gets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cloud {
    Bedrock,
    Vertex,
}

impl Cloud {
    /// The clouds that are named in `choice`, the text by which an agent chooses its provider.
    pub fn named_in(choice: &str) -> Vec<Self> {
        let choice = choice.to_lowercase();
        let clouds = [("bedrock", Self::Bedrock), ("vertex", Self::Vertex)];
        clouds.into_iter().filter(|(name, _)| choice.contains(name)).map(|(_, cloud)| cloud).collect()
    }

    pub fn has_variable(self, name: &str) -> bool {
        match self {
            Self::Bedrock => is_among(name, &["AWS_*"]),
            Self::Vertex => is_among(
                name,
                &[
                    "GOOGLE_APPLICATION_CREDENTIALS",
                    "GOOGLE_CLOUD_*",
                    "GOOGLE_VERTEX_*",
                    "GCLOUD_PROJECT",
                    "CLOUD_ML_*",
                    "VERTEX_*",
                ],
            ),
        }
    }

    /// The path of the cloud's login file or folder, relative to the user's home.
    pub fn login_files(self) -> &'static str {
        match self {
            Self::Bedrock => ".aws",
            Self::Vertex => ".config/gcloud/application_default_credentials.json",
        }
    }
}

/// Returns `path` with the folder `hermes_programs` moved to the end. Hermes puts its own Python first on its `PATH`,
/// where a project's `python` and `pip` would find it. It is not removed, since Hermes would put it back in front.
pub fn path_with_last(path: &str, hermes_programs: &str) -> String {
    let others = path.split(':').filter(|folder| folder.trim_end_matches('/') != hermes_programs);
    others.chain([hermes_programs]).filter(|folder| !folder.is_empty()).collect::<Vec<_>>().join(":")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen(name: &str, value: &str, agent: Option<AgentKind>) -> Option<String> {
        let listed =
            ["DATABASE_URL".to_owned(), ForgeKind::Gitea.token_variable().to_owned(), APP_KEY_VARIABLE.to_owned()];
        Viewer { agent, listed: &listed }.value_of(name, value)
    }

    #[test]
    fn an_agent_sees_only_its_own_providers_keys() {
        let agents = [AgentKind::Claude, AgentKind::Codex, AgentKind::Opencode, AgentKind::Command];
        for (name, expected) in [
            ("ANTHROPIC_API_KEY", [true, false, true, false]),
            ("CLAUDE_CODE_OAUTH_TOKEN", [true, false, false, false]),
            ("CODEX_API_KEY", [false, true, true, false]),
            ("OPENCODE_CONFIG", [false, false, true, false]),
            ("GITHUB_TOKEN", [false; 4]),
            ("AWS_SECRET_ACCESS_KEY", [false; 4]),
        ] {
            assert_eq!(agents.map(|agent| seen(name, "a", Some(agent)).is_some()), expected, "{name}");
        }
    }

    #[test]
    fn a_providers_key_is_for_the_agent_alone_and_the_token_for_nobody() {
        for (name, for_hermes, for_commands) in [
            ("PATH", true, true),
            ("https_proxy", true, true),
            ("DATABASE_URL", true, true),
            ("OPENAI_API_KEY", true, false),
            ("GH_TOKEN", false, false),
            ("SSH_AUTH_SOCK", false, false),
            ("_HERMES_GATEWAY", false, false),
            (ForgeKind::Gitea.token_variable(), false, false),
            (APP_KEY_VARIABLE, false, false),
        ] {
            let is_seen = [Some(AgentKind::Hermes), None].map(|agent| seen(name, "a", agent).is_some());
            assert_eq!(is_seen, [for_hermes, for_commands], "{name}");
        }
    }

    #[test]
    fn a_build_gets_what_configures_and_not_what_authenticates() {
        for (name, value, expected) in [
            ("PIP_INDEX_URL", "https://ann:abc@pypi.corp/simple", Some("https://pypi.corp/simple")),
            ("npm_config_registry", "https://npm.corp", Some("https://npm.corp")),
            ("GOPROXY", "https://abc@go.corp,direct", Some("https://go.corp,direct")),
            ("RUSTUP_TOOLCHAIN", "nightly", Some("nightly")),
            ("NIX_CFLAGS_COMPILE", "-O2", Some("-O2")),
            ("DATABASE_URL", "postgres://ann:abc@db", Some("postgres://ann:abc@db")),
            ("UV_PUBLISH_TOKEN", "abc", None),
            ("UV_INDEX_CORP_PASSWORD", "abc", None),
            ("npm_config__authToken", "abc", None),
            ("npm_config_//npm.corp/:_auth", "abc", None),
            ("YARN_NPM_AUTH_IDENT", "a:b", None),
            ("CARGO_REGISTRIES_CORP_TOKEN", "abc", None),
            ("NIX_CONFIG", "access-tokens = github.com=abc", None),
            ("MAVEN_OPTS", "-Dhttps.proxyPassword=abc", None),
            ("UV_CACHE_DIR", "/home/ann/cache", None),
            ("CARGO_BUILD_TARGET_DIR", "/home/ann/target", None),
            ("CARGO_BUILD_TARGET", "wasm32-wasip1", Some("wasm32-wasip1")),
        ] {
            assert_eq!(seen(name, value, None).as_deref(), expected, "{name}");
        }
    }

    #[test]
    fn only_an_agents_own_key_counts_as_its_key() {
        let all = ["FIRECRAWL_API_KEY", "OPENAI_API_KEY"].map(|name| (name.to_owned(), "a".to_owned())).into();
        for (agent, model, expected) in [
            (AgentKind::Opencode, "openai/m", Some("OPENAI_API_KEY")),
            (AgentKind::Opencode, "anthropic/m", None),
            (AgentKind::Codex, "", None),
        ] {
            assert_eq!(key_variable(agent, model, &all).as_deref(), expected, "{agent:?} {model}");
        }
    }

    #[test]
    fn hermess_python_goes_last() {
        assert_eq!(path_with_last("/venv/bin/:/usr/bin", "/venv/bin"), "/usr/bin:/venv/bin");
        assert_eq!(path_with_last("/usr/bin", "/venv/bin"), "/usr/bin:/venv/bin");
        assert_eq!(path_with_last("/usr/bin", ""), "/usr/bin");
    }
}
