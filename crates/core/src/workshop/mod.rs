//! What the runner asks of its machine: git, workspaces and processes. Nothing here decides anything about an issue.
//! The simulation puts its own behind these traits.

#[cfg(unix)]
mod local;
pub(crate) mod messenger;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use jiff::Timestamp;
use rules::model::{CommitSha, IssueKey, IssueNumber, Login, Spend, digest};
use rules::runner::objection::Objection;
use rules::settings::{AgentChoice, AgentKind, Queue, Runner};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::edges::Host;
use crate::env::Env;
use crate::error::Result;

#[cfg(unix)]
pub(crate) fn of_this_machine<'a>(env: &Env<'a>) -> Result<Box<dyn Workshop + 'a>> {
    Ok(Box::new(local::Local::new(env.host, folder(env))?))
}

#[cfg(not(unix))]
pub(crate) fn of_this_machine<'a>(_: &Env<'a>) -> Result<Box<dyn Workshop + 'a>> {
    use crate::error::{Code, Error};
    Err(Error::new(Code::InvalidSetting, "the runner needs Linux or macOS").hint("On Windows, run it in WSL."))
}

/// How to start another of the Hermes that we run in.
#[derive(Deserialize)]
struct ChildHermes {
    python: String,
    /// Python source.
    driver: String,
    home: String,
}

impl ChildHermes {
    fn ask(host: &dyn Host) -> Result<Self> {
        host.ask_json(&serde_json::json!({"ask": "child_hermes"}))
    }
}

fn folder(env: &Env<'_>) -> PathBuf {
    env.store.file().with_file_name("runner")
}

pub(crate) fn transcript_file(env: &Env<'_>, issue: &IssueKey) -> PathBuf {
    transcript_in(&folder(env), issue)
}

fn transcript_in(folder: &Path, issue: &IssueKey) -> PathBuf {
    folder.join("logs").join(format!("{}-{}.log", &digest(&[issue.repo.as_str()])[..8], issue.number.0))
}

#[async_trait(?Send)]
pub trait Workshop {
    /// Fails unless git, the agents and the commands' programs are there.
    async fn check_programs(&self, queue: &Queue) -> Result<()>;

    /// Fails if it is nearly full.
    fn check_disk(&self) -> Result<()>;

    /// Ends the processes that an earlier runner of this profile has left, and unlocks what they held.
    async fn clear_up(&self) -> Result<()>;

    /// Returns once a person wants the runner to stop.
    async fn wait_for_signal(&self);

    fn mirror(&self, origin: Origin) -> Box<dyn Mirror + '_>;

    /// Tries git with the token, apart from any mirror. Gives what the repository uses that workspaces lack.
    async fn examine(&self, origin: Origin) -> Result<Vec<&'static str>>;
}

/// A repository on the forge.
#[derive(Clone)]
pub struct Origin {
    pub url: Url,
    pub token: SecretString,
    pub base: String,
    /// Of our commits.
    pub author: Login,
    /// The author's, by which the forge knows their account.
    pub email: String,
}

/// All the files of a commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tree(pub String);

/// What the origin had at one moment, by full name.
#[derive(Default)]
pub struct Refs(pub BTreeMap<String, CommitSha>);

impl Refs {
    pub fn branch(&self, name: &str) -> Option<&CommitSha> {
        self.0.get(&ref_of(name))
    }

    pub fn branches(&self) -> impl Iterator<Item = &str> {
        self.0.keys().filter_map(|name| name.strip_prefix("refs/heads/"))
    }
}

pub fn ref_of(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

pub struct Merged {
    /// With markers in it, where there are conflicts.
    pub tree: Tree,
    pub conflicts: Vec<String>,
}

pub struct NewCommit<'a> {
    /// `None` has no files.
    pub tree: Option<&'a Tree>,
    pub parents: &'a [CommitSha],
    pub message: &'a str,
    pub at: Timestamp,
}

/// There is no way to ask for a forced push.
#[derive(Clone, Debug)]
pub enum RefChange {
    /// Creates the ref, or moves it to a commit that has its present one in its history.
    Advance { name: String, to: CommitSha },
    /// Only while it is still there.
    Delete { name: String, at: CommitSha },
}

#[derive(Debug, PartialEq)]
pub enum Pushed {
    Done,
    /// Somebody else has changed one of the refs.
    Moved,
    /// With what the forge said.
    Refused(String),
}

/// The runner's own copy of a repository, and the workspaces that are made from it.
#[async_trait(?Send)]
pub trait Mirror {
    async fn fetch(&self) -> Result<Refs>;

    /// All of the changes, or none.
    async fn push(&self, changes: &[RefChange]) -> Result<Pushed>;

    /// Fails if the token may not push at all. It changes nothing.
    async fn check_may_push(&self, commit: &CommitSha) -> Result<()>;

    async fn tree_of(&self, commit: &CommitSha) -> Result<Tree>;

    async fn time_of(&self, commit: &CommitSha) -> Result<Timestamp>;

    async fn merge_base(&self, one: &CommitSha, other: &CommitSha) -> Result<CommitSha>;

    async fn merge(&self, ours: &CommitSha, theirs: &CommitSha) -> Result<Merged>;

    async fn commit(&self, new: NewCommit<'_>) -> Result<CommitSha>;

    /// To what has changed from `start` to `end`, and to the markers that are left in `conflicts`.
    async fn objections(
        &self,
        start: &Tree,
        end: &Tree,
        conflicts: &[String],
        settings: &Runner,
    ) -> Result<Vec<Objection>>;

    async fn check_out(&self, commit: &CommitSha, branch: &str) -> Result<Box<dyn Workspace>>;

    /// Those that nobody is using: an earlier runner's, and those whose work could not be saved.
    async fn leftovers(&self) -> Result<Vec<Box<dyn Workspace>>>;
}

pub enum Snapshot {
    Of(Tree),
    /// Files that git should not even read.
    Refused(Vec<Objection>),
}

/// A private clone. Dropping it leaves it on the disk, as a leftover.
#[async_trait(?Send)]
pub trait Workspace {
    fn start(&self, launch: Launch<'_>) -> Result<Box<dyn Running>>;

    /// What differs from the commit now is the setup's doing. It stays out of snapshots, unless it changes again.
    async fn set_aside_setup(&self) -> Result<()>;

    async fn snapshot(&self) -> Result<Snapshot>;

    /// Undoes all since the last snapshot, but for files that git ignores.
    async fn restore(&self) -> Result<()>;

    /// The note outlives the process, and lies outside the work tree.
    fn write_note(&self, note: &str) -> Result<()>;

    fn note(&self) -> Option<String>;

    async fn remove(&self) -> Result<()>;

    /// Moves it aside for a person, and gives its name there.
    async fn keep(&self, issue: IssueNumber) -> Result<String>;
}

pub struct Launch<'a> {
    pub program: Program<'a>,
    pub issue: &'a IssueKey,
    pub settings: &'a Runner,
    /// Otherwise its output is added to the issue's last transcript.
    pub starts_transcript: bool,
}

pub enum Program<'a> {
    Agent {
        choice: &'a AgentChoice,
        task: &'static str,
        prompt: String,
        /// So every token must be told as it is spent.
        has_budget: bool,
    },
    /// `setup_command` or `verify_command`.
    Command(&'a str),
}

impl Program<'_> {
    pub fn agent(&self) -> Option<AgentKind> {
        match self {
            Self::Agent { choice, .. } => Some(choice.kind),
            Self::Command(_) => None,
        }
    }
}

pub enum Sign {
    Alive,
    Spent(Vec<Spend>),
    /// It has exited, or has given its result and lingers.
    Over,
}

#[derive(Debug, PartialEq)]
pub enum Ending {
    /// With an agent's last message.
    Done(String),
    Failed {
        how: String,
        output: String,
    },
    /// An agent could not start, or its provider failed it. With the reason.
    TryLater(String),
}

pub struct Finished {
    pub ending: Ending,
    /// Since the last sign.
    pub spent: Vec<Spend>,
}

/// An agent or a command, with all that it starts.
#[async_trait(?Send)]
pub trait Running {
    /// Giving up this wait loses no sign.
    async fn next_sign(&self) -> Sign;

    /// Ends what still runs, and waits until it is gone.
    async fn finish(&self) -> Finished;
}
