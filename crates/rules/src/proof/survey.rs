//! What kinds of files a change touches.

use glob::{MatchOptions, Pattern};

use super::scripts::Scripts;
use super::test_files;
use crate::settings::Runner;

/// One path that a change adds, alters or deletes.
#[derive(Clone, Debug, PartialEq)]
pub struct ChangedPath {
    pub path: String,
    pub status: Status,
    /// Every line of both versions. There are none for a binary file, a link, a submodule or a new file mode.
    pub lines: Option<Vec<Line>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Added,
    Modified,
    Deleted,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Line {
    Same(String),
    Added(String),
    Removed(String),
}

/// A change's paths by what they mean for its evidence. One path can be in several lists.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Survey {
    /// The test files, also deleted ones.
    pub tests: Vec<String>,
    /// The test files that lose or alter a line, or gain one that may keep a test from running.
    pub edited_tests: Vec<String>,
    /// The scripts that `setup_command` or `verify_command` names.
    pub scripts: Vec<String>,
    /// The other files whose change may alter which tests run.
    pub test_setup: Vec<String>,
    /// The files in which tests that lie beside the code have changed.
    pub inline_tests: Vec<String>,
    pub sensitive: Vec<String>,
    /// Whether it does more to the test files than to take from them.
    pub adds_to_tests: bool,
    /// Whether it changes anything but tests and documentation.
    pub has_code: bool,
    /// The lines that it adds or removes outside tests.
    pub lines: u32,
}

impl Survey {
    pub fn of(change: &[ChangedPath], settings: &Runner, scripts: &Scripts) -> Self {
        let tests = Globs::new(&settings.proof.test_paths);
        let sensitive = Globs::new(&settings.proof.sensitive_paths);
        let mut survey = Self::default();
        for file in change {
            let path = &file.path;
            let add_if = |list: &mut Vec<String>, applies: bool| list.extend(applies.then(|| path.clone()));
            let is_script = scripts.names(path);
            add_if(&mut survey.scripts, is_script);
            add_if(&mut survey.sensitive, is_script || sensitive.matches(path) || file.lines.is_none());
            if tests.matches(path) {
                survey.tests.push(path.clone());
                survey.adds_to_tests |= file.adds_something();
                add_if(&mut survey.edited_tests, test_files::may_weaken_a_test(file));
                continue;
            }
            let is_documentation = is_documentation(path);
            add_if(
                &mut survey.test_setup,
                !is_script && !is_documentation && (scripts.reaches(path) || test_files::changes_which_tests_run(file)),
            );
            add_if(&mut survey.inline_tests, !is_documentation && test_files::changes_inline_tests(file));
            survey.has_code |= !is_documentation;
            survey.lines = survey.lines.saturating_add(file.changed_lines());
        }
        survey
    }
}

impl ChangedPath {
    fn adds_something(&self) -> bool {
        let has_new_line = |lines: &Vec<Line>| lines.iter().any(|line| matches!(line, Line::Added(_)));
        self.status != Status::Deleted && self.lines.as_ref().is_none_or(has_new_line)
    }

    fn changed_lines(&self) -> u32 {
        let changed = self.lines.iter().flatten().filter(|line| !matches!(line, Line::Same(_)));
        changed.count().try_into().unwrap_or(u32::MAX)
    }

    pub(super) fn lines_before(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().flatten().filter_map(|line| match line {
            Line::Same(text) | Line::Removed(text) => Some(text.as_str()),
            Line::Added(_) => None,
        })
    }

    pub(super) fn lines_after(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().flatten().filter_map(|line| match line {
            Line::Same(text) | Line::Added(text) => Some(text.as_str()),
            Line::Removed(_) => None,
        })
    }
}

impl Line {
    pub(super) fn text(&self) -> &str {
        let (Self::Same(text) | Self::Added(text) | Self::Removed(text)) = self;
        text
    }

    /// Reads the body of a patch for one file. It gives `None` if git calls the file binary.
    pub fn all_in(patch: &str) -> Option<Vec<Self>> {
        let Some((_, hunks)) = patch.split_once("\n@@") else {
            return (!patch.contains("\nBinary files ")).then(Vec::new);
        };
        let read = |line: &str| match line.split_at_checked(1)? {
            (" ", text) => Some(Self::Same(text.into())),
            ("+", text) => Some(Self::Added(text.into())),
            ("-", text) => Some(Self::Removed(text.into())),
            _ => None,
        };
        Some(hunks.split('\n').skip(1).filter_map(read).collect())
    }
}

/// Patterns as in `.gitignore`: a name with no slash in it counts in every folder, and a folder stands for all in it.
pub(crate) struct Globs(Vec<Pattern>);

impl Globs {
    pub(crate) fn new(typed: &[impl AsRef<str>]) -> Self {
        let mut patterns = Vec::new();
        for typed in typed {
            let typed = typed.as_ref().trim_end_matches('/');
            let folder = if typed.contains('/') { "" } else { "**/" };
            let glob = typed.trim_start_matches("./").trim_start_matches('/');
            // To git, `**.py` is `*.py`.
            let readings = [glob.to_owned(), glob.replace("**", "*"), Pattern::escape(glob)];
            let Some(glob) = readings.iter().find(|glob| Pattern::new(glob).is_ok()) else { continue };
            patterns
                .extend(["", "/**"].iter().filter_map(|below| Pattern::new(&format!("{folder}{glob}{below}")).ok()));
        }
        Self(patterns)
    }

    pub(crate) fn matches(&self, path: &str) -> bool {
        let options =
            MatchOptions { case_sensitive: false, require_literal_separator: true, require_literal_leading_dot: false };
        self.0.iter().any(|pattern| pattern.matches_with(path, options))
    }
}

fn is_documentation(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    [".md", ".markdown", ".rst", ".adoc"].iter().any(|ending| name.ends_with(ending))
        || path.starts_with("docs/") && name.ends_with(".txt")
        || ["README", "CHANGES", "CHANGELOG"].contains(&name)
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::json;

    use super::*;
    use crate::samples::*;

    /// A file whose `patch` has one line of both versions on each of its own.
    pub fn file(path: &str, patch: &str) -> ChangedPath {
        let lines = Line::all_in(&format!("diff\n@@\n{patch}"));
        let status = match patch.lines().map(|line| &line[..1]).collect::<std::collections::BTreeSet<_>>() {
            signs if signs == ["+"].into() => Status::Added,
            signs if signs == ["-"].into() => Status::Deleted,
            _ => Status::Modified,
        };
        ChangedPath { path: path.into(), status, lines }
    }

    pub fn survey(change: &[ChangedPath]) -> Survey {
        let commands =
            json!({"setup_command": "tools/prepare x", "verify_command": "cd a && bash -e check.sh; test -f b"});
        let runner = &settings(commands).queues[0].runner;
        Survey::of(change, runner, &Scripts::of(runner, &Default::default()))
    }

    #[test]
    fn the_usual_layouts_are_tests() {
        let tests = "tests/a.py a/test_b.py b_test.py test/a.js a.test.ts a.spec.jsx __tests__/a.js a_test.go \
                     testdata/a tests/a.rs src/a/tests.rs src/test/java/A.java spec/a_spec.rb a.bats a_test.sh \
                     __snapshots__/a.snap fixtures/a.json conftest.py";
        for path in tests.split(' ') {
            assert_eq!(survey(&[file(path, "+a")]).tests, [path]);
        }
        for path in ["latest.py", "src/Contest.java", "testing.py", "attest/a.go"] {
            assert!(survey(&[file(path, "+a")]).tests.is_empty(), "{path}");
        }
    }

    #[test]
    fn manifests_scripts_and_what_is_no_text_are_sensitive() {
        let paths = "package.json a/Cargo.lock requirements-dev.txt Makefile Dockerfile db/migrations/1.sql AGENTS.md \
                     .claude/settings.json tests/conftest.py a/check.sh tools/prepare .gitlab-ci.yml";
        for path in paths.split(' ') {
            assert_eq!(survey(&[file(path, "+a")]).sensitive, [path]);
        }
        assert_eq!(survey(&[ChangedPath { lines: None, ..file("logo.png", "+a") }]).sensitive, ["logo.png"]);
        assert!(survey(&[file("b", "+a"), file("src/a.py", "+a"), file("README.md", "+a")]).sensitive.is_empty());
    }

    #[test]
    fn lines_count_outside_tests() {
        let found = survey(&[file("a.py", " a\n-b\n+c"), file("README.md", "+a"), file("tests/a.py", "+a")]);
        assert_eq!(found.lines, 3);
        assert!(found.has_code);
        assert!(survey(&[file("src/changes/model.py", "+a")]).has_code);
        assert!(!survey(&[file("README.md", "+a"), file("tests/a.py", "+a")]).has_code);
    }
}
