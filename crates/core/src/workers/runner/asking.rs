//! Comments that a person should get only once, however many polls and runners find the same thing.

use jiff::SignedDuration;
use rules::change::{Change, CommentTarget, Why};
use rules::gate::Need;
use rules::model::{Caller, IssueKey, Mark, Marker};
use rules::runner::follow::Snapshot;
use rules::runner::wording;
use rules::settings::Queue;
use rules::text::Post;

use crate::engine::{ForgeSession, IssueLock};
use crate::error::{Code, Result, Tolerate};
use crate::lookup::read_discussion;

/// Posts a comment on the issue, unless it has one with that marker. The caller must not hold the issue's lock.
pub async fn comment_once(session: &ForgeSession<'_>, issue: &IssueKey, text: &Post, marker: &Marker) -> Result<()> {
    let lock = IssueLock::take(session.env, issue, SignedDuration::ZERO).await?;
    if read_discussion(session.forge(), issue).await?.own_markers().all(|(_, posted)| posted != *marker) {
        session.outbox(&Caller::Runner).comment(&lock, text, marker, Why::RunnerStep("ask")).await?;
    }
    Ok(())
}

/// Asks a person for what the pull request needs, unless that was asked since the issue was last unpaused.
///
/// This takes no claim, so two runners can ask at the same moment. The later comment is then taken back.
pub async fn ask_once(
    session: &ForgeSession<'_>,
    queue: &Queue,
    lock: &IssueLock,
    snapshot: &Snapshot,
    need: &Need,
) -> Result<()> {
    let pull = snapshot.pull.number();
    let mark = need.text().mark(Some(pull));
    if snapshot.period.acts.iter().any(|act| act.mark == mark) {
        return Ok(());
    }
    let marker = Marker::Pipeline(mark);
    let why = Why::RunnerStep("ask");
    let text = &wording::question(need, pull);
    let outbox = session.outbox(&Caller::Runner);
    let posted = outbox.comment(lock, text, &marker, why).await;
    let Some(ours) = posted.tolerate(&[Code::Locked])? else { return Ok(()) };
    // One by one, since a forge refuses the whole request for one name that it does not know.
    for from in snapshot.reviewers_to_ask(need, queue) {
        if let Err(error) = outbox.send(lock, Change::RequestReview { pull, from }, why).await {
            session.env.warn(format!("one of the setting reviewers is not asked to review {pull}: {error}"));
        }
    }
    let discussion = read_discussion(session.forge(), lock.issue()).await?;
    let mut copies = discussion.own_markers().filter(|(_, other)| *other == marker);
    if copies.any(|(copy, _)| copy.id < ours.id && copy.created_at > snapshot.period.start) {
        outbox.send(lock, Change::DeleteComment(ours.id), Why::SpareComment).await?;
    } else if let (Need::RepeatMerge(..), Some(command)) = (need, snapshot.conversation.merge_command(pull))
        && command.on == CommentTarget::Pull(pull)
    {
        // The command has its reaction, and would look accepted to somebody who reads only the pull request.
        let marker = &Marker::Pipeline(Mark::Help { to: command.id });
        outbox.send(lock, Change::Comment { on: command.on, text, marker }, why).await.tolerate(&[Code::Locked])?;
    }
    Ok(())
}
