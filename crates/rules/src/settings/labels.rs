//! Labels that the settings name and the repository lacks. A queue whose label is mistyped looks like an empty one.

use super::{Queue, keys};
use crate::model::{ForgeKind, Label};
use crate::text;

pub struct MissingLabel {
    pub problem: String,
    pub fix: String,
}

impl MissingLabel {
    /// A hold label need not exist yet. But one that starts with a label which does is probably several.
    pub fn among_holds(existing: &[Label], queue: &Queue, forge: ForgeKind) -> Option<Self> {
        let is_several = |label: &&Label| {
            let first_word = label.as_str().split(' ').next().unwrap_or_default();
            !existing.contains(label) && existing.contains(&Label::new(first_word))
        };
        let label = queue.gate.hold_labels.iter().find(is_several)?;
        let missing = Self::among(existing, label, "hold_labels", queue, forge)?;
        Some(Self { fix: "If hold_labels names several labels there, put commas between them.".into(), ..missing })
    }

    /// `key` is the setting that names `label`.
    pub fn among(existing: &[Label], label: &Label, key: &str, queue: &Queue, forge: ForgeKind) -> Option<Self> {
        if existing.contains(label) {
            return None;
        }
        let missing = text::code_span(label.as_str());
        let problem = format!("{} has no label {missing}, which queue {} names", queue.repo, queue.name);
        let mut fix = format!("Create it on {forge} or, if it was renamed, change the setting {key}.");
        let is_alike = |name: &&str| strsim::jaro(&name.to_lowercase(), &label.as_str().to_lowercase()) > 0.6;
        if let Some(nearest) = keys::nearest(label.as_str(), existing.iter().map(Label::as_str).filter(is_alike)) {
            fix += &format!(" The nearest is {}.", text::code_span(nearest));
        }
        Some(Self { problem, fix })
    }
}
