//! A pull request's diff, in the pages that a reviewer is shown.

use jiff::SignedDuration;
use rules::model::{ChangedFile, IssueNumber, PullStatus};
use rules::text;

use super::Pipeline;
use crate::error::Result;
use crate::forge::PullReader;

pub const PAGE_CHARACTERS: usize = 30_000;
/// About 75,000 tokens. A reviewer that is shown more forgets the start.
pub const MOST_PAGES: usize = 10;
const REMEMBER_SIZE: SignedDuration = SignedDuration::from_hours(24);

pub enum Diff {
    Pages(Vec<String>),
    /// No agent can be shown all of it.
    TooLarge,
}

impl Pipeline<'_> {
    pub(super) async fn diff(&self, pull: IssueNumber, gate: &PullStatus) -> Result<Diff> {
        let (github, mut text, mut listed) = (&self.worker.github, String::new(), 0);
        let mut cursor = github.changed_files(&self.key(pull));
        while let Some(files) = github.more_files(&mut cursor).await? {
            listed += files.len();
            text.extend(files.iter().map(section));
            // Changed lines with no patch are text that GitHub found too large to show.
            let hides_text = files.iter().any(|file| file.patch.is_none() && file.changed_lines > 0);
            if hides_text || text.chars().count() > MOST_PAGES * PAGE_CHARACTERS {
                return Ok(Diff::TooLarge);
            }
        }
        // GitHub lists 3,000 files at most.
        if listed < gate.changed_files as usize {
            return Ok(Diff::TooLarge);
        }
        let characters: Vec<char> = text.chars().collect();
        Ok(Diff::Pages(characters.chunks(PAGE_CHARACTERS).map(String::from_iter).collect()))
    }

    /// Measured once for each commit.
    pub(super) async fn is_diff_too_large(&self, pull: IssueNumber, gate: &PullStatus) -> Result<bool> {
        let key = format!("diff too large {} {} {}", self.key(pull), gate.head, gate.changed_files);
        if let Some(known) = self.worker.env.read(|tx| tx.cached(&key))? {
            return Ok(known);
        }
        let is_too_large = matches!(self.diff(pull, gate).await?, Diff::TooLarge);
        self.worker.env.write(|tx| tx.cache(&key, &is_too_large, tx.now + REMEMBER_SIZE))?;
        Ok(is_too_large)
    }
}

fn section(file: &ChangedFile) -> String {
    let from = file.earlier_name.as_ref().map(|name| format!(" from {name:?}")).unwrap_or_default();
    let patch = file.patch.as_deref().unwrap_or("[GitHub shows no diff: the file is binary, too large, or only moved]");
    text::reveal(&format!("=== {:?} ({}{from})\n{patch}\n", file.name, file.description))
}
