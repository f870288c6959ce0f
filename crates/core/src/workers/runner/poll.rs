//! One poll of one queue. Open pull requests come first, and new issues get the agents that are left.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use once_cell::unsync::OnceCell;
use rules::model::{Caller, Issue, IssueNumber, ListedPull, Mark, Marker, PullNumber};
use rules::pick::eligibility::{belongs_to, pick_order};
use rules::pick::skip::Skip;
use rules::runner::outcome::{Halt, Novelty};
use rules::runner::status::Waiting;
use rules::runner::stuck::Hitch;
use rules::runner::{Work, branches, wording};
use rules::settings::Queue;
use rules::text;

use super::claimed::leave;
use super::follow::LEFT_TO_ANOTHER;
use super::job::{Fetched, Git};
use super::state::{Kind, Task};
use super::{Runner, stuck};
use crate::engine::{ForgeSession, IssueLock, Mode, PickFor, Picker, ledger};
use crate::env::Env;
use crate::error::{Error, Result};
use crate::forge::{Patience, all_issues};

/// Of the paused issues, `status` names this many.
const PAUSED_SHOWN: usize = 100;
const PAUSED: &str = "paused; `hermes issues list` says why";

/// At most.
const SWEEP_EVERY: SignedDuration = SignedDuration::from_secs(60);

pub struct Poll<'p> {
    pub runner: &'p Runner<'p>,
    pub env: &'p Env<'p>,
    pub queue: &'p Queue,
    pub session: ForgeSession<'p>,
    /// Fetched at most once, and only if a pull request may be about to move.
    pub git: OnceCell<(Git<'p>, Fetched)>,
}

impl Runner<'_> {
    pub(super) async fn poll(&self, env: &Env<'_>, queue: &Queue) -> Result<()> {
        self.follow_settings(queue);
        self.state.borrow_mut().of(queue).soon = None;
        if let Err(error) = self.workshop.check_disk()
            && let Halt::Fault(fault) = Halt::from(error)
        {
            self.rest(queue, fault);
        }
        let poll =
            Poll { runner: self, env, queue, session: ForgeSession::open(env, Patience::Tool)?, git: OnceCell::new() };
        poll.start_chore();
        env.write(ledger::tidy)?;
        poll.session.courier(&Caller::Runner).catch_up().await?;
        poll.release_orphaned_claims().await?;
        // Merges cost nothing, and go on without it.
        let day = self.read_day(&poll.session, queue).await;
        poll.move_issues().await.and(day)
    }
}

impl Poll<'_> {
    /// One at a time, since queues can share a mirror and its leftovers.
    fn start_chore(&self) {
        let mut state = self.runner.state.borrow_mut();
        if state.count(Kind::Chore) > 0 {
            return;
        }
        let known = state.of(self.queue);
        let task = if known.is_probe_due(self.env.now()) {
            Task::Probe
        } else if known.is_probed
            && known.is_sweep_due
            && (self.runner.options.once || self.env.now() >= known.next_sweep_at)
        {
            (known.is_sweep_due, known.next_sweep_at) = (false, self.env.now() + SWEEP_EVERY);
            Task::Sweep
        } else {
            return;
        };
        drop(state);
        self.runner.start(self.env, self.queue, None, task);
    }

    /// Those of a runner that was killed. The probe has saved their work by now.
    async fn release_orphaned_claims(&self) -> Result<()> {
        if !self.runner.state.borrow_mut().of(self.queue).is_probed {
            return Ok(());
        }
        for listed in self.env.read(|tx| tx.claims())? {
            let is_orphan = listed.is_runners() && !self.runner.state.borrow().is_busy_with(&listed.issue);
            if is_orphan
                && listed.queue == self.queue.name
                && let Some(lock) = IssueLock::try_take(self.env, &listed.issue)?
                && let Some(claim) = self.env.read(|tx| tx.held_claim(&listed.issue))?
            {
                let leaving = Halt::Failed(wording::RUNNER_DIED.into()).leaving(claim.issue.number, Novelty::New);
                if let Err(error) = leave(&self.session, self.queue, &lock, claim, leaving).await {
                    self.env.warn(error.message);
                }
            }
        }
        Ok(())
    }

    async fn move_issues(&self) -> Result<()> {
        let (forge, queue) = (self.session.forge(), self.queue);
        // Counted first: a job that ends while the list is read must not be missed by both.
        let mut about_to_open = self.issues_of_jobs_on_new_issues();
        let me = forge.me().await?;
        let open_pulls = forge.open_pulls(&queue.repo).await?;
        let mut issues = all_issues(forge.open_issues(&queue.repo, &queue.filter.labels)).await?;
        issues.retain(|issue| {
            let owner = belongs_to(self.session.settings, &queue.repo, issue, std::slice::from_ref(me));
            owner.is_some_and(|owner| owner.name == queue.name)
        });
        issues.sort_by_cached_key(|issue| pick_order(queue, issue));
        let pulls = self.pulls_by_issue(open_pulls, &issues).await?;
        let open_pulls = issues.iter().filter(|issue| pulls.contains_key(&issue.number)).count();
        // Other runners' agents count too. What a dead one has left must not keep the queue from taking it over.
        let is_labelled =
            |issue: &&Issue| issue.has_label(&queue.in_progress_label) && !issue.has_label(&queue.paused_label);
        let lease = SignedDuration::from_secs(queue.lease_seconds.into());
        let is_recent = |issue: &&Issue| issue.updated_at.is_some_and(|at| forge.pace().now() < at + lease);
        about_to_open.extend(issues.iter().filter(is_labelled).filter(is_recent).map(|issue| issue.number));
        about_to_open.retain(|issue| !pulls.contains_key(issue));
        self.forget_what_has_gone(&issues, &pulls);

        let mut waiting = Vec::new();
        let mut failure = None;
        for issue in issues.iter().filter(|issue| self.runner.options.only.is_none_or(|only| only == issue.number)) {
            match self.attend_to(issue, pulls.get(&issue.number), waiting.len()).await {
                Ok(reason) => waiting.extend(reason),
                Err(error) => {
                    self.cool(issue.number, &error);
                    let pull = pulls.get(&issue.number).map(|pull| pull.number);
                    let reason = self.runner.public(self.env, queue, &error.message);
                    stuck::note_hitch(&self.session, self.queue, issue.number, pull, Hitch::Other(&reason)).await;
                    // A second failure is taken for an outage, which every further issue would have to wait out.
                    if let Some(first) = failure.replace(error) {
                        return Err(first);
                    }
                }
            }
        }
        let room = queue.runner.max_open_prs.saturating_sub(open_pulls + about_to_open.len());
        let picked = self.start_new_issues(&pulls, &about_to_open, room).await;
        self.note_waiting(waiting)?;
        picked.and(failure.map_or(Ok(()), Err))
    }

    /// A pull request is an issue's by its branch's name. Under an earlier `branch_prefix`, its text must say so too.
    async fn pulls_by_issue(
        &self,
        open: Vec<ListedPull>,
        issues: &[Issue],
    ) -> Result<BTreeMap<IssueNumber, ListedPull>> {
        let is_open = |number: &PullNumber| open.iter().any(|pull| pull.number == *number);
        self.runner.state.borrow_mut().of(self.queue).is_runners_pull.retain(|number, _| is_open(number));
        let mut pulls = BTreeMap::new();
        for pull in open {
            if let Some(issue) = branches::issue_of(self.queue, &pull.branch) {
                pulls.insert(issue, pull);
            } else if let Some(issue) = branches::issue_named_by(&pull.branch)
                && issues.iter().any(|listed| listed.number == issue)
                && self.has_opened(&pull, issue).await?
            {
                pulls.entry(issue).or_insert(pull);
            }
        }
        Ok(pulls)
    }

    async fn has_opened(&self, pull: &ListedPull, issue: IssueNumber) -> Result<bool> {
        let forge = self.session.forge();
        if pull.author.as_ref() != Some(forge.me().await?) {
            return Ok(false);
        }
        if let Some(&known) = self.runner.state.borrow_mut().of(self.queue).is_runners_pull.get(&pull.number) {
            return Ok(known);
        }
        let text = forge.pull_summary(&self.queue.repo.pull(pull.number)).await?.body;
        let is_ours = Marker::of(&text) == Some(Marker::Pipeline(Mark::Opened { issue }));
        self.runner.state.borrow_mut().of(self.queue).is_runners_pull.insert(pull.number, is_ours);
        Ok(is_ours)
    }

    fn issues_of_jobs_on_new_issues(&self) -> BTreeSet<IssueNumber> {
        let state = self.runner.state.borrow();
        let jobs = state.jobs.iter().filter(|job| job.kind == Kind::NewIssue && job.queue == self.queue.name);
        jobs.map(|job| job.shown.issue_number).collect()
    }

    fn forget_what_has_gone(&self, issues: &[Issue], pulls: &BTreeMap<IssueNumber, ListedPull>) {
        let mut state = self.runner.state.borrow_mut();
        let known = state.of(self.queue);
        let now_open: Vec<_> = pulls.values().map(|pull| pull.number).collect();
        if known.open_pulls.iter().any(|pull| !now_open.contains(pull)) {
            // If it was merged, its branch is due to go, and others may conflict with the new base.
            known.is_sweep_due = true;
            known.looks.retain(|_, look| !look.waiting.needs_person);
            known.look_again_by(self.env.now());
        }
        known.open_pulls = now_open;
        known.following.begin_poll(&issues.iter().map(|issue| issue.number).collect(), pulls.keys().copied());
        known.looks.retain(|issue, _| pulls.contains_key(issue));
        known.disputed_merges.retain(|issue, _| pulls.contains_key(issue));
        known.cooling.retain(|number, _| issues.iter().any(|issue| issue.number == *number));
    }

    /// Gives what the issue waits for, unless that is simply its turn.
    async fn attend_to(&self, issue: &Issue, pull: Option<&ListedPull>, shown: usize) -> Result<Option<Waiting>> {
        if self.runner.state.borrow().is_busy_with(&self.queue.repo.issue(issue.number)) {
            return Ok(None);
        }
        if issue.has_label(&self.queue.paused_label) {
            return Ok((shown < PAUSED_SHOWN).then(|| self.waiting(issue, pull, true, PAUSED)));
        }
        if let Some(reason) = self.reason_for_cooling(issue.number) {
            return Ok(Some(self.waiting(issue, pull, false, &reason)));
        }
        match pull {
            None => Ok(None),
            Some(pull) if pull.author.as_ref() == Some(self.session.forge().me().await?) => {
                self.follow(issue, pull).await
            }
            // Anybody can open one from a branch, and that may hold unfinished work.
            Some(_) => Ok(Some(self.waiting(issue, pull, true, "another account has opened its pull request"))),
        }
    }

    fn reason_for_cooling(&self, issue: IssueNumber) -> Option<String> {
        let mut state = self.runner.state.borrow_mut();
        let known = state.of(self.queue);
        let cooling = known.cooling.get(&issue).filter(|cooling| self.env.now() < cooling.until)?.clone();
        if cooling.is_brief {
            known.look_again_by(cooling.until);
        }
        Some(cooling.reason)
    }

    fn cool(&self, issue: IssueNumber, error: &Error) {
        self.runner.state.borrow_mut().of(self.queue).cool(issue, &error.message, self.env.now());
    }

    pub fn waiting(&self, issue: &Issue, pull: Option<&ListedPull>, needs_person: bool, reason: &str) -> Waiting {
        Waiting {
            repo: self.queue.repo.clone(),
            issue_number: issue.number,
            title: text::line(&issue.title, 80),
            pull_request: pull.map(|pull| pull.number),
            needs_person,
            reason: text::line(reason, 300),
        }
    }

    fn note_waiting(&self, waiting: Vec<Waiting>) -> Result<()> {
        let earlier = std::mem::replace(&mut self.runner.state.borrow_mut().of(self.queue).waiting, waiting.clone());
        let waiting: Vec<_> = waiting.into_iter().filter(|waiting| waiting.reason != LEFT_TO_ANOTHER).collect();
        // `--once` may linger for a minute, and should say what for.
        let is_worth_saying =
            |new: &&Waiting| new.pull_request.is_some() && (new.needs_person || self.runner.options.once);
        for new in waiting.iter().filter(is_worth_saying).filter(|new| !earlier.contains(new)) {
            let whom = if new.needs_person { " for a person" } else { "" };
            self.runner.say(&format!("{}{} waits{whom}: {}", new.repo, new.issue_number, new.reason));
        }
        for new in waiting.iter().filter(|new| !earlier.contains(new) && new.reason != PAUSED) {
            let what = if new.needs_person { "waits for a person" } else { "waits" };
            self.env
                .write(|tx| tx.note_state(&new.repo.issue(new.issue_number), &Caller::Runner, what, &new.reason))?;
        }
        Ok(())
    }

    /// On its way the picker also closes or pauses the issues whose pull requests have ended.
    async fn start_new_issues(
        &self,
        pulls: &BTreeMap<IssueNumber, ListedPull>,
        in_progress: &BTreeSet<IssueNumber>,
        mut room: usize,
    ) -> Result<()> {
        let may_start = |room| room > 0 && self.runner.state.borrow_mut().may_start_agent(self.queue, self.env.now());
        if !may_start(room) {
            return Ok(());
        }
        let mut picker = Picker::new(
            self.session.courier(&Caller::Runner),
            self.queue,
            &self.queue.filter,
            PickFor::Tick(Mode::Act),
        )
        .await?;
        if let Some(only) = self.runner.options.only {
            picker.backlog.narrow_to(only);
        }
        for number in pulls.keys().copied().chain(self.issues_not_to_pick()) {
            picker.backlog.leave_out(number, &Skip::Contested);
        }
        // It takes a request to see that another runner still has one.
        for &number in in_progress.iter().filter(|_| self.runner.options.only.is_none()) {
            picker.try_last(number);
        }
        while may_start(room)
            && let Some(pick) = picker.next().await?
        {
            let (number, title) = (pick.thread.key.number, pick.thread.issue.title.clone());
            let task = Task::Claim { pick: Box::new(pick), work: Work::Implement, pull: None };
            self.runner.start(self.env, self.queue, Some((number, &title)), task);
            room -= 1;
        }
        Ok(())
    }

    fn issues_not_to_pick(&self) -> Vec<IssueNumber> {
        let mut state = self.runner.state.borrow_mut();
        let in_repo = state.jobs.iter().filter(|job| job.shown.repo == self.queue.repo);
        let mut numbers: Vec<_> = in_repo.map(|job| job.shown.issue_number).collect();
        let cooling = state.of(self.queue).cooling.iter().filter(|(_, cooling)| self.env.now() < cooling.until);
        numbers.extend(cooling.map(|(number, _)| *number));
        numbers
    }
}
