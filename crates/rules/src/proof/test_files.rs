//! What a changed file's lines say about the project's tests. These are readings of text in many languages, so each
//! errs toward asking a person.

use once_cell::sync::Lazy;
use regex_lite::Regex;
use serde_json::Value;

use super::survey::{ChangedPath, Globs, Line, Status};

/// Any change to one of these may alter which tests run.
const TEST_SETUP: &str = "Makefile GNUmakefile *.mk justfile Taskfile.y*ml CMakeLists.txt pytest.ini .pytest.ini \
    pytest.toml tox.ini noxfile.py setup.py sitecustomize.py *.pth pytest.py conftest.py jest.config.* vitest.* \
    playwright.config.* karma.conf.* ava.config.* .mocharc.* .nycrc* .npmrc .taprc Rakefile .rspec pom.xml *.gradle \
    *.gradle.kts .cargo build.rs nextest.toml go.work scripts ci .ci *test*.sh *check*.sh run*test* \
    vite.config.* setupTests.* *.setup.* .babelrc babel.config.*";
/// These hold the test's settings among others.
const MANIFESTS_WITH_SECTIONS: [&str; 3] = ["pyproject.toml", "setup.cfg", "Cargo.toml"];
const HARMLESS_IN_PACKAGE_JSON: [&str; 10] = [
    "version",
    "description",
    "dependencies",
    "keywords",
    "author",
    "contributors",
    "homepage",
    "bugs",
    "funding",
    "files",
];
/// From such a line to its end, a file may be tests.
const INLINE_TESTS_START: [&str; 4] = ["#[cfg(test)]", "#[cfg(all(test", "#[test]", "import.meta.vitest"];

static SECTION_ABOUT_TESTS: Lazy<Regex> =
    Lazy::new(|| pattern(r"test|tox|nox|workspace|features|profile|lib\]|patch|scripts|tasks|poe|hatch\.env"));
static DOCTEST: Lazy<Regex> = Lazy::new(|| pattern(r"^\s*(>>> |//[/!]\s*(assert|```))"));
/// How a new test, a helper, an import or a further assertion begins.
static OPENS_SOMETHING_NEW: Lazy<Regex> = Lazy::new(|| {
    let words = "def|async|class|fn|func|function|mod|import|from|use|require|var|const|let|public|private|\
                 test|it|describe|context|assert\\w*|expect|t\\.\\w+|self\\.assert\\w*";
    pattern(&format!(r"^\s*(({words})\b|@|#|//)"))
});
static SKIPS_A_TEST: Lazy<Regex> = Lazy::new(|| {
    let words = r"skip|xfail|\bignore\b|disabled|\.only\b|\.todo\b|\b[xf](it|describe|test)\b|__test__|cfg\(|go:build";
    let early_ends =
        r"\b_?exit\b|\breturn(\s+None)?\s*;?\s*$|\breturn\s+t\.end|^\s*del\s|\bif\s*\(?(false|0)\b|/\*[^/]*$";
    pattern(&format!("(?i){words}|{early_ends}"))
});
static DEFINITION: Lazy<Regex> = Lazy::new(|| pattern(r"^\s*(?:def test|class Test)\w*"));

fn pattern(fixed: &str) -> Regex {
    Regex::new(fixed).expect("the pattern is fixed")
}

/// Whether the change to a test file may make a test of the base check less. Running the base's own tests cannot show
/// that: they pass, and are gone after the merge.
pub fn may_weaken_a_test(file: &ChangedPath) -> bool {
    let Some(lines) = &file.lines else { return file.status != Status::Added };
    let is_blank = |text: &str| text.trim().is_empty();
    let mut is_in_addition = false;
    for line in lines {
        match line {
            Line::Same(_) => is_in_addition = false,
            Line::Added(text) | Line::Removed(text) if is_blank(text) => {}
            Line::Removed(_) => return true,
            Line::Added(text) => {
                let is_inserted = !is_in_addition && file.status == Status::Modified;
                if SKIPS_A_TEST.is_match(text)
                    || is_inserted && !OPENS_SOMETHING_NEW.is_match(text)
                    || redefines(text, file)
                {
                    return true;
                }
                is_in_addition = true;
            }
        }
    }
    false
}

/// In Python, a second test of one name replaces the first.
fn redefines(added: &str, file: &ChangedPath) -> bool {
    let name_in = |line| DEFINITION.find(line).map(|found| found.as_str());
    name_in(added).is_some_and(|name| file.lines_before().any(|line| name_in(line) == Some(name)))
}

/// Whether tests that share the file with code have changed. Those cannot be restored or taken alone.
pub fn changes_inline_tests(file: &ChangedPath) -> bool {
    let lines = file.lines.as_deref().unwrap_or_default();
    let start = lines.iter().position(|line| INLINE_TESTS_START.iter().any(|sign| line.text().contains(sign)));
    let is_changed_after_start = start.is_some_and(|start| {
        // An attribute just before them can switch them off.
        let is_attribute = |line: &&Line| line.text().trim().is_empty() || line.text().trim_start().starts_with("#[");
        let attributes =
            lines[..start].iter().rev().take_while(is_attribute).filter(|line| !line.text().trim().is_empty());
        lines[start..].iter().chain(attributes).any(|line| !matches!(line, Line::Same(_)))
    });
    is_changed_after_start || lines.iter().any(|line| matches!(line, Line::Removed(text) if DOCTEST.is_match(text)))
}

/// Whether the change to a file that is no test may alter which tests run.
pub fn changes_which_tests_run(file: &ChangedPath) -> bool {
    let name = file.path.rsplit('/').next().unwrap_or_default();
    if name == "package.json" {
        let before = settings_in_package_json(file.lines_before());
        before.is_none() || before != settings_in_package_json(file.lines_after())
    } else if name == "go.mod" {
        // A new one takes its folder out of `go test ./...`.
        file.status != Status::Modified
    } else if MANIFESTS_WITH_SECTIONS.contains(&name) {
        file.lines.is_none() || lines_about_tests(file.lines_before()) != lines_about_tests(file.lines_after())
    } else {
        Globs::new(&TEST_SETUP.split_whitespace().collect::<Vec<_>>()).matches(&file.path)
    }
}

fn settings_in_package_json<'a>(lines: impl Iterator<Item = &'a str>) -> Option<Value> {
    let mut manifest: Value = serde_json::from_str(&lines.collect::<String>()).ok()?;
    manifest.as_object_mut()?.retain(|key, _| !HARMLESS_IN_PACKAGE_JSON.contains(&key.as_str()));
    Some(manifest)
}

fn lines_about_tests<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut is_in_section = false;
    let is_about_tests = |line: &&str| {
        if line.trim_start().starts_with('[') {
            is_in_section = SECTION_ABOUT_TESTS.is_match(line);
        }
        is_in_section || line.contains("test") || line.contains("addopts")
    };
    lines.filter(is_about_tests).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proof::survey::tests::file;

    #[test]
    fn only_new_tests_and_further_assertions_leave_the_old_ones_whole() {
        for (patch, expected) in [
            ("+def test_b():\n+    assert b()", false),
            (
                " def test_a():\n     assert a()\n+\n+@pytest.mark.parametrize('x', [1])\n+def test_b(x):\n+    b(x)",
                false,
            ),
            (" test('a', function (t) {\n+\tt.equal(b, 1);\n });", false),
            ("-def test_a():\n-    assert a()", true),
            (" def test_a():\n-    assert a()\n+    pass", true),
            ("-def test_a():\n+def check_a():\n     assert a()", true),
            ("+@pytest.mark.skip\n def test_a():", true),
            (" #[test]\n+#[ignore]\n fn a() {", true),
            (" def test_a():\n+    return\n     assert a()", true),
            (" def test_a():\n+    a = lambda: True\n     assert a()", true),
            (" def test_a():\n     assert a()\n+def test_a():\n+    assert True", true),
            (" a\n+// Later.\n+/*\n test('a')", true),
            ("+it.only('b', () => {});", true),
            ("+process.exit(0);", true),
        ] {
            assert_eq!(may_weaken_a_test(&file("tests/a", patch)), expected, "{patch}");
        }
    }

    #[test]
    fn tests_beside_the_code_are_noticed_when_they_change() {
        for (patch, expected) in [
            ("-fn a() {}\n+fn b() {}\n \n #[cfg(test)]\n mod tests {}", false),
            (" fn a() {}\n #[cfg(test)]\n-mod tests {}", true),
            (" fn a() {}\n+#[cfg(any())]\n \n #[cfg(test)]\n mod tests {}", true),
            (" fn a() {}\n+#[test]\n+fn b() {}", true),
            (" def a():\n-    >>> a()", true),
        ] {
            assert_eq!(changes_inline_tests(&file("a.rs", patch)), expected, "{patch}");
        }
    }

    #[test]
    fn a_manifest_counts_by_what_it_says_about_tests() {
        for (path, patch, expected) in [
            ("Makefile", "+a:", true),
            ("scripts/run", "+a", true),
            ("src/a.py", "+a", false),
            ("package.json", "-{\"version\": \"1\",\n+{\"version\": \"2\",\n \"scripts\": {}}", false),
            ("package.json", "-{\"scripts\": {\"test\": \"tape\"}}\n+{\"scripts\": {\"test\": \"true\"}}", true),
            ("pyproject.toml", " [project]\n-version = 1\n+version = 2\n [tool.pytest.ini_options]\n a = 1", false),
            ("pyproject.toml", " [tool.pytest.ini_options]\n+python_files = 'none'", true),
            ("Cargo.toml", " [dependencies]\n+a = '1'", false),
            ("Cargo.toml", " [package]\n+autotests = false", true),
        ] {
            assert_eq!(changes_which_tests_run(&file(path, patch)), expected, "{path}: {patch}");
        }
    }
}
