//! Reads an issue's snapshot from GitHub.

use jiff::SignedDuration;
use rules::copilot::linking::{self, Found, SESSION_REACH};
use rules::copilot::{CopilotPull, IssueHistory, Snapshot, Stray};
use rules::model::{IssueKey, IssueNumber, Login, PullSummary};
use serde::{Deserialize, Serialize};

use super::Pipeline;
use crate::error::Result;
use crate::lookup::Lookup;

/// For an issue at rest, only an unlinked pull request can turn up with no event on any timeline.
const RESTING_LINKS: SignedDuration = SignedDuration::from_hours(6);
/// With more issues than this to rule out, an unlinked pull request is left alone.
const MOST_RIVALS: usize = 100;

/// What was last found for a paused or closed issue.
#[derive(Serialize, Deserialize)]
struct RestingLinks {
    own: Vec<PullSummary>,
    /// On the timelines of those.
    events: usize,
}

impl Pipeline<'_> {
    pub(super) async fn observe(&self, number: IssueNumber) -> Result<Snapshot> {
        let Lookup { forge, queue, .. } = self.lookup;
        let key = self.lookup.key(number);
        let me = forge.me().await?.clone();
        let issue = forge.issue(&key).await?;
        let timeline = forge.timeline(&key).await?;
        let mut history = IssueHistory::read(&timeline, &me, queue);

        let is_resting = !issue.is_open || queue.has_pause_label(&issue);
        let found = if is_resting {
            self.find_at_rest(&key, &history, timeline.len()).await?
        } else {
            self.find(&key, &history).await?
        };
        let pulls = self.read_pulls(&found.own, &mut history, &me).await?;
        let may_adopt = !is_resting && issue.is_with_copilot();
        let stray = match found.candidate(&history) {
            Some(pull) if may_adopt && !self.has_rival(number, pull).await? => Some(Stray::Ours(pull.number)),
            _ if found.unlinked.is_empty() && found.mentions.is_empty() => None,
            _ => Some(Stray::Anyones),
        };

        let mut snapshot = Snapshot {
            now: forge.pace().now(),
            me,
            issue,
            history,
            pulls,
            links_incomplete: found.incomplete,
            stray,
            head: None,
            issue_lacks_approval: false,
        };
        if !is_resting && let Some(pull) = snapshot.finished_pull() {
            snapshot.head = Some(self.lookup.head(pull.number()).await?);
            snapshot.issue_lacks_approval = self.lookup.distrust(&snapshot.issue).await?.is_some();
        }
        Ok(snapshot)
    }

    /// Also adds to `history` the failed starts that Copilot has reported on its empty drafts.
    async fn read_pulls(
        &self,
        own: &[PullSummary],
        history: &mut IssueHistory,
        me: &Login,
    ) -> Result<Vec<CopilotPull>> {
        let mut pulls = Vec::new();
        for summary in own {
            if !history.counts(summary) {
                continue;
            }
            let key = self.lookup.pull_key(summary.number);
            let as_issue = self.lookup.forge.pull_as_issue(&key).await?.summary;
            let timeline = self.lookup.forge.pull_timeline(&key).await?;
            let pull = CopilotPull::read(summary.clone(), as_issue, &timeline, history, me);
            if let Some(&failure) = pull.work.failed_starts.last()
                && !pull.has_changes()
            {
                history.add_failed_start(summary.created_at, failure);
            }
            pulls.push(pull);
        }
        Ok(pulls)
    }

    async fn find(&self, key: &IssueKey, history: &IssueHistory) -> Result<Found> {
        let Some(&first_assigned_at) = history.assignments.first() else { return Ok(Found::default()) };
        let links = self.copilot.links(key, first_assigned_at - SignedDuration::from_secs(1)).await?;
        Ok(linking::find(&links, key.number, history))
    }

    /// Links always cost quota, so for a paused or closed issue they are read again only when a timeline has grown.
    /// Nothing is merged on such an answer.
    async fn find_at_rest(&self, key: &IssueKey, history: &IssueHistory, events_on_issue: usize) -> Result<Found> {
        let env = self.lookup.env;
        let memo = env.forge_key(&format!("links {key} {events_on_issue}"));
        if let Some(RestingLinks { own, events }) = env.read(|tx| tx.cached(&memo))?
            && self.events_on(&own).await? == events
        {
            return Ok(Found { own, ..Found::default() });
        }
        let own = self.find(key, history).await?.own;
        let links = RestingLinks { events: self.events_on(&own).await?, own };
        env.write(|tx| tx.cache(&memo, &links, tx.now + RESTING_LINKS))?;
        Ok(Found { own: links.own, ..Found::default() })
    }

    async fn events_on(&self, pulls: &[PullSummary]) -> Result<usize> {
        let mut events = 0;
        for pull in pulls {
            events += self.lookup.forge.timeline(&self.lookup.pull_key(pull.number).among_issues()).await?.len();
        }
        Ok(events)
    }

    /// Whether any other issue of the repository, in any queue or none, could have caused an unlinked pull request.
    async fn has_rival(&self, ours: IssueNumber, pull: &PullSummary) -> Result<bool> {
        let Lookup { forge, queue, .. } = self.lookup;
        let mut others = self.copilot.open_and_assigned(&queue.repo).await?;
        others.retain(|other| other.is_with_copilot() || other.is_unreadable);
        let since = pull.created_at - SESSION_REACH;
        let mut touched = self.lookup.forge.touched_since(&queue.repo, since).await?;
        touched.retain(|issue| !issue.is_pull_request() && issue.updated_at.is_none_or(|time| time >= since));
        others.extend(touched);
        others.retain(|other| other.number != ours);
        others.sort_by_key(|other| (!other.is_with_copilot(), other.number));
        others.dedup_by_key(|other| other.number);
        if others.len() > MOST_RIVALS {
            return Ok(true);
        }
        for other in others {
            let key = self.lookup.key(other.number);
            let is_waiting = other.is_open && other.is_with_copilot();
            let history = IssueHistory::read(&forge.timeline(&key).await?, forge.me().await?, queue);
            // Its timeline trails its assignment, so there is no telling.
            if is_waiting && history.assignments.is_empty() {
                return Ok(true);
            }
            if self.find(&key, &history).await?.could_have_caused(&history, is_waiting, pull) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
