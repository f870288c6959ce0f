//! The next step for an issue whose pull request is open. All that it rests on is read from the forge, so any runner
//! can take it.

use jiff::{SignedDuration, Timestamp};

use super::history::Fitness;
use super::{FixReason, PauseReason, UpdateReason, Work};
use crate::conversation::hearing::{Finding, MOST_WORD_ROUNDS};
use crate::conversation::steering::Move;
use crate::conversation::{Conversation, EntryKind};
use crate::gate::{
    self, Act, FixCause, GateInput, GateOutcome, GatePolicy, Head, MergeCommand, MergePermit, Need, Preparation, Proof,
    Pull, Wait, Words, acts_in,
};
use crate::model::event::last_place;
use crate::model::{CommitSha, Event, EventKind, Fingerprints, Issue, Login, Mark, Opinion, Review, digest};
use crate::pick::unpausing::last_fresh_start;
use crate::settings::{HumanReviewer, Queue};

/// How long to wait for something that the forge sorts out by itself.
const A_MOMENT: SignedDuration = SignedDuration::from_secs(2);
/// How long checks get to start again after the title has changed.
const TITLE_CHECK_STARTS: SignedDuration = SignedDuration::from_mins(2);
/// How long the forge gets to show that failed jobs are running again.
const RERUN_SHOWS: SignedDuration = SignedDuration::from_secs(30);
/// The limit on rounds for conflicts. It is a separate one, since each merge can give every other pull request a
/// conflict, which is no fault of theirs.
pub(super) const MOST_CONFLICT_ROUNDS: usize = 10;
/// The limit on updates to a newer base, each of which costs a run of CI.
pub(super) const MOST_UPDATES: usize = 10;

/// An issue and its open pull request at one moment: all that [`next_step`] decides on.
pub struct Snapshot {
    /// The time of the read, on the forge's clock.
    pub now: Timestamp,
    pub me: Login,
    pub issue: Issue,
    pub period: Period,
    pub pull: Pull,
    pub head: Head,
    pub issue_lacks_approval: bool,
    pub conversation: Conversation,
    pub hearing: Hearing,
    /// What it says of the base is only known once git has been asked.
    pub proof: Proof,
    /// Whether one of its failed checks also fails on the base.
    pub fails_on_base: bool,
    /// False once the forge has refused to run failed jobs again.
    pub may_rerun: bool,
    /// Whether the issue's last claim ended in a `review` handoff of this pull request.
    pub is_handed_in: bool,
    /// What git shows of the branch, or `None` if git has not been asked. A view does without, but the runner acts on
    /// no such snapshot.
    pub branch: Option<Branch>,
}

/// How far agents have kept up with the conversation, and what it asks of the merge.
#[derive(Clone, Debug, Default)]
pub struct Hearing {
    /// What the pull request's agents have been given.
    pub heard: Fingerprints,
    /// How many rounds words have caused in this period.
    pub word_rounds: u32,
    pub findings: Vec<Finding>,
    /// A command that is not carried out yet.
    pub pending: Option<Move>,
    pub wait_since: Option<Timestamp>,
    pub merge_command: Option<MergeCommand>,
    /// A person has given the pull request its title, so that stays.
    pub has_persons_title: bool,
}

/// What git shows of the pull request's branch.
#[derive(Clone, Debug)]
pub struct Branch {
    /// The branch's tip according to git. The forge's own idea of the head can trail a push.
    pub tip: CommitSha,
    /// Whether the base has commits that the branch lacks.
    pub is_behind: bool,
    /// Whether an agent has begun a round, and its work is saved on the draft branch.
    pub has_draft: bool,
    pub fitness: Fitness,
    pub may_be_replaced: bool,
}

/// A digest of the failed checks' names, by which [`Mark::Answered`] records that an agent found no fix for them.
pub fn digest_of_checks(names: &[String]) -> String {
    digest(&names.iter().map(String::as_str).collect::<Vec<_>>())
}

/// The time since the issue was last given a fresh start, or reopened.
#[derive(Default)]
pub struct Period {
    pub start: Timestamp,
    /// Our marked comments on the issue in that time.
    pub acts: Vec<Act>,
}

impl Period {
    pub fn read(timeline: &[Event], me: &Login, queue: &Queue) -> Self {
        let fresh_start = last_fresh_start(timeline, queue).map(|start| start.place);
        match fresh_start.max(last_place(timeline, &EventKind::Reopened)) {
            Some(place) => Self { start: timeline[place].at, acts: acts_in(&timeline[place..], me) },
            None => Self { start: Timestamp::UNIX_EPOCH, acts: acts_in(timeline, me) },
        }
    }
}

/// What the runner should do next about an open pull request.
#[derive(Debug, PartialEq)]
pub enum Step {
    /// Wait for CI, or for a time to pass.
    Wait(Wait),
    /// Wait, but check again after this long, when there should be something to do.
    Soon(Wait, SignedDuration),
    Ask(Need),
    Claim(Work),
    Prepare(Preparation),
    /// Have the failed jobs of these workflow runs run again. `checks` are their names.
    Rerun {
        runs: Vec<u64>,
        checks: Vec<String>,
    },
    Merge(MergePermit),
}

/// Decides the next step for the pull request. Unless that is a claim anyway, a missing handoff comes first.
pub fn next_step(snapshot: &Snapshot, queue: &Queue) -> Step {
    let step = step_at(snapshot.now, snapshot, queue);
    match step {
        Step::Claim(_) | Step::Prepare(Preparation::LeaveMergeQueue) => step,
        _ if !snapshot.is_handed_in => Step::Claim(Work::HandIn),
        Step::Wait(wait @ (Wait::JustPushed | Wait::JustReadied)) => {
            let left = snapshot.input(snapshot.now).checks_appear_by().duration_since(snapshot.now).max(A_MOMENT);
            match step_at(snapshot.now + left, snapshot, queue) {
                Step::Wait(_) | Step::Ask(_) => step,
                _ => Step::Soon(wait, left),
            }
        }
        _ => step,
    }
}

/// For a wait that only the head's checks or the clock can end: the time at which the clock does.
pub fn end_of_wait_for_checks(wait: Wait, snapshot: &Snapshot, queue: &Queue) -> Option<Timestamp> {
    let input = snapshot.input(snapshot.now);
    match wait {
        Wait::JustPushed | Wait::JustReadied => Some(input.checks_appear_by()),
        Wait::UnfinishedChecks | Wait::CancelledCheck | Wait::SkippedChecks | Wait::NoChecks => {
            Some(input.ci_could_start_at() + queue.gate.timeout)
        }
        _ => None,
    }
}

/// The step that the gate and the runner's own rules give if the time is `now`.
fn step_at(now: Timestamp, snapshot: &Snapshot, queue: &Queue) -> Step {
    let input = snapshot.input(now);
    let outcome = gate::judge(&input, &GatePolicy::of(queue));
    // No push is possible while it is in a merge queue.
    match outcome {
        GateOutcome::Wait(wait @ Wait::InMergeQueue) => return Step::Wait(wait),
        GateOutcome::Prepare(Preparation::LeaveMergeQueue) => return Step::Prepare(Preparation::LeaveMergeQueue),
        _ => {}
    }
    let is_stopped = matches!(outcome, GateOutcome::Ask(Need::LiftHold)) || snapshot.issue_lacks_approval;
    let status = &snapshot.head.status;
    let named_base = Some(&queue.gate.base_branch).filter(|name| !name.is_empty());
    // Any work on it would bring the queue's base into the other branch.
    if !is_stopped && status.base_branch != *named_base.unwrap_or(&status.default_branch) {
        return Step::Ask(Need::WrongBase);
    }
    let branch = snapshot.branch.as_ref().filter(|_| !is_stopped);
    if branch.is_some_and(|branch| branch.tip != status.head) {
        return Step::Soon(Wait::Changed, A_MOMENT);
    }
    if let (Some(_), Some(broke), None) = (branch, &snapshot.proof.reverts, snapshot.proof.red_since) {
        return Step::Claim(Work::DropRevert(broke.pr));
    }
    // This cannot wait for the merge, which a person may make.
    if let Some(unfit) = branch.filter(|branch| branch.fitness == Fitness::Unfit) {
        return replace_history(unfit, &input);
    }
    if !is_stopped && let Some(step) = step_for_words(snapshot, &input, queue) {
        return step;
    }

    match outcome {
        GateOutcome::Fix(cause) => fix(cause, snapshot, branch, &input, queue),
        // A reviewer should not be called back to a pull request that is broken.
        GateOutcome::Ask(need @ (Need::AnswerChangeRequest(_) | Need::ResolveThread(_))) => {
            match gate::fix_cause(&input) {
                Some(cause) => fix(cause, snapshot, branch, &input, queue),
                None => Step::Ask(need),
            }
        }
        GateOutcome::Ask(need) => Step::Ask(need),
        GateOutcome::Wait(Wait::Evidence) => Step::Claim(Work::Prove(input.head_sha())),
        GateOutcome::Review { sha, .. } => Step::Claim(Work::Review(sha)),
        // The forge's own update would be a commit that the runner may not replace.
        GateOutcome::Prepare(Preparation::UpdateBranch { .. }) if branch.is_none_or(|branch| branch.is_behind) => {
            Step::Claim(Work::Update(UpdateReason::BranchRule))
        }
        GateOutcome::Prepare(Preparation::UpdateBranch { .. }) => Step::Soon(Wait::ForgeToAgree, A_MOMENT),
        GateOutcome::Prepare(preparation) => Step::Prepare(preparation),
        GateOutcome::Merge(permit) => {
            if let Some(unfit) = branch.filter(|branch| branch.fitness != Fitness::Fit) {
                return replace_history(unfit, &input);
            }
            let failure = Mark::FailsWithBase { sha: input.head_sha() };
            match input.acts_on_pull().rfind(|act| act.mark == failure) {
                Some(act) => fix_round(FixReason::FailsWithBase(act.body.clone()), &input, queue),
                None => Step::Merge(permit),
            }
        }
        // It has no changes left, and nothing of ours will give it any.
        GateOutcome::Wait(Wait::Changed) if now >= input.worked_at + queue.gate.timeout => {
            Step::Ask(Need::StuckMerge(input.head_sha()))
        }
        GateOutcome::Wait(wait @ (Wait::Changed | Wait::ForgeToAgree | Wait::BranchUpdate)) => {
            Step::Soon(wait, A_MOMENT)
        }
        GateOutcome::Wait(wait) => Step::Wait(wait),
    }
}

/// The step for what people and review bots have said, if an agent has not had it yet.
fn step_for_words(snapshot: &Snapshot, input: &GateInput<'_>, queue: &Queue) -> Option<Step> {
    let Snapshot { conversation, hearing, .. } = snapshot;
    let unheard = conversation.unheard(&hearing.heard);
    if hearing.pending.is_some() {
        return Some(Step::Soon(Wait::Changed, A_MOMENT));
    }
    // No agent works on a revert. What people say makes it wait for one of them.
    if snapshot.proof.reverts.is_some() {
        return None;
    }
    if unheard.is_empty() {
        let is_due = !hearing.findings.is_empty() && gate::fix_cause(input).is_none();
        return is_due.then(|| fix_round(FixReason::BotFindings(hearing.findings.clone()), input, queue));
    }
    Some(match (reason_to_hear_no_more(conversation, hearing.word_rounds), unheard.rest_of_burst(input.now)) {
        (Some(reason), _) => Step::Claim(Work::Pause(reason)),
        (None, Some(rest)) => Step::Soon(Wait::UnheardWords, rest),
        (None, None) => Step::Claim(Work::Fix(FixReason::Words)),
    })
}

/// Why new words get no further round, after `word_rounds` of them.
pub fn reason_to_hear_no_more(conversation: &Conversation, word_rounds: u32) -> Option<PauseReason> {
    if conversation.is_too_long() {
        Some(PauseReason::TooMuchSaid)
    } else {
        (word_rounds >= MOST_WORD_ROUNDS).then_some(PauseReason::TooManyRemarks)
    }
}

/// The step for a branch whose history is not fit to merge: replace it, ask a person if the runner may not, or pause if
/// the updates are used up.
fn replace_history(branch: &Branch, input: &GateInput<'_>) -> Step {
    match (branch.may_be_replaced, has_updates_left(input)) {
        (false, _) => Step::Ask(Need::BranchHistory(input.head_sha())),
        (true, true) => Step::Claim(Work::Update(UpdateReason::History)),
        (true, false) => Step::Claim(Work::Pause(PauseReason::TooManyUpdates)),
    }
}

fn has_updates_left(input: &GateInput<'_>) -> bool {
    input.acts_on_pull().filter(|act| matches!(act.mark, Mark::BaseMerged { .. })).count() < MOST_UPDATES
}

/// The step for a pull request that needs a fix. Failed checks may be the base's fault, or chance. So before an agent
/// is paid, it waits while the base fails too, a newer base is tried, and the jobs are run again. Each is done once for
/// one failure. Once an agent has found nothing to change, each newer base is tried.
fn fix(cause: FixCause, snapshot: &Snapshot, branch: Option<&Branch>, input: &GateInput<'_>, queue: &Queue) -> Step {
    let FixCause::Checks(names) = &cause else { return fix_round(cause.into(), input, queue) };
    let is_just_retitled = input.acts_on_pull().any(|act| match &act.mark {
        Mark::Answered { record, .. } => !record.title.is_empty() && input.now < act.at + TITLE_CHECK_STARTS,
        _ => false,
    });
    if is_just_retitled {
        return Step::Wait(Wait::JustRetitled);
    }
    if snapshot.fails_on_base && !snapshot.proof.is_for_base() {
        let is_overdue = input.now >= input.ci_could_start_at() + queue.gate.timeout;
        return if is_overdue { Step::Ask(Need::FailsOnBase(input.head_sha())) } else { Step::Wait(Wait::FailsOnBase) };
    }
    let same_change = heads_with_same_change(input);
    let rerun =
        input.acts_on_pull().rfind(|act| matches!(&act.mark, Mark::Rerun { sha, .. } if same_change.contains(sha)));
    let runs = gate::ci::runs_to_repeat(&input.head.reports);
    let checks = digest_of_checks(names);
    let has_found_nothing = input.acts_on_pull().any(|act| {
        matches!(&act.mark, Mark::Answered { sha, no_fix_for: Some(it), .. } if *it == checks && same_change.contains(sha))
    });
    let has_been_updated = same_change.len() > 1;
    let may_update = branch.is_some_and(|branch| branch.is_behind && !branch.has_draft) && has_updates_left(input);
    if may_update && (has_found_nothing || !has_been_updated) {
        Step::Claim(Work::Update(UpdateReason::FailedChecks))
    } else if has_found_nothing {
        Step::Ask(Need::FailingChecks(input.head_sha()))
    } else if rerun.is_none() && snapshot.may_rerun && !runs.is_empty() {
        Step::Rerun { runs, checks: names.clone() }
    } else if rerun.is_some_and(|act| input.now < act.at + RERUN_SHOWS) && !runs.is_empty() {
        Step::Wait(Wait::JustRerun)
    } else {
        fix_round(cause.into(), input, queue)
    }
}

/// The head, and the earlier heads from which only updates with no agent lead to it.
fn heads_with_same_change(input: &GateInput<'_>) -> Vec<CommitSha> {
    let mut heads = vec![input.head_sha()];
    for act in input.acts_on_pull().rev() {
        if let Mark::BaseMerged { from, to } = &act.mark
            && heads.contains(to)
        {
            heads.push(from.clone());
        }
    }
    heads
}

/// A fix round for `reason`, or a pause if the rounds are used up. Rounds that people asked for do not count, and those
/// for conflicts have their own limit.
fn fix_round(reason: FixReason, input: &GateInput<'_>, queue: &Queue) -> Step {
    let is_conflict = reason == FixReason::Conflict;
    let is_of_its_kind =
        |act: &&Act| matches!(act.mark, Mark::Answered { up_to: None, conflict, .. } if conflict == is_conflict);
    let (limit, when_used_up) = if is_conflict {
        (MOST_CONFLICT_ROUNDS, PauseReason::TooManyConflicts)
    } else {
        (queue.gate.max_fix_rounds as usize, PauseReason::FixRoundsUsedUp(reason.clone()))
    };
    let has_rounds_left = input.acts_on_pull().filter(is_of_its_kind).count() < limit;
    Step::Claim(if has_rounds_left { Work::Fix(reason) } else { Work::Pause(when_used_up) })
}

impl From<FixCause> for FixReason {
    fn from(cause: FixCause) -> Self {
        match cause {
            FixCause::Checks(names) => Self::Checks(names),
            FixCause::QueueChecks { commit, names } => Self::QueueChecks { commit, names },
            FixCause::Conflict => Self::Conflict,
            FixCause::Findings(comment) => Self::Findings(comment),
            FixCause::Unfinished => unreachable!("the runner tells the gate that its work is finished"),
        }
    }
}

impl Snapshot {
    /// How many rounds the pull request has had in all.
    pub fn rounds(&self) -> usize {
        self.pull.history.acts.iter().filter(|act| matches!(act.mark, Mark::Answered { .. })).count()
    }

    /// Whom to ask for a review. A forge lets nobody review their own, and Gitea drops the approval of one who is
    /// asked.
    pub fn reviewers_to_ask<'q>(&self, need: &Need, queue: &'q Queue) -> Vec<&'q HumanReviewer> {
        let status = &self.head.status;
        let approvals = || status.reviews.iter().filter(|it| it.opinion == Opinion::Approved);
        let is_done = |login: &Login| {
            let is_theirs = |it: &Review| it.author.as_ref().is_some_and(|author| author.login == *login);
            *login == self.me || approvals().any(|it| is_theirs(it) && it.commit.as_ref() == Some(&status.head))
        };
        let is_wanted = |reviewer: &&HumanReviewer| !matches!(reviewer, HumanReviewer::Person(login) if is_done(login));
        queue.runner.reviewers.iter().filter(|_| need.is_for_reviewer()).filter(is_wanted).collect()
    }

    fn input(&self, now: Timestamp) -> GateInput<'_> {
        let last_answer = self.pull.history.acts.iter().rfind(|act| matches!(act.mark, Mark::Answered { .. }));
        let Hearing { heard, findings, pending, wait_since, merge_command, .. } = &self.hearing;
        let has_new_words = !findings.is_empty() || !self.conversation.unheard(heard).is_empty();
        let is_revert = self.proof.reverts.is_some();
        GateInput {
            now,
            me: &self.me,
            issue: &self.issue,
            pull: &self.pull,
            head: &self.head,
            issue_lacks_approval: self.issue_lacks_approval,
            has_unread_links: false,
            period_start: self.period.start,
            acts_on_issue: &self.period.acts,
            worked_at: last_answer.map_or(self.pull.summary.created_at, |act| act.at),
            // Unfinished work never goes to a branch that has a pull request.
            is_work_finished: true,
            words: Words {
                are_unheard: pending.is_some() || has_new_words && !is_revert,
                wait_since: if is_revert { self.last_said_since_break() } else { *wait_since },
                merge_command: merge_command.clone(),
            },
            proof: self.proof.clone(),
        }
    }

    /// When a person last said something after the merge that this pull request reverts.
    fn last_said_since_break(&self) -> Option<Timestamp> {
        let merged_at = self.conversation.pull(self.proof.reverts.as_ref()?.pr).and_then(|pull| pull.closed_at);
        let said =
            self.conversation.entries.iter().filter(|entry| entry.must_be_heard() || entry.kind == EntryKind::Aside);
        said.map(|entry| entry.at).max().filter(|&at| Some(at) >= merged_at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    fn ready() -> Snapshot {
        let Gate { now, issue, pull, head, .. } = Gate::ready();
        let period = Period::default();
        Snapshot {
            now,
            me: me(),
            issue,
            period,
            pull,
            head,
            issue_lacks_approval: false,
            conversation: conversation(&[]),
            hearing: Hearing { heard: conversation(&[]).fingerprints(), ..Hearing::default() },
            proof: Proof::default(),
            fails_on_base: false,
            may_rerun: true,
            is_handed_in: true,
            branch: Some(Branch {
                tip: crate::samples::head(),
                is_behind: false,
                has_draft: false,
                fitness: Fitness::Fit,
                may_be_replaced: true,
            }),
        }
    }

    fn branch(snapshot: &mut Snapshot) -> &mut Branch {
        snapshot.branch.as_mut().unwrap()
    }

    fn record(snapshot: &mut Snapshot, mark: Mark) -> &mut Snapshot {
        snapshot.pull.history.acts.push(act(1, mark));
        snapshot
    }

    fn updated(snapshot: &mut Snapshot) -> &mut Snapshot {
        record(snapshot, Mark::BaseMerged { from: older(), to: head() })
    }

    /// Before the update that has made the head.
    fn found_nothing<'s>(snapshot: &'s mut Snapshot, check: &str) -> &'s mut Snapshot {
        let no_fix_for = Some(digest_of_checks(&[check.into()]));
        updated(record(
            snapshot,
            Mark::Answered { sha: older(), up_to: None, conflict: false, no_fix_for, record: RoundRecord::default() },
        ))
    }

    fn conflicted(snapshot: &mut Snapshot, earlier_rounds: usize) -> &mut Snapshot {
        for _ in 0..earlier_rounds {
            record(
                snapshot,
                Mark::Answered {
                    sha: older(),
                    up_to: None,
                    conflict: true,
                    no_fix_for: None,
                    record: RoundRecord::default(),
                },
            );
        }
        snapshot.head.status.mergeable = Mergeable::Conflicts;
        snapshot
    }

    fn finding(snapshot: &mut Snapshot) -> &mut Snapshot {
        snapshot.hearing.findings.push(Finding { thread: "1".into(), file: "a".into(), text: "A leak.".into() });
        snapshot
    }

    fn retitled_at(snapshot: &mut Snapshot, second: i64) {
        let record = RoundRecord { title: Fingerprints::from_iter(["fix: it"]), ..RoundRecord::default() };
        let mark = Mark::Answered { sha: head(), up_to: None, conflict: false, no_fix_for: None, record };
        red(snapshot).pull.history.acts.push(act(second, mark));
    }

    fn red(snapshot: &mut Snapshot) -> &mut Snapshot {
        snapshot.head.reports = reports(Outcome::Failed);
        snapshot
    }

    fn answer_twice(snapshot: &mut Snapshot, up_to: Option<i64>) -> &mut Snapshot {
        let answer = || Mark::Answered {
            sha: older(),
            up_to,
            conflict: false,
            no_fix_for: None,
            record: RoundRecord::default(),
        };
        snapshot.pull.history.acts.extend([1, 2].map(|second| act(second, answer())));
        snapshot
    }

    fn remarked(snapshot: &mut Snapshot) -> &mut Snapshot {
        say(&mut snapshot.conversation, 5, ON_PULL, "Rename it.");
        snapshot
    }

    #[test]
    fn an_agent_gets_only_what_git_cannot_do() {
        let update = |reason| Step::Claim(Work::Update(reason));
        let fix_checks = || Step::Claim(Work::Fix(FixReason::Checks(vec!["test".into()])));
        let fix_conflict = || Step::Claim(Work::Fix(FixReason::Conflict));
        let rows: [Row<Snapshot, Step>; 16] = [
            ("red and behind", |s| branch(red(s)).is_behind = true, update(UpdateReason::FailedChecks)),
            ("red again after an update", |s| branch(red(updated(s))).is_behind = true, fix_checks()),
            ("nothing found", |s| _ = red(found_nothing(s, "test")), Step::Ask(Need::FailingChecks(head()))),
            ("nothing found for another check", |s| _ = red(found_nothing(s, "lint")), fix_checks()),
            (
                "nothing found, and a newer base",
                |s| branch(red(found_nothing(s, "test"))).is_behind = true,
                update(UpdateReason::FailedChecks),
            ),
            ("the head trails a push", |s| branch(red(s)).tip = older(), Step::Soon(Wait::Changed, A_MOMENT)),
            (
                "a purge comes before remarks",
                |s| branch(remarked(s)).fitness = Fitness::Unfit,
                update(UpdateReason::History),
            ),
            ("unfit for the method", |s| branch(s).fitness = Fitness::UnfitForMethod, update(UpdateReason::History)),
            ("which waits for the merge", |s| branch(red(s)).fitness = Fitness::UnfitForMethod, fix_checks()),
            (
                "unfit, with a person's commit",
                |s| *branch(s) = Branch { fitness: Fitness::Unfit, may_be_replaced: false, ..branch(s).clone() },
                Step::Ask(Need::BranchHistory(head())),
            ),
            (
                "unfit without end",
                |s| (0..10).for_each(|_| branch(updated(s)).fitness = Fitness::Unfit),
                Step::Claim(Work::Pause(PauseReason::TooManyUpdates)),
            ),
            (
                "a remark on another base",
                |s| remarked(s).head.status.base_branch = "dev".into(),
                Step::Ask(Need::WrongBase),
            ),
            ("a conflict needs no fix round", |s| _ = conflicted(answer_twice(s, None), 0), fix_conflict()),
            ("and uses none", |s| _ = red(conflicted(s, 9)), fix_checks()),
            ("the tenth conflict", |s| _ = conflicted(s, 9), fix_conflict()),
            ("the eleventh", |s| _ = conflicted(s, 10), Step::Claim(Work::Pause(PauseReason::TooManyConflicts))),
        ];
        for (name, change, expected) in rows {
            assert_eq!(next_step(&changed(ready(), change), &queue()), expected, "{name}");
        }
    }

    #[test]
    fn the_next_step() {
        let fix = |reason| Some(Step::Claim(Work::Fix(reason)));
        let fix_checks = || fix(FixReason::Checks(vec!["test".into()]));
        let fix_remarks = || fix(FixReason::Words);
        let findings = || FixReason::BotFindings(finding(&mut ready()).hearing.findings.clone());
        let merges = || None;
        let rows: [Row<Snapshot, Option<Step>>; 27] = [
            (
                "remarks without end",
                |s| remarked(s).hearing.word_rounds = 20,
                Some(Step::Claim(Work::Pause(PauseReason::TooManyRemarks))),
            ),
            ("ready", |_| {}, merges()),
            ("not handed in", |s| s.is_handed_in = false, Some(Step::Claim(Work::HandIn))),
            ("a failed fix is tried again", |s| red(s).is_handed_in = false, fix_checks()),
            (
                "waiting starts no agent",
                |s| s.head.reports = reports(Outcome::Unfinished),
                Some(Step::Wait(Wait::UnfinishedChecks)),
            ),
            (
                "no rounds left",
                |s| _ = red(answer_twice(s, None)),
                Some(Step::Claim(Work::Pause(PauseReason::FixRoundsUsedUp(FixReason::Checks(vec!["test".into()]))))),
            ),
            ("unpaused since", |s| red(answer_twice(s, None)).period.start = at(3), fix_checks()),
            ("people's rounds are free", |s| _ = red(answer_twice(s, Some(0))), fix_checks()),
            ("and need none left", |s| _ = remarked(answer_twice(s, None)), fix_remarks()),
            (
                "more remarks may follow",
                |s| remarked(s).now = at(7),
                Some(Step::Soon(Wait::UnheardWords, SignedDuration::from_secs(8))),
            ),
            ("the issue was edited", |s| s.conversation.issue.body = "30 days".into(), fix_remarks()),
            ("a courtesy", |s| say(&mut s.conversation, 5, ON_PULL, "Thanks!"), merges()),
            (
                "more than can be recorded",
                |s| (-1001..0).for_each(|second| say(&mut s.conversation, second, ON_ISSUE, "More.")),
                Some(Step::Claim(Work::Pause(PauseReason::TooMuchSaid))),
            ),
            ("a stop is pending", |s| s.hearing.pending = Some(Move::Pause), Some(Step::Soon(Wait::Changed, A_MOMENT))),
            ("a bot's findings", |s| _ = finding(s), fix(findings())),
            (
                "which need a round left",
                |s| _ = finding(answer_twice(s, None)),
                Some(Step::Claim(Work::Pause(PauseReason::FixRoundsUsedUp(findings())))),
            ),
            ("a new title's check may run again", |s| retitled_at(s, 9 * MINUTE), Some(Step::Wait(Wait::JustRetitled))),
            ("and has failed again", |s| retitled_at(s, 8 * MINUTE), fix_checks()),
            (
                "a remark under a hold",
                |s| remarked(s).issue.labels.push(Label::new("hold")),
                Some(Step::Ask(Need::LiftHold)),
            ),
            ("an outsider's edit", |s| remarked(s).issue_lacks_approval = true, Some(Step::Ask(Need::ApproveIssue))),
            (
                "red under a change request",
                |s| red(s).head.status.review_demand = ReviewDemand::ChangesRequested,
                fix_checks(),
            ),
            ("not reviewed", |s| s.pull.history.acts.clear(), Some(Step::Claim(Work::Review(head())))),
            (
                "fails with the base",
                |s| s.pull.history.acts.push(act(1, Mark::FailsWithBase { sha: head() })),
                fix(FixReason::FailsWithBase("Our comment.".into())),
            ),
            (
                "an older commit did",
                |s| s.pull.history.acts.push(act(1, Mark::FailsWithBase { sha: older() })),
                merges(),
            ),
            ("just pushed", |s| s.now = at(20), Some(Step::Soon(Wait::JustPushed, SignedDuration::from_secs(40)))),
            (
                "just pushed, and CI will take longer",
                |s| (s.now, s.head.reports) = (at(20), reports(Outcome::Unfinished)),
                Some(Step::Wait(Wait::JustPushed)),
            ),
            (
                "empty for good",
                |s| (s.now, s.head.status.changed_file_count) = (at(TIMEOUT), 0),
                Some(Step::Ask(Need::StuckMerge(head()))),
            ),
        ];
        for (name, change, expected) in rows {
            let step = next_step(&changed(ready(), change), &queue());
            assert_eq!(Some(step).filter(|step| !matches!(step, Step::Merge(_))), expected, "{name}");
        }
    }
}
