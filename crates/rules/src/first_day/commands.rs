//! The `setup_command` and `verify_command` that a repository's files suggest.

use serde_json::Value;

/// What the proposals are made from.
#[derive(Default)]
pub struct Project<'p> {
    /// All files of the base.
    pub paths: &'p [String],
    /// Empty if there is no such file.
    pub package_json: &'p str,
    pub makefile: &'p str,
}

/// A pair of commands. An empty one is not run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Commands {
    pub setup: String,
    pub verify: String,
}

/// Commands, with the program that they need.
#[derive(Debug, PartialEq)]
pub struct Proposal {
    pub program: &'static str,
    pub commands: Commands,
}

impl Project<'_> {
    /// The most usual first. A later one is for when an earlier one fails, so all but Make's are for one language:
    /// the tests of another would pass for a part of the project alone.
    pub fn proposals(&self) -> Vec<Proposal> {
        let by_language = [self.for_rust(), self.for_go(), self.for_python(), self.for_node()];
        let mut proposals = by_language.into_iter().find(|proposals| !proposals.is_empty()).unwrap_or_default();
        proposals.extend(self.for_make());
        proposals
    }

    fn has(&self, name: &str) -> bool {
        self.paths.iter().any(|path| path == name)
    }

    fn for_rust(&self) -> Vec<Proposal> {
        match (self.has("Cargo.toml"), self.has("Cargo.lock")) {
            (true, true) => vec![proposal("cargo", "cargo fetch --locked", "cargo test --workspace --locked")],
            (true, false) => vec![proposal("cargo", "cargo fetch", "cargo test --workspace")],
            (false, _) => Vec::new(),
        }
    }

    fn for_go(&self) -> Vec<Proposal> {
        self.has("go.mod").then(|| proposal("go", "go mod download", "go test ./...")).into_iter().collect()
    }

    fn for_python(&self) -> Vec<Proposal> {
        const PYTEST: &str = ".venv/bin/python -m pytest -q";
        let mut proposals = Vec::new();
        if self.has("uv.lock") {
            proposals.push(proposal("uv", "uv sync --frozen", PYTEST));
            proposals.push(proposal("uv", "uv sync --frozen --all-extras --all-groups", PYTEST));
        }
        let lists = ["requirements.txt", "requirements-dev.txt", "requirements-test.txt"];
        let lists: String = lists.iter().filter(|list| self.has(list)).map(|list| format!(" -r {list}")).collect();
        let install = format!("python3 -m venv .venv && .venv/bin/pip install -q pytest{lists}");
        if self.has("pyproject.toml") || self.has("setup.py") {
            proposals.push(proposal("python3", &format!("{install} -e ."), PYTEST));
            proposals.push(proposal("python3", &format!("{install} -e '.[dev,test,tests]'"), PYTEST));
        } else if !lists.is_empty() {
            proposals.push(proposal("python3", &install, PYTEST));
        }
        proposals
    }

    fn for_node(&self) -> Vec<Proposal> {
        let manifest: Value = serde_json::from_str(self.package_json).unwrap_or_default();
        let scripts = &manifest["scripts"];
        // `npm init` writes a test script that only says so.
        if scripts["test"].as_str().is_none_or(|script| script.contains("no test specified")) {
            return Vec::new();
        }
        if self.has("pnpm-lock.yaml") {
            return vec![proposal("pnpm", "pnpm install --frozen-lockfile", "pnpm test")];
        }
        let install = if self.has("package-lock.json") { "npm ci" } else { "npm install --no-package-lock" };
        let mut proposals = vec![proposal("npm", install, "npm test")];
        // These often lint with tools that have moved on, or ask a service for advisories.
        if scripts["pretest"].is_string() || scripts["posttest"].is_string() {
            proposals.push(proposal("npm", install, "npm test --ignore-scripts"));
        }
        proposals
    }

    fn for_make(&self) -> Option<Proposal> {
        let has_target = |name: &&str| {
            let mut rules = self.makefile.lines().filter(|line| !line.starts_with(['\t', '#', '.']));
            rules.any(|line| {
                line.split_once(':').is_some_and(|(targets, rest)| {
                    !rest.starts_with('=') && !targets.contains('=') && targets.split_whitespace().any(|it| it == *name)
                })
            })
        };
        ["test", "check"].into_iter().find(has_target).map(|target| proposal("make", "", &format!("make {target}")))
    }
}

fn proposal(program: &'static str, setup: &str, verify: &str) -> Proposal {
    Proposal { program, commands: Commands { setup: setup.into(), verify: verify.into() } }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TESTED: &str = r#"{"scripts": {"test": "node --test"}}"#;

    #[test]
    fn what_each_kind_of_project_is_proposed() {
        let pip = "python3 -m venv .venv && .venv/bin/pip install -q pytest";
        let (with_list, with_package) = (format!("{pip} -r requirements.txt"), format!("{pip} -e ."));
        let pytest = ".venv/bin/python -m pytest -q";
        #[rustfmt::skip]
        let rows = [
            ("Cargo.toml Cargo.lock", "", "", Some(("cargo fetch --locked", "cargo test --workspace --locked"))),
            ("Cargo.toml", "", "test:", Some(("cargo fetch", "cargo test --workspace"))),
            ("go.mod", "", "", Some(("go mod download", "go test ./..."))),
            ("pyproject.toml uv.lock", "", "", Some(("uv sync --frozen", pytest))),
            ("setup.py", "", "", Some((&with_package, pytest))),
            ("requirements.txt", "", "", Some((&with_list, pytest))),
            ("package-lock.json", TESTED, "", Some(("npm ci", "npm test"))),
            ("pnpm-lock.yaml", TESTED, "", Some(("pnpm install --frozen-lockfile", "pnpm test"))),
            ("", TESTED, "", Some(("npm install --no-package-lock", "npm test"))),
            ("", r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#, "", None),
            ("", "{", "", None),
            ("", "", "all: a\nlint check: all\n\t./t", Some(("", "make check"))),
            ("", "", ".PHONY: test\ntest := 1\nx = test: y\nall:\n\ttest: -f a", None),
            ("docs/requirements.txt tools/Cargo.toml", "", "", None),
        ];
        for (files, package_json, makefile, expected) in rows {
            let paths: Vec<_> = files.split(' ').map(Into::into).collect();
            let proposals = Project { paths: &paths, package_json, makefile }.proposals();
            let first = proposals.first().map(|it| (it.commands.setup.as_str(), it.commands.verify.as_str()));
            assert_eq!(first, expected, "{files} {package_json} {makefile}");
        }
    }

    #[test]
    fn after_a_failure_no_other_languages_tests_are_proposed() {
        let project = Project { paths: &["setup.py".into()], package_json: TESTED, makefile: "test:" };
        let programs: Vec<_> = project.proposals().iter().map(|proposal| proposal.program).collect();
        assert_eq!(programs, ["python3", "python3", "make"]);
    }
}
