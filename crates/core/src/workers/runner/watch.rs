//! Looks at the base: whether it is red and whose fault that is, and whether a merge of ours has been undone.

use rules::change::{Applied, Change, Why};
use rules::model::{Caller, CheckResult, CommitSha, EventKind, Fingerprints, IssueKey, Mark, Marker, Outcome};
use rules::proof::base_log::{BaseLog, OurMerge, Red};
use rules::proof::culprit::{Culprit, Suspect};
use rules::proof::pull_checks::{PullChecks, runs_to_repeat_for};
use rules::proof::red::{self, Break, plain_name};
use rules::proof::revert::{self, Broke, Stage};
use rules::proof::wording;
use rules::runner::scheduler::{BaseSeen, JobEnd, Progress};
use rules::settings::{OnRedBase, Reviewer};

use super::git::{Fetched, Git};
use super::job::Job;
use crate::engine::{ForgeSession, IssueLock, LOCK_PATIENCE, WRITE_WINDOW};
use crate::error::{Code, Result, Tolerate};
use crate::forge::all_issues;
use crate::lookup::read_thread;
use crate::workshop::Merged;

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

/// One look at the base.
struct Watch<'w> {
    job: &'w Job<'w>,
    git: &'w Git<'w>,
    session: &'w ForgeSession<'w>,
    fetched: &'w Fetched,
}

/// The job that does nothing else. If it fails, the next look comes soon, and every merge has one of its own.
pub async fn run(job: &Job<'_>) -> JobEnd {
    let watching = async {
        let git = job.git().await?;
        job.watch_base(&git, &mut git.fetch().await?, &PullChecks::default()).await
    };
    if let Err(failure) = job.stop.run(watching).await
        && !job.stop.is_ordered()
    {
        job.env.warn(format!("the base's checks are not read: {}", failure.line()));
    }
    JobEnd::Watch
}

impl Job<'_> {
    /// Brings the base's log up to date, does what a red base asks for, and tells the scheduler. `checks` have run on a
    /// pull request.
    pub async fn watch_base(&self, git: &Git<'_>, fetched: &mut Fetched, checks: &PullChecks) -> Result<BaseLog> {
        let session = &self.session()?;
        let (log, found) = self.update_base_log(git, session, fetched, checks).await?;
        let seen = match found {
            Some(found) => Watch { job: self, git, session, fetched }.deal_with(&found, &log).await?,
            None => BaseSeen::Green,
        };
        self.report(Progress::BaseSeen(seen));
        Ok(log)
    }

    /// Gives the log as it now is, and what makes the base red. Other jobs may find the same at the same moment.
    async fn update_base_log(
        &self,
        git: &Git<'_>,
        session: &ForgeSession<'_>,
        fetched: &mut Fetched,
        checks: &PullChecks,
    ) -> Result<(BaseLog, Option<Break>)> {
        let mut found = None;
        let updating = git.change_base_log(fetched, self.forge_now(), async |fetched, log| {
            let before = log.clone();
            self.subject.issue().into_iter().for_each(|issue| _ = log.add_checks(checks, issue.number));
            let watch = Watch { job: self, git, session, fetched };
            found = watch.find_break(log).await?;
            if self.queue.gate.review == Reviewer::Auto {
                watch.update_record(log).await?;
            }
            Ok(log.red != before.red || log.setbacks != before.setbacks || log.merges != before.merges)
        });
        Ok((updating.await?, found))
    }
}

impl Git<'_> {
    /// The base's files with the change from `before` to `after` undone.
    pub async fn without_merge(&self, before: &CommitSha, after: &CommitSha, base: &CommitSha) -> Result<Merged> {
        let [before, after, base] = self.trees_of([before, after, base]).await?;
        self.mirror.apply_change(&after, &before, &base).await
    }

    /// Whether merging `tip` undoes that merge, and does nothing else. Only that may merge with no review.
    pub async fn only_reverts(&self, broke: &Broke, tip: &CommitSha, base: &CommitSha) -> Result<bool> {
        Ok(self.mirror.has(&broke.before).await?
            && self.mirror.has(&broke.after).await?
            && self.mirror.merge(tip, base).await?.tree
                == self.without_merge(&broke.before, &broke.after, base).await?.tree)
    }
}

impl Watch<'_> {
    async fn find_break(&self, log: &mut BaseLog) -> Result<Option<Break>> {
        let queue = &self.job.queue;
        if queue.runner.proof.on_red_base == OnRedBase::Ignore {
            return Ok(None);
        }
        let commits = self.git.base_commits(self.session.lookup(queue), self.fetched, &log.checks).await?;
        let found = red::find_break(&commits, &log.checks.names, log.red.as_ref());
        let since = log.red.as_ref().map_or(self.job.forge_now(), |red| red.since);
        log.red =
            found.as_ref().map(|found| Red { check: found.check.clone(), commit: found.first_red.clone(), since });
        Ok(found)
    }

    /// Has the failed jobs run again, or else reopens the issue whose merge is to blame.
    async fn deal_with(&self, found: &Break, log: &BaseLog) -> Result<BaseSeen> {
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

    async fn was_reopened(&self, issue: &IssueKey, merge: &OurMerge) -> Result<bool> {
        let timeline = self.session.forge().timeline(issue).await?;
        Ok(timeline
            .iter()
            .any(|event| event.kind == EventKind::Reopened && event.at.as_second() >= merge.at.as_second()))
    }

    /// Notes each merge of the queue that no person approved and that has since been undone, and counts the merges since.
    async fn update_record(&self, log: &mut BaseLog) -> Result<()> {
        let Self { job, git, session, fetched } = *self;
        let queue = &job.queue;
        let merges: Vec<_> = log.unapproved_merges(&queue.name).cloned().collect();
        if let Some(oldest) = merges.first() {
            let open = all_issues(session.forge().open_issues(&queue.repo, &[])).await?;
            let mut later_commits = Vec::new();
            if git.mirror.has(&oldest.base).await? {
                later_commits = git.mirror.commits_beyond(&oldest.base, &fetched.base).await?;
            }
            for merge in &merges {
                let is_open = open.iter().any(|issue| issue.number == merge.issue);
                let its_commit = later_commits
                    .iter()
                    .find(|commit| commit.parents.first() == Some(&merge.base))
                    .map(|commit| &commit.sha);
                let is_reverted = later_commits
                    .iter()
                    .any(|commit| Some(&commit.sha) != its_commit && merge.is_reverted_by(&commit.message, its_commit));
                if is_reverted || is_open && self.was_reopened(&queue.repo.issue(merge.issue), merge).await? {
                    log.add_setback(merge.pull, job.forge_now());
                }
            }
        }
        if let Some(&since) = log.setbacks.get(&queue.name) {
            let merges = session.lookup(queue).merges_since(since, log).await?;
            log.count_merges_since_setback(&queue.name, merges);
        }
        Ok(())
    }
}
