//! Takes the next step for an issue whose pull request is open, or starts the job that does.

use jiff::SignedDuration;
use rules::change::{Applied, Refusal, Why};
use rules::gate::{Need, Preparation, Wait};
use rules::issue_state::{IssueState, PullWait};
use rules::lease::discussion::Thread;
use rules::model::{Caller, Issue, IssueNumber, ListedPull, Mergeable, Nonce, PullNumber, PullStatus};
use rules::runner::Work;
use rules::runner::follow::{Snapshot, Step, next_step};
use rules::runner::poll_memory::{PollMemory, Waiting};
use rules::runner::scheduler::{JobKind, Until};
use rules::runner::stuck::Hitch;
use rules::settings::Queue;

use super::asking::ask_once;
use super::dispatch::{OpenPull, Task};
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
        {
            return Ok(Some(last.state.clone()));
        }
        // A second change within the same second would not show in the lists.
        let may_be_cached = issue.updated_at.max(Some(pull.updated_at)) < Some(self.session.forge().pace().now());
        let key = queue.repo.issue(issue.number);
        let Some(lock) = IssueLock::try_take(env, &key)? else { return Ok(None) };
        let followed = self.take_step(lock, pull.number, memory).await?;

        memory.forget_wait(issue.number);
        let waiting = match followed {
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

    /// Reads the pull request closely, asks the rules for its next step, and takes that.
    async fn take_step(&self, lock: IssueLock, pull: PullNumber, memory: &mut PollMemory) -> Result<Followed> {
        let (thread, mut snapshot, half_made) = match observe(&self.session, self.queue, &lock, pull).await? {
            Observed::NotOurs(state) => return Ok(Followed::Waiting(Waiting { state, until: Until::NextPoll })),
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
        }
        let step = next_step(&snapshot, self.queue);
        let wait = PullWait::until(&step, &snapshot.head.reports);
        Ok(match step {
            Step::Wait(_) => Followed::Waiting(waiting(wait, Until::NextPoll)),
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
                    Err(_) => Followed::Waiting(waiting(wait, Until::MergeIsFree)),
                }
            }
            Step::Claim(work) => {
                let for_agent = waiting(wait, Until::AgentIsFree);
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
        if !self.may_start(JobKind::of(&work)) {
            return Ok(None);
        }
        let attempts = self.session.lookup(self.queue).attempts_used(&thread, half_made.as_ref()).await?;
        if attempts >= self.queue.max_attempts && work != Work::HandIn {
            self.session.courier(&Caller::Runner).pause_exhausted(&lock, self.queue, &mut thread, attempts).await?;
            let state = IssueState::paused(None, None, self.queue);
            return Ok(Some(Followed::Waiting(Waiting { state, until: Until::NextPoll })));
        }
        let pick = Box::new(Pick { lock, thread, attempts });
        let task = Task::Claim { pick, work, pull: Some(OpenPull::of(snapshot)) };
        Ok(self.start(Some(&snapshot.issue), task).ok().map(|()| Followed::JobStarted))
    }

    /// The mirror, fetched the first time that this poll asks.
    async fn fetched(&self) -> Result<&(Git<'_>, Fetched)> {
        if let Some(fetched) = self.git.get() {
            return Ok(fetched);
        }
        let git = Git::open(self.tools.machine.workshop, self.session.lookup(self.queue)).await?;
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
        ask_once(&self.session, lock, snapshot, &need).await?;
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
