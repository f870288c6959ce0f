//! One tick of a Copilot queue: a step for each issue that is with Copilot, then new ones while there is room.

use jiff::SignedDuration;
use rules::copilot::{Decision, Obstacle, Snapshot, State, Step, decide, wording};
use rules::model::{Issue, IssueNumber, digest};
use rules::pick::eligibility::{belongs_to, pick_order};
use rules::pick::skip::Skip;
use serde::Serialize;

use super::Pipeline;
use crate::error::{Error, Result};
use crate::forge::{Forge, IssueList, IssueReader};
use crate::lookup::SkipMemory;

/// A merge closes its issue, which is then owed its closing comment, even after a weekend switched off.
const LATELY: SignedDuration = SignedDuration::from_hours(4 * 24);
/// Copilot often fails to start when it is given several issues within seconds.
const BETWEEN_ASSIGNMENTS: SignedDuration = SignedDuration::from_secs(15);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Act,
    StateOnly,
}

/// One issue in a tick's report.
#[derive(Debug, Serialize)]
pub struct Line {
    pub number: IssueNumber,
    pub state: &'static str,
    pub pr: Option<IssueNumber>,
    pub action: Option<&'static str>,
    pub reason: String,
    #[serde(skip)]
    pub title: String,
    #[serde(skip)]
    pub needs_person: bool,
    /// Queued, and it would stay so even with room.
    #[serde(skip)]
    pub is_skipped: bool,
}

impl Line {
    pub fn new(number: IssueNumber, state: &'static str, reason: impl Into<String>) -> Self {
        let (reason, title) = (reason.into(), String::new());
        Self { number, state, pr: None, action: None, reason, title, needs_person: false, is_skipped: false }
    }

    pub fn unreadable(number: IssueNumber) -> Self {
        Self::new(number, "unknown", Skip::Unreadable.to_string())
    }
}

#[derive(Default)]
pub struct Ticked {
    pub lines: Vec<Line>,
    pub to_review: Vec<IssueNumber>,
    /// Merged, paused or in need of a person, as of this tick.
    pub news: Vec<IssueNumber>,
    /// The worst thing that kept an issue from being read or moved.
    pub failure: Option<Error>,
    /// Their entries in the list made no sense.
    pub unreadable: Vec<IssueNumber>,
    in_flight: u32,
    has_assigned: bool,
    /// An earlier issue has found that Copilot's account lacks credits.
    queue_rests: bool,
}

impl Pipeline<'_> {
    pub async fn tick(&self, mode: Mode) -> Result<Ticked> {
        let (github, queue) = (&self.worker.github, self.queue);
        let _lock = match mode {
            Mode::Act => {
                Some(self.worker.env.lock(&format!("tick-{}", digest(&[&queue.name])), SignedDuration::ZERO).await?)
            }
            Mode::StateOnly => None,
        };
        self.worker.env.write(|tx| tx.prune())?;
        let mut issues = github.all_issues(&queue.repo, IssueList::Open { labels: &queue.filter.labels }).await?;
        let closed = github.first_page(&queue.repo, IssueList::Closed { labels: &queue.filter.labels }).await?;
        let is_recent = |issue: &Issue| issue.is_with_copilot() && issue.closed_at > Some(github.pace().now() - LATELY);
        issues.retain(|open| closed.iter().all(|issue| issue.number != open.number || !is_recent(issue)));
        issues.extend(closed.into_iter().filter(is_recent));
        let mut ticked = Ticked::default();
        for issue in issues.iter().filter(|issue| issue.is_unreadable && issue.is_open) {
            ticked.in_flight += u32::from(issue.is_with_copilot());
            ticked.unreadable.push(issue.number);
            ticked.lines.push(Line::unreadable(issue.number));
        }
        issues.retain(|issue| self.is_member(issue));
        issues.sort_by_cached_key(|issue| (!issue.is_with_copilot(), pick_order(queue, issue)));
        let mut memory = SkipMemory::new(self.worker.lookup(queue));
        for issue in &issues {
            match self.advance(issue, mode, &mut memory, &mut ticked).await {
                Ok(Some(decision)) => ticked.report(issue, decision),
                Ok(None) => {}
                Err(error) => {
                    // It may be with Copilot, and if it is not it keeps its turn.
                    let lasts = error.code.is_final() || Skip::for_error(&error).is_some();
                    let keeps_room = issue.is_with_copilot() || !lasts;
                    ticked.in_flight += u32::from(keeps_room && issue.is_open && !self.is_paused(issue));
                    ticked.report_failure(issue, error);
                }
            }
        }
        Ok(ticked)
    }

    pub fn is_member(&self, issue: &Issue) -> bool {
        // GitHub assigns whoever assigned Copilot as well.
        let leftovers: Vec<_> = issue.assignees().filter(|_| issue.is_with_copilot()).cloned().collect();
        let owner = belongs_to(self.worker.settings, &self.queue.repo, issue, &leftovers);
        !issue.is_pull_request() && owner.is_some_and(|owner| owner.name == self.queue.name)
    }

    /// `None` for an issue that is no longer the pipeline's.
    async fn advance(
        &self,
        listed: &Issue,
        mode: Mode,
        memory: &mut SkipMemory<'_>,
        ticked: &mut Ticked,
    ) -> Result<Option<Decision>> {
        if let Some(waiting) = self.not_to_be_started(listed, ticked).await? {
            return Ok(Some(waiting));
        }
        let skipped = |skip: Skip| Decision::wait(State::Queued, skip.to_string()).because_of(Obstacle::Person);
        if !listed.is_with_copilot()
            && let Some(skip) = memory.recall(listed).await?
        {
            return Ok(Some(skipped(skip)));
        }
        let looked_at = self.worker.github.pace().now();
        let snapshot = self.observe(listed.number).await?;
        let (issue, mut decision) = (&snapshot.issue, decide(&snapshot, self.queue));
        if !self.is_member(issue) || !issue.is_open && decision.step != Some(Step::WrapUp) {
            return Ok(None);
        }
        if decision.state == State::Queued {
            // The list may have been stale.
            if let Some(waiting) = self.not_to_be_started(issue, ticked).await? {
                return Ok(Some(waiting));
            }
            if let Some(skip) = self.vet(&snapshot).await? {
                memory.remember(listed, &skip, looked_at)?;
                return Ok(Some(skipped(skip)));
            }
        }
        let needs_copilot = matches!(decision.step, Some(Step::Assign | Step::AskForFix { .. }));
        if ticked.queue_rests && (needs_copilot || decision.obstacle == Some(Obstacle::NoCredits)) {
            decision = Decision { pr: decision.pr, ..Decision::wait(State::Queued, wording::QUEUE_RESTS) };
        }
        if mode == Mode::Act {
            if decision.step == Some(Step::Assign) && std::mem::replace(&mut ticked.has_assigned, true) {
                self.worker.github.pace().wait(BETWEEN_ASSIGNMENTS).await?;
            }
            decision = self.act(&snapshot, decision).await?;
            match decision.step {
                Some(Step::WakeReviewer { .. }) => ticked.to_review.push(issue.number),
                Some(Step::WrapUp | Step::Pause(_) | Step::Ask(_)) => ticked.news.push(issue.number),
                _ => {}
            }
        }
        let is_resting =
            matches!(decision.state, State::Merged | State::Paused) && decision.step != Some(Step::Unpause);
        ticked.in_flight += u32::from(!is_resting);
        ticked.queue_rests |= decision.obstacle == Some(Obstacle::NoCredits);
        if decision.obstacle == Some(Obstacle::NoCopilot) {
            // The others would fare no better, and one comment says it.
            ticked.in_flight = self.queue.pipeline.max_in_flight;
        }
        Ok(Some(decision))
    }

    /// The checks that cost requests, for an issue that is next.
    async fn vet(&self, snapshot: &Snapshot) -> Result<Option<Skip>> {
        if let Some(skip) = self.worker.lookup(self.queue).distrust(&snapshot.issue).await? {
            return Ok(Some(skip));
        }
        let mut fixes = self.worker.github.open_fixes(&self.key(snapshot.issue.number)).await?;
        // What an earlier attempt left is closed when the next one has finished.
        fixes.retain(|fix| snapshot.pulls.iter().all(|own| own.number() != fix.number));
        Ok(fixes.into_iter().next().map(Skip::HasPull))
    }

    /// Why an issue that is not with Copilot stays so, judged with no request for it.
    async fn not_to_be_started(&self, issue: &Issue, ticked: &Ticked) -> Result<Option<Decision>> {
        let me = self.worker.github.me().await?;
        let other = issue.assignees().find(|&login| login != me);
        let reason = match Skip::waiting_on_others(issue) {
            _ if issue.is_with_copilot() => return Ok(None),
            _ if self.is_paused(issue) => return Ok(Some(Decision::wait(State::Paused, "it carries a pause label"))),
            _ if issue.has_label(&self.queue.in_progress_label) => "another worker has it in progress".into(),
            _ if other.is_some() => "it is assigned to a person".into(),
            Some(skip) => skip.to_string(),
            None if ticked.queue_rests => return Ok(Some(Decision::wait(State::Queued, wording::QUEUE_RESTS))),
            None => {
                let is_full = ticked.in_flight >= self.queue.pipeline.max_in_flight;
                return Ok(is_full.then(|| Decision::wait(State::Queued, "waiting for room")));
            }
        };
        Ok(Some(Decision::wait(State::Queued, reason).because_of(Obstacle::NotFree)))
    }
}

impl Ticked {
    fn report(&mut self, issue: &Issue, decision: Decision) {
        let Decision { state, pr, step, reason, obstacle } = decision;
        self.lines.push(Line {
            pr,
            action: step.as_ref().map(Step::name),
            title: issue.title.clone(),
            needs_person: matches!(obstacle, Some(Obstacle::Person | Obstacle::NoCopilot | Obstacle::NoCredits)),
            is_skipped: state == State::Queued && obstacle.is_some(),
            ..Line::new(issue.number, state.name(), reason)
        });
    }

    fn report_failure(&mut self, issue: &Issue, error: Error) {
        let (code, title) = (error.code, issue.title.clone());
        let reason = format!("this tick failed on it, with the error {}", serde_json::json!(code));
        self.lines.push(Line {
            title,
            needs_person: !code.is_transient(),
            ..Line::new(issue.number, "unknown", reason)
        });
        if self.failure.as_ref().is_none_or(|earlier| earlier.code.is_transient()) {
            self.failure = Some(error);
        }
    }
}
