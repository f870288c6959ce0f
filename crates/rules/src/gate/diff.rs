//! A pull request's diff in the pages that a reviewing agent is shown, and when it is too large for that.

use crate::model::ChangedFile;
use crate::text;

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
        let no_patch = "[GitHub shows no diff: the file is binary, too large, or only moved]";
        let patch = file.patch.as_deref().unwrap_or(no_patch);
        let section = format!("=== {:?} ({}{from})\n{patch}\n", file.name, file.description);
        self.characters.extend(text::reveal(&section).chars());
        self.files += 1;
        // Changed lines with no patch are text that the forge found too large to show.
        self.hides_text |= file.patch.is_none() && file.changed_lines > 0;
    }

    pub fn is_too_large(&self) -> bool {
        self.hides_text || self.characters.len() > DIFF_LIMIT
    }

    /// `None` if no agent can be shown all of it. That includes a forge that lists fewer than `changed_files`.
    pub fn into_pages(self, changed_files: u32) -> Option<Vec<String>> {
        if self.is_too_large() || self.files < changed_files as usize {
            return None;
        }
        Some(self.characters.chunks(PAGE_CHARACTERS).map(String::from_iter).collect())
    }
}
