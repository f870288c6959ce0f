//! Looks at the base: whether it is red, and whether a merge of ours has been undone.

use rules::model::{EventKind, IssueKey};
use rules::proof::base_log::{BaseLog, OurMerge, Red};
use rules::proof::pull_checks::PullChecks;
use rules::proof::red::{self, Break};
use rules::runner::scheduler::{BaseSeen, JobEnd, Progress};
use rules::settings::{OnRedBase, Reviewer};

use super::git::{Fetched, Git};
use super::job::Job;
use crate::engine::ForgeSession;
use crate::error::Result;
use crate::forge::all_issues;

/// One look at the base.
pub struct Watch<'w> {
    pub job: &'w Job<'w>,
    pub git: &'w Git<'w>,
    pub session: &'w ForgeSession<'w>,
    pub fetched: &'w Fetched,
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

    pub async fn was_reopened(&self, issue: &IssueKey, merge: &OurMerge) -> Result<bool> {
        let timeline = self.session.forge().timeline(issue).await?;
        Ok(timeline
            .iter()
            .any(|event| event.kind == EventKind::Reopened && event.at.as_second() >= merge.at.as_second()))
    }

    /// Notes each merge of the queue that no person approved and that has since been undone, and counts the merges
    /// since.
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
