//! The gate's first rules: what no wait and no fix can clear.

use super::ci::Ci;
use super::closing::{self, Closes};
use super::hold;
use super::input::{GateInput, GatePolicy};
use super::need::Need;
use super::pull::Pull;
use crate::model::{Actor, IssueNumber, Opinion, PullStatus, ReviewDemand, ReviewThread, ThreadComment};
use crate::settings::{MergeMethod, ResolveThreads};

pub fn need_of_person(input: &GateInput<'_>, policy: &GatePolicy, ci: &Ci) -> Option<Need> {
    let status = &input.head.status;
    if hold::is_on_hold(input.issue, input.pull, policy) {
        return Some(Need::LiftHold);
    }
    if let Ci::WantsAction(checks) = ci {
        return Some(Need::ActOnChecks(input.head_sha(), checks.clone()));
    }
    if input.issue_lacks_approval {
        return Some(Need::ApproveIssue);
    }
    if input.has_unread_links || status.has_more {
        return Some(Need::TooMuchToRead);
    }
    if *ci == Ci::AwaitingApproval {
        return Some(Need::ApproveWorkflows(input.head_sha()));
    }
    if *ci == Ci::Unreadable {
        return Some(Need::ReadableCi);
    }
    if status.open_threads().any(|thread| !may_resolve(thread, policy.resolve_threads)) {
        let peoples_threads = status.threads.iter().filter(|thread| is_persons(thread));
        return Some(Need::ResolveThread(peoples_threads.count()));
    }
    if has_change_request(status) {
        return Some(Need::AnswerChangeRequest(input.head_sha()));
    }
    if would_close_others(input.pull, input.issue.number, policy.merge_method) {
        return Some(Need::SharedPull);
    }
    if status.base_branch != *policy.base_branch.as_ref().unwrap_or(&status.default_branch) {
        return Some(Need::WrongBase);
    }
    if status.is_draft && input.pull.history.turned_back_to_draft {
        return Some(Need::LeaveDraft);
    }
    None
}

fn may_resolve(thread: &ReviewThread, whose: ResolveThreads) -> bool {
    let is_allowed = match whose {
        ResolveThreads::All => true,
        ResolveThreads::Bots => !is_persons(thread),
        ResolveThreads::None => false,
    };
    is_allowed && thread.token_can_resolve
}

/// A thread is a person's once a person, or a deleted account, has written in it.
fn is_persons(thread: &ReviewThread) -> bool {
    let is_by_bot = |comment: &ThreadComment| comment.author.as_ref().is_some_and(Actor::is_bot);
    thread.has_more_comments || !thread.comments.iter().all(is_by_bot)
}

fn has_change_request(status: &PullStatus) -> bool {
    status.review_demand == ReviewDemand::ChangesRequested
        || status.reviews.iter().any(|review| review.opinion == Opinion::ChangesRequested)
}

/// By its links and body, or by what the merge would put into commit messages.
fn would_close_others(pull: &Pull, issue: IssueNumber, method: MergeMethod) -> bool {
    if closing::fixes_others_too(&pull.summary, issue) {
        return true;
    }
    let mut messages: Vec<&String> = pull.history.commit_messages.iter().collect();
    if method != MergeMethod::Rebase {
        messages.push(&pull.as_issue.title);
    }
    let mut closed = messages.into_iter().flat_map(|message| closing::by_message_in(&pull.summary, message));
    closed.any(|closes| closes != Closes::Here(issue))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gate::Preparation;
    use crate::samples::*;

    #[test]
    fn an_open_thread_blocks_unless_we_may_resolve_it() {
        let blocks = |peoples_threads| asks(Need::ResolveThread(peoples_threads));
        let rows: &[(_, _, _, fn(&mut ReviewThread), _)] = &[
            ("a bot's", ResolveThreads::Bots, "bot", |_| {}, MERGES),
            ("a person's", ResolveThreads::Bots, "ann", |_| {}, blocks(1)),
            ("a person's, resolved", ResolveThreads::Bots, "ann", |t| t.is_resolved = true, MERGES),
            ("a deleted account's", ResolveThreads::Bots, "bot", |t| t.comments[1].author = None, blocks(1)),
            ("partly unread", ResolveThreads::Bots, "bot", |t| t.has_more_comments = true, blocks(1)),
            ("all may be resolved", ResolveThreads::All, "ann", |_| {}, MERGES),
            ("none may be resolved", ResolveThreads::None, "bot", |_| {}, blocks(0)),
            ("the token cannot", ResolveThreads::All, "bot", |t| t.token_can_resolve = false, blocks(0)),
        ];
        for (name, setting, second_writer, change, expected) in rows {
            let mut gate = Gate::ready();
            gate.policy.resolve_threads = *setting;
            gate.open_thread(&["bot", second_writer]);
            change(&mut gate.head.status.threads[0]);
            assert_eq!(gate.objection(), *expected, "{name}");
        }
    }

    #[test]
    fn closing_words_for_another_issue_count_where_the_merge_would_keep_them() {
        for (name, method, title, commit, expected) in [
            ("own issue", MergeMethod::Squash, "Fix #1", "Fix #1", MERGES),
            ("in a commit", MergeMethod::Rebase, "Mend", "Fix #2", asks(Need::SharedPull)),
            ("in a squashed title", MergeMethod::Squash, "Fix #2", "Mend", asks(Need::SharedPull)),
            ("in a merged title", MergeMethod::Merge, "Fix #2", "Mend", asks(Need::SharedPull)),
            ("a rebase drops the title", MergeMethod::Rebase, "Fix #2", "Mend", MERGES),
        ] {
            let mut gate = Gate::ready();
            gate.policy.merge_method = method;
            gate.pull.as_issue.title = title.into();
            gate.pull.history.commit_messages.push(commit.into());
            assert_eq!(gate.objection(), expected, "{name}");
        }
    }

    #[test]
    fn a_draft_waits_for_a_person_who_has_said_how_it_must_be() {
        let ready = || prepares(Preparation::MarkReady);
        let changes = asks(Need::AnswerChangeRequest(head()));
        let rows: &[Row<Gate, Objection>] = &[
            ("the worker's draft", |_| {}, ready()),
            ("a person's draft", |g| g.pull.history.turned_back_to_draft = true, asks(Need::LeaveDraft)),
            ("the queue's base", |g| g.policy.base_branch = Some("main".into()), ready()),
            ("not the queue's base", |g| g.policy.base_branch = Some("dev".into()), asks(Need::WrongBase)),
            ("changes wanted", |g| g.head.status.review_demand = ReviewDemand::ChangesRequested, changes),
        ];
        for (name, change, expected) in rows {
            let draft = changed(Gate::ready(), |g| g.head.status.is_draft = true);
            assert_eq!(changed(draft, change).objection(), *expected, "{name}");
        }
    }
}
