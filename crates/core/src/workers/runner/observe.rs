//! Reads all that the next step for a pull request rests on.

use rules::gate::{Pull, PullHistory};
use rules::lease::discussion::Thread;
use rules::model::{Action, IssueNumber, Nonce};
use rules::pick::eligibility::Eligibility;
use rules::pick::skip::Skip;
use rules::runner::follow::{self, Period, Snapshot};

use super::job::Line;
use crate::engine::IssueLock;
use crate::error::Result;
use crate::lookup::read_thread;

pub enum Observed {
    /// The issue is not ours to move now.
    Skipped(Skip),
    Free {
        thread: Box<Thread>,
        snapshot: Box<Snapshot>,
        half_made: Option<Nonce>,
    },
}

/// The issue's comments are read first. A claim that another runner makes after that beats any that we base on them.
pub async fn observe(line: &Line<'_>, lock: &IssueLock, pull: IssueNumber) -> Result<Observed> {
    let (forge, lookup, key) = (line.forge(), line.lookup(), lock.issue());
    let thread = read_thread(forge, key).await?;
    let me = thread.discussion.me.clone();
    let half_made = line.env.read(|tx| tx.half_made_claim(key))?;
    let our_nonce = half_made.as_ref().map(|claim| claim.nonce.clone());
    let eligibility = Eligibility { me: &me, settings: line.settings, queue: line.queue, filter: None };
    if let Some(skip) = eligibility.judge(&thread.issue, &thread.discussion.leases, our_nonce.as_ref()) {
        if let Some(claim) = &half_made {
            line.claims().withdraw(lock, claim, &thread).await?;
        }
        return Ok(Observed::Skipped(skip));
    }
    if line.env.read(|tx| tx.unsent_handoff(key))?.is_some() {
        return Ok(Observed::Skipped(Skip::Contested));
    }

    let pull_key = lookup.key(pull);
    let timeline = forge.pull_timeline(&pull_key).await?;
    let mut remarks = Vec::new();
    for remark in follow::unanswered(forge.remarks_in_reviews(&pull_key).await?, &timeline, &me) {
        if lookup.is_trusted(Some(&remark.author)).await? {
            remarks.push(remark);
        }
    }
    let last_handoff = thread.discussion.last_handoff();
    let is_handed_in = last_handoff.is_some_and(|last| last.action == Action::Review && last.pr == Some(pull))
        && !thread.issue.has_label(&line.queue.in_progress_label)
        && half_made.is_none();
    let snapshot = Snapshot {
        // Of the first read, so that no remark from before this time can be missing.
        now: thread.discussion.leases.now,
        issue: thread.issue.summary.clone(),
        period: Period::read(&forge.timeline(key).await?, &me, line.queue),
        pull: Pull {
            summary: forge.pull_summary(&pull_key).await?,
            as_issue: forge.issue(&pull_key).await?.summary,
            // The runner never changes a title, so whoever does is a person, also with its token.
            history: PullHistory::read(&timeline, &me, |_| false),
        },
        head: lookup.head(pull).await?,
        issue_lacks_approval: lookup.distrust(&thread.issue).await?.is_some(),
        remarks,
        is_handed_in,
        me,
    };
    Ok(Observed::Free { thread: Box::new(thread), snapshot: Box::new(snapshot), half_made: our_nonce })
}
