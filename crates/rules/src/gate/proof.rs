//! The gate's rules on evidence, on reverts, and on a red base.

use jiff::Timestamp;

use super::ci;
use super::input::{GateInput, GatePolicy};
use super::need::Need;
use super::outcome::{GateOutcome, Wait};
use super::pull::Act;
use crate::model::{Outcome, PullNumber};
use crate::proof::auto::{Circumstances, shortfalls};
use crate::proof::evidence::{Answer, Evidence};
use crate::proof::red::plain_name;
use crate::proof::revert::Broke;
use crate::settings::{Queue, Reviewer};

/// What the runner has found out by itself. The default is that of a worker which finds out nothing.
#[derive(Clone, Debug, Default)]
pub struct Proof {
    /// Whether the queue's pull requests get evidence.
    pub is_collected: bool,
    /// For the head.
    pub evidence: Option<Evidence>,
    pub circumstances: Circumstances,
    /// Since when people have been told that the base is red, while it is.
    pub red_since: Option<Timestamp>,
    /// The issue has the label for a fix of the base.
    pub is_base_fix: bool,
    /// The merge that the pull request reverts.
    pub reverts: Option<Broke>,
}

impl Proof {
    /// Whether the pull request is there to make the base green.
    pub fn is_for_base(&self) -> bool {
        self.is_base_fix || self.reverts.is_some()
    }

    /// Who must approve the head. A revert needs a person only if the merge that it undoes had one.
    pub fn reviewer(&self, of_queue: Reviewer) -> Reviewer {
        match &self.reverts {
            Some(Broke { needs_person: true, .. }) => Reviewer::Human,
            Some(_) => Reviewer::None,
            None => of_queue,
        }
    }

    /// Whether a runner has asked about a head that lacks nothing else, so that the queue's record must be the reason.
    /// The record itself is in git, which a view does not read. `acts` are those on the issue.
    pub fn shows_setback(&self, acts: &[Act], pull: PullNumber, queue: &Queue) -> bool {
        let Some(evidence) = &self.evidence else { return false };
        let asked = Need::NotProven(evidence.sha.clone(), Vec::new()).text().mark(Some(pull));
        acts.iter().any(|act| act.mark == asked)
            && shortfalls(Some(evidence), self.circumstances, queue.runner.proof.auto_max_lines).is_empty()
    }

    pub(super) fn lacks_evidence(&self) -> bool {
        self.is_collected && self.evidence.is_none() && self.reverts.is_none()
    }
}

/// What to ask a person for, where the evidence is not enough for the head to merge without one.
pub(super) fn need_of_person(input: &GateInput<'_>, policy: &GatePolicy) -> Option<Need> {
    let Proof { evidence, circumstances, reverts: None, .. } = &input.proof else { return None };
    match policy.reviewer {
        Reviewer::Auto => {
            let lacking = shortfalls(evidence.as_ref(), *circumstances, policy.auto_max_lines);
            (!lacking.is_empty()).then(|| Need::NotProven(input.head_sha(), lacking))
        }
        Reviewer::None => {
            let answer = evidence.as_ref()?.old_tests;
            (answer != Answer::Holds).then(|| Need::ChangesTests(input.head_sha(), answer))
        }
        Reviewer::Agent | Reviewer::Human => None,
    }
}

/// A revert must pass the very check that has failed on the base, whatever `require_ci` says.
pub(super) fn wait_for_failed_check(input: &GateInput<'_>, policy: &GatePolicy) -> Option<GateOutcome> {
    let Broke { check, .. } = input.proof.reverts.as_ref()?;
    let results = ci::results(&input.head.reports);
    if results.iter().any(|result| result.outcome == Outcome::Passed && check.contains(&plain_name(&result.name))) {
        None
    } else if input.now >= input.ci_could_start_at() + policy.timeout {
        Some(GateOutcome::Ask(Need::StuckCi(input.head_sha())))
    } else {
        Some(GateOutcome::Wait(Wait::UnfinishedChecks))
    }
}

/// Onto a red base goes only what mends it, and what a person has ordered after being told.
pub(super) fn is_held_by_red_base(input: &GateInput<'_>) -> bool {
    let is_ordered_after = |since| input.words.approval().is_some_and(|command| command.at > since);
    input.proof.red_since.is_some_and(|since| !input.proof.is_for_base() && !is_ordered_after(since))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gate::MergeCommand;
    use crate::model::{Fingerprints, HeadPush, Login, Mark, Opinion, Verdict};
    use crate::proof::auto::Shortfall;
    use crate::proof::evidence::tests::proven;
    use crate::samples::*;

    type Change = fn(&mut Gate);

    /// It has its evidence, and the reviewing agent's approval.
    fn under(reviewer: Reviewer, change: Change) -> Objection {
        let mut gate = Gate::ready();
        gate.policy.reviewer = reviewer;
        gate.pull.history.acts = vec![act(0, Mark::Verdict { pr: PR, sha: head(), verdict: Verdict::Approve })];
        let circumstances = Circumstances { is_by_trusted_person: true, ..Circumstances::default() };
        gate.proof = Proof { is_collected: true, evidence: Some(proven()), circumstances, ..Proof::default() };
        change(&mut gate);
        gate.objection()
    }

    fn break_tests(gate: &mut Gate) -> &mut Gate {
        gate.proof.evidence = Some(Evidence { old_tests: Answer::Fails, ..proven() });
        gate
    }

    fn revert(gate: &mut Gate, check: &str, needs_person: bool) {
        let check = Fingerprints::from_iter([check]);
        gate.pull.history.acts.clear();
        gate.proof.evidence = None;
        gate.proof.red_since = Some(at(0));
        gate.proof.reverts = Some(Broke { pr: PR, before: older(), after: head(), check, needs_person });
    }

    fn order(gate: &mut Gate, second: i64) {
        gate.proof.red_since = Some(at(5));
        gate.words.merge_command =
            Some(MergeCommand { by: Login::new("ann"), at: at(second), head_push: HeadPush::First });
    }

    #[test]
    fn evidence_decides_who_must_review() {
        let not_proven = asks(Need::NotProven(head(), vec![Shortfall::OldTests(Answer::Fails)]));
        let rows: [(&str, Reviewer, Change, Objection); 9] = [
            ("proven", Reviewer::Auto, |_| {}, MERGES),
            (
                "the agent looks first",
                Reviewer::Auto,
                |gate| break_tests(gate).pull.history.acts.clear(),
                Some(GateOutcome::Review { sha: head(), wake: 1 }),
            ),
            ("not proven", Reviewer::Auto, |gate| _ = break_tests(gate), not_proven),
            ("approved", Reviewer::Auto, |gate| break_tests(gate).review(Opinion::Approved), MERGES),
            ("no evidence yet", Reviewer::Auto, |gate| gate.proof.evidence = None, waits(Wait::Evidence)),
            (
                "none is collected",
                Reviewer::Auto,
                |gate| gate.proof = Proof::default(),
                asks(Need::NotProven(head(), vec![Shortfall::NoEvidence])),
            ),
            ("the agent is enough", Reviewer::Agent, |gate| _ = break_tests(gate), MERGES),
            (
                "nobody is not",
                Reviewer::None,
                |gate| _ = break_tests(gate),
                asks(Need::ChangesTests(head(), Answer::Fails)),
            ),
            ("a person is", Reviewer::None, |gate| break_tests(gate).review(Opinion::Approved), MERGES),
        ];
        for (name, reviewer, change, expected) in rows {
            assert_eq!(under(reviewer, change), expected, "{name}");
        }
    }

    #[test]
    fn a_red_base_takes_only_what_mends_it_or_is_ordered() {
        let rows: [(&str, Change, Objection); 7] = [
            ("red", |gate| gate.proof.red_since = Some(at(0)), waits(Wait::RedBase)),
            ("a fix", |gate| (gate.proof.red_since, gate.proof.is_base_fix) = (Some(at(0)), true), MERGES),
            ("ordered before", |gate| order(gate, 4), waits(Wait::RedBase)),
            ("ordered after", |gate| order(gate, 6), MERGES),
            ("a revert", |gate| revert(gate, "test", false), MERGES),
            ("a revert of a person's", |gate| revert(gate, "test", true), asks(Need::Approval(head()))),
            ("a revert without the failed check", |gate| revert(gate, "slow", false), waits(Wait::UnfinishedChecks)),
        ];
        for (name, change, expected) in rows {
            assert_eq!(under(Reviewer::Auto, change), expected, "{name}");
        }
    }
}
