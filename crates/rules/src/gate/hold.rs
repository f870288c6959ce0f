//! How a person says "do not merge this yet": with a label, or with words in the title.

use super::input::GatePolicy;
use super::pull::Pull;
use crate::model::{Issue, Label};

const TITLE_MARKS: [&str; 4] = ["wip", "do not merge", "don t merge", "dnm"];

/// A hold on the issue holds all of its pull requests.
pub fn is_on_hold(issue: &Issue, pull: &Pull, policy: &GatePolicy) -> bool {
    let is_marked = marks_in(&pull.as_issue.title).iter().any(|mark| pull.history.title_marks.contains(mark));
    is_marked || has_hold_label(&pull.as_issue, policy) || has_hold_label(issue, policy)
}

pub fn has_hold_label(issue: &Issue, policy: &GatePolicy) -> bool {
    issue.labels.iter().any(|label| policy.hold_labels.iter().any(|hold| is_form_of(label, hold)))
}

/// Repositories decorate their labels, as in `🚫 DO NOT MERGE`, and group them, as in `do-not-merge/hold`.
fn is_form_of(label: &Label, hold: &Label) -> bool {
    let wanted = words(hold.as_str());
    let group = label.as_str().split('/').next().unwrap_or_default();
    label == hold || !wanted.is_empty() && (words(label.as_str()) == wanted || words(group) == wanted)
}

/// The marks, such as `wip`, that a title has as whole words.
pub fn marks_in(title: &str) -> Vec<&'static str> {
    let title = format!(" {} ", words(title));
    TITLE_MARKS.into_iter().filter(|mark| title.contains(&format!(" {mark} "))).collect()
}

/// In lower case, with one space between them and nothing else.
fn words(text: &str) -> String {
    let words: Vec<_> = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.join(" ").to_lowercase()
}
