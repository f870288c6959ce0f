//! Files in a workspace that are no part of the agent's change.

/// What tools make by themselves. Nobody needs to be told that these are left out.
#[rustfmt::skip]
const TOOLS_OUTPUT: [&str; 10] = [
    "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".venv", ".tox", ".coverage", "node_modules",
    ".gradle", ".DS_Store",
];

/// Whether a file that was left out should be reported. Caches and build output need not be.
pub fn is_worth_naming(path: &str) -> bool {
    // Further down, `target` may be source.
    !path.starts_with("target/") && !path.ends_with(".pyc") && !path.split('/').any(|name| TOOLS_OUTPUT.contains(&name))
}

/// Whether the path is a package manager's lockfile. A tool writes such a file whole, so the setup's part of it cannot
/// be taken out of the agent's.
pub fn is_lockfile(path: &str) -> bool {
    let ends = [".lock", ".lockb", ".lockfile", "-lock.json", ".lock.json", "-lock.yaml", "shrinkwrap.json", "go.sum"];
    ends.iter().any(|end| path.ends_with(end))
}

/// A file of the setup's that the agent has staged, along with no file of its own.
pub struct Staged {
    pub is_lockfile: bool,
    pub is_tracked: bool,
    /// Whether it has changed since the setup.
    pub is_edited: bool,
    pub sets_a_secret: bool,
    /// Whether the agent has changed no file but the setup's.
    pub is_all_there_is: bool,
}

impl Staged {
    /// Whether the agent means it to be committed whole. `git commit -a` can stage it by accident.
    pub fn is_asked_for(&self) -> bool {
        match self {
            Self { is_lockfile: true, .. } => true,
            Self { sets_a_secret: true, .. } => false,
            // The agent's own lines in a tracked file count anyway.
            Self { is_edited: true, is_tracked, .. } => !is_tracked,
            Self { is_all_there_is, .. } => *is_all_there_is,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_staged_file_of_the_setups_is_asked_for_only_where_that_is_no_accident() {
        let plain = || Staged {
            is_lockfile: false,
            is_tracked: true,
            is_edited: false,
            sets_a_secret: false,
            is_all_there_is: true,
        };
        for (name, staged, expected) in [
            ("alone", plain(), true),
            ("beside other work", Staged { is_all_there_is: false, ..plain() }, false),
            ("a lockfile beside other work", Staged { is_lockfile: true, is_all_there_is: false, ..plain() }, true),
            ("with a password", Staged { sets_a_secret: true, ..plain() }, false),
            ("edited", Staged { is_edited: true, ..plain() }, false),
            ("new, and edited", Staged { is_edited: true, is_tracked: false, ..plain() }, true),
        ] {
            assert_eq!(staged.is_asked_for(), expected, "{name}");
        }
    }

    #[test]
    fn a_tools_output_is_not_named() {
        for (path, expected) in
            [("web/lib/", true), ("src/__pycache__/", false), ("target/", false), ("src/target/", true)]
        {
            assert_eq!(is_worth_naming(path), expected, "{path}");
        }
    }
}
