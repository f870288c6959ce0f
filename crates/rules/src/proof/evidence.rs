//! The three questions that the runner answers for each head, by running the project's commands itself.

use serde::{Deserialize, Serialize};

use super::survey::Survey;
use crate::gate::Act;
use crate::model::{CommitSha, Mark, digest};
use crate::settings::{Queue, Reviewer};

/// The answers for one commit. It is stored in a marker, so it holds no text of anybody else's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub sha: CommitSha,
    /// A digest of the settings that it rests on.
    pub settings: String,
    /// Does it pass?
    pub passes: Answer,
    /// Do the base's tests still pass?
    pub old_tests: Answer,
    /// Do its tests fail without it?
    pub new_tests: Answer,
    /// The lines that it adds or removes outside tests.
    pub lines: u32,
    /// How many of its files are sensitive.
    pub sensitive: usize,
    /// How many test files it edits in a way that may weaken them.
    pub edited_tests: usize,
    /// Whether `review: auto` would have merged it then, had CI and the reviewing agent agreed.
    pub would_merge: bool,
}

/// The answer to one question. All after `NotNeeded` mean "not shown", which never counts as holding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Holds,
    Fails,
    /// Only documentation has changed.
    NotNeeded,
    NoTests,
    OnlyTests,
    InlineTests,
    TestSetup,
    Flaky,
    TimedOut,
    SetupFails,
    BaseFails,
    ChangeFails,
    /// A later release has given it.
    #[serde(other)]
    Unknown,
}

/// How one run of both commands has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Run {
    Passed,
    VerifyFailed,
    SetupFailed,
    TimedOut,
}

/// Whether the queue's pull requests get evidence.
pub fn is_collected(queue: &Queue) -> bool {
    !queue.runner.verify_command.is_empty() && !queue.runner.proof.test_paths.is_empty()
}

/// How often the tests must fail without the change, since one of them may fail by chance. Where a merge rests on that
/// alone, the change must also pass a second time.
pub fn failures_wanted(queue: &Queue) -> usize {
    if queue.gate.review == Reviewer::Auto { 3 } else { 2 }
}

pub fn digest_of_settings(queue: &Queue) -> String {
    let settings = &queue.runner;
    let lists = [&settings.proof.test_paths, &settings.proof.sensitive_paths].map(|globs| globs.join("\n"));
    let rigour = failures_wanted(queue).to_string();
    digest(&[&settings.setup_command, &settings.verify_command, &lists[0], &lists[1], &rigour])[..8].into()
}

/// Our newest comment with evidence for that commit under these settings, unless it is edited.
pub fn for_head<'a>(acts: &'a [Act], head: &CommitSha, queue: &Queue) -> Option<(&'a Act, &'a Evidence)> {
    let settings = digest_of_settings(queue);
    let newest = acts.iter().rev().find_map(|act| match &act.mark {
        Mark::Evidence(evidence) if evidence.sha == *head && evidence.settings == settings => Some((act, evidence)),
        _ => None,
    });
    newest.filter(|(act, _)| !act.edited)
}

impl Survey {
    /// Whether the base's tests still pass, or `None` if it takes a run with [`Self::paths_to_restore`] to tell.
    pub fn answer_on_old_tests(&self) -> Option<Answer> {
        if !self.test_setup.is_empty() {
            Some(Answer::TestSetup)
        } else if !self.inline_tests.is_empty() {
            Some(Answer::InlineTests)
        } else {
            self.paths_to_restore().is_empty().then_some(Answer::Holds)
        }
    }

    pub fn paths_to_restore(&self) -> Vec<&str> {
        self.tests.iter().chain(&self.scripts).map(String::as_str).collect()
    }

    /// Whether its tests fail without it, or `None` if it takes runs of the base with its test files to tell.
    pub fn answer_on_new_tests(&self) -> Option<Answer> {
        if !self.has_code {
            Some(if self.tests.is_empty() { Answer::NotNeeded } else { Answer::OnlyTests })
        } else if self.adds_to_tests {
            None
        } else {
            Some(if self.inline_tests.is_empty() { Answer::NoTests } else { Answer::InlineTests })
        }
    }
}

impl Answer {
    /// From the runs of files that should pass. A failure has been run again.
    pub fn from_runs_that_should_pass(runs: &[Run]) -> Self {
        Self::from_runs(runs, Run::Passed)
    }

    /// From the runs of the base with the change's tests.
    pub fn from_runs_that_should_fail(runs: &[Run]) -> Self {
        Self::from_runs(runs, Run::VerifyFailed)
    }

    fn from_runs(runs: &[Run], wanted: Run) -> Self {
        match runs.iter().filter(|&&run| run == wanted).count() {
            _ if runs.contains(&Run::TimedOut) => Self::TimedOut,
            _ if runs.contains(&Run::SetupFailed) => Self::SetupFails,
            0 => Self::Fails,
            count if count == runs.len() => Self::Holds,
            _ => Self::Flaky,
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::proof::survey::tests::{file, survey};
    use crate::samples::*;

    /// Of a small change that is proven.
    pub fn proven() -> Evidence {
        Evidence {
            sha: head(),
            settings: digest_of_settings(&queue()),
            passes: Answer::Holds,
            old_tests: Answer::Holds,
            new_tests: Answer::Holds,
            lines: 200,
            sensitive: 0,
            edited_tests: 0,
            would_merge: true,
        }
    }

    #[test]
    fn only_what_can_tell_something_is_run() {
        use Answer::*;
        for (paths, old_tests, new_tests) in [
            ("a.py tests/a.py", None, None),
            ("a.py", Some(Holds), Some(NoTests)),
            ("README.md", Some(Holds), Some(NotNeeded)),
            ("tests/a.py README.md", None, Some(OnlyTests)),
            ("a.py a/check.sh", None, Some(NoTests)),
            ("a.py tests/a.py pytest.ini", Some(TestSetup), None),
        ] {
            let found = survey(&paths.split(' ').map(|path| file(path, "+a")).collect::<Vec<_>>());
            assert_eq!((found.answer_on_old_tests(), found.answer_on_new_tests()), (old_tests, new_tests), "{paths}");
        }
        assert_eq!(survey(&[file("a.py", "+a"), file("tests/a.py", "-a")]).answer_on_new_tests(), Some(NoTests));
        let inline = survey(&[file("a.rs", " a\n+#[test]")]);
        assert_eq!(
            (inline.answer_on_old_tests(), inline.answer_on_new_tests()),
            (Some(InlineTests), Some(InlineTests))
        );
    }

    #[test]
    fn chance_a_timeout_and_a_failed_setup_prove_nothing() {
        use Run::*;
        for (runs, should_pass, should_fail) in [
            (&[Passed][..], Answer::Holds, Answer::Fails),
            (&[VerifyFailed, VerifyFailed], Answer::Fails, Answer::Holds),
            (&[VerifyFailed, Passed], Answer::Flaky, Answer::Flaky),
            (&[VerifyFailed, TimedOut], Answer::TimedOut, Answer::TimedOut),
            (&[SetupFailed], Answer::SetupFails, Answer::SetupFails),
        ] {
            assert_eq!(Answer::from_runs_that_should_pass(runs), should_pass, "{runs:?}");
            assert_eq!(Answer::from_runs_that_should_fail(runs), should_fail, "{runs:?}");
        }
    }

    #[test]
    fn evidence_counts_unedited_for_its_commit_and_its_settings() {
        let posted = |evidence| act(0, Mark::Evidence(evidence));
        for (acts, counts) in [
            (vec![posted(proven())], true),
            (vec![posted(proven()), Act { edited: true, ..posted(proven()) }], false),
            (vec![posted(Evidence { sha: older(), ..proven() })], false),
            (vec![posted(Evidence { settings: "other".into(), ..proven() })], false),
            (vec![posted(proven()), posted(Evidence { settings: "other".into(), ..proven() })], true),
        ] {
            assert_eq!(for_head(&acts, &head(), &queue()).is_some(), counts);
        }
    }
}
