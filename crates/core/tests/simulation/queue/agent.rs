//! The calls of one chat, cron run or subagent. Each call notes what the product must later show for it.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;

use hermes_issues_core::api::Stores;
use serde_json::{Value, json};

use super::checks::check_is_sole_holder;
use super::{Profile, people};

pub struct Agent {
    pub profile: Rc<Profile>,
    stores: Rc<Stores>,
    /// A subagent's id starts with its session's.
    pub id: String,
    session: String,
    /// An agent whose id starts like this makes claims that this one may mean with no number.
    pub kin: String,
    serial: Cell<u32>,
}

impl Agent {
    pub fn new(profile: &Rc<Profile>, stores: &Rc<Stores>, id: String, kin: String) -> Self {
        let (profile, stores) = (Rc::clone(profile), Rc::clone(stores));
        Self { profile, stores, session: id.clone(), id, kin, serial: Cell::new(0) }
    }

    pub fn is_unattended(&self) -> bool {
        self.session.starts_with("cron_")
    }

    pub fn is_subagent(&self) -> bool {
        self.id != self.session
    }

    /// Starts a subagent, which takes a model call.
    pub async fn delegate(&self, name: &str) -> Self {
        let id = format!("{}-{name}", self.unique());
        self.hook("post_api_request", json!({"api_request_id": self.unique()})).await;
        self.hook("subagent_start", json!({"parent_session_id": self.id, "child_session_id": id})).await;
        Self { session: self.session.clone(), ..Self::new(&self.profile, &self.stores, id.clone(), id) }
    }

    fn unique(&self) -> String {
        format!("{}.{}", self.id, self.serial.replace(self.serial.get() + 1))
    }

    pub async fn hook(&self, name: &str, mut args: Value) -> Value {
        args["session_id"] = self.id.as_str().into();
        self.profile.call(&self.stores, json!({"call": "hook", "name": name, "args": args})).await
    }

    async fn tool(&self, name: &str, args: Value) -> Value {
        self.profile
            .call(&self.stores, json!({"call": "tool", "name": name, "args": args, "session_id": self.id}))
            .await
    }

    /// Whether Hermes would refuse its next tool call.
    pub async fn is_blocked(&self) -> bool {
        self.hook("pre_tool_call", json!({})).await["action"] == "block"
    }

    pub async fn claim(&self) -> Option<u32> {
        let simulation = &self.profile.simulation;
        let issue = self.tool("issue_claim", json!({})).await["issue_number"].as_u64()? as u32;
        check_is_sole_holder(&self.profile, issue);
        simulation.truth.borrow_mut().owners.insert((self.profile.index, issue), self.id.clone());
        if simulation.goes_bad.is_some_and(|bad| bad.number == issue) {
            simulation.network.bad_issue.set(simulation.goes_bad);
        }
        if simulation.network.chance(simulation.meddling * if self.is_unattended() { 1.5 } else { 1.0 }) {
            simulation.start(people::stop_the_worker(Rc::clone(simulation), issue));
        }
        Some(issue)
    }

    /// The claims that the profile says it holds.
    pub async fn claims_of_profile(&self) -> Vec<Value> {
        let claims = self.profile.json(&self.stores, "claimed").await;
        claims["claims"].as_array().unwrap().iter().filter(|claim| claim["stage"] == "held").cloned().collect()
    }

    pub async fn holds(&self, issue: u32) -> bool {
        let is_it = |claim: &Value| claim["issue_number"] == issue && claim["session"] == self.session;
        self.claims_of_profile().await.iter().any(is_it) && self.own_issues().contains(&issue)
    }

    fn own_issues(&self) -> BTreeSet<u32> {
        let truth = self.profile.simulation.truth.borrow();
        let own = truth
            .owners
            .iter()
            .filter(|((profile, _), owner)| *profile == self.profile.index && owner.starts_with(&self.kin));
        own.map(|((_, issue), _)| *issue).collect()
    }

    /// One model call that must be billed to `issue`, and is reported twice now and then. Gives its tokens.
    pub async fn spend(&self, issue: u32) -> i64 {
        let simulation = &self.profile.simulation;
        let tokens = 1 + simulation.network.below(1000) as i64;
        *simulation.truth.borrow_mut().spent.entry((self.profile.index, issue)).or_default() += tokens;
        let args = json!({"api_request_id": self.unique(), "usage": {"prompt_tokens": tokens}});
        for _ in 0..simulation.network.one_of(&[1, 1, 2]) {
            self.hook("post_api_request", args.clone()).await;
        }
        tokens
    }

    pub async fn note(&self, number: Option<u32>) -> Value {
        self.write("issue_comment_progress", "note", json!({}), number).await
    }

    pub async fn hand_off(&self, number: Option<u32>) -> Value {
        let action = self.profile.simulation.network.one_of(&["close", "release", "release", "block"]);
        self.write("issue_handoff", "summary", json!({"action": action}), number).await
    }

    /// Puts a text that is like no other under `key`, so that the checks can find its comment.
    async fn write(&self, tool: &str, key: &str, mut args: Value, number: Option<u32>) -> Value {
        let simulation = &self.profile.simulation;
        let network = &simulation.network;
        let text = format!("<{}.{}>", self.profile.index, self.unique());
        args[key] = text.as_str().into();
        let issues = number.map_or_else(|| self.own_issues(), |number| [number].into());
        match number {
            Some(number) => args["issue_number"] = number.into(),
            None => _ = simulation.truth.borrow_mut().may_mean.insert(text.clone(), issues.clone()),
        }
        let mut result = self.tool(tool, args.clone()).await;
        if result["ok"] != true && network.chance(0.5) {
            result = self.tool(tool, args).await;
        }

        let mut truth = simulation.truth.borrow_mut();
        // A `close` of an issue that this profile has closed already is answered with that earlier handoff.
        let is_earlier_close = result["state"] == "closed" && result["deduped"] == true;
        truth.written.insert(text.clone(), result["ok"] == true && !is_earlier_close);
        if result["queued"] == true {
            network.count("queued writes");
            if issues.iter().all(|&issue| simulation.is_bad(issue)) {
                network.count("bad issue: writes stuck");
            }
            truth.queued.push((self.profile.index, issues, text));
        }
        if result["code"] == "claim_lost" {
            network.count("claims lost");
        }
        result
    }
}
