//! A pull request's changes. The list of files has no patches, so they are cut from the whole diff.

use async_trait::async_trait;
use rules::model::{ChangedFile, PullKey};
use serde::Deserialize;

use super::Gitea;
use crate::error::Result;
use crate::forge::Pager;

/// No line inside a file's changes starts so: each has a sign or a space first.
const NEXT_FILE: &str = "\ndiff --git ";

#[derive(Deserialize)]
struct File {
    filename: String,
    previous_filename: Option<String>,
    status: String,
    changes: u64,
}

/// It has one page.
pub struct WholeDiff<'g> {
    pub gitea: &'g Gitea<'g>,
    /// `None` once it has been read.
    pub pull: Option<PullKey>,
}

#[async_trait(?Send)]
impl Pager<ChangedFile> for WholeDiff<'_> {
    async fn next_page(&mut self) -> Result<Option<Vec<ChangedFile>>> {
        let Some(pull) = self.pull.take() else { return Ok(None) };
        let files = self.gitea.all_pages(self.gitea.pull_url(&pull, "/files")).await?;
        let diff = match self.gitea.fetch(&self.gitea.pull_url(&pull, ".diff")).await {
            Ok(response) => String::from_utf8_lossy(&response.body).into_owned(),
            // It is past the limit on an answer's size.
            Err(error) if error.is_unreadable() => String::new(),
            Err(error) => return Err(error),
        };
        Ok(Some(with_patches(files, &diff)))
    }
}

/// Both are in git's order. If they do not pair up, no file gets a patch, and each says that it hides something.
fn with_patches(files: Vec<File>, diff: &str) -> Vec<ChangedFile> {
    let diff = format!("\n{diff}");
    let sections: Vec<_> = diff.split(NEXT_FILE).skip(1).collect();
    let do_pair_up = sections.len() == files.len();
    let mut changed = Vec::new();
    for (place, file) in files.into_iter().enumerate() {
        changed.push(ChangedFile {
            name: file.filename,
            earlier_name: file.previous_filename,
            description: file.status,
            patch: if do_pair_up { Some(format!("diff --git {}", sections[place].trim_end())) } else { None },
            changed_lines: if do_pair_up { file.changes } else { file.changes.max(1) },
        });
    }
    changed
}
