//! What commands and replies do to an issue's pause.
//!
//! A command stands until the paused label is next removed. So the forge shows which are carried out, to every runner
//! alike, and carrying one out again changes nothing.

use jiff::{SignedDuration, Timestamp};

use super::command::Verb;
use super::{Command, Conversation, Entry, EntryKind};
use crate::change::CommentTarget;
use crate::model::{Action, CommentId, Event, EventKind, Mark, Marker, Resumption, TextId, WaitsFor};
use crate::pick::unpausing::{RECORD_LASTS, Unpausing, unpausings};
use crate::settings::Queue;

/// How often a plain reply resumes one issue, since it may be a bot's.
pub const MOST_REPLIES: usize = 3;
/// The limit on replies to unknown commands on one issue, for the same reason.
const MOST_EXPLANATIONS: usize = 5;
/// "Close with comment" posts the comment first, and closes within this time.
const CLOSING_WITH_COMMENT: SignedDuration = SignedDuration::from_secs(5);

/// What people have asked for, and has not happened yet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Move {
    Pause,
    Resume(Resumption),
    /// Stop any agent, close the pull request, and resume.
    Restart(Resumption),
}

impl Conversation {
    /// Whether [`next_move`] needs to be asked, which takes the issue's timeline.
    pub fn may_need_a_move(&self, queue: &Queue) -> bool {
        self.issue.has_label(&queue.paused_label) || self.commands.iter().any(|command| command.verb != Verb::Merge)
    }

    /// Whether a runner has just said that it makes this restart, and so is about to remove the paused label.
    pub fn is_restarting(&self, restart: Resumption, now: Timestamp) -> bool {
        self.ours().any(|(entry, marker)| *marker == Marker::Resumed(restart) && now <= entry.created_at + RECORD_LASTS)
    }

    /// Whether a reply would still resume the issue, if its agent asked a question now.
    pub fn has_replies_left(&self) -> bool {
        let is_question = |(_, marker): &(&Entry, &Marker)| {
            matches!(marker, Marker::Handoff { waits_for: Some(WaitsFor::Reply), .. })
        };
        let mut used = 0;
        let mut is_asked = false;
        for ours in self.ours() {
            is_asked |= is_question(&ours);
            if let (_, Marker::Resumed(Resumption { by_reply: true, .. })) = ours {
                // Copies of one record count once.
                used += usize::from(std::mem::take(&mut is_asked));
            }
        }
        used < MOST_REPLIES
    }
}

/// Decides what to do about the issue's commands and replies. `timeline` is the issue's.
pub fn next_move(conversation: &Conversation, timeline: &[Event], queue: &Queue) -> Option<Move> {
    let is_paused = conversation.issue.has_label(&queue.paused_label);
    let last_unpausing = unpausings(timeline, queue).pop();
    let queued = timeline.iter().rposition(|event| queue.filter.labels.iter().any(|label| event.adds_label(label)));
    let still_stands = |command: &&Command| {
        let is_dealt_with = last_unpausing.is_some_and(|unpausing| covers(unpausing, command, timeline));
        let is_from_before_queue = queued.is_some_and(|place| is_before(command, place, timeline));
        command.verb != Verb::Merge && !is_dealt_with && !is_from_before_queue
    };
    let standing: Vec<_> = conversation.commands.iter().filter(still_stands).collect();

    let since_unpausing = last_unpausing.map_or(0, |unpausing| unpausing.place);
    let pause = start_of_pause(timeline, since_unpausing, queue).filter(|_| is_paused);
    if let Some(last) = standing.last() {
        let resumption = Resumption { at: last.at.as_second(), command: Some(last.id), by_reply: false };
        if last.verb == Verb::Stop {
            return (!is_paused).then_some(Move::Pause);
        }
        if standing.iter().any(|command| command.verb == Verb::Redo) {
            return Some(Move::Restart(resumption));
        }
        if pause.is_some_and(|place| {
            !is_before(last, place, timeline) || follows_closing(last, &timeline[place], conversation)
        }) {
            return Some(Move::Resume(resumption));
        }
    }
    let reply = reply_to(&timeline[pause?], conversation).filter(|_| conversation.has_replies_left())?;
    let command = conversation.commands.last().map(|command| command.id);
    Some(Move::Resume(Resumption { at: reply.at.as_second(), command, by_reply: true }))
}

/// Whether the removal of the label has carried the command out, or has overruled it.
fn covers(unpausing: Unpausing, command: &Command, timeline: &[Event]) -> bool {
    match unpausing.asked {
        Some(resumption) => Some(command.id) <= resumption.command,
        None => is_before(command, unpausing.place, timeline),
    }
}

/// Whether the command came before that event. One on a pull request has only its second to go by.
fn is_before(command: &Command, place: usize, timeline: &[Event]) -> bool {
    match (command.on, timeline.iter().position(|event| comment_in(event) == Some(command.id))) {
        (CommentTarget::Issue(_), Some(own_place)) => own_place < place,
        _ => command.at < timeline[place].at,
    }
}

/// Whether the pause is for a pull request that had been closed when the command came. A runner may be slow to notice.
fn follows_closing(command: &Command, pause: &Event, conversation: &Conversation) -> bool {
    let EventKind::Commented { body, .. } = &pause.kind else { return false };
    let Some(Marker::Handoff { pr: Some(pull), .. }) = Marker::of(body) else { return false };
    conversation.pull(pull).and_then(|pull| pull.closed_at).is_some_and(|at| at <= command.at + CLOSING_WITH_COMMENT)
}

fn comment_in(event: &Event) -> Option<CommentId> {
    if let EventKind::Commented { id, .. } = event.kind { id } else { None }
}

/// The place of the event with which the present pause began. A worker's comment comes before its label, and a person
/// may answer in between.
fn start_of_pause(timeline: &[Event], since: usize, queue: &Queue) -> Option<usize> {
    let labelled = since + timeline[since..].iter().rposition(|event| event.adds_label(&queue.paused_label))?;
    let announces_it = |event: &Event| {
        let EventKind::Commented { body, .. } = &event.kind else { return false };
        event.actor == timeline[labelled].actor
            && matches!(Marker::of(body), Some(Marker::Handoff { action: Action::Block, .. }))
    };
    Some(timeline[since..labelled].iter().rposition(announces_it).map_or(labelled, |place| since + place))
}

/// The latest reply, if the pause began with the agent's question.
fn reply_to<'c>(pause: &Event, conversation: &'c Conversation) -> Option<&'c Entry> {
    let id = TextId::Comment(comment_in(pause)?);
    let mut ours = conversation.ours().rev().skip_while(|(entry, _)| entry.id != id);
    let (handoff, Marker::Handoff { waits_for: Some(WaitsFor::Reply), .. }) = ours.next()? else { return None };
    // With a pull request open, it was asked there a moment earlier.
    let question = match ours.next() {
        Some((on_pull, Marker::Pipeline(Mark::Question { .. }))) => on_pull,
        _ => handoff,
    };
    let is_later = |entry: &Entry| match entry.id {
        TextId::Comment(_) => entry.id > question.id,
        _ => entry.created_at > question.created_at,
    };
    let is_maintainers = |entry: &Entry| matches!(entry.kind, EntryKind::Request | EntryKind::WithApproval);
    conversation.entries.iter().rfind(|entry| is_maintainers(entry) && is_later(entry))
}

/// The commands that should have a reaction. Older ones have had theirs, or are not worth one any more.
pub fn to_acknowledge(conversation: &Conversation, since: Timestamp) -> impl Iterator<Item = CommentId> {
    conversation.commands.iter().filter(move |command| command.at >= since).map(|command| command.id)
}

/// The comments with an unknown command that are due a reply.
pub fn to_explain(conversation: &Conversation) -> impl Iterator<Item = (CommentTarget, CommentId)> {
    let is_explained = |to| conversation.ours().any(|(_, marker)| *marker == Marker::Pipeline(Mark::Help { to }));
    conversation.unknown_commands.iter().copied().take(MOST_EXPLANATIONS).filter(move |&(_, id)| !is_explained(id))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversation::reading::Voice;
    use crate::samples::*;

    /// Plays a story, one step in each second, and gives the next move's name.
    fn next_after(story: &str) -> &'static str {
        let mut talk = Conversation::of(full(issue()));
        let mut timeline = Vec::new();
        for (second, step) in (1..).zip(story.split(", ")) {
            let question = |waits_for| {
                let id = Nonce::new(second.to_string());
                Marker::Handoff { id, action: Action::Block, pr: None, out_of_attempts: false, waits_for }
            };
            let (by, body) = match step {
                "question" => ("me", question(Some(WaitsFor::Reply)).to_string()),
                "failure" => ("me", question(None).to_string()),
                "record" => match next_move(&talk, &timeline, &queue()) {
                    Some(Move::Resume(asked) | Move::Restart(asked)) => ("me", Marker::Resumed(asked).to_string()),
                    other => panic!("{other:?} has no record"),
                },
                "label" | "unlabel" | "queued" => {
                    let paused = Label::new(PAUSED);
                    let kind = match step {
                        "label" => EventKind::Labeled(paused.clone()),
                        "unlabel" => EventKind::Unlabeled(paused.clone()),
                        _ => EventKind::Labeled(Label::new("agent")),
                    };
                    talk.issue.summary.labels = Vec::from_iter((step == "label").then_some(paused));
                    timeline.push(event(second, "me", kind));
                    continue;
                }
                words => ("ann", words.to_owned()),
            };
            let (on, body) = body.strip_prefix("PR ").map_or((ON_ISSUE, body.as_str()), |rest| (ON_PULL, rest));
            let posted = Comment { created_at: at(second), updated_at: at(second), ..comment(second, by, body) };
            talk.add_comment(on, &posted, Voice::Writer, &me());
            if on == ON_ISSUE {
                let kind = EventKind::Commented { id: Some(posted.id), body: posted.body, is_edited: false };
                timeline.push(event(second, by, kind));
            }
        }
        match next_move(&talk, &timeline, &queue()) {
            None => "nothing",
            Some(Move::Pause) => "pause",
            Some(Move::Resume(Resumption { by_reply: true, .. })) => "go on",
            Some(Move::Resume(_)) => "resume",
            Some(Move::Restart(_)) => "restart",
        }
    }

    #[test]
    fn each_command_is_carried_out_once() {
        for (story, expected) in [
            ("/hermes stop", "pause"),
            ("PR /hermes stop", "pause"),
            ("/hermes stop, label", "nothing"),
            ("/hermes stop, label, unlabel", "nothing"),
            ("PR /hermes stop, label, unlabel", "nothing"),
            ("/hermes stop, queued", "nothing"),
            ("/hermes stop, /hermes resume", "nothing"),
            ("/hermes stop, label, /hermes resume", "resume"),
            ("label, PR /hermes resume, record", "resume"),
            ("label, /hermes resume, record, unlabel, label", "nothing"),
            ("label, /hermes resume, record, /hermes stop, unlabel", "pause"),
            ("/hermes resume, failure, label", "nothing"),
            ("failure, /hermes resume, label", "resume"),
            ("/hermes redo", "restart"),
            ("/hermes redo, label, /hermes stop", "nothing"),
            ("/hermes redo, /hermes stop, label, /hermes resume", "restart"),
            ("/hermes redo, record, label, unlabel", "nothing"),
            ("label, /hermes merge", "nothing"),
        ] {
            assert_eq!(next_after(story), expected, "{story}");
        }
    }

    #[test]
    fn a_reply_resumes_a_question_three_times() {
        let answered = "question, label, B please, record, unlabel, ";
        for (story, expected) in [
            ("question, label, B please".to_owned(), "go on"),
            ("question, PR B please, label".into(), "go on"),
            ("B please, question, label".into(), "nothing"),
            ("question, label, Thanks!".into(), "nothing"),
            ("question, label, @bob which?".into(), "nothing"),
            ("question, label, /hermes stop, B please".into(), "nothing"),
            ("failure, label, Try again".into(), "nothing"),
            ("question, label, unlabel, label, B please".into(), "nothing"),
            (format!("{}question, label, C", answered.repeat(2)), "go on"),
            (format!("{}question, label, C", answered.repeat(3)), "nothing"),
            (format!("{}question, label, /hermes resume", answered.repeat(3)), "resume"),
        ] {
            assert_eq!(next_after(&story), expected, "{story}");
        }
    }
}
