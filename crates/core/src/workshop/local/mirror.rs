//! A bare copy of a repository. It is the only git directory that the runner writes to, once an agent has started.

use std::fs;
use std::path::PathBuf;
use std::rc::Rc;

use async_trait::async_trait;
use jiff::Timestamp;
use rules::model::{CommitSha, IssueNumber, digest};
use rules::proof::survey::ChangedPath;
use rules::runner::history::{Address, LoggedCommit};
use rules::runner::objection::Objection;
use rules::settings::Runner;
use tokio::sync::Mutex;
use url::Url;

use super::build_cache::LocalBuildCache;
use super::git::{self, GitCommand, GitError, GitResult};
use super::workspace::LocalWorkspace;
use super::{Machine, entries, newest_first, on_disk, remove_folder};
use crate::error::{Code, Error, Result};
use crate::workshop::{
    BuildCache, Checkout, Gap, Inspection, Kept, Merged, Mirror, NewCommit, Origin, Pushed, RefChange, Refs, Tree,
    Workspace, ref_of,
};

const FETCHED: [&str; 3] =
    ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", "+refs/hermes-issues/*:refs/hermes-issues/*"];
/// The file that marks a complete mirror. It is written last, so a mirror whose creation was cut short is created
/// again.
pub const READY: &str = "ready";

#[derive(Clone)]
pub struct LocalMirror {
    pub(super) machine: Rc<Machine>,
    /// The folder that holds `git_dir` and the workspaces.
    pub(super) folder: PathBuf,
    pub(super) git_dir: PathBuf,
    pub(super) origin: Origin,
    /// The lock that git holds to write objects here, and to clone, which copies their files.
    ///
    /// Nothing that holds it may wait for a mirror's lock: a submodule can lead back to this repository.
    pub(super) lock: Rc<Mutex<()>>,
    /// The queue's own repository. The token goes to its host alone, wherever a submodule lies.
    forge: Url,
}

impl LocalMirror {
    pub(super) fn new(machine: Rc<Machine>, origin: Origin) -> Self {
        let folder = machine.folder.join("repos").join(id_of(&origin.url));
        Self::in_folder(machine, folder, origin)
    }

    pub(super) fn in_folder(machine: Rc<Machine>, folder: PathBuf, origin: Origin) -> Self {
        let lock = Rc::clone(machine.mirror_locks.borrow_mut().entry(folder.clone()).or_default());
        Self { machine, lock, git_dir: folder.join("mirror.git"), folder, forge: origin.url.clone(), origin }
    }

    /// Returns the mirror of this repository's submodule at `url`.
    pub(super) fn of_submodule(&self, url: Url) -> Self {
        let origin = Origin { url, ..self.origin.clone() };
        Self { forge: self.forge.clone(), ..Self::new(Rc::clone(&self.machine), origin) }
    }

    pub(super) fn is_on_forge(&self, url: &Url) -> bool {
        url.origin() == self.forge.origin()
    }

    pub(super) fn git(&self, name: &'static str) -> GitCommand {
        GitCommand::new(&self.machine, Some(&self.git_dir), name)
    }

    /// Prepares `git NAME OPTIONS URL` for the origin, with the token if the origin is on the forge.
    pub(super) fn git_at_origin(&self, name: &'static str, options: &[&str]) -> GitCommand {
        let Origin { url, token, .. } = &self.origin;
        let git = self.git(name).args(options).args([url.as_str()]);
        if self.is_on_forge(url) {
            git.with_token_for(url.as_str(), &token.get())
        } else {
            git.config("http.followRedirects", "initial")
        }
    }

    pub(super) async fn create_if_missing(&self) -> Result<()> {
        let done = self.git_dir.join(READY);
        if !done.exists() {
            fs::create_dir_all(&self.git_dir).map_err(on_disk(&self.folder))?;
            self.git("init").args(["--bare", "--quiet", "--template="]).run().await?;
            fs::write(&done, "").map_err(on_disk(&self.folder))?;
        }
        Ok(())
    }

    pub(super) async fn fetch_refs(&self) -> GitResult<()> {
        let _guard = self.lock.lock().await;
        self.create_if_missing().await?;
        let options = ["--quiet", "--prune", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"];
        self.git_at_origin("fetch", &options).args(FETCHED).run().await
    }

    /// Fetches, repairing the mirror if need be. Returns a line `NAME COMMIT` for each branch and each ref of ours.
    pub(super) async fn fetch_and_list(&self) -> GitResult<String> {
        self.retry_after_repair(async || {
            self.fetch_refs().await?;
            let options = ["--format=%(refname) %(objectname)", "refs/heads", "refs/hermes-issues"];
            self.git("for-each-ref").args(options).holding(&self.lock).text().await
        })
        .await
    }

    /// Checks that the token can fetch and push, and returns what workspaces would lack. The fetch is shallow, so this
    /// is only for a mirror that is thrown away.
    pub async fn examine(&self) -> Result<Vec<Gap>> {
        let base = self.fetch_last_commits(1).await?.remove(0);
        self.check_may_push(&base).await?;
        let mut gaps = self.unreachable_submodules(&base).await?;
        gaps.extend(self.missing_filters(&base).await?);
        Ok(gaps)
    }

    /// Returns the base's newest commits, newest first. The fetch is shallow, as for [`Self::examine`].
    pub(super) async fn fetch_last_commits(&self, count: usize) -> Result<Vec<CommitSha>> {
        self.create_if_missing().await?;
        let depth = format!("--depth={count}");
        self.git_at_origin("fetch", &["--quiet", &depth]).args([ref_of(&self.origin.base)]).run().await?;
        let listed = self.git("rev-list").args(["--first-parent", "FETCH_HEAD"]).text().await?;
        Ok(listed.lines().map(CommitSha::new).collect())
    }

    /// Returns the name for a kept workspace. It names the issue, so that the workspace can go once that is closed.
    pub(super) fn kept_name(&self, issue: IssueNumber, unique: &str) -> String {
        format!("issue-{}-{}-{unique}", issue.0, id_of(&self.origin.url))
    }

    pub(super) fn kept_folder(&self) -> PathBuf {
        self.machine.folder.join("kept")
    }

    /// Returns the commits that `git log` lists for these revisions, parents first.
    async fn log(&self, revisions: &[&str]) -> Result<Vec<LoggedCommit>> {
        let options = ["-z", "--topo-order", "--reverse", "--date=raw", "--format=%H%n%P%n%an%n%ae%n%ad%n%ce%n%cd%n%B"];
        let listed = self.git("log").args(options).args(revisions).args(["--"]).bytes().await?;
        let host = self.origin.url.host_str().unwrap_or_default();
        let read = |entry: String| {
            let lines: [&str; 8] = entry.splitn(8, '\n').collect::<Vec<_>>().try_into().ok()?;
            let [sha, parents, name, email, written_at, committers_email, committed_at, message] = lines;
            let address = if email == format!("{name}@users.noreply.{host}") && written_at.ends_with("+0000") {
                Address::Release1
            } else if email == self.origin.author.email {
                Address::Account
            } else {
                Address::Other
            };
            Some(LoggedCommit {
                sha: CommitSha::new(sha),
                parents: parents.split_whitespace().map(CommitSha::new).collect(),
                message: message.into(),
                address,
                is_original: email == committers_email && written_at == committed_at,
            })
        };
        let commits: Option<_> = git::fields(&listed).map(git::lossy_text).map(read).collect();
        commits.ok_or_else(|| Error::new(Code::HostError, "git has listed a commit that cannot be read"))
    }
}

/// Returns a short id for a repository, for use in folder names.
fn id_of(repository: &Url) -> String {
    digest(&[repository.as_str()])[..8].to_owned()
}

/// Works out whether a failed push lost a race or was refused. `report` is git's standard output, and `complaint` its
/// standard error. Returns `None` if the push never got as far as the refs.
fn why_not_pushed(report: &str, complaint: &str) -> Option<Pushed> {
    #[rustfmt::skip]
    let races = [
        "cannot lock ref", "failed to update ref", "atomic transaction failed", "atomic push fail", "incorrect old value",
        "reference already exists", "reference does not exist",
    ];
    // A forge may give its reason only here, in brackets after the ref.
    let mut reasons: Vec<_> =
        report.lines().filter_map(|line| Some(line.split_once("[remote rejected] ")?.1)).collect();
    reasons.dedup();
    let is_race = |reason: &&str| races.iter().any(|words| reason.contains(words));
    let is_name_taken = [report, complaint].iter().any(|said| said.contains("exists; cannot create"));
    if !reasons.iter().all(is_race) || is_name_taken {
        Some(Pushed::Refused(format!("{} {complaint}", reasons.join(" "))))
    } else {
        (!reasons.is_empty() || report.contains("[rejected]")).then_some(Pushed::Moved)
    }
}

#[async_trait(?Send)]
impl Mirror for LocalMirror {
    async fn fetch(&self) -> Result<Refs> {
        let listed = self.fetch_and_list().await?;
        let pairs = listed.lines().filter_map(|line| line.split_once(' '));
        Ok(Refs(pairs.map(|(name, commit)| (name.to_owned(), CommitSha::new(commit))).collect()))
    }

    async fn repair(&self) -> Result<()> {
        self.repair_if_damaged().await?;
        Ok(())
    }

    async fn push(&self, changes: &[RefChange]) -> Result<Pushed> {
        let mut push = self.git_at_origin("push", &["--atomic", "--porcelain"]);
        for change in changes {
            if let RefChange::Advance { name, to } | RefChange::Replace { name, to, .. } = change
                && name.starts_with("refs/heads/")
            {
                self.upload_lfs_files(to).await?;
            }
            push = match change {
                RefChange::Advance { name, to } => push.args([format!("{to}:{name}")]),
                RefChange::Replace { name, from, to } => {
                    push.args([format!("--force-with-lease={name}:{from}"), format!("{to}:{name}")])
                }
                RefChange::Delete { name, at } => {
                    push.args([format!("--force-with-lease={name}:{at}"), format!(":{name}")])
                }
            };
        }
        let output = push.output().await?;
        if output.status.success() {
            return Ok(Pushed::Done);
        }
        why_not_pushed(&git::lossy_text(&output.stdout), &git::error_excerpt(&output))
            .ok_or_else(|| GitError::new("push", &output).into())
    }

    async fn check_may_push(&self, commit: &CommitSha) -> Result<()> {
        let push =
            self.git_at_origin("push", &["--dry-run"]).args([format!("{commit}:refs/hermes-issues/never-pushed")]);
        Ok(push.run().await?)
    }

    async fn has(&self, commit: &CommitSha) -> Result<bool> {
        let found =
            self.git("cat-file").args(["-e", "--end-of-options", &format!("{commit}^{{commit}}")]).output().await?;
        Ok(found.status.success())
    }

    async fn tree_of(&self, commit: &CommitSha) -> Result<Tree> {
        Ok(Tree(self.git("rev-parse").args(["--verify", &format!("{commit}^{{tree}}")]).text().await?))
    }

    async fn time_of(&self, commit: &CommitSha) -> Result<Timestamp> {
        let time = self.git("log").args(["-1", "--format=%cI", commit.as_str()]).text().await?;
        time.parse().map_err(|_| Error::unreadable("a commit has no time"))
    }

    async fn read_commit(&self, commit: &CommitSha) -> Result<LoggedCommit> {
        self.log(&["-1", commit.as_str()]).await?.pop().ok_or_else(|| Error::unreadable("git has listed no commit"))
    }

    async fn commits_beyond(&self, base: &CommitSha, tip: &CommitSha) -> Result<Vec<LoggedCommit>> {
        self.log(&[&format!("{base}..{tip}")]).await
    }

    async fn newest_once_on(&self, branch: &str, tip: &CommitSha) -> Result<Option<CommitSha>> {
        let earlier_tips = self.git("rev-list").args(["--walk-reflogs", "-1000", &ref_of(branch), "--"]).text().await?;
        if earlier_tips.is_empty() {
            return Ok(None);
        }
        let newest = self.git("merge-base").args([tip.as_str()]).args(earlier_tips.lines()).text_if_yes().await?;
        Ok(newest.map(CommitSha::new))
    }

    async fn contains(&self, tip: &CommitSha, commit: &CommitSha) -> Result<bool> {
        let question = self.git("merge-base").args(["--is-ancestor", commit.as_str(), tip.as_str()]);
        Ok(tip == commit || question.text_if_yes().await?.is_some())
    }

    async fn merge_base(&self, one: &CommitSha, other: &CommitSha) -> Result<Option<CommitSha>> {
        Ok(self.git("merge-base").args([one.as_str(), other.as_str()]).text_if_yes().await?.map(CommitSha::new))
    }

    async fn merge(&self, ours: &CommitSha, theirs: &CommitSha) -> Result<Merged> {
        self.merge_commits(ours, theirs).await
    }

    async fn apply_change(&self, from: &Tree, to: &Tree, onto: &Tree) -> Result<Merged> {
        self.merge_trees(from, to, onto).await
    }

    async fn new_contents(&self, from: &Tree, to: &Tree) -> Result<Vec<String>> {
        let differences = self.differences(from, to).await?;
        Ok(differences
            .into_iter()
            .map(|file| file.after)
            .filter(|file| file.has_content())
            .map(|file| file.id)
            .collect())
    }

    async fn read_file(&self, tree: &Tree, path: &str) -> Result<Option<String>> {
        let read = self.git("cat-file").args(["blob", &format!("{}:{path}", tree.0)]).output().await?;
        Ok(read.status.success().then(|| git::lossy_text(&read.stdout)))
    }

    async fn changed_paths(&self, from: &Tree, to: &Tree) -> Result<Vec<ChangedPath>> {
        self.read_change(from, to).await
    }

    async fn reverted(&self, tree: &Tree, original: &Tree, paths: &[&str]) -> Result<Tree> {
        let is_named = |path: &str| paths.contains(&path);
        self.revert(tree, original, |path| is_named(&git::lossy_text(path))).await
    }

    async fn commit(&self, new: NewCommit<'_>) -> Result<CommitSha> {
        let tree = match new.tree {
            Some(tree) => tree.clone(),
            None => self.empty_tree().await?,
        };
        let author = &self.origin.author;
        // The message of a commit with no files is data.
        let message = if new.tree.is_some() { author.signed_off(new.message) } else { new.message.into() };
        let mut commit = self.git("commit-tree").args([&tree.0]).input(format!("{message}\n"));
        if let Some(key) = &author.signing_key {
            let key = self.machine.user.path_of(key);
            commit = commit.args(["-S"]).config("gpg.format", "ssh").config("user.signingKey", &key.to_string_lossy());
        }
        for parent in new.parents {
            commit = commit.args(["-p", parent.as_str()]);
        }
        for role in ["AUTHOR", "COMMITTER"] {
            commit = commit
                .env(&format!("GIT_{role}_NAME"), &author.name)
                .env(&format!("GIT_{role}_EMAIL"), &author.email)
                .env(&format!("GIT_{role}_DATE"), format!("@{} +0000", new.at.as_second()));
        }
        Ok(CommitSha::new(commit.holding(&self.lock).text().await?))
    }

    async fn objections(&self, inspection: Inspection<'_>) -> Result<Vec<Objection>> {
        self.inspect(&inspection).await
    }

    async fn check_out(&self, checkout: Checkout<'_>) -> Result<Box<dyn Workspace>> {
        Ok(Box::new(self.retry_after_repair(async || self.new_workspace(checkout).await).await?))
    }

    async fn build_cache(&self, settings: &Runner) -> Result<Option<Box<dyn BuildCache>>> {
        Ok(Some(Box::new(LocalBuildCache::new(self, settings).await?)))
    }

    fn leftovers(&self) -> Vec<Box<dyn Workspace>> {
        let mut folders = entries(&self.folder);
        folders.retain(|folder| *folder != self.git_dir && !self.machine.in_use.borrow().contains(folder));
        folders
            .into_iter()
            .map(|folder| Box::new(LocalWorkspace::new(self.clone(), self.take_place(folder))) as _)
            .collect()
    }

    fn kept(&self) -> Vec<Kept> {
        let read = |folder: PathBuf| {
            let name = folder.file_name()?.to_str()?.to_owned();
            let issue = IssueNumber(name.split('-').nth(1)?.parse().ok()?);
            name.starts_with(&self.kept_name(issue, "")).then_some(Kept { issue, name })
        };
        newest_first(&self.kept_folder()).into_iter().filter_map(read).collect()
    }

    async fn remove_kept(&self, kept: &Kept) -> Result<()> {
        remove_folder(self.kept_folder().join(&kept.name)).await
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rules::settings::CommitSettings;

    use super::*;

    #[tokio::test]
    async fn a_hanging_fetch_holds_up_only_its_own_repository() {
        let folder = tempfile::tempdir().unwrap();
        let mut machine = Machine::new(Default::default(), folder.path()).unwrap();
        machine.network_config = vec![("http.proxy".into(), String::new())];
        let machine = Rc::new(machine);
        let mirror_of = |url: &str| {
            let origin = Origin {
                url: url.parse().unwrap(),
                token: crate::workshop::GitToken::new("token".into()),
                base: "main".into(),
                author: CommitSettings::default().author("bot", "bot@example.com"),
            };
            LocalMirror::new(Rc::clone(&machine), origin)
        };
        let empty_commit = || NewCommit { tree: None, parents: &[], message: "Empty", at: Timestamp::UNIX_EPOCH };
        let source = mirror_of("file:///unused");
        source.create_if_missing().await.unwrap();
        let first = source.commit(empty_commit()).await.unwrap();
        source.git("update-ref").args(["refs/heads/main", first.as_str()]).run().await.unwrap();

        let silent_server = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let silent_url = format!("http://{}/slow", silent_server.local_addr().unwrap());
        let slow = mirror_of(&silent_url);
        let other = mirror_of(&format!("file://{}", source.git_dir.display()));
        let use_other = async {
            let _connection = silent_server.accept().await.unwrap();
            assert!(mirror_of(&silent_url).lock.try_lock().is_err(), "one repository has one lock");
            other.fetch().await.unwrap();
            other.commit(empty_commit()).await.unwrap();
            other.check_out(Checkout { commit: &first, branch: "work", base: &first }).await.unwrap();
        };
        tokio::select! {
            biased;
            done = tokio::time::timeout(Duration::from_secs(20), use_other) => done.expect("it was held up"),
            _ = slow.fetch() => panic!("the silent server has answered"),
        }
    }

    #[test]
    fn one_refused_ref_makes_a_refusal_of_the_whole_push() {
        let line = |status: &str| format!("!\ta:refs/heads/a\t{status}\n");
        let with_others = line("[remote rejected] (atomic transaction failed)");
        let workflow = line("[remote rejected] (no workflows)");
        for (report, expected) in [
            (line("[rejected] (stale info)"), Some(Pushed::Moved)),
            (with_others.clone(), Some(Pushed::Moved)),
            (workflow + &with_others, Some(Pushed::Refused("(no workflows) (atomic transaction failed) error".into()))),
            (String::new(), None),
        ] {
            assert_eq!(why_not_pushed(&report, "error"), expected, "{report}");
        }
    }
}
