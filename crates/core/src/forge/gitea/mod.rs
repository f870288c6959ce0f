//! Gitea, through its REST API. It answers 200 to several requests that it does not carry out, so writes check their
//! effect and lists are filtered again by their readers.

mod attachments;
mod blockers;
mod checks;
mod closing;
mod diff;
mod edits;
mod failure;
mod issues;
mod known_lists;
mod labels;
mod lists;
mod logs;
mod paging;
mod people;
mod pull_wire;
mod pull_writes;
mod pulls;
mod repo_rules;
mod reviews;
mod site;
mod timeline;
mod wire;
mod writes;

use std::cell::RefCell;
use std::collections::HashMap;

use rules::model::{IssueKey, PullKey, Repo};
use rules::settings::Settings;
use rules::text::Scrubber;
use url::Url;

use self::failure::GiteaDialect;
pub use self::failure::SCOPES;
pub use self::site::{answers_as_gitea, check_not_known_as_gitea};
use super::http::Client;
use super::pace::{Pace, Patience};
use super::reading::SharedAnswers;
use super::{CopilotReader, Forge, Reading};
use crate::env::Env;
use crate::error::Result;

/// It lasts for one call, and so does what it remembers.
pub struct Gitea<'a> {
    http: Client<'a>,
    settings: &'a Settings,
    /// Answers that are asked for once in a call, by URL. `None` is one that the token may not have.
    answers: RefCell<HashMap<Url, Option<serde_json::Value>>>,
    shared: SharedAnswers,
}

impl<'a> Gitea<'a> {
    pub fn new(env: &'a Env<'a>, settings: &'a Settings, patience: Patience) -> Result<Self> {
        let http = Client::new(env, settings, patience, GiteaDialect { queues: &settings.queues })?;
        Ok(Self { http, settings, answers: RefCell::default(), shared: SharedAnswers::default() })
    }

    fn repo_url(&self, repo: &Repo, rest: &str) -> Url {
        self.http.url(&format!("repos/{repo}{rest}"))
    }

    fn issue_url(&self, issue: &IssueKey, rest: &str) -> Url {
        self.repo_url(&issue.repo, &format!("/issues/{}{rest}", issue.number.0))
    }

    fn pull_url(&self, pull: &PullKey, rest: &str) -> Url {
        self.repo_url(&pull.repo, &format!("/pulls/{}{rest}", pull.number.0))
    }
}

impl Forge for Gitea<'_> {
    fn copilot(&self) -> Option<&dyn CopilotReader> {
        None
    }

    fn has_merge_queues(&self) -> bool {
        false
    }

    fn pace(&self) -> &Pace<'_> {
        &self.http.pace
    }

    fn begin_reading(&self) -> Option<Reading<'_>> {
        Some(self.shared.begin_reading())
    }

    fn scrubber(&self) -> Scrubber<'_> {
        Scrubber(self.http.credential.token())
    }
}
