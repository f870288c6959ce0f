//! What is done about a red base: its failed jobs run again, and then the issue whose merge is to blame is reopened.

use rules::change::{Applied, Change, Why};
use rules::model::{Caller, CheckResult, Fingerprints, Mark, Marker, Outcome};
use rules::proof::base_log::{BaseLog, OurMerge};
use rules::proof::culprit::{Culprit, Suspect};
use rules::proof::pull_checks::runs_to_repeat_for;
use rules::proof::red::{Break, plain_name};
use rules::proof::revert::{self, Broke, Stage};
use rules::proof::wording;
use rules::runner::scheduler::BaseSeen;

use super::watch::Watch;
use crate::engine::{IssueLock, LOCK_PATIENCE, WRITE_WINDOW};
use crate::error::{Code, Result, Tolerate};
use crate::lookup::read_thread;

const WHY: Why = Why::RunnerStep("the base is red");

/// Where the revert of a merge stands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Revert {
    /// This runner may now open it.
    Due,
    /// It is open, or somebody is at it.
    UnderWay,
    /// None will come.
    RuledOut,
}

impl Watch<'_> {
    /// Has the failed jobs run again, or else reopens the issue whose merge is to blame.
    pub async fn deal_with(&self, found: &Break, log: &BaseLog) -> Result<BaseSeen> {
        let settings = &self.job.queue.runner.proof;
        let ours = self.our_merge_at(found, log).await?;
        let suspect = match ours {
            Some(merge) => Suspect::OurMerge {
                merge,
                fails_after_revert: self.fails_after_revert(merge, found, log).await?,
                reverts_cleanly: self
                    .git
                    .without_merge(&merge.base, &found.first_red, &self.fetched.base)
                    .await?
                    .conflicts
                    .is_empty(),
            },
            None if found.last_green.as_ref()
                == self.git.mirror.read_commit(&found.first_red).await?.parents.first() =>
            {
                Suspect::OtherCommit
            }
            None => Suspect::SeveralCommits,
        };
        let mut culprit = Culprit::of(suspect, settings.on_red_base);
        let is_settled = !found.is_running_again && !self.run_again(found, log).await?;
        let mut revert_for = None;
        if let Some(merge) = ours
            .filter(|merge| is_settled && culprit == Culprit::Ours(merge.pull) && merge.queue == self.job.queue.name)
        {
            let reopening = self.session.forge().pace().within(WRITE_WINDOW, self.reopen(merge, found, log));
            match reopening.await? {
                Revert::Due => revert_for = Some(merge.issue),
                Revert::UnderWay => {}
                Revert::RuledOut => culprit = Culprit::BeyondRevert(merge.pull),
            }
        }
        let reason = self.job.public(&wording::red_base(found, culprit, settings.base_fix_label.as_str()));
        Ok(BaseSeen::Red { reason, revert_for })
    }

    /// Our merge, if it is all that lies between the last pass and the first failure. A revert is never reverted.
    async fn our_merge_at<'l>(&self, found: &Break, log: &'l BaseLog) -> Result<Option<&'l OurMerge>> {
        if found.last_green.is_none() {
            return Ok(None);
        }
        let tree = self.git.mirror.tree_of(&found.first_red).await?;
        let fits = |merge: &&OurMerge| {
            found.last_green.as_ref() == Some(&merge.base) && merge.tree == tree.0 && !merge.is_revert
        };
        for merge in log.merges.iter().filter(fits) {
            let merged = self.session.forge().merge_record(&self.job.queue.repo.pull(merge.pull)).await?;
            if merged.is_some_and(|merged| {
                merged.by.as_ref() == Some(&merge.by) && merged.commit.as_ref() == Some(&found.first_red)
            }) {
                return Ok(Some(merge));
            }
        }
        Ok(None)
    }

    /// Whether the merge has been reverted, and the check has failed since.
    async fn fails_after_revert(&self, merge: &OurMerge, found: &Break, log: &BaseLog) -> Result<bool> {
        let is_its_revert = |later: &&OurMerge| later.is_revert && later.issue == merge.issue && later.at > merge.at;
        let mirror = &self.git.mirror;
        match log.merges.iter().find(is_its_revert) {
            Some(revert) if mirror.has(&revert.base).await? => {
                Ok(!mirror.contains(&revert.base, &found.newest_red).await?)
            }
            _ => Ok(false),
        }
    }

    /// Has the first red commit's failed jobs run again, unless they have been. Gives whether to wait for that.
    async fn run_again(&self, found: &Break, log: &BaseLog) -> Result<bool> {
        let Self { job, session, .. } = *self;
        let read = async || -> Result<_> {
            Ok(log.checks.on_base(session.forge().commit_reports(&job.queue.repo, &found.first_red).await?))
        };
        let reports = read().await?;
        // A run cannot be repeated until its other jobs have ended.
        let mut is_running = reports.runs.iter().flatten().any(|run| run.is_running);
        let Some(issue) = log.merges.last().map(|last| last.issue).or(log.checks_seen_on) else { return Ok(false) };
        for run in runs_to_repeat_for(&found.check, &reports) {
            let lock = IssueLock::take(&job.env, &job.queue.repo.issue(issue), LOCK_PATIENCE).await?;
            let applied = session.outbox(&Caller::Runner).send(&lock, Change::RerunFailedJobs(run), WHY).await?;
            // Another runner's request makes the forge refuse ours.
            is_running |= !matches!(applied, Applied::Refused(_))
                || !runs_to_repeat_for(&found.check, &read().await?).contains(&run);
        }
        Ok(is_running)
    }

    /// Says on the merge's issue that it has broken the base, and reopens that, each once.
    async fn reopen(&self, merge: &OurMerge, found: &Break, log: &BaseLog) -> Result<Revert> {
        let Self { job, session, .. } = *self;
        let key = job.queue.repo.issue(merge.issue);
        let lock = IssueLock::try_take(&job.env, &key)?;
        let Some(thread) = read_thread(session.forge(), &key).await.tolerate(&[Code::NotFound, Code::Gone])? else {
            return Ok(Revert::RuledOut);
        };
        match (revert::stage(&thread, merge.pull), &lock) {
            (Stage::RuledOut, _) => return Ok(Revert::RuledOut),
            (Stage::HandedIn(revert), _) => {
                let revert = session.forge().pull_as_issue(&job.queue.repo.pull(revert)).await?;
                return Ok(if revert.is_rejected_pull() { Revert::RuledOut } else { Revert::UnderWay });
            }
            (Stage::Unrecorded, Some(lock)) if self.is_first_to_record(lock, merge, found, log).await? => {}
            (Stage::Unrecorded, _) => return Ok(Revert::UnderWay),
            (Stage::Recorded, _) => {}
        }
        if !thread.issue.is_open {
            // A person who has closed it again wants no revert.
            if self.was_reopened(&key, merge).await? {
                return Ok(Revert::RuledOut);
            }
            let Some(lock) = &lock else { return Ok(Revert::UnderWay) };
            session.outbox(&Caller::Runner).send(lock, Change::ReopenIssue, WHY).await?;
        }
        Ok(if thread.issue.has_label(&job.queue.paused_label) { Revert::RuledOut } else { Revert::Due })
    }

    /// Posts the failure on the merge's issue. If another runner has been quicker, the comment is taken back.
    async fn is_first_to_record(
        &self,
        lock: &IssueLock,
        merge: &OurMerge,
        found: &Break,
        log: &BaseLog,
    ) -> Result<bool> {
        let Self { job, session, .. } = *self;
        let marker = Marker::Pipeline(Mark::Broke(Broke {
            pr: merge.pull,
            before: merge.base.clone(),
            after: found.first_red.clone(),
            check: Fingerprints::from_iter([&found.check]),
            needs_person: merge.approved_by.is_some(),
        }));
        let results = session.lookup(&job.queue).results_on_base(&found.first_red, &log.checks, None).await?;
        let is_the_failure = |it: &CheckResult| it.outcome == Outcome::Failed && plain_name(&it.name) == found.check;
        let names: Vec<_> = results.into_iter().filter(is_the_failure).map(|result| result.name).collect();
        let failed = job.explain_failures(&found.first_red, &names).await?;
        let said = failed.first().map(|check| check.text()).unwrap_or_default();
        let text = wording::broke(merge.pull, &found.check, &said, session.forge().scrubber());
        let outbox = session.outbox(&Caller::Runner);
        let ours = outbox.comment(lock, &text, &marker, WHY).await?;
        session.forge().pace().wait(job.queue.settle).await?;
        let thread = read_thread(session.forge(), lock.issue()).await?;
        let is_first = !thread.discussion.workers_markers().any(|(copy, its)| copy.id < ours.id && its == marker);
        if !is_first {
            outbox.send(lock, Change::DeleteComment(ours.id), Why::SpareComment).await?;
        }
        Ok(is_first)
    }
}
