//! The journal, with a line for each entry.

use rules::text::{self, grouped};

use super::{Style, Tone};
use crate::app::JournalEntry;

/// The newest `most` of them.
pub fn log(entries: &[JournalEntry], most: usize, style: Style) -> String {
    let left_out = entries.len().saturating_sub(most);
    let mut lines = Vec::new();
    if left_out > 0 {
        lines.push(format!("… {} earlier entries. Name an issue, or give --since.", grouped(left_out as i64)));
    }
    lines.extend(entries[left_out..].iter().map(|entry| line(entry, style)));
    lines.join("\n")
}

fn line(entry: &JournalEntry, style: Style) -> String {
    let JournalEntry { repo, caller, what, reason, times, .. } = entry;
    let number = entry.issue_number.map(|number| number.to_string()).unwrap_or_default();
    let mut said = match &entry.result {
        Some(result) => format!("{what}, for {reason}: {result}"),
        None if entry.is_open() => format!("{what}, for {reason}: no result"),
        None => format!("{}: {reason}", Tone::Heading.paint(what, style)),
    };
    if *times > 1 {
        said += &format!(", {} until {}", text::count(*times, "time"), entry.last_at.strftime("%m-%d %H:%M:%SZ"));
    }
    let quiet = |text: String| Tone::Quiet.paint(&text, style);
    let time = quiet(entry.at.strftime("%Y-%m-%d %H:%M:%SZ").to_string());
    format!("{time} {repo}{number} {said} {}", quiet(format!("({caller})")))
}
