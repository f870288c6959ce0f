//! Finds the issues on which somebody may have commanded or replied, and has that carried out.

use jiff::SignedDuration;
use rules::conversation::command;
use rules::conversation::inbox::{Inbox, Sign, may_steer};
use rules::conversation::steering::Move;
use rules::model::{Caller, IssueNumber, ListedComment, PullNumber};
use rules::runner::branches;

use super::poll::{Listing, Poll};
use crate::engine::IssueLock;
use crate::engine::steering::{Steered, Steering};
use crate::error::{Code, Result, Tolerate};

const REMEMBER: SignedDuration = SignedDuration::from_hours(365 * 24);

impl Poll<'_, '_> {
    /// Attends to each issue that is due, and gives whether that may have changed the lists. One that fails stays due.
    pub async fn attend_to_commands(&self, listing: &Listing) -> Result<bool> {
        let env = self.tools.env;
        let key = env.forge_key(&format!("inbox of {} {}", self.queue.repo, self.queue.name));
        let before: Option<Inbox> = env.read(|tx| tx.cached(&key))?;
        let mut inbox = before.clone().unwrap_or_else(|| Inbox::new(self.session.forge().pace().now()));
        self.fill(&mut inbox, listing).await?;

        let mut has_acted = false;
        for issue in inbox.due.clone().into_iter().filter(|&issue| self.tools.only.is_none_or(|only| only == issue)) {
            let is_listed = listing.issues.iter().any(|listed| listed.number == issue);
            let steered = if is_listed { self.steer(issue, listing).await } else { Ok(Steered::NothingAsked) };
            has_acted |= matches!(steered, Ok(Steered::Did(_)));
            if let Err(error) = &steered {
                env.warn(format!("commands on {} are not carried out: {error}", self.queue.repo.issue(issue)));
            }
            if steered.map_or_else(|error| error.code.is_final(), |steered| steered != Steered::NotYet) {
                inbox.due.remove(&issue);
            }
        }
        if before.as_ref() != Some(&inbox) {
            env.write(|tx| tx.cache(&key, &inbox, tx.now + REMEMBER))?;
        }
        Ok(has_acted)
    }

    /// Reads the repository's newest comments. A review shows only as a change of its pull request, and a reply may
    /// have come before its pause, so changes of what is paused count too.
    async fn fill(&self, inbox: &mut Inbox, listing: &Listing) -> Result<()> {
        let comments = self.session.forge().comments_since(&self.queue.repo, inbox.since()).await?;
        let mut signs = Vec::new();
        for listed in comments.iter().filter(|listed| may_steer(&listed.comment, self.queue)) {
            let at = listed.comment.updated_at;
            let name = format!("comment {} {at}", listed.comment.id.0);
            let issue = if inbox.has_seen(&name) { listed.issue } else { self.issue_of(listed, listing).await? };
            signs.push(Sign { issue, at, name });
        }
        let paused = listing.issues.iter().filter(|issue| issue.has_label(&self.queue.paused_label));
        for issue in paused.filter(|issue| issue.comment_count > 0) {
            let of_pull = listing.pulls.get(&issue.number).map(|pull| pull.updated_at);
            let at = issue.updated_at.max(of_pull).unwrap_or_default();
            signs.push(Sign { issue: issue.number, at, name: format!("paused {} {at}", issue.number) });
        }
        inbox.add(&signs, comments.iter().map(|listed| listed.comment.updated_at).max());
        Ok(())
    }

    /// The issue that a comment is about, which for one on a pull request is that one's.
    async fn issue_of(&self, listed: &ListedComment, listing: &Listing) -> Result<IssueNumber> {
        let number = listed.issue;
        if let Some((issue, _)) = listing.pulls.iter().find(|(_, pull)| pull.number.among_issues() == number) {
            return Ok(*issue);
        }
        // A command may be on a pull request that has been closed.
        let forge = self.session.forge();
        if command::parse(&listed.comment.body).is_some()
            && listing.issues.iter().all(|issue| issue.number != number)
            && let Some(found) =
                forge.issue(&self.queue.repo.issue(number)).await.tolerate(&[Code::NotFound, Code::Gone])?
            && found.is_pull_request()
        {
            let pull = forge.pull_summary(&self.queue.repo.pull(PullNumber(number.0))).await?;
            return Ok(branches::issue_named_by(&pull.branch).unwrap_or(number));
        }
        Ok(number)
    }

    async fn steer(&self, number: IssueNumber, listing: &Listing) -> Result<Steered> {
        let env = self.tools.env;
        let issue = self.queue.repo.issue(number);
        // A job that has lost its claim may still be saving work, which a restart must find.
        let is_saving = self.has_job(number) && env.read(|tx| tx.claim(&issue))?.is_none();
        let Some(lock) = IssueLock::try_take(env, &issue)?.filter(|_| !is_saving) else { return Ok(Steered::NotYet) };
        let me = self.session.forge().me().await?;
        let pull = listing.pulls.get(&number).filter(|pull| pull.author.as_ref() == Some(me));
        let steering = Steering {
            lookup: self.session.lookup(self.queue),
            outbox: self.session.outbox(&Caller::Runner),
            lock: &lock,
        };
        let steered = steering.attend(pull.map(|pull| pull.number)).await?;
        if let Steered::Did(asked) = steered {
            let what = match asked {
                Move::Pause => "is paused, as a person has asked",
                Move::Resume(resumption) if resumption.by_reply => "goes on, since its question has a reply",
                Move::Resume(_) => "goes on, as a person has asked",
                Move::Restart(_) => "starts again from the base, as a person has asked",
            };
            self.tools.machine.say(env, &format!("{issue} {what}"));
        }
        Ok(steered)
    }
}
