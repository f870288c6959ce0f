//! What the runner asks of its machine: git, workspaces and processes. Nothing here decides anything about an issue.
//! The simulation puts its own behind these traits.

#[cfg(unix)]
mod local;
pub(crate) mod messenger;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use rules::model::{CommitSha, IssueKey, IssueNumber, Spend, Subject, digest};
use rules::proof::survey::ChangedPath;
use rules::runner::AgentTask;
use rules::runner::build_cache::{CacheRecord, ChangedName, Warmth};
use rules::runner::history::LoggedCommit;
use rules::runner::objection::Objection;
use rules::sandbox::mechanism::Mechanism;
use rules::settings::{AgentChoice, AgentKind, Author, Queue, Runner};
use rules::text::KnownSecrets;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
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

/// Returns the bytes that this profile's build caches take.
#[cfg(unix)]
pub(crate) fn size_of_caches(env: &Env<'_>) -> u64 {
    local::size_of_caches(&folder(env))
}

#[cfg(not(unix))]
pub(crate) fn size_of_caches(_: &Env<'_>) -> u64 {
    0
}

/// What is needed to start another instance of the Hermes that we run in.
#[derive(Clone, Default, Deserialize)]
struct ChildHermes {
    python: String,
    /// The same Python, outside any virtual environment.
    base_python: String,
    /// The folder with that Python, if it is Hermes's alone.
    programs: String,
    /// The folders from which Hermes imports.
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

/// Returns the profile's `runner` folder.
fn folder(env: &Env<'_>) -> PathBuf {
    env.store.file().with_file_name("runner")
}

pub(crate) fn transcript_file(env: &Env<'_>, issue: &IssueKey) -> PathBuf {
    transcript_in(&folder(env), &issue.into())
}

fn transcript_in(folder: &Path, subject: &Subject) -> PathBuf {
    let name = subject.issue().map_or("base".to_owned(), |issue| issue.number.0.to_string());
    folder.join("logs").join(format!("{}-{name}.log", &digest(&[subject.repo().as_str()])[..8]))
}

/// The machine that the runner works on.
#[async_trait(?Send)]
pub trait Workshop {
    /// Fails unless git, the agents and the commands' programs are there, and the sandbox works.
    async fn check_programs(&self, queue: &Queue) -> Result<()>;

    /// Fails if the runner's disk is nearly full.
    fn check_disk(&self) -> Result<()>;

    /// Deletes the build caches that are too old or have no room. On a disk that is nearly full, that is all of them.
    async fn trim_caches(&self);

    /// Returns the secrets in the runner's variables, in the files of its Hermes home, and in its agents' logins.
    fn secrets(&self) -> KnownSecrets;

    /// Returns a text that others will read, with this machine's folders taken out.
    fn without_paths(&self, text: &str) -> String;

    /// Ends the processes that an earlier runner of this profile has left, and unlocks what they held.
    async fn clear_up(&self) -> Result<()>;

    /// Waits for the deleting and copying that jobs have left to go on in the background.
    async fn finish_housekeeping(&self);

    /// Returns once a person wants the runner to stop.
    async fn wait_for_signal(&self);

    /// Returns the runner's mirror of a repository. Its first fetch creates it.
    fn mirror(&self, origin: Origin) -> Box<dyn Mirror + '_>;

    /// Checks that git can fetch and push with the token, touching no mirror. Returns what workspaces would lack.
    async fn examine(&self, origin: Origin) -> Result<Vec<Gap>>;
}

/// What a person can ask of this machine, beyond what the runner does.
#[async_trait(?Send)]
pub(crate) trait ThisMachine: Workshop {
    /// Returns how these settings confine agents and commands, once the sandbox has passed its trial.
    async fn confinement(&self, settings: &Runner) -> Result<Confinement>;

    /// Checks that Hermes starts as an agent, with no model call. The forge's `token` is withheld from it.
    async fn try_starting_hermes(&self, settings: &Runner, token: Option<SecretString>) -> Result<()>;

    /// Whether the program is on the `PATH`.
    fn has_program(&self, name: &str) -> bool;

    /// Returns the folder of the agent's login, if [`Self::log_in`] has made one.
    fn login_folder(&self, agent: AgentKind) -> Option<PathBuf>;

    /// Returns the name of a variable that gives the agent a key or selects its cloud, if one is set.
    fn key_variable(&self, choice: &AgentChoice) -> Option<String>;

    /// Runs the agent's own login on the terminal, and returns the folder where it is kept.
    async fn log_in(&self, agent: AgentKind, arguments: Vec<String>) -> Result<PathBuf>;

    /// Fetches the base's last few commits into a mirror that nothing else uses.
    async fn sample(&self, origin: Origin) -> Result<Sample>;

    /// Runs a command, or else a shell, on the terminal as `verify_command` would run on the base.
    async fn shell(&self, queue: &Queue, origin: Origin, command: Option<&str>) -> Result<ShellRun>;
}

/// The newest part of a base. Its folder is deleted when it is dropped.
pub(crate) struct Sample {
    pub mirror: Box<dyn Mirror>,
    /// Newest first, and never empty.
    pub commits: Vec<CommitSha>,
    /// All files of the newest.
    pub paths: Vec<String>,
    folder: PathBuf,
}

impl Drop for Sample {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}

/// How a queue's agents and commands are confined.
#[derive(Clone)]
pub(crate) struct Confinement {
    /// The mechanism in use. There is none with `sandbox: off`, or with a wrapper in its place.
    pub mechanism: Option<Mechanism>,
    /// Why each mechanism that would have been better is not used.
    pub passed_over: Vec<String>,
}

/// How `hermes issues shell` has ended.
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
    pub token: GitToken,
    pub base: String,
    /// The author of our commits.
    pub author: Author,
}

/// The token that git sends. An App's expires, so a mirror and its workspaces share one that can be replaced.
#[derive(Clone)]
pub struct GitToken(Rc<RefCell<SecretString>>);

impl GitToken {
    pub fn new(token: SecretString) -> Self {
        Self(Rc::new(RefCell::new(token)))
    }

    pub fn get(&self) -> SecretString {
        self.0.borrow().clone()
    }

    pub fn replace(&self, token: SecretString) {
        self.0.replace(token);
    }
}

/// The id of a git tree, which is all the files of a commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tree(pub String);

/// The commit of each of the origin's refs at one moment, by the ref's full name.
#[derive(Clone, Default)]
pub struct Refs(pub BTreeMap<String, CommitSha>);

impl Refs {
    pub fn branch(&self, name: &str) -> Option<&CommitSha> {
        self.0.get(&ref_of(name))
    }

    /// Returns the refs whose full names start with `prefix`.
    pub fn under(&self, prefix: String) -> impl Iterator<Item = (&String, &CommitSha)> {
        self.0.iter().filter(move |(name, _)| name.starts_with(&prefix))
    }

    pub fn branches(&self) -> impl Iterator<Item = &str> {
        self.0.keys().filter_map(|name| name.strip_prefix("refs/heads/"))
    }
}

/// Returns the full name of a branch's ref.
pub fn ref_of(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

/// The result of a merge.
pub struct Merged {
    /// The merged files, with markers where there are conflicts. The same conflict always gets the same markers.
    pub tree: Tree,
    pub conflicts: Vec<String>,
}

impl Merged {
    pub fn cleanly(tree: Tree) -> Self {
        Self { tree, conflicts: Vec::new() }
    }
}

pub struct NewCommit<'a> {
    /// The commit's files, or `None` for a commit with no files.
    pub tree: Option<&'a Tree>,
    pub parents: &'a [CommitSha],
    pub message: &'a str,
    pub at: Timestamp,
}

/// A change to one of the origin's refs. No such change can undo a push that the runner has not seen.
#[derive(Clone, Debug)]
pub enum RefChange {
    /// Creates the ref, or moves it to a commit that has its present one in its history.
    Advance { name: String, to: CommitSha },
    /// Moves the ref to any commit, but only while it is still at `from`.
    Replace { name: String, from: CommitSha, to: CommitSha },
    /// Deletes the ref, but only while it still points to `at`.
    Delete { name: String, at: CommitSha },
}

#[derive(Debug, PartialEq)]
pub enum Pushed {
    Done,
    /// Somebody else has changed one of the refs.
    Moved,
    /// The forge has refused the push, in these words.
    Refused(String),
}

/// A change from `start` to `end`, and what it is checked against.
pub struct Inspection<'a> {
    pub start: &'a Tree,
    pub end: &'a Tree,
    /// The base's commit. Text that it has already is no reason to object.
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
    /// The base's commit, from which alone the addresses of submodules and LFS files are taken.
    pub base: &'a CommitSha,
}

/// The runner's own copy of a repository, and the workspaces that are made from it.
#[async_trait(?Send)]
pub trait Mirror {
    /// Updates the mirror from the origin, and returns the origin's branches and the runner's own refs.
    async fn fetch(&self) -> Result<Refs>;

    /// Checks the mirror for damage, as from a power cut, and repairs it. That can take long.
    async fn repair(&self) -> Result<()>;

    /// Pushes all of the changes, or none. New LFS files are uploaded first.
    async fn push(&self, changes: &[RefChange]) -> Result<Pushed>;

    /// Fails if the token may not push at all. It changes nothing.
    async fn check_may_push(&self, commit: &CommitSha) -> Result<()>;

    async fn has(&self, commit: &CommitSha) -> Result<bool>;

    async fn tree_of(&self, commit: &CommitSha) -> Result<Tree>;

    /// Returns when the commit was committed.
    async fn time_of(&self, commit: &CommitSha) -> Result<Timestamp>;

    async fn read_commit(&self, commit: &CommitSha) -> Result<LoggedCommit>;

    /// Returns the commits in the history of `tip` that `base` lacks, parents first.
    async fn commits_beyond(&self, base: &CommitSha, tip: &CommitSha) -> Result<Vec<LoggedCommit>>;

    /// Returns the newest commit in the history of `tip` that this mirror has ever seen on `branch`.
    async fn newest_once_on(&self, branch: &str, tip: &CommitSha) -> Result<Option<CommitSha>>;

    /// Whether `commit` is `tip`, or in its history.
    async fn contains(&self, tip: &CommitSha, commit: &CommitSha) -> Result<bool>;

    /// Returns the best common ancestor of two commits, unless they share no history.
    async fn merge_base(&self, one: &CommitSha, other: &CommitSha) -> Result<Option<CommitSha>>;

    async fn merge(&self, ours: &CommitSha, theirs: &CommitSha) -> Result<Merged>;

    /// Applies the change that leads from `from` to `to` to another tree, and returns the result.
    async fn apply_change(&self, from: &Tree, to: &Tree, onto: &Tree) -> Result<Merged>;

    /// Returns an id for the content of each file that is new or changed in `to`, and not empty.
    async fn new_contents(&self, from: &Tree, to: &Tree) -> Result<Vec<String>>;

    /// Returns a file's text, unless the tree has no such file.
    async fn read_file(&self, tree: &Tree, path: &str) -> Result<Option<String>>;

    /// Returns each path that differs between the two, with its lines.
    async fn changed_paths(&self, from: &Tree, to: &Tree) -> Result<Vec<ChangedPath>>;

    /// Returns `tree`, with those paths as `original` has them.
    async fn reverted(&self, tree: &Tree, original: &Tree, paths: &[&str]) -> Result<Tree>;

    /// Writes a commit to the mirror, on no branch, and returns its id.
    async fn commit(&self, new: NewCommit<'_>) -> Result<CommitSha>;

    /// Returns the reasons why a change may not be pushed.
    async fn objections(&self, inspection: Inspection<'_>) -> Result<Vec<Objection>>;

    async fn check_out(&self, checkout: Checkout<'_>) -> Result<Box<dyn Workspace>>;

    /// Returns the build cache for these settings' commands, unless this machine keeps none.
    async fn build_cache(&self, settings: &Runner) -> Result<Option<Box<dyn BuildCache>>>;

    /// Returns the workspaces that nobody is using: an earlier runner's, and those whose work could not be saved.
    fn leftovers(&self) -> Vec<Box<dyn Workspace>>;

    /// Returns the workspaces that are kept for a person, newest first.
    fn kept(&self) -> Vec<Kept>;

    async fn remove_kept(&self, kept: &Kept) -> Result<()>;
}

/// The part of a build cache that a workspace starts with.
#[derive(Clone, PartialEq)]
pub struct Seed {
    pub record: CacheRecord,
    /// The later commit of the base whose build it is, unless it is the build of the record's own commit.
    pub latest: Option<CommitSha>,
    pub warmth: Warmth,
}

impl Seed {
    /// The commit that it was built from.
    pub fn commit(&self) -> &CommitSha {
        self.latest.as_ref().unwrap_or(&self.record.base)
    }
}

/// What the commands have built on a commit of the base, with a place for one workspace at a time. Builds record their
/// paths, so the cache is good only for workspaces in that place.
#[async_trait(?Send)]
pub trait BuildCache {
    /// Returns the lock that a job holds while it builds this cache.
    fn lock(&self) -> Arc<Mutex<()>>;

    /// Returns its record, unless it is empty or the base branch no longer has its commit.
    async fn record(&self) -> Result<Option<CacheRecord>>;

    /// Returns the later commit of the base of which it has a build too, if any.
    async fn latest(&self, record: &CacheRecord) -> Result<Option<CommitSha>>;

    /// Returns the paths in which `commit` differs from the seed's.
    async fn changed_names(&self, seed: &Seed, commit: &CommitSha) -> Result<Vec<ChangedName>>;

    /// Makes a workspace with nothing of the cache in it.
    async fn check_out_cold(&self, checkout: Checkout<'_>) -> Result<Box<dyn Workspace>>;

    /// Makes a workspace with a copy of the seed, or gives `None` if the cache no longer holds exactly that.
    async fn check_out_warm(&self, checkout: Checkout<'_>, seed: &Seed) -> Result<Option<Box<dyn Workspace>>>;

    /// Starts to copy the seed in the background, for the next workspace.
    fn copy_ahead(&self, seed: &Seed);

    /// Replaces the cache by what the commands have left in its present workspace. No agent may have been in that.
    async fn store(&self, record: CacheRecord) -> Result<()>;

    /// Takes the build out of its present workspace, where `commit` has passed and no agent has been. That becomes the
    /// latest build once the base has just those files, and is not used before.
    async fn hold_until_merged(&self, commit: &CommitSha, seed: &Seed) -> Result<()>;

    /// Lowers the cache's limit, or with `None` discards it. Of a seed from the latest build, it discards only that
    /// build. It does nothing if the cache no longer holds the seed.
    async fn restrict(&self, seed: &Seed, limit: Option<Warmth>) -> Result<()>;
}

/// A workspace that is kept for a person.
pub struct Kept {
    pub issue: IssueNumber,
    pub name: String,
}

/// The agent's change, as a workspace holds it.
pub struct TreeScan {
    /// The files of the commit that was checked out, with that change applied.
    pub tree: Tree,
    /// Why some of the agent's work is not in `tree`.
    pub objections: Vec<Objection>,
    /// The agent's other files that are not in `tree`: those that git ignores, and its edits of the setup's files.
    pub left_out: Vec<String>,
}

/// What a scan does with work that an agent has put aside, in a stash or on another branch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PutAside {
    /// Adds the work to the change: the agent was stopped, and would have come back for it.
    Include,
    /// Objects to the work: the agent says that it is done, and may or may not mean it to be dropped.
    Object,
}

/// A private clone. Dropping it leaves it on the disk, as a leftover.
#[async_trait(?Send)]
pub trait Workspace {
    /// Returns what the repository uses and this clone lacks.
    fn gaps(&self) -> &[Gap];

    /// Starts an agent or a command in the work tree.
    async fn start(&self, launch: Launch<'_>) -> Result<Box<dyn RunningProcess>>;

    /// Records all that now differs from the commit as the setup's doing, so that scans leave it out. Returns the
    /// tracked files among it.
    async fn record_setup(&self, checkout: Checkout<'_>) -> Result<Vec<String>>;

    /// Works out the agent's change from the work tree.
    async fn scan(&self, checkout: Checkout<'_>, put_aside: PutAside) -> Result<TreeScan>;

    /// Frees space on a full disk by deleting ignored files, which no scan includes.
    async fn delete_ignored_files(&self) -> Result<()>;

    /// Returns the folder for an agent's other files. It lies outside the work tree, and the agent can only read it.
    fn handouts_folder(&self) -> String;

    /// Puts a file into that folder. `name` is a plain one.
    fn hand_out(&self, name: &str, contents: &[u8]) -> Result<()>;

    /// Stores a note about this workspace. It outlives the process, and lies outside the work tree.
    fn write_note(&self, note: &str) -> Result<()>;

    fn note(&self) -> Option<String>;

    async fn remove(&self) -> Result<()>;

    /// Moves the work tree aside for a person, and returns its name there.
    async fn keep(&self, issue: IssueNumber) -> Result<String>;
}

/// A request to start an agent or a command.
pub struct Launch<'a> {
    pub program: Program<'a>,
    /// The issue, or the queue for a command that checks the base.
    pub subject: &'a Subject,
    pub settings: &'a Runner,
    /// The secrets to keep out of the transcript.
    pub secrets: &'a KnownSecrets,
    /// Whether to start a new transcript. Otherwise the output is added to the issue's last one.
    pub starts_transcript: bool,
}

pub enum Program<'a> {
    Agent {
        choice: &'a AgentChoice,
        task: AgentTask,
        prompt: String,
        /// The names of the handouts that its model should be shown.
        images: Vec<String>,
        /// Whether a budget applies, so that every token must be reported as it is spent.
        has_budget: bool,
    },
    /// The shell line of `setup_command` or `verify_command`.
    Command(&'a str),
}

pub enum ProcessEvent {
    /// The process has shown a sign of life.
    Alive,
    /// The agent has used these tokens since its last report.
    Spent(Vec<Spend>),
    /// The process has exited, or has given its result and lingers.
    Over,
}

#[derive(Debug, PartialEq)]
pub enum ProcessEnd {
    /// The process has succeeded. The text is an agent's last message.
    Done(String),
    Failed {
        how: String,
        output: String,
    },
    /// An agent could not start, or its provider failed it, for this reason.
    TryLater(String),
}

impl ProcessEnd {
    /// Returns the same ending, with its text changed.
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
    /// What was spent since the last event.
    pub spent: Vec<Spend>,
    /// All that an agent has said, if it is to be tried later for a usage limit or because its provider is down.
    pub outage: Option<String>,
}

/// An agent or a command, with all that it starts.
#[async_trait(?Send)]
pub trait RunningProcess {
    /// Waits for the next event. This is cancel-safe. The process's output is read only during this call and `finish`.
    async fn next_event(&mut self) -> ProcessEvent;

    /// Ends what still runs, waits until it is gone, and returns how the process ended.
    async fn finish(&mut self) -> ProcessResult;
}
