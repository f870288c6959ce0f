//! What `/issues` shows: this profile's claims, and a queue in pick order with why each issue waits.

use rules::model::{Action, Claim, Issue, IssueNumber, Marker, Repo, SessionId, Tokens};
use rules::pick::eligibility::{Rules, Skip, pick_order};
use rules::settings::{Queue, Settings};
use rules::{text, wording};
use serde::Serialize;

use crate::engine::Worker;
use crate::error::Result;
use crate::forge::{IssueList, IssueReader};
use crate::store::Tx;

/// Of each kind (free, in progress, paused), only the first few are worth the requests of a closer look.
const CLOSER_LOOKS: usize = 10;
/// However many of those turn out not to be free.
const MOST_CLOSER_LOOKS: usize = 50;

#[derive(Debug, Serialize)]
pub struct ClaimView {
    pub repo: Repo,
    pub issue_number: IssueNumber,
    pub title: String,
    pub queue: String,
    /// `claiming`, `held` or `leaving`.
    pub stage: &'static str,
    pub session: Option<SessionId>,
    pub held_seconds: i64,
    /// By our own reckoning: the holder has been silent for the length of its lease.
    pub expired: bool,
    pub attempts: u32,
    pub tokens: Tokens,
    pub budget_used: i64,
    pub budget: Option<i64>,
    pub unsent_writes: usize,
}

pub fn claim_views(tx: &Tx<'_>, settings: &Settings, queue: Option<&Queue>) -> Result<Vec<ClaimView>> {
    let view = |claim: Claim| {
        let (account, tokens) = (tx.account(&claim.issue)?, tx.total(&claim.issue)?);
        Ok(ClaimView {
            title: account.title(),
            stage: claim.stage.as_str(),
            held_seconds: claim.seconds_held(tx.now),
            expired: claim.comment.is_some() && claim.expires_at < tx.now,
            attempts: claim.attempts,
            tokens,
            budget_used: tokens.total() - account.budget_base,
            budget: settings.queue_of_work(&claim.queue).token_budget,
            unsent_writes: tx.writes_on(&claim.issue)?.iter().filter(|write| write.done_at.is_none()).count(),
            repo: claim.issue.repo,
            issue_number: claim.issue.number,
            queue: claim.queue,
            session: claim.session,
        })
    };
    tx.claims()?.into_iter().filter(|claim| queue.is_none_or(|queue| queue.name == claim.queue)).map(view).collect()
}

#[derive(Debug, Serialize)]
pub struct Entry {
    pub number: IssueNumber,
    pub title: String,
    /// `ready`, the reason for skipping it, or its state in the Copilot pipeline.
    pub state: &'static str,
    pub reason: Option<String>,
    pub needs_person: bool,
}

#[derive(Debug, Serialize)]
pub struct Overview {
    pub queue: String,
    pub repo: Repo,
    /// In pick order, without this profile's own claims.
    pub issues: Vec<Entry>,
}

impl Worker<'_> {
    pub async fn overview(&self, queue: &Queue) -> Result<Overview> {
        let rules = Rules { me: self.github.me().await?, settings: self.settings, queue, filter: Some(&queue.filter) };
        let mut open = self.github.all_issues(&queue.repo, IssueList::Open { labels: &queue.filter.labels }).await?;
        open.sort_by_cached_key(|issue| pick_order(queue, issue));
        let ours = self.env.read(|tx| tx.claims())?;
        open.retain(|issue| ours.iter().all(|claim| claim.issue != queue.repo.issue(issue.number)));
        let (mut issues, mut looks) = (Vec::new(), 0);
        let (mut ready, mut labelled, mut paused) = (0, 0, 0);
        for issue in &open {
            let in_progress = issue.has_label(&queue.in_progress_label);
            let (mut skip, mut question) = (rules.screen(issue), None);
            let so_far = match skip {
                None if in_progress => labelled,
                None => ready,
                Some(Skip::Paused) => paused,
                Some(_) => CLOSER_LOOKS,
            };
            if so_far < CLOSER_LOOKS && looks < MOST_CLOSER_LOOKS {
                looks += 1;
                (skip, question) = match self.look_closer(&rules, issue).await {
                    Ok(seen) => seen,
                    Err(error) => (Some(Skip::for_error(&error).ok_or(error)?), None),
                };
            } else if skip.is_none() && in_progress {
                skip = Some(Skip::Contested);
            }
            match skip {
                Some(Skip::Filtered | Skip::OtherQueue(_)) => continue,
                Some(Skip::Paused) => paused += 1,
                Some(_) => labelled += usize::from(in_progress),
                None => ready += 1,
            }
            issues.push(Entry {
                number: issue.number,
                title: text::title(&issue.title),
                state: skip.as_ref().map_or("ready", Skip::code),
                needs_person: skip.as_ref().is_some_and(Skip::needs_person),
                reason: skip
                    .map(|skip| question.map_or_else(|| skip.to_string(), |question| format!("{skip}: {question}"))),
            });
        }
        Ok(Overview { queue: queue.name.clone(), repo: queue.repo.clone(), issues })
    }

    /// The full verdict and, for a paused issue, what its `block` asked.
    async fn look_closer(&self, rules: &Rules<'_>, issue: &Issue) -> Result<(Option<Skip>, Option<String>)> {
        let discussion = match issue.comment_count {
            0 => self.empty_discussion().await?,
            _ => self.discussion(&rules.queue.repo.issue(issue.number)).await?,
        };
        match (rules.judge(issue, &discussion.leases, None), discussion.last_handoff()) {
            (None, _) => Ok((self.vet(rules.queue, issue, &discussion).await?, None)),
            (Some(Skip::Paused), Some((comment, Marker::Handoff { action: Action::Block, .. }))) => {
                Ok((Some(Skip::Paused), Some(text::line(wording::question_in(&comment.body), 200))))
            }
            (skip, _) => Ok((skip, None)),
        }
    }

    /// Issues labelled in progress with no lease behind the label, which no worker will ever take over.
    pub async fn leaseless(&self, queue: &Queue) -> Result<Vec<IssueNumber>> {
        let labelled = self
            .github
            .all_issues(&queue.repo, IssueList::Open { labels: std::slice::from_ref(&queue.in_progress_label) })
            .await?;
        let ours = self.env.read(|tx| tx.claims())?;
        let mut found = Vec::new();
        for issue in labelled.iter().filter(|issue| issue.has_label(&queue.in_progress_label)).take(MOST_CLOSER_LOOKS) {
            let key = queue.repo.issue(issue.number);
            let leases = self.discussion(&key).await?.leases;
            if leases.holder().is_none() && !leases.is_abandoned() && ours.iter().all(|claim| claim.issue != key) {
                found.push(issue.number);
            }
        }
        Ok(found)
    }
}
