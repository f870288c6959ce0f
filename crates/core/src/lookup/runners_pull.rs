//! Reads all that the runner's next step for an open pull request rests on.

use rules::gate::{Pull, PullHistory};
use rules::lease::discussion::Thread;
use rules::model::{Action, PullNumber};
use rules::runner::follow::{self, Period, Snapshot};

use super::Lookup;
use crate::error::Result;

impl Lookup<'_> {
    /// Reads the pull request, its checks and its unanswered remarks by trusted people, for the issue in `thread`. The
    /// snapshot's `branch` is left empty, since that needs git.
    pub async fn runners_snapshot(&self, thread: &Thread, pull: PullNumber) -> Result<Snapshot> {
        let forge = self.forge;
        let me = &thread.discussion.me;
        let pull_key = self.pull_key(pull);
        let timeline = forge.pull_timeline(&pull_key).await?;
        let mut remarks = Vec::new();
        for remark in follow::unanswered(forge.remarks_in_reviews(&pull_key).await?, &timeline, me) {
            if self.is_trusted(Some(&remark.author)).await? {
                remarks.push(remark);
            }
        }
        let last_handoff = thread.discussion.last_handoff();
        let is_handed_in = last_handoff.is_some_and(|last| last.action == Action::Review && last.pr == Some(pull))
            && !thread.issue.has_label(&self.queue.in_progress_label);
        Ok(Snapshot {
            // Of the first read, so that no remark from before this time can be missing.
            now: thread.discussion.leases.now,
            issue: thread.issue.summary.clone(),
            period: Period::read(&forge.timeline(&thread.key).await?, me, self.queue),
            pull: Pull {
                summary: forge.pull_summary(&pull_key).await?,
                as_issue: forge.pull_as_issue(&pull_key).await?.summary,
                // The runner never changes a title, so whoever does is a person, also with its token.
                history: PullHistory::read(&timeline, me, |_| false),
            },
            head: self.head(pull).await?,
            issue_lacks_approval: self.distrust(&thread.issue).await?.is_some(),
            remarks,
            is_handed_in,
            branch: None,
            me: me.clone(),
        })
    }
}
