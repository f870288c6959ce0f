//! What keeps a pull request from merging by itself under `review: auto`.

use super::evidence::{Answer, Evidence};

/// One condition that does not hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortfall {
    /// The queue has no `verify_command`, or no `test_paths`.
    NoEvidence,
    Passes(Answer),
    OldTests(Answer),
    NewTests(Answer),
    EditedTests,
    TooLarge {
        lines: u32,
        limit: u32,
    },
    Sensitive,
    OutsidersIssue,
    /// The issue is done in parts, so no one diff shows the whole change.
    Part,
    /// The queue's record is not clean.
    Record,
}

/// What `auto` needs to know besides the evidence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Circumstances {
    pub is_by_trusted_person: bool,
    pub is_part: bool,
    /// A merge that no person approved was undone, and too few have merged since.
    pub has_setback: bool,
}

/// Every condition that does not hold, but for CI and the reviewing agent, which the gate asks about.
pub fn shortfalls(evidence: Option<&Evidence>, circumstances: Circumstances, most_lines: u32) -> Vec<Shortfall> {
    let Some(&Evidence { passes, old_tests, new_tests, lines, sensitive, edited_tests, .. }) = evidence else {
        return vec![Shortfall::NoEvidence];
    };
    let conditions = [
        (passes == Answer::Holds, Shortfall::Passes(passes)),
        (old_tests == Answer::Holds, Shortfall::OldTests(old_tests)),
        (matches!(new_tests, Answer::Holds | Answer::NotNeeded), Shortfall::NewTests(new_tests)),
        (edited_tests == 0, Shortfall::EditedTests),
        (lines <= most_lines, Shortfall::TooLarge { lines, limit: most_lines }),
        (sensitive == 0, Shortfall::Sensitive),
        (circumstances.is_by_trusted_person, Shortfall::OutsidersIssue),
        (!circumstances.is_part, Shortfall::Part),
        (!circumstances.has_setback, Shortfall::Record),
    ];
    conditions.into_iter().filter(|(holds, _)| !holds).map(|(_, shortfall)| shortfall).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proof::evidence::tests::proven;

    #[test]
    fn each_condition_is_needed() {
        type Change = fn(&mut Evidence, &mut Circumstances);
        let rows: [(Change, Option<Shortfall>); 12] = [
            (|_, _| {}, None),
            (|it, _| it.new_tests = Answer::NotNeeded, None),
            (|it, _| it.passes = Answer::Flaky, Some(Shortfall::Passes(Answer::Flaky))),
            (|it, _| it.old_tests = Answer::TestSetup, Some(Shortfall::OldTests(Answer::TestSetup))),
            (|it, _| it.old_tests = Answer::Unknown, Some(Shortfall::OldTests(Answer::Unknown))),
            (|it, _| it.new_tests = Answer::OnlyTests, Some(Shortfall::NewTests(Answer::OnlyTests))),
            (|it, _| it.edited_tests = 1, Some(Shortfall::EditedTests)),
            (|it, _| it.lines = 201, Some(Shortfall::TooLarge { lines: 201, limit: 200 })),
            (|it, _| it.sensitive = 1, Some(Shortfall::Sensitive)),
            (|_, it| it.is_by_trusted_person = false, Some(Shortfall::OutsidersIssue)),
            (|_, it| it.is_part = true, Some(Shortfall::Part)),
            (|_, it| it.has_setback = true, Some(Shortfall::Record)),
        ];
        for (change, expected) in rows {
            let mut evidence = proven();
            let mut circumstances = Circumstances { is_by_trusted_person: true, ..Circumstances::default() };
            change(&mut evidence, &mut circumstances);
            assert_eq!(shortfalls(Some(&evidence), circumstances, 200), Vec::from_iter(expected));
        }
        assert_eq!(shortfalls(None, Circumstances::default(), 200), [Shortfall::NoEvidence]);
    }
}
