//! What is written down about work in progress, so that another runner can carry on: beside a workspace, and on the
//! forge.

use jiff::Timestamp;
use rules::model::{CommitSha, Fingerprints, IssueNumber, Nonce};
use rules::runner::branches;
use rules::runner::message::Writeup;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::git::{Fetched, Git};
use super::job::Job;
use super::start::Start;
use crate::error::Result;
use crate::workshop::{NewCommit, RefChange, Refs, Tree, Workspace};

/// The record beside a workspace, with all that another runner needs in order to save its work. It is written once the
/// setup is over, so a workspace without one holds no work. It is stored as JSON, under these field names.
#[derive(Clone, Serialize, Deserialize)]
pub struct Note {
    pub issue: IssueNumber,
    pub title: String,
    pub has_pull: bool,
    pub start: Start,
    /// The name of the issue's queue. Release 1 did not write this, nor the claim.
    pub queue: Option<String>,
    pub claim: Option<Nonce>,
    pub finished: Option<Finished>,
    /// The agent's tree, in a workspace whose files release 1's verify may have changed.
    pub frozen: Option<Tree>,
}

/// The record that an agent has declared its work done. It is kept until something shows otherwise.
#[derive(Clone, Serialize, Deserialize)]
pub struct Finished {
    /// A digest of the round that it was for.
    pub task: String,
    #[serde(flatten)]
    pub record: WorkRecord,
}

/// What agents have said of some work, and have heard for it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkRecord {
    pub writeup: Writeup,
    pub heard: Fingerprints,
    /// The time of the last remark that has changed nothing.
    pub wait_since: Option<Timestamp>,
}

/// The forge's record of finished work. It is stored as JSON, in the message of the commit at
/// [`branches::finished_work`].
#[derive(Serialize, Deserialize)]
pub struct FinishedWork {
    /// The saved commit that holds the work.
    pub commit: CommitSha,
    #[serde(flatten)]
    pub finished: Finished,
}

impl Note {
    pub fn write_to(&self, workspace: &dyn Workspace) -> Result<()> {
        workspace.write_note(&serde_json::to_string(self).expect("plain data"))
    }

    /// Loads the workspace's note, without parsing all of it. Returns `None` if there is none that names an issue,
    /// which means that the workspace holds no work.
    pub fn of(workspace: &dyn Workspace) -> Option<UnreadNote> {
        let json: Value = serde_json::from_str(&workspace.note()?).ok()?;
        let issue = IssueNumber::deserialize(&json["issue"]).ok()?;
        Some(UnreadNote { issue, queue: json["queue"].as_str().map(Into::into), json })
    }
}

/// A stored note of which only the issue and the queue have been parsed.
pub struct UnreadNote {
    pub issue: IssueNumber,
    pub queue: Option<String>,
    json: Value,
}

impl UnreadNote {
    /// Parses the whole note, and returns `None` if it is malformed. `fetched` must come from the note's own queue.
    pub async fn read(mut self, git: &Git<'_>, fetched: &Fetched) -> Result<Option<Note>> {
        let start = &mut self.json["start"];
        // Release 1 did not write the base. It is the last parent, or lies under that if that is the branch's head.
        if start["base"].is_null()
            && let Some(last_parent) = start["parents"].as_array().and_then(|parents| parents.last()).cloned()
        {
            start["base"] = match last_parent.as_str().filter(|_| last_parent == start["branch_head"]) {
                Some(head) => json!(git.mirror.merge_base(&CommitSha::new(head), &fetched.base).await?),
                None => last_parent,
            };
        }
        Ok(serde_json::from_value(self.json).ok())
    }
}

impl Job<'_> {
    /// The issue's record of finished work on the forge, if it has one that can be read.
    pub async fn read_finished_work(
        &self,
        git: &Git<'_>,
        refs: &Refs,
        issue: IssueNumber,
    ) -> Result<Option<FinishedWork>> {
        let Some(record) = refs.0.get(&branches::finished_work(issue)) else { return Ok(None) };
        Ok(serde_json::from_str(&git.mirror.read_commit(record).await?.message).ok())
    }

    /// Prepares the ref change that records `work` as the issue's finished work, or deletes the record if `work` is
    /// `None`. The caller pushes it. Returns `None` if there is no record to delete.
    pub async fn record_finished_work(
        &self,
        git: &Git<'_>,
        refs: &Refs,
        issue: IssueNumber,
        work: Option<FinishedWork>,
    ) -> Result<Option<RefChange>> {
        let name = branches::finished_work(issue);
        let earlier = refs.0.get(&name).cloned();
        let Some(work) = work else { return Ok(earlier.map(|at| RefChange::Delete { name, at })) };
        let message = serde_json::to_string(&work).expect("plain data");
        let record = NewCommit { tree: None, parents: earlier.as_slice(), message: &message, at: self.forge_now() };
        Ok(Some(RefChange::Advance { name, to: git.mirror.commit(record).await? }))
    }
}
