//! The next step for an issue whose pull request is open. All that it rests on is read from the forge, so any runner
//! can take it.

use jiff::{SignedDuration, Timestamp};

use super::{FixReason, Work};
use crate::gate::{
    self, Act, FixCause, GateInput, GateOutcome, GatePolicy, Head, MergePermit, Need, Preparation, Pull, Wait, acts_in,
};
use crate::model::{Event, EventKind, Issue, Login, Mark, Remark, marker};
use crate::settings::Queue;

/// For what the forge sorts out by itself.
const A_MOMENT: SignedDuration = SignedDuration::from_secs(2);
/// Not every forge tells a bot from a person, and one that comments on each push would keep an agent busy for ever.
const MOST_ANSWERS: usize = 20;
const TOO_MANY_REMARKS: &str = "remarks on the pull request have had 20 rounds. If they are a bot's, silence it.";
pub const FIX_ROUNDS_USED_UP: &str = "the fix rounds are used up. Mend the pull request, or close it.";
pub const RULES_REFUSE_MERGE: &str = "the branch's rules refuse the merge. Meet them, or merge it by hand.";

pub struct Snapshot {
    /// On the forge's clock.
    pub now: Timestamp,
    pub me: Login,
    pub issue: Issue,
    pub period: Period,
    pub pull: Pull,
    pub head: Head,
    pub issue_lacks_approval: bool,
    /// By trusted people, and not yet answered. Oldest first.
    pub remarks: Vec<Remark>,
    /// The issue's last claim ended in a `review` handoff of this pull request.
    pub is_handed_in: bool,
}

/// The time since the issue was last unpaused or reopened.
#[derive(Default)]
pub struct Period {
    pub start: Timestamp,
    /// On the issue.
    pub acts: Vec<Act>,
}

impl Period {
    pub fn read(timeline: &[Event], me: &Login, queue: &Queue) -> Self {
        let starts_one = |event: &Event| event.removes_label(&queue.paused_label) || event.kind == EventKind::Reopened;
        match timeline.iter().rposition(starts_one) {
            Some(place) => Self { start: timeline[place].at, acts: acts_in(&timeline[place..], me) },
            None => Self { start: Timestamp::UNIX_EPOCH, acts: acts_in(timeline, me) },
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Step {
    /// For CI, or for a time to pass.
    Wait(Wait),
    /// The same, and there will be something to do after this long.
    Soon(Wait, SignedDuration),
    Ask(Need),
    Claim(Work),
    Prepare(Preparation),
    Merge(MergePermit),
}

/// `from_reviews` and the comments on the pull request's timeline, less ours and those that we have answered. Whether
/// their authors are trusted is for the caller to ask.
pub fn unanswered(mut from_reviews: Vec<Remark>, timeline: &[Event], me: &Login) -> Vec<Remark> {
    for event in timeline {
        if let EventKind::Commented { body, .. } = &event.kind
            && !marker::is_marked(body)
        {
            from_reviews.extend(Remark::by(event.actor.clone(), event.at, body.clone()));
        }
    }
    for act in acts_in(timeline, me) {
        if let Mark::Answered { up_to: Some(second), .. } = act.mark {
            from_reviews.retain(|remark| remark.at.as_second() > second);
        }
    }
    from_reviews.sort_by_key(|remark| remark.at);
    from_reviews
}

pub fn next_step(snapshot: &Snapshot, queue: &Queue) -> Step {
    let step = step_at(snapshot.now, snapshot, queue);
    match step {
        Step::Claim(_) => step,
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

fn step_at(now: Timestamp, snapshot: &Snapshot, queue: &Queue) -> Step {
    let input = snapshot.input(now);
    let outcome = gate::judge(&input, &GatePolicy::of(queue));
    let is_stopped = matches!(outcome, GateOutcome::Ask(Need::LiftHold)) || snapshot.issue_lacks_approval;
    if let Some(latest) = snapshot.remarks.last().filter(|_| !is_stopped) {
        // An answer covers whole seconds, so that second must be over.
        if latest.at >= now {
            return Step::Soon(Wait::Changed, A_MOMENT);
        }
        let answers = input.acts_on_pull().filter(|act| matches!(act.mark, Mark::Answered { up_to: Some(_), .. }));
        if answers.count() >= MOST_ANSWERS {
            return Step::Claim(Work::Pause(TOO_MANY_REMARKS));
        }
        return Step::Claim(Work::Fix(FixReason::Remarks(snapshot.remarks.clone())));
    }
    match outcome {
        GateOutcome::Fix(cause) => fix_round(cause.into(), &input, queue),
        // A reviewer should not be called back to a pull request that is broken.
        GateOutcome::Ask(need @ (Need::AnswerChangeRequest(_) | Need::ResolveThread(_))) => {
            match gate::fix_cause(&input) {
                Some(cause) => fix_round(cause.into(), &input, queue),
                None => Step::Ask(need),
            }
        }
        GateOutcome::Ask(need) => Step::Ask(need),
        GateOutcome::Review { sha, .. } => Step::Claim(Work::Review(sha)),
        GateOutcome::Prepare(preparation) => Step::Prepare(preparation),
        GateOutcome::Merge(permit) => {
            let failure = Mark::FailsWithBase { sha: input.head_sha() };
            match input.acts_on_pull().rfind(|act| act.mark == failure) {
                Some(act) => fix_round(FixReason::FailsWithBase(act.body.clone()), &input, queue),
                None => Step::Merge(permit),
            }
        }
        // It has no changes left, and nothing of ours will give it any.
        GateOutcome::Wait(Wait::Changed) if now >= input.worked_at + queue.pipeline.timeout => {
            Step::Ask(Need::StuckMerge(input.head_sha()))
        }
        GateOutcome::Wait(wait @ (Wait::Changed | Wait::ForgeToAgree | Wait::BranchUpdate)) => {
            Step::Soon(wait, A_MOMENT)
        }
        GateOutcome::Wait(wait) => Step::Wait(wait),
    }
}

/// Rounds that people asked for do not count.
fn fix_round(reason: FixReason, input: &GateInput<'_>, queue: &Queue) -> Step {
    let rounds = input.acts_on_pull().filter(|act| matches!(act.mark, Mark::Answered { up_to: None, .. })).count();
    let has_rounds_left = rounds < queue.pipeline.max_fix_rounds as usize;
    Step::Claim(if has_rounds_left { Work::Fix(reason) } else { Work::Pause(FIX_ROUNDS_USED_UP) })
}

impl From<FixCause> for FixReason {
    fn from(cause: FixCause) -> Self {
        match cause {
            FixCause::Checks(names) => Self::Checks(names),
            FixCause::Conflict => Self::Conflict,
            FixCause::Findings(comment) => Self::Findings(comment),
            FixCause::Unfinished => unreachable!("the runner tells the gate that its work is finished"),
        }
    }
}

impl Snapshot {
    fn input(&self, now: Timestamp) -> GateInput<'_> {
        let last_answer = self.pull.history.acts.iter().rfind(|act| matches!(act.mark, Mark::Answered { .. }));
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
        }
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
            remarks: vec![],
            is_handed_in: true,
        }
    }

    fn remark(second: i64) -> Remark {
        Remark::by(Some(actor("ann")), at(second), "Rename it.".into()).unwrap()
    }

    fn red(snapshot: &mut Snapshot) -> &mut Snapshot {
        snapshot.head.reports = reports(Outcome::Failed);
        snapshot
    }

    fn answer_twice(snapshot: &mut Snapshot, up_to: Option<i64>) -> &mut Snapshot {
        snapshot.pull.history.acts.extend([1, 2].map(|second| act(second, Mark::Answered { sha: older(), up_to })));
        snapshot
    }

    fn remarked(snapshot: &mut Snapshot) -> &mut Snapshot {
        snapshot.remarks.push(remark(5));
        snapshot
    }

    #[test]
    fn the_next_step() {
        let fix = |reason| Some(Step::Claim(Work::Fix(reason)));
        let fix_checks = || fix(FixReason::Checks(vec!["test".into()]));
        let fix_remarks = || fix(FixReason::Remarks(vec![remark(5)]));
        let merges = || None;
        let rows: [Row<Snapshot, Option<Step>>; 19] = [
            (
                "remarks without end",
                |s| (0..10).for_each(|_| _ = remarked(answer_twice(s, Some(0)))),
                Some(Step::Claim(Work::Pause(TOO_MANY_REMARKS))),
            ),
            ("ready", |_| {}, merges()),
            ("not handed in", |s| s.is_handed_in = false, Some(Step::Claim(Work::HandIn))),
            ("a failed fix is tried again", |s| red(s).is_handed_in = false, fix_checks()),
            (
                "waiting starts no agent",
                |s| s.head.reports = reports(Outcome::Unfinished),
                Some(Step::Wait(Wait::UnfinishedChecks)),
            ),
            ("no rounds left", |s| _ = red(answer_twice(s, None)), Some(Step::Claim(Work::Pause(FIX_ROUNDS_USED_UP)))),
            ("unpaused since", |s| red(answer_twice(s, None)).period.start = at(3), fix_checks()),
            ("people's rounds are free", |s| _ = red(answer_twice(s, Some(0))), fix_checks()),
            ("and need none left", |s| _ = remarked(answer_twice(s, None)), fix_remarks()),
            ("a remark of this second", |s| remarked(s).now = at(5), Some(Step::Soon(Wait::Changed, A_MOMENT))),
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
