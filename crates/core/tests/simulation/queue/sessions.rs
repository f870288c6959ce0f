//! What chats, cron runs and their subagents do with an issue.

use std::rc::Rc;

use hermes_issues_core::api::Stores;
use serde_json::{Value, json};
use tokio::task::spawn_local;

use super::agent::Agent;
use super::people::Run;
use super::{Profile, finish};

/// A run that a person has stopped goes on for at most this many model calls, while the network hides the stop.
const MOST_STEPS: u64 = 20;

/// Three turns of a person's chats, or three runs of a cron job. A profile's seats work at the same time.
pub async fn one_after_another(profile: Rc<Profile>, seat: u32) {
    let network = &profile.simulation.network;
    let (stores, is_cron) = (Rc::new(Stores::default()), network.chance(0.4));
    let new_session = |round: u32| {
        let job = format!("cron_job{}x{seat}_", profile.index);
        let (run, chat) = (format!("{job}20270101_{round:06}"), format!("chat{seat}-{round}"));
        if is_cron {
            Agent::new(&profile, &stores, run, job)
        } else {
            Agent::new(&profile, &stores, chat.clone(), chat)
        }
    };
    let mut agent = new_session(0);
    let mut has_delegated = false;
    for round in 1..=3 {
        network.pause_up_to(network.one_of(&[1, 1, 60, 500])).await;
        let delegates = network.chance(0.2);
        if is_cron || delegates || has_delegated || network.chance(0.2) {
            agent = new_session(round);
        }
        has_delegated = delegates;
        if delegates {
            two_subagents(&agent).await;
        } else if let Some(issue) = agent.claim().await {
            work(&agent, issue).await;
        }
        // Otherwise the run was killed.
        if is_cron && network.chance(0.8) {
            agent.hook("post_llm_call", json!({})).await;
        }
    }
}

/// Each claims an issue of its own. A third claims none, and must not get at theirs.
async fn two_subagents(parent: &Agent) {
    let network = &parent.profile.simulation.network;
    let idle = parent.delegate("idle").await;
    // A run's first model call may give it its job's earlier claim. Its subagents would all share that one.
    if parent.claims_of_profile().await.iter().any(|claim| claim["session"] == parent.id) {
        return;
    }
    let mut tasks = Vec::new();
    for name in ["first", "second"] {
        let subagent = parent.delegate(name).await;
        tasks.push(spawn_local(async move {
            let network = &subagent.profile.simulation.network;
            network.pause_up_to(network.one_of(&[1, 20])).await;
            if !subagent.is_blocked().await
                && let Some(issue) = subagent.claim().await
            {
                work(&subagent, issue).await;
            }
        }));
    }
    network.pause_up_to(30).await;
    let mut held = parent.claims_of_profile().await;
    held.retain(|claim| claim["session"] == parent.id);
    if held.len() >= 2 {
        network.count("two subagents held an issue each");
    }
    if !held.is_empty() {
        expect_refusal(&idle, "no number: an idle subagent refused").await;
    }
    for task in tasks {
        finish(task).await;
    }
}

async fn expect_refusal(agent: &Agent, what: &'static str) {
    let network = &agent.profile.simulation.network;
    let result = if network.chance(0.5) { agent.note(None).await } else { agent.hand_off(None).await };
    // A subagent with no claim hears what its session hears, which includes the loss of a sibling's claim.
    let hears_of_loss = agent.is_subagent() && result["code"] == "claim_lost";
    assert!(result["code"] == "no_claim" || hears_of_loss, "{} has no claim and gave no number: {result}", agent.id);
    network.count(what);
}

async fn work(agent: &Agent, issue: u32) {
    let network = &agent.profile.simulation.network;
    let may_go_on = if agent.is_unattended() { run(agent, issue).await } else { chat(agent, issue).await };
    if network.chance(0.15) && agent.holds(issue).await {
        let id = format!("bystander-of-{}", agent.id);
        expect_refusal(&Agent::new(&agent.profile, &Rc::default(), id.clone(), id), "no number: a bystander refused")
            .await;
    }
    if may_go_on && network.chance(0.85) {
        let number = network.chance(0.4).then_some(issue);
        count_if_unnumbered(agent, number, &agent.hand_off(number).await);
    }
}

async fn note(agent: &Agent, issue: u32) {
    let network = &agent.profile.simulation.network;
    if network.chance(0.15) {
        let mut helper = agent.delegate("helper").await;
        helper.kin.clone_from(&agent.kin);
        if helper.note(None).await["ok"] == true {
            network.count("no number: a helper's");
        }
        return;
    }
    let number = network.chance(0.4).then_some(issue);
    count_if_unnumbered(agent, number, &agent.note(number).await);
}

fn count_if_unnumbered(agent: &Agent, number: Option<u32>, result: &Value) {
    if number.is_none() && result["ok"] == true {
        agent.profile.simulation.network.count(match (agent.is_subagent(), agent.is_unattended()) {
            (true, _) => "no number: a subagent's",
            (false, true) => "no number: a cron run's",
            (false, false) => "no number: a chat's",
        });
    }
}

/// A few turns, with pauses in which a lease can run out. Nothing stops a chat, so it gives true.
async fn chat(agent: &Agent, issue: u32) -> bool {
    let network = &agent.profile.simulation.network;
    for _ in 0..network.below(5) {
        network.pause_up_to(network.one_of(&[5, 100, 100, 900])).await;
        if agent.holds(issue).await {
            agent.spend(issue).await;
        }
        match network.below(3) {
            0 => note(agent, issue).await,
            _ => _ = agent.hook("post_llm_call", json!({})).await,
        }
    }
    true
}

/// One long turn of model calls, which are all billed to the issue, whatever becomes of the claim. False if it was
/// stopped.
async fn run(agent: &Agent, issue: u32) -> bool {
    let simulation = &agent.profile.simulation;
    let (network, truth) = (&simulation.network, &simulation.truth);
    let spend = async || {
        let was_held = agent.holds(issue).await;
        let tokens = agent.spend(issue).await;
        if !was_held {
            *truth.borrow_mut().spent_after_claim.entry((agent.profile.index, issue)).or_default() += tokens;
            network.count("model calls billed after a stop");
        }
    };
    truth.borrow_mut().runs.insert(agent.id.clone(), Run::on(issue));
    let (planned_steps, mut is_blocked) = (network.below(7), false);
    // A note would find the stop too. A silent run has only its hooks.
    let is_silent = network.chance(0.6);
    for step in 0..MOST_STEPS {
        if is_blocked || step >= planned_steps && !truth.borrow().runs[&agent.id].was_told_to_stop() {
            break;
        }
        network.pause_up_to(30).await;
        spend().await;
        is_blocked = agent.is_blocked().await;
        truth.borrow().runs[&agent.id].check(&agent.profile, is_blocked);
        if is_blocked {
            // The model reads the refusal, and says its last words.
            spend().await;
        } else if !is_silent && network.chance(0.3) {
            note(agent, issue).await;
        }
    }
    truth.borrow_mut().runs.remove(&agent.id);
    !agent.is_blocked().await
}
