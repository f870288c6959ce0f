//! GitHub, through its REST and GraphQL APIs.

mod attachments;
mod checks;
mod copilot;
mod failure;
mod graphql;
mod issues;
mod lenient;
mod markers;
mod paging;
mod pull_wire;
mod pulls;
mod remarks;
mod repo_rules;
mod wire;
mod writers;
mod writes;

use std::cell::RefCell;
use std::collections::HashMap;

use rules::model::{IssueKey, Login, PullKey, Repo};
use rules::settings::Settings;
use rules::text::Scrubber;
use url::Url;

use self::failure::GitHubDialect;
use self::writers::Writers;
use super::http::Client;
use super::pace::{Pace, Patience};
use super::{CopilotReader, Forge, Reading};
use crate::env::Env;
use crate::error::Result;

/// It lasts for one call, and so does what it remembers.
pub struct GitHub<'a> {
    http: Client<'a>,
    /// The other Apps whose claims count.
    worker_logins: &'a [Login],
    /// Yes-or-no answers, by URL.
    known: RefCell<HashMap<Url, bool>>,
    /// By repository.
    writers: RefCell<HashMap<String, Writers>>,
}

impl<'a> GitHub<'a> {
    pub fn new(env: &'a Env<'a>, settings: &'a Settings, patience: Patience) -> Result<Self> {
        let http = Client::new(env, settings, patience, GitHubDialect { queues: &settings.queues })?;
        Ok(Self {
            http,
            worker_logins: &settings.sign_in.worker_logins,
            known: RefCell::default(),
            writers: RefCell::default(),
        })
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

impl Forge for GitHub<'_> {
    fn copilot(&self) -> Option<&dyn CopilotReader> {
        Some(self)
    }

    fn has_merge_queues(&self) -> bool {
        true
    }

    fn pace(&self) -> &Pace<'_> {
        &self.http.pace
    }

    fn begin_reading(&self) -> Option<Reading<'_>> {
        None
    }

    fn scrubber(&self) -> Scrubber<'_> {
        Scrubber(self.http.credential.token())
    }
}
