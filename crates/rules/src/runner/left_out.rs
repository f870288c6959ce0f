//! Files in a workspace that are no part of the agent's change.

/// What tools make by themselves. Nobody needs to be told that these are left out.
#[rustfmt::skip]
const TOOLS_OUTPUT: [&str; 11] = [
    "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".venv", ".tox", ".coverage", "node_modules", "target",
    ".gradle", ".DS_Store",
];

pub fn is_worth_naming(path: &str) -> bool {
    !path.ends_with(".pyc") && !path.split('/').any(|name| TOOLS_OUTPUT.contains(&name))
}

/// A tool writes such a file whole, so the setup's part of it cannot be taken out of the agent's.
pub fn is_lockfile(path: &str) -> bool {
    let ends = [".lock", ".lockb", ".lockfile", "-lock.json", ".lock.json", "-lock.yaml", "shrinkwrap.json", "go.sum"];
    ends.iter().any(|end| path.ends_with(end))
}

/// Which of the setup's files the agent asks to have committed. `git add -A` stages them along with its own, and that
/// asks for nothing.
pub fn asked_for<Path>(staged: Vec<Path>, is_setups: impl Fn(&Path) -> bool) -> Vec<Path> {
    if staged.iter().all(is_setups) { staged } else { Vec::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_setups_files_are_asked_for_only_by_staging_nothing_else() {
        for (staged, expected) in [(vec!["setup's"], vec!["setup's"]), (vec!["setup's", "own"], vec![])] {
            assert_eq!(asked_for(staged, |path| *path == "setup's"), expected);
        }
    }

    #[test]
    fn a_tools_output_is_not_named() {
        for (path, expected) in [("web/lib/", true), ("src/__pycache__/", false), ("target/", false), ("targets", true)]
        {
            assert_eq!(is_worth_naming(path), expected, "{path}");
        }
    }
}
