//! The explanation of why a job has ended early.

use crate::text;

/// An explanation in two forms: the whole text for the issue, and our own words alone for the journal.
#[derive(Clone, Debug, PartialEq)]
pub struct Reason {
    text: String,
    own_words: String,
}

impl Reason {
    /// A reason whose `text` holds an agent's words or a command's output, which `own_words` leaves out.
    pub fn quoting(text: String, own_words: &str) -> Self {
        Self { text, own_words: own_words.to_owned() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn own_words(&self) -> &str {
        &self.own_words
    }

    pub fn on_one_line(&self) -> String {
        text::summary_line(&self.text, 300)
    }

    /// Applies `change` to both forms.
    pub fn map(self, change: impl Fn(&str) -> String) -> Self {
        Self { text: change(&self.text), own_words: change(&self.own_words) }
    }

    /// Appends `more` as a new paragraph.
    pub fn followed_by(self, more: &Self) -> Self {
        Self {
            text: format!("{}\n\n{}", self.text, more.text),
            own_words: format!("{}\n\n{}", self.own_words, more.own_words),
        }
    }
}

/// A reason that is all in our own words.
impl<Text: Into<String>> From<Text> for Reason {
    fn from(text: Text) -> Self {
        let text = text.into();
        Self { own_words: text.clone(), text }
    }
}
