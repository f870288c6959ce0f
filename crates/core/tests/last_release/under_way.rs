//! Lays out again the forge and the database of a runner that was killed. The last release does it too, so this may use
//! only what its rig and sandbox have.

use jiff::Timestamp;
use rusqlite::Connection;

use crate::rig::*;
use crate::runner_stories::{HOST, answers_to, host_of, rig_with_issues, set_clock};

/// All that [`restore`] needs of the forge.
#[allow(dead_code, reason = "only `record.rs` calls it")]
pub fn describe_forge(github: &SandboxSite) -> Value {
    github.world(|world| {
        let describe =
            |issue: &Issue| json!({"labels": issue.labels, "assignees": issue.assignees, "comments": issue.comments});
        let issues: Vec<_> = world.repo().issues.values().map(describe).collect();
        json!({"now": world.now(), "issues": issues})
    })
}

/// `database` is SQL. The machine's agent finishes any issue, and its news goes to the file `heard`.
pub fn restore(database: &str, forge: &Value) -> (Rig, Machine) {
    let issues = forge["issues"].as_array().unwrap();
    let (rig, github) = rig_with_issues(issues.len() as u32);
    for (number, issue) in (1..).zip(issues) {
        github.world(|world| restore_issue(world, number, issue));
    }
    set_clock(&github, time(&forge["now"]));

    let machine = rig.machine("touch done$N", json!({"notify_command": "cat >>$S/heard"}));
    let connection = Connection::open(machine.home.path().join("data.db")).unwrap();
    connection.execute_batch(&database.replace(HOST, &host_of(&rig))).unwrap();
    (rig, machine)
}

/// The answers of the commands that only read.
pub fn views(rig: &Rig, machine: &Machine) -> Value {
    answers_to(rig, machine, &["status", "list", "claimed", "report", "usage", "usage --fleet", "log", "log 2"])
}

fn restore_issue(world: &mut World, number: u32, issue: &Value) {
    for comment in issue["comments"].as_array().unwrap() {
        world.comment(number, BOT, comment["body"].as_str().unwrap());
        let restored = world.issue(number).comments.last_mut().unwrap();
        restored.id = comment["id"].as_u64().unwrap();
        restored.created_at = time(&comment["created_at"]);
        restored.updated_at = time(&comment["updated_at"]);
    }
    for label in issue["labels"].as_array().unwrap() {
        world.label(number, BOT, label.as_str().unwrap());
    }
    for login in issue["assignees"].as_array().unwrap() {
        world.assign(number, BOT, login.as_str().unwrap());
    }
    // The sandbox counts its ids up, and a later comment must have a higher id than every restored one.
    let highest = world.issue(number).comments.last().unwrap().id;
    loop {
        let id = world.comment(number, OWNER, "");
        world.issue(number).comments.pop();
        if id >= highest {
            break;
        }
    }
}

fn time(text: &Value) -> Timestamp {
    text.as_str().unwrap().parse().unwrap()
}
