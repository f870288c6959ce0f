//! Carries out what people's commands and replies ask for. It takes no claim, so that it works while another runner has
//! one.

use rules::change::{Applied, Change, CommentTarget, Why};
use rules::conversation::Conversation;
use rules::conversation::inbox::LOOKS_BACK;
use rules::conversation::steering::{Move, to_acknowledge, to_explain};
use rules::lease::discussion::Thread;
use rules::model::{Comment, Mark, Marker, PullNumber, Resumption};
use rules::pick::unpausing::RECORD_LASTS;
use rules::runner::wording;

use super::claims::WRITE_WINDOW;
use super::lock::IssueLock;
use super::outbox::Outbox;
use crate::error::{Code, Result, Tolerate};
use crate::lookup::{Lookup, read_thread};

const WHY: Why = Why::RunnerStep("as a person asks");

/// One look at one issue's commands and replies.
pub struct Steering<'a> {
    pub lookup: Lookup<'a>,
    pub outbox: Outbox<'a>,
    pub lock: &'a IssueLock,
}

/// What has come of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Steered {
    NothingAsked,
    Did(Move),
    /// An agent has to stop first, or another runner is at it. Look again later.
    NotYet,
}

impl Steering<'_> {
    /// Acknowledges the issue's commands, and makes the move that they or a reply ask for. `open_pull` is the runner's.
    pub async fn attend(&self, open_pull: Option<PullNumber>) -> Result<Steered> {
        let steps = async {
            let thread = read_thread(self.lookup.forge, self.lock.issue()).await?;
            if !thread.issue.is_open {
                return Ok(Steered::NothingAsked);
            }
            let conversation = self.lookup.conversation(&thread, open_pull).await?;
            let steered = match self.lookup.next_move(&conversation).await? {
                Some(asked) => self.make(asked, &thread, &conversation).await?,
                None => Steered::NothingAsked,
            };
            self.acknowledge(&conversation).await?;
            self.explain_unknown_commands(&conversation).await?;
            Ok(steered)
        };
        // A write that landed much later could undo what a person has done since.
        self.lookup.forge.pace().within(WRITE_WINDOW, steps).await
    }

    async fn make(&self, asked: Move, thread: &Thread, conversation: &Conversation) -> Result<Steered> {
        let Lookup { env, forge, queue } = self.lookup;
        let label = &queue.paused_label;
        match asked {
            Move::Pause => _ = self.send(Change::AddLabel(label)).await?,
            // Only the holder pauses. Another's label could land after the restart, and would then stay for good.
            Move::Restart(restart) if thread.discussion.is_claimed() => {
                if env.read(|tx| tx.held_claim(&thread.key))?.is_some()
                    && !thread.issue.has_label(label)
                    && !conversation.is_restarting(restart, thread.discussion.leases.now)
                {
                    self.send(Change::AddLabel(label)).await?;
                }
                return Ok(Steered::NotYet);
            }
            Move::Resume(resumption) | Move::Restart(resumption) => {
                if !self.win_record(asked, resumption, thread).await? {
                    return Ok(Steered::NotYet);
                }
                if let Move::Restart(_) = asked {
                    // The label keeps other runners from taking the closed pull request for a plain "no".
                    self.send(Change::AddLabel(label)).await?;
                    for pull in conversation.open_pulls() {
                        self.send(Change::ClosePull(&forge.pull_summary(&self.lookup.pull_key(pull)).await?)).await?;
                    }
                }
                self.send(Change::RemoveLabel(label)).await?;
            }
        }
        Ok(Steered::Did(asked))
    }

    /// Posts the record of a resuming. Of runners that do so at once, the first goes on, as with a claim.
    async fn win_record(&self, asked: Move, resumption: Resumption, thread: &Thread) -> Result<bool> {
        let Lookup { forge, queue, .. } = self.lookup;
        let marker = Marker::Resumed(resumption);
        let earlier = self.copies_of(&marker, &thread.discussion.comments).await?;
        if earlier.iter().any(|copy| thread.discussion.leases.now <= copy.created_at + RECORD_LASTS) {
            return Ok(false);
        }
        let ours = self.outbox.comment(self.lock, &wording::resumed(asked), &marker, WHY).await?;
        forge.pace().wait(queue.settle).await?;

        let is_rival = |copy: &Comment| copy.id < ours.id && earlier.iter().all(|failed| failed.id != copy.id);
        let comments = forge.comments(&thread.key).await?;
        // Its holder will pause the issue for the restart, and that label could land after we have removed ours.
        let is_new_claim = |comment: &Comment| {
            matches!(comment.marker(), Some(Marker::Claim(_)))
                && thread.discussion.comments.iter().all(|seen| seen.id != comment.id)
        };
        let has_lost = matches!(asked, Move::Restart(_)) && comments.iter().any(is_new_claim)
            || self.copies_of(&marker, &comments).await?.iter().any(is_rival);
        for spare in if has_lost { std::slice::from_ref(&ours) } else { &earlier } {
            self.outbox.send(self.lock, Change::DeleteComment(spare.id), Why::SpareComment).await?;
        }
        Ok(!has_lost)
    }

    /// The comments with that marker, by accounts that may be runners.
    async fn copies_of(&self, marker: &Marker, comments: &[Comment]) -> Result<Vec<Comment>> {
        let Lookup { forge, queue, .. } = self.lookup;
        let mut copies = Vec::new();
        for comment in comments.iter().filter(|comment| comment.marker().as_ref() == Some(marker)) {
            if let Some(author) = comment.author()
                && (author == forge.me().await? || forge.may_claim(&queue.repo, author).await?)
            {
                copies.push(comment.clone());
            }
        }
        Ok(copies)
    }

    async fn acknowledge(&self, conversation: &Conversation) -> Result<()> {
        let Lookup { env, forge, .. } = self.lookup;
        for id in to_acknowledge(conversation, forge.pace().now() - LOOKS_BACK) {
            let key = env.forge_key(&format!("acknowledged {}", id.0));
            if env.read(|tx| tx.cached::<bool>(&key))?.is_none() {
                let refusals = [Code::NotFound, Code::Forbidden, Code::Locked, Code::Rejected];
                self.send(Change::Acknowledge(id)).await.tolerate(&refusals)?;
                env.write(|tx| tx.cache(&key, &true, tx.now + LOOKS_BACK))?;
            }
        }
        Ok(())
    }

    /// Replies once to each. If another runner has replied at the same moment, the later reply is taken back.
    async fn explain_unknown_commands(&self, conversation: &Conversation) -> Result<()> {
        for (on, to) in to_explain(conversation) {
            let marker = &Marker::Pipeline(Mark::Help { to });
            let posted = self.send(Change::Comment { on, text: &wording::unknown_command(), marker }).await;
            let Some(Applied::Comment(ours)) = posted.tolerate(&[Code::Locked])? else { continue };
            if self.replies_on(on, marker).await?.iter().any(|copy| copy.id < ours.id) {
                self.outbox.send(self.lock, Change::DeleteComment(ours.id), Why::SpareComment).await?;
            }
        }
        Ok(())
    }

    async fn replies_on(&self, on: CommentTarget, marker: &Marker) -> Result<Vec<Comment>> {
        let Lookup { forge, queue, .. } = self.lookup;
        forge.pace().wait(queue.settle).await?;
        self.copies_of(marker, &forge.comments(&self.lookup.key(on.among_issues())).await?).await
    }

    async fn send(&self, change: Change<'_>) -> Result<Applied> {
        self.outbox.send(self.lock, change, WHY).await
    }
}
