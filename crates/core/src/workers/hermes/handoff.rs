//! `issue_handoff` and `hermes issues release`: checks what is asked, and stores it. The courier carries it out.

use rules::access::stops::check_not_stopped;
use rules::access::{Target, held_elsewhere, is_own};
use rules::handoff::{
    check_allowed_without_claim, closed_under, ended_before_claim, is_about_last_handoff, is_repeat,
    leaves_closing_to_others,
};
use rules::model::{Action, Handoff, IssueKey, IssueNumber, IssueRef, Login, PullNumber, Purpose, Repo, Tokens};
use rules::settings::Queue;
use rules::wording::{self, Ending};
use serde::Serialize;

use super::HermesWorker;
use crate::engine::handoff_draft::{DecidedBy, HandoffDraft};
use crate::engine::{IssueLock, Released, Sent, holding};
use crate::error::{Code, Error, Result};
use crate::lookup::read_thread;
use crate::store::Tx;

#[derive(Debug)]
pub struct HandoffRequest {
    pub target: Target,
    pub action: Action,
    pub summary: String,
    /// Set for `reassign` alone.
    pub assignee: Option<Login>,
    /// Set for `review` alone.
    pub pull_request: Option<IssueRef>,
}

impl HandoffRequest {
    fn ending(&self) -> Ending<'_> {
        let pull_request = self.pull_request.as_ref().map(|pr| PullNumber(pr.number.0));
        Ending { assignee: self.assignee.as_ref(), pull_request, ..Ending::new(self.action, &self.summary) }
    }
}

/// Whose claim `release` may free.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Whose {
    Ours,
    Anyones,
}

#[derive(Debug, Serialize)]
pub struct HandedOff {
    pub repo: Repo,
    pub issue_number: IssueNumber,
    pub action: Action,
    pub deduped: bool,
    pub state: &'static str,
    pub url: Option<String>,
    pub tokens: Tokens,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

impl HandedOff {
    fn new(Sent { write, warning }: Sent) -> Self {
        let Purpose::Handoff(Handoff { action, tokens, .. }) = write.record.purpose else {
            unreachable!("only handoffs come here")
        };
        let IssueKey { repo, number } = write.issue;
        let url = write.record.url;
        Self { repo, issue_number: number, action, deduped: false, state: action.state(), url, tokens, warning }
    }

    fn repeated(sent: Sent) -> Self {
        Self { deduped: true, ..Self::new(sent) }
    }
}

impl HermesWorker<'_> {
    pub async fn hand_off(&self, request: &HandoffRequest) -> Result<HandedOff> {
        // A summary that is too long is refused before anything else happens.
        wording::handoff(&request.ending(), None, self.forge.scrubber())?;
        let issue = self.env.write(|tx| {
            holding::mark_session_active(tx, self.caller)?;
            self.issue_to_hand_off(tx, request)
        })?;
        let lock = self.lock(&issue).await?;
        self.env.read(|tx| holding::check_not_lost(tx, self.caller, &issue))?;
        let handed_off = self.hand_off_locked(&lock, request).await?;
        self.unlock_and_catch_up(lock).await;
        Ok(handed_off)
    }

    async fn hand_off_locked(&self, lock: &IssueLock, request: &HandoffRequest) -> Result<HandedOff> {
        let issue = lock.issue();
        let ending = request.ending();
        if let Some(unsent) = self.env.read(|tx| tx.unsent_handoff(issue))? {
            if unsent.record.digest == ending.digest() {
                return Ok(HandedOff::repeated(self.courier.submit(lock, unsent).await?));
            }
            self.courier.send_stored(lock).await?;
        }

        let queue = if let Some(claim) = self.env.read(|tx| tx.held_claim(issue))? {
            if !self.env.read(|tx| holding::is_free_for(tx, &claim, &self.caller.session()))? {
                return Err(held_elsewhere(issue));
            }
            self.queue_of(&claim)
        } else {
            let thread = read_thread(self.forge, issue).await?;
            if let Some(write) = self.env.read(|tx| tx.last_handoff(issue))?
                && is_repeat(&write, &ending, &thread.issue)
            {
                return Ok(HandedOff::repeated(Sent { write, warning: None }));
            }
            check_allowed_without_claim(&thread)?;
            check_not_stopped(self.settings, self.caller, &thread)?;
            request.target.queue_of_thread(self.settings, &thread)?
        };
        self.check_request(issue, queue, request).await?;

        let draft = HandoffDraft {
            issue,
            queue,
            caller: self.caller,
            decided_by: DecidedBy::Caller,
            ending: Ending { resumes_in: Some(queue), ..ending },
            reason: Some("it asked for that, and its comment on the issue says why"),
            id: self.env.nonce(),
        };
        let write = self.env.write(|tx| draft.store(tx, self.forge.scrubber()))?;
        Ok(HandedOff::new(self.courier.submit(lock, write).await?))
    }

    pub async fn release(&self, target: &Target, whose: Whose) -> Result<HandedOff> {
        let issue = self.env.read(|tx| holding::issue_meant(tx, self.settings, self.caller, target))?;
        let lock = self.lock(&issue).await?;
        let Released { was_free, url, warning } = match whose {
            Whose::Ours => self.courier.release(&lock).await?,
            Whose::Anyones => self.courier.force_release(&lock, target).await?,
        };
        self.unlock_and_catch_up(lock).await;
        Ok(HandedOff {
            tokens: self.env.read(|tx| tx.total(&issue))?,
            repo: issue.repo,
            issue_number: issue.number,
            action: Action::Release,
            deduped: was_free,
            state: Action::Release.state(),
            url,
            warning,
        })
    }

    /// A repeated call means the issue just handed off, never some other claim that the caller could reach.
    fn issue_to_hand_off(&self, tx: &Tx<'_>, request: &HandoffRequest) -> Result<IssueKey> {
        let claimant = tx.session(&self.caller.claimant())?;
        let has_own_claim = tx.claims_held_by(&self.caller.session())?.iter().any(|claim| is_own(self.caller, claim));
        if !has_own_claim && let Some(closed) = closed_under(&claimant, &request.target) {
            tx.update_session(&claimant.id, |claimant| {
                claimant.lost = None;
                claimant.notices.clear();
            })?;
            return Ok(closed.clone());
        }
        let is_idle = request.target.issue.is_none() && claimant.lost.is_none() && !has_own_claim;
        if is_idle && let Some(issue) = &claimant.last_handoff {
            let last_digest = tx.last_handoff(issue)?.map(|write| write.record.digest);
            if is_about_last_handoff(&claimant, last_digest.as_deref(), &request.ending()) {
                return Ok(issue.clone());
            }
        }
        holding::issue_meant(tx, self.settings, self.caller, &request.target)
    }

    /// What can be refused is refused before the first write.
    async fn check_request(&self, issue: &IssueKey, queue: &Queue, request: &HandoffRequest) -> Result<()> {
        // An agent whose issue a merge has closed must still be able to say so, and let go.
        if leaves_closing_to_others(request.action, queue, self.caller) && self.forge.issue(issue).await?.is_open {
            let problem = format!("the setting `allow_close` is off, so only a merge or a person closes {issue}");
            return Err(Error::new(Code::InvalidArgument, problem).hint(
                "Nothing was changed. Push your work, open a pull request and hand off `review` with its number. \
                 If you cannot, or no change is needed, hand off `block` and say why.",
            ));
        }
        if request.action == Action::Close
            && let Some(blocker) = self.forge.obstacle_to_closing(issue).await?
        {
            let problem = format!("{} will not close {issue} while {blocker} blocks it", self.env.forge_name());
            let hint = "Nothing was changed. Hand off `block`, and say what is done.";
            return Err(Error::new(Code::InvalidArgument, problem).hint(hint));
        }
        if let Some(login) = &request.assignee {
            self.check_assignee(issue, login).await?;
        }
        if let Some(pull) = &request.pull_request {
            self.check_pull_request(issue, pull).await?;
        }
        Ok(())
    }

    async fn check_assignee(&self, issue: &IssueKey, login: &Login) -> Result<()> {
        if self.caller.is_unattended() && login == self.forge.me().await? {
            let problem = format!("{login} is the token's own user, so the next run would take {issue} again");
            let hint = "Nothing was changed. Use `block` to ask a person.";
            return Err(Error::new(Code::InvalidArgument, problem).hint(hint));
        }
        if !self.forge.is_assignable(issue, login).await? {
            let hint =
                "Nothing was changed. Give the login of someone with access to the repository, or use `release`.";
            return Err(Error::new(Code::NotAssignable, format!("{login} cannot be assigned to {issue}")).hint(hint));
        }
        Ok(())
    }

    async fn check_pull_request(&self, issue: &IssueKey, named: &IssueRef) -> Result<()> {
        let not_a_pull =
            Error::new(Code::InvalidArgument, format!("`pull_request` is not a pull request in {}", issue.repo))
                .hint("Nothing was changed. Open the pull request first, then give its number.");
        if named.repo.as_ref().is_some_and(|repo| *repo != issue.repo) {
            return Err(not_a_pull);
        }
        let pull = match self.forge.issue(&issue.repo.issue(named.number)).await {
            Ok(pull) if pull.is_pull_request() => pull,
            // A token with Issues alone may be refused a pull request, and an outage must not lose the handoff.
            Err(error) if !error.code.is_final() => return Ok(()),
            _ => return Err(not_a_pull),
        };
        let seconds_held = self.env.read(|tx| tx.claim(issue))?.map(|claim| claim.seconds_held(self.env.now()));
        if ended_before_claim(&pull, seconds_held, self.forge.pace().now()) {
            let problem = format!("{} had ended before this work on {issue} began", named.number);
            let hint = "Nothing was changed. Give the pull request that has your work, or use `block`.";
            return Err(Error::new(Code::InvalidArgument, problem).hint(hint));
        }
        Ok(())
    }
}
