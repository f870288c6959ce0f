//! Deterministic simulations: the real code against the sandbox's model, on virtual time, from a seed.
//!
//! `SEEDS=10000` runs that many; `SEED=17` replays one and prints its requests.

mod network;
mod pipeline;
mod queue;
mod runner;

use std::ops::Range;
use std::panic::{RefUnwindSafe, catch_unwind};
use std::sync::Mutex;

/// How often things happened, over all seeds. A simulation in which nothing goes wrong proves nothing.
type Tally = std::collections::BTreeMap<&'static str, u64>;

const MOST_FAILURES: usize = 10;

fn number_in(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect("a number"))
}

fn run_seeds<F: Future<Output = Tally>>(
    usual: Range<u64>,
    simulate: impl Fn(u64) -> F + RefUnwindSafe + Sync,
    must_happen: &[&str],
) {
    // Each simulation uses every core, so they take turns.
    static CORES: Mutex<()> = Mutex::new(());
    let _turn = CORES.lock();
    let asked_for = number_in("SEED").map(|seed| seed..seed + 1).or(number_in("SEEDS").map(|count| 0..count));
    let seeds = asked_for.unwrap_or(usual.clone());
    let (next, total) = (Mutex::new(seeds.clone()), Mutex::new(Tally::new()));
    let failed = Mutex::new(Vec::new());
    let work = || {
        while let Some(seed) = { next.lock().unwrap().next() } {
            let tally = catch_unwind(|| {
                let runtime =
                    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
                tokio::task::LocalSet::new().block_on(&runtime, simulate(seed))
            });
            let Ok(tally) = tally else {
                eprintln!("seed {seed} failed");
                let mut failed = failed.lock().unwrap();
                failed.push(seed);
                if failed.len() >= MOST_FAILURES {
                    *next.lock().unwrap() = 0..0;
                }
                continue;
            };
            tally.into_iter().for_each(|(what, count)| *total.lock().unwrap().entry(what).or_default() += count);
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().unwrap().get()).for_each(|_| drop(scope.spawn(work)))
    });
    let (total, failed) = (total.into_inner().unwrap(), failed.into_inner().unwrap());
    assert!(failed.is_empty(), "these seeds failed, and SEED=n replays one: {failed:?}");
    println!("seeds {seeds:?}: {total:?}");
    for what in must_happen.iter().filter(|_| seeds.start <= usual.start && usual.end <= seeds.end) {
        assert!(total.contains_key(what), "never happened: {what}");
    }
}

#[test]
fn the_queue_keeps_its_promises() {
    let must_happen = [
        "claims",
        "takeovers",
        "comments withdrawn",
        "claims lost",
        "crashes",
        "queued writes",
        "progress lines",
        "two told, beyond the settle time",
        "two subagents held an issue each",
        "no number: a chat's",
        "no number: a cron run's",
        "no number: a subagent's",
        "no number: a helper's",
        "no number: a bystander refused",
        "no number: an idle subagent refused",
        "run stopped: paused",
        "run stopped: closed",
        "run stopped: queue label removed",
        "run stopped: in-progress label removed",
        "run stopped: released by force",
        "run stopped on a calm network",
        "model calls billed after a stop",
        "stops undone",
        "bad issue: 403",
        "bad issue: 500",
        "bad issue: writes stuck",
        "finished behind a bad issue",
    ];
    run_seeds(0..300, queue::simulate, &must_happen);
}

#[test]
fn the_pipeline_never_merges_the_wrong_thing() {
    let must_happen = [
        "merges",
        "retries",
        "fix requests",
        "adoptions",
        "branch updates",
        "skipped checks",
        "cancelled checks",
        "re-run checks",
        "holds",
        "early review requests",
        "crashes",
        "ends paused",
        "ends waiting for a person",
    ];
    run_seeds(0..200, pipeline::simulate, &must_happen);
}

#[test]
fn the_runners_merge_each_issue_once_or_say_why_not() {
    let must_happen = [
        "merges",
        "ends paused",
        "crashes",
        "signals",
        "wiped machines",
        "full disks",
        "agents killed",
        "orphans ended",
        "leftovers found",
        "conflicts met",
        "fails with the base",
        "drafts pushed",
        "turns taken over",
        "finished work saved",
        "branches replaced",
        "told of no progress",
        "reviews",
        "bodies edited",
        "strangers' commands",
        "words heard before a merge",
        "words answered with no change",
        "merges after a redo",
        "resumings",
        "rounds of words used up",
    ];
    // Some of these happen in one seed of fifty. This range has them all.
    run_seeds(153..193, runner::simulate, &must_happen);
}

#[test]
fn auto_merges_only_what_is_proven_and_reverts_only_its_own() {
    let must_happen = ["merges with no person", "reverts merged", "flaky checks", "people's reverts"];
    // In 8184, a runner picks the issue before another's handoff of the revert shows.
    run_seeds(8175..8187, runner::proof::simulate, &must_happen);
}

#[test]
fn a_fleet_overshoots_the_days_budget_by_no_more_than_is_documented() {
    run_seeds(0..6, runner::day::simulate, &["overshoots", "days lifted", "runners killed"]);
}
