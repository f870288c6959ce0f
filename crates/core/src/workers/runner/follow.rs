//! Takes the next step for an issue whose pull request is open, or starts the job that does.

use jiff::SignedDuration;
use rules::change::{Applied, Refusal, Why};
use rules::gate::{Need, Preparation, Wait};
use rules::model::{Caller, Issue, IssueNumber, ListedPull, Mergeable, PullNumber, PullStatus};
use rules::runner::Work;
use rules::runner::follow::{Snapshot, Step, next_step};
use rules::runner::status::Waiting;
use rules::runner::stuck::Hitch;
use rules::settings::Queue;

use super::asking::ask_once;
use super::job::{Fetched, Git};
use super::observe::{Observed, observe};
use super::poll::Poll;
use super::state::{Look, OpenPull, Task, Until};
use super::stuck;
use crate::engine::merging::Merging;
use crate::engine::{ForgeSession, IssueLock, Pick};
use crate::error::{Code, Result, Tolerate};

/// Nearly all that a person can do shows in the lists. This is for the rest, such as a check that is run again.
const LOOK_ANYWAY: SignedDuration = SignedDuration::from_mins(10);
/// For a forge to work out whether two commits merge.
const LONGEST_CHECK: SignedDuration = SignedDuration::from_secs(60);
const A_MOMENT: SignedDuration = SignedDuration::from_secs(2);

pub const LEFT_TO_ANOTHER: &str = "another runner follows it";

/// What a pull request waits for.
struct Rest {
    reason: String,
    needs_person: bool,
    /// It should be over in a moment, and nothing ends it if it is not.
    is_hitch: bool,
    /// `None` for the next poll.
    until: Option<Until>,
}

impl Rest {
    fn new(reason: impl ToString, until: Option<Until>) -> Option<Self> {
        Some(Self { reason: reason.to_string(), needs_person: false, is_hitch: false, until })
    }

    fn hitch(reason: &str, until: Option<Until>) -> Option<Self> {
        Some(Self { reason: reason.into(), needs_person: false, is_hitch: true, until })
    }
}

impl Poll<'_> {
    pub async fn follow(&self, issue: &Issue, pull: &ListedPull) -> Result<Option<Waiting>> {
        let (now, poll) = (self.env.now(), self.queue.runner.poll);
        if !self.runner.state.borrow_mut().of(self.queue).following.takes_look(issue.number, now, poll) {
            return Ok(Some(self.waiting(issue, Some(pull), false, LEFT_TO_ANOTHER)));
        }
        let version = format!("{:?} {} {:?} {pull:?}", issue.updated_at, issue.comment_count, issue.labels);
        if let Some(look) = self.last_look(issue.number, &version) {
            return Ok(Some(look.waiting));
        }
        // A second change within the same second would not show in the lists.
        let is_settled = issue.updated_at.max(Some(pull.updated_at)) < Some(self.session.forge().pace().now());
        let Some(lock) = IssueLock::try_take(self.env, &self.queue.repo.issue(issue.number))? else { return Ok(None) };
        let rest = self.take_step(lock, pull.number).await?;
        match &rest {
            Some(Rest { reason, is_hitch: true, .. }) => {
                stuck::note_hitch(&self.session, self.queue, issue.number, Some(pull.number), Hitch::Other(reason))
                    .await;
            }
            None | Some(Rest { until: Some(Until::AgentIsFree | Until::MergeIsFree), .. }) => {}
            Some(_) => stuck::note_progress(self.env, &self.queue.repo.issue(issue.number))?,
        }

        let mut state = self.runner.state.borrow_mut();
        let known = state.of(self.queue);
        known.looks.remove(&issue.number);
        let is_about_to_move = |rest: &Rest| !matches!(rest.until, None | Some(Until::Later(_)));
        if rest.as_ref().is_none_or(is_about_to_move) {
            known.following.adopt(issue.number);
        }
        let Some(Rest { reason, needs_person, until, .. }) = rest else { return Ok(None) };
        let waiting = self.waiting(issue, Some(pull), needs_person, &reason);
        match until {
            Some(Until::Soon(time)) => known.look_again_by(time),
            Some(Until::MergeIsFree) => known.look_again_by(known.next_merge_at.max(self.env.now() + A_MOMENT)),
            _ => {}
        }
        if let Some(until) = until.filter(|_| is_settled) {
            known.looks.insert(issue.number, Look { version, until, waiting: waiting.clone() });
        }
        Ok(Some(waiting))
    }

    /// If it still holds.
    fn last_look(&self, issue: IssueNumber, version: &str) -> Option<Look> {
        let (mut state, now) = (self.runner.state.borrow_mut(), self.env.now());
        let look = state.of(self.queue).looks.get(&issue).filter(|look| look.version == version)?.clone();
        let holds = match look.until {
            Until::Soon(time) | Until::Later(time) => now < time,
            Until::AgentIsFree => !state.may_start_agent(self.queue, now),
            Until::MergeIsFree => !state.may_merge(self.queue, now),
        };
        let known = state.of(self.queue);
        match look.until {
            Until::Soon(time) if holds => known.look_again_by(time),
            Until::MergeIsFree if now < known.next_merge_at => known.look_again_by(known.next_merge_at),
            _ => {}
        }
        if holds { Some(look) } else { None }
    }

    /// `None` if a job has the issue now.
    async fn take_step(&self, lock: IssueLock, pull: PullNumber) -> Result<Option<Rest>> {
        let (mut thread, mut snapshot, half_made) = match observe(&self.session, self.queue, &lock, pull).await? {
            Observed::Skipped(skip) => return Ok(Rest::new(skip, None)),
            Observed::Free { thread, snapshot, half_made } => (thread, snapshot, half_made),
        };
        let soon = |pause| Some(Until::Soon(self.env.now() + pause));
        if !snapshot.pull.is_open() {
            return Ok(Rest::hitch("its pull request has just ended", soon(A_MOMENT)));
        }
        self.look_for_conflict(snapshot.issue.number, &mut snapshot.head.status).await?;
        if !matches!(next_step(&snapshot, self.queue), Step::Wait(_) | Step::Soon(..)) {
            let (git, fetched) = self.fetched().await?;
            if !git.add_branch_to(&mut snapshot, fetched, self.queue).await? {
                return Ok(Rest::hitch(Wait::Changed.reason(), soon(A_MOMENT)));
            }
        }
        let pull = OpenPull::of(&snapshot);
        let issue = Some((snapshot.issue.number, snapshot.issue.title.as_str()));
        match next_step(&snapshot, self.queue) {
            Step::Wait(Wait::NoChecks) => {
                Ok(Rest::new("there are no checks; with no CI, set require_ci to false", None))
            }
            Step::Wait(wait) => Ok(Rest::new(wait.reason(), None)),
            Step::Soon(wait @ (Wait::JustPushed | Wait::JustReadied), pause) => {
                Ok(Rest::new(wait.reason(), soon(pause)))
            }
            Step::Soon(wait, pause) => Ok(Rest::hitch(wait.reason(), soon(pause))),
            Step::Ask(need) => self.wait_for_person(&lock, &snapshot, &need).await,
            Step::Prepare(preparation) => {
                match prepare(&self.session, self.queue, &lock, &snapshot, &preparation).await? {
                    Some(need) => self.wait_for_person(&lock, &snapshot, &need).await,
                    None => Ok(Rest::hitch(preparation.reason(), soon(A_MOMENT))),
                }
            }
            Step::Merge(_) if !self.runner.state.borrow_mut().may_merge(self.queue, self.env.now()) => {
                Ok(Rest::new("it waits for its turn to merge", Some(Until::MergeIsFree)))
            }
            Step::Merge(_) => {
                self.runner.start(self.env, self.queue, issue, Task::Merge { pull });
                Ok(None)
            }
            Step::Claim(work) if work.task().is_some() && !self.may_start_agent() => {
                Ok(Rest::new("it waits for an agent", Some(Until::AgentIsFree)))
            }
            Step::Claim(work) => {
                let attempts = self.session.lookup(self.queue).attempts_used(&thread, half_made.as_ref()).await?;
                if attempts >= self.queue.max_attempts && work != Work::HandIn {
                    self.session
                        .courier(&Caller::Runner)
                        .pause_exhausted(&lock, self.queue, &mut thread, attempts)
                        .await?;
                    return Ok(Rest::new("it has no attempts left", None));
                }
                let pick = Box::new(Pick { lock, thread: *thread, attempts });
                self.runner.start(self.env, self.queue, issue, Task::Claim { pick, work, pull: Some(pull) });
                Ok(None)
            }
        }
    }

    fn may_start_agent(&self) -> bool {
        self.runner.state.borrow_mut().may_start_agent(self.queue, self.env.now())
    }

    async fn fetched(&self) -> Result<&(Git<'_>, Fetched)> {
        if let Some(fetched) = self.git.get() {
            return Ok(fetched);
        }
        let git = Git::open(self.runner, self.session.lookup(self.queue)).await?;
        let fetched = git.fetch().await?;
        Ok(self.git.get_or_init(|| (git, fetched)))
    }

    /// One forge never tells a conflict from a check in progress, and the other's word can be out of date.
    async fn look_for_conflict(&self, issue: IssueNumber, status: &mut PullStatus) -> Result<()> {
        if status.mergeable == Mergeable::Yes {
            return Ok(());
        }
        let (git, fetched) = self.fetched().await?;
        let (head, base) = (&status.head, &fetched.base);
        let is_behind =
            fetched.refs.0.values().any(|commit| commit == head) && !git.mirror.contains(head, base).await?;
        // A forge that says that it is still checking disputes nothing.
        let may_be_dispute = status.mergeable != Mergeable::Unknown;
        let has_conflict = is_behind
            && (!git.mirror.merge(head, base).await?.conflicts.is_empty()
                || may_be_dispute && self.has_dispute_lasted(issue, format!("{head} {base}")));
        status.mergeable = if has_conflict { Mergeable::Conflicts } else { Mergeable::Unknown };
        Ok(())
    }

    /// A forge can see a conflict where git sees none, as after a rename. Merging the base in settles it.
    fn has_dispute_lasted(&self, issue: IssueNumber, commits: String) -> bool {
        let (mut state, now) = (self.runner.state.borrow_mut(), self.env.now());
        let (known, since) = state.of(self.queue).disputed_merges.entry(issue).or_default();
        if *known != commits {
            (*known, *since) = (commits, now);
        }
        now >= *since + LONGEST_CHECK
    }

    async fn wait_for_person(&self, lock: &IssueLock, snapshot: &Snapshot, need: &Need) -> Result<Option<Rest>> {
        ask_once(&self.session, lock, snapshot, need).await?;
        // A check is most often run again soon after it has ended.
        let age = snapshot.now.duration_since(snapshot.pull.as_issue.updated_at.unwrap_or_default());
        let pause = if need.is_about_checks() { LOOK_ANYWAY.min(age / 10) } else { LOOK_ANYWAY };
        let until = Some(Until::Later(self.env.now() + pause));
        Ok(Some(Rest { reason: need.text().problem.into(), needs_person: true, is_hitch: false, until }))
    }
}

/// Gives what a person must grant, if the forge forbids it.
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
