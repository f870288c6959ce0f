//! `list`, `status`, `report` and the board say the same about an issue, in the same words.

use crate::rig::*;

on_each_forge![a_merge_by_hand_is_on_the_board, a_blocked_issue_names_its_blocker, the_board_sees_tests_turn_red];

const VIEWS: [&str; 3] = ["list", "status", "report"];
const PAYS: &str = r#"echo '{"usage": {"in": 100, "out": 10, "model": "m", "cost": 0.25}}'"#;

#[track_caller]
fn assert_all_views_have(machine: &Machine, parts: &[&str]) {
    for view in VIEWS {
        assert_has(machine.run(&[view]).1, parts);
    }
}

/// One issue whose pull request, #2, has passed CI and waits for a person's approval.
fn awaiting_approval(site: Arc<dyn Site>) -> (Rig, Machine) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine("touch a", json!({"review": "human"}));
    machine.once();
    rig.settle(2);
    rig.ci(2, "success");
    machine.once();
    (rig, machine)
}

#[test]
fn a_full_queue_says_why_nothing_starts() {
    let (rig, _) = Rig::on_github(2);
    let machine = rig.machine("touch a", json!({"max_open_prs": 1}));
    let why = ["`max_open_prs`", "Merge or close one, or raise that setting."];
    assert_has(machine.once(), &why);
    for view in ["list", "report"] {
        assert_has(machine.run(&[view]).1, &why);
    }
    // While a new runner probes the machine, it gives that as the reason.
    machine.while_running(|| {
        eventually("status names the limit", || machine.run(&["status"]).1.contains(why[0]));
        eventually("the board does", || {
            let queue = &machine.board()["queues"][0];
            queue["state"] == "blocked" && queue["why"].to_string().contains(why[0])
        });
        eventually("the opened issue does", || machine.opened(2)["holdups"].to_string().contains(why[1]));
    });
}

#[test]
fn list_shows_an_issue_in_review_in_a_queue_of_unassigned_issues() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("touch a", json!({"queue_assignee": "none"}));
    machine.once();
    assert_has(machine.run(&["list"]).1, &["#1", "pull request #2"]);
}

#[test]
fn what_only_the_runner_knows_is_in_every_view() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("touch half; exit 1", json!({"max_attempts": 1}));
    machine.once();
    rig.propose(BRANCH, "This names no issue.");
    rig.unlabel(1, PAUSED);
    let why = "another account has opened";
    machine.while_running(|| {
        eventually("the runner has found it", || machine.run(&["status"]).1.contains(why));
        assert_all_views_have(&machine, &[why]);
        assert_has(machine.board()["needs_you"].to_string(), &[why]);
    });
}

#[test]
fn a_runner_of_one_queue_is_no_runner_of_another() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("touch a", json!({"queues": {"docs": {"queue_label": "docs"}}}));
    machine.while_running_as(&["run", "--queue", "docs"], || {
        eventually("it has read its settings", || machine.status()["queues"] == json!(["docs"]));
        for view in ["list", "report"] {
            assert_has(machine.run(&[view]).1, &["The queue default starts no new issue: no runner"]);
        }
        let board = machine.board();
        assert_eq!([&board["queues"][0]["state"], &board["queues"][1]["state"]], ["idle", "stopped"]);
    });
}

#[test]
fn a_label_by_hand_is_not_work() {
    let (rig, _) = Rig::on_github(1);
    rig.label(1, "in-progress");
    let machine = rig.machine("", json!({}));
    let board = machine.board();
    assert_eq!(board["working"]["count"], 0);
    assert_has(board["queues"][0]["why"].to_string(), &["No runner is running"]);
    assert_has(board["skipped"]["cards"][0]["fix"].to_string(), &["remove the label `in-progress`"]);
    assert!(!machine.run(&["list"]).1.contains("In progress"));
    assert!(!machine.run(&["report"]).1.contains("In progress"));
}

#[test]
fn an_issue_that_cannot_be_read_is_unknown() {
    let (rig, site) = Rig::on_github(1);
    rig.comment(1, "ann", "Hello.");
    site.world(|world| world.always("GET /issues/1/comments", Effect::Garble(|answer| *answer = 7.into())));
    let machine = rig.machine("", json!({}));
    for view in ["list", "report"] {
        assert_has(machine.run(&[view]).1, &["unknown: what the forge says about it cannot be read"]);
    }
    let board = machine.board();
    assert_eq!(board["needs_you"]["cards"][0]["state"], "unknown");
    assert_eq!(board["next"]["count"], 0);
}

fn a_merge_by_hand_is_on_the_board(site: Arc<dyn Site>) {
    let (rig, machine) = awaiting_approval(site);
    rig.review(2, "ann", true);
    rig.merge(2);
    let pull = machine.opened(1)["pull_request"].take();
    assert_eq!(pull["approved_by"], json!(["ann"]));
    assert_eq!(pull["merge"]["by"], OWNER);
    assert_eq!(pull["merge"]["commit"], rig.git("rev-parse origin/main"));
}

fn the_board_sees_tests_turn_red(site: Arc<dyn Site>) {
    let (rig, machine) = awaiting_approval(site);
    assert_all_views_have(&machine, &["pull request #2: a person's approval is missing. Approve this commit"]);
    assert_eq!(machine.board()["needs_you"]["count"], 1);
    rig.ci(2, "failure");
    let red = "checks fail (`test`), so it waits for an agent";
    assert_has(machine.run(&["report"]).1, &[red]);
    assert_eq!(machine.board()["checks"]["cards"][0]["reason"], red);
}

#[test]
fn a_long_question_is_whole_and_keeps_its_instruction() {
    let (rig, _) = Rig::on_github(1);
    let question = format!("Should it be {}or not?", "this way, ".repeat(40));
    let machine = rig.machine(&format!("echo 'BLOCKED: {question}'"), json!({}));
    machine.once();
    let fix = "To go on, reply on the issue.";
    assert_all_views_have(&machine, &["Should it be this way", fix]);
    assert_has(machine.run(&["report"]).1, &[&question]);
    let standing = machine.opened(1)["standing"].take();
    assert_eq!(standing["reason"], question);
    assert_eq!(standing["fix"], fix);
}

fn a_blocked_issue_names_its_blocker(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let outside = rig.open("Outside the queue", &[]);
    rig.block(1, outside);
    let machine = rig.machine("", json!({}));
    let blocker = format!("blocked by the open issue {}#2", rig.settings()["repo"].as_str().unwrap());
    assert_has(machine.run(&["list"]).1, &[&blocker]);
    assert_eq!(machine.opened(1)["standing"]["reason"], blocker);
    assert_eq!(machine.opened(outside)["standing"]["reason"], "outside the queue's filters");
}

#[test]
fn every_issue_has_a_card() {
    let (rig, _) = Rig::on_github(330);
    let machine = rig.machine("", json!({}));
    let board_with = |cards: &str| machine.call(json!({"call": "board", "page": "overview", "cards": cards}));
    assert_eq!(machine.board()["next"]["cards"].as_array().unwrap().len(), 100);
    assert_eq!(board_with("600")["next"]["cards"][329]["issue_number"], 330);
    assert_eq!(board_with("many")["code"], "invalid_argument");
    assert_eq!(machine.opened(330)["standing"]["state"], "ready");
}

#[test]
fn a_last_attempt_that_failed_shows_as_failed_at_an_unknown_cost() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("echo boom >&2; exit 1", json!({"max_attempts": 1}));
    machine.once();
    let claim = machine.opened(1)["claims"][0].take();
    assert_eq!(claim["ending"], "failed");
    assert_eq!(claim["total_cost"], Value::Null);
    for view in ["list", "status"] {
        assert!(!machine.run(&[view]).1.contains("```"), "{view}");
    }
}

#[test]
fn checks_are_named_while_they_run_and_when_the_fix_rounds_are_used_up() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("touch a", json!({"max_fix_rounds": 0}));
    machine.once();
    rig.ci(2, "pending");
    machine.once();
    assert_all_views_have(&machine, &["checks are unfinished (`test`)"]);
    rig.ci(2, "failure");
    machine.once();
    assert_all_views_have(&machine, &["the fix rounds are used up, and checks fail (`test`)"]);
}

/// One issue is merged, one awaits approval, one has a question, one has failed, and two have not started.
#[test]
fn the_three_views_of_one_queue() {
    let (rig, _) = Rig::on_github(4);
    let script = format!(
        "{PAYS}; case $N in 1) {PAYS}; touch one;; 2) touch two;; 3) echo 'BLOCKED: Tabs or spaces?';; *) echo boom >&2; exit 1;; esac"
    );
    let settings = json!({"review": "human", "max_attempts": 1, "max_agents": 1, "daily_cost_budget": 5});
    let machine = rig.machine(&script, settings);
    machine.once();
    rig.review(5, "ann", true);
    rig.ci(6, "success");
    rig.run_until_merged(&machine, 5);
    rig.open("Next up", &["agent"]);
    rig.open("Somebody's own", &["agent", "in-progress"]);
    let site = rig.settings()["api_url"].as_str().unwrap().to_owned();
    for view in VIEWS {
        insta::assert_snapshot!(view, machine.run(&[view]).1.replace(site.trim_end_matches('/'), "https://forge"));
    }
}
