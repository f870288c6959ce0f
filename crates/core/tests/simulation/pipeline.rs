//! Two Copilot queues on one repository, with an erratic Copilot, erratic CI, and people who do what people do.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use hermes_issues_core::api::Stores;
use hermes_issues_sandbox::{Attempt, BOT, COPILOT, Fix, Issue, Link, OWNER, REPO, Request, World};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::task::spawn_local;
use tokio::time::sleep;

use crate::Tally;
use crate::network::{Network, Node, Sender, data_folder};

const QUEUES: [&str; 2] = ["a", "b"];
const PAUSES: [&str; 2] = ["status: pipeline-paused", "status: ruleset-blocked"];
const MAX_ATTEMPTS: usize = 2;
const MAX_FIX_ROUNDS: usize = 2;
const TROUBLED_TICKS: u32 = 12;

#[derive(Default)]
struct Truth {
    approved: BTreeSet<String>,
    /// When a person last did something to an issue or its pull requests.
    touched: BTreeMap<u32, Timestamp>,
}

struct Simulation {
    network: Rc<Network>,
    truth: Rc<RefCell<Truth>>,
    settings: Value,
    issues: u32,
}

pub async fn simulate(seed: u64) -> Tally {
    use Attempt::*;
    let network = Network::new(seed);
    let issues = 1 + network.below(3) as u32;
    let attempts = [
        Finishes,
        Finishes,
        Finishes,
        BreaksCi,
        Stalls,
        Silent,
        FailsToStart,
        Fails,
        FinishesEmpty,
        FinishesLate,
        ForgetsToLink,
        ForgetsToLink,
        OnlyMentions,
        PushesLate,
    ];
    let fixes = [Fix::Mends, Fix::Mends, Fix::BreaksCi, Fix::PushesNothing, Fix::Stalls, Fix::Silent];
    network.world(|world| {
        for _ in 0..issues {
            let issue = world.open("task", &[network.one_of(&QUEUES)]);
            world.script_copilot(
                issue,
                &[(); 3].map(|()| network.one_of(&attempts)),
                &[(); 3].map(|()| network.one_of(&fixes)),
            );
        }
        world.repo().requires_resolved_threads = network.chance(0.3);
        world.denied.extend(network.chance(0.2).then(|| "checks".into()));
    });
    network.longest_lag_ms.set(2000);
    network.trouble.set(network.one_of(&[0.0, 0.02, 0.06]));
    let settings = json!({
        "repo": REPO, "api_url": network.world(|world| world.api_url().to_owned()), "timeout_minutes": 20,
        "max_attempts": MAX_ATTEMPTS, "max_fix_rounds": MAX_FIX_ROUNDS, "max_in_flight": network.one_of(&[1, 2]),
        "base_branch": network.one_of(&["", "", "develop"]),
        "queues": {"a": {"worker": "copilot", "queue_label": "a"}, "b": {"worker": "copilot", "queue_label": "b"}},
    });
    let simulation = Rc::new(Simulation { network: Rc::clone(&network), truth: Rc::default(), settings, issues });
    let truth = Rc::clone(&simulation.truth);
    *network.observer.borrow_mut() =
        Some(Box::new(move |world, sender, request| check_merge(world, &truth.borrow(), sender, request)));

    let people = spawn_local(people(Rc::clone(&simulation)));
    let tickers = QUEUES.map(|queue| spawn_local(tick_for_a_while(Rc::clone(&simulation), queue)));
    for task in [people].into_iter().chain(tickers) {
        task.await.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()));
    }
    network.trouble.set(0.0);
    for queue in QUEUES {
        tick_until_at_rest(&simulation, queue).await;
    }
    (1..=issues).for_each(|issue| network.world(|world| check_record(&network, world, issue)));
    network.tally.take()
}

impl Simulation {
    /// A tick, and the reviews that it asks for. Gives its lines, or none if it failed.
    async fn tick(&self, queue: &str, folder: &std::path::Path) -> Option<Vec<Value>> {
        let (network, stores) = (&self.network, Stores::default());
        let node = Node {
            network,
            profile: 0,
            folder,
            login: BOT,
            settings: &self.settings,
            clock_error: SignedDuration::from_hours(5),
        };
        let output =
            node.call(&stores, json!({"call": "command", "argv": ["tick", "--queue", queue, "--json"]})).await?;
        let lines =
            serde_json::from_str::<Value>(output["result"]["stdout"].as_str()?).unwrap()["issues"].as_array()?.clone();
        for line in lines.iter().filter(|line| line["action"] == "review" && network.chance(0.85)) {
            let review = async |args: Value| {
                node.call(&stores, json!({"call": "tool", "name": "issue_review", "args": args})).await
            };
            let shown = review(json!({"issue_number": line["number"], "action": "show"})).await?;
            let Some(sha) = shown["result"]["head_sha"].as_str() else { continue };
            network.pause_up_to(200).await;
            let approves = network.chance(0.75);
            self.truth.borrow_mut().approved.extend(approves.then(|| sha.to_owned()));
            let action = if approves { "approve" } else { "request_changes" };
            review(json!({"issue_number": line["number"], "action": action, "head_sha": sha, "findings": "x"})).await;
        }
        Some(lines)
    }
}

async fn tick_for_a_while(simulation: Rc<Simulation>, queue: &str) {
    let mut folder = data_folder();
    for _ in 0..TROUBLED_TICKS {
        sleep(Duration::from_secs(60 + simulation.network.below(480))).await;
        if simulation.network.chance(0.1) {
            folder = data_folder();
        }
        simulation.tick(queue, folder.path()).await;
    }
}

/// Every issue ends merged, paused, or waiting on something that a person was asked to do.
async fn tick_until_at_rest(simulation: &Simulation, queue: &str) {
    let (network, folder) = (&simulation.network, data_folder());
    let mut lines = Vec::new();
    for _ in 0..100 {
        sleep(Duration::from_secs(25 * 60)).await;
        lines = simulation.tick(queue, folder.path()).await.unwrap();
        let waits_for_person = lines.iter().any(|line| line["state"] == "needs_human");
        let rests = |line: &Value| {
            line["action"].is_null()
                && (line["state"] == "paused"
                    || line["state"] == "needs_human"
                    || waits_for_person && line["reason"] == "waiting for room")
        };
        if lines.iter().all(rests) {
            for line in lines.iter().filter(|line| line["state"] != "queued") {
                network.count(if line["state"] == "paused" { "ends paused" } else { "ends waiting for a person" });
                let said =
                    network.world(|world| world.issue(line["number"].as_u64().unwrap() as u32).texts().join("\n"));
                assert!(
                    line["state"] == "paused" || said.contains(line["reason"].as_str().unwrap()),
                    "nobody was told: {line}"
                );
            }
            return;
        }
    }
    panic!("queue {queue} never comes to rest: {lines:?}");
}

async fn people(simulation: Rc<Simulation>) {
    let Simulation { network, truth, issues, .. } = &*simulation;
    for _ in 0..network.below(7) {
        network.pause_up_to(1000).await;
        let (issue, act) = (1 + network.below((*issues).into()) as u32, network.below(14));
        network.trace(|| format!("a person does {act} to #{issue}"));
        truth.borrow_mut().touched.insert(issue, network.now());
        network.world(|world| {
            let open_pull = world
                .pulls_for(issue)
                .into_iter()
                .rfind(|&pr| world.issue(pr).is_open() && world.issue(pr).author == COPILOT);
            match (act, open_pull) {
                (0, _) => world.label(issue, BOT, PAUSES[0]),
                (1 | 2, _) => PAUSES.iter().for_each(|label| _ = world.unlabel(issue, BOT, label)),
                (3, _) if world.issue(issue).is_open() => world.close(issue, OWNER),
                (3 | 4, _) => world.reopen(issue, OWNER),
                (5, _) => {
                    let lookalike = world.open_pull("outsider", issue, Link::Fixes);
                    world.push(lookalike, "outsider");
                    world.copilot_reports(lookalike, "copilot_work_finished");
                    world.start_ci(lookalike, true);
                }
                (6, Some(pr)) => world.close(pr, BOT),
                (7, Some(pr)) => _ = (world.push(pr, OWNER), world.start_ci(pr, network.chance(0.7))),
                (8, Some(pr)) => world.start_thread(pr, &[network.one_of(&[OWNER, "linter[bot]"])]),
                (9, Some(pr)) => world.pull(pr).behind = true,
                (10, Some(pr)) => world.pull(pr).conflicts = true,
                (11, Some(pr)) => world.start_ci(pr, network.chance(0.5)),
                (12, Some(pr)) => world.review(pr, OWNER, false),
                (13, Some(pr)) => world.pull(pr).mentions.push(1 + network.below((*issues).into()) as u32),
                _ => {}
            }
        });
    }
}

/// Whatever merges is Copilot's work for an issue that wants it, at a reviewed commit, with passing CI.
fn check_merge(world: &mut World, truth: &Truth, sender: Sender, request: &Request) {
    let Some(pr) = request.target.strip_suffix("/merge").and_then(|path| path.rsplit('/').next()?.parse().ok()) else {
        return;
    };
    let (pull, author, ci) = (world.pull(pr).clone(), world.issue(pr).author.clone(), world.ci(pr).clone());
    if pull.merged.is_none() {
        return;
    }
    assert!(author == COPILOT && !pull.files.is_empty(), "#{pr} is not Copilot's finished work");
    let reviewed = pull.commits.iter().rfind(|commit| !commit.by_github).unwrap();
    let mut since_review = pull.commits.iter().skip_while(|commit| commit.sha != reviewed.sha);
    assert!(
        since_review.any(|commit| truth.approved.contains(&commit.sha)),
        "#{pr} was merged at a commit that nobody reviewed"
    );
    assert!(
        ci.runs.iter().any(|run| run.conclusion.as_deref() == Some("success")),
        "#{pr} was merged with no passing CI"
    );
    // What a person does while a tick runs can come too late.
    if truth.touched.get(&pull.written_for).is_none_or(|&at| at < sender.call_began) {
        let issue = world.issue(pull.written_for).clone();
        let was_open = issue.closed_at.is_none_or(|at| at.as_second() >= sender.call_began.as_second());
        assert!(
            was_open && !PAUSES.iter().any(|label| issue.has_label(label)),
            "#{pr} was merged for an issue that was stopped"
        );
        assert_eq!(ci.runs.last().unwrap().conclusion.as_deref(), Some("success"), "the newest CI of #{pr}");
        assert!(pull.reviews.iter().all(|review| review.approves), "#{pr} was merged over a change request");
        assert!(
            pull.threads.iter().all(|thread| thread.resolved && thread.authors != [OWNER]),
            "#{pr} was merged over a thread"
        );
    }
}

/// No issue took another's pull request; and in each period, limits held and no comment was repeated.
fn check_record(network: &Network, world: &mut World, number: u32) {
    let (issue, own) = (world.issue(number).clone(), world.pulls_for(number));
    for marker in issue.comments.iter().map(|comment| comment.marker()) {
        assert!(
            marker["pr"].as_u64().is_none_or(|pr| own.contains(&(pr as u32))),
            "#{number} took another's pull request: {marker}"
        );
        [("adopted", "adoptions"), ("merged", "merges")]
            .into_iter()
            .filter(|(act, _)| marker["act"] == *act)
            .for_each(|(_, what)| network.count(what));
    }
    let starts_afresh = |kind: &str, label: &Value| {
        kind == "reopened" || kind == "unlabeled" && PAUSES.iter().any(|pause| label == pause)
    };
    let starts: Vec<_> = issue
        .events
        .iter()
        .filter(|event| starts_afresh(&event.kind, &event.detail["label"]))
        .map(|event| event.id)
        .collect();
    let threads: Vec<Issue> = own.iter().map(|&pr| world.issue(pr).clone()).chain([issue.clone()]).collect();
    for period in 0..=starts.len() {
        let within = |id: u64| starts.partition_point(|&start| start < id) == period;
        let attempts = issue
            .events
            .iter()
            .filter(|event| within(event.id) && event.kind == "assigned" && event.detail["assignee"] == COPILOT)
            .count();
        assert!(attempts <= MAX_ATTEMPTS, "#{number} had {attempts} attempts");
        (attempts > 1).then(|| network.count("retries"));
        for thread in &threads {
            let ours: Vec<_> =
                thread.comments.iter().filter(|comment| comment.author == BOT && within(comment.id)).collect();
            let count = |act: &str| ours.iter().filter(|comment| comment.marker()["act"] == act).count();
            assert!(
                count("fix_asked") <= MAX_FIX_ROUNDS && count("branch_updated") <= 3,
                "limits on #{}",
                thread.number
            );
            (count("fix_asked") > 0).then(|| network.count("fix requests"));
            (count("branch_updated") > 0).then(|| network.count("branch updates"));
            assert_eq!(
                ours.iter().map(|comment| &comment.body).collect::<BTreeSet<_>>().len(),
                ours.len(),
                "a comment on #{} repeats",
                thread.number
            );
        }
    }
}
