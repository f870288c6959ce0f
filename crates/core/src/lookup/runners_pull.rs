//! Reads all that the runner's next step for an open pull request rests on.

use jiff::{SignedDuration, Timestamp};
use rules::conversation::Conversation;
use rules::conversation::hearing::{Rounds, Unrecorded, word_rounds};
use rules::conversation::steering::next_move;
use rules::gate::{MergeCommand, Proof, Pull, PullHistory};
use rules::lease::discussion::Thread;
use rules::model::event::last_time_of_rename;
use rules::model::{Action, BodyEdit, Event, Fingerprints, Opened, PullNumber, PullStatus, PullSummary};
use rules::proof::auto::Circumstances;
use rules::proof::{evidence, revert};
use rules::runner::follow::{Hearing, Period, Snapshot};
use rules::settings::Reviewer;

use super::Lookup;
use crate::error::{Error, Result};

const REMEMBER_TEXT: SignedDuration = SignedDuration::from_hours(90 * 24);

impl Lookup<'_> {
    /// Reads the pull request, its checks and the conversation, for the issue in `thread`. The snapshot's `branch` is
    /// left empty, since that needs git.
    pub async fn runners_snapshot(&self, thread: &Thread, number: PullNumber) -> Result<Snapshot> {
        let forge = self.forge;
        let discussion = &thread.discussion;
        let me = &discussion.me;
        let pull_key = self.pull_key(number);

        let conversation = self.conversation(thread, Some(number)).await?;
        let timeline = forge.timeline(&thread.key).await?;
        let as_issue =
            conversation.pull(number).ok_or_else(|| Error::unreadable(format!("{number} is no pull request")))?;
        let pull = Pull {
            summary: forge.pull_summary(&pull_key).await?,
            as_issue: as_issue.summary.clone(),
            // The token may be a person's, so any change of the title may be a hold.
            history: PullHistory::read(&forge.pull_timeline(&pull_key).await?, me, |_| false),
        };
        let head = self.head(number).await?;
        let period = Period::read(&timeline, me, self.queue);

        let opened = Opened::in_description(&as_issue.body);
        let reverts = opened.as_ref().and_then(|opened| revert::broke(discussion, opened.reverts?));
        let rounds = Rounds { pull: number, opened, opened_at: pull.summary.created_at, acts: &pull.history.acts };
        let unrecorded = match rounds.unrecorded_start(discussion) {
            Some(began_at) => Some(self.unrecorded_round(&conversation, number, &timeline, began_at).await?),
            None => None,
        };
        let hearing = Hearing {
            heard: rounds.heard(&conversation, unrecorded),
            word_rounds: word_rounds(discussion, period.start),
            findings: rounds.new_findings(&head.status),
            pending: next_move(&conversation, &timeline, self.queue),
            wait_since: rounds.wait_since(&conversation, discussion),
            merge_command: self.merge_command(&conversation, &pull.summary, &head.status).await?,
            has_persons_title: pull.history.was_renamed && !rounds.has_set_title(&pull.as_issue.title),
        };

        let is_auto = self.queue.gate.review == Reviewer::Auto;
        let mut proof = Proof {
            is_collected: evidence::is_collected(self.queue),
            evidence: evidence::for_head(&pull.history.acts, &head.status.head, self.queue).map(|(_, it)| it.clone()),
            circumstances: Circumstances {
                is_by_trusted_person: is_auto && self.is_by_trusted_person(&thread.issue).await?,
                is_part: revert::has_parts(&conversation),
                has_setback: false,
            },
            red_since: None,
            is_base_fix: self.queue.is_base_fix(&thread.issue),
            reverts,
        };
        proof.circumstances.has_setback = proof.shows_setback(&period.acts, number, self.queue);

        let last_handoff = discussion.last_handoff();
        let is_handed_in = last_handoff.is_some_and(|last| last.action == Action::Review && last.pr == Some(number))
            && !thread.issue.has_label(&self.queue.in_progress_label);
        Ok(Snapshot {
            // Of the first read, so that no remark from before this time can be missing.
            now: discussion.leases.now,
            issue: thread.issue.summary.clone(),
            issue_lacks_approval: self.distrust(&thread.issue).await?.is_some(),
            period,
            pull,
            head,
            conversation,
            hearing,
            proof,
            fails_on_base: false,
            may_rerun: true,
            is_handed_in,
            branch: None,
            me: me.clone(),
        })
    }

    /// The latest `/hermes merge` since the pull request was opened, with the time of its head's push.
    async fn merge_command(
        &self,
        conversation: &Conversation,
        pull: &PullSummary,
        status: &PullStatus,
    ) -> Result<Option<MergeCommand>> {
        let Some(command) = conversation.merge_command(pull.number).filter(|it| it.at >= pull.created_at) else {
            return Ok(None);
        };
        let head_push = self.forge.head_push(&self.queue.repo, pull, &status.head).await?;
        Ok(Some(MergeCommand { by: command.by.clone(), at: command.at, head_push }))
    }

    /// Finds out whether the issue was edited since a round that left no record. Where the forge shows no edits, the
    /// text that this profile saw first stands in for the one that the agent was given.
    async fn unrecorded_round(
        &self,
        conversation: &Conversation,
        pull: PullNumber,
        timeline: &[Event],
        began_at: Timestamp,
    ) -> Result<Unrecorded> {
        let is_body_edited = match self.forge.last_body_edit(&self.key(conversation.issue.number)).await? {
            BodyEdit::Never => false,
            BodyEdit::At(at) => at > began_at,
            BodyEdit::NotShown => {
                let text = conversation.issue_text();
                let key = self.env.forge_key(&format!("issue as first seen for {}", self.pull_key(pull)));
                let first = self.env.read(|tx| tx.cached(&key))?.unwrap_or_else(|| Fingerprints::from_iter([&text]));
                self.env.write(|tx| tx.cache(&key, &first, tx.now + REMEMBER_TEXT))?;
                !first.contains(&text)
            }
        };
        Ok(Unrecorded {
            began_at,
            is_issue_edited_since: is_body_edited || last_time_of_rename(timeline) > Some(began_at),
        })
    }
}
