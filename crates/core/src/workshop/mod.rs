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
use rules::runner::AgentTask;
use rules::runner::history::LoggedCommit;
use rules::runner::objection::Objection;
use rules::sandbox::mechanism::Mechanism;
use rules::settings::{AgentChoice, AgentKind, Queue, Runner};
use rules::text::KnownSecrets;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::edges::{Host, Question};
use crate::env::Env;
use crate::error::Result;

#[cfg(unix)]
pub(crate) fn of_this_machine<'a>(env: &Env<'a>) -> Result<Box<dyn ThisMachine + 'a>> {
    Ok(Box::new(local::Local::new(env.host, folder(env))?))
}

#[cfg(not(unix))]
pub(crate) fn of_this_machine<'a>(_: &Env<'a>) -> Result<Box<dyn ThisMachine + 'a>> {
    use crate::error::{Code, Error};
    Err(Error::new(Code::InvalidSetting, "the runner needs Linux or macOS").hint("On Windows, run it in WSL."))
}

/// How to start another of the Hermes that we run in.
#[derive(Clone, Default, Deserialize)]
struct ChildHermes {
    python: String,
    /// The same, outside any virtual environment.
    base_python: String,
    /// The folder with that Python, if it is Hermes's alone.
    programs: String,
    /// Those from which it imports.
    folders: Vec<PathBuf>,
    /// This plugin's folder.
    plugin: PathBuf,
    /// Python source that reads the profile for a confined agent.
    lender: String,
    /// Python source that runs Hermes as an agent.
    driver: String,
    /// Python source that runs Hermes's own command line.
    cli: String,
    home: String,
}

impl ChildHermes {
    fn ask(host: &dyn Host) -> Result<Self> {
        host.ask(&Question::ChildHermes)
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
    /// Fails unless git, the agents and the commands' programs are there, and the sandbox works.
    async fn check_programs(&self, queue: &Queue) -> Result<()>;

    /// Fails if it is nearly full.
    fn check_disk(&self) -> Result<()>;

    /// The secrets in the runner's variables, and in the files of its Hermes home.
    fn secrets(&self) -> KnownSecrets;

    /// Takes this machine's folders out of a text that others will read.
    fn without_paths(&self, text: &str) -> String;

    /// Ends the processes that an earlier runner of this profile has left, and unlocks what they held.
    async fn clear_up(&self) -> Result<()>;

    /// Returns once a person wants the runner to stop.
    async fn wait_for_signal(&self);

    fn mirror(&self, origin: Origin) -> Box<dyn Mirror + '_>;

    /// Tries git with the token, apart from any mirror.
    async fn examine(&self, origin: Origin) -> Result<Vec<Gap>>;
}

/// What a person can ask of this machine, beyond what the runner does.
#[async_trait(?Send)]
pub(crate) trait ThisMachine: Workshop {
    async fn confinement(&self, settings: &Runner) -> Result<Confinement>;

    /// As an agent, but with no model call.
    async fn try_starting_hermes(&self, settings: &Runner, token: Option<SecretString>) -> Result<()>;

    /// `None` unless [`Self::log_in`] has made a login for that agent.
    fn login_folder(&self, agent: AgentKind) -> Option<PathBuf>;

    /// The name of a variable from which the agent gets a key, or the choice of a cloud.
    fn key_variable(&self, choice: &AgentChoice) -> Option<String>;

    /// Runs the agent's own login on the terminal, and gives the folder where it is kept.
    async fn log_in(&self, agent: AgentKind, arguments: Vec<String>) -> Result<PathBuf>;

    /// Runs a command, or else a shell, on the terminal as `verify_command` would run on the base.
    async fn shell(&self, queue: &Queue, origin: Origin, command: Option<&str>) -> Result<ShellRun>;
}

/// How a queue's agents and commands are confined.
#[derive(Clone)]
pub(crate) struct Confinement {
    /// `None` with `sandbox: off`, or with a wrapper in its place.
    pub mechanism: Option<Mechanism>,
    /// Why each mechanism that would have been better is not used.
    pub passed_over: Vec<String>,
}

#[derive(Serialize)]
pub struct ShellRun {
    pub exit_code: u8,
    /// Sentences for the person, such as on what the sandbox has refused.
    pub notes: Vec<String>,
}

/// Something that a repository uses, and that its workspaces lack.
#[derive(Clone)]
pub struct Gap {
    pub problem: String,
    pub fix: &'static str,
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

    /// Those whose full names start so.
    pub fn under(&self, prefix: String) -> impl Iterator<Item = (&String, &CommitSha)> {
        self.0.iter().filter(move |(name, _)| name.starts_with(&prefix))
    }

    pub fn branches(&self) -> impl Iterator<Item = &str> {
        self.0.keys().filter_map(|name| name.strip_prefix("refs/heads/"))
    }
}

pub fn ref_of(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

/// The result of a merge.
pub struct Merged {
    /// With markers in it, where there are conflicts. The same conflict always gets the same markers.
    pub tree: Tree,
    pub conflicts: Vec<String>,
}

impl Merged {
    pub fn cleanly(tree: Tree) -> Self {
        Self { tree, conflicts: Vec::new() }
    }
}

pub struct NewCommit<'a> {
    /// `None` has no files.
    pub tree: Option<&'a Tree>,
    pub parents: &'a [CommitSha],
    pub message: &'a str,
    pub at: Timestamp,
}

/// No change can undo a push that the runner has not seen.
#[derive(Clone, Debug)]
pub enum RefChange {
    /// Creates the ref, or moves it to a commit that has its present one in its history.
    Advance { name: String, to: CommitSha },
    /// Moves it to any commit, but only while it is still at `from`.
    Replace { name: String, from: CommitSha, to: CommitSha },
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

/// A change, and what it is held against.
pub struct Inspection<'a> {
    pub start: &'a Tree,
    pub end: &'a Tree,
    /// What this has already is no reason to object.
    pub base: &'a CommitSha,
    /// The files that had conflicts at the start.
    pub conflicts: &'a [String],
    pub protected_paths: &'a [String],
    pub secrets: &'a KnownSecrets,
}

/// What a workspace starts as.
#[derive(Clone, Copy)]
pub struct Checkout<'a> {
    pub commit: &'a CommitSha,
    pub branch: &'a str,
    /// The addresses of submodules and LFS files are taken from this commit alone.
    pub base: &'a CommitSha,
}

/// The runner's own copy of a repository, and the workspaces that are made from it.
#[async_trait(?Send)]
pub trait Mirror {
    async fn fetch(&self) -> Result<Refs>;

    /// Looks for damage, as from a power cut, and repairs it. That can take long.
    async fn repair(&self) -> Result<()>;

    /// All of the changes, or none. New LFS files go first.
    async fn push(&self, changes: &[RefChange]) -> Result<Pushed>;

    /// Fails if the token may not push at all. It changes nothing.
    async fn check_may_push(&self, commit: &CommitSha) -> Result<()>;

    async fn has(&self, commit: &CommitSha) -> Result<bool>;

    async fn tree_of(&self, commit: &CommitSha) -> Result<Tree>;

    async fn time_of(&self, commit: &CommitSha) -> Result<Timestamp>;

    async fn read_commit(&self, commit: &CommitSha) -> Result<LoggedCommit>;

    /// The history of `tip` that `base` lacks, parents first.
    async fn commits_beyond(&self, base: &CommitSha, tip: &CommitSha) -> Result<Vec<LoggedCommit>>;

    /// The newest commit in the history of `tip` that this mirror has ever seen on `branch`.
    async fn newest_once_on(&self, branch: &str, tip: &CommitSha) -> Result<Option<CommitSha>>;

    /// Whether `commit` is `tip`, or in its history.
    async fn contains(&self, tip: &CommitSha, commit: &CommitSha) -> Result<bool>;

    /// `None` if they share no history.
    async fn merge_base(&self, one: &CommitSha, other: &CommitSha) -> Result<Option<CommitSha>>;

    async fn merge(&self, ours: &CommitSha, theirs: &CommitSha) -> Result<Merged>;

    /// Makes the change that leads from `from` to `to` on another tree.
    async fn apply_change(&self, from: &Tree, to: &Tree, onto: &Tree) -> Result<Merged>;

    /// An id for the content of each file that is new or changed in `to`, and not empty.
    async fn new_contents(&self, from: &Tree, to: &Tree) -> Result<Vec<String>>;

    /// `tree`, with those paths as `original` has them.
    async fn reverted(&self, tree: &Tree, original: &Tree, paths: &[&str]) -> Result<Tree>;

    async fn commit(&self, new: NewCommit<'_>) -> Result<CommitSha>;

    async fn objections(&self, inspection: Inspection<'_>) -> Result<Vec<Objection>>;

    async fn check_out(&self, checkout: Checkout<'_>) -> Result<Box<dyn Workspace>>;

    /// Those that nobody is using: an earlier runner's, and those whose work could not be saved.
    fn leftovers(&self) -> Vec<Box<dyn Workspace>>;

    /// The workspaces that are kept for a person, newest first.
    fn kept(&self) -> Vec<Kept>;

    async fn remove_kept(&self, kept: &Kept) -> Result<()>;
}

/// A workspace that is kept for a person.
pub struct Kept {
    pub issue: IssueNumber,
    pub name: String,
}

/// The agent's change, as a workspace holds it.
pub struct TreeScan {
    /// The commit that was checked out, with that change.
    pub tree: Tree,
    /// Why some of the agent's work is not in `tree`.
    pub objections: Vec<Objection>,
    /// The other files of the agent's that are not in it: those that git ignores, and its edits of the setup's.
    pub left_out: Vec<String>,
}

/// What a snapshot does with work that an agent has put aside, in a stash or on another branch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PutAside {
    /// The agent was stopped, and would have come back for it.
    Include,
    /// The agent says that it is done, and may or may not mean it to be dropped.
    Object,
}

/// A private clone. Dropping it leaves it on the disk, as a leftover.
#[async_trait(?Send)]
pub trait Workspace {
    fn gaps(&self) -> &[Gap];

    async fn start(&self, launch: Launch<'_>) -> Result<Box<dyn RunningProcess>>;

    /// What differs from the commit now is the setup's doing, and stays out of snapshots. Gives the tracked files among it.
    async fn record_setup(&self, checkout: Checkout<'_>) -> Result<Vec<String>>;

    async fn scan(&self, checkout: Checkout<'_>, put_aside: PutAside) -> Result<TreeScan>;

    /// For a full disk. No snapshot has these files.
    async fn delete_ignored_files(&self) -> Result<()>;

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
    /// To keep out of the transcript.
    pub secrets: &'a KnownSecrets,
    /// Otherwise its output is added to the issue's last transcript.
    pub starts_transcript: bool,
}

pub enum Program<'a> {
    Agent {
        choice: &'a AgentChoice,
        task: AgentTask,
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

pub enum ProcessEvent {
    Alive,
    Spent(Vec<Spend>),
    /// It has exited, or has given its result and lingers.
    Over,
}

#[derive(Debug, PartialEq)]
pub enum ProcessEnd {
    /// With an agent's last message.
    Done(String),
    Failed {
        how: String,
        output: String,
    },
    /// An agent could not start, or its provider failed it. With the reason.
    TryLater(String),
}

impl ProcessEnd {
    /// The same ending, with its text changed.
    pub fn map_text(self, change: impl FnOnce(&str) -> String) -> Self {
        match self {
            Self::Done(message) => Self::Done(change(&message)),
            Self::Failed { how, output } => Self::Failed { how, output: change(&output) },
            Self::TryLater(reason) => Self::TryLater(change(&reason)),
        }
    }
}

pub struct ProcessResult {
    pub ending: ProcessEnd,
    /// Since the last sign.
    pub spent: Vec<Spend>,
}

/// An agent or a command, with all that it starts.
#[async_trait(?Send)]
pub trait RunningProcess {
    /// Giving up this wait loses no sign.
    async fn next_event(&mut self) -> ProcessEvent;

    /// Ends what still runs, and waits until it is gone.
    async fn finish(&mut self) -> ProcessResult;
}
