//! What the runner does not push.

use std::fmt::{self, Display};

use crate::text::{Scrubber, code_span};

pub const LARGEST_FILE: u64 = 10_000_000;
/// All of a change is searched for keys, in memory.
pub const LARGEST_CHANGE: u64 = 100_000_000;
const OBJECTIONS_SHOWN: usize = 20;

/// With a path, where it is about one.
#[derive(Clone, Debug, PartialEq)]
pub enum Objection {
    Protected(String),
    LargeFile(String),
    LargeChange,
    NestedRepository(String),
    Key(String),
    ConflictMarkers(String),
    /// With git's words.
    Unreadable(String),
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
        }
    }
}

pub fn list(objections: &[Objection]) -> String {
    let mut lines: Vec<_> =
        objections.iter().take(OBJECTIONS_SHOWN).map(|objection| format!("- {objection}")).collect();
    if objections.len() > OBJECTIONS_SHOWN {
        lines.push(format!("- and {} more", objections.len() - OBJECTIONS_SHOWN));
    }
    lines.join("\n")
}

/// `protected_paths` as git's pathspecs. As in `.gitignore`, a name with no slash in it counts in every folder.
pub fn pathspecs(protected_paths: &[String]) -> Vec<String> {
    let mut pathspecs = Vec::new();
    for typed in protected_paths {
        let typed = typed.trim_end_matches('/');
        let folder = if typed.contains('/') { "" } else { "**/" };
        let glob = typed.trim_start_matches("./").trim_start_matches('/');
        pathspecs.extend(["", "/**"].map(|below| format!(":(glob,icase){folder}{glob}{below}")));
    }
    pathspecs
}

/// Looks at the lines that a patch of git's adds.
pub fn in_patch(patch: &str, scrubber: Scrubber<'_>) -> Vec<Objection> {
    let mut objections = Vec::new();
    let mut path = "";
    let mut is_in_header = false;
    for line in patch.split('\n') {
        if line.starts_with("diff ") || line.starts_with("@@") {
            is_in_header = line.starts_with("diff ");
        } else if is_in_header {
            path = line.strip_prefix("+++ ").unwrap_or(path);
        } else if let Some(added) = line.strip_prefix('+')
            && let Some(objection) = in_line(added, path, scrubber)
            && !objections.contains(&objection)
        {
            objections.push(objection);
        }
    }
    objections
}

fn in_line(line: &str, path: &str, scrubber: Scrubber<'_>) -> Option<Objection> {
    if line.starts_with("<<<<<<< ") || line.starts_with(">>>>>>> ") {
        return Some(Objection::ConflictMarkers(path.into()));
    }
    if scrubber.finds_key(line) { Some(Objection::Key(path.into())) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_added_lines_count() {
        let key = format!("ghp_{}", "a".repeat(36));
        let found = |objection: fn(String) -> Objection| vec![objection("a.rs".into())];
        for (lines, expected) in [
            (format!("+let key = \"{key}\";\n+{key}"), found(Objection::Key)),
            (format!("+++ b.rs\n+{key}"), found(Objection::Key)),
            (format!("-{key}"), vec![]),
            ("+<<<<<<< ours".into(), found(Objection::ConflictMarkers)),
            ("+Title\n+=======".into(), vec![]),
        ] {
            let patch = format!("diff --git a.rs a.rs\n--- a.rs\n+++ a.rs\n@@ -1 +1 @@\n{lines}\n");
            assert_eq!(in_patch(&patch, Scrubber::default()), expected, "{lines}");
        }
    }
}
