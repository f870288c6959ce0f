//! What an issue's agents and commands have printed. It keeps its newest part, whatever they print.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use rules::text::KnownSecrets;

use super::{newest_first, on_disk};
use crate::error::Result;

/// The size in bytes beyond which a transcript's older part is dropped.
const LARGEST: u64 = 4_000_000;
const TRANSCRIPTS_KEPT: usize = 200;

pub struct TranscriptWriter {
    path: PathBuf,
    file: File,
    size: u64,
    secrets: KnownSecrets,
}

impl TranscriptWriter {
    /// Opens the file to append to it. `starts_anew` empties it first, and deletes the oldest transcripts of other
    /// issues.
    pub fn open(path: PathBuf, starts_anew: bool, secrets: KnownSecrets) -> Result<Self> {
        let folder = path.parent().expect("it lies in a folder");
        let open = || {
            fs::create_dir_all(folder)?;
            let file = File::options().create(true).append(true).open(&path)?;
            if starts_anew {
                file.set_len(0)?;
                newest_first(folder).iter().skip(TRANSCRIPTS_KEPT).try_for_each(fs::remove_file)?;
            }
            Ok((file.metadata()?.len(), file))
        };
        let (size, file) = open().map_err(on_disk(folder))?;
        Ok(Self { path, file, size, secrets })
    }

    /// Appends text, with secrets removed. Errors are ignored, since they are no reason to stop the work.
    pub fn add(&mut self, text: &str) {
        if self.size > LARGEST {
            let _ = self.drop_older_part();
        }
        let text = self.secrets.scrub_quickly(text);
        self.size += text.len() as u64;
        let _ = self.file.write_all(text.as_bytes());
    }

    fn drop_older_part(&mut self) -> std::io::Result<()> {
        let all = fs::read(&self.path)?;
        let newest = &all[all.len().saturating_sub(LARGEST as usize / 4)..];
        self.file.set_len(0)?;
        self.size = newest.len() as u64;
        self.file.write_all(b"[Earlier output is left out.]\n")?;
        self.file.write_all(newest)
    }
}
