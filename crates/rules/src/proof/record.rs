//! How a queue's merges have gone, by which a user learns how far to trust `review: auto`.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::model::{Action, Mark, Marker};
use crate::text;

/// The counts for one period.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Record {
    pub without_person: usize,
    pub with_person: usize,
    pub reverts: usize,
    /// Of the merges with a person, those that `auto` would have made alone.
    pub would_have_merged: usize,
    /// Of those, the ones that were approved with no further round.
    pub approved_unchanged: usize,
    /// The checks that have passed only on a second run.
    pub second_run_checks: BTreeSet<String>,
}

/// Whether no person has approved the merge. `on_pull` are the markers on its pull request.
pub fn was_merged_alone(on_pull: &[Marker]) -> bool {
    on_pull.iter().any(|marker| matches!(marker, Marker::Pipeline(Mark::MergedAlone { .. })))
}

impl Record {
    /// Counts one merged pull request, from its markers, oldest first.
    pub fn add_merge(&mut self, on_pull: &[Marker]) {
        let is_round =
            |marker: &Marker| matches!(marker, Marker::Pipeline(Mark::Answered { .. } | Mark::BaseMerged { .. }));
        for marker in on_pull.iter().rev().take_while(|marker| !is_round(marker)) {
            if let Marker::Pipeline(Mark::Rerun { checks, .. }) = marker {
                self.second_run_checks.extend(checks.iter().map(|name| text::line(name, 80)));
            }
        }
        if was_merged_alone(on_pull) {
            self.without_person += 1;
            return;
        }
        self.with_person += 1;
        let would_merge = |marker: &Marker| matches!(marker, Marker::Pipeline(Mark::Evidence(it)) if it.would_merge);
        if let Some(place) = on_pull.iter().position(would_merge) {
            let is_answer = |marker: &Marker| matches!(marker, Marker::Pipeline(Mark::Answered { .. }));
            self.would_have_merged += 1;
            self.approved_unchanged += usize::from(!on_pull[place..].iter().any(is_answer));
        }
    }

    /// Counts the reverts that were opened for one issue, from its markers, oldest first.
    pub fn add_reverts(&mut self, on_issue: &[Marker]) {
        let mut is_due = false;
        let mut is_open = false;
        for marker in on_issue {
            match marker {
                Marker::Pipeline(Mark::Broke(_)) => is_due = true,
                Marker::Handoff { action: Action::Review, .. } => {
                    is_open = std::mem::take(&mut is_due);
                    self.reverts += usize::from(is_open);
                }
                // The base has turned green by itself.
                Marker::Handoff { action: Action::Close, .. } => {
                    self.reverts -= usize::from(std::mem::take(&mut is_open))
                }
                _ => {}
            }
        }
    }

    /// A line for each count that says something.
    pub fn in_words(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if self.without_person + self.with_person + self.reverts > 0 {
            let (alone, with) = (self.without_person, self.with_person);
            let reverted = if self.reverts == 0 { "none".into() } else { format!("{} more", self.reverts) };
            lines.push(format!("{alone} merged without a person, {with} with one, and {reverted} reverted"));
        }
        if self.would_have_merged > 0 {
            let (would, unchanged) = (self.would_have_merged, self.approved_unchanged);
            lines.push(format!(
                "`review: auto` would have merged {would} more, of which {unchanged} had no change asked for"
            ));
        }
        if !self.second_run_checks.is_empty() {
            let names: Vec<_> = self.second_run_checks.iter().take(10).map(|name| text::code_span(name)).collect();
            lines.push(format!("Passed only on a second run: {}", names.join(", ")));
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proof::evidence::tests::proven;
    use crate::samples::*;

    #[test]
    fn a_merge_counts_by_who_approved_it_and_what_auto_had_said() {
        let alone = || Mark::MergedAlone { sha: head() };
        let evidence = || Mark::Evidence(proven());
        let round = || Mark::Answered {
            sha: head(),
            up_to: None,
            conflict: false,
            no_fix_for: None,
            record: Default::default(),
        };
        let with_person = || Record { with_person: 1, ..Record::default() };
        for (marks, expected) in [
            (vec![evidence(), alone()], Record { without_person: 1, ..Record::default() }),
            (vec![], with_person()),
            (vec![evidence()], Record { would_have_merged: 1, approved_unchanged: 1, ..with_person() }),
            (vec![evidence(), round()], Record { would_have_merged: 1, ..with_person() }),
        ] {
            let mut record = Record::default();
            record.add_merge(&marks.into_iter().map(Marker::Pipeline).collect::<Vec<_>>());
            assert_eq!(record, expected);
        }
    }
}
