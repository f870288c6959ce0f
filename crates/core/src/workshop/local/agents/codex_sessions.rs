//! Codex's session files, `sessions/YEAR/MONTH/DAY/rollout-TIME-THREAD.jsonl`, which gain a record with each model
//! call. A subagent has a file of its own, and its records name the main thread as their session.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rules::model::Spend;
use serde_json::Value;

use super::events::text_in;
use crate::workshop::local::entries;

const READ_EVERY: Duration = Duration::from_secs(1);
const RECORD: &str = "token_usage_record";

pub struct Sessions {
    folder: PathBuf,
    thread: Option<String>,
    read_at: Instant,
    bytes_read: HashMap<PathBuf, u64>,
    /// The calls that are counted already. A subagent's file can start with a copy of its parent's.
    counted_calls: HashSet<String>,
}

impl Sessions {
    /// Returns a reader of the sessions under `home`, which is `CODEX_HOME`.
    pub fn under(home: PathBuf) -> Self {
        Self {
            folder: home.join("sessions"),
            thread: None,
            read_at: Instant::now(),
            bytes_read: HashMap::new(),
            counted_calls: HashSet::new(),
        }
    }

    /// Sets the main thread, whose calls and subagents' calls are counted.
    pub fn follow(&mut self, thread: &str) {
        self.thread = Some(thread.into());
    }

    /// Whether it is time to read the files again.
    pub fn is_due(&self) -> bool {
        self.read_at.elapsed() >= READ_EVERY
    }

    /// Whether no call has been counted yet.
    pub fn is_empty(&self) -> bool {
        self.counted_calls.is_empty()
    }

    /// Adds to `spent` the calls that were recorded since the last read.
    pub fn read_new_records(&mut self, spent: &mut Vec<Spend>) {
        self.read_at = Instant::now();
        let Some(thread) = self.thread.clone() else { return };
        for file in self.files_since(&thread) {
            // What cannot be read now is tried again in a second.
            let _ = self.read_file(&file, &thread, spent);
        }
    }

    /// Returns the files of `thread` and of later threads, whose ids grow with time.
    fn files_since(&self, thread: &str) -> Vec<PathBuf> {
        let mut folders = vec![self.folder.clone()];
        for _year_month_day in 0..3 {
            folders = folders.iter().flat_map(|folder| entries(folder)).collect();
            folders.sort();
            // A run can last past midnight.
            folders.drain(..folders.len().saturating_sub(2));
        }
        let is_recent = |file: &PathBuf| {
            let name = file.file_stem().unwrap_or_default().to_string_lossy();
            name.get(name.len().saturating_sub(thread.len())..).is_some_and(|id| id >= thread)
        };
        // The agent can write here, and could leave a link to any of the user's files.
        let is_plain_file = |file: &PathBuf| file.symlink_metadata().is_ok_and(|found| found.is_file());
        folders.iter().flat_map(|day| entries(day)).filter(is_recent).filter(is_plain_file).collect()
    }

    fn read_file(&mut self, path: &Path, thread: &str, spent: &mut Vec<Spend>) -> io::Result<()> {
        let bytes_read = self.bytes_read.entry(path.into()).or_default();
        let mut file = BufReader::new(File::open(path)?);
        file.seek(SeekFrom::Start(*bytes_read))?;
        let mut line = String::new();
        while file.read_line(&mut line)? > 0 && line.ends_with('\n') {
            *bytes_read += line.len() as u64;
            if line.contains(RECORD)
                && let Ok(record) = serde_json::from_str::<Value>(&line)
                && let call = &record["payload"]
                && record["type"] == RECORD
                && call["session_id"] == thread
                && self.counted_calls.insert(format!("{} {}", call["thread_id"], call["thread_token_usage"]))
            {
                spend_in(text_in(&call["model"]), &call["usage"]).add_to(spent);
            }
            line.clear();
        }
        Ok(())
    }
}

pub fn spend_in(model: &str, usage: &Value) -> Spend {
    Spend::of(Some(model), &usage["input_tokens"], &usage["output_tokens"])
        .with_cache(&usage["cached_input_tokens"], &usage["cache_write_input_tokens"])
}
