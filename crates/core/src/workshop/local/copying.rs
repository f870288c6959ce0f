//! Copies and moves the files of a build.

use std::fs;
use std::io;
use std::path::Path;

use super::processes::MARKER_VARIABLE;
use super::{last_error_line, on_disk};
use crate::error::{Code, Error, Result};

/// Copies all that is in one folder into another, with times, modes and links. Where the disk can, they share blocks.
pub async fn copy_contents(from: &Path, to: &Path, profile_marker: &str) -> Result<()> {
    fs::create_dir_all(to).map_err(on_disk(to))?;
    let mut copy = tokio::process::Command::new("cp");
    copy.arg("-a").args([from.join("."), to.into()]).kill_on_drop(true);
    copy.env(MARKER_VARIABLE, format!("{profile_marker}copy"));
    let output = copy.output().await.map_err(on_disk(to))?;
    if output.status.success() {
        return Ok(());
    }
    let said = last_error_line(&output).unwrap_or_default();
    Err(Error::new(Code::HostError, format!("a build cannot be copied: {said}")))
}

/// Moves all that is in one folder into another, descending into the folders that both have. It follows no link.
pub fn move_contents(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let twin = to.join(entry.file_name());
        if entry.file_type()?.is_dir() && twin.symlink_metadata().is_ok_and(|twin| twin.is_dir()) {
            move_contents(&entry.path(), &twin)?;
        } else {
            fs::rename(entry.path(), twin)?;
        }
    }
    Ok(())
}
