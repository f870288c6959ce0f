//! Reads an issue's snapshot from GitHub.

use jiff::SignedDuration;
use rules::copilot::linking::{self, Found, SESSION_REACH};
use rules::copilot::{CopilotPull, IssueHistory, Snapshot, Stray};
use rules::gate::Head;
use rules::model::{Event, Issue, IssueKey, IssueNumber, Links, PullSummary, digest};
use rules::settings::Reviewer;

use super::Pipeline;
use crate::error::Result;
use crate::forge::{CopilotReader, Forge, IssueList, IssueReader, PullReader};

/// For an issue at rest, only an unlinked pull request can turn up with no event on any timeline.
const RESTING_LINKS: SignedDuration = SignedDuration::from_hours(6);
/// With more issues than this to rule out, an unlinked pull request is left alone.
const MOST_RIVALS: usize = 100;

impl Pipeline<'_> {
    pub(super) fn key(&self, number: IssueNumber) -> IssueKey {
        self.queue.repo.issue(number)
    }

    pub(super) fn is_paused(&self, issue: &Issue) -> bool {
        self.queue.has_pause_label(issue)
    }

    pub(super) async fn observe(&self, number: IssueNumber) -> Result<Snapshot> {
        let (github, key) = (&self.worker.github, self.key(number));
        let me = github.me().await?.clone();
        let (issue, timeline) = (github.issue(&key).await?, github.timeline(&key).await?);
        let mut history = IssueHistory::read(&timeline, &me, self.queue);
        let is_resting = !issue.is_open || self.is_paused(&issue);
        let found = if is_resting {
            self.find_at_rest(&key, &history, &timeline).await?
        } else {
            self.find(&key, &history).await?
        };
        let mut pulls = Vec::new();
        for summary in &found.own {
            if !history.counts(summary) {
                continue;
            }
            let as_issue = github.issue(&self.key(summary.number)).await?.summary;
            let timeline = github.timeline(&self.key(summary.number)).await?;
            let pull = CopilotPull::read(summary.clone(), as_issue, &timeline, &history, &me);
            if let Some(&failure) = pull.work.failed_starts.last()
                && !pull.has_changes()
            {
                history.add_failed_start(summary.created_at, failure);
            }
            pulls.push(pull);
        }
        let stray = match found.candidate(&history).filter(|_| !is_resting && issue.is_with_copilot()) {
            Some(pull) if !self.has_rival(number, pull).await? => Some(Stray::Ours(pull.number)),
            _ => (!found.unlinked.is_empty() || !found.mentions.is_empty()).then_some(Stray::Anyones),
        };
        let mut snapshot = Snapshot {
            now: github.pace().now(),
            me,
            issue,
            history,
            pulls,
            links_incomplete: found.incomplete,
            stray,
            head: None,
            lacks_approval: false,
        };
        if let Some(pull) = snapshot.finished_pull().filter(|_| !is_resting) {
            snapshot.head = Some(self.head(pull.number()).await?);
            snapshot.lacks_approval = self.worker.lookup(self.queue).distrust(&snapshot.issue).await?.is_some();
        }
        Ok(snapshot)
    }

    async fn links(&self, key: &IssueKey, history: &IssueHistory) -> Result<Option<Links>> {
        let Some(&first) = history.assignments.first() else { return Ok(None) };
        self.worker.github.links(key, first - SignedDuration::from_secs(1)).await.map(Some)
    }

    async fn find(&self, key: &IssueKey, history: &IssueHistory) -> Result<Found> {
        Ok(self.links(key, history).await?.map(|links| linking::find(&links, key.number, history)).unwrap_or_default())
    }

    /// GraphQL always costs quota, so for a paused or closed issue it is asked again only when a timeline has grown.
    /// Nothing is merged on such an answer.
    async fn find_at_rest(&self, key: &IssueKey, history: &IssueHistory, timeline: &[Event]) -> Result<Found> {
        let (env, memo) = (self.worker.env, digest(&["links", &key.to_string(), &timeline.len().to_string()]));
        let remembered: Option<(Vec<PullSummary>, usize)> = env.read(|tx| tx.cached(&memo))?;
        let own = match remembered {
            Some((own, events)) if self.events_on(&own).await? == events => own,
            _ => {
                let own = self.find(key, history).await?.own;
                let entry = (&own, self.events_on(&own).await?);
                env.write(|tx| tx.cache(&memo, &entry, tx.now + RESTING_LINKS))?;
                own
            }
        };
        Ok(Found { own, ..Found::default() })
    }

    async fn events_on(&self, pulls: &[PullSummary]) -> Result<usize> {
        let mut events = 0;
        for pull in pulls {
            events += self.worker.github.timeline(&self.key(pull.number)).await?.len();
        }
        Ok(events)
    }

    /// Whether any other issue of the repository, in any queue or none, could have caused an unlinked pull request.
    async fn has_rival(&self, ours: IssueNumber, pull: &PullSummary) -> Result<bool> {
        let (github, repo) = (&self.worker.github, &self.queue.repo);
        let mut others = github.all_issues(repo, IssueList::OpenAndAssigned).await?;
        others.retain(|other| other.is_with_copilot() || other.is_unreadable);
        others.extend(github.all_issues(repo, IssueList::TouchedSince(pull.created_at - SESSION_REACH)).await?);
        others.retain(|other| other.number != ours);
        others.sort_by_key(|other| (!other.is_with_copilot(), other.number));
        others.dedup_by_key(|other| other.number);
        if others.len() > MOST_RIVALS {
            return Ok(true);
        }
        for other in others {
            let (key, is_waiting) = (self.key(other.number), other.is_open && other.is_with_copilot());
            let history = IssueHistory::read(&github.timeline(&key).await?, github.me().await?, self.queue);
            if is_waiting && history.assignments.is_empty()
                || self.find(&key, &history).await?.could_have_caused(&history, is_waiting, pull)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) async fn head(&self, pull: IssueNumber) -> Result<Head> {
        let (github, repo) = (&self.worker.github, &self.queue.repo);
        let gate = github.pull_status(&self.key(pull)).await?;
        let reports = github.reports(repo, &gate).await?;
        let is_too_large_for_agent =
            self.queue.pipeline.review == Reviewer::Agent && self.is_diff_too_large(pull, &gate).await?;
        Ok(Head { status: gate, reports, is_too_large_for_agent })
    }
}
