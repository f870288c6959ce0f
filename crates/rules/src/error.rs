//! One error type, because every failure ends in the same place: in front of a person or a small model, who needs a
//! stable code, the cause and the next step.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The stable name of a failure. `docs/reference/troubleshooting.md` lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    RepoNotSet,
    InvalidSetting,
    MissingToken,
    OauthUnavailable,
    NotSignedIn,
    Unauthorized,
    Forbidden,
    NotFound,
    Gone,
    Locked,
    Rejected,
    RateLimited,
    Unavailable,
    InvalidArgument,
    TooLong,
    QueueEmpty,
    NotClaimable,
    NotAssignable,
    NoClaim,
    ClaimHeld,
    ClaimLost,
    HeadMoved,
    Busy,
    DatabaseUnwritable,
    DatabaseCorrupt,
    DatabaseTooNew,
    BadRequest,
    HostError,
    Internal,
}

impl Code {
    /// Passes by itself: nobody has to be told, and it is no attempt at an issue.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::RateLimited | Self::Unavailable | Self::Busy)
    }

    /// A write that failed this way will fail every time, whatever is mended meanwhile.
    pub fn is_final(self) -> bool {
        matches!(self, Self::NotFound | Self::Gone | Self::Locked | Self::Rejected | Self::ClaimLost)
    }
}

#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Error {
    #[serde(rename = "error")]
    pub message: String,
    pub code: Code,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<Timestamp>,
    /// The write is stored and goes out with a later call.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub queued: bool,
    #[serde(skip)]
    pub answer: Answer,
    /// The forge may have carried out the request all the same.
    #[serde(skip)]
    pub uncertain: bool,
}

/// What the forge answered to the request that failed.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Answer {
    /// Nothing came, or the error is not about a request.
    #[default]
    None,
    /// A refusal, with its HTTP status and the forge's own message.
    Refusal { status: u16, said: Box<str> },
    /// Something that is not what the forge's API sends.
    Unreadable,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { message, code, hint: None, retry_at: None, queued: false, answer: Answer::None, uncertain: false }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn uncertain(self) -> Self {
        Self { uncertain: true, ..self }
    }

    /// An answer came, and made no sense. Unlike an outage, that seldom passes by itself.
    pub fn unreadable(message: impl Into<String>) -> Self {
        Self { answer: Answer::Unreadable, ..Self::new(Code::Unavailable, message) }
            .hint(
                "A proxy or a sign-in page may be in the way. Try again, and check the settings `api_url` and `forge`.",
            )
            .uncertain()
    }

    pub fn is_unreadable(&self) -> bool {
        self.answer == Answer::Unreadable
    }

    /// Records that the forge refused the request with this status and message.
    pub fn refused_with(self, status: u16, said: &str) -> Self {
        Self { answer: Answer::Refusal { status, said: said.into() }, ..self }
    }

    /// The HTTP status of the forge's refusal.
    pub fn status(&self) -> Option<u16> {
        match self.answer {
            Answer::Refusal { status, .. } => Some(status),
            Answer::None | Answer::Unreadable => None,
        }
    }

    /// The forge's own message in lower case, or an empty text if it refused nothing.
    pub fn forge_said(&self) -> String {
        match &self.answer {
            Answer::Refusal { said, .. } => said.to_lowercase(),
            Answer::None | Answer::Unreadable => String::new(),
        }
    }

    /// Cause and fix, for a terminal or a chat.
    pub fn explained(&self) -> String {
        match &self.hint {
            Some(hint) => format!("{}\n{hint}", self.message),
            None => self.message.clone(),
        }
    }
}

/// For requests where some refusals are an answer, such as a 404 on removing what is already gone.
pub trait Tolerate<T> {
    fn tolerate(self, codes: &[Code]) -> Result<Option<T>>;
}

impl<T> Tolerate<T> for Result<T> {
    fn tolerate(self, codes: &[Code]) -> Result<Option<T>> {
        match self {
            Ok(value) => Ok(Some(value)),
            Err(error) if codes.contains(&error.code) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
