//! One poll of one queue. Open pull requests come first, and new issues get the agents that are left.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use once_cell::unsync::OnceCell;
use rules::issue_state::{IssueState, PullWait};
use rules::model::{Caller, Issue, IssueNumber, ListedPull, Login, Opened};
use rules::pick::eligibility::{Eligibility, belongs_to, pick_order};
use rules::pick::skip::Skip;
use rules::runner::local::LocalWait;
use rules::runner::outcome::{Halt, Novelty};
use rules::runner::poll_memory::{PollMemory, PullsByIssue};
use rules::runner::scheduler::{Backoff, DayReading, JobKind, Obstacle, RunMode};
use rules::runner::status::Waiting;
use rules::runner::stuck::Hitch;
use rules::runner::{Work, branches, wording};
use rules::settings::Queue;
use rules::{report, text};
use tokio::sync::mpsc;

use super::claimed::give_up;
use super::dispatch::{NewJob, Task};
use super::git::{Fetched, Git};
use super::machine::Machine;
use super::scheduling::{Scheduling, read_day};
use super::stuck;
use crate::engine::{ForgeSession, IssueLock, Mode, PickFor, Picker, ledger};
use crate::env::Env;
use crate::error::Result;
use crate::forge::{Patience, all_issues};
use crate::lookup::read_discussion;

/// `status` names at most this many paused issues.
const PAUSED_SHOWN: usize = 100;

/// What the supervisor lends to a poll.
#[derive(Clone, Copy)]
pub struct PollTools<'p, 's> {
    pub machine: Machine<'s>,
    pub scheduling: &'p Scheduling<'s>,
    /// Takes the jobs that the poll starts.
    pub starter: &'p mpsc::UnboundedSender<NewJob<'s>>,
    pub env: &'p Env<'s>,
    pub mode: RunMode,
    /// The one issue to work on, if the runner was started for one.
    pub only: Option<IssueNumber>,
}

/// A poll that is under way.
pub struct Poll<'p, 's> {
    pub tools: PollTools<'p, 's>,
    pub queue: &'p Queue,
    pub session: ForgeSession<'p>,
    /// The mirror is fetched at most once, and only if a pull request may be about to move.
    pub git: OnceCell<(Git<'p>, Fetched)>,
}

/// The queue's open issues in pick order, and the runner's pull requests for them.
pub struct Listing {
    pub issues: Vec<Issue>,
    pub pulls: PullsByIssue,
    /// The issues for which an agent, on any machine, is writing a first pull request.
    being_written: BTreeSet<IssueNumber>,
}

/// Polls the queue: tidies up, takes the next step for each open pull request, and starts agents on new issues.
pub async fn run(tools: PollTools<'_, '_>, queue: &Queue, memory: &mut PollMemory) -> Result<()> {
    let PollTools { machine, scheduling, env, .. } = tools;
    machine.workshop.trim_caches().await;
    if let Err(Halt::Fault(fault)) = machine.workshop.check_disk().map_err(Halt::from) {
        scheduling.update(|scheduler, now| scheduler.rest(queue, fault, now));
    }
    let poll = Poll { tools, queue, session: ForgeSession::open(env, Patience::Tool)?, git: OnceCell::new() };
    poll.start_chore();
    env.write(ledger::tidy)?;
    poll.session.courier(&Caller::Runner).catch_up().await?;
    poll.release_orphaned_claims().await?;

    let began_at = env.now();
    let day = read_day(poll.session.lookup(queue)).await;
    let reading = day.clone().unwrap_or(DayReading::Failed);
    scheduling.update(|scheduler, now| scheduler.day_read(queue, reading, began_at, now));
    // Merges cost nothing, so they go on while the day's total cannot be read.
    poll.move_issues(memory).await.and(day.map(drop))
}

impl Poll<'_, '_> {
    /// Starts a job, if the scheduler allows it. The job keeps the settings that this poll has read.
    pub fn start(&self, issue: Option<&Issue>, task: Task) -> Result<(), Obstacle> {
        let PollTools { scheduling, starter, env, .. } = self.tools;
        let id = scheduling.update(|scheduler, now| scheduler.start(task.kind(), self.queue, issue, now))?;
        let env = Env { settings: env.settings.clone(), ..env.afresh() };
        // The receiver lives for as long as polls run.
        let _ = starter.send(NewJob { id, env, queue: self.queue.clone(), task });
        Ok(())
    }

    pub fn may_start(&self, kind: JobKind) -> bool {
        self.tools.scheduling.ask(|scheduler, now| scheduler.may_start(kind, self.queue, now).is_ok())
    }

    pub fn has_job(&self, issue: IssueNumber) -> bool {
        self.tools.scheduling.ask(|scheduler, _| scheduler.is_busy_with(self.queue, issue))
    }

    /// Starts the chore that is due. If another is under way, a later poll does.
    fn start_chore(&self) {
        let _ = match self.tools.scheduling.ask(|scheduler, now| scheduler.chore_due(self.queue, now)) {
            Some(JobKind::Probe(plan)) => self.start(None, Task::Probe(plan)),
            Some(JobKind::Sweep) => self.start(None, Task::Sweep),
            Some(JobKind::Watch) => self.start(None, Task::Watch),
            _ => Ok(()),
        };
    }

    /// Releases the claims of a runner that was killed, once the probe has saved their work.
    async fn release_orphaned_claims(&self) -> Result<()> {
        let PollTools { scheduling, env, .. } = self.tools;
        if !scheduling.ask(|scheduler, _| scheduler.is_probed(self.queue)) {
            return Ok(());
        }
        for listed in env.read(|tx| tx.claims())? {
            let is_busy = scheduling.conditions().borrow().busy_issues.contains(&listed.issue);
            if listed.is_runners()
                && !is_busy
                && listed.queue == self.queue.name
                && let Some(lock) = IssueLock::try_take(env, &listed.issue)?
                && let Some(claim) = env.read(|tx| tx.held_claim(&listed.issue))?
            {
                let leaving = Halt::Failed(wording::RUNNER_DIED.into()).leaving(claim.issue.number, Novelty::New);
                if let Err(error) = give_up(&self.session, self.queue, &lock, claim, leaving).await {
                    env.warn(error.message);
                }
            }
        }
        Ok(())
    }

    /// Takes the next step for each open issue. One issue's failure holds up no other.
    async fn move_issues(&self, memory: &mut PollMemory) -> Result<()> {
        let PollTools { machine, scheduling, env, .. } = self.tools;
        let mut listing = self.list(memory).await?;
        let attended = self.attend_to_commands(&listing).await;
        if matches!(attended, Ok(true)) {
            listing = self.list(memory).await?;
        }
        let dequeued = self.dequeue_stopped(&listing, memory).await;
        // The lists may have shown that a sweep is due.
        self.start_chore();
        memory.forget_stalest_wait(env.now());
        let mut waiting = Vec::new();
        let mut failure = None;
        for issue in self.issues_to_work_on(&listing) {
            let pull = listing.pulls.get(&issue.number);
            match self.attend_to(issue, pull, memory).await {
                Ok(Some(IssueState::Paused { .. })) if waiting.len() >= PAUSED_SHOWN => {}
                Ok(state) => waiting.extend(state.map(|state| (issue, state))),
                Err(error) => {
                    scheduling.update(|scheduler, now| {
                        scheduler.back_off(self.queue, issue.number, Backoff::Normal, &error.message, now);
                    });
                    let reason = machine.public(env, self.queue, &error.message);
                    let pull = pull.map(|pull| pull.number);
                    stuck::note_hitch(&self.session, self.queue, issue.number, pull, Hitch::Other(&reason)).await;
                    // A second failure is taken for an outage, which every further issue would have to wait out.
                    if let Some(first) = failure.replace(error) {
                        return Err(first);
                    }
                }
            }
        }
        let picked = self.start_new_issues(&listing).await;
        if picked.is_ok() && dequeued.is_ok() && failure.is_none() {
            self.add_questions(&mut waiting, memory).await;
        }
        self.report_waiting(&listing, &waiting, self.session.forge().me().await?)?;
        picked.and(dequeued).and(failure.map_or(attended.map(drop), Err))
    }

    /// Reads the forge's lists, and brings the scheduler and `memory` up to date with them.
    async fn list(&self, memory: &mut PollMemory) -> Result<Listing> {
        let queue = self.queue;
        let forge = self.session.forge();
        // These are counted first, so that a job which ends while the lists are read is not missed by both.
        let mut being_written = self.tools.scheduling.ask(|scheduler, _| scheduler.issues_being_written(queue));
        let me = forge.me().await?;
        let open_pulls = forge.open_pulls(&queue.repo).await?;
        let mut issues = all_issues(forge.open_issues(&queue.repo, &queue.filter.labels)).await?;
        issues.retain(|issue| {
            let owner = belongs_to(self.session.settings, &queue.repo, issue, std::slice::from_ref(me));
            owner.is_some_and(|owner| owner.name == queue.name)
        });
        issues.sort_by_cached_key(|issue| pick_order(queue, issue));
        let pulls = self.pulls_by_issue(open_pulls, &issues, memory).await?;

        // Other runners' agents count too. What a dead one has left must not keep the queue from taking it over.
        let is_labelled =
            |issue: &&Issue| issue.has_label(&queue.in_progress_label) && !issue.has_label(&queue.paused_label);
        let lease = SignedDuration::from_secs(queue.lease_seconds.into());
        let is_recent = |issue: &&Issue| issue.updated_at.is_some_and(|at| forge.pace().now() < at + lease);
        being_written.extend(issues.iter().filter(is_labelled).filter(is_recent).map(|issue| issue.number));
        being_written.retain(|issue| !pulls.contains_key(issue));

        let has_pull_ended = memory.keep_only(&issues, &pulls, self.tools.env.now());
        let open: BTreeSet<_> = issues.iter().map(|issue| issue.number).collect();
        let with_pull: Vec<_> = pulls.keys().copied().filter(|issue| open.contains(issue)).collect();
        self.tools.scheduling.update(|scheduler, now| {
            scheduler.issues_listed(queue, &open, &with_pull, now);
            scheduler.pulls_counted(queue, with_pull.len() + being_written.len(), now);
            if has_pull_ended {
                scheduler.pull_ended(queue, now);
            }
        });
        Ok(Listing { issues, pulls, being_written })
    }

    /// Matches pull requests to issues by their branches' names. Under an earlier `branch_prefix`, the pull request's
    /// marker must name the issue too.
    async fn pulls_by_issue(
        &self,
        open: Vec<ListedPull>,
        issues: &[Issue],
        memory: &mut PollMemory,
    ) -> Result<PullsByIssue> {
        memory.is_runners_pull.retain(|number, _| open.iter().any(|pull| pull.number == *number));
        let mut pulls = PullsByIssue::new();
        for pull in open {
            if let Some(issue) = branches::issue_of(self.queue, &pull.branch) {
                pulls.insert(issue, pull);
            } else if let Some(issue) = branches::issue_named_by(&pull.branch)
                && issues.iter().any(|listed| listed.number == issue)
                && self.was_opened_by_runner(&pull, issue, memory).await?
            {
                pulls.entry(issue).or_insert(pull);
            }
        }
        Ok(pulls)
    }

    async fn was_opened_by_runner(
        &self,
        pull: &ListedPull,
        issue: IssueNumber,
        memory: &mut PollMemory,
    ) -> Result<bool> {
        let forge = self.session.forge();
        if pull.author.as_ref() != Some(forge.me().await?) {
            return Ok(false);
        }
        if let Some(&known) = memory.is_runners_pull.get(&pull.number) {
            return Ok(known);
        }
        let text = forge.pull_summary(&self.queue.repo.pull(pull.number)).await?.body;
        let is_ours = Opened::in_description(&text).is_some_and(|opened| opened.issue == issue);
        memory.is_runners_pull.insert(pull.number, is_ours);
        Ok(is_ours)
    }

    fn issues_to_work_on<'l>(&self, listing: &'l Listing) -> impl Iterator<Item = &'l Issue> + use<'l> {
        let only = self.tools.only;
        listing.issues.iter().filter(move |issue| only.is_none_or(|only| only == issue.number))
    }

    /// Takes the next step for the issue's pull request, if it has one. Gives the issue's state if it has to wait for
    /// something other than its turn.
    async fn attend_to(
        &self,
        issue: &Issue,
        pull: Option<&ListedPull>,
        memory: &mut PollMemory,
    ) -> Result<Option<IssueState>> {
        if self.has_job(issue.number) {
            return Ok(None);
        }
        if issue.has_label(&self.queue.paused_label) {
            let known = memory.last_pause(issue, self.tools.env.now()).cloned();
            return Ok(Some(known.unwrap_or_else(|| IssueState::paused(None, None, self.queue))));
        }
        let scheduling = self.tools.scheduling;
        if let Some(reason) =
            scheduling.update(|scheduler, now| scheduler.reason_to_back_off(self.queue, issue.number, now))
        {
            // A merge queue does not back off, so a hold must still be seen.
            let is_queued = match pull {
                Some(pull) => self.is_in_merge_queue(pull.number).await.unwrap_or(false),
                None => false,
            };
            if !is_queued {
                return Ok(Some(IssueState::BackingOff { pull: pull.map(|pull| pull.number), reason }));
            }
        }
        let Some(pull) = pull else { return Ok(None) };
        // Anybody can open one from a branch, and that may hold unfinished work.
        if pull.author.as_ref() != Some(self.session.forge().me().await?) {
            return Ok(Some(IssueState::InReview { pull: pull.number, wait: PullWait::OtherAuthor }));
        }
        self.follow(issue, pull, memory).await
    }

    /// Starts an agent on each issue that is next, for as long as the scheduler allows. On its way the picker also
    /// closes or pauses the issues whose pull requests have ended.
    async fn start_new_issues(&self, listing: &Listing) -> Result<()> {
        self.start_base_fixes(listing).await?;
        if !self.may_start(JobKind::NewIssue) {
            return Ok(());
        }
        let courier = self.session.courier(&Caller::Runner);
        let mut picker = Picker::new(courier, self.queue, &self.queue.filter, PickFor::Tick(Mode::Act)).await?;
        let not_to_pick = self.tools.scheduling.ask(|scheduler, now| scheduler.issues_not_to_pick(self.queue, now));
        match self.tools.only {
            Some(only) => picker.backlog.narrow_to(only),
            // It takes a request to see that another runner still has one of these.
            None => listing
                .being_written
                .iter()
                .filter(|issue| !not_to_pick.contains(issue))
                .for_each(|&issue| picker.try_last(issue)),
        }
        for number in listing.pulls.keys().copied().chain(not_to_pick) {
            picker.backlog.leave_out(number, &Skip::Contested);
        }
        let random = || self.tools.env.rng.borrow_mut().usize(..);
        picker.pass_over(self.tools.scheduling.update(|scheduler, _| scheduler.make_way(self.queue, random))).await?;
        while self.may_start(JobKind::NewIssue)
            && let Some(pick) = picker.next().await?
        {
            let issue = pick.thread.issue.summary.clone();
            // If another repository's poll has just taken the last agent, the pick is simply dropped.
            let _ = self.start(
                Some(&issue),
                Task::Claim { pick: Box::new(pick), work: Work::Implement, pull: None, kind: JobKind::NewIssue },
            );
        }
        Ok(())
    }

    /// Starts the revert that is due, and the issues that are labelled as a fix of the base.
    async fn start_base_fixes(&self, listing: &Listing) -> Result<()> {
        let scheduling = self.tools.scheduling;
        let revert_for = scheduling.ask(|scheduler, _| scheduler.revert_due(self.queue));
        let not_to_pick = scheduling.ask(|scheduler, now| scheduler.issues_not_to_pick(self.queue, now));
        for issue in self.issues_to_work_on(listing) {
            let is_for_base = Some(issue.number) == revert_for || self.queue.is_base_fix(issue);
            let is_free = !listing.pulls.contains_key(&issue.number) && !not_to_pick.contains(&issue.number);
            if is_for_base && is_free && !issue.has_label(&self.queue.paused_label) && self.may_start(JobKind::BaseFix)
            {
                let courier = self.session.courier(&Caller::Runner);
                let mut picker = Picker::new(courier, self.queue, &self.queue.filter, PickFor::Tick(Mode::Act)).await?;
                picker.backlog.narrow_to(issue.number);
                if let Some(pick) = picker.next().await?.map(Box::new) {
                    let _ = self.start(
                        Some(issue),
                        Task::Claim { pick, work: Work::Implement, pull: None, kind: JobKind::BaseFix },
                    );
                }
            }
        }
        Ok(())
    }

    /// Reads the question of each paused issue that is new or has changed. `status` can do without, so a failure only
    /// leaves the rest for the next poll.
    async fn add_questions(&self, waiting: &mut [(&Issue, IssueState)], memory: &mut PollMemory) {
        let now = self.tools.env.now();
        for (issue, state) in waiting {
            let is_unread = matches!(state, IssueState::Paused { .. }) && memory.last_pause(issue, now).is_none();
            if is_unread && issue.comment_count > 0 {
                let key = self.queue.repo.issue(issue.number);
                match read_discussion(self.session.forge(), &key).await {
                    Ok(discussion) => *state = report::pause(&discussion.as_last_worker(), self.queue),
                    Err(error) if error.code.is_transient() && !error.is_unreadable() => return,
                    Err(_) => {}
                }
                memory.remember_pause(issue, state.clone(), now);
            }
        }
    }

    /// Gives the scheduler what `status` shows, and prints and records each wait that is new.
    fn report_waiting(&self, listing: &Listing, waiting: &[(&Issue, IssueState)], me: &Login) -> Result<()> {
        let PollTools { machine, scheduling, env, mode, .. } = self.tools;
        let queue = self.queue;
        let entry = |(issue, state): &(&Issue, IssueState)| {
            let mut shown = state.shown();
            // The status is stored as one value of limited size, and a question can be long.
            shown.reason = shown.reason.map(|reason| text::summary_line(&reason, 300));
            shown.pull_request = listing.pulls.get(&issue.number).map(|pull| pull.number);
            Waiting {
                repo: queue.repo.clone(),
                issue_number: issue.number,
                title: text::line(&issue.title, 80),
                state: shown,
                local: LocalWait::of(state),
            }
        };
        let ready = self.count_ready(listing, me);
        let entries = waiting.iter().map(entry).collect();
        for new in scheduling.update(|scheduler, now| scheduler.set_waiting(queue, entries, ready, now)) {
            let Some((_, state)) = waiting.iter().find(|(issue, _)| issue.number == new.issue_number) else { continue };
            let Some(why) = state.explanation().filter(|_| is_worth_recording(state)) else { continue };
            let issue = queue.repo.issue(new.issue_number);
            let what = if new.state.needs_person { "waits for a person" } else { "waits" };
            // `--once` may linger for a minute, and should say what for.
            if new.state.pull_request.is_some() && (new.state.needs_person || mode == RunMode::Once) {
                machine.say(env, &format!("{issue} {what}: {}", why.on_one_line(300)));
            }
            env.write(|tx| tx.note_state(&issue, &Caller::Runner, what, &why.reason))?;
        }
        Ok(())
    }

    /// How many issues only wait for an agent, as far as the list shows.
    fn count_ready(&self, listing: &Listing, me: &Login) -> usize {
        let queue = self.queue;
        let eligibility = Eligibility { me, settings: self.session.settings, queue, filter: Some(&queue.filter) };
        let is_taken = |issue: &Issue| {
            listing.pulls.contains_key(&issue.number)
                || listing.being_written.contains(&issue.number)
                || self.has_job(issue.number)
        };
        self.issues_to_work_on(listing).filter(|issue| !is_taken(issue) && eligibility.screen(issue).is_none()).count()
    }
}

/// Whether a wait belongs in this machine's journal. A pause has its own entry, and another worker's doings are in its
/// own.
fn is_worth_recording(state: &IssueState) -> bool {
    !matches!(
        state,
        IssueState::Paused { .. }
            | IssueState::InProgress { .. }
            | IssueState::InReview { wait: PullWait::OtherRunner, .. }
    )
}
