//! What a job is told of the pull request that it is started for.

use super::follow::Snapshot;
use crate::gate::Act;
use crate::model::{CommitSha, Fingerprints, Mark, PullNumber};
use crate::proof::evidence::Answer;
use crate::proof::pull_checks::PullChecks;
use crate::settings::{Queue, Reviewer};
use crate::text;

/// An issue's pull request, as it was when a job was decided on.
#[derive(Clone)]
pub struct OpenPull {
    pub number: PullNumber,
    pub branch: String,
    pub head: CommitSha,
    /// How many fix rounds it has had.
    pub rounds: usize,
    /// What its agents have been given of the conversation.
    pub heard: Fingerprints,
    pub title: String,
    pub has_persons_title: bool,
    pub checks: PullChecks,
    /// Our comment with the head's evidence.
    pub evidence: Option<String>,
    /// Whether its evidence says that the base's tests still pass.
    pub keeps_old_tests: bool,
    pub is_revert: bool,
    pub is_base_fix: bool,
}

impl OpenPull {
    /// Whether it may merge with no reviewer's word on the base's tests, since those have passed.
    pub fn rests_on_old_tests(&self, queue: &Queue) -> bool {
        self.keeps_old_tests && matches!(queue.gate.review, Reviewer::Auto | Reviewer::None)
    }

    pub fn of(snapshot: &Snapshot) -> Self {
        let is_its_evidence =
            |act: &&Act| matches!(&act.mark, Mark::Evidence(it) if Some(it) == snapshot.proof.evidence.as_ref());
        Self {
            number: snapshot.pull.number(),
            branch: snapshot.pull.summary.branch.clone(),
            head: snapshot.head.status.head.clone(),
            rounds: snapshot.rounds(),
            heard: snapshot.hearing.heard.clone(),
            title: snapshot.pull.as_issue.title.clone(),
            has_persons_title: snapshot.hearing.has_persons_title,
            checks: PullChecks::of(&snapshot.head.reports),
            keeps_old_tests: snapshot.proof.evidence.as_ref().is_some_and(|it| it.old_tests == Answer::Holds),
            evidence: snapshot.pull.history.acts.iter().rfind(is_its_evidence).map(|act| text::clean(&act.body)),
            is_revert: snapshot.proof.reverts.is_some(),
            is_base_fix: snapshot.proof.is_base_fix,
        }
    }
}
