//! Gets an agent's work out of its workspace, so that the next attempt can carry on, on any machine.

use rules::model::{CommitSha, IssueNumber};
use rules::runner::objection::Objection;
use rules::runner::{branches, wording};
use serde::{Deserialize, Serialize};

use super::job::{Git, Job};
use super::start::Start;
use crate::error::{Code, Error, Result};
use crate::workshop::{NewCommit, Pushed, RefChange, Snapshot, Tree, Workspace, ref_of};

/// All that another runner needs in order to save a workspace. It is written once the setup is over, so a workspace
/// without one holds no work.
#[derive(Clone, Serialize, Deserialize)]
pub struct Note {
    pub issue: IssueNumber,
    pub title: String,
    pub has_pull: bool,
    pub start: Start,
    /// The agent's tree, while a command may be changing the files.
    pub frozen: Option<Tree>,
}

impl Note {
    pub fn write_to(&self, workspace: &dyn Workspace) -> Result<()> {
        workspace.write_note(&serde_json::to_string(self).expect("plain data"))
    }

    pub fn of(workspace: &dyn Workspace) -> Option<Self> {
        serde_json::from_str(&workspace.note()?).ok()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    We,
    /// The claim has ended, so another worker may have gone on without this work.
    Anybody,
}

/// Work that stays on this machine, for a person.
pub struct Withheld {
    pub reason: String,
    pub folder: String,
}

impl Job<'_> {
    /// The work tree, unless something in it may not be pushed.
    pub async fn inspect(
        &self,
        git: &Git<'_>,
        workspace: &dyn Workspace,
        start: &Start,
    ) -> Result<std::result::Result<Tree, Vec<Objection>>> {
        let tree = match workspace.snapshot().await {
            Ok(Snapshot::Of(tree)) => tree,
            Ok(Snapshot::Refused(objections)) => return Ok(Err(objections)),
            // With room on the disk the cause lies in this workspace, which must not hold the queue up.
            Err(error) => {
                self.runner.workshop.check_disk()?;
                return Ok(Err(vec![Objection::Unreadable(error.message)]));
            }
        };
        let objections = git.mirror.objections(&start.tree, &tree, &start.conflicts, &self.queue.runner).await?;
        Ok(if objections.is_empty() { Ok(tree) } else { Err(objections) })
    }

    /// Afterwards the workspace is gone. After an error it is still there, and the next probe tries again.
    pub async fn save_work(
        &self,
        git: &Git<'_>,
        workspace: &dyn Workspace,
        holder: Holder,
    ) -> Result<Option<Withheld>> {
        let Some(note) = Note::of(workspace) else { return workspace.remove().await.map(|()| None) };
        let tree = match note.frozen.clone() {
            Some(tree) => Ok(tree),
            None => self.inspect(git, workspace, &note.start).await?,
        };
        let obstacle = match tree {
            Ok(tree) if tree == note.start.tree => None,
            Ok(tree) => self.push_unfinished(git, &note, &tree, holder).await?,
            // They were there before the agent started.
            Err(_) if matches!(workspace.snapshot().await, Ok(Snapshot::Of(tree)) if tree == note.start.tree) => None,
            Err(objections) => Some(wording::objections(&objections)),
        };
        match obstacle {
            Some(reason) => Ok(Some(Withheld { reason, folder: workspace.keep(note.issue).await? })),
            None => workspace.remove().await.map(|()| None),
        }
    }

    /// Gives the reason if it cannot be pushed.
    async fn push_unfinished(&self, git: &Git<'_>, note: &Note, tree: &Tree, holder: Holder) -> Result<Option<String>> {
        let (start, line) = (&note.start, self.line()?);
        let fetched = git.fetch().await?;
        let draft_branch = branches::draft_of(&start.branch);
        let (head, draft) = (fetched.refs.branch(&start.branch), fetched.refs.branch(&draft_branch));
        for pushed in head.iter().chain(&draft) {
            if git.mirror.tree_of(pushed).await? == *tree {
                return Ok(None);
            }
        }
        let has_moved = head != start.branch_head.as_ref();
        if draft != start.draft.as_ref() || has_moved && holder == Holder::Anybody {
            return Ok(Some(wording::OVERTAKEN.into()));
        }
        let has_pull = note.has_pull
            || head.is_some() && line.forge().open_pull_from(&self.queue.repo, &start.branch).await?.is_some();
        let message = format!("Unfinished: {}", note.title);
        let changes = if has_pull || has_moved {
            let parents: Vec<_> = start.draft.iter().chain(&start.parents).cloned().collect();
            let to = git
                .mirror
                .commit(NewCommit { tree: Some(tree), parents: &parents, message: &message, at: self.forge_now() })
                .await?;
            vec![RefChange::Advance { name: ref_of(&draft_branch), to }]
        } else {
            let new = NewCommit { tree: Some(tree), parents: &start.parents, message: &message, at: self.forge_now() };
            onto_branch(start, git.mirror.commit(new).await?)
        };
        match git.mirror.push(&changes).await? {
            Pushed::Done => Ok(None),
            Pushed::Moved => Err(Error::new(Code::Busy, wording::BRANCH_MOVED)),
            Pushed::Refused(said) => self.explain_refusal(git, &fetched.base, &said).await.map(Some),
        }
    }

    /// Gives the reason for a pause if the forge refuses this one push. It fails if the forge refuses any.
    pub async fn explain_refusal(&self, git: &Git<'_>, base: &CommitSha, said: &str) -> Result<String> {
        let branch = branches::for_trial(&self.queue);
        // A rule may have kept the last trial's branch, and a push of what is there already asks no rule.
        let parent = git.fetch().await?.refs.branch(&branch).unwrap_or(base).clone();
        let tree = git.mirror.tree_of(&parent).await?;
        let empty = NewCommit { tree: Some(&tree), parents: &[parent], message: "Try a push", at: self.forge_now() };
        let (name, trial) = (ref_of(&branch), git.mirror.commit(empty).await?);
        let push = RefChange::Advance { name: name.clone(), to: trial.clone() };
        if let Pushed::Refused(said) = git.mirror.push(&[push]).await? {
            let hint = "Let the token's user push to branches that start with the setting branch_prefix.";
            return Err(Error::new(Code::Forbidden, format!("the push is forbidden: {said}")).hint(hint));
        }
        git.mirror.push(&[RefChange::Delete { name, at: trial }]).await?;
        Ok(wording::with_output("the forge refuses the push", said))
    }
}

/// The draft goes in the same push, or a later round would merge it in again.
pub fn onto_branch(start: &Start, commit: CommitSha) -> Vec<RefChange> {
    let mut changes = vec![RefChange::Advance { name: ref_of(&start.branch), to: commit }];
    let name = ref_of(&branches::draft_of(&start.branch));
    changes.extend(start.draft.clone().map(|at| RefChange::Delete { name, at }));
    changes
}
