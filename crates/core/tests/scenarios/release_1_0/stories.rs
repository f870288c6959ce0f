//! Stories that release 1.0 played for its fixtures, so their steps must stay. `cargo xtask fixtures` has the last
//! release play them too, so they may use only what its harness and sandbox have.

use crate::harness::*;

pub const RUN: &str = "cron_job1_20270101_000000";

/// What a story left behind.
#[derive(Default)]
pub struct Told {
    /// By a name for the step.
    pub answers: serde_json::Map<String, Value>,
    /// The last line of each comment of the plugin.
    pub markers: Vec<String>,
}

impl Told {
    fn answer(&mut self, github: &Scenario, step: &str, answer: Value) {
        let with_fixed_host = answer.to_string().replace(&github.server.url, "http://sandbox");
        self.answers.insert(step.into(), serde_json::from_str(&with_fixed_host).unwrap());
    }

    fn collect_markers(&mut self, github: &Scenario) {
        for number in github.world(|world| world.repo().issues.keys().copied().collect::<Vec<_>>()) {
            let mut comments = github.issue(number).comments;
            comments.retain(|comment| !comment.marker().is_null());
            github.expect(number, &vec!["…"; comments.len()]);
            self.markers.extend(comments.iter().map(|comment| comment.body.lines().last().unwrap().to_owned()));
        }
    }
}

pub fn tell_all() -> Told {
    let mut told = Told::default();
    commands(&mut told);
    ends_of_a_lease(&mut told);
    a_reviewed_merge(&mut told);
    troubled_attempts(&mut told);
    told
}

/// Each command's `--json`, and each kind of handoff.
fn commands(told: &mut Told) {
    let github = Scenario::with_issues(6);
    github.world(|world| world.comment(1, OWNER, "Mind the cache."));
    let profile = github.profile();
    let mut run = |step: &str, argv: &[&str]| {
        let answer = profile.run_json(argv).to_string().replace(profile.database().to_str().unwrap(), "data.db");
        told.answer(&github, step, serde_json::from_str(&answer).unwrap());
    };
    run("tick", &["tick"]);
    run("claim", &["claim"]);
    profile.session("").spend(100, 10);
    profile.session("").end_turn();
    run("note", &["note", "Found it."]);
    run("claimed", &["claimed"]);
    run("list", &["list"]);
    run("handoff close", &["handoff", "close", "Done."]);
    run("claim 2", &["claim", "2"]);
    run("handoff block", &["handoff", "block", "Tabs or spaces?"]);
    run("claim 3", &["claim", "3"]);
    run("handoff reassign", &["handoff", "reassign", "Yours.", "--assignee", OWNER]);
    run("claim 4", &["claim", "4"]);
    let pull = github.world(|world| world.open_pull(BOT, 4, Link::Fixes)).to_string();
    run("handoff review", &["handoff", "review", "Ready.", "--pr", &pull]);
    run("claim 5", &["claim", "5"]);
    run("release", &["release", "5"]);
    github.profile().agent().claim(6).ok();
    run("claim refused", &["claim", "6"]);
    run("release --force", &["release", "6", "--force"]);
    run("usage", &["usage"]);
    run("schedule", &["schedule", "--all", "--workdir", "/", "--every", "5m"]);
    run("schedule --remove", &["schedule", "--remove"]);
    run("doctor", &["doctor"]);
    told.collect_markers(&github);
}

/// A claim that is held, one that a pause stopped, one that lost its label, and one that a rival beat.
fn ends_of_a_lease(told: &mut Told) {
    let github = Scenario::with_issues(4);
    let profile = github.profile();
    for (number, session) in (1..).zip(["a", "b", "c", "d"]) {
        profile.session(session).claim(number).ok();
    }
    github.world(|world| {
        world.label(2, OWNER, PAUSED);
        world.unlabel(3, OWNER, IN_PROGRESS);
        let mut rival = world.issue(4).comments[0].clone();
        rival.id = 0;
        rival.body = rival.body.replace(rival.marker()["nonce"].as_str().unwrap(), "0000000000000000");
        world.issue(4).comments.insert(0, rival);
    });
    github.pass(61);
    for session in ["b", "c", "d"] {
        profile.session(session).note("Anybody?").fails("claim_lost");
    }
    told.collect_markers(&github);
}

fn copilot_queue(review: &str, attempts: &[Attempt]) -> (Scenario, Profile) {
    let github = Scenario::with_issues(0);
    github.world(|world| {
        world.open("Task", &["Jeeves"]);
        world.script_copilot(1, attempts, &[]);
    });
    let profile = github.profile_with(json!({"worker": "copilot", "queue_label": "Jeeves", "review": review}));
    (github, profile)
}

/// Ticks until a tick takes this action, and gives that tick's answer.
fn tick_until(github: &Scenario, profile: &Profile, action: &str) -> Value {
    for _ in 0..100 {
        let tick = profile.run_json(&["tick"]);
        github.pass(180);
        if tick["issues"][0]["action"] == action {
            return tick;
        }
    }
    panic!("no tick took the action {action}");
}

fn a_reviewed_merge(told: &mut Told) {
    let (github, profile) = copilot_queue("agent", &[Attempt::ForgetsToLink]);
    let review = |action: &str| {
        let head = github.issue(2).pull.unwrap().head();
        let arguments = json!({"issue_number": 1, "action": action, "head_sha": head, "findings": "Mind the cache."});
        profile.agent().tool("issue_review", arguments)
    };
    told.answer(&github, "tick copilot", tick_until(&github, &profile, "review"));
    told.answer(&github, "list copilot", profile.run_json(&["list"]));
    told.answer(&github, "review show", review("show"));
    told.answer(&github, "review request_changes", review("request_changes"));
    tick_until(&github, &profile, "review");
    review("approve").ok();
    github.world(|world| world.pull(2).behind = true);
    told.answer(&github, "tick merged", tick_until(&github, &profile, "wrap_up"));
    told.collect_markers(&github);
}

/// A stall, questions with and without a commit or a count in their keys, and a pause.
fn troubled_attempts(told: &mut Told) {
    let (github, profile) = copilot_queue("human", &[Attempt::Stalls]);
    tick_until(&github, &profile, "ask_human");
    tick_until(&github, &profile, "close_superseded");
    for _ in 0..2 {
        github.world(|world| world.start_thread(3, &[OWNER]));
        tick_until(&github, &profile, "ask_human");
    }
    github.world(|world| world.close(3, OWNER));
    tick_until(&github, &profile, "pause");
    told.collect_markers(&github);
}

/// Leaves a chat's claim on #1 with an unsent note, a cron run's on #2, a closed #3, and an unsent handoff of #4.
pub fn leave_work_under_way(github: &Scenario, profile: &Profile) {
    for (number, session) in (1..).zip(["s1", RUN, "s3", "s4"]) {
        profile.session(session).claim(number).ok();
        profile.session(session).spend(100 * u64::from(number), 10);
    }
    profile.agent().end_turn();
    profile.agent().spend(7, 3);
    profile.session("s3").hand_off("close", "Done.").ok();
    github.always("POST /comments", Effect::status(403, "Resource not accessible by personal access token"));
    assert_eq!(profile.agent().note("Unsent.")["queued"], true);
    assert_eq!(profile.session("s4").hand_off("block", "Tabs or spaces?")["queued"], true);
    github.mend();
}
