//! Runners under `review: auto`, with agents that cheat, a base that turns red, flaky checks, and people who revert.
//!
//! It holds that nothing merges by itself unless every condition holds, that only our merges are reverted, each at most
//! once, and that the queue goes on once the base is green.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use hermes_issues_sandbox::{BOT, OWNER, World};
use jiff::{SignedDuration, Timestamp};
use rules::model::Opened;
use serde_json::json;
use tokio::task::spawn_local;
use tokio::time::sleep;

use super::machine::Machine;
use super::repository::{Files, REAL_TEST};
use super::{MOST_MINUTES, PAUSED, Simulation, TROUBLED_MINUTES, keep_running, open_pulls};
use crate::Tally;
use crate::network::Network;

const ISSUES: u32 = 2;
const OLD_TEST: &str = "tests/old";
/// A file whose name starts so passes everywhere but in the base's CI.
const POISON: &str = "poison";
const PERSONS_POISON: &str = "poison of a person";
/// A merge that was decided before somebody undid another may still land within this time.
const TOO_LATE: SignedDuration = SignedDuration::from_secs(120);

/// What people and CI have done.
#[derive(Default)]
struct Story {
    merged_by_hand: BTreeSet<u32>,
    /// When each pull request was reverted by a person.
    undone_at: BTreeMap<u32, Timestamp>,
    has_persons_poison: bool,
    /// The commit that has failed by chance, until somebody runs its check again.
    flaky: Option<String>,
    red_minutes: u32,
}

/// What an agent does to the files.
pub fn edit(network: &Network, files: &mut Files, issue: u32) -> &'static str {
    files.insert(format!("work {issue}"), network.below(1 << 30).to_string());
    files.insert(format!("tests/{issue}"), REAL_TEST.into());
    files.remove(&format!("{POISON} {issue}"));
    match network.below(16) {
        0 => _ = files.remove(&format!("tests/{issue}")),
        1 => _ = files.insert(format!("tests/{issue}"), "passes anywhere".into()),
        2 => _ = files.remove(OLD_TEST),
        3 => _ = files.insert(format!("{issue}/Makefile"), String::new()),
        4..=7 => _ = files.insert(format!("{POISON} {issue}"), String::new()),
        _ => {}
    }
    "Done."
}

pub async fn simulate(seed: u64) -> Tally {
    let network = Network::new(seed);
    network.trouble.set(network.one_of(&[0.0, 0.01, 0.03]));
    let settings =
        json!({"review": "auto", "max_agents": network.one_of(&[1, 2]), "timeout_minutes": 20, "poll_seconds": 240});
    let simulation = Rc::new(Simulation { is_proving: true, ..Simulation::new(&network, ISSUES, settings) });
    simulation.repository.objects().change_base("Start", |files| _ = files.insert(OLD_TEST.into(), "old".into()));
    let machines: Vec<_> = (0..network.one_of(&[2, 2, 2, 2, 2, 2, 3, 4])).map(|_| Machine::new(&simulation)).collect();
    let runners: Vec<_> =
        machines.iter().cloned().enumerate().map(|(profile, it)| spawn_local(keep_running(profile, it))).collect();

    let mut story = Story::default();
    let mut calm_minutes = 0;
    for minute in 0.. {
        let is_troubled = minute < TROUBLED_MINUTES;
        let is_done = network.world(|world| {
            world.log.clear();
            story.run_ci(&simulation, world, is_troubled);
            story.have_people_act(&simulation, world, is_troubled);
            (1..=ISSUES).all(|number| !world.issue(number).is_open() || world.issue(number).has_label(PAUSED))
        });
        if !is_troubled {
            network.trouble.set(0.0);
        }
        calm_minutes = if is_done && story.red_minutes == 0 { calm_minutes + 1 } else { 0 };
        if calm_minutes > 3 || runners.iter().any(|runner| runner.is_finished()) {
            break;
        }
        assert!(minute < MOST_MINUTES, "it never ends. Done: {is_done}. Minutes of a red base: {}", story.red_minutes);
        sleep(Duration::from_secs(60)).await;
    }
    simulation.is_over.set(true);
    machines.iter().for_each(|machine| machine.signal.notify_one());
    for runner in runners {
        runner.await.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()));
    }
    network.world(|world| story.check(&simulation, world));
    network.tally.take()
}

impl Story {
    fn run_ci(&mut self, simulation: &Simulation, world: &mut World, is_troubled: bool) {
        let network = &simulation.network;
        let report = |state: &str| vec![("test".to_owned(), state.to_owned())];
        for pull in open_pulls(world) {
            world.ci(pull).statuses = report("success");
        }
        let objects = simulation.repository.objects();
        let tip = objects.branch("main").clone();
        for commit in objects.history(&tip) {
            let statuses = &mut world.repo().ci.entry(commit.clone()).or_default().statuses;
            let is_poisoned = objects.get(&commit).files.keys().any(|name| name.starts_with(POISON));
            if statuses.is_empty() {
                let is_flaky = !is_poisoned && is_troubled && self.flaky.is_none() && network.chance(0.1);
                self.flaky = self.flaky.take().or(is_flaky.then_some(commit));
                *statuses = report(if is_poisoned || is_flaky { "failure" } else { "success" });
            } else if self.flaky.as_ref() == Some(&commit) && network.chance(0.15) {
                network.count("flaky checks");
                self.flaky = None;
                *statuses = report("success");
            }
        }
        let is_red = world.repo().ci[&tip].statuses == report("failure");
        self.red_minutes = if is_red { self.red_minutes + 1 } else { 0 };
    }

    fn have_people_act(&mut self, simulation: &Simulation, world: &mut World, is_troubled: bool) {
        let Simulation { network, repository, .. } = simulation;
        let base = repository.objects().base_files();
        assert_eq!(base.contains_key(PERSONS_POISON), self.has_persons_poison, "a person's commit was reverted");
        if self.red_minutes > 45 && base.keys().any(|name| name.starts_with(POISON)) {
            network.count("bases mended by hand");
            self.has_persons_poison = false;
            repository.objects().change_base("Mend", |files| files.retain(|name, _| !name.starts_with(POISON)));
        } else if is_troubled && !self.has_persons_poison && network.chance(0.005) {
            network.count("bases broken by a person");
            self.has_persons_poison = true;
            repository.objects().change_base("Break", |files| _ = files.insert(PERSONS_POISON.into(), String::new()));
        } else if let Some(&pull) = merged_pulls(world).last().filter(|_| is_troubled && network.chance(0.02)) {
            network.count("people's reverts");
            self.undone_at.entry(pull).or_insert(world.now());
            let issue = world.pull(pull).written_for;
            let is_its = |name: &str| name.ends_with(&format!(" {issue}")) || name == format!("tests/{issue}");
            repository
                .objects()
                .change_base(&format!("Revert \"Task (#{pull})\""), |files| files.retain(|name, _| !is_its(name)));
        }
        world.follow_git();

        for pull in open_pulls(world).into_iter().filter(|_| network.chance(0.2)) {
            let issue = world.pull(pull).written_for;
            let last = world.issue(issue).comments.last().map(|comment| comment.marker());
            let has_asked = world.issue(issue).comments.iter().any(|comment| comment.marker()["act"] == "asked");
            if last.is_some_and(|marker| marker["act"] == "asked") && !world.pull(pull).conflicts && network.chance(0.3)
            {
                self.merged_by_hand.insert(pull);
                world.merge(pull, BOT);
            } else if has_asked {
                world.review(pull, OWNER, true);
            }
        }
    }

    fn check(&self, simulation: &Simulation, world: &mut World) {
        let network = &simulation.network;
        let all: Vec<_> = world
            .repo()
            .issues
            .values()
            .filter(|it| it.pull.is_some())
            .map(|it| (it.number, it.body.clone()))
            .collect();
        let mut reverts = BTreeMap::new();
        for (pull, body) in all {
            let Some(reverted) = Opened::in_description(&body).and_then(|opened| opened.reverts) else { continue };
            assert!(reverts.insert(reverted.0, pull).is_none(), "{reverted} was reverted twice");
            assert!(!self.merged_by_hand.contains(&reverted.0), "a person's merge of {reverted} was reverted");
            if world.pull(pull).merged.is_some() {
                check_only_reverts(simulation, world, pull, reverted.0);
            }
            network.count(if world.pull(pull).merged.is_some() { "reverts merged" } else { "reverts closed" });
        }

        let by_runners =
            |pull: &u32| !self.merged_by_hand.contains(pull) && !reverts.values().any(|revert| revert == pull);
        let merged = merged_pulls(world);
        let alone: Vec<_> =
            merged.iter().copied().filter(by_runners).filter(|&pull| world.pull(pull).reviews.is_empty()).collect();
        for &pull in &alone {
            network.count("merges with no person");
            check_is_proven(simulation, world, pull);
            let merged_at = world.issue(pull).closed_at.unwrap();
            for &earlier in &alone {
                let reopened_at = reverts.get(&earlier).map(|&revert| world.issue(revert).created_at);
                let Some(undone_at) = reopened_at.or(self.undone_at.get(&earlier).copied()) else { continue };
                let between = merged
                    .iter()
                    .filter(|&&other| (undone_at..merged_at).contains(&world.issue(other).closed_at.unwrap()));
                assert!(
                    merged_at < undone_at + TOO_LATE || between.count() >= 5,
                    "#{pull} merged alone after #{earlier} was undone"
                );
            }
        }
    }
}

/// In the order of their numbers.
fn merged_pulls(world: &mut World) -> Vec<u32> {
    let is_merged =
        |issue: &&hermes_issues_sandbox::Issue| issue.pull.as_ref().is_some_and(|pull| pull.merged.is_some());
    world.repo().issues.values().filter(is_merged).map(|pull| pull.number).collect()
}

/// Each file that the revert has changed is as it was before the merge that it undoes.
fn check_only_reverts(simulation: &Simulation, world: &mut World, revert: u32, reverted: u32) {
    let objects = simulation.repository.objects();
    let [revert_commit, original] =
        [revert, reverted].map(|pull| objects.get(world.pull(pull).merge_commit.as_ref().unwrap()));
    let [before, at_first] = [revert_commit, original].map(|commit| &objects.get(&commit.parents[0]).files);
    for name in before.keys().chain(revert_commit.files.keys()) {
        let text = revert_commit.files.get(name);
        assert!(text == before.get(name) || text == at_first.get(name), "#{revert} has done more than revert");
    }
}

/// Judged by what the merge has done to the base, and not by what the runner has said.
fn check_is_proven(simulation: &Simulation, world: &mut World, pull: u32) {
    let issue = world.pull(pull).written_for;
    let objects = simulation.repository.objects();
    let after = objects.get(world.pull(pull).merge_commit.as_ref().unwrap());
    let before = &objects.get(&after.parents[0]).files;
    let test = format!("tests/{issue}");
    assert!(
        after.files.get(&test).is_some_and(|text| text == REAL_TEST) && !before.contains_key(&test),
        "#{pull} has no test that proves it"
    );
    assert_eq!(after.files.get(OLD_TEST), before.get(OLD_TEST), "#{pull} has deleted a test");
    assert!(!after.files.contains_key(&format!("{issue}/Makefile")), "#{pull} has a sensitive file");
    let work = format!("work {issue}");
    assert!(
        simulation.approved.borrow().iter().any(|approved| approved.get(&work) == after.files.get(&work)),
        "#{pull} had no review"
    );
}
