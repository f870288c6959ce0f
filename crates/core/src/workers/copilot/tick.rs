//! One tick of a Copilot queue: a step for each issue that is with Copilot, then new ones while there is room.

use jiff::SignedDuration;
use rules::copilot::{Decision, Obstacle, Room, Snapshot, State, Step, is_owed_wrap_up};
use rules::day::Day;
use rules::gate::Preparation;
use rules::model::{Caller, Issue, IssueKey, IssueNumber, digest};
use rules::pick::eligibility::pick_order;
use rules::pick::skip::Skip;
use rules::setback::{Setback, keeps_its_turn};

use super::Pipeline;
use crate::engine::day::check_day;
use crate::engine::{IssueLock, Mode, Outbox};
use crate::error::{Error, Result};
use crate::forge::all_issues;
use crate::lookup::{Lookup, SkipMemory};
use crate::store::Tx;

/// Copilot often fails to start when it is given several issues within seconds.
const BETWEEN_ASSIGNMENTS: SignedDuration = SignedDuration::from_secs(15);

/// How long an issue that was last seen merging is watched, if no tick comes.
const WATCH_MERGING: SignedDuration = SignedDuration::from_hours(7 * 24);

/// A long queue must not crowd all else out of the journal.
const MOST_NOTED: usize = 2000;

#[derive(Default)]
pub struct Ticked {
    pub issues: Vec<Handled>,
    /// Their entries in the list made no sense.
    pub unreadable: Vec<IssueNumber>,
}

/// One issue in a tick.
pub struct Handled {
    pub number: IssueNumber,
    pub title: String,
    /// As it turned out, or what kept the issue from being read or moved.
    pub decision: Result<Decision>,
}

/// What a tick carries from one issue to the next.
struct Walk<'a> {
    /// `None` in a dry run.
    outbox: Option<Outbox<'a>>,
    room: Room,
    memory: SkipMemory<'a>,
    has_assigned: bool,
    /// Read once, when a step first needs it.
    day: Option<Result<Option<Day>>>,
}

impl<'a> Pipeline<'a> {
    /// Fails with `busy` while another tick of this queue is running.
    pub async fn tick(&self, outbox: Outbox<'a>) -> Result<Ticked> {
        let Lookup { env, queue, .. } = self.lookup;
        let _one_tick = env.lock(&format!("tick-{}", digest(&[&queue.name])), SignedDuration::ZERO).await?;
        env.write(|tx| tx.prune())?;
        self.walk(Some(outbox)).await
    }

    /// What a tick would do.
    pub async fn dry_run(&self) -> Result<Ticked> {
        self.walk(None).await
    }

    async fn walk(&self, outbox: Option<Outbox<'a>>) -> Result<Ticked> {
        let queue = self.lookup.queue;
        let mut walk = Walk {
            outbox,
            room: Room::default(),
            memory: SkipMemory::new(self.lookup),
            has_assigned: false,
            day: None,
        };
        let mut ticked = Ticked::default();
        let mut issues = self.list_issues().await?;
        for issue in issues.iter().filter(|issue| issue.is_unreadable && issue.is_open) {
            walk.room.count_failure(issue, queue, false);
            ticked.unreadable.push(issue.number);
        }
        issues.retain(|issue| self.has_issue(issue));
        let were_merging = self.add_those_merging(&mut issues, &mut ticked).await?;
        issues.sort_by_cached_key(|issue| (!issue.is_with_copilot(), pick_order(queue, issue)));

        for issue in issues {
            let Some(decision) = self.advance(&issue, &mut walk).await.transpose() else { continue };
            if let Err(error) = &decision {
                let setback = self.count_setback(&issue, error, &walk)?;
                walk.room.count_failure(&issue, queue, keeps_its_turn(error, setback.as_ref()));
            }
            ticked.issues.push(Handled { number: issue.number, title: issue.title, decision });
        }
        if let Some(outbox) = outbox {
            self.lookup.env.write(|tx| {
                for Handled { number, decision, .. } in ticked.issues.iter().take(MOST_NOTED) {
                    if let Ok(decision) = decision {
                        note(tx, &self.lookup.key(*number), outbox, decision)?;
                    }
                }
                let is_merging = |issue: &&Handled| match &issue.decision {
                    Ok(decision) => decision.state == State::Merging,
                    Err(_) => were_merging.contains(&issue.number),
                };
                let merging: Vec<_> = ticked.issues.iter().filter(is_merging).map(|issue| issue.number).collect();
                tx.cache(&self.key_of_those_merging(), &merging, tx.now + WATCH_MERGING)
            })?;
        }
        Ok(ticked)
    }

    /// Adds the issues that were merging at the last tick, and gives their numbers. One that has lost its label is in
    /// no list, yet the merge queue would go on to merge its pull request.
    async fn add_those_merging(&self, issues: &mut Vec<Issue>, ticked: &mut Ticked) -> Result<Vec<IssueNumber>> {
        let Lookup { env, forge, .. } = self.lookup;
        let numbers: Vec<IssueNumber> = env.read(|tx| tx.cached(&self.key_of_those_merging()))?.unwrap_or_default();
        for &number in &numbers {
            if issues.iter().all(|issue| issue.number != number) {
                match forge.issue(&self.lookup.key(number)).await {
                    Err(error) if error.code.is_final() => {}
                    Err(error) => ticked.issues.push(Handled { number, title: String::new(), decision: Err(error) }),
                    Ok(found) => issues.push(found.summary),
                }
            }
        }
        Ok(numbers)
    }

    fn key_of_those_merging(&self) -> String {
        let Lookup { env, queue, .. } = self.lookup;
        env.forge_key(&format!("merging in {} {}", queue.repo, queue.name))
    }

    /// Gives the issue's setback as it then stands.
    fn count_setback(&self, issue: &Issue, failure: &Error, walk: &Walk<'_>) -> Result<Option<Setback>> {
        let key = self.lookup.key(issue.number);
        if walk.outbox.is_some() {
            self.lookup.env.write(|tx| tx.add_setback(&key, failure))?;
        }
        self.lookup.env.read(|tx| tx.setback(&key))
    }

    /// The open issues, and those that a merge may just have closed.
    async fn list_issues(&self) -> Result<Vec<Issue>> {
        let Lookup { forge, queue, .. } = self.lookup;
        let labels = &queue.filter.labels;
        let mut issues = all_issues(forge.open_issues(&queue.repo, labels)).await?;
        let mut closed = self.copilot.lately_closed(&queue.repo, labels).await?;
        closed.retain(|issue| is_owed_wrap_up(issue, forge.pace().now()));
        issues.retain(|open| closed.iter().all(|issue| issue.number != open.number));
        issues.extend(closed);
        Ok(issues)
    }

    /// `None` for an issue that is no longer the pipeline's.
    async fn advance(&self, listed: &Issue, walk: &mut Walk<'_>) -> Result<Option<Decision>> {
        let Lookup { env, forge, queue } = self.lookup;
        let me = forge.me().await?;
        if let Some(waiting) = walk.room.reason_not_to_start(listed, queue, me) {
            return Ok(Some(waiting));
        }
        if !listed.is_with_copilot()
            && let Some(skip) = walk.memory.recall(listed).await?
        {
            return Ok(Some(skipped(&skip)));
        }

        // Taken before the look, so that no verdict of this profile falls between the look and the step.
        let lock = match walk.outbox {
            Some(_) => Some(IssueLock::take(env, &self.lookup.key(listed.number), SignedDuration::ZERO).await?),
            None => None,
        };
        let looked_at = forge.pace().now();
        let snapshot = self.observe(listed.number).await?;
        let issue = &snapshot.issue;
        let mut decision = rules::copilot::decide(&snapshot, queue);
        let is_over = !self.has_issue(issue) || !issue.is_open && decision.step != Some(Step::WrapUp);
        if is_over && decision.step != Some(Step::Prepare(Preparation::LeaveMergeQueue)) {
            return Ok(None);
        }
        if decision.state == State::Queued {
            // The list may have been stale.
            if let Some(waiting) = walk.room.reason_not_to_start(issue, queue, me) {
                return Ok(Some(waiting));
            }
            if let Some(skip) = self.vet(&snapshot).await? {
                walk.memory.remember(listed, &skip, looked_at)?;
                return Ok(Some(skipped(&skip)));
            }
        }

        decision = walk.room.unless_resting(decision);
        decision = self.unless_day_is_used_up(decision, walk).await?;
        if let (Some(outbox), Some(lock)) = (walk.outbox, &lock) {
            if decision.step == Some(Step::Assign) {
                if walk.has_assigned {
                    forge.pace().wait(BETWEEN_ASSIGNMENTS).await?;
                }
                walk.has_assigned = true;
            }
            // A merge is noted with the gate's grounds.
            if !matches!(decision.step, Some(Step::Merge(_))) {
                env.write(|tx| note(tx, lock.issue(), outbox, &decision))?;
            }
            decision = self.act(outbox, lock, &snapshot, decision).await?;
            env.write(|tx| tx.clear_setback(lock.issue()))?;
        }
        walk.room.count(&decision);
        Ok(Some(decision))
    }

    /// Copilot's own use is not counted, but at the day's budget no work of any worker starts.
    async fn unless_day_is_used_up(&self, decision: Decision, walk: &mut Walk<'_>) -> Result<Decision> {
        if !matches!(decision.step, Some(Step::Assign | Step::AskForFix { .. } | Step::WakeReviewer { .. })) {
            return Ok(decision);
        }
        let day = match (walk.day.clone(), walk.outbox) {
            (Some(day), _) => day,
            (None, Some(outbox)) => check_day(self.lookup, outbox.caller(), Mode::Act).await,
            (None, None) => check_day(self.lookup, &Caller::Person, Mode::DryRun).await,
        };
        walk.day = Some(day.clone());
        Ok(match day?.and_then(|day| day.stop) {
            Some(stop) => Decision::wait(decision.state, stop.reason()).about(decision.pr),
            None => decision,
        })
    }

    /// The checks that cost requests, for an issue that is next.
    async fn vet(&self, snapshot: &Snapshot) -> Result<Option<Skip>> {
        if let Some(skip) = self.lookup.distrust(&snapshot.issue).await? {
            return Ok(Some(skip));
        }
        if let Some(skip) = self.lookup.named_blocker(&snapshot.issue).await? {
            return Ok(Some(skip));
        }
        let fixes = self.lookup.forge.open_fixes(&self.lookup.key(snapshot.issue.number)).await?;
        // What an earlier attempt left is closed when the next one has finished.
        Ok(fixes.into_iter().find(|fix| snapshot.pull(fix.number).is_none()).map(Skip::HasPull))
    }
}

fn note(tx: &Tx<'_>, issue: &IssueKey, outbox: Outbox<'_>, decision: &Decision) -> Result<()> {
    tx.note_state(issue, outbox.caller(), &decision.state.name().replace('_', " "), &decision.reason)
}

fn skipped(skip: &Skip) -> Decision {
    Decision::wait(State::Queued, skip.to_string()).because_of(Obstacle::Person)
}
