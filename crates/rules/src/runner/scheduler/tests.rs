use super::*;
use crate::budget::{Budget, Limit};
use crate::day::Day;
use crate::lease::bills::Part;
use crate::runner::outcome::InReview;
use crate::samples::{PR, Row, at, changed, issue, json, settings};

/// A scheduler with a clock. `docs` and `default` are queues of one repository, and `site` is another's.
struct Runner {
    scheduler: Scheduler,
    queues: Vec<Queue>,
    now: Timestamp,
}

const DEFAULT: &str = "default";
const DOCS: &str = "docs";
const SITE: &str = "site";

fn fault(cause: Cause) -> Fault {
    Fault { cause, reason: "it broke".into() }
}

fn tokens(count: i64) -> Bill {
    Bill::unpriced(Tokens { input: count, output: 0 })
}

fn day(used: i64) -> DayReading {
    let parts = vec![Part { at: at(0), bill: tokens(used) }];
    DayReading::Read(Day::judge(parts, Budget { tokens: Some(100), cost: None }, false, at(0)))
}

fn in_review() -> Outcome {
    Outcome::InReview(InReview { pull: PR, summary: String::new() })
}

fn faulted(cause: Cause) -> Outcome {
    Outcome::Halted(Halt::Fault(fault(cause)))
}

impl Runner {
    fn unprobed(mode: RunMode) -> Self {
        let queues = json!({"docs": {"queue_label": "docs"}, "site": {"repo": "acme/site"}});
        let raw = json!({
            "worker": "runner", "queue_label": "agent", "max_agents": 2, "max_open_prs": 3, "poll_seconds": 30,
            "queues": queues,
        });
        let mut runner = Self { scheduler: Scheduler::new(mode, at(0)), queues: settings(raw).queues, now: at(0) };
        runner.load_settings();
        runner
    }

    /// Each queue has passed its probe, and has been polled since.
    fn ready(mode: RunMode) -> Self {
        let mut runner = Self::unprobed(mode);
        for name in [DEFAULT, DOCS, SITE] {
            runner.probe(name, ProbeEnd::Passed);
        }
        runner.poll_all();
        runner
    }

    fn load_settings(&mut self) {
        self.scheduler.set_queues(&self.queues.iter().collect::<Vec<_>>(), |_| Vec::new(), self.now);
    }

    fn queue(&self, name: &str) -> Queue {
        self.queues.iter().find(|queue| queue.name == name).unwrap().clone()
    }

    fn after(&mut self, seconds: i64) -> &mut Self {
        self.now += SignedDuration::from_secs(seconds);
        self
    }

    /// Runs each poll that is due, and gives the names in order.
    fn poll_all(&mut self) -> Vec<String> {
        let mut polled = Vec::new();
        while let Some(name) = self.scheduler.begin_poll(self.now) {
            self.scheduler.poll_ended(&self.queue(&name), None, self.now);
            polled.push(name);
        }
        polled
    }

    fn start(&mut self, kind: JobKind, name: &str, number: u32) -> JobId {
        let issue = Issue { number: IssueNumber(number), ..issue() };
        self.scheduler.start(kind, &self.queue(name), Some(&issue), self.now).unwrap()
    }

    fn start_chore(&mut self, name: &str) -> JobId {
        let queue = self.queue(name);
        let kind = self.scheduler.chore_due(&queue, self.now).unwrap();
        self.scheduler.start(kind, &queue, None, self.now).unwrap()
    }

    fn end(&mut self, job: JobId, end: JobEnd) -> &mut Self {
        self.scheduler.job_ended(job, end, self.now);
        self
    }

    fn probe(&mut self, name: &str, end: ProbeEnd) -> &mut Self {
        let job = self.start_chore(name);
        self.end(job, JobEnd::Probe(end))
    }

    fn rest(&mut self, cause: Cause) -> &mut Self {
        self.scheduler.rest(&self.queue(DEFAULT), fault(cause), self.now);
        self
    }

    fn read_day(&mut self, reading: DayReading) -> &mut Self {
        self.scheduler.day_read(&self.queue(DEFAULT), reading, self.now, self.now);
        self
    }

    /// The writer works on an issue of the default queue, from start to end.
    fn work(&mut self, number: u32, outcome: Outcome) -> (Outcome, Novelty) {
        let job = self.start(JobKind::Round, DEFAULT, number);
        let end = WorkEnd { outcome, agent: Some(self.queue(DEFAULT).runner.writer), resets_at: None, unsaved: None };
        let judged = self.scheduler.work_ended(job, end, self.now);
        self.end(job, JobEnd::Claim(ClaimEnd::Left));
        judged
    }

    fn merge(&mut self, end: MergeEnd) -> &mut Self {
        let job = self.start(JobKind::Merge, DEFAULT, 1);
        self.end(job, JobEnd::Merge(end))
    }

    fn may_start(&self, kind: JobKind) -> Result<(), Obstacle> {
        self.scheduler.may_start(kind, &self.queue(DEFAULT), self.now)
    }

    fn rests(&self) -> Vec<Cause> {
        self.scheduler.status(self.now).rests.iter().map(|resting| resting.rest.fault.cause).collect()
    }

    /// For how many seconds issue 1 is left alone.
    fn back_off(&self) -> i64 {
        let is_over = |second: &i64| {
            let time = self.now + SignedDuration::from_secs(*second);
            self.scheduler.issues_not_to_pick(&self.queue(DEFAULT), time).is_empty()
        };
        (0..).find(is_over).unwrap()
    }
}

fn ready() -> Runner {
    Runner::ready(RunMode::Continuous)
}

#[test]
fn who_may_start_an_agent() {
    let resting = |cause| Err(Obstacle::Resting(fault(cause)));
    let rows: &[Row<Runner, Result<(), Obstacle>>] = &[
        ("ready", |_| {}, Ok(())),
        ("before the probe", |r| *r = Runner::unprobed(RunMode::Once), Err(Obstacle::NotProbed)),
        ("one agent at work", |r| _ = r.start(JobKind::Round, DEFAULT, 1), Ok(())),
        (
            "other queues have the agents",
            |r| _ = [r.start(JobKind::Round, DOCS, 1), r.start(JobKind::NewIssue, SITE, 1)],
            Err(Obstacle::AgentsBusy { limit: 2 }),
        ),
        (
            "a merge and a handoff take no agent",
            |r| _ = [r.start(JobKind::Merge, DEFAULT, 1), r.start(JobKind::Handoff, DEFAULT, 2)],
            Ok(()),
        ),
        (
            "the last pull request is being written",
            |r| {
                r.scheduler.pulls_counted(&r.queue(DEFAULT), 2, r.now);
                r.start(JobKind::NewIssue, DEFAULT, 1);
            },
            Err(Obstacle::OpenPulls { limit: 3 }),
        ),
        ("a provider's fault", |r| _ = r.rest(Cause::Agent).after(14), resting(Cause::Agent)),
        ("its trial", |r| _ = r.rest(Cause::Agent).after(15), Ok(())),
        (
            "only one trial",
            |r| _ = r.rest(Cause::Agent).after(15).start(JobKind::Round, DEFAULT, 1),
            resting(Cause::Agent),
        ),
        ("a broken base gets no trial", |r| _ = r.rest(Cause::Base).after(9000), resting(Cause::Base)),
        ("the day cannot be read", |r| _ = r.read_day(DayReading::Failed), Err(Obstacle::DayUnknown)),
        ("the day has room", |r| _ = r.read_day(day(99)), Ok(())),
        (
            "another queue of the repository uses the rest",
            |r| {
                let job = r.read_day(day(99)).start(JobKind::Round, DOCS, 1);
                r.scheduler.job_progressed(job, Progress::Spent(tokens(1)), r.now);
            },
            Err(Obstacle::DailyBudget(Limit::Tokens(100))),
        ),
        (
            "another repository has its own day",
            |r| {
                let job = r.read_day(day(99)).start(JobKind::Round, SITE, 1);
                r.scheduler.job_progressed(job, Progress::Spent(tokens(1)), r.now);
            },
            Ok(()),
        ),
        (
            "a slow read of the day ends after a later one",
            |r| {
                r.after(5).read_day(day(0));
                r.scheduler.day_read(&r.queue(DEFAULT), day(100), at(0), r.now);
            },
            Ok(()),
        ),
    ];
    for (name, change, expected) in rows {
        assert_eq!(changed(ready(), change).may_start(JobKind::NewIssue), *expected, "{name}");
    }
}

#[test]
fn a_full_queue_still_fixes_its_pull_requests_and_says_why_nothing_new_starts() {
    let mut runner = ready();
    let queue = runner.queue(DEFAULT);
    runner.scheduler.pulls_counted(&queue, 3, at(0));
    assert_eq!(runner.may_start(JobKind::Round), Ok(()));
    assert_eq!(runner.scheduler.status(at(0)).holdups, []);

    runner.scheduler.set_waiting(&queue, Vec::new(), 1, at(0));
    assert_eq!(runner.scheduler.status(at(0)).holdups, [Holdup::new(&queue, &Obstacle::OpenPulls { limit: 3 })]);
}

#[test]
fn a_queue_that_is_added_later_does_not_make_the_runner_look_stuck() {
    let mut runner = ready();
    runner.after(3600);
    runner.scheduler.set_queues(&[], |_| Vec::new(), runner.now);
    runner.load_settings();
    assert!(!runner.scheduler.status(runner.now).is_stuck(runner.now));
}

#[test]
fn a_single_run_reads_broken_settings_again_after_its_last_job() {
    let mut runner = Runner::ready(RunMode::Once);
    let job = runner.start_chore(DEFAULT);
    runner.scheduler.settings_failed("they are half written".into(), runner.now);
    runner.end(job, JobEnd::Sweep { end: SweepEnd::Done, broken_base: None });
    assert!(!runner.scheduler.is_finished());
    runner.scheduler.settings_failed("they still are".into(), runner.now);
    assert!(runner.scheduler.is_finished());
}

#[test]
fn who_may_merge() {
    let rows: &[Row<Runner, Result<(), Obstacle>>] = &[
        ("ready", |_| {}, Ok(())),
        ("a merge in the same repository", |r| _ = r.start(JobKind::Merge, DOCS, 2), Err(Obstacle::OtherMerge)),
        ("a merge in another", |r| _ = r.start(JobKind::Merge, SITE, 2), Ok(())),
        ("another runner has the lock", |r| _ = r.merge(MergeEnd::LockTaken).after(9), Err(Obstacle::OtherMerge)),
        ("it had the lock", |r| _ = r.merge(MergeEnd::LockTaken).after(10), Ok(())),
        ("a full disk", |r| _ = r.rest(Cause::Machine), Err(Obstacle::Resting(fault(Cause::Machine)))),
        ("a broken base", |r| _ = r.rest(Cause::Base), Ok(())),
        ("no budget left", |r| _ = r.read_day(day(100)), Ok(())),
    ];
    for (name, change, expected) in rows {
        assert_eq!(changed(ready(), change).may_start(JobKind::Merge), *expected, "{name}");
    }
}

#[test]
fn a_probe_waits_only_for_a_chore_in_its_own_repository() {
    for (other, expected) in [(DOCS, Err(Obstacle::OtherChore)), (SITE, Ok(()))] {
        let mut runner = Runner::unprobed(RunMode::Continuous);
        runner.start_chore(other);
        assert_eq!(runner.may_start(JobKind::Probe(ProbePlan::default())), expected, "{other}");
    }
}

#[test]
fn when_to_probe_and_to_sweep() {
    fn sweep(runner: &mut Runner, end: SweepEnd) -> &mut Runner {
        let job = runner.start_chore(DEFAULT);
        runner.end(job, JobEnd::Sweep { end, broken_base: None })
    }
    fn change_settings(runner: &mut Runner) {
        runner.queues.iter_mut().for_each(|queue| queue.runner.verify_command = "make".into());
        runner.load_settings();
    }
    let probe = |checks_machine, checks_base| Some(JobKind::Probe(ProbePlan { checks_machine, checks_base }));
    let rows: &[Row<Runner, Option<JobKind>>] = &[
        ("at the start", |r| *r = Runner::unprobed(RunMode::Once), probe(false, false)),
        ("after the probe", |_| {}, Some(JobKind::Sweep)),
        ("after the sweep", |r| _ = sweep(r, SweepEnd::Done).after(599), None),
        ("ten minutes later", |r| _ = sweep(r, SweepEnd::Done).after(600), Some(JobKind::Watch)),
        ("a sweep has just failed", |r| _ = sweep(r, SweepEnd::Unfinished).after(59), None),
        ("a minute later", |r| _ = sweep(r, SweepEnd::Unfinished).after(60), Some(JobKind::Sweep)),
        ("new settings", change_settings, probe(false, false)),
        (
            "new settings during the probe",
            |r| {
                *r = Runner::unprobed(RunMode::Once);
                let job = r.start_chore(DEFAULT);
                change_settings(r);
                r.end(job, JobEnd::Probe(ProbeEnd::Passed));
            },
            probe(false, false),
        ),
        ("during a rest", |r| _ = sweep(r, SweepEnd::Done).rest(Cause::Machine).after(14), None),
        ("after it", |r| _ = r.rest(Cause::Machine).after(15), probe(true, false)),
        ("after a broken base", |r| _ = r.rest(Cause::Base).after(15), probe(false, true)),
        ("a provider's fault needs none", |r| _ = sweep(r, SweepEnd::Done).rest(Cause::Agent).after(15), None),
    ];
    for (name, change, expected) in rows {
        let runner = changed(ready(), change);
        assert_eq!(runner.scheduler.chore_due(&runner.queue(DEFAULT), runner.now), *expected, "{name}");
    }
}

#[test]
fn what_ends_a_rest() {
    let rows: &[Row<Runner, &[Cause]>] = &[
        ("a probe passes", |r| _ = r.rest(Cause::Machine).after(15).probe(DEFAULT, ProbeEnd::Passed), &[]),
        (
            "it is stopped",
            |r| _ = r.rest(Cause::Machine).after(15).probe(DEFAULT, ProbeEnd::Stopped),
            &[Cause::Machine],
        ),
        (
            "it gets as far as the base",
            |r| {
                _ = r
                    .rest(Cause::Machine)
                    .rest(Cause::Base)
                    .after(15)
                    .probe(DEFAULT, ProbeEnd::Failed(fault(Cause::Base)))
            },
            &[Cause::Base],
        ),
        (
            "a fault comes during the probe",
            |r| {
                let job = r.rest(Cause::Base).after(15).start_chore(DEFAULT);
                r.rest(Cause::Machine).end(job, JobEnd::Probe(ProbeEnd::Passed));
            },
            &[Cause::Machine],
        ),
        ("the trial works", |r| _ = r.rest(Cause::Agent).after(15).work(1, in_review()), &[]),
        (
            "it fails by itself",
            |r| _ = r.rest(Cause::Agent).after(15).work(1, Outcome::Halted(Halt::Failed("".into()))),
            &[],
        ),
        (
            "it is interrupted",
            |r| _ = r.rest(Cause::Agent).after(15).work(1, Outcome::Halted(Halt::Interrupted("".into()))),
            &[Cause::Agent],
        ),
        (
            "the writer works, and the reviewer had failed",
            |r| {
                let job = r.start(JobKind::Round, DEFAULT, 2);
                let reviewer = changed(r.queue(DEFAULT).runner.writer, |agent| agent.model = "other".into());
                let end =
                    WorkEnd { outcome: faulted(Cause::Agent), agent: Some(reviewer), resets_at: None, unsaved: None };
                r.scheduler.work_ended(job, end, r.now);
                r.end(job, JobEnd::Claim(ClaimEnd::Left)).after(15).work(1, in_review());
            },
            &[Cause::Agent],
        ),
        ("the day is used up", |r| _ = r.read_day(day(100)), &[Cause::Day]),
        ("and cannot be read", |r| _ = r.read_day(day(100)).read_day(DayReading::Failed), &[Cause::Day]),
        ("and has room again", |r| _ = r.read_day(day(100)).read_day(day(0)), &[]),
    ];
    for (name, change, expected) in rows {
        assert_eq!(changed(ready(), change).rests(), *expected, "{name}");
    }
}

#[test]
fn a_rest_is_reported_when_it_begins_and_when_it_ends() {
    let mut runner = ready();
    runner.rest(Cause::Agent).after(15).rest(Cause::Agent).after(30).work(1, in_review());
    let mut effects: Vec<_> = runner.scheduler.take_effects().into_iter().map(|(_, effect)| effect).collect();
    assert_eq!(effects.pop(), Some(Effect::SaveRests(Vec::new())));
    effects.retain(|effect| !matches!(effect, Effect::SaveRests(_)));
    assert_eq!(effects, [Effect::RestBegan(fault(Cause::Agent)), Effect::RestEnded(Cause::Agent)]);
}

#[test]
fn the_loser_of_a_race_for_a_new_issue_makes_way_for_the_other_losers() {
    fn lose(runner: &mut Runner, kind: JobKind) -> &mut Runner {
        let job = runner.start(kind, DEFAULT, 1);
        runner.end(job, JobEnd::Claim(ClaimEnd::LostRace { rivals_ahead: 2 })).after(1)
    }
    fn lose_new(runner: &mut Runner) -> &mut Runner {
        lose(runner, JobKind::NewIssue)
    }
    fn win(runner: &mut Runner) -> &mut Runner {
        let job = runner.start(JobKind::NewIssue, DEFAULT, 2);
        runner.scheduler.job_progressed(job, Progress::Claimed, runner.now);
        runner
    }
    fn make_way(runner: &mut Runner) -> usize {
        runner.scheduler.make_way(&runner.queue(DEFAULT), || 12)
    }
    let rows: &[Row<Runner, usize>] = &[
        ("no loss", |_| {}, 0),
        ("a loss", |r| _ = lose_new(r), 4),
        ("it has made way already", |r| _ = make_way(lose_new(r)), 0),
        ("a second loss", |r| _ = lose_new(lose_new(r)), 12),
        ("a win in between", |r| _ = lose_new(win(lose_new(r))), 4),
        ("a race for a fix of the base", |r| _ = lose(r, JobKind::BaseFix), 0),
    ];
    for (name, change, expected) in rows {
        assert_eq!(make_way(&mut changed(ready(), change)), *expected, "{name}");
    }
}

#[test]
fn how_long_an_issue_backs_off() {
    fn claim(runner: &mut Runner, end: ClaimEnd) {
        let job = runner.start(JobKind::NewIssue, DEFAULT, 1);
        runner.end(job, JobEnd::Claim(end));
    }
    fn interrupt(runner: &mut Runner) -> &mut Runner {
        runner.work(1, Outcome::Halted(Halt::Interrupted("502".into())));
        runner
    }
    let rows: &[Row<Runner, i64>] = &[
        ("work that is done", |r| _ = r.work(1, in_review()), 0),
        ("a lost race", |r| claim(r, ClaimEnd::LostRace { rivals_ahead: 1 }), 1),
        ("a claim that fails", |r| claim(r, ClaimEnd::Failed(Halt::Interrupted("502".into()))), 15),
        ("an outage", |r| _ = interrupt(r), 15),
        ("a second one", |r| _ = interrupt(interrupt(r)), 30),
        ("one after a success", |r| _ = (interrupt(r).work(1, in_review()), interrupt(r)), 15),
        ("a provider's fault", |r| _ = r.work(1, faulted(Cause::Agent)), 60),
        ("a broken base is not the issue's fault", |r| _ = r.work(1, faulted(Cause::Base)), 0),
        ("the base moved", |r| _ = r.merge(MergeEnd::BaseMoved), 1),
        ("a merge with no answer", |r| _ = r.merge(MergeEnd::Unknown("timeout".into())), 15),
        ("another runner's merge", |r| _ = r.merge(MergeEnd::LockTaken), 0),
    ];
    for (name, change, expected) in rows {
        assert_eq!(changed(ready(), change).back_off(), *expected, "{name}");
    }
}

#[test]
fn a_fault_is_reported_once_and_becomes_an_attempt_if_only_one_issue_meets_it() {
    let mut runner = ready();
    for novelty in [Novelty::New, Novelty::Repeat, Novelty::Repeat] {
        assert_eq!(runner.work(1, faulted(Cause::Agent)), (faulted(Cause::Agent), novelty));
        runner.after(15).work(2, in_review());
    }
    assert_eq!(runner.work(1, faulted(Cause::Agent)).0, Outcome::Halted(Halt::Failed("it broke".into())));
    assert_eq!(runner.scheduler.tally().failed_attempts, 1);
}

#[test]
fn which_queues_are_polled() {
    fn poll_again(runner: &mut Runner, until: Until) -> &mut Runner {
        let name = runner.after(30).scheduler.begin_poll(at(30)).unwrap();
        runner.scheduler.pull_waits(&runner.queue(&name), IssueNumber(1), until, at(30));
        runner.scheduler.poll_ended(&runner.queue(&name), None, at(30));
        runner.poll_all();
        runner
    }
    let rows: &[Row<Runner, &[&str]>] = &[
        ("too early", |r| _ = r.after(29), &[]),
        ("on time", |r| _ = r.after(30), &[DEFAULT, DOCS, SITE]),
        ("the clock was set back", |r| _ = r.after(-3600), &[DEFAULT, DOCS, SITE]),
        ("an agent is free, and the others are first", |r| _ = r.work(1, in_review()), &[DOCS, SITE, DEFAULT]),
        ("a wait is over", |r| _ = poll_again(r, Until::Soon(at(40))).after(10), &[DEFAULT]),
        ("a person may take long", |r| _ = poll_again(r, Until::Later(at(40))).after(10), &[]),
        ("one poll at a time", |r| _ = (r.after(30).scheduler.begin_poll(at(30)), r.after(4)), &[]),
        (
            "a slow one holds up only its repository",
            |r| _ = (r.after(30).scheduler.begin_poll(at(30)), r.after(5)),
            &[SITE],
        ),
    ];
    for (name, change, expected) in rows {
        assert_eq!(changed(ready(), change).poll_all(), *expected, "{name}");
    }
}

#[test]
fn when_a_single_run_is_finished() {
    fn poll_finds_wait(runner: &mut Runner, over_at: i64) {
        let name = runner.after(30).scheduler.begin_poll(at(30)).unwrap();
        runner.scheduler.pull_waits(&runner.queue(&name), IssueNumber(1), Until::Soon(at(over_at)), at(30));
        runner.scheduler.poll_ended(&runner.queue(&name), None, at(30));
    }
    let rows: &[Row<Runner, bool>] = &[
        ("nothing to do", |_| {}, true),
        ("without --once", |r| *r = ready(), false),
        ("before the first poll", |r| *r = Runner::unprobed(RunMode::Once), false),
        ("a job runs", |r| _ = r.start(JobKind::Merge, SITE, 1), false),
        ("a job has just ended", |r| _ = r.work(1, in_review()), false),
        ("and the polls have seen that", |r| _ = (r.work(1, in_review()), r.poll_all()), true),
        ("a short wait", |r| poll_finds_wait(r, 90), false),
        ("a longer one", |r| poll_finds_wait(r, 91), true),
        ("a rest", |r| _ = r.rest(Cause::Agent), true),
    ];
    for (name, change, expected) in rows {
        assert_eq!(changed(Runner::ready(RunMode::Once), change).scheduler.is_finished(), *expected, "{name}");
    }
}
