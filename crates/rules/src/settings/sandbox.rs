//! The settings that say how agents and commands are confined.

use serde_json::Value;

use super::{Reader, invalid, typed};
use crate::error::Result;
use crate::sandbox::network::{DASHBOARD_PORT, HostPattern, Network};

/// Each is relayed through two sockets, which are handed over in one message.
const MOST_PORTS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sandbox {
    pub choice: SandboxChoice,
    /// As typed: absolute, or starting with `~`.
    pub read: Vec<String>,
    pub write: Vec<String>,
    /// `None` is the default, which is enforced as far as the mechanism can.
    pub network: Option<Network>,
    pub ports: Vec<u16>,
    /// Every queue's `signing_key`, which nothing may grant.
    pub signing_keys: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SandboxChoice {
    #[default]
    Auto,
    Bubblewrap,
    Landlock,
    Seatbelt,
    /// `wrapper_command` has taken the place of `auto`.
    Wrapper,
    Off,
}

impl Sandbox {
    pub(super) fn read(from: &Reader<'_>, wrapper_command: &str) -> Result<Self> {
        let choice = match from.get("sandbox", choice)? {
            SandboxChoice::Auto if !wrapper_command.is_empty() => SandboxChoice::Wrapper,
            chosen => chosen,
        };
        let network = from.is_set("sandbox_network").then(|| from.get("sandbox_network", network)).transpose()?;
        if matches!(network, Some(Network::Limited(_))) {
            let cannot = |why: &str| invalid(&from.source("sandbox_network"), &format!("cannot be enforced {why}"));
            match choice {
                SandboxChoice::Off => return Err(cannot("while sandbox is off").hint("Remove one of the two.")),
                SandboxChoice::Wrapper => {
                    let hint = "Remove it, or set sandbox to bubblewrap, which then runs the wrapper inside.";
                    return Err(cannot("while wrapper_command replaces the sandbox").hint(hint));
                }
                _ => {}
            }
        }
        Ok(Self {
            choice,
            read: from.get("sandbox_read", paths)?,
            write: from.get("sandbox_write", paths)?,
            network,
            ports: from.get("sandbox_ports", ports)?,
            signing_keys: Vec::new(),
        })
    }
}

/// YAML hands `off` over as false, and `on` as true.
fn choice(value: &Value) -> typed::Read<SandboxChoice> {
    match (typed::text(value)?.to_lowercase().as_str(), typed::flag(value)) {
        ("auto", _) | (_, Ok(true)) => Ok(SandboxChoice::Auto),
        ("bubblewrap" | "bwrap", _) => Ok(SandboxChoice::Bubblewrap),
        ("landlock", _) => Ok(SandboxChoice::Landlock),
        ("seatbelt" | "sandbox-exec", _) => Ok(SandboxChoice::Seatbelt),
        (_, Ok(false)) => Ok(SandboxChoice::Off),
        _ => Err("auto, bubblewrap, landlock, seatbelt or off".into()),
    }
}

fn paths(value: &Value) -> typed::Read<Vec<String>> {
    let paths: Option<_> = typed::list(value)?.iter().map(|typed| path(typed)).collect();
    paths.ok_or_else(|| "paths that start with / or ~/".into())
}

/// An absolute path, or one that starts with `~`.
pub(super) fn path(typed: &str) -> Option<String> {
    let in_home = ["$HOME", "${HOME}"].iter().find_map(|home| typed.strip_prefix(home));
    let path = in_home.map_or(typed.into(), |rest| format!("~{rest}"));
    (path.starts_with('/') || path.starts_with("~/") || path == "~").then_some(path)
}

fn network(value: &Value) -> typed::Read<Network> {
    let expected = || "public, host, or a list of hosts such as pypi.org and *.example.com".to_owned();
    let items = typed::list(value).map_err(|_| expected())?;
    let words: Vec<_> = items.iter().flat_map(|item| item.split_whitespace()).map(str::to_lowercase).collect();
    match &words[..] {
        [only] if only == "host" => return Ok(Network::Host),
        // Such as `off` or `none`, which could mean no network or no limit.
        [only] if only != "public" && !only.contains(['.', ':']) && !value.is_array() => return Err(expected()),
        _ => {}
    }
    let mut patterns = Vec::new();
    for word in &words {
        let pattern = HostPattern::parse(word).filter(|_| word != "host").ok_or_else(expected)?;
        if pattern.is_loopback() {
            return Err("other machines (this one's ports go into sandbox_ports)".into());
        }
        patterns.push(pattern);
    }
    Ok(Network::Limited(patterns))
}

fn ports(value: &Value) -> typed::Read<Vec<u16>> {
    let mut ports = Vec::new();
    for word in typed::list(value)?.iter().flat_map(|item| item.split_whitespace()) {
        let digits = ["localhost:", "127.0.0.1:", ":"].iter().find_map(|host| word.strip_prefix(host)).unwrap_or(word);
        match digits.parse() {
            Ok(DASHBOARD_PORT) => {
                return Err(format!(
                    "other ports than {DASHBOARD_PORT}, where Hermes's dashboard gives the token away"
                ));
            }
            Ok(port @ 1..) => ports.push(port),
            _ => return Err("port numbers from 1 to 65535".into()),
        }
    }
    if ports.len() > MOST_PORTS { Err(format!("at most {MOST_PORTS} ports")) } else { Ok(ports) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;
    use crate::settings::Settings;

    fn parse(mut raw: Value) -> Result<Sandbox> {
        raw["repo"] = json!(repo());
        Ok(Settings::parse(&raw)?.queues.remove(0).runner.sandbox)
    }

    #[test]
    fn the_choice_is_read_as_yaml_hands_it_over() {
        for (raw, expected) in [
            (json!({}), SandboxChoice::Auto),
            (json!({"sandbox": true}), SandboxChoice::Auto),
            (json!({"sandbox": false}), SandboxChoice::Off),
            (json!({"sandbox": " Off"}), SandboxChoice::Off),
            (json!({"sandbox": "BWRAP"}), SandboxChoice::Bubblewrap),
            (json!({"wrapper_command": "nice"}), SandboxChoice::Wrapper),
            (json!({"wrapper_command": "nice", "sandbox": "landlock"}), SandboxChoice::Landlock),
        ] {
            assert_eq!(parse(raw.clone()).unwrap().choice, expected, "{raw}");
        }
    }

    #[test]
    fn lists_are_read_as_people_type_them() {
        let typed = json!({
            "sandbox_read": "$HOME/a b, /srv", "sandbox_ports": "5432 localhost:6379",
            "sandbox_network": "PyPI.org, https://files.example.com/simple *.example.org",
        });
        let clean = json!({
            "sandbox_read": ["~/a b", "/srv"], "sandbox_ports": [5432, 6379],
            "sandbox_network": ["pypi.org", "files.example.com", "*.example.org"],
        });
        assert_eq!(parse(typed).unwrap(), parse(clean).unwrap());
    }

    #[test]
    fn a_wrong_value_names_its_setting() {
        for (raw, expected) in [
            (json!({"sandbox": "docker"}), "sandbox must be auto,"),
            (json!({"sandbox_read": "data"}), "sandbox_read must be paths that start with"),
            (json!({"sandbox_write": "~ann/data"}), "sandbox_write must be paths that start with"),
            (json!({"sandbox_network": false}), "sandbox_network must be public, host,"),
            (json!({"sandbox_network": "none"}), "sandbox_network must be public, host,"),
            (json!({"sandbox_network": "host, pypi.org"}), "sandbox_network must be public, host,"),
            (json!({"sandbox_network": "py*.org"}), "sandbox_network must be public, host,"),
            (json!({"sandbox_network": "localhost:5432"}), "go into sandbox_ports"),
            (json!({"sandbox_ports": 70000}), "sandbox_ports must be port numbers"),
            (json!({"sandbox_ports": [9119]}), "gives the token away"),
            (json!({"sandbox_network": "pypi.org", "sandbox": false}), "sandbox_network cannot be enforced"),
            (json!({"sandbox_network": "public", "wrapper_command": "nice"}), "sandbox_network cannot be enforced"),
            (json!({"sandbox_netwrok": "pypi.org"}), "so sandbox_network is not set"),
        ] {
            let message = parse(raw).unwrap_err().message;
            assert!(message.contains(expected), "{message}");
        }
    }
}
