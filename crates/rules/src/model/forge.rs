//! Which forge a profile works on, for messages and for its token. How a forge behaves is never decided from this.

use std::fmt::{self, Display};

/// The secret with a GitHub App's private key, or the path of that key's file.
pub const APP_KEY_VARIABLE: &str = "HERMES_ISSUE_ORCHESTRATOR_GITHUB_APP_KEY";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ForgeKind {
    GitHub,
    /// Or Forgejo, which has the same API.
    Gitea,
}

impl ForgeKind {
    /// Each forge has a secret of its own, so that a change of `forge` never sends a token to the other.
    pub fn token_variable(self) -> &'static str {
        match self {
            Self::GitHub => "HERMES_ISSUE_ORCHESTRATOR_GITHUB_TOKEN",
            Self::Gitea => "HERMES_ISSUE_ORCHESTRATOR_GITEA_TOKEN",
        }
    }
}

impl Display for ForgeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::GitHub => "GitHub",
            Self::Gitea => "Gitea",
        })
    }
}
