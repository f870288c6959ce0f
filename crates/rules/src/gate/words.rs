//! Nothing merges past words that no agent has heard, nor past a remark that still waits for a person.

use jiff::{SignedDuration, Timestamp};

use super::input::GateInput;
use super::need::Need;
use crate::model::{HeadPush, Login, Opinion};

/// A person who commands this soon after a push may not have seen it.
const TIME_TO_SEE_PUSH: SignedDuration = SignedDuration::from_secs(60);

/// What the conversation means for a merge. The default is that of a worker which keeps no record of it.
#[derive(Clone, Debug, Default)]
pub struct Words {
    /// Something has been said that no agent was given, or a command is not carried out yet.
    pub are_unheard: bool,
    /// A person must approve after this time, whatever the queue's `review` is.
    pub wait_since: Option<Timestamp>,
    pub merge_command: Option<MergeCommand>,
}

/// The latest `/hermes merge` since the pull request was opened.
#[derive(Clone, Debug)]
pub struct MergeCommand {
    pub by: Login,
    pub at: Timestamp,
    pub head_push: HeadPush,
}

impl MergeCommand {
    fn approves_head(&self) -> bool {
        match self.head_push {
            HeadPush::First => true,
            HeadPush::At(pushed_at) => pushed_at + TIME_TO_SEE_PUSH < self.at,
            HeadPush::NotShown => false,
        }
    }
}

impl Words {
    /// The `/hermes merge` that counts as an approval of the head.
    pub(super) fn approval(&self) -> Option<&MergeCommand> {
        self.merge_command.as_ref().filter(|command| command.approves_head())
    }
}

/// What to ask for while a remark waits for a person.
pub(super) fn need_of_go_ahead(input: &GateInput<'_>) -> Option<Need> {
    let since = input.words.wait_since?;
    (!is_approved_after(input, since)).then(|| unless_tried(Need::GoAhead(input.head_sha(), since), input))
}

/// Whether a person who may write has approved after that time, by a review or by `/hermes merge`.
pub(super) fn is_approved_after(input: &GateInput<'_>, since: Timestamp) -> bool {
    let is_approved = input.head.status.reviews.iter().any(|review| {
        let is_by_person = review.author.as_ref().is_some_and(|author| !author.is_bot());
        review.opinion == Opinion::Approved && is_by_person && review.author_can_write && review.at > Some(since)
    });
    is_approved || input.words.approval().is_some_and(|command| command.at > since)
}

/// `need`, or else the request to repeat a `/hermes merge` that came too soon after a push. Its author has read the
/// first request already, and would otherwise hear nothing.
pub(super) fn unless_tried(need: Need, input: &GateInput<'_>) -> Need {
    match &input.words.merge_command {
        Some(command) if command.approves_head() => need,
        Some(MergeCommand { at, head_push: HeadPush::At(pushed_at), .. }) if pushed_at > at => need,
        Some(command) => Need::RepeatMerge(input.head_sha(), command.at),
        None => need,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gate::Wait;
    use crate::samples::*;
    use crate::settings::Reviewer;

    fn command(gate: &mut Gate, second: i64, head_push: HeadPush) {
        gate.words.merge_command = Some(MergeCommand { by: me(), at: at(second), head_push });
    }

    #[test]
    fn a_remark_that_changed_nothing_waits_for_a_later_approval() {
        let go_ahead = || asks(Need::GoAhead(head(), at(100)));
        let approve_at = |gate: &mut Gate, second| {
            gate.review(Opinion::Approved);
            gate.head.status.reviews[0].at = Some(at(second));
        };
        for (name, change, expected) in [
            ("nobody has approved", &(|_: &mut Gate| {}) as &dyn Fn(&mut Gate), go_ahead()),
            ("an earlier approval", &|gate| approve_at(gate, 99), go_ahead()),
            ("one of the same second", &|gate| approve_at(gate, 100), go_ahead()),
            ("a later one", &|gate| approve_at(gate, 101), MERGES),
            ("an earlier command", &|gate| command(gate, 99, HeadPush::First), go_ahead()),
            ("a later one", &|gate| command(gate, 101, HeadPush::First), MERGES),
            ("unheard words", &|gate| gate.words.are_unheard = true, waits(Wait::UnheardWords)),
        ] {
            let mut gate = changed(Gate::ready(), |gate| gate.words.wait_since = Some(at(100)));
            change(&mut gate);
            assert_eq!(gate.objection(), expected, "{name}");
        }
    }

    #[test]
    fn the_merge_command_approves_a_head_that_its_author_can_have_seen() {
        let again = || asks(Need::RepeatMerge(head(), at(100)));
        for (push, ci, expected) in [
            (HeadPush::First, Outcome::Passed, MERGES),
            (HeadPush::First, Outcome::Unfinished, waits(Wait::UnfinishedChecks)),
            (HeadPush::At(at(39)), Outcome::Passed, MERGES),
            (HeadPush::At(at(40)), Outcome::Passed, again()),
            (HeadPush::At(at(101)), Outcome::Passed, asks(Need::Approval(head()))),
            (HeadPush::NotShown, Outcome::Passed, again()),
        ] {
            let mut gate = changed(Gate::ready(), |gate| gate.policy.reviewer = Reviewer::Human);
            gate.ci(ci);
            command(&mut gate, 100, push);
            assert_eq!(gate.objection(), expected, "{push:?}");
        }
    }
}
