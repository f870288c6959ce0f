//! `issue_handoff`: who may hand off what, and the record of it. [`super::leave`] carries it out.

use jiff::Timestamp;
use rules::lease::discussion::Thread;
use rules::model::{
    Action, Claim, Handoff, IssueKey, IssueNumber, IssueRef, Login, Marker, Nonce, Purpose, Repo, Session, SessionId,
    Stage, Tokens, Write, WriteRecord,
};
use rules::settings::Queue;
use rules::text::Scrubber;
use rules::wording::{self, Ending};
use serde::Serialize;

use super::note::not_an_issue;
use crate::engine::Worker;
use crate::engine::holding::{self, Target};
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

/// Where a call comes from. A session id does not tell: some hosts give a model's calls none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Model,
    CommandLine,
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

/// A handoff about to be recorded.
pub struct Draft<'a> {
    pub issue: &'a IssueKey,
    pub queue: &'a Queue,
    pub session: &'a SessionId,
    pub ending: Ending<'a>,
    pub id: Nonce,
    pub scrubber: Scrubber<'a>,
}

impl Draft<'_> {
    /// From here on the claim is leaving: no session holds it, and the next call with a network finishes the job.
    pub fn record(self, tx: &Tx<'_>) -> Result<Write> {
        let Self { issue, queue, session, ending, id, scrubber } = self;
        let mut claim = tx.claim(issue)?;
        if claim.as_ref().is_some_and(|claim| claim.stage == Stage::Leaving) {
            return Err(
                Error::new(Code::NoClaim, format!("{issue} is being handed off already")).hint("Stop working on it.")
            );
        }
        let caller = tx.session(session)?;
        let gives_up = ending.action == Action::Release && caller.is_unattended() && !caller.met_outage;
        let attempts = claim.as_ref().map_or(0, |claim| claim.attempts) + u32::from(gives_up);
        let last_summary = format!("{}\n\n{}", wording::out_of_attempts(attempts, &queue.paused_label), ending.summary);
        let digest = ending.digest();
        let ending =
            if gives_up && attempts >= queue.max_attempts { Ending::new(Action::Block, &last_summary) } else { ending };
        let (action, tokens) = (ending.action, tx.total(issue)?);
        // A paused issue is claimed again only once a person has removed the label, which starts the count again.
        let attempts = if action == Action::Block { 0 } else { attempts };
        let record = WriteRecord {
            purpose: Purpose::Handoff(Handoff { action, assignee: ending.assignee.cloned(), tokens, attempts }),
            queue: queue.name.clone(),
            claim: claim.as_ref().map(|claim| claim.nonce.clone()),
            session: session.clone(),
            digest,
            text: Some(wording::handoff(&ending, Some(tokens), scrubber)?),
            marker: Marker::Handoff { id, action, pr: ending.pull_request },
            tried_at: None,
            url: None,
        };
        if let Some(claim) = &mut claim {
            if claim.session.as_ref() != Some(session) {
                holding::tell_of_loss(tx, claim, "it was handed off from outside this session")?;
            }
            tx.update_claim(claim, |claim| claim.stage = Stage::Leaving)?;
        }
        tx.update_session(session, |session| {
            (session.last_handoff, session.handed_off_this_turn, session.lost) = (Some(issue.clone()), true, None);
        })?;
        tx.add_write(issue, record)
    }
}

impl Worker<'_> {
    pub async fn hand_off(&self, caller: &SessionId, origin: Origin, request: &HandoffRequest) -> Result<HandedOff> {
        let ending = request.ending();
        wording::handoff(&ending, None, self.github.scrubber())?;
        let _lock = self.lock().await?;
        let (session, issue) = self.env.write(|tx| {
            let session = holding::check_in(tx, caller)?;
            self.issue_to_hand_off(tx, &session, request).map(|issue| (session, issue))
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
            Some(claim) if self.env.read(|tx| holding::is_free_for(tx, claim, &session.id))? => self.queue_of(claim),
            Some(_) => return Err(holding::held_elsewhere(&issue)),
            None => {
                let thread = read_thread(&self.github, &issue).await?;
                if let Some(earlier) =
                    self.env.read(|tx| last_handoff(tx, &issue))?.filter(|write| repeats(write, &ending, &thread))
                {
                    return Ok(outcome(earlier, true, None));
                }
                self.allow_without_claim(&thread).await?;
                self.queue_for(&request.target, &thread)?
            }
        };
        if request.action == Action::Close && origin == Origin::Model && !queue.allow_close {
            self.require_closed(&issue).await?;
        }
        self.check_recipient(&issue, &session.id, request).await?;
        let draft = Draft {
            issue: &issue,
            queue,
            session: &session.id,
            ending: Ending { resume_label: Some(&queue.paused_label), ..ending },
            id: self.env.nonce(),
            scrubber: self.github.scrubber(),
        };
        let mut write = self.env.write(|tx| draft.record(tx))?;
        let warning = self.submit(&mut write).await?;
        Ok(outcome(write, false, warning))
    }

    /// Ends a claim on the plugin's own decision.
    pub async fn end_claim(&self, claim: &Claim, action: Action, summary: &str) -> Result<HandedOff> {
        let draft = Draft {
            issue: &claim.issue,
            queue: self.queue_of(claim),
            session: &SessionId::default(),
            ending: Ending::new(action, summary),
            id: self.env.nonce(),
            scrubber: self.github.scrubber(),
        };
        let mut write = self.env.write(|tx| draft.record(tx))?;
        let warning = self.submit(&mut write).await?;
        Ok(outcome(write, false, warning))
    }

    /// A repeated call means the issue just handed off, never some other claim that the session could reach.
    fn issue_to_hand_off(&self, tx: &Tx<'_>, session: &Session, request: &HandoffRequest) -> Result<IssueKey> {
        let is_idle =
            request.target.issue.is_none() && session.lost.is_none() && tx.claims_held_by(&session.id)?.is_empty();
        if let Some(issue) = session.last_handoff.as_ref().filter(|_| is_idle) {
            let same = last_handoff(tx, issue)?.is_some_and(|write| write.record.digest == request.ending().digest());
            if same || session.handed_off_this_turn && !session.id.is_anonymous() {
                return Ok(issue.clone());
            }
        }
        request.target.resolve(tx, self.settings, session)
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

    async fn allow_without_claim(&self, thread: &Thread) -> Result<()> {
        if thread.issue.is_pull_request() {
            return Err(not_an_issue(&thread.key));
        }
        let (key, me) = (&thread.key, self.github.me().await?);
        let refusal = match thread.discussion.leases.holder() {
            Some(holder) => format!("another worker ({}) holds {key}", holder.author),
            None if !thread.issue.is_assigned_to(me) => format!("{key} is not claimed here, nor assigned to {me}"),
            None => return Ok(()),
        };
        Err(Error::new(Code::NoClaim, refusal).hint("Hand off only an issue that issue_claim gave you."))
    }

    /// `time` is on GitHub's clock. With no claim, any time is.
    fn is_before_claim(&self, issue: &IssueKey, time: Timestamp) -> Result<bool> {
        let Some(claim) = self.env.read(|tx| tx.claim(issue))? else { return Ok(true) };
        Ok(self.github.pace().now().duration_since(time).as_secs() > claim.seconds_held(self.env.now()) + 1)
    }

    /// Before any write, since GitHub drops a bad assignment without a word.
    async fn check_recipient(&self, issue: &IssueKey, session: &SessionId, request: &HandoffRequest) -> Result<()> {
        let me = self.github.me().await?;
        if request.assignee.as_ref() == Some(me) && self.is_unattended(session)? {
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

/// A model that repeats a `close` may well reword it; but an issue that was reopened needs a new one.
fn repeats(earlier: &Write, ending: &Ending<'_>, thread: &Thread) -> bool {
    let closed_it = matches!(earlier.record.marker, Marker::Handoff { action: Action::Close, .. });
    if ending.action == Action::Close {
        closed_it && !thread.issue.is_open
    } else {
        earlier.record.digest == ending.digest()
    }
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
