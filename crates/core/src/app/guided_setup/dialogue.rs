//! Asks one question at a time, and stores each answer as it is given.

use rules::text;

use crate::app::config;
use crate::edges::Question;
use crate::env::Env;
use crate::error::{Code, Error, Result};

/// What a person types for a setting that is to stay empty.
const NOTHING: [&str; 6] = ["none", "no", "no limit", "unlimited", "nothing", "-"];

/// Who answers.
#[derive(Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answers {
    /// A person at a terminal.
    Typed,
    /// Nobody: each proposal is taken.
    Proposed,
}

#[derive(Clone, Copy)]
pub struct Dialogue<'d> {
    pub env: &'d Env<'d>,
    pub answers: Answers,
}

impl Dialogue<'_> {
    /// Gives the answer, which is empty for none. So is a `proposal` of none.
    pub fn ask(&self, question: &str, proposal: &str) -> Result<String> {
        self.check_not_interrupted()?;
        let shown = if proposal.is_empty() { NOTHING[0].into() } else { text::line(proposal, 1000) };
        if self.answers == Answers::Proposed {
            self.env.say(&format!("{question}: {shown}"));
            return Ok(proposal.into());
        }
        let typed: Option<String> =
            self.env.host.ask(&Question::Prompt { text: &format!("{question} [{shown}]: ") })?;
        Ok(match typed.as_deref().ok_or_else(interrupted)?.trim() {
            "" => proposal.into(),
            word if NOTHING.contains(&word.trim_matches(['`', '"', '\'']).to_lowercase().as_str()) => String::new(),
            answer => answer.into(),
        })
    }

    /// Asks until `take` accepts the answer.
    pub fn ask_until<T>(&self, question: &str, proposal: &str, take: impl Fn(&str) -> Result<T>) -> Result<T> {
        loop {
            match take(&self.ask(question, proposal)?) {
                Err(error)
                    if self.answers == Answers::Typed
                        && matches!(error.code, Code::InvalidArgument | Code::InvalidSetting) =>
                {
                    self.env.say(&error.explained());
                }
                taken => return taken,
            }
        }
    }

    /// The setting's value as text, if it is set.
    pub fn stored(&self, key: &str) -> Result<Option<String>> {
        let value = config::show(self.env, None, key)?.value;
        Ok(value.map(|value| rules::settings::typed::text(&value).unwrap_or_else(|_| value.to_string())))
    }

    /// An empty value stores nothing.
    pub fn store(&self, key: &str, value: &str) -> Result<()> {
        if !value.is_empty() {
            config::change(self.env, None, key, Some(value))?;
        }
        Ok(())
    }

    pub fn check_not_interrupted(&self) -> Result<()> {
        if self.env.host.ask(&Question::IsSignalled)? { Err(interrupted()) } else { Ok(()) }
    }
}

fn interrupted() -> Error {
    Error::new(Code::InvalidArgument, "setup was interrupted").hint("Run it again, and it carries on.")
}
