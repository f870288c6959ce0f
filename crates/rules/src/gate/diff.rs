//! A pull request's diff in the pages that a reviewing agent is shown, and when it is too large for that.

use crate::model::ChangedFile;
use crate::text;

/// They go by name, since the writer could mark any file as generated in `.gitattributes`.
const GENERATED_ENDINGS: [&str; 13] = [
    ".lock",
    ".lockb",
    "-lock.json",
    "-lock.yaml",
    ".lock.json",
    ".lockfile",
    "npm-shrinkwrap.json",
    "go.sum",
    ".min.js",
    ".min.css",
    ".js.map",
    ".pb.go",
    "_pb2.py",
];
const PAGE_CHARACTERS: usize = 30_000;
/// Ten pages, or about 75,000 tokens. A reviewer that is shown more forgets the start.
pub const DIFF_LIMIT: usize = 10 * PAGE_CHARACTERS;

/// It is filled file by file, so that reading can stop once it is too large.
#[derive(Default)]
pub struct Diff {
    characters: Vec<char>,
    files: usize,
    hides_text: bool,
}

impl Diff {
    pub fn add(&mut self, file: &ChangedFile) {
        let from = file.earlier_name.as_ref().map(|name| format!(" from {name:?}")).unwrap_or_default();
        let no_patch = "[the forge shows no diff: the file is binary, too large, or only moved]";
        let patch = file.patch.as_deref().unwrap_or(no_patch);
        let section = format!("=== {:?} ({}{from})\n{patch}\n", file.name, file.description);
        self.characters.extend(text::reveal(&section).chars());
        self.files += 1;
        // Changed lines with no patch are text that the forge found too large to show.
        self.hides_text |= file.patch.is_none() && file.changed_lines > 0;
    }

    /// As [`Self::add`], for a reviewer that has the files: a lockfile or a generated file is only named.
    pub fn add_or_name(&mut self, file: &ChangedFile) {
        let name = file.name.rsplit('/').next().unwrap_or_default();
        if GENERATED_ENDINGS.iter().any(|ending| name.ends_with(ending)) {
            let patch = Some("[not shown, since its name is that of a lockfile or a generated file]".to_owned());
            self.add(&ChangedFile { patch, ..file.clone() });
        } else {
            self.add(file);
        }
    }

    pub fn is_too_large(&self) -> bool {
        self.hides_text || self.characters.len() > DIFF_LIMIT
    }

    /// `None` if no agent can be shown all of it. That includes a forge that lists fewer than `changed_file_count`.
    pub fn into_pages(self, changed_file_count: u32) -> Option<Vec<String>> {
        if self.is_too_large() || self.files < changed_file_count as usize {
            return None;
        }
        Some(self.characters.chunks(PAGE_CHARACTERS).map(String::from_iter).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diff(patch: Option<String>, changed_lines: u64) -> Diff {
        let mut diff = Diff::default();
        diff.add(&ChangedFile {
            name: "a".into(),
            earlier_name: None,
            description: "added".into(),
            patch,
            changed_lines,
        });
        diff
    }

    /// Its heading counts toward the size.
    fn diff_of_size(characters: usize) -> Diff {
        let heading = diff(Some(String::new()), 1).characters.len();
        diff(Some("é".repeat(characters - heading)), 1)
    }

    #[test]
    fn an_agent_is_shown_all_of_a_diff_in_up_to_ten_pages_or_none_of_it() {
        for (name, diff, changed_file_count, pages) in [
            ("one full page", diff_of_size(30_000), 1, Some(1)),
            ("just over a page", diff_of_size(30_001), 1, Some(2)),
            ("ten full pages", diff_of_size(300_000), 1, Some(10)),
            ("just over ten pages", diff_of_size(300_001), 1, None),
            ("a binary file", diff(None, 0), 1, Some(1)),
            ("text that the forge hides", diff(None, 5), 1, None),
            ("a file that the forge leaves out", diff_of_size(100), 2, None),
        ] {
            assert_eq!(diff.into_pages(changed_file_count).map(|pages| pages.len()), pages, "{name}");
        }
    }
}
