//! Where one open issue stands for the whole fleet, whichever account has worked on it.

use rules::lease::discussion::Thread;
use rules::look::Motion;
use rules::model::{Issue, PullNumber};
use rules::pick::eligibility::Eligibility;
use rules::pick::skip::Skip;
use rules::report::{need_of_paused, question};
use rules::runner::Work;
use rules::runner::follow::{Step, next_step};
use rules::runner::wording::remedy;
use rules::settings::{Settings, WorkerKind};

use super::queue::Entry;
use crate::error::Result;
use crate::lookup::{Lookup, read_discussion};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Group {
    Waiting,
    Working,
    Next,
    Skipped,
}

#[derive(Clone)]
pub struct Standing {
    pub group: Group,
    pub state: &'static str,
    pub reason: Option<String>,
    pub pull: Option<PullNumber>,
    pub motion: Motion,
}

impl Standing {
    /// From an issue's entry in the list alone.
    pub fn at_a_glance(lookup: Lookup<'_>, eligibility: &Eligibility<'_>, issue: &Issue) -> Self {
        match eligibility.screen(issue) {
            None if issue.has_label(&lookup.queue.in_progress_label) => Self::of(lookup, Some(Skip::Contested)),
            skip => Self::of(lookup, skip),
        }
    }

    pub fn of(lookup: Lookup<'_>, skip: Option<Skip>) -> Self {
        let Some(skip) = skip else {
            return Self { group: Group::Next, state: "ready", reason: None, pull: None, motion: Motion::Still };
        };
        let (group, reason, pull) = match &skip {
            Skip::Paused => (Group::Waiting, need_of_paused(None, lookup.queue), None),
            Skip::InReview(pull) => (Group::Waiting, format!("Review and merge {pull}."), Some(*pull)),
            Skip::Merged(pull) => (Group::Working, skip.to_string(), Some(*pull)),
            Skip::Held { .. } | Skip::Contested | Skip::InProgress => (Group::Working, skip.to_string(), None),
            _ if skip.needs_person() => (Group::Waiting, format!("It is {skip}."), None),
            _ => (Group::Skipped, skip.to_string(), None),
        };
        Self {
            group,
            state: skip.code(),
            reason: Some(reason),
            pull,
            motion: Motion::moving_if(group == Group::Working),
        }
    }

    /// For a Copilot queue, from what a dry run has found.
    pub fn in_pipeline(entry: &Entry) -> Self {
        let group = match entry.state {
            _ if entry.needs_person => Group::Waiting,
            "queued" => Group::Next,
            "skipped" | "unknown" | "paused" | "merged" => Group::Skipped,
            _ => Group::Working,
        };
        // What a person is needed for may be a check.
        let may_await_checks = entry.state == "needs_human" && entry.pull_request.is_some();
        let motion = Motion::moving_if(group == Group::Working || may_await_checks);
        Self { group, state: entry.state, reason: entry.reason.clone(), pull: entry.pull_request, motion }
    }

    pub async fn read(lookup: Lookup<'_>, settings: &Settings, issue: &Issue) -> Result<Self> {
        let (queue, key) = (lookup.queue, lookup.key(issue.number));
        let discussion = read_discussion(lookup.forge, &key).await?.as_last_worker();
        let eligibility = Eligibility { me: &discussion.me, settings, queue, filter: None };
        let skip = match eligibility.judge(issue, &discussion.leases, None) {
            None => lookup.vet(issue, &discussion).await?.or(Skip::waiting_on_others(issue)),
            skip => skip,
        };
        match skip {
            Some(Skip::Paused) => {
                let reason = Some(need_of_paused(question(&discussion, queue), queue));
                Ok(Self { reason, ..Self::of(lookup, skip) })
            }
            Some(Skip::InReview(pull)) if queue.worker == WorkerKind::Runner => {
                let thread = Thread { issue: lookup.forge.issue(&key).await?, key, discussion };
                Ok(Self::of_step(next_step(&lookup.runners_snapshot(&thread, pull).await?, queue), pull))
            }
            _ => Ok(Self::of(lookup, skip)),
        }
    }

    fn of_step(step: Step, pull: PullNumber) -> Self {
        let awaits_checks = matches!(&step, Step::Ask(need) if need.is_about_checks());
        let (group, reason) = match step {
            Step::Ask(need) => (Group::Waiting, format!("{}. {}", need.text().problem, remedy(&need))),
            Step::Wait(wait) | Step::Soon(wait, _) => (Group::Working, wait.reason().into()),
            Step::Prepare(preparation) => (Group::Working, preparation.reason().into()),
            Step::Claim(Work::Pause(reason)) => (Group::Waiting, rules::runner::wording::pause(&reason).to_string()),
            Step::Claim(_) => (Group::Working, "it waits for an agent".into()),
            Step::Merge(_) => (Group::Working, "it waits for a runner to merge it".into()),
        };
        let motion = Motion::moving_if(group == Group::Working || awaits_checks);
        Self { group, state: "in_review", reason: Some(format!("{pull}: {reason}")), pull: Some(pull), motion }
    }

    /// One odd issue must not hide the others.
    pub fn unreadable(lookup: Lookup<'_>, at_a_glance: Self) -> Self {
        let standing =
            if at_a_glance.group == Group::Waiting { at_a_glance } else { Self::of(lookup, Some(Skip::Unreadable)) };
        Self { group: Group::Waiting, motion: Motion::Moving, ..standing }
    }
}
