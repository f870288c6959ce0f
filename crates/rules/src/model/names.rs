//! The names of things on a forge and in Hermes, read the way people type them.

use std::fmt::{self, Display, Write};

use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::text::is_blank;

pub const PLUGIN: &str = "hermes-issue-orchestrator";

/// The full path of a setting in Hermes's configuration.
pub fn setting_path(key: &str) -> String {
    format!("plugins.entries.{PLUGIN}.settings.{key}")
}

/// Sixteen hex digits that stand for the parts, in this order.
pub fn digest(parts: &[&str]) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize()[..8].iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}

/// With each accent joined to its letter, as keyboards type it. This is Unicode's NFC.
pub fn composed(text: &str) -> String {
    ComposingNormalizerBorrowed::new_nfc().normalize(text).into_owned()
}

/// With each accent after its letter, as some of macOS's file names have it. This is Unicode's NFD.
pub fn decomposed(text: &str) -> String {
    DecomposingNormalizerBorrowed::new_nfd().normalize(text).into_owned()
}

/// The same for two names that differ only in letter case, in how their accents are encoded, in their kind of spaces,
/// or in characters that cannot be seen.
pub fn comparable(name: &str) -> String {
    let is_seen = |c: &char| c.is_whitespace() || !is_blank(c.encode_utf8(&mut [0; 4]));
    let seen: String = name.chars().filter(is_seen).flat_map(char::to_lowercase).collect();
    composed(seen.replace(char::is_whitespace, " ").trim())
}

macro_rules! text_name {
    ($(#[$meta:meta])* $name:ident) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Eq, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            pub fn new(text: impl Into<String>) -> Self {
                Self(text.into())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

text_name! {
    /// `owner/name`, in lower case.
    #[derive(PartialEq)]
    Repo
}
text_name! {
    /// Compared without case, as people expect.
    #[derive(Default)]
    Login
}
text_name! {
    /// Compared as people see it: see [`comparable`].
    Label
}
text_name! {
    /// Tells one claim or write from every other, even under a shared token.
    #[derive(PartialEq)]
    Nonce
}
text_name! {
    #[derive(PartialEq)]
    CommitSha
}
text_name! {
    /// Empty for the command line, and for a host that names no session.
    #[derive(Default, PartialEq)]
    SessionId
}

text_name! {
    /// The forge's own handle on a pull request.
    #[derive(PartialEq)]
    PullId
}
text_name! {
    /// The forge's own handle on a review thread.
    #[derive(PartialEq)]
    ThreadId
}

impl Repo {
    /// Takes `owner/name`, or a web, API or SSH URL as GitHub has them, with or without `.git` and a trailing path.
    pub fn parse(typed: &str) -> Option<Self> {
        let typed = typed.trim().to_lowercase();
        let (has_scheme, rest) = typed.split_once("://").map_or((false, typed.as_str()), |(_, rest)| (true, rest));
        let rest = rest.split(['?', '#']).next()?;
        let path = match rest.split_once(if has_scheme || !rest.contains(':') { '/' } else { ':' }) {
            // An owner has no dot, so a first part with one is a host.
            Some((host, path)) if has_scheme || host.contains(['.', '@']) && !host.starts_with('@') => {
                let api = if host.starts_with("api.") { "repos/" } else { "api/v3/repos/" };
                path.strip_prefix(api).unwrap_or(path)
            }
            _ => rest.trim_start_matches('@'),
        };
        let mut parts = path.trim_start_matches('/').split('/');
        let (owner, name) = (parts.next()?, parts.next()?);
        if owner.contains('.') { None } else { Self::from_parts(owner, name) }
    }

    /// On Gitea, an owner's name may have dots.
    pub fn from_parts(owner: &str, name: &str) -> Option<Self> {
        let (owner, name) = (owner.trim().to_lowercase(), name.trim().to_lowercase());
        let name = name.strip_suffix(".git").unwrap_or(&name);
        let fits = is_login(&owner) && is_name(name) && name != "." && name != "..";
        fits.then(|| Self(format!("{owner}/{name}")))
    }

    /// The last two parts of a path. A site under a sub-path has any number of parts before them.
    pub fn at_end_of(path: &str) -> Option<Self> {
        let mut parts = path.rsplit('/');
        let (name, owner) = (parts.next()?, parts.next()?);
        Self::from_parts(owner, name)
    }

    pub fn owner_and_name(&self) -> (&str, &str) {
        self.0.split_once('/').unwrap_or((&self.0, ""))
    }

    pub fn issue(&self, number: IssueNumber) -> IssueKey {
        IssueKey { repo: self.clone(), number }
    }

    pub fn pull(&self, number: PullNumber) -> PullKey {
        PullKey { repo: self.clone(), number }
    }
}

fn is_name(text: &str) -> bool {
    (1..=100).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn is_login(text: &str) -> bool {
    is_name(text) && !text.starts_with('.') && !text.ends_with('.')
}

impl Login {
    pub fn parse(typed: &str) -> Option<Self> {
        let login = typed.trim().trim_start_matches('@');
        is_login(login.strip_suffix("[bot]").unwrap_or(login)).then(|| Self::new(login))
    }

    pub fn is_of_app(&self) -> bool {
        self.0.ends_with("[bot]")
    }
}

impl PartialEq for Login {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

impl PartialEq for Label {
    fn eq(&self, other: &Self) -> bool {
        // The usual case, which needs no copy.
        if self.0.is_ascii() && other.0.is_ascii() {
            return self.0.trim().eq_ignore_ascii_case(other.0.trim());
        }
        comparable(&self.0) == comparable(&other.0)
    }
}

impl CommitSha {
    const SHORT: usize = 7;

    pub fn short(&self) -> &str {
        self.0.get(..Self::SHORT).unwrap_or(&self.0)
    }

    /// In full, or shortened as git shortens it.
    pub fn is_named_by(&self, typed: &str) -> bool {
        typed.len() >= Self::SHORT && self.0.starts_with(&typed.to_lowercase())
    }
}

impl SessionId {
    pub fn is_anonymous(&self) -> bool {
        self.0.is_empty()
    }

    /// Hermes names each run of a cron job `cron_<job>_<date>_<time>`.
    pub fn cron_job(&self) -> Option<&str> {
        self.0.strip_prefix("cron_")?.split('_').next()
    }

    /// Stands for a run that has not begun.
    pub fn next_run_of(job: &str) -> Self {
        Self(format!("cron_{job}_next"))
    }

    /// The runner holds its claims under this id. Hermes's own start with a date or a platform's name.
    pub fn runner() -> Self {
        Self("runner".into())
    }

    pub fn is_runner(&self) -> bool {
        self.0 == "runner"
    }

    pub fn is_next_run(&self) -> bool {
        self.is_cron() && self.0.ends_with("_next")
    }

    pub fn is_cron(&self) -> bool {
        self.cron_job().is_some()
    }
}

/// The number of an issue. A list of issues can also hold pull requests, since forges count the two together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct IssueNumber(pub u32);

impl Display for IssueNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.0)
    }
}

/// The number of a pull request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PullNumber(pub u32);

impl PullNumber {
    /// The number under which the forge lists it among the issues, and keeps its comments and labels.
    pub fn among_issues(self) -> IssueNumber {
        IssueNumber(self.0)
    }
}

impl Display for PullNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.0)
    }
}

/// A pull request, with its repository.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullKey {
    pub repo: Repo,
    pub number: PullNumber,
}

impl PullKey {
    /// The key under which the forge lists it among the issues, and keeps its comments and labels.
    pub fn among_issues(&self) -> IssueKey {
        self.repo.issue(self.number.among_issues())
    }
}

impl Display for PullKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.repo, self.number)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CommentId(pub i64);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IssueKey {
    pub repo: Repo,
    pub number: IssueNumber,
}

impl Display for IssueKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.repo, self.number)
    }
}

/// What a journal entry or a piece of news is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredSubject", into = "StoredSubject")]
pub enum Subject {
    /// A whole queue of this repository.
    Queue(Repo),
    Issue(IssueKey),
}

/// A [`Subject`] as the database holds it. Its released formats mark a whole queue with the number 0.
#[derive(Serialize, Deserialize)]
pub struct StoredSubject {
    pub repo: Repo,
    pub number: u32,
}

impl Subject {
    pub fn repo(&self) -> &Repo {
        match self {
            Self::Queue(repo) | Self::Issue(IssueKey { repo, .. }) => repo,
        }
    }

    pub fn issue(&self) -> Option<&IssueKey> {
        match self {
            Self::Queue(_) => None,
            Self::Issue(issue) => Some(issue),
        }
    }
}

impl From<&IssueKey> for Subject {
    fn from(issue: &IssueKey) -> Self {
        Self::Issue(issue.clone())
    }
}

impl From<StoredSubject> for Subject {
    fn from(StoredSubject { repo, number }: StoredSubject) -> Self {
        if number == 0 { Self::Queue(repo) } else { Self::Issue(repo.issue(IssueNumber(number))) }
    }
}

impl From<Subject> for StoredSubject {
    fn from(subject: Subject) -> Self {
        Self { repo: subject.repo().clone(), number: subject.issue().map_or(0, |issue| issue.number.0) }
    }
}

/// An issue as somebody named it, with or without its repository.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IssueRef {
    pub repo: Option<Repo>,
    pub number: IssueNumber,
}

impl IssueRef {
    /// Takes `12`, `#12`, `owner/name#12`, or the URL of an issue or pull request.
    pub fn parse(typed: &str) -> Option<Self> {
        let typed = typed.trim();
        let in_url = ["/issues/", "/pull/", "/pulls/"].iter().find_map(|section| typed.rsplit_once(section));
        let (repo, digits) = match in_url {
            Some((repo, rest)) => (repo, rest.split(['/', '?', '#']).next()?),
            None => typed.split_once('#').unwrap_or(("", typed)),
        };
        let repo = match in_url {
            _ if repo.is_empty() => None,
            Some(_) => Some(Repo::at_end_of(repo).or_else(|| Repo::parse(repo))?),
            None => Some(Repo::parse(repo).or_else(|| Repo::at_end_of(repo))?),
        };
        let number = digits.trim().parse().ok().filter(|&number| number > 0)?;
        Some(Self { repo, number: IssueNumber(number) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_is_read_as_people_type_it() {
        for typed in [
            " Acme/Widgets ",
            "acme/widgets.git",
            "acme/widgets/",
            "@acme/widgets",
            "github.com/acme/widgets",
            "https://github.com/acme/widgets/issues?q=is%3Aopen",
            "https://github.com/acme/widgets#readme",
            "https://api.github.com/repos/acme/widgets",
            "https://ghe.example:8443/api/v3/repos/acme/widgets",
            "git@github.com:Acme/widgets.git",
            "ssh://git@github.com:22/acme/widgets.git",
        ] {
            assert_eq!(Repo::parse(typed), Some(Repo::new("acme/widgets")), "{typed}");
        }
        for typed in ["", "widgets", "https://github.com/acme", "github.com/acme", "acme/..", "a b/c", "acme/wid%20"] {
            assert_eq!(Repo::parse(typed), None, "{typed}");
        }
    }

    #[test]
    fn a_commit_is_named_by_at_least_seven_of_its_first_characters() {
        let commit = CommitSha::new("abcdef0123");
        for (typed, expected) in [
            ("abcdef0123", true),
            ("ABCDEF0", true),
            ("abcdef", false),
            ("", false),
            ("abcdef1", false),
            ("abcdef01234", false),
        ] {
            assert_eq!(commit.is_named_by(typed), expected, "{typed}");
        }
    }

    #[test]
    fn an_issue_is_read_as_people_type_it() {
        let named = |repo: Option<&str>| Some(IssueRef { repo: repo.map(Repo::new), number: IssueNumber(12) });
        for typed in ["12", " #12 "] {
            assert_eq!(IssueRef::parse(typed), named(None));
        }
        assert_eq!(IssueRef::parse("jo.doe/b#12"), named(Some("jo.doe/b")));
        for typed in [
            "A/b#12",
            "https://github.com/a/b/issues/12#issuecomment-5",
            "github.com/a/b/pull/12/files",
            "http://nas:3000/git/a/b/pulls/12",
        ] {
            assert_eq!(IssueRef::parse(typed), named(Some("a/b")), "{typed}");
        }
        for typed in ["", "0", "-1", "1.5", "twelve", "12, 13", "b#12", "99999999999"] {
            assert_eq!(IssueRef::parse(typed), None, "{typed}");
        }
    }
}
