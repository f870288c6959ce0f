//! Gets an agent's work out of its workspace, so that the next attempt can carry on, on any machine.

use rules::model::CommitSha;
use rules::runner::history::{CommitKind, UNFINISHED};
use rules::runner::objection::Objection;
use rules::runner::outcome::Halt;
use rules::runner::reason::Reason;
use rules::runner::{Work, branches, wording};

use super::git::{Fetched, Git};
use super::job::Job;
use super::note::{Finished, FinishedWork, Note};
use super::pushing::onto_branch;
use super::start::Start;
use crate::error::{Code, Error, Result};
use crate::lookup::read_discussion;
use crate::workshop::{Inspection, NewCommit, Pushed, PutAside, RefChange, Tree, TreeScan, Workspace, ref_of};

/// Work that could not be pushed, and is kept on this machine for a person.
pub struct Withheld {
    pub reason: Reason,
    /// The name of its workspace among the kept ones.
    pub folder: String,
    pub extent: Extent,
}

/// How much of the work in a workspace was not pushed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    All,
    /// Only some files were left out, and the rest is saved.
    Some,
}

/// One attempt to push unpublished work to the forge.
struct Saving<'s> {
    job: &'s Job<'s>,
    git: &'s Git<'s>,
    note: &'s Note,
    finished: Option<&'s Finished>,
    fetched: Fetched,
}

impl Job<'_> {
    /// Scans the workspace for the agent's change, and collects every objection to pushing it.
    pub async fn inspect(
        &self,
        git: &Git<'_>,
        workspace: &dyn Workspace,
        start: &Start,
        put_aside: PutAside,
    ) -> Result<TreeScan> {
        self.make_room(workspace).await;
        let mut scan = match workspace.scan(start.checkout(), put_aside).await {
            Ok(scan) => scan,
            // With room on the disk the cause lies in this workspace, which must not hold the queue up.
            Err(error) => {
                self.machine.workshop.check_disk()?;
                let objections = vec![Objection::Unreadable(self.public(&error.message))];
                return Ok(TreeScan { tree: start.tree.clone(), objections, left_out: Vec::new() });
            }
        };
        scan.objections.extend(self.objections_to(git, start, &scan.tree).await?);
        Ok(scan)
    }

    /// Makes room if the disk is nearly full: the build caches go first, and then the files that git ignores in the
    /// workspace. An agent's build may have filled it, and nothing can be saved on a full disk.
    pub async fn make_room(&self, workspace: &dyn Workspace) {
        self.machine.workshop.trim_caches().await;
        if self.machine.workshop.check_disk().is_err()
            && let Err(error) = workspace.delete_ignored_files().await
        {
            self.env.warn(format!("a workspace's ignored files cannot be deleted: {error}"));
        }
    }

    async fn objections_to(&self, git: &Git<'_>, start: &Start, tree: &Tree) -> Result<Vec<Objection>> {
        let inspection = Inspection {
            start: &start.tree,
            end: tree,
            base: &start.base,
            conflicts: &start.conflicts,
            protected_paths: &self.queue.runner.protected_paths,
            secrets: &self.secrets(),
        };
        git.mirror.objections(inspection).await
    }

    /// Pushes the workspace's work for a later attempt, and removes the workspace. If some of it cannot be pushed, the
    /// workspace is moved to the kept ones instead, and the result says why. After an error the workspace is still in
    /// place, and the next probe tries again.
    pub async fn save_work(&self, git: &Git<'_>, workspace: &dyn Workspace, note: &Note) -> Result<Option<Withheld>> {
        match self.push_allowed_files(git, workspace, note).await? {
            Some((extent, reason)) => Ok(Some(Withheld { reason, extent, folder: workspace.keep(note.issue).await? })),
            None => workspace.remove().await.map(|()| None),
        }
    }

    /// Pushes the work without the files that have objections. Returns how much was not pushed and why, or `None` if
    /// nothing was left out.
    async fn push_allowed_files(
        &self,
        git: &Git<'_>,
        workspace: &dyn Workspace,
        note: &Note,
    ) -> Result<Option<(Extent, Reason)>> {
        let start = &note.start;
        let put_aside = if note.finished.is_some() { PutAside::Object } else { PutAside::Include };
        let TreeScan { mut tree, mut objections, .. } = match note.frozen.clone() {
            Some(tree) => TreeScan { tree, objections: Vec::new(), left_out: Vec::new() },
            None => self.inspect(git, workspace, start, put_aside).await?,
        };
        if tree == start.tree {
            // They were there before the agent started.
            objections.retain(|objection| !matches!(objection, Objection::ConflictMarkers(_)));
        } else if note.finished.is_none() {
            // A saved commit would pass for the resolution.
            for path in &start.conflicts {
                let is_named = objections.iter().any(|objection| objection.path() == Some(path));
                if !is_named && git.mirror.reverted(&tree, &start.tree, &[path]).await? == tree {
                    objections.push(Objection::Unresolved(path.clone()));
                }
            }
        }
        // Leaving a file out can uncover more: a change with a large file in it is not searched.
        let mut latest = objections.clone();
        while !latest.is_empty() && tree != start.tree {
            let paths: Vec<_> = latest.iter().filter_map(Objection::path).collect();
            let rest = git.mirror.reverted(&tree, &start.tree, &paths).await?;
            let still_there = self.objections_to(git, start, &rest).await?;
            if !latest.iter().all(Objection::leaves_the_rest) || rest == tree && !still_there.is_empty() {
                return Ok(Some((Extent::All, wording::objections(&objections))));
            }
            objections.extend(still_there.iter().filter(|new| !latest.contains(new)).cloned());
            tree = rest;
            latest = still_there;
        }

        let is_whole = objections.is_empty() && tree != start.idle_tree;
        let finished =
            note.finished.as_ref().filter(|_| is_whole && (tree != start.tree || start.conflicts.is_empty()));
        if tree == start.tree && finished.is_none() {
            return Ok((!objections.is_empty()).then(|| (Extent::All, wording::objections(&objections))));
        }
        let saving = Saving { job: self, git, note, finished, fetched: git.fetch().await? };
        Ok(match saving.push(&tree).await? {
            Some(obstacle) => Some((Extent::All, obstacle)),
            None => (!objections.is_empty()).then(|| (Extent::Some, wording::saved_without(&objections))),
        })
    }
}

impl Saving<'_> {
    /// Saves `tree` on the forge, and moves it onto the current branch and base if its own start can no longer be used.
    /// Returns `None` once it is saved, or else the reason why it cannot be.
    async fn push(&self, tree: &Tree) -> Result<Option<Reason>> {
        let Self { job, git, note, fetched, .. } = self;
        let start = &note.start;
        let head = fetched.refs.branch(&start.branch);
        let draft = fetched.refs.branch(&branches::draft_of(&start.branch));
        for pushed in draft.or(head).into_iter().chain(head) {
            if git.mirror.tree_of(pushed).await? == *tree {
                return self.record_only(pushed).await.map(|()| None);
            }
        }
        if head.is_none() && start.branch_head.is_some() {
            return Ok(Some(wording::BRANCH_DELETED.into()));
        }
        if draft != start.draft.as_ref() || self.is_overtaken(head != start.branch_head.as_ref()).await? {
            return Ok(Some(wording::OVERTAKEN.into()));
        }

        let mut pushed = None;
        if !start.is_undermined(git, fetched).await? {
            pushed = Some(self.push_from(start, tree).await?);
        }
        // A forge refuses a branch for being behind, when a workflow has changed on the base.
        if pushed.as_ref().is_none_or(|pushed| matches!(pushed, Pushed::Refused(_)) && fetched.base != start.base) {
            let work = self.commit(start, tree, &start.parents).await?;
            let today = match job.find_start(git, fetched, &start.branch, Some(&work), &Work::Implement).await {
                Ok(today) if today.conflicts.is_empty() => Start { draft: start.draft.clone(), ..today },
                Ok(_) => return Ok(Some(wording::CONFLICTS_UNPUSHED.into())),
                Err(Halt::Paused(reason)) => return Ok(Some(reason)),
                Err(other) => return Err(Error::new(Code::HostError, other.line())),
            };
            pushed = Some(self.push_from(&today, &today.tree).await?);
        }
        match pushed {
            Some(Pushed::Done) => Ok(None),
            Some(Pushed::Refused(said)) => job.explain_refusal(git, &said).await.map(Some),
            Some(Pushed::Moved) | None => Err(Error::new(Code::Busy, wording::BRANCH_MOVED)),
        }
    }

    /// Whether another claim has the issue now, or has moved its branch. A push would then get in that work's way.
    async fn is_overtaken(&self, has_branch_moved: bool) -> Result<bool> {
        let issue = self.job.queue.repo.issue(self.note.issue);
        let on_record = self.job.env.read(|tx| tx.claim(&issue))?.map(|claim| claim.nonce);
        let ours = self.note.claim.as_ref().or(on_record.as_ref());
        let leases = read_discussion(self.job.session()?.forge(), &issue).await?.leases;
        let rival = if has_branch_moved { leases.leader() } else { leases.holder() };
        Ok(rival.is_some_and(|lease| Some(&lease.marker.nonce) != ours))
    }

    /// Pushes only the record that `commit`, which is on the forge already, is finished work. It does nothing if the
    /// work is unfinished or another claim holds the issue. A missing record only costs an agent's run, so a refusal is
    /// ignored.
    async fn record_only(&self, commit: &CommitSha) -> Result<()> {
        if self.finished.is_some() && !self.is_overtaken(false).await? {
            self.git.push(self.record(commit).await?.as_slice()).await?;
        }
        Ok(())
    }

    /// Prepares the ref change that records `commit` as finished work, or deletes the record if the work is unfinished.
    async fn record(&self, commit: &CommitSha) -> Result<Option<RefChange>> {
        let work = self.finished.map(|finished| FinishedWork { commit: commit.clone(), finished: finished.clone() });
        self.job.record_finished_work(self.git, &self.fetched.refs, self.note.issue, work).await
    }

    /// Commits `tree` on top of `start`, and pushes it. It goes to the draft branch if the issue's branch has moved, or
    /// has a pull request, which gets verified commits only.
    async fn push_from(&self, start: &Start, tree: &Tree) -> Result<Pushed> {
        let Self { job, git, note, fetched, .. } = self;
        let head = fetched.refs.branch(&start.branch);
        let goes_to_draft = note.has_pull
            || head != start.branch_head.as_ref()
            || head.is_some() && job.session()?.forge().open_pull_from(&job.queue.repo, &start.branch).await?.is_some();
        let (commit, mut changes) = if goes_to_draft {
            let parents: Vec<_> = start.parents.iter().chain(&start.draft).cloned().collect();
            let commit = self.commit(start, tree, &parents).await?;
            (commit.clone(), vec![RefChange::Advance { name: ref_of(&branches::draft_of(&start.branch)), to: commit }])
        } else {
            let commit =
                start.commit_for_branch(git, tree, &self.subject(), CommitKind::Saved, job.forge_now()).await?;
            (commit.clone(), onto_branch(note.issue, start, &fetched.refs, commit, CommitKind::Saved))
        };
        changes.extend(self.record(&commit).await?);
        job.push_work(git, &changes).await
    }

    fn subject(&self) -> String {
        let state = if self.finished.is_some() { "Unverified: " } else { UNFINISHED };
        format!("{state}{}", self.note.title)
    }

    async fn commit(&self, start: &Start, tree: &Tree, parents: &[CommitSha]) -> Result<CommitSha> {
        let message = start.message(&self.subject(), self.git, CommitKind::Saved);
        self.git
            .mirror
            .commit(NewCommit { tree: Some(tree), parents, message: &message, at: self.job.forge_now() })
            .await
    }
}
