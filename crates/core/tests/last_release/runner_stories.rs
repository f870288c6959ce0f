//! Stories of the runner, which the last release and this code both play. They may use only what that release's rig
//! and sandbox have.

use jiff::Timestamp;

use crate::rig::*;

/// Stands for the sandbox's address and port in the fixtures.
pub const HOST: &str = "forge.invalid";
const PAY: &str = r#"echo '{"usage": {"in": 100, "out": 10, "model": "m", "cost": 0.25}}'"#;
const ASK: &str = "echo 'BLOCKED: Tabs or spaces?'";
/// By this exit code, an agent says that its provider is down.
const FAIL_FOR_NOW: &str = "exit 75";

pub fn host_of(rig: &Rig) -> String {
    rig.settings()["api_url"].as_str().unwrap().replace("http://", "")
}

pub fn set_clock(github: &SandboxSite, time: Timestamp) {
    github.world(|world| world.set_clock(time.duration_since(Timestamp::now())));
}

/// Its clock starts at the same full hour each time, since bills are kept by the hour.
pub fn rig_with_issues(count: u32) -> (Rig, Arc<SandboxSite>) {
    let (rig, github) = Rig::on_github(0);
    set_clock(&github, "2027-01-01T12:00:00Z".parse().unwrap());
    for number in 1..=count {
        rig.open(&format!("Task {number}"), &["agent"]);
    }
    (rig, github)
}

/// What a command answers with `--json`, without this run's port and folder.
pub fn answer(rig: &Rig, machine: &Machine, command: &str) -> Value {
    let argv: Vec<_> = command.split(' ').chain(["--json"]).collect();
    let printed = machine.run(&argv).1;
    let printed = printed.replace(&host_of(rig), HOST).replace(machine.home.path().to_str().unwrap(), "DATA");
    serde_json::from_str(&printed).unwrap_or_else(|_| panic!("`{command}` printed {printed}"))
}

/// Runs the commands in order, and gives their answers by command.
pub fn answers_to(rig: &Rig, machine: &Machine, commands: &[&str]) -> Value {
    commands.iter().map(|&command| (command, answer(rig, machine, command))).collect()
}

/// Calls `look` while an agent works on #1, #2 is paused with a question, #3 has made the queue rest, and no news can
/// be delivered.
pub fn with_work_under_way(look: impl FnOnce(&Rig, &SandboxSite, &Machine)) {
    let (rig, github) = rig_with_issues(1);
    let script = format!("{PAY}; case $N in 1) sleep 600;; 2) {ASK};; 3) {FAIL_FOR_NOW};; esac");
    let machine = rig.machine(&script, json!({"notify_command": "exit 1", "poll_seconds": 1}));
    let status = || machine.status();
    machine.while_running(|| {
        eventually("#1 has a bill", || status()["agents"][0]["tokens"]["in"] == 100);
        rig.open("Task 2", &["agent"]);
        eventually("#2 is paused", || status()["waiting"][0]["issue_number"] == 2);
        rig.open("Task 3", &["agent"]);
        eventually("the queue rests", || status()["rests"][0].is_object());
        eventually("#3 waits", || status()["waiting"][1]["issue_number"] == 3);
        look(&rig, &github, &machine);
    });
}

/// By a name for the moment, and then by command.
pub fn answers() -> Value {
    let mut answers = a_merge_a_question_and_a_rest();
    with_work_under_way(|rig, _, machine| {
        answers["at work"] = answers_to(rig, machine, &["status"]);
    });
    answers
}

fn a_merge_a_question_and_a_rest() -> Value {
    let (rig, _) = rig_with_issues(2);
    let script = format!("{PAY}; case $N in 1) touch a;; 2) {ASK};; *) {FAIL_FOR_NOW};; esac");
    let machine = rig.machine(&script, json!({"review": "human", "max_agents": 1, "daily_cost_budget": 5}));
    // Without `log`: a version may take other steps to the same end. `under_way` has it, for a stored journal.
    let run_and_look = ["run --once", "status", "list", "claimed", "report", "usage", "usage --fleet"];
    machine.once();
    rig.ci(3, "success");
    let in_review = answers_to(&rig, &machine, &run_and_look);
    rig.review(3, "ann", true);
    let merged = answers_to(&rig, &machine, &run_and_look);
    rig.open("Task 4", &["agent"]);
    let resting = answers_to(&rig, &machine, &["run --once"]);
    json!({"in review": in_review, "merged": merged, "resting": resting})
}

/// The markers of a pull request that has a round for CI and one for a remark, and then fails with a newer base.
pub fn markers() -> Vec<String> {
    let (rig, _) = rig_with_issues(1);
    let settings = json!({"verify_command": "test ! -f a || test ! -f clash", "max_fix_rounds": 1});
    let machine = rig.machine(&format!("{PAY}; echo $RUN >a"), settings);
    machine.once();
    rig.ci(2, "failure");
    machine.once();
    rig.comment(2, "ann", "Rename it.");
    rig.ci(2, "pending");
    machine.once();
    rig.commit("main", "touch clash");
    rig.ci(2, "success");
    machine.once();

    let texts = [rig.see(1).comments, vec![rig.see(2).body], rig.see(2).comments].concat();
    let last_lines = texts.iter().filter_map(|text| text.lines().last());
    last_lines.filter(|line| line.starts_with("<!--")).map(Into::into).collect()
}
