//! Which files of the repository `setup_command` and `verify_command` run. It is a reading of shell text, so it errs
//! toward finding too many.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::settings::Runner;

const INTERPRETERS: [&str; 10] = ["sh", "bash", "zsh", ".", "source", "node", "ruby", "perl", "python", "python3"];
const SCRIPT_ENDINGS: [&str; 10] = [".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".mk"];
const CONFIG_ENDINGS: [&str; 6] = [".cfg", ".ini", ".toml", ".json", ".yml", ".yaml"];
/// Each file with named recipes, and the programs that read it.
const RECIPE_FILES: [(&str, &[&str]); 3] =
    [("Makefile", &["make", "gmake"]), ("justfile", &["just"]), ("package.json", &["npm", "yarn", "pnpm", "bun"])];

/// The files that the two commands run, by the paths that they use.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scripts {
    /// Those that a command itself runs. They can be restored.
    named: BTreeSet<String>,
    /// Those that a recipe or another script may run, and those that a command passes to a program.
    reached: BTreeSet<String>,
    /// The files of the base whose text would tell more.
    pub to_read: BTreeSet<String>,
}

impl Scripts {
    /// `texts` has the base's files that have been read so far, by path.
    pub fn of(settings: &Runner, texts: &BTreeMap<String, String>) -> Self {
        let mut shell = format!("{}\n{}", settings.setup_command, settings.verify_command);
        let mut scripts = Self { named: run_by(&shell), reached: passed_by(&shell), to_read: BTreeSet::new() };
        let mut added = BTreeSet::new();
        loop {
            let said: BTreeSet<_> = commands(&shell).flatten().map(str::to_owned).collect();
            let run = run_by(&shell);
            let is_used = |programs: &[&str]| programs.iter().any(|program| said.contains(*program));
            let recipe_files = RECIPE_FILES.iter().filter(|(_, programs)| is_used(programs));
            let mut more = Vec::new();
            for path in recipe_files.map(|&(path, _)| path).chain(run.iter().map(String::as_str).filter(is_shell)) {
                match texts.get(path) {
                    Some(text) => more.extend(parts_in_use(path, text, &said)),
                    None => _ = scripts.to_read.insert(path.to_owned()),
                }
            }
            more.retain(|part| added.insert(part.clone()));
            if more.is_empty() {
                scripts.reached.extend(run);
                return scripts;
            }
            shell = format!("{shell}\n{}", more.join("\n"));
        }
    }

    pub fn names(&self, path: &str) -> bool {
        has(&self.named, path)
    }

    pub fn reaches(&self, path: &str) -> bool {
        has(&self.reached, path)
    }
}

/// A command may change its folder first.
fn has(names: &BTreeSet<String>, path: &str) -> bool {
    names.iter().any(|name| path == name || path.ends_with(&format!("/{name}")))
}

fn is_shell(path: &&str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    !name.contains('.') || name.ends_with("sh")
}

/// The words of each simple command, without its options.
fn commands(shell: &str) -> impl Iterator<Item = Vec<&str>> {
    shell.split([';', '&', '|', '\n', '(', ')', '`']).map(|command| {
        let words = command.split([' ', '\t', '=', '<']).map(|word| word.trim_matches(['"', '\'', '@']));
        words.filter(|word| !word.is_empty() && !word.starts_with('-')).collect()
    })
}

/// The paths that stand as a program, or follow an interpreter.
fn run_by(shell: &str) -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    for words in commands(shell) {
        for (place, word) in words.iter().enumerate() {
            let follows_interpreter = place > 0 && INTERPRETERS.contains(&words[place - 1]);
            let is_program = place == 0 && word.contains('/') || word.starts_with("./") || word.ends_with(".sh");
            if follows_interpreter || is_program {
                // As in `$ROOT/ci/run`.
                let parts = word.split('/').filter(|part| !matches!(*part, "" | "." | "..") && !part.contains('$'));
                paths.insert(parts.collect::<Vec<_>>().join("/"));
            }
        }
    }
    paths.remove("");
    paths
}

/// The other words that look like a script or a file of settings.
fn passed_by(shell: &str) -> BTreeSet<String> {
    let is_path = |word: &&str| SCRIPT_ENDINGS.iter().chain(&CONFIG_ENDINGS).any(|end| word.ends_with(end));
    commands(shell).flatten().filter(is_path).map(str::to_owned).collect()
}

/// A script's whole text, or the recipes whose names are among the words that have been `said`.
fn parts_in_use(path: &str, text: &str, said: &BTreeSet<String>) -> Vec<String> {
    match path {
        "package.json" => {
            let manifest: Value = serde_json::from_str(text).unwrap_or_default();
            let is_said = |name: &str| {
                ["", "pre", "post"].iter().any(|hook| name.strip_prefix(hook).is_some_and(|name| said.contains(name)))
            };
            let recipes = manifest["scripts"].as_object().into_iter().flatten().filter(|(name, _)| is_said(name));
            recipes.filter_map(|(_, recipe)| Some(recipe.as_str()?.to_owned())).collect()
        }
        "Makefile" | "justfile" => lines_in_use(text, said),
        _ => vec![text.to_owned()],
    }
}

/// Of a Makefile: its variables, its first recipe, which is the default, and those that are named.
fn lines_in_use(makefile: &str, said: &BTreeSet<String>) -> Vec<String> {
    let mut lines = Vec::new();
    let mut is_first = true;
    let mut is_in_use = true;
    for line in makefile.lines().filter(|line| !line.starts_with(['.', '#']) && !line.trim().is_empty()) {
        let rule = line.split_once(':').filter(|(targets, _)| !targets.contains('=') && !line.contains(":="));
        match rule {
            _ if line.starts_with([' ', '\t']) => lines.extend(is_in_use.then(|| line.to_owned())),
            Some((targets, needs)) => {
                is_in_use = is_first || targets.split_whitespace().any(|target| said.contains(target));
                is_first = false;
                lines.extend(is_in_use.then(|| format!("make {needs}")));
            }
            None => lines.push(line.split_once('=').map_or(line, |(_, value)| value).to_owned()),
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::samples::*;

    #[test]
    fn scripts_are_followed_through_recipes_and_other_scripts() {
        let texts = [
            (
                "Makefile",
                ".PHONY: all\nall:\n\tcc main.c\ncheck: lint\n\t@./verify\nlint:\n\tpython3 tools/lint.py\nrun:\n\tnode app.js",
            ),
            (
                "package.json",
                r#"{"scripts": {"test": "npm run unit", "preunit": "node prepare.js", "start": "node app.js"}}"#,
            ),
            ("verify", "\"$ROOT\"/hack/all.sh"),
        ];
        let texts = texts.map(|(path, text)| (path.to_owned(), text.to_owned())).into();
        let paths = ["verify", "hack/all.sh", "tools/lint.py", "prepare.js", "ci.cfg", "app.js", "main.c"];
        for (command, named, reached) in [
            ("bash -e verify", "verify", "verify hack/all.sh"),
            ("make check", "", "verify hack/all.sh tools/lint.py"),
            ("npm test", "", "prepare.js"),
            ("pytest -c ci.cfg && eslint app.js", "", "ci.cfg app.js"),
            ("cargo test", "", ""),
        ] {
            let scripts = Scripts::of(&settings(json!({"verify_command": command})).queues[0].runner, &texts);
            let those = |applies: &dyn Fn(&str) -> bool| paths.into_iter().filter(|it| applies(it)).collect::<Vec<_>>();
            assert_eq!(those(&|path| scripts.names(path)).join(" "), named, "{command}");
            assert_eq!(those(&|path| scripts.reaches(path)).join(" "), reached, "{command}");
        }
    }
}
