//! `issue_handoff`: who may hand off what, and the record of it. [`super::leave`] carries it out.

use jiff::Timestamp;
use rules::access::{Target, held_elsewhere, is_own};
use rules::handoff::{check_allowed_without_claim, is_about_last_handoff, is_repeat};
use rules::model::{
    Action, Caller, Claim, Handoff, IssueKey, IssueNumber, IssueRef, Login, Purpose, Repo, Stage, Tokens, Write,
};
use rules::wording::{self, Ending};
use serde::Serialize;

use crate::engine::handoff_draft::{DecidedBy, HandoffDraft};
use crate::engine::{Worker, holding};
use crate::error::{Code, Error, Result};
use crate::forge::{Forge, IssueReader};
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
        let pull_request = self.pull_request.as_ref().map(|pr| pr.number);
        Ending { assignee: self.assignee.as_ref(), pull_request, ..Ending::new(self.action, &self.summary) }
    }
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

impl Worker<'_> {
    pub async fn hand_off(&self, caller: &Caller, request: &HandoffRequest) -> Result<HandedOff> {
        let ending = request.ending();
        wording::handoff(&ending, None, self.github.scrubber())?;
        let _lock = self.lock().await?;
        let issue = self.env.write(|tx| {
            holding::check_in(tx, caller)?;
            self.issue_to_hand_off(tx, caller, request)
        })?;
        if let Some(mut unsent) = self.env.read(|tx| last_handoff(tx, &issue))?.filter(|write| write.done_at.is_none())
        {
            if unsent.record.digest == ending.digest() {
                let warning = self.submit(&mut unsent).await?;
                return Ok(outcome(unsent, true, warning));
            }
            self.flush(None).await?;
        }
        let claim = self.env.read(|tx| tx.claim(&issue))?.filter(|claim| claim.stage != Stage::Claiming);
        let queue = match &claim {
            Some(claim) if self.env.read(|tx| holding::is_free_for(tx, claim, &caller.session()))? => {
                self.queue_of(claim)
            }
            Some(_) => return Err(held_elsewhere(&issue)),
            None => {
                let thread = read_thread(&self.github, &issue).await?;
                if let Some(earlier) = self
                    .env
                    .read(|tx| last_handoff(tx, &issue))?
                    .filter(|write| is_repeat(write, &ending, &thread.issue))
                {
                    return Ok(outcome(earlier, true, None));
                }
                check_allowed_without_claim(&thread)?;
                request.target.queue_of_thread(self.settings, &thread)?
            }
        };
        if request.action == Action::Close && *caller != Caller::Person && !queue.allow_close {
            self.require_closed(&issue).await?;
        }
        self.check_recipient(&issue, caller, request).await?;
        let draft = HandoffDraft {
            issue: &issue,
            queue,
            caller,
            decided_by: DecidedBy::Caller,
            ending: Ending { resume_label: Some(&queue.paused_label), ..ending },
            id: self.env.nonce(),
        };
        let mut write = self.env.write(|tx| draft.store(tx, self.github.scrubber()))?;
        let warning = self.submit(&mut write).await?;
        Ok(outcome(write, false, warning))
    }

    /// Ends a claim on the plugin's own decision.
    pub async fn end_claim(&self, caller: &Caller, claim: &Claim, action: Action, summary: &str) -> Result<HandedOff> {
        let draft = HandoffDraft {
            issue: &claim.issue,
            queue: self.queue_of(claim),
            caller,
            decided_by: DecidedBy::Others,
            ending: Ending::new(action, summary),
            id: self.env.nonce(),
        };
        let mut write = self.env.write(|tx| draft.store(tx, self.github.scrubber()))?;
        let warning = self.submit(&mut write).await?;
        Ok(outcome(write, false, warning))
    }

    /// A repeated call means the issue just handed off, never some other claim that the session could reach.
    fn issue_to_hand_off(&self, tx: &Tx<'_>, caller: &Caller, request: &HandoffRequest) -> Result<IssueKey> {
        let claimant = tx.session(&caller.claimant())?;
        let has_own_claim = tx.claims_held_by(&caller.session())?.iter().any(|claim| is_own(caller, claim));
        let is_idle = request.target.issue.is_none() && claimant.lost.is_none() && !has_own_claim;
        if is_idle && let Some(issue) = &claimant.last_handoff {
            let last_digest = last_handoff(tx, issue)?.map(|write| write.record.digest);
            if is_about_last_handoff(&claimant, last_digest.as_deref(), &request.ending()) {
                return Ok(issue.clone());
            }
        }
        holding::issue_meant(tx, self.settings, caller, &request.target)
    }

    /// An agent whose issue a merge has closed must still be able to say so, and let go.
    async fn require_closed(&self, issue: &IssueKey) -> Result<()> {
        if !self.github.issue(issue).await?.is_open {
            return Ok(());
        }
        let problem = format!("the setting `allow_close` is off, so only a merge or a person closes {issue}");
        Err(Error::new(Code::InvalidArgument, problem).hint(
            "Nothing was changed. Push your work, open a pull request and hand off `review` with its number. \
             If you cannot, or no change is needed, hand off `block` and say why.",
        ))
    }

    /// `time` is on GitHub's clock. With no claim, any time is.
    fn is_before_claim(&self, issue: &IssueKey, time: Timestamp) -> Result<bool> {
        let Some(claim) = self.env.read(|tx| tx.claim(issue))? else { return Ok(true) };
        Ok(self.github.pace().now().duration_since(time).as_secs() > claim.seconds_held(self.env.now()) + 1)
    }

    /// Before any write, since GitHub drops a bad assignment without a word.
    async fn check_recipient(&self, issue: &IssueKey, caller: &Caller, request: &HandoffRequest) -> Result<()> {
        let me = self.github.me().await?;
        if request.assignee.as_ref() == Some(me) && caller.is_unattended() {
            let problem = format!("{me} is the token's own user, so the next run would take {issue} again");
            return Err(
                Error::new(Code::InvalidArgument, problem).hint("Nothing was changed. Use `block` to ask a person.")
            );
        }
        if let Some(login) = &request.assignee
            && !self.github.is_assignable(issue, login).await?
        {
            return Err(Error::new(Code::NotAssignable, format!("{login} cannot be assigned to {issue}")).hint(
                "Nothing was changed. Give the login of someone with access to the repository, or use `release`.",
            ));
        }
        let Some(pr) = &request.pull_request else { return Ok(()) };
        // A token with Issues alone may be refused a pull request; an outage must not lose the handoff.
        let found = self.github.issue(&issue.repo.issue(pr.number)).await;
        let is_wrong = found.as_ref().map_or_else(|error| error.code.is_final(), |found| !found.is_pull_request());
        if is_wrong || pr.repo.as_ref().is_some_and(|repo| *repo != issue.repo) {
            return Err(Error::new(
                Code::InvalidArgument,
                format!("`pull_request` is not a pull request in {}", issue.repo),
            )
            .hint("Nothing was changed. Open the pull request first, then give its number."));
        }
        // Its merge would close the issue at once, though it cannot hold this claim's work.
        if let Ok(found) = found
            && let Some(closed_at) = found.closed_at
            && self.is_before_claim(issue, closed_at)?
        {
            return Err(Error::new(
                Code::InvalidArgument,
                format!("{} had ended before this work on {issue} began", pr.number),
            )
            .hint("Nothing was changed. Give the pull request that has your work, or use `block`."));
        }
        Ok(())
    }
}

fn last_handoff(tx: &Tx<'_>, issue: &IssueKey) -> Result<Option<Write>> {
    Ok(tx.writes_on(issue)?.into_iter().rfind(|write| matches!(write.record.purpose, Purpose::Handoff(_))))
}

fn outcome(write: Write, deduped: bool, warning: Option<String>) -> HandedOff {
    let Purpose::Handoff(Handoff { action, tokens, .. }) = write.record.purpose else {
        unreachable!("only handoffs come here")
    };
    let IssueKey { repo, number } = write.issue;
    HandedOff {
        repo,
        issue_number: number,
        action,
        deduped,
        state: action.state(),
        url: write.record.url,
        tokens,
        warning,
    }
}
