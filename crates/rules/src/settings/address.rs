//! A repository's address as somebody pasted it, and what that tells about where the forge is.

use url::Url;

use super::site::{Site, is_github_dot_com, is_loopback, is_plain_http_to_another_machine, needs_allow_http};
use crate::error::Result;
use crate::model::Repo;

/// How many parts of a path may be a site's sub-path.
const DEEPEST_SUB_PATH: usize = 3;

#[derive(Debug)]
pub struct RepoAddress {
    /// With no path. `None` for a bare `owner/name`. For an SSH address it is a guess at the host's web site.
    origin: Option<Url>,
    is_ssh: bool,
    path: Vec<String>,
}

/// What an address alone says about the forge.
#[derive(Debug, PartialEq)]
pub enum Place {
    /// No host, or the one that the settings name already, or one that can only be an alias of it.
    Unchanged,
    GitHubDotCom,
    /// The sites that may be meant, if this is a Gitea.
    Elsewhere(Vec<Site>),
}

impl RepoAddress {
    pub fn parse(typed: &str) -> Option<Self> {
        let typed = typed.trim().split(['?', '#']).next()?.trim_start_matches('@').trim_end_matches('/');
        let (first, _) = typed.split_once('/')?;
        let ends_in_port = first.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        // In `jo.doe/widgets` the first part is an owner.
        let starts_with_host = first.contains('.') && typed.matches('/').count() > 1;
        let url = if typed.contains("://") {
            typed.to_owned()
        } else if first.contains(':') && (first.contains('@') || !ends_in_port) {
            format!("ssh://{}", typed.replacen(':', "/", 1))
        } else if ends_in_port || starts_with_host {
            let plain = Url::parse(&format!("http://{typed}")).ok()?;
            if is_loopback(&plain) { plain.into() } else { format!("https://{typed}") }
        } else {
            return Some(Self { origin: None, is_ssh: false, path: parts(typed) });
        };
        let url = Url::parse(&url).ok()?;
        let is_ssh = !matches!(url.scheme(), "http" | "https");
        let origin = if is_ssh { format!("https://{}", url.host_str()?) } else { url.origin().ascii_serialization() };
        Some(Self { origin: Some(Url::parse(&origin).ok()?), is_ssh, path: parts(url.path()) })
    }

    pub fn repo_on_gitea(&self, site: &Site) -> Option<Repo> {
        let mut path = self.path.as_slice();
        match &self.origin {
            Some(origin) if is_github_dot_com(origin) => return None,
            Some(_) if !self.is_ssh => path = path.strip_prefix(parts(site.sub_path()).as_slice()).unwrap_or(path),
            None if path.first().map(String::as_str) == site.api_url.host_str() => return None,
            _ => {}
        }
        match path.strip_prefix(parts("api/v1/repos").as_slice()).unwrap_or(path) {
            // Gitea keeps that name for itself, so this is the API's address.
            [owner, ..] if owner == "api" => None,
            [owner, name, ..] => Repo::from_parts(owner, name),
            _ => None,
        }
    }

    /// `current` is the site in the settings, if they can be read.
    pub fn place(&self, current: Option<&Site>, allow_http: bool) -> Result<Place> {
        let Some(origin) = &self.origin else { return Ok(Place::Unchanged) };
        if is_github_dot_com(origin) {
            return Ok(Place::GitHubDotCom);
        }
        let host = origin.host_str().unwrap_or_default();
        let is_current_host = current.is_some_and(|site| site.api_url.host_str() == Some(host));
        // An SSH address has no web port or sub-path, and its host is often a name from `~/.ssh/config`.
        if self.is_ssh && (is_current_host || !host.contains('.') || host.contains("github")) {
            return Ok(Place::Unchanged);
        }
        if is_plain_http_to_another_machine(origin) && !allow_http {
            return Err(needs_allow_http(&origin.origin().ascii_serialization()));
        }
        let deepest = if self.is_ssh { 0 } else { self.path.len().saturating_sub(2).min(DEEPEST_SUB_PATH) };
        let mut sites = Vec::new();
        for depth in 0..=deepest {
            let mut address = origin.clone();
            address.set_path(&self.path[..depth].join("/"));
            sites.push(Site::gitea_at(address, allow_http));
        }
        Ok(Place::Elsewhere(sites))
    }
}

fn parts(path: &str) -> Vec<String> {
    path.split('/').filter(|part| !part.is_empty()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn place(typed: &str) -> Result<String> {
        let current = Site::parse(&json!({"forge": "gitea", "api_url": "https://ours.example:3000"})).unwrap();
        Ok(match RepoAddress::parse(typed).unwrap().place(Some(&current), false)? {
            Place::Elsewhere(sites) => sites.iter().map(Site::gitea_address).collect::<Vec<_>>().join(" "),
            other => format!("{other:?}"),
        })
    }

    #[test]
    fn an_address_tells_where_to_look_for_the_forge() {
        for (typed, expected) in [
            ("jo.doe/widgets", "Unchanged"),
            ("git@ours.example:a/b.git", "Unchanged"),
            ("git@work:a/b.git", "Unchanged"),
            ("git@github.com-work:a/b.git", "Unchanged"),
            ("https://github.com/a/b", "GitHubDotCom"),
            ("git@github.com:a/b.git", "GitHubDotCom"),
            ("git.example/a/b", "https://git.example"),
            ("https://me:secret@git.example/a/b.git", "https://git.example"),
            ("ssh://git@git.example:2222/a/b.git", "https://git.example"),
            ("localhost:3000/a/b", "http://localhost:3000"),
            ("https://example.org/Git/a/b/", "https://example.org https://example.org/Git"),
        ] {
            assert_eq!(place(typed).unwrap(), expected, "{typed}");
        }
        assert!(place("http://nas:3000/a/b").unwrap_err().explained().contains("allow_http"));
    }
}
