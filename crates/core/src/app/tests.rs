//! The way of a pull request from opening to merge, through the forge traits, the gate and the outbox, on each forge.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use hermes_issues_sandbox::{BOT, GiteaSite, OWNER, Site, on_each_forge};
use jiff::{SignedDuration, Timestamp};
use rules::change::{Applied, Change, NewPull, Refusal, Why};
use rules::gate::{
    self, FixCause, GateInput, GateOutcome, GatePolicy, Head, MergePermit, Need, Pull, PullHistory, Wait,
};
use rules::model::{Caller, CommitSha, EventKind, IssueNumber, Marker, Nonce, PullNumber};
use rules::text::Post;
use serde_json::{Value, json};

use crate::HttpTransport;
use crate::edges::{Host, HttpRequest, HttpResponse, LocalFuture, SystemClock, Transport};
use crate::engine::merging::{MergeResult, Merging};
use crate::engine::{ForgeSession, IssueLock};
use crate::env::Env;
use crate::forge::Patience;
use crate::lookup::Lookup;
use crate::store::Stores;

const BRANCH: &str = "agent/issue-1";
const ISSUE: IssueNumber = IssueNumber(1);

/// Works on issue 1, and wants a person's approval.
struct Worker {
    site: Arc<dyn Site>,
    largest_page: Option<usize>,
    merge_method: &'static str,
}

/// With a largest page, Gitea's lists come as from 1.26: in pages, also where the request names none.
struct Network {
    http: HttpTransport,
    largest_page: Option<usize>,
}

impl Transport for Network {
    fn send(&self, mut request: HttpRequest) -> LocalFuture<'_, crate::error::Result<HttpResponse>> {
        if let Some(largest) = self.largest_page {
            let mut query: HashMap<_, _> = request.url.query_pairs().into_owned().collect();
            let limit = query.get("limit").map_or(30, |limit| limit.parse().unwrap()).min(largest);
            query.insert("limit".into(), limit.to_string());
            query.entry("page".into()).or_insert("1".into());
            request.url.query_pairs_mut().clear().extend_pairs(query);
        }
        self.http.send(request)
    }
}

impl Host for Worker {
    fn answer(&self, question: &[u8]) -> Option<Vec<u8>> {
        let mut value = self.site.settings();
        value["review"] = "human".into();
        value["merge_method"] = self.merge_method.into();
        if serde_json::from_slice::<Value>(question).unwrap()["ask"] == "secret" {
            value = self.site.token_of(BOT).into();
        }
        Some(json!({"value": value}).to_string().into_bytes())
    }
}

impl Worker {
    fn new(site: Arc<dyn Site>) -> Self {
        site.open("Task", &[]);
        Self { site, largest_page: None, merge_method: "squash" }
    }

    /// One call, with a session of its own.
    fn call<T>(&self, work: impl AsyncFnOnce(Merging<'_>) -> T) -> T {
        let folder = tempfile::tempdir().unwrap();
        let env = Env {
            host: self,
            clock: &SystemClock,
            transport: &Network { http: HttpTransport::default(), largest_page: self.largest_page },
            store: &Stores::default().of(folder.path()),
            rng: RefCell::default(),
            logs: &RefCell::default(),
            settings: Default::default(),
        };
        let session = ForgeSession::open(&env, Patience::Tool).unwrap();
        let lookup = session.lookup(&env.settings().unwrap().queues[0]);
        let lock = IssueLock::try_take(&env, &lookup.key(ISSUE)).unwrap().unwrap();
        let merging = Merging { lookup, outbox: session.outbox(&Caller::Person), lock: &lock, why: Why::Verdict };
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work(merging))
    }

    fn send(&self, change: Change<'_>) -> Applied {
        self.call(async |merging| merging.outbox.send(merging.lock, change, merging.why).await.unwrap())
    }

    fn open(&self, title: &str, body: &str) -> u32 {
        let marker = Marker::Note { id: Nonce::new("1") };
        let new = NewPull { branch: BRANCH, base: "main", title, text: &Post::fixed(body), marker: &marker };
        match self.send(Change::OpenPull(new)) {
            Applied::Pull(number) => number.0,
            other => panic!("{other:?}"),
        }
    }

    /// With passing CI, and the owner's approval.
    fn open_approved(&self) -> u32 {
        self.site.push(BRANCH);
        let pr = self.open("Mend it", "Fixes #1");
        self.pass_and_approve(pr);
        pr
    }

    fn pass_and_approve(&self, pr: u32) {
        self.site.settle(pr);
        self.site.report(pr, "test", "success");
        self.site.review(pr, OWNER, true);
    }

    /// As the gate will see it in a few minutes, when checks have had time to show.
    fn judge(&self, pr: u32) -> GateOutcome {
        self.judge_as_update_of(pr, &[])
    }

    fn judge_as_update_of(&self, pr: u32, earlier: &[&str]) -> GateOutcome {
        let clean_updates_of = earlier.iter().copied().map(CommitSha::new).collect();
        self.call(async |Merging { lookup, .. }| {
            let Lookup { forge, queue, .. } = lookup;
            let (key, me) = (lookup.pull_key(PullNumber(pr)), forge.me().await.unwrap());
            let pull = Pull {
                summary: forge.pull_summary(&key).await.unwrap(),
                as_issue: forge.pull_as_issue(&key).await.unwrap().summary,
                history: PullHistory::read(&forge.pull_timeline(&key).await.unwrap(), me, |event| event.is_by(me)),
            };
            let input = GateInput {
                words: Default::default(),
                proof: Default::default(),
                now: forge.pace().now() + SignedDuration::from_mins(5),
                me,
                issue: &forge.issue(&lookup.key(ISSUE)).await.unwrap(),
                head: &Head { clean_updates_of, ..lookup.head(key.number).await.unwrap() },
                issue_lacks_approval: false,
                has_unread_links: false,
                period_start: Timestamp::UNIX_EPOCH,
                acts_on_issue: &[],
                worked_at: pull.summary.created_at,
                is_work_finished: true,
                pull: &pull,
            };
            gate::judge(&input, &GatePolicy::of(queue))
        })
    }

    /// A forge may be checking the pull request again at any moment.
    fn permit(&self, pr: u32) -> MergePermit {
        loop {
            match self.judge(pr) {
                GateOutcome::Merge(permit) => return permit,
                GateOutcome::Wait(Wait::ForgeToAgree) => self.site.settle(pr),
                other => panic!("no permit, but {other:?}"),
            }
        }
    }

    /// `None` if it merged.
    fn merge(&self, permit: &MergePermit) -> Option<Refusal> {
        for _ in 0..10 {
            match self.call(async |merging| merging.merge(permit, |_, _| true).await.unwrap()) {
                MergeResult::Merged => return None,
                MergeResult::Refused(Refusal::NotYet) => self.site.settle(permit.pull().number.0),
                MergeResult::Refused(refusal) => return Some(refusal),
                MergeResult::Stopped => panic!("nobody stopped it"),
                MergeResult::Queued => panic!("there is no merge queue"),
            }
        }
        Some(Refusal::NotYet)
    }

    #[track_caller]
    fn assert_wants_approval(&self, pr: u32) {
        let outcome = self.judge(pr);
        assert!(matches!(outcome, GateOutcome::Ask(Need::Approval(_))), "{outcome:?}");
    }
}

on_each_forge![
    a_pull_request_merges_once_ci_has_passed_and_a_writer_has_approved,
    a_push_after_the_approval_stops_the_merge,
    a_push_after_the_gates_last_look_stops_the_merge,
    a_branch_has_one_open_pull_request_and_an_old_one_is_not_it,
    a_pull_request_that_would_close_another_issue_is_left_to_a_person,
];

fn a_pull_request_merges_once_ci_has_passed_and_a_writer_has_approved(site: Arc<dyn Site>) {
    let worker = Worker::new(site.clone());
    site.push(BRANCH);
    let pr = worker.open("Mend it", "Fixes #1");
    assert_eq!(worker.judge(pr), GateOutcome::Wait(Wait::NoChecks));
    site.report(pr, "test", "failure");
    assert_eq!(worker.judge(pr), GateOutcome::Fix(FixCause::Checks(vec!["test".into()])));
    site.report(pr, "test", "success");
    site.review(pr, "stranger", true);
    worker.assert_wants_approval(pr);

    site.review(pr, "ann", false);
    site.review(pr, OWNER, true);
    assert!(matches!(worker.judge(pr), GateOutcome::Ask(Need::AnswerChangeRequest(_))));
    site.review(pr, "ann", true);
    assert_eq!(worker.merge(&worker.permit(pr)), None);
    assert!(site.is_merged(pr));
    assert_eq!(worker.judge(pr), GateOutcome::Wait(Wait::Changed));
}

fn a_push_after_the_approval_stops_the_merge(site: Arc<dyn Site>) {
    let worker = Worker::new(site.clone());
    let pr = worker.open_approved();
    worker.permit(pr);
    site.push(BRANCH);
    site.report(pr, "test", "success");
    worker.assert_wants_approval(pr);
    site.settle(pr);
    worker.assert_wants_approval(pr);
}

fn a_push_after_the_gates_last_look_stops_the_merge(site: Arc<dyn Site>) {
    let worker = Worker::new(site.clone());
    let pr = worker.open_approved();
    let permit = worker.permit(pr);
    site.push(BRANCH);
    assert_eq!(worker.merge(&permit), Some(Refusal::HeadMoved));
    site.settle(pr);
    assert_eq!(worker.merge(&permit), Some(Refusal::HeadMoved));
    assert!(!site.is_merged(pr));
}

fn a_branch_has_one_open_pull_request_and_an_old_one_is_not_it(site: Arc<dyn Site>) {
    let worker = Worker::new(site.clone());
    let found =
        || worker.call(async |Merging { lookup, .. }| lookup.forge.open_pull_from(&lookup.queue.repo, BRANCH).await);
    site.propose("another", "");
    site.close(site.propose(BRANCH, ""));
    assert_eq!(found().unwrap(), None);
    let pr = worker.open("Mend it", "Fixes #1");
    assert_eq!((pr, worker.open("Mend it", "Fixes #1")), (4, 4));
    assert_eq!(found().unwrap(), Some(PullNumber(4)));
}

fn a_pull_request_that_would_close_another_issue_is_left_to_a_person(site: Arc<dyn Site>) {
    let worker = Worker::new(site.clone());
    site.open("Another", &[]);
    site.push(BRANCH);
    let pr = worker.open("Mend it", "Fixes #1\nFixes #2");
    assert_eq!(worker.judge(pr), GateOutcome::Ask(Need::SharedPull));
}

fn on_gitea() -> (Arc<GiteaSite>, Worker) {
    let site = Arc::new(GiteaSite::of_user());
    (site.clone(), Worker::new(site))
}

#[test]
#[ignore = "needs Gitea"]
fn one_failure_among_more_statuses_than_a_page_holds_is_seen() {
    let (site, worker) = on_gitea();
    let pr = worker.open_approved();
    site.report(pr, "lint", "failure");
    (0..52).for_each(|count| site.report(pr, &format!("test {count}"), "success"));
    assert_eq!(site.get(&format!("~/commits/{}/status", site.head_of(pr)))["state"], "success", "by Gitea's sum");
    assert_eq!(worker.judge(pr), GateOutcome::Fix(FixCause::Checks(vec!["lint".into()])));
}

#[test]
#[ignore = "needs Gitea"]
fn closing_words_count_wherever_gitea_reads_them() {
    let (site, worker) = on_gitea();
    site.open("Another", &[]);
    let pr = worker.open_approved();
    site.edit_body(pr, BOT, "Fixes #1\n\n> Fixes #2");
    assert_eq!(worker.judge(pr), GateOutcome::Ask(Need::SharedPull));
    site.edit_body(pr, BOT, "Fixes #1. See #2, #99 and `Fixes #2`.");
    worker.permit(pr);
    site.retitle(pr, BOT, "Close #2 thing");
    assert_eq!(worker.judge(pr), GateOutcome::Ask(Need::SharedPull));
    site.retitle(pr, BOT, "Mend it");
    site.comment(pr, "ann", "This closes #2 as well.");
    assert_eq!(worker.judge(pr), GateOutcome::Ask(Need::SharedPull));
    site.edit_body(pr, BOT, "A part of #1.");
    assert_eq!(worker.judge(pr), GateOutcome::Ask(Need::SharedPull));
    site.delete_comments(pr);
    let numbers: Vec<_> = (1001..1040).map(|number| format!("#{number}")).collect();
    site.comment(pr, "stranger", &numbers.join(" "));
    worker.permit(pr);
    site.commit(BRANCH, "more", "eAo=", &format!("Fixes {}/{}/issues/2", site.url(), site.repo));
    site.settle(pr);
    assert_eq!(worker.judge(pr), GateOutcome::Ask(Need::SharedPull));
}

#[test]
#[ignore = "needs Gitea"]
fn a_pending_review_is_no_approval_and_a_change_request_outlives_a_new_request_for_review() {
    let (site, worker) = on_gitea();
    site.push(BRANCH);
    let pr = worker.open("Mend it", "Fixes #1");
    site.report(pr, "test", "success");
    let githubs_word = json!({"event": "APPROVE", "body": "Good.", "commit_id": site.head_of(pr)});
    assert_eq!(site.ask(OWNER, &format!("POST ~/pulls/{pr}/reviews"), githubs_word)["state"], "PENDING");
    worker.assert_wants_approval(pr);

    site.review(pr, OWNER, true);
    site.review(pr, "ann", false);
    site.ask(OWNER, &format!("POST ~/pulls/{pr}/requested_reviewers"), json!({"reviewers": ["ann"]}));
    assert!(matches!(worker.judge(pr), GateOutcome::Ask(Need::AnswerChangeRequest(_))));
}

#[test]
#[ignore = "needs Gitea"]
fn a_readers_approval_and_a_former_writers_count_for_nothing_and_a_line_comment_waits_for_a_person() {
    let (site, worker) = on_gitea();
    site.ask(OWNER, "PUT ~/collaborators/reader", json!({"permission": "read"}));
    site.commit(BRANCH, "part", "eAo=", "Change a part");
    let pr = worker.open("Mend it", "Fixes #1");
    site.report(pr, "test", "success");
    site.review(pr, "reader", true);
    site.review(pr, "ann", true);
    site.ask(OWNER, "DELETE ~/collaborators/ann", Value::Null);
    worker.assert_wants_approval(pr);

    let comments = json!([{"path": "part", "body": "Why?", "new_position": 1}]);
    let review = json!({"event": "APPROVED", "commit_id": site.head_of(pr), "comments": comments});
    site.ask(OWNER, &format!("POST ~/pulls/{pr}/reviews"), review);
    assert_eq!(worker.judge(pr), GateOutcome::Ask(Need::ResolveThread(1)));
}

#[test]
#[ignore = "needs Gitea"]
fn a_title_is_cut_by_us_and_a_persons_wip_holds_the_merge() {
    let (site, worker) = on_gitea();
    site.push(BRANCH);
    let pr = worker.open(&"é".repeat(200), "Fixes #1");
    assert_eq!(site.see(pr).title, format!("{}…", "é".repeat(123)));
    worker.pass_and_approve(pr);
    site.retitle(pr, "ann", "WIP: Mend it");
    assert_eq!(worker.judge(pr), GateOutcome::Ask(Need::LiftHold));
}

#[test]
#[ignore = "needs Gitea"]
fn a_branch_is_updated_only_from_the_commit_that_was_named_and_then_needs_a_new_review() {
    let (site, worker) = on_gitea();
    let protection = json!({"rule_name": "main", "enable_push": true, "block_on_outdated_branch": true});
    site.ask(OWNER, "POST ~/branch_protections", protection);
    let pr = worker.open_approved();
    let update = |from: &str| worker.send(Change::UpdateBranch { pull: PullNumber(pr), from: &CommitSha::new(from) });
    let head = site.head_of(pr);
    assert!(matches!(update(&head), Applied::Done), "it is up to date");
    assert_eq!(site.head_of(pr), head);

    site.push("main");
    site.wait_until("Gitea has seen the push", || site.is_behind(pr));
    assert_eq!(worker.merge(&worker.permit(pr)), Some(Refusal::Behind));
    assert!(matches!(update(&"0".repeat(40)), Applied::Refused(Refusal::HeadMoved)));
    assert_eq!(site.head_of(pr), head);
    assert!(matches!(update(&head), Applied::Done));
    assert_ne!(site.head_of(pr), head);
    site.report(pr, "test", "success");
    worker.assert_wants_approval(pr);
}

#[test]
#[ignore = "needs Gitea"]
fn branch_rules_and_a_forbidden_method_are_told_apart() {
    let (site, worker) = on_gitea();
    let pr = worker.open_approved();
    let permit = worker.permit(pr);
    site.ask(OWNER, "PATCH ~", json!({"has_pull_requests": true, "allow_squash_merge": false}));
    assert_eq!(worker.merge(&permit), Some(Refusal::NotAllowed));
    site.ask(OWNER, "PATCH ~", json!({"has_pull_requests": true, "allow_squash_merge": true}));

    let checks = json!({"rule_name": "main", "enable_status_check": true, "status_check_contexts": ["lint*"]});
    site.ask(OWNER, "POST ~/branch_protections", checks);
    assert_eq!(worker.judge(pr), GateOutcome::Wait(Wait::UnfinishedChecks));
    assert_eq!(worker.merge(&permit), Some(Refusal::BranchRules));
    site.report(pr, "lint / all", "success");
    site.ask(OWNER, "PATCH ~/branch_protections/main", json!({"required_approvals": 2}));
    assert_eq!(worker.judge(pr), GateOutcome::Ask(Need::RequiredReview));
    assert!(!site.is_merged(pr));
}

#[test]
#[ignore = "needs Gitea"]
fn a_conflict_never_merges_and_the_diff_has_each_files_patch() {
    let (site, worker) = on_gitea();
    site.commit(BRANCH, "a%20b.txt", "eAo=", "Add x");
    site.commit(BRANCH, "z.bin", "AAEC", "Add bytes");
    let pr = worker.open("Mend it", "Fixes #1");
    worker.pass_and_approve(pr);
    let pages = worker.call(async |Merging { lookup, .. }| {
        let status = lookup.head(PullNumber(pr)).await.unwrap().status;
        lookup.diff_pages(PullNumber(pr), &status).await.unwrap().unwrap()
    });
    let (text, binary) = pages[0].split_once("=== \"z.bin\" (added)").unwrap();
    assert!(text.starts_with("=== \"a b.txt\" (added)") && text.ends_with("\n+x\n"), "{text}");
    assert!(binary.contains("Binary files"), "{binary}");

    site.commit("main", "a%20b.txt", "eQo=", "Add y");
    site.wait_until("Gitea has seen the push", || site.get(&format!("~/pulls/{pr}"))["mergeable"] == false);
    assert_eq!(worker.judge(pr), GateOutcome::Wait(Wait::ForgeToAgree));
    let from = CommitSha::new(site.head_of(pr));
    let updated = worker.send(Change::UpdateBranch { pull: PullNumber(pr), from: &from });
    assert!(matches!(updated, Applied::Refused(Refusal::Conflict)), "{updated:?}");
}

/// Gitea takes line comments out of a timeline after it has cut the page.
#[test]
#[ignore = "needs Gitea"]
fn a_timeline_goes_on_after_short_and_empty_pages() {
    let (site, mut worker) = on_gitea();
    let pr = worker.open_approved();
    let comments: Value = (0..12).map(|_| json!({"path": "a", "new_position": 1, "body": "Why?"})).collect();
    let review = json!({"event": "COMMENT", "commit_id": site.head_of(pr), "comments": comments});
    site.ask("ann", &format!("POST ~/pulls/{pr}/reviews"), review);
    site.comment(pr, "ann", "Wait.");
    site.retitle(pr, "ann", "Mend it later");
    let kinds = |worker: &Worker| -> Vec<EventKind> {
        let timeline =
            worker.call(async |Merging { lookup, .. }| lookup.forge.timeline(&lookup.key(IssueNumber(pr))).await);
        timeline.unwrap().into_iter().map(|event| event.kind).collect()
    };
    let whole = kinds(&worker);
    assert!(matches!(whole.last(), Some(EventKind::Renamed { .. })), "{whole:?}");
    for largest in [50, 5, 2] {
        worker.largest_page = Some(largest);
        assert_eq!(kinds(&worker), whole, "pages of {largest}");
    }
}

/// Gitea takes other people's drafts out of the reviews after it has cut the page.
#[test]
#[ignore = "needs Gitea"]
fn a_change_request_and_a_failure_are_seen_on_a_server_with_small_pages() {
    let (site, mut worker) = on_gitea();
    worker.largest_page = Some(1);
    let pr = worker.open_approved();
    let draft = json!({"event": "PENDING", "body": "Hm.", "commit_id": site.head_of(pr)});
    site.ask("stranger", &format!("POST ~/pulls/{pr}/reviews"), draft);
    site.review(pr, "ann", false);
    assert!(matches!(worker.judge(pr), GateOutcome::Ask(Need::AnswerChangeRequest(_))));
    site.review(pr, "ann", true);
    site.report(pr, "lint", "failure");
    site.report(pr, "docs", "success");
    assert_eq!(worker.judge(pr), GateOutcome::Fix(FixCause::Checks(vec!["lint".into()])));
}

/// As Actions post them up to Gitea 1.24, and on Forgejo.
#[test]
#[ignore = "needs Gitea"]
fn a_skipped_job_is_no_success_and_a_cancelled_one_no_failure() {
    let (site, worker) = on_gitea();
    site.push(BRANCH);
    let pr = worker.open("Mend it", "Fixes #1");
    site.review(pr, OWNER, true);
    for (state, description, expected) in [
        ("success", "Has been skipped", GateOutcome::Wait(Wait::SkippedChecks)),
        ("failure", "Has been cancelled", GateOutcome::Wait(Wait::CancelledCheck)),
        ("failure", "Failing after 3s", GateOutcome::Fix(FixCause::Checks(vec!["test".into()]))),
        ("success", "Has been skipped", GateOutcome::Fix(FixCause::Checks(vec!["test".into()]))),
    ] {
        site.report_with(pr, "test", state, description);
        assert_eq!(worker.judge(pr), expected, "{description}");
    }
}

#[test]
#[ignore = "needs Gitea"]
fn a_stale_approval_counts_for_a_clean_update_until_it_is_dismissed() {
    let (site, worker) = on_gitea();
    let pr = worker.open_approved();
    let approved = site.head_of(pr);
    site.push(BRANCH);
    let review = || site.get(&format!("~/pulls/{pr}/reviews"))[0].take();
    site.wait_until("the review is stale", || review()["stale"] == true);
    site.report(pr, "test", "success");
    worker.assert_wants_approval(pr);
    site.wait_until("it may merge", || matches!(worker.judge_as_update_of(pr, &[&approved]), GateOutcome::Merge(_)));

    site.ask(OWNER, &format!("POST ~/pulls/{pr}/reviews/{}/dismissals", review()["id"]), json!({"message": "Old."}));
    assert!(matches!(worker.judge_as_update_of(pr, &[&approved]), GateOutcome::Ask(Need::Approval(_))));
}

#[test]
#[ignore = "needs Gitea"]
fn a_rebase_that_conflicts_is_not_taken_for_a_push() {
    let (site, mut worker) = on_gitea();
    worker.merge_method = "rebase";
    // The branch as a whole merges. Its first commit alone does not.
    site.commit(BRANCH, "a", "eAo=", "Add x");
    let file = site.get(&format!("~/contents/a?ref={BRANCH}"));
    site.ask("ann", "DELETE ~/contents/a", json!({"branch": BRANCH, "sha": file["sha"]}));
    site.commit("main", "a", "eQo=", "Add y");
    let pr = worker.open_approved();
    assert_eq!(worker.merge(&worker.permit(pr)), Some(Refusal::Conflict));
}

#[test]
#[ignore = "needs Gitea"]
fn closing_words_hold_under_either_name_of_a_renamed_repository() {
    let (site, worker) = on_gitea();
    site.open("Another", &[]);
    let pr = worker.open_approved();
    site.edit_body(pr, BOT, &format!("Fixes {}#1", site.repo));
    let renamed = format!("{}-renamed", site.repo);
    site.ask(OWNER, "PATCH ~", json!({"name": renamed.split_once('/').unwrap().1}));
    worker.permit(pr);

    let edit = |body: String| site.ask(BOT, &format!("PATCH repos/{renamed}/issues/{pr}"), json!({"body": body}));
    edit(format!("Fixes {renamed}#1"));
    worker.permit(pr);
    edit(format!("Fixes #1, fixes {}#2", site.repo));
    assert_eq!(worker.judge(pr), GateOutcome::Ask(Need::SharedPull));
}
