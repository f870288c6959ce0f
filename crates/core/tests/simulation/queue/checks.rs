//! The queue's promises about claims, comments and tokens.

use std::rc::Rc;
use std::time::Duration;

use hermes_issues_core::api::Stores;
use hermes_issues_sandbox::{Comment, OWNER, Request, World};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{IN_PROGRESS, PAUSED, Profile, QUEUED, Simulation, Truth};
use crate::network::Sender;

pub fn claims(world: &mut World, issue: u32) -> Vec<Comment> {
    world.issue(issue).comments.iter().filter(|comment| comment.marker()["kind"] == "claim").cloned().collect()
}

fn is_live(claim: &Comment, now: Timestamp) -> bool {
    claim.marker()["state"] == "held"
        && now.duration_since(claim.updated_at).as_secs() < claim.marker()["lease"].as_i64().unwrap()
}

/// The lowest leads.
fn rank(claim: &Comment) -> (i64, u64) {
    (-claim.marker()["generation"].as_i64().unwrap(), claim.id)
}

fn leader(claims: Vec<Comment>) -> Option<Comment> {
    claims.into_iter().min_by_key(rank)
}

/// While lag is within the settle time, at most one worker is told that it holds an issue.
pub fn check_is_sole_holder(profile: &Profile, issue: u32) {
    let Simulation { network, truth, lags_beyond_settle, .. } = &*profile.simulation;
    let mut truth = truth.borrow_mut();
    let all = network.world(|world| claims(world, issue));
    // `release --force` does not edit the holder's comment. It posts one that outranks it.
    let is_forced_out =
        |claim: &Comment| all.iter().any(|other| other.text().contains("released") && rank(other) < rank(claim));
    let live = all.iter().filter(|claim| is_live(claim, network.now()) && !is_forced_out(claim)).cloned();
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
pub fn observe(world: &mut World, truth: &mut Truth, sender: Sender, request: &Request, lags_beyond_settle: bool) {
    truth.withdrawn += u64::from(request.method == "DELETE" && request.target.contains("/comments/"));
    let Some(issue) = request.target.strip_suffix("/comments").and_then(|path| path.rsplit('/').next()?.parse().ok())
    else {
        return;
    };
    let posted = world.issue(issue).comments.last().unwrap().clone();
    truth.senders.insert(posted.id, sender.profile);
    for (text, own) in truth.may_mean.iter().filter(|(text, _)| posted.body.contains(*text)) {
        assert!(own.contains(&issue), "{text} had no number and went to #{issue}, but its caller had {own:?}");
    }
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
pub fn check_writes(simulation: &Simulation, survivors: &[Rc<Profile>]) {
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
    let is_excused = |profile, issue| truth.dropped.contains(&(profile, issue)) || simulation.is_bad(issue);
    for (profile, issues, text) in truth.queued.iter().filter(|(.., text)| survives(text)) {
        assert!(
            copies(text) == 1 || issues.iter().any(|&issue| is_excused(*profile, issue)),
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
pub async fn check_tokens(profile: &Profile) {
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
        let late = truth.spent_after_claim.get(&(profile.index, issue)).copied().unwrap_or(0);
        // A claim that a person has ended may have no handoff to show its total.
        let least = if was_handed_off && !truth.ended_by_hand.contains(&issue) { spent - late } else { 0 };
        assert!((least..=spent).contains(&shown), "#{issue} shows {shown} of {spent} tokens");
    }
}

/// Once faults stop, a worker with another token and an empty database can finish every issue but the bad one.
/// So can a profile that has been failing on the bad one.
pub async fn check_nothing_is_stranded(simulation: &Rc<Simulation>, veteran: &Profile) {
    let (network, stores) = (&simulation.network, Stores::default());
    sleep(Duration::from_secs(simulation.settings["lease_seconds"].as_u64().unwrap() + 70)).await;
    network.world(|world| {
        for issue in 1..=simulation.issues {
            world.unlabel(issue, OWNER, PAUSED);
            world.label(issue, OWNER, QUEUED);
        }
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
    let newcomer = Profile::new(simulation, usize::MAX, "hermes-last");
    let last = if network.bad_issue.get().is_some() && network.chance(0.5) { veteran } else { &newcomer };
    let tool = async |name: &str, args: Value| {
        last.call(&stores, json!({"call": "tool", "name": name, "args": args, "session_id": "last"})).await
    };
    while let Some(issue) = tool("issue_claim", json!({})).await["issue_number"].as_u64() {
        assert_eq!(tool("issue_handoff", json!({"action": "close", "summary": "done"})).await["ok"], true);
        if network.bad_issue.get().is_some_and(|bad| u64::from(bad.number) < issue) {
            network.count("finished behind a bad issue");
        }
    }
    for number in (1..=simulation.issues).filter(|&number| !simulation.is_bad(number)) {
        let issue = network.world(|world| world.issue(number).clone());
        assert!(!issue.is_open(), "#{number} is stranded, with {:?} and {:?}", issue.labels, issue.assignees);
    }
}
