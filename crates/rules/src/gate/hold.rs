//! How a person says "do not merge this yet": with a label, or with words in the title.

use super::input::GatePolicy;
use super::pull::Pull;
use crate::model::{Issue, Label, comparable};

const TITLE_HOLDS: [&str; 4] = ["wip", "do not merge", "don t merge", "dnm"];

/// A hold on the issue holds all of its pull requests.
pub fn is_on_hold(issue: &Issue, pull: &Pull, policy: &GatePolicy) -> bool {
    let is_marked = holds_in(&pull.as_issue.title).iter().any(|mark| pull.history.title_holds.contains(mark));
    is_marked || has_hold_label(&pull.as_issue, policy) || has_hold_label(issue, policy)
}

pub fn has_hold_label(issue: &Issue, policy: &GatePolicy) -> bool {
    issue.labels.iter().any(|label| policy.hold_labels.iter().any(|hold| is_form_of(label, hold)))
}

/// Repositories decorate their labels, as in `🚫 DO NOT MERGE`, and group them, as in `do-not-merge/hold`.
fn is_form_of(label: &Label, hold: &Label) -> bool {
    let wanted = words(&comparable(hold.as_str()));
    let name = comparable(label.as_str());
    let group = name.split('/').next().unwrap_or_default();
    label == hold || !wanted.is_empty() && (words(&name) == wanted || words(group) == wanted)
}

/// The words for a hold, such as `wip`, that a title has.
pub fn holds_in(title: &str) -> Vec<&'static str> {
    let title = format!(" {} ", words(title));
    TITLE_HOLDS.into_iter().filter(|mark| title.contains(&format!(" {mark} "))).collect()
}

/// In lower case, with one space between them and nothing else.
fn words(text: &str) -> String {
    let words: Vec<_> = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.join(" ").to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gate::PullHistory;
    use crate::samples::*;

    #[test]
    fn a_hold_label_counts_in_its_decorated_forms() {
        for (label, expected) in [
            ("do-not-merge", true),
            ("Hold", true),
            ("🚫 DO NOT MERGE", true),
            ("do-not-merge/wip", true),
            (PAUSED, true),
            (RULESET, true),
            ("threshold", false),
            ("area/hold", false),
            ("🚫", false),
        ] {
            let issue = changed(issue(), |issue| issue.label(label));
            assert_eq!(has_hold_label(&issue, &GatePolicy::of(&queue())), expected, "{label}");
        }
    }

    #[test]
    fn a_title_holds_only_by_words_that_a_person_added() {
        for (name, by, from, to, title_now, expected) in [
            ("WIP", "ann", "Mend", "[WIP] Mend", "[WIP] Mend", true),
            ("DNM", "ann", "Mend", "dnm: Mend", "dnm: Mend", true),
            ("in words", "ann", "Mend", "Do not merge", "Do not merge", true),
            ("part of a word", "ann", "Mend", "Mend swipe", "Mend swipe", false),
            ("the worker's", "copilot", "Mend", "WIP limit", "WIP limit", false),
            ("there before", "ann", "WIP limt", "WIP limit", "WIP limit", false),
            ("taken out again", "ann", "Mend", "[WIP] Mend", "Mend", false),
        ] {
            let mut pull = pull();
            pull.history = PullHistory::read(&[renamed(by, from, to)], &me(), Event::is_by_copilot);
            pull.as_issue.title = title_now.into();
            assert_eq!(is_on_hold(&issue(), &pull, &GatePolicy::of(&queue())), expected, "{name}");
        }
    }
}
