//! Takes the next step for an issue whose pull request is open, or starts the job that does.

use jiff::SignedDuration;
use rules::change::{Applied, Change, CommentTarget, Refusal, Why};
use rules::gate::ci::{self, Ci};
use rules::gate::{Need, Preparation, Wait};
use rules::issue_state::{IssueState, PullWait};
use rules::lease::discussion::Thread;
use rules::model::{Caller, Issue, IssueNumber, ListedPull, Mark, Marker, Mergeable, Nonce, PullNumber, PullStatus};
use rules::proof::pull_checks::PullChecks;
use rules::proof::{self, red};
use rules::runner::Work;
use rules::runner::follow::{Snapshot, Step, end_of_wait_for_checks, next_step};
use rules::runner::open_pull::OpenPull;
use rules::runner::poll_memory::{PollMemory, Waiting};
use rules::runner::scheduler::{JobKind, Until};
use rules::runner::stuck::Hitch;
use rules::settings::{OnRedBase, Queue};

use super::asking::ask_once;
use super::dispatch::Task;
use super::git::{Fetched, Git};
use super::observe::{Observed, observe};
use super::poll::{Poll, PollTools};
use super::stuck;
use crate::engine::merging::Merging;
use crate::engine::{ForgeSession, IssueLock, Pick};
use crate::error::{Code, Result, Tolerate};

/// How often a pull request that waits for a person is read although no list shows a change. Nearly all that a person
/// can do shows in the lists, but a check that is run again does not.
const REREAD_INTERVAL: SignedDuration = SignedDuration::from_mins(10);
const A_MOMENT: SignedDuration = SignedDuration::from_secs(2);

/// What has come of following a pull request.
enum Followed {
    JobStarted,
    /// It waits for something that has a time limit of its own, or for a person.
    Waiting(Waiting),
    /// It should be able to move in a moment, and nothing limits the wait if it never can. So such tries are counted.
    Hitch(Waiting),
}

impl Poll<'_, '_> {
    /// Takes the pull request's next step. Gives the issue's state if it has to wait, and `None` if a job or another
    /// call has the issue now.
    pub async fn follow(
        &self,
        issue: &Issue,
        pull: &ListedPull,
        memory: &mut PollMemory,
    ) -> Result<Option<IssueState>> {
        let PollTools { scheduling, env, .. } = self.tools;
        let queue = self.queue;
        if !scheduling.update(|scheduler, now| scheduler.should_follow(queue, issue.number, now)) {
            return Ok(Some(IssueState::InReview { pull: pull.number, wait: PullWait::OtherRunner }));
        }
        if let Some(last) = memory.last_wait(issue, pull, env.now())
            && scheduling.update(|scheduler, now| scheduler.goes_on_waiting(queue, last.until, now))
            && !self.have_checks_changed(issue.number, pull, last, memory).await?
        {
            return Ok(Some(last.state.clone()));
        }
        // The job asks the gate again after its verify. By then the forge has caught up with the last merge.
        if !queue.runner.verify_command.is_empty()
            && let Some(ready) = memory.ready_to_merge(issue, pull, env.now()).cloned()
            && self.start(Some(issue), Task::Merge { issue: queue.repo.issue(issue.number), pull: ready }).is_ok()
        {
            memory.forget_wait(issue.number);
            return Ok(None);
        }
        // A second change within the same second would not show in the lists.
        let may_be_cached = issue.updated_at.max(Some(pull.updated_at)) < Some(self.session.forge().pace().now());
        let key = queue.repo.issue(issue.number);
        let Some(lock) = IssueLock::try_take(env, &key)? else { return Ok(None) };
        memory.forget_wait(issue.number);
        let waiting = match self.take_step(lock, pull.number, memory).await? {
            Followed::JobStarted => return Ok(None),
            Followed::Hitch(waiting) => {
                let reason = waiting.state.shown().reason.unwrap_or_default();
                stuck::note_hitch(&self.session, queue, issue.number, Some(pull.number), Hitch::Other(&reason)).await;
                waiting
            }
            // A wait for a free place says nothing about whether the job will get further this time.
            Followed::Waiting(waiting @ Waiting { until: Until::AgentIsFree | Until::MergeIsFree, .. }) => waiting,
            Followed::Waiting(waiting) => {
                stuck::note_progress(env, &key)?;
                waiting
            }
        };
        scheduling.update(|scheduler, now| scheduler.pull_waits(queue, issue.number, waiting.until, now));
        if may_be_cached {
            memory.remember_wait(issue, pull, waiting.clone(), env.now());
        }
        Ok(Some(waiting.state))
    }

    /// For a pull request that waits for CI, reads the head's checks and compares them with the last that were seen.
    async fn have_checks_changed(
        &self,
        issue: IssueNumber,
        pull: &ListedPull,
        last: &Waiting,
        memory: &PollMemory,
    ) -> Result<bool> {
        if !matches!(last.until, Until::ChecksChange(_)) {
            return Ok(false);
        }
        let reports = self.session.forge().commit_reports(&self.queue.repo, &pull.head).await?;
        Ok(!memory.has_same_checks(issue, &ci::results(&reports)))
    }

    /// Reads the pull request closely, asks the rules for its next step, and takes that.
    async fn take_step(&self, lock: IssueLock, pull: PullNumber, memory: &mut PollMemory) -> Result<Followed> {
        let (thread, mut snapshot, half_made) = match observe(&self.session, self.queue, &lock, pull).await? {
            Observed::NotOurs(state) => {
                self.dequeue(&lock, pull).await?;
                return Ok(Followed::Waiting(Waiting { state, until: Until::NextPoll }));
            }
            Observed::Free { thread, snapshot, half_made } => (thread, snapshot, half_made),
        };
        let waiting = |wait, until| Waiting { state: IssueState::InReview { pull, wait }, until };
        let soon = |pause| Until::Soon(self.tools.env.now() + pause);
        if !snapshot.pull.is_open() {
            return Ok(Followed::Hitch(waiting(PullWait::JustEnded, soon(A_MOMENT))));
        }
        self.ask_git_about_conflict(snapshot.issue.number, &mut snapshot.head.status, memory).await?;
        if !matches!(next_step(&snapshot, self.queue), Step::Wait(_) | Step::Soon(..)) {
            let (git, fetched) = self.fetched().await?;
            if !git.add_branch_to(&mut snapshot, fetched, self.queue).await? {
                let changed = PullWait::Gate { wait: Wait::Changed, checks: Vec::new() };
                return Ok(Followed::Hitch(waiting(changed, soon(A_MOMENT))));
            }
            let is_red = snapshot.proof.red_since.is_some();
            self.tools.scheduling.update(|scheduler, now| scheduler.base_log_read(self.queue, is_red, now));
            self.note_checks(&snapshot).await?;
            snapshot.fails_on_base = self.fails_on_base(&snapshot).await?;
        }
        if let Step::Rerun { runs, checks } = next_step(&snapshot, self.queue) {
            if self.run_again(&lock, &snapshot, &runs, &checks).await? {
                return Ok(Followed::Waiting(waiting(
                    PullWait::Gate { wait: Wait::JustRerun, checks },
                    Until::NextPoll,
                )));
            }
            snapshot.may_rerun = false;
        }
        let step = next_step(&snapshot, self.queue);
        let wait = PullWait::until(&step, &snapshot.head.reports);
        Ok(match step {
            Step::Wait(reason) => match end_of_wait_for_checks(reason, &snapshot, self.queue) {
                Some(end) => {
                    let now = self.tools.env.now();
                    memory.remember_checks(snapshot.issue.number, ci::results(&snapshot.head.reports), now);
                    // That end is on the forge's clock.
                    let left = end.duration_since(self.session.forge().pace().now());
                    Followed::Waiting(waiting(wait, Until::ChecksChange(now + left)))
                }
                None => Followed::Waiting(waiting(wait, Until::NextPoll)),
            },
            Step::Rerun { .. } => Followed::Waiting(waiting(wait, Until::NextPoll)),
            Step::Soon(Wait::JustPushed | Wait::JustReadied | Wait::UnheardWords, pause) => {
                Followed::Waiting(waiting(wait, soon(pause)))
            }
            Step::Soon(_, pause) => Followed::Hitch(waiting(wait, soon(pause))),
            Step::Ask(need) => self.ask_person(&lock, &snapshot, need).await?,
            Step::Prepare(preparation) => {
                match prepare(&self.session, self.queue, &lock, &snapshot, &preparation).await? {
                    Some(need) => self.ask_person(&lock, &snapshot, need).await?,
                    None => Followed::Hitch(waiting(wait, soon(A_MOMENT))),
                }
            }
            Step::Merge(_) => {
                let task = Task::Merge { issue: thread.key, pull: OpenPull::of(&snapshot) };
                match self.start(Some(&snapshot.issue), task) {
                    Ok(()) => Followed::JobStarted,
                    Err(_) => {
                        memory.remember_as_ready(snapshot.issue.number, OpenPull::of(&snapshot));
                        Followed::Waiting(waiting(wait, Until::MergeIsFree))
                    }
                }
            }
            Step::Claim(work) => {
                // That wait would last as long as the queue rests.
                let until = if snapshot.proof.is_for_base() { Until::NextPoll } else { Until::AgentIsFree };
                let for_agent = waiting(wait, until);
                self.start_claim(lock, *thread, half_made, &snapshot, work)
                    .await?
                    .unwrap_or(Followed::Waiting(for_agent))
            }
        })
    }

    /// Starts the job that claims the issue for `work`, or pauses the issue if its attempts are used up. Gives `None`
    /// if no agent is free.
    async fn start_claim(
        &self,
        lock: IssueLock,
        mut thread: Thread,
        half_made: Option<Nonce>,
        snapshot: &Snapshot,
        work: Work,
    ) -> Result<Option<Followed>> {
        let kind = if snapshot.proof.is_for_base() { JobKind::of(&work).for_base() } else { JobKind::of(&work) };
        if !self.may_start(kind) {
            return Ok(None);
        }
        let attempts = self.session.lookup(self.queue).attempts_used(&thread, half_made.as_ref()).await?;
        if attempts >= self.queue.max_attempts && work != Work::HandIn {
            self.session.courier(&Caller::Runner).pause_exhausted(&lock, self.queue, &mut thread, attempts).await?;
            let state = IssueState::paused(None, None, self.queue);
            return Ok(Some(Followed::Waiting(Waiting { state, until: Until::NextPoll })));
        }
        let pick = Box::new(Pick { lock, thread, attempts });
        let task = Task::Claim { pick, work, pull: Some(OpenPull::of(snapshot)), kind };
        Ok(self.start(Some(&snapshot.issue), task).ok().map(|()| Followed::JobStarted))
    }

    /// Writes the pull request's checks into the base's log, since a person may be the one who merges it.
    async fn note_checks(&self, snapshot: &Snapshot) -> Result<()> {
        // A merge of ours notes them itself.
        if !matches!(next_step(snapshot, self.queue), Step::Ask(_)) {
            return Ok(());
        }
        let (git, fetched) = self.fetched().await?;
        let mut log = git.base_log(fetched).await?;
        if log.add_checks(&PullChecks::of(&snapshot.head.reports), snapshot.issue.number) {
            // A later look makes up for a write that fails.
            let _ = git.write_base_log(&mut fetched.refs.clone(), &log, self.session.forge().pace().now()).await;
        }
        Ok(())
    }

    /// Whether one of the pull request's failed checks also fails on the base.
    async fn fails_on_base(&self, snapshot: &Snapshot) -> Result<bool> {
        let Ci::Failing(names) = ci::summary(&snapshot.head.reports) else { return Ok(false) };
        if self.queue.runner.proof.on_red_base == OnRedBase::Ignore {
            return Ok(false);
        }
        let names = names.iter().map(|name| red::plain_name(name)).collect();
        let checks = PullChecks { names, ..PullChecks::of(&snapshot.head.reports) };
        let (git, fetched) = self.fetched().await?;
        Ok(red::fails_any(&git.base_commits(self.session.lookup(self.queue), fetched, &checks).await?, &checks.names))
    }

    /// Has the failed jobs of `runs` run again, and says so on the pull request. Gives false if the forge refuses.
    async fn run_again(&self, lock: &IssueLock, snapshot: &Snapshot, runs: &[u64], checks: &[String]) -> Result<bool> {
        let outbox = self.session.outbox(&Caller::Runner);
        let why = Why::RunnerStep("it may have failed by chance");
        let mut has_begun = false;
        for &run in runs {
            has_begun |= !matches!(outbox.send(lock, Change::RerunFailedJobs(run), why).await?, Applied::Refused(_));
        }
        if has_begun {
            let marker = &Marker::Pipeline(Mark::rerun(snapshot.head.status.head.clone(), checks));
            let on = CommentTarget::Pull(snapshot.pull.number());
            outbox.send(lock, Change::Comment { on, text: &proof::wording::rerun(checks), marker }, why).await?;
        }
        Ok(has_begun)
    }

    /// The mirror, fetched the first time that this poll asks.
    async fn fetched(&self) -> Result<&(Git<'_>, Fetched)> {
        if let Some(fetched) = self.git.get() {
            return Ok(fetched);
        }
        let git = Git::open(self.tools.machine.workshop, self.tools.env, self.session.lookup(self.queue)).await?;
        let fetched = git.fetch().await?;
        Ok(self.git.get_or_init(|| (git, fetched)))
    }

    /// If the forge does not call the pull request mergeable, replaces its word by git's. Gitea never tells a conflict
    /// from a check in progress, and GitHub's word can be out of date.
    async fn ask_git_about_conflict(
        &self,
        issue: IssueNumber,
        status: &mut PullStatus,
        memory: &mut PollMemory,
    ) -> Result<()> {
        if status.mergeable == Mergeable::Yes {
            return Ok(());
        }
        let (git, fetched) = self.fetched().await?;
        let head = &status.head;
        let base = &fetched.base;
        let is_behind =
            fetched.refs.0.values().any(|commit| commit == head) && !git.mirror.contains(head, base).await?;
        // A forge that says that it is still checking disputes nothing.
        let may_be_dispute = status.mergeable != Mergeable::Unknown;
        let has_conflict = is_behind
            && (!git.mirror.merge(head, base).await?.conflicts.is_empty()
                || may_be_dispute
                    && memory.has_dispute_lasted(issue, [head.clone(), base.clone()], self.tools.env.now()));
        status.mergeable = if has_conflict { Mergeable::Conflicts } else { Mergeable::Unknown };
        Ok(())
    }

    /// Asks a person for `need` on the issue, unless that has been done, and waits for them.
    async fn ask_person(&self, lock: &IssueLock, snapshot: &Snapshot, need: Need) -> Result<Followed> {
        ask_once(&self.session, self.queue, lock, snapshot, &need).await?;
        // A check is most often run again soon after it has ended.
        let age = snapshot.now.duration_since(snapshot.pull.as_issue.updated_at.unwrap_or_default());
        let pause = if need.is_about_checks() { REREAD_INTERVAL.min(age / 10) } else { REREAD_INTERVAL };
        let wait = PullWait::until(&Step::Ask(need), &snapshot.head.reports);
        let state = IssueState::InReview { pull: snapshot.pull.number(), wait };
        Ok(Followed::Waiting(Waiting { state, until: Until::Later(self.tools.env.now() + pause) }))
    }
}

/// Makes a change that must come before the merge, such as marking a draft ready. If the forge forbids it, gives the
/// permission that a person must grant.
pub async fn prepare(
    session: &ForgeSession<'_>,
    queue: &Queue,
    lock: &IssueLock,
    snapshot: &Snapshot,
    preparation: &Preparation,
) -> Result<Option<Need>> {
    let merging = Merging {
        lookup: session.lookup(queue),
        outbox: session.outbox(&Caller::Runner),
        lock,
        why: Why::RunnerStep("prepare"),
    };
    match merging.prepare(&snapshot.pull, preparation, snapshot.period.start).await.tolerate(&[Code::Forbidden])? {
        None | Some(Applied::Refused(Refusal::ChangesWorkflows | Refusal::NotAllowed)) => {
            Ok(Some(Need::Grant(preparation.permission())))
        }
        // If the head has moved or there is a conflict, the next look sees which.
        Some(_) => Ok(None),
    }
}
