//! Several profiles, some with two sessions, work a few issues while people step in.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use hermes_issues_core::api::Stores;
use hermes_issues_sandbox::{BOT, Comment, OWNER, REPO, Request, World};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::task::spawn_local;
use tokio::time::sleep;

use crate::Tally;
use crate::network::{Network, Node, Sender, data_folder};

const LEASE: i64 = 300;
const SETTLE_MS: u64 = 2000;
const LONG_LAG_MS: u64 = 20_000;
const IN_PROGRESS: &str = "in-progress";
const PAUSED: &str = "status: pipeline-paused";

/// What the simulation knows for itself, to hold the product against.
#[derive(Default)]
struct Truth {
    /// The profile that posted each comment.
    senders: BTreeMap<u64, usize>,
    /// The claim comments whose profile was told "it is yours".
    told: BTreeSet<u64>,
    /// By text: whether the tool answered `ok`, and so promised that it is there.
    written: BTreeMap<String, bool>,
    /// Texts that were `queued`, by profile and issue: there in the end, or reported as dropped.
    queued: Vec<(usize, u32, String)>,
    dropped: BTreeSet<(usize, u32)>,
    spent: BTreeMap<(usize, u32), i64>,
    disturbed: BTreeSet<u32>,
    deleted_from: BTreeSet<u32>,
    /// Lost bids and late copies.
    withdrawn: u64,
}

struct Simulation {
    network: Rc<Network>,
    truth: Rc<RefCell<Truth>>,
    settings: Value,
    issues: u32,
    lags_beyond_settle: bool,
}

pub async fn simulate(seed: u64) -> Tally {
    let network = Network::new(seed);
    let (issues, lags_beyond_settle) = (1 + network.below(3) as u32, network.chance(0.3));
    network.world(|world| {
        (0..issues).for_each(|_| _ = world.open("task", &[]));
        world.repo().writers.extend(["hermes-two".into(), "hermes-last".into()]);
    });
    network.longest_lag_ms.set(if lags_beyond_settle { LONG_LAG_MS } else { SETTLE_MS });
    network.trouble.set(network.one_of(&[0.0, 0.03, 0.1, 0.2]));
    let settings = json!({
        "repo": REPO, "api_url": network.world(|world| world.api_url().to_owned()), "lease_seconds": LEASE,
        "max_attempts": 1000, "progress_min_interval_seconds": network.one_of(&[0, 90]),
    });
    let simulation = Rc::new(Simulation {
        network: Rc::clone(&network),
        truth: Rc::default(),
        settings,
        issues,
        lags_beyond_settle,
    });
    let truth = Rc::clone(&simulation.truth);
    *network.observer.borrow_mut() = Some(Box::new(move |world, sender, request| {
        observe(world, &mut truth.borrow_mut(), sender, request, lags_beyond_settle)
    }));

    let profiles: Vec<_> = (0..2 + network.below(3) as usize)
        .map(|index| Rc::new(Profile::new(&simulation, index, network.one_of(&[BOT, "hermes-two"]))))
        .collect();
    let mut tasks = vec![spawn_local(people(Rc::clone(&simulation)))];
    for profile in &profiles {
        tasks.extend((0..network.one_of(&[1, 1, 2])).map(|session| spawn_local(agent(Rc::clone(profile), session))));
    }
    for task in tasks {
        task.await.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()));
    }

    network.trouble.set(0.0);
    // The first profile may be gone for good. The others make a few more calls, which send what they still owe.
    let survivors = &profiles[usize::from(network.chance(0.5))..];
    for _ in 0..3 {
        sleep(Duration::from_secs(100)).await;
        for profile in survivors {
            profile.call(&Stores::default(), json!({"call": "command", "argv": ["tick"]})).await;
        }
    }
    check_writes(&simulation, survivors);
    for profile in survivors {
        check_tokens(profile).await;
    }
    check_nothing_is_stranded(&simulation).await;
    network.tally.take()
}

struct Profile {
    simulation: Rc<Simulation>,
    index: usize,
    login: &'static str,
    folder: tempfile::TempDir,
    clock_error: SignedDuration,
}

impl Profile {
    fn new(simulation: &Rc<Simulation>, index: usize, login: &'static str) -> Self {
        let clock_error = SignedDuration::from_secs(simulation.network.one_of(&[0, 45, -7200, 86_400]));
        Self { simulation: Rc::clone(simulation), index, login, folder: data_folder(), clock_error }
    }

    /// Null if the process died.
    async fn call(&self, stores: &Stores, request: Value) -> Value {
        let Simulation { network, settings, truth, .. } = &*self.simulation;
        let node = Node {
            network,
            profile: self.index,
            folder: self.folder.path(),
            login: self.login,
            settings,
            clock_error: self.clock_error,
        };
        let mut response = node.call(stores, request).await.unwrap_or_default();
        let reports = response.to_string();
        // A process that dies can take the report of a dropped write with it.
        let may_have_dropped = |issue: &u32| {
            response.is_null()
                || [" was dropped", " is lost"].iter().any(|words| reports.contains(&format!("#{issue}{words}")))
        };
        truth
            .borrow_mut()
            .dropped
            .extend((1..=self.simulation.issues).filter(may_have_dropped).map(|issue| (self.index, issue)));
        response["result"].take()
    }

    async fn json(&self, stores: &Stores, command: &str) -> Value {
        let output = self.call(stores, json!({"call": "command", "argv": [command, "--json"]})).await;
        serde_json::from_str(output["stdout"].as_str().unwrap()).unwrap()
    }
}

async fn agent(profile: Rc<Profile>, number: u32) {
    let Simulation { network, truth, .. } = &*profile.simulation;
    let (stores, mut texts) = (Stores::default(), 0);
    let mut session = format!("s{number}");
    for round in 0..3 {
        network.pause_up_to(network.one_of(&[1, 1, 60, 500])).await;
        if network.chance(0.2) {
            session = format!("s{number}-{round}");
        }
        let tool = async |name: &str, args: Value| {
            profile.call(&stores, json!({"call": "tool", "name": name, "args": args, "session_id": session})).await
        };
        let Some(issue) = tool("issue_claim", json!({})).await["issue_number"].as_u64().map(|number| number as u32)
        else {
            continue;
        };
        check_is_sole_holder(&profile, issue);
        let mut write = async |name: &str, key: &str, mut args: Value| {
            texts += 1;
            let text = format!("<{}.{number}.{texts}>", profile.index);
            (args[key], args["issue_number"]) = (text.as_str().into(), issue.into());
            let mut result = tool(name, args.clone()).await;
            if result["ok"] != true && network.chance(0.5) {
                result = tool(name, args).await;
            }
            let mut truth = truth.borrow_mut();
            // A `close` of an issue that this profile has closed already is answered with that earlier handoff.
            truth.written.insert(
                text.clone(),
                result["ok"] == true && !(result["state"] == "closed" && result["deduped"] == true),
            );
            if result["queued"] == true {
                network.count("queued writes");
                truth.queued.push((profile.index, issue, text));
            }
            (result["code"] == "claim_lost").then(|| network.count("claims lost"));
        };
        for step in 0..network.below(5) {
            network.pause_up_to(network.one_of(&[5, 100, 100, 900])).await;
            spend(&profile, &stores, &session, format!("{number}.{round}.{step}")).await;
            match network.below(3) {
                0 => write("issue_comment_progress", "note", json!({})).await,
                _ => drop(
                    profile
                        .call(
                            &stores,
                            json!({"call": "hook", "name": "post_llm_call", "args": {"session_id": session}}),
                        )
                        .await,
                ),
            }
        }
        if network.chance(0.85) {
            write(
                "issue_handoff",
                "summary",
                json!({"action": network.one_of(&["close", "release", "release", "block"])}),
            )
            .await;
        }
    }
}

/// One model call, reported twice now and then, if the session holds a claim.
async fn spend(profile: &Profile, stores: &Stores, session: &str, request_id: String) {
    let Simulation { network, truth, .. } = &*profile.simulation;
    let claims = profile.json(stores, "claimed").await;
    let held = claims["claims"]
        .as_array()
        .unwrap()
        .iter()
        .find(|claim| claim["session"] == session && claim["stage"] == "held");
    let Some(issue) = held.map(|claim| claim["issue_number"].as_u64().unwrap() as u32) else { return };
    let tokens = 1 + network.below(1000) as i64;
    *truth.borrow_mut().spent.entry((profile.index, issue)).or_default() += tokens;
    let args = json!({"session_id": session, "api_request_id": request_id, "usage": {"prompt_tokens": tokens}});
    for _ in 0..network.one_of(&[1, 1, 2]) {
        profile.call(stores, json!({"call": "hook", "name": "post_api_request", "args": args})).await;
    }
}

async fn people(simulation: Rc<Simulation>) {
    let Simulation { network, truth, .. } = &*simulation;
    for _ in 0..network.one_of(&[0, 0, 1, 3]) {
        network.pause_up_to(network.one_of(&[5, 400])).await;
        let (issue, act) = (1 + network.below(simulation.issues.into()) as u32, network.below(5));
        network.trace(|| format!("a person does {act} to #{issue}"));
        truth.borrow_mut().disturbed.insert(issue);
        network.world(|world| match act {
            0 => drop(world.unlabel(issue, OWNER, IN_PROGRESS)),
            1 => world.label(issue, OWNER, PAUSED),
            2 => drop(world.unlabel(issue, OWNER, PAUSED)),
            3 => world.close(issue, OWNER),
            _ => {
                truth.borrow_mut().deleted_from.insert(issue);
                claims(world, issue).last().into_iter().for_each(|claim| _ = world.delete_comment(claim.id));
            }
        });
    }
}

fn claims(world: &mut World, issue: u32) -> Vec<Comment> {
    world.issue(issue).comments.iter().filter(|comment| comment.marker()["kind"] == "claim").cloned().collect()
}

fn is_live(claim: &Comment, now: Timestamp) -> bool {
    claim.marker()["state"] == "held" && now.duration_since(claim.updated_at).as_secs() < LEASE
}

fn leader(claims: Vec<Comment>) -> Option<Comment> {
    claims.into_iter().min_by_key(|claim| (-claim.marker()["generation"].as_i64().unwrap(), claim.id))
}

/// While lag is within the settle time, at most one worker is told that it holds an issue.
fn check_is_sole_holder(profile: &Profile, issue: u32) {
    let Simulation { network, truth, lags_beyond_settle, .. } = &*profile.simulation;
    let mut truth = truth.borrow_mut();
    let live = network.world(|world| claims(world, issue)).into_iter().filter(|claim| is_live(claim, network.now()));
    let (own, others): (Vec<_>, Vec<_>) = live.partition(|claim| truth.senders[&claim.id] == profile.index);
    network.count("claims");
    if others.iter().any(|claim| truth.told.contains(&claim.id)) && !own.is_empty() {
        assert!(
            *lags_beyond_settle || truth.deleted_from.contains(&issue),
            "two workers were told that they hold #{issue}"
        );
        network.count(if *lags_beyond_settle {
            "two told, beyond the settle time"
        } else {
            "two told, after a deletion"
        });
    }
    own.iter().any(|claim| claim.marker()["attempts"] != 0).then(|| network.count("takeovers"));
    truth.told.extend(leader(own).map(|claim| claim.id));
}

/// Whatever the lag, no handoff is posted past a holder whose comment showed before the fence.
fn observe(world: &mut World, truth: &mut Truth, sender: Sender, request: &Request, lags_beyond_settle: bool) {
    truth.withdrawn += u64::from(request.method == "DELETE" && request.target.contains("/comments/"));
    let Some(issue) = request.target.strip_suffix("/comments").and_then(|path| path.rsplit('/').next()?.parse().ok())
    else {
        return;
    };
    let posted = world.issue(issue).comments.last().unwrap().clone();
    truth.senders.insert(posted.id, sender.profile);
    // Deleting a copy is the last resort: one that showed before the call began must have been found instead.
    let mut earlier = world
        .issue(issue)
        .comments
        .iter()
        .filter(|other| other.id != posted.id && other.visible_at <= sender.call_began);
    assert!(
        posted.marker()["kind"] == "claim" || earlier.all(|other| other.body != posted.body),
        "sent again without a look: {}",
        posted.text()
    );
    if posted.marker()["kind"] == "handoff" && !truth.deleted_from.contains(&issue) {
        let mut shown = claims(world, issue);
        shown.retain(|claim| {
            !lags_beyond_settle || claim.visible_at <= sender.call_began || truth.senders[&claim.id] == sender.profile
        });
        let rival =
            leader(shown).filter(|holder| is_live(holder, world.now()) && truth.senders[&holder.id] != sender.profile);
        // One that was never told is a bid, which will yield.
        assert!(
            rival.is_none_or(|holder| !truth.told.contains(&holder.id)),
            "profile {} handed off #{issue}, which another holds",
            sender.profile
        );
    }
}

/// Every acknowledged note and handoff is there exactly once, and nothing is there twice.
fn check_writes(simulation: &Simulation, survivors: &[Rc<Profile>]) {
    let truth = simulation.truth.borrow();
    let all: Vec<Comment> = simulation
        .network
        .world(|world| (1..=simulation.issues).flat_map(|issue| world.issue(issue).comments.clone()).collect());
    let copies = |text: &str| all.iter().filter(|comment| comment.body.contains(text)).count();
    let survives = |text: &str| survivors.iter().any(|profile| text.starts_with(&format!("<{}.", profile.index)));
    for (text, &acknowledged) in &truth.written {
        // A profile that is gone cannot delete a copy that showed late.
        assert!(copies(text) <= 1 || !survives(text), "{text} was posted {} times", copies(text));
        assert!(copies(text) >= 1 || !acknowledged, "{text} was acknowledged and lost");
    }
    for (profile, issue, text) in truth.queued.iter().filter(|(.., text)| survives(text)) {
        assert!(
            copies(text) == 1 || truth.dropped.contains(&(*profile, *issue)),
            "{text} was queued and lost without a word"
        );
    }
    simulation
        .network
        .tally
        .borrow_mut()
        .extend((truth.withdrawn > 0).then_some(("comments withdrawn", truth.withdrawn)));
}

/// The ledger has what was spent, and GitHub shows each token once: in a line, or in a handoff's total.
async fn check_tokens(profile: &Profile) {
    let Simulation { network, truth, .. } = &*profile.simulation;
    for entry in profile.json(&Stores::default(), "usage").await["issues"].as_array().unwrap() {
        let (truth, issue) = (truth.borrow(), entry["issue_number"].as_u64().unwrap() as u32);
        let spent = truth.spent.get(&(profile.index, issue)).copied().unwrap_or(0);
        assert_eq!(entry["tokens"]["in"], spent, "the ledger of #{issue}");
        let (mut in_lines, mut shown) = (0, 0);
        for comment in network
            .world(|world| world.issue(issue).comments.clone())
            .iter()
            .filter(|comment| truth.senders[&comment.id] == profile.index)
        {
            let Some((_, count)) = comment.text().rsplit_once("· tokens ") else { continue };
            let count: i64 = count.split(' ').next().unwrap().parse().unwrap();
            if let Some(upto) = comment.marker()["upto"]["in"].as_i64() {
                network.count("progress lines");
                assert!(upto - count >= in_lines, "a line on #{issue} reports tokens again");
                assert!(upto - count <= shown, "a line on #{issue} skips tokens");
                in_lines = upto;
            }
            shown = shown.max(comment.marker()["upto"]["in"].as_i64().unwrap_or(count));
        }
        let was_handed_off = ["closed", "released", "blocked"].contains(&entry["state"].as_str().unwrap());
        assert!(shown == spent || shown < spent && !was_handed_off, "#{issue} shows {shown} of {spent} tokens");
    }
}

/// Once faults stop, a worker with another token and an empty database can finish every issue.
async fn check_nothing_is_stranded(simulation: &Rc<Simulation>) {
    let (network, stores) = (&simulation.network, Stores::default());
    sleep(Duration::from_secs(LEASE as u64 + 70)).await;
    network.world(|world| {
        (1..=simulation.issues).for_each(|issue| _ = world.unlabel(issue, OWNER, PAUSED));
        // Who takes a worker's label off, or deletes a dead worker's claim, has to tidy up after it.
        for &issue in &simulation.truth.borrow().disturbed {
            if leader(claims(world, issue))
                .is_none_or(|last| !matches!(last.marker()["state"].as_str(), Some("held" | "stopped" | "beaten")))
            {
                world.unlabel(issue, OWNER, IN_PROGRESS);
            }
            world.issue(issue).assignees.clear();
        }
    });
    let last = Profile::new(simulation, usize::MAX, "hermes-last");
    let tool = async |name: &str, args: Value| {
        last.call(&stores, json!({"call": "tool", "name": name, "args": args, "session_id": "last"})).await
    };
    while tool("issue_claim", json!({})).await["ok"] == true {
        assert_eq!(tool("issue_handoff", json!({"action": "close", "summary": "done"})).await["ok"], true);
    }
    for issue in (1..=simulation.issues).map(|number| network.world(|world| world.issue(number).clone())) {
        assert!(!issue.is_open(), "#{} is stranded, with {:?} and {:?}", issue.number, issue.labels, issue.assignees);
    }
}
