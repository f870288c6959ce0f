//! The board's figures are those of `report` and `usage --fleet`, on each forge.

use jiff::SignedDuration;

use super::*;

on_each_forge![the_board_agrees_with_the_report_as_other_machines_work];

fn numbers(items: &Value) -> Vec<u64> {
    let mut numbers: Vec<_> = items.as_array().unwrap().iter().map(|it| it["issue_number"].as_u64().unwrap()).collect();
    numbers.sort();
    numbers
}

fn sum(values: impl Iterator<Item = Value>) -> f64 {
    values.map(|value| (value.as_f64().unwrap() * 1e6).round()).sum::<f64>() / 1e6
}

/// `reader` has had the board open all along, and so reads only what has changed.
#[track_caller]
fn agreed_board(team: &Team, reader: &Profile) -> Value {
    reader.state().clock_ahead += SignedDuration::from_secs(11);
    let mut board = Value::Null;
    for window in ["30d", "7d", "24h"] {
        board = reader.board("overview", json!({"window": window})).ok();
        let report = team.labelled_profile().run_json(&["report", "--since", window]).ok();
        let usage = team.labelled_profile().run_json(&["usage", "--fleet", "--since", window]).ok();
        for (column, part) in [("needs_you", "waiting"), ("next", "next"), ("working", "working"), ("done", "done")] {
            assert_eq!(numbers(&board[column]["cards"]), numbers(&report[part]), "{column} of {window}");
        }
        assert_eq!(board["next"]["count"], report["next_count"]);
        for figure in ["total_cost", "tokens", "unpriced_tokens"] {
            assert_eq!([&board[figure], &board[figure]], [&report[figure], &usage[figure]], "{figure} of {window}");
        }
        let bars = board["chart"]["bars"].as_array().unwrap();
        assert_eq!(sum(bars.iter().flat_map(|bar| bar["costs"].as_array().unwrap().clone())), usage["priced_cost"]);
    }
    board
}

fn the_board_agrees_with_the_report_as_other_machines_work(site: Arc<dyn Site>) {
    let team = Team::on(site);
    let [done, asked, held, later] = ["Done", "Asked", "Held", "Later"].map(|title| team.open(title, &["agent"]));
    let (reader, worker) = (team.labelled_profile(), team.profile_of("hermes-two", json!({"queue_label": "agent"})));
    assert_eq!(agreed_board(&team, &reader)["next"]["count"], 4);

    for (number, dollars, action) in [(done, 0.25, "close"), (asked, 0.5, "block")] {
        let run = worker.session(action);
        run.claim(number).ok();
        run.pay(dollars);
        run.hand_off(action, "Which one?").ok();
        agreed_board(&team, &reader);
    }
    worker.agent().claim(held).ok();
    team.assign(later, "ann");
    let board = agreed_board(&team, &reader);
    assert_eq!(board["chart"]["models"], json!([{"name": "m", "cost": 0.75}]));
    assert_eq!([&board["chart"]["paused"], &board["next"]["count"]], [1, 0]);
    assert_eq!(board["needs_you"]["cards"][0]["reason"], "Which one?");
    assert_has(board["needs_you"]["cards"][0]["fix"].as_str().unwrap(), &["remove the label"]);
    assert_eq!(board["skipped"]["cards"][0]["reason"], "assigned to ann");
    assert_eq!([&board["working"]["cards"][0]["holder"], &board["queues"][0]["state"]], ["hermes-two", "working"]);

    team.unlabel(asked, PAUSED);
    team.unlabel(later, "agent");
    let board = agreed_board(&team, &reader);
    assert_eq!([&board["next"]["count"], &board["skipped"]["count"]], [1, 0]);
    let opened = reader.board("issue", json!({"issue": format!("#{done}")})).ok();
    assert_eq!(opened["claims"][0]["models"][0]["model"], "m");
    assert_eq!([&opened["total_cost"], &opened["claims"][0]["models"][0]["total_cost"]], [0.25, 0.25]);
}
