//! Keeps a job up with the conversation, so that its agent hears new words before anything is published.

use rules::change::Change;
use rules::conversation::Conversation;
use rules::conversation::hearing::{Unheard, word_rounds};
use rules::conversation::steering::Move;
use rules::lease::discussion::Thread;
use rules::model::{Fingerprints, Mark, WaitsFor};
use rules::runner::follow::{Period, reason_to_hear_no_more};
use rules::runner::outcome::Halt;
use rules::runner::{PauseReason, wording};

use super::claimed::Claimed;
use super::stop::Flow;
use crate::error::Result;
use crate::lookup::read_thread;

/// How often to wait for a burst of comments to end. The rules end it sooner, unless the forge's clock stands still.
const MOST_WAITS: usize = 12;

impl Claimed<'_> {
    /// The conversation as of the claim. Like any read of it, this stops the job if a command says so.
    pub async fn conversation_at_claim(&self) -> Flow<Conversation> {
        self.conversation_in(&self.thread).await
    }

    pub async fn conversation_now(&self) -> Flow<Conversation> {
        self.conversation_in(&self.read_thread().await?).await
    }

    /// The conversation once any burst of comments is over, and what of it is not `heard`. The job is paused if there
    /// are new words, and they have had their rounds.
    pub async fn listen(&self, heard: &Fingerprints) -> Flow<(Conversation, Unheard)> {
        let job = self.job;
        let mut waits = 0;
        loop {
            let thread = self.read_thread().await?;
            let conversation = self.conversation_in(&thread).await?;
            let unheard = conversation.unheard(heard);
            if unheard.is_empty() {
                return Ok((conversation, unheard));
            }
            if let Some(rest) = unheard.rest_of_burst(thread.discussion.leases.now).filter(|_| waits < MOST_WAITS) {
                job.enter_step("somebody has written, and more may follow");
                job.stop.unless_ordered(job.env.clock.sleep(rest)).await?;
                waits += 1;
                continue;
            }
            let timeline = job.with_retries(async || job.session()?.forge().timeline(&self.issue).await).await?;
            let start = Period::read(&timeline, &thread.discussion.me, &job.queue).start;
            return match reason_to_hear_no_more(&conversation, word_rounds(&thread.discussion, start)) {
                Some(reason) => Err(pause(&reason)),
                None => Ok((conversation, unheard)),
            };
        }
    }

    /// Records in the claim that an agent has run for new words.
    pub async fn count_word_round(&self) -> Flow<()> {
        self.update_claim(|claim| *claim.record.word_rounds.get_or_insert(0) += 1).await?;
        self.job.with_retries(async || self.check_claim().await.map(drop)).await
    }

    /// The pause for the agent's question, which is also asked on the open pull request.
    pub async fn ask(&self, question: String, conversation: &Conversation) -> Flow<Halt> {
        let waits_for = if conversation.has_replies_left() { WaitsFor::Reply } else { WaitsFor::Command };
        if let Some(pull) = self.pull() {
            let job = self.job;
            let text = wording::question_on_pull(&question, waits_for, &job.queue, job.session()?.forge().scrubber())?;
            self.comment_on(pull, &text, Mark::Question { claim: self.nonce.clone() }).await?;
        }
        Ok(Halt::agent_waits(waits_for, question))
    }

    /// The issue and its comments. An outsider's edit since the claim is left out, and the gate asks about it.
    async fn read_thread(&self) -> Flow<Thread> {
        let read = async || -> Result<Thread> {
            let session = self.job.session()?;
            let mut thread = read_thread(session.forge(), &self.issue).await?;
            if session.lookup(&self.job.queue).distrust(&thread.issue).await?.is_some() {
                thread.issue.summary.title.clone_from(&self.thread.issue.title);
                thread.issue.body.clone_from(&self.thread.issue.body);
            }
            Ok(thread)
        };
        self.job.with_retries(read).await
    }

    async fn conversation_in(&self, thread: &Thread) -> Flow<Conversation> {
        let job = self.job;
        let read = async || -> Result<_> {
            let session = job.session()?;
            let lookup = session.lookup(&job.queue);
            let conversation = lookup.conversation(thread, self.pull()).await?;
            Ok((lookup.next_move(&conversation).await?, conversation))
        };
        let (asked, conversation) = job.with_retries(read).await?;
        // Our label could land after the other runner has removed its own, and would then stay for good.
        if let Some(Move::Restart(restart)) = asked
            && conversation.is_restarting(restart, thread.discussion.leases.now)
        {
            return Err(Halt::Interrupted(wording::RESTARTING.into()));
        }
        if let Some(Move::Pause | Move::Restart(_)) = asked {
            // The claim then ends as after a person's own label. A poll does the rest.
            self.send(Change::AddLabel(&job.queue.paused_label), "as a person asks").await?;
            job.with_retries(async || self.check_claim().await.map(drop)).await?;
        }
        if conversation.is_too_long() {
            return Err(pause(&PauseReason::TooMuchSaid));
        }
        Ok(conversation)
    }
}

pub fn pause(reason: &PauseReason) -> Halt {
    Halt::Paused(wording::pause(reason).to_string().into())
}
