//! Who asks. It is worked out once for each call, and then passed down.

use std::fmt::{self, Display};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::names::SessionId;
use super::session::Session;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Caller {
    /// At the command line.
    Person,
    /// A model whose host names no session.
    Unnamed,
    /// A model that a person talks to.
    Chat(Agent),
    /// One run of a cron job.
    Cron(Agent),
    /// A run that a webhook or the like started. Its prompt may be a stranger's.
    Event(Agent),
    /// The launcher of the cron job with this id. It runs before each run of that job.
    Job(String),
    /// `hermes issues run`. A profile has one at a time.
    Runner,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    /// The top session. It holds the claims, also those that its subagents made.
    pub session: SessionId,
    pub subagent: Option<Subagent>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subagent {
    pub id: SessionId,
    pub started_at: Timestamp,
    /// The subagent whose claims count as this one's own: itself once it has claimed, else the nearest one above it
    /// that has. With `None`, the top session's claims do.
    pub claimant: Option<SessionId>,
}

impl Caller {
    pub fn of(top: &Session, subagent: Option<Subagent>) -> Self {
        let agent = Agent { session: top.id.clone(), subagent };
        if top.id.is_anonymous() {
            Self::Unnamed
        } else if top.id.is_cron() {
            Self::Cron(agent)
        } else if top.started_by_event {
            Self::Event(agent)
        } else {
            Self::Chat(agent)
        }
    }

    /// The id under which its claims are stored.
    pub fn session(&self) -> SessionId {
        match self {
            Self::Person | Self::Unnamed => SessionId::default(),
            Self::Chat(agent) | Self::Cron(agent) | Self::Event(agent) => agent.session.clone(),
            Self::Job(job) => SessionId::next_run_of(job),
            Self::Runner => SessionId::runner(),
        }
    }

    pub fn subagent(&self) -> Option<&Subagent> {
        match self {
            Self::Chat(agent) | Self::Cron(agent) | Self::Event(agent) => agent.subagent.as_ref(),
            Self::Person | Self::Unnamed | Self::Job(_) | Self::Runner => None,
        }
    }

    /// The subagent's id, or else the session's.
    pub fn own_id(&self) -> SessionId {
        match self.subagent() {
            Some(subagent) => subagent.id.clone(),
            None => self.session(),
        }
    }

    /// The id whose record has this caller's notices, its last handoff and its lost claim.
    pub fn claimant(&self) -> SessionId {
        match self.subagent() {
            Some(Subagent { claimant: Some(claimant), .. }) => claimant.clone(),
            _ => self.session(),
        }
    }

    /// No person watches, so the rules on trust, attempts and budget apply.
    pub fn is_unattended(&self) -> bool {
        matches!(self, Self::Cron(_) | Self::Event(_) | Self::Job(_) | Self::Runner)
    }

    pub fn cron_job(&self) -> Option<&str> {
        match self {
            Self::Cron(agent) => agent.session.cron_job(),
            Self::Job(job) => Some(job),
            _ => None,
        }
    }
}

impl Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(subagent) = self.subagent() {
            write!(f, "subagent {} of ", subagent.id)?;
        }
        match self {
            Self::Person => write!(f, "command line"),
            Self::Unnamed => write!(f, "unnamed session"),
            Self::Chat(agent) => write!(f, "chat {}", agent.session),
            Self::Cron(agent) => write!(f, "cron run {}", agent.session),
            Self::Event(agent) => write!(f, "event run {}", agent.session),
            Self::Job(job) => write!(f, "cron job {job}"),
            Self::Runner => write!(f, "runner"),
        }
    }
}
