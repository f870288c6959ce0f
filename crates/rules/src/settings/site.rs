//! Where the forge is: the settings `forge`, `api_url` and `allow_http`, which are read together.

use serde_json::Value;
use url::{Host, Position, Url};

use super::address::RepoAddress;
use super::{Reader, invalid, table, typed};
use crate::error::{Error, Result};
use crate::model::{ForgeKind, IssueKey, Repo, setting_path};

const GITEA_API: &str = "/api/v1";
const GITHUB_ENTERPRISE_API: &str = "/api/v3";
const GITEA_HOSTS: [&str; 2] = ["codeberg.org", "gitea.com"];

#[derive(Clone, Debug, PartialEq)]
pub struct Site {
    pub forge: ForgeKind,
    pub api_url: Url,
    pub allow_http: bool,
    /// What is stored about an issue is filed under this. For GitHub it is the host, with its port if it names one.
    pub storage_key: String,
}

impl Site {
    /// From the plugin's whole table, whatever else is wrong in it.
    pub fn parse(raw: &Value) -> Result<Self> {
        Self::read(&Reader { top: &table::read(raw, "")?, queue: None })
    }

    pub(super) fn read(from: &Reader<'_>) -> Result<Self> {
        let forge = from.get("forge", forge_kind)?;
        let allow_http = from.get("allow_http", typed::flag)?;
        let address = from.get("api_url", typed::url)?;
        if is_plain_http_to_another_machine(&address) && !allow_http {
            return Err(needs_allow_http(&setting_path("api_url")));
        }
        match forge {
            ForgeKind::GitHub if is_giteas(&address) => {
                Err(invalid("forge", "must be gitea, since `api_url` is the address of a Gitea"))
            }
            ForgeKind::GitHub => {
                let storage_key = address[Position::BeforeHost..Position::AfterPort].to_owned();
                Ok(Self { forge, api_url: address, allow_http, storage_key })
            }
            ForgeKind::Gitea if is_githubs(&address) => Err(invalid(
                "api_url",
                "must be the address of your Gitea, such as https://git.example.org, since `forge` is gitea",
            )),
            ForgeKind::Gitea => Ok(Self::gitea_at(address, allow_http)),
        }
    }

    /// `address` is the site's, with or without the API's path.
    pub fn gitea_at(mut address: Url, allow_http: bool) -> Self {
        let path = address.path().trim_end_matches('/');
        let sub_path = path.strip_suffix(GITEA_API).unwrap_or(path).to_owned();
        address.set_path(&format!("{sub_path}{GITEA_API}"));
        let storage_key = format!("gitea {}{sub_path}", &address[Position::BeforeHost..Position::AfterPort]);
        Self { forge: ForgeKind::Gitea, api_url: address, allow_http, storage_key }
    }

    /// The address of a Gitea's web pages, with no slash at its end.
    pub fn gitea_address(&self) -> &str {
        self.api_url.as_str().strip_suffix(GITEA_API).unwrap_or(self.api_url.as_str())
    }

    /// The page of an issue.
    pub fn link_to(&self, issue: &IssueKey) -> String {
        format!("{}/{}", self.link_to_issues(&issue.repo), issue.number.0)
    }

    /// The page that lists a repository's issues.
    pub fn link_to_issues(&self, repo: &Repo) -> String {
        format!("{}/{repo}/issues", self.web_address())
    }

    /// The address of the forge's web pages, with no slash at its end.
    pub fn web_address(&self) -> String {
        match self.forge {
            ForgeKind::Gitea => self.gitea_address().to_owned(),
            ForgeKind::GitHub => self.api_url.origin().ascii_serialization().replacen("://api.", "://", 1),
        }
    }

    /// Takes `owner/name`, or an address of the repository on this site.
    pub fn read_repo(&self, typed: &str) -> Option<Repo> {
        match self.forge {
            ForgeKind::GitHub => Repo::parse(typed),
            ForgeKind::Gitea => RepoAddress::parse(typed)?.repo_on_gitea(self),
        }
    }

    /// Of a Gitea: empty, or such as `/git`.
    pub fn sub_path(&self) -> &str {
        self.api_url.path().strip_suffix(GITEA_API).unwrap_or_default()
    }
}

fn forge_kind(value: &Value) -> typed::Read<ForgeKind> {
    match typed::text(value)?.to_lowercase().as_str() {
        "github" => Ok(ForgeKind::GitHub),
        "gitea" | "forgejo" | "codeberg" => Ok(ForgeKind::Gitea),
        _ => Err("github or gitea".into()),
    }
}

pub(super) fn is_plain_http_to_another_machine(address: &Url) -> bool {
    address.scheme() == "http" && !is_loopback(address)
}

pub(super) fn is_loopback(address: &Url) -> bool {
    match address.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// `what` names the address that is refused.
pub(super) fn needs_allow_http(what: &str) -> Error {
    let problem = format!("{what} is plain HTTP to another machine, so the token would travel in the clear");
    Error::new(crate::error::Code::InvalidSetting, problem)
        .hint("Use an https:// address. On a network that you trust, run `hermes issues config allow_http true`.")
}

fn is_giteas(address: &Url) -> bool {
    address.path().ends_with(GITEA_API) || GITEA_HOSTS.contains(&address.host_str().unwrap_or_default())
}

fn is_githubs(address: &Url) -> bool {
    address.path().ends_with(GITHUB_ENTERPRISE_API) || is_github_dot_com(address)
}

pub(super) fn is_github_dot_com(address: &Url) -> bool {
    address.host_str().is_some_and(|host| host == "github.com" || host.ends_with(".github.com"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::settings::Settings;

    fn gitea(api_url: &str) -> Site {
        Site::parse(&json!({"forge": "gitea", "api_url": api_url})).unwrap()
    }

    #[test]
    fn a_giteas_address_is_read_as_people_type_it() {
        for typed in ["https://git.example", "Git.Example/", " https://git.example:443/api/v1/ "] {
            assert_eq!(gitea(typed).api_url.as_str(), "https://git.example/api/v1", "{typed}");
        }
        for typed in ["https://example.org/git", "example.org/git/", "https://example.org/git/api/v1"] {
            assert_eq!(gitea(typed).api_url.as_str(), "https://example.org/git/api/v1", "{typed}");
        }
        for forge in ["Gitea", "forgejo", " Codeberg "] {
            assert_eq!(Site::parse(&json!({"forge": forge, "api_url": "git.example"})).unwrap(), gitea("git.example"));
        }
    }

    #[test]
    fn each_forge_host_and_sub_path_has_its_own_rows() {
        let github = Site::parse(&json!({"api_url": "https://example.org"})).unwrap();
        let sites = [github, gitea("example.org"), gitea("example.org/a"), gitea("example.org:8443")];
        let keys = sites.map(|site| site.storage_key);
        assert_eq!(keys, ["example.org", "gitea example.org", "gitea example.org/a", "gitea example.org:8443"]);
    }

    #[test]
    fn what_cannot_work_names_the_setting() {
        let on_gitea = |key: &str, value: Value| json!({"forge": "gitea", "api_url": "git.example", key: value});
        for (mut raw, key, says) in [
            (json!({"forge": "gitlab"}), "forge", "github or gitea"),
            (json!({"forge": "gitea"}), "api_url", "`forge` is gitea"),
            (on_gitea("api_url", json!("https://ghe.example/api/v3")), "api_url", "`forge` is gitea"),
            (json!({"api_url": "https://git.example/api/v1"}), "forge", "must be gitea"),
            (json!({"api_url": "codeberg.org"}), "forge", "must be gitea"),
            (on_gitea("api_url", json!("http://nas:3000")), "api_url", "config allow_http true"),
            (on_gitea("auth_method", json!("oauth")), "auth_method", "Gitea"),
            (on_gitea("worker", json!("copilot")), "worker", "Gitea"),
            (on_gitea("queues", json!({"q": {"worker": "copilot"}})), "queues.q.worker", "Gitea"),
            (json!({"queues": {"q": {"forge": "gitea"}}}), "queues.q.forge", "top level"),
            (json!({"queues": {"q": {"allow_http": true}}}), "queues.q.allow_http", "top level"),
        ] {
            raw["repo"] = json!("acme/widgets");
            let said = Settings::parse(&raw).unwrap_err().explained();
            assert!(said.starts_with(&format!("{} ", setting_path(key))) && said.contains(says), "{said}");
        }
    }

    #[test]
    fn plain_http_is_for_loopback_or_for_those_who_allow_it() {
        for (api_url, allow_http) in [("http://localhost:3000", "no"), ("http://[::1]", "no"), ("http://nas", "yes")] {
            assert!(Site::parse(&json!({"forge": "gitea", "api_url": api_url, "allow_http": allow_http})).is_ok());
        }
    }

    #[test]
    fn a_repository_on_gitea_is_read_as_people_type_it() {
        let site = gitea("https://example.org/git");
        for typed in [
            " Jo.Doe/Widgets ",
            "@jo.doe/widgets/",
            "example.org/git/jo.doe/widgets",
            "https://example.org/git/jo.doe/widgets.git",
            "https://example.org/git/jo.doe/widgets/issues?state=open",
            "https://example.org/git/api/v1/repos/jo.doe/widgets",
            "git@example.org:jo.doe/widgets.git",
            "ssh://git@example.org:2222/jo.doe/widgets.git",
        ] {
            assert_eq!(site.read_repo(typed), Some(Repo::new("jo.doe/widgets")), "{typed}");
        }
        for typed in ["widgets", "example.org/git", "https://example.org/git/acme", "../b", "https://github.com/a/b"] {
            assert_eq!(site.read_repo(typed), None, "{typed}");
        }
    }
}
