//! What follows when an agent says that it is done. The tree counts, and not what the agent says about it.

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
    /// Pause the issue, and say that the agent changed nothing. Its message may well read like a success.
    PauseUnchanged,
    /// Send the objections back to the agent, which may fix them.
    Object(Vec<Objection>),
    /// Pause the issue, and keep the workspace.
    Withhold(Vec<Objection>),
}

/// Decides what follows an agent's run, from its last message and its changes. It gets one chance to fix objections.
pub fn after_agent(work: &Work, message: &str, changes: Changes, has_had_objection: bool) -> Next {
    match changes {
        _ if is_blocked(message) => Next::Ask,
        Changes::NotToBePushed(objections) if has_had_objection => Next::Withhold(objections),
        Changes::NotToBePushed(objections) => Next::Object(objections),
        // "Thanks" is a remark too, and must not pause a pull request that is ready.
        Changes::None if !work.remarks().is_empty() => Next::Answer,
        // The checks may have failed by chance, or through the base's fault.
        Changes::None if matches!(work, Work::Fix(FixReason::Checks(_))) => Next::Answer,
        Changes::None => Next::PauseUnchanged,
        Changes::Some => Next::Verify,
    }
}

/// Whether a line of the agent's message starts with `BLOCKED:`, which is how it asks for a person.
pub fn is_blocked(message: &str) -> bool {
    message.lines().any(|line| line.trim_start_matches([' ', '\t', '*', '_', '#']).starts_with("BLOCKED:"))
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
    use crate::model::Remark;
    use crate::samples::{actor, at};

    #[test]
    fn the_tree_and_a_blocked_line_decide() {
        let large = vec![super::Objection::LargeChange];
        let remarks =
            Work::Fix(FixReason::Remarks(Remark::by(Some(actor("ann")), at(0), "Why?".into()).into_iter().collect()));
        let bad = || Changes::NotToBePushed(large.clone());
        for (work, message, changes, was_told, expected) in [
            (Work::Implement, "Done.", Changes::Some, false, Next::Verify),
            (Work::Implement, "I was BLOCKED: no more.", Changes::Some, false, Next::Verify),
            (Work::Implement, "Half done.\n**BLOCKED:** Tabs?", Changes::Some, false, Next::Ask),
            (Work::Implement, "I have pushed it.", Changes::None, false, Next::PauseUnchanged),
            (Work::Fix(FixReason::Conflict), "Done.", Changes::None, false, Next::PauseUnchanged),
            (Work::Fix(FixReason::Checks(vec![])), "It is flaky.", Changes::None, false, Next::Answer),
            (remarks.clone(), "Because.", Changes::None, false, Next::Answer),
            (remarks, "BLOCKED: Which?", Changes::None, false, Next::Ask),
            (Work::Implement, "Done.", bad(), false, Next::Object(large.clone())),
            (Work::Implement, "Done.", bad(), true, Next::Withhold(large.clone())),
        ] {
            assert_eq!(after_agent(&work, message, changes, was_told), expected, "{message}");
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
