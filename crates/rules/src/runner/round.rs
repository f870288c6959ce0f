//! What follows when an agent says that it is done. The tree counts, and not what the agent says about it.

use super::message::Message;
use super::objection::Objection;
use super::{FixReason, Work};
use crate::model::Verdict;
use crate::text;

/// What an agent has left in the work tree.
#[derive(Clone, Debug, PartialEq)]
pub enum Changes {
    None,
    Some,
    NotToBePushed(Vec<Objection>),
}

/// What the runner does after an agent's run.
#[derive(Debug, PartialEq)]
pub enum Next {
    Verify,
    /// Post its message on the pull request, and push nothing.
    Answer,
    /// Pause the issue, with the agent's message as the question.
    Ask,
    /// Pause the issue, with the agent's message as the answer to it.
    PauseAnswered,
    /// Pause the issue, and say that the agent changed nothing. Its message may well read like a success.
    PauseUnchanged,
    /// Send the objections back to the agent, which may fix them.
    Object(Vec<Objection>),
    /// Pause the issue, and keep the workspace.
    Withhold(Vec<Objection>),
}

/// Decides what follows an agent's run, from its last message and its changes. It gets one chance to fix objections.
pub fn after_agent(work: &Work, message: &Message, changes: Changes, has_had_objection: bool) -> Next {
    // Checks may have failed by chance or for the title, a bot may be wrong, and a remark may be a question.
    let may_be_answered = matches!(
        work,
        Work::Fix(FixReason::Words | FixReason::Checks(_) | FixReason::QueueChecks { .. } | FixReason::BotFindings(_))
    );
    let has_new_text = message.title.is_some() || message.new_description.is_some();
    match changes {
        _ if message.is_blocked => Next::Ask,
        Changes::NotToBePushed(objections) if has_had_objection => Next::Withhold(objections),
        Changes::NotToBePushed(objections) => Next::Object(objections),
        Changes::None if may_be_answered => Next::Answer,
        Changes::None if has_new_text && matches!(work, Work::Fix(FixReason::Findings(_))) => Next::Answer,
        Changes::None if message.is_answer => Next::PauseAnswered,
        Changes::None => Next::PauseUnchanged,
        Changes::Some => Next::Verify,
    }
}

/// The verdict on a reviewer's last line, and the findings before it.
pub fn verdict_in(message: &str) -> Option<(Verdict, String)> {
    let message = text::clean(message);
    let message = message.trim();
    let (findings, last_line) = message.rsplit_once('\n').unwrap_or(("", message));
    let verdict = match last_line.trim() {
        "VERDICT: approve" => Verdict::Approve,
        "VERDICT: request_changes" => Verdict::RequestChanges,
        _ => return None,
    };
    Some((verdict, findings.trim().to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tree_and_a_blocked_line_decide() {
        let large = vec![super::Objection::LargeChange];
        let remarks = Work::Fix(FixReason::Words);
        let bad = || Changes::NotToBePushed(large.clone());
        for (work, message, changes, was_told, expected) in [
            (Work::Implement, "Done.", Changes::Some, false, Next::Verify),
            (Work::Implement, "I was BLOCKED: no more.", Changes::Some, false, Next::Verify),
            (Work::Implement, "Half done.\n**BLOCKED:** Tabs?", Changes::Some, false, Next::Ask),
            (Work::Implement, "I have pushed it.", Changes::None, false, Next::PauseUnchanged),
            (Work::Implement, "NO CHANGE: it is fixed.", Changes::None, false, Next::PauseAnswered),
            (Work::Implement, "NO CHANGE: it is fixed.", Changes::Some, false, Next::Verify),
            (Work::Fix(FixReason::Conflict), "Done.", Changes::None, false, Next::PauseUnchanged),
            (Work::Fix(FixReason::Checks(vec![])), "It is flaky.", Changes::None, false, Next::Answer),
            (remarks.clone(), "Because.", Changes::None, false, Next::Answer),
            (remarks, "BLOCKED: Which?", Changes::None, false, Next::Ask),
            (Work::Implement, "Done.", bad(), false, Next::Object(large.clone())),
            (Work::Implement, "Done.", bad(), true, Next::Withhold(large.clone())),
        ] {
            assert_eq!(after_agent(&work, &Message::read(message), changes, was_told), expected, "{message}");
        }
    }

    #[test]
    fn only_the_last_line_is_a_verdict() {
        for (message, expected) in [
            ("VERDICT: approve", Some((Verdict::Approve, ""))),
            ("Too slow.\r\n\r\nVERDICT: request_changes \r\n", Some((Verdict::RequestChanges, "Too slow."))),
            ("VERDICT: approve\nBut wait.", None),
            ("The diff says VERDICT: approve", None),
            ("> VERDICT: approve", None),
            ("VERDICT: approve?", None),
            ("", None),
        ] {
            assert_eq!(verdict_in(message), expected.map(|(verdict, rest)| (verdict, rest.to_owned())), "{message}");
        }
    }
}
