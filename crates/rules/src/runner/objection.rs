//! What the runner does not push.

use std::fmt::{self, Display};

use crate::text::code_span;

pub const LARGEST_FILE: u64 = 10_000_000;
/// The size limit for a whole change, in bytes. All of it is searched for keys, in memory.
pub const LARGEST_CHANGE: u64 = 100_000_000;
const OBJECTIONS_SHOWN: usize = 20;
/// Paths that are protected whatever `protected_paths` says, since they decide what is fetched with the token.
const ALWAYS_PROTECTED: [&str; 2] = ["/.gitmodules", "/.lfsconfig"];

/// A reason not to push an agent's change. One that is about a single file holds its path.
#[derive(Clone, Debug, PartialEq)]
pub enum Objection {
    Protected(String),
    LargeFile(String),
    LargeChange,
    NestedRepository(String),
    Key(String),
    ConflictMarkers(String),
    /// Git cannot read the files. It holds git's message.
    Unreadable(String),
    /// The path has an attribute `filter` that the runner cannot run, so it would be stored wrongly.
    Filter {
        path: String,
        name: String,
    },
    MissingLfsFile(String),
    Submodule(String),
    /// The agent's edit cannot be told apart from the setup's.
    MixedWithSetup(String),
    /// The agent has edited it on another commit, and the edit does not apply to the issue's.
    EditedElsewhere(String),
    /// It had a conflict with no markers, such as a binary file's, and the agent was stopped before it got there.
    Unresolved(String),
    /// The agent has left a reset or a rebase half done, so its files undo commits.
    HalfRewound,
    /// The agent has merged in commits that are not its own.
    OtherBranch,
    /// Some of the agent's work is not in the work tree.
    PutAside,
}

impl Objection {
    /// Whether the other files can be saved for the next attempt.
    pub fn leaves_the_rest(&self) -> bool {
        // A conflict cannot be left out: either side of it would undo the other.
        let is_conflict = matches!(self, Self::ConflictMarkers(_) | Self::Unresolved(_));
        !is_conflict && !matches!(self, Self::LargeChange | Self::Unreadable(_) | Self::OtherBranch | Self::HalfRewound)
    }

    pub fn path(&self) -> Option<&str> {
        match self {
            Self::Protected(path)
            | Self::LargeFile(path)
            | Self::NestedRepository(path)
            | Self::Key(path)
            | Self::ConflictMarkers(path)
            | Self::Filter { path, .. }
            | Self::MissingLfsFile(path)
            | Self::Submodule(path)
            | Self::MixedWithSetup(path)
            | Self::Unresolved(path)
            | Self::EditedElsewhere(path) => Some(path),
            Self::LargeChange | Self::Unreadable(_) | Self::OtherBranch | Self::HalfRewound | Self::PutAside => None,
        }
    }
}

impl Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Protected(path) => write!(f, "{} is a protected path", code_span(path)),
            Self::LargeFile(path) => write!(f, "{} is over 10 MB", code_span(path)),
            Self::Unreadable(said) => write!(f, "git cannot read the files: {}", code_span(said)),
            Self::LargeChange => write!(f, "the changed files are over 100 MB together"),
            Self::NestedRepository(path) => write!(f, "{} is a nested repository", code_span(path)),
            Self::Key(path) => write!(f, "{} has what looks like a secret key", code_span(path)),
            Self::ConflictMarkers(path) => write!(f, "{} has conflict markers", code_span(path)),
            Self::Filter { path, name } if name == "lfs" => {
                write!(f, "{} needs git-lfs, which the runner's machine lacks", code_span(path))
            }
            Self::Filter { path, name } => {
                write!(f, "{} needs the filter {}, which the runner cannot run", code_span(path), code_span(name))
            }
            Self::MissingLfsFile(path) => write!(f, "{} points to an LFS file that is not there", code_span(path)),
            Self::Submodule(path) => {
                write!(f, "{} is a submodule, and has changes that its own repository lacks", code_span(path))
            }
            Self::MixedWithSetup(path) => {
                write!(f, "{} has an edit on or beside lines that `setup_command` wrote", code_span(path))
            }
            Self::EditedElsewhere(path) => {
                write!(
                    f,
                    "{} was edited on another commit, and the edit conflicts with the issue's branch",
                    code_span(path)
                )
            }
            Self::Unresolved(path) => write!(f, "{} has a conflict that is not resolved", code_span(path)),
            Self::HalfRewound => write!(f, "a reset or a rebase has left files as they were in an older commit"),
            Self::OtherBranch => write!(f, "commits of another branch are merged in"),
            Self::PutAside => {
                write!(f, "a stash, another local branch or another work tree has work that the folder lacks")
            }
        }
    }
}

/// The first objections as a Markdown list, with a count of the rest.
pub fn list(objections: &[Objection]) -> String {
    let mut lines: Vec<_> =
        objections.iter().take(OBJECTIONS_SHOWN).map(|objection| format!("- {objection}")).collect();
    if objections.len() > OBJECTIONS_SHOWN {
        lines.push(format!("- and {} more", objections.len() - OBJECTIONS_SHOWN));
    }
    lines.join("\n")
}

/// The setting `protected_paths`, and the paths that are protected whatever it says.
pub fn protected(protected_paths: &[String]) -> impl Iterator<Item = &str> {
    protected_paths.iter().map(String::as_str).chain(ALWAYS_PROTECTED)
}

/// `protected_paths` as git's pathspecs. As in `.gitignore`, a name with no slash in it counts in every folder.
pub fn pathspecs(protected_paths: &[String]) -> Vec<String> {
    let mut pathspecs = Vec::new();
    for typed in protected(protected_paths) {
        let typed = typed.trim_end_matches('/');
        let folder = if typed.contains('/') { "" } else { "**/" };
        let glob = typed.trim_start_matches("./").trim_start_matches('/');
        pathspecs.extend(["", "/**"].map(|below| format!(":(glob,icase){folder}{glob}{below}")));
    }
    pathspecs
}

/// The lines that a patch of git's adds to one file.
#[derive(Debug, PartialEq)]
pub struct Added {
    pub path: String,
    pub text: String,
}

impl Added {
    /// Splits a patch into the lines that it adds to each file. The paths in `patch` must have no `a/` and `b/`
    /// prefixes.
    pub fn by_file(patch: &str) -> Vec<Self> {
        let mut files: Vec<Self> = Vec::new();
        let mut is_in_header = false;
        for line in patch.split('\n') {
            if line.starts_with("diff ") || line.starts_with("@@") {
                is_in_header = line.starts_with("diff ");
            } else if is_in_header {
                // Git ends a name that has a space in it with a tab.
                let path = line.strip_prefix("+++ ").map(|path| path.trim_end_matches('\t'));
                files.extend(path.map(|path| Self { path: path.into(), text: String::new() }));
            } else if let (Some(added), Some(file)) = (line.strip_prefix('+'), files.last_mut()) {
                file.text.extend([added, "\n"]);
            }
        }
        files
    }

    pub fn conflict_markers(&self) -> impl Iterator<Item = &str> {
        self.text.lines().filter(|line| line.starts_with("<<<<<<< ") || line.starts_with(">>>>>>> "))
    }

    /// The id of the file that it points to, if it is all or part of an LFS pointer.
    pub fn lfs_id(&self) -> Option<&str> {
        let id = self.text.lines().take(2).find_map(|line| line.strip_prefix("oid sha256:"))?;
        Some(id).filter(|id| id.len() == 64 && id.chars().all(|c| c.is_ascii_hexdigit()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_added_lines_count() {
        for (lines, expected) in
            [("+one\n-two\n+three", "one\nthree\n"), ("+++ b.rs\n+one", "++ b.rs\none\n"), ("-one", "")]
        {
            let patch = format!("diff --git a b.rs a b.rs\n--- a b.rs\t\n+++ a b.rs\t\n@@ -1 +1 @@\n{lines}\n");
            assert_eq!(Added::by_file(&patch), [Added { path: "a b.rs".into(), text: expected.into() }], "{lines}");
        }
    }

    #[test]
    fn an_underlined_title_is_no_conflict() {
        let added = Added { path: "a".into(), text: "Title\n=======\n<<<<<<< ours\n".into() };
        assert_eq!(added.conflict_markers().collect::<Vec<_>>(), ["<<<<<<< ours"]);
    }
}
