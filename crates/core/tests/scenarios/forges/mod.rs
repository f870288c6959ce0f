//! Scenarios that run on every forge, and those about Gitea's own ways. Gitea is a real server.

mod bills;
mod board;
mod gitea_labels;
mod gitea_paging;
mod gitea_people;
mod gitea_setup;
mod gitea_ways;
mod proxy;
mod queue;
mod sharing;
mod stand_in;
mod trust;

use std::sync::Arc;

use self::proxy::{Proxy, Trouble};
use crate::harness::*;

/// A site, and the way to it from the profiles that work there.
struct Team<S: ?Sized = dyn Site> {
    site: Arc<S>,
    proxy: Arc<Proxy>,
}

impl Team {
    fn on(site: Arc<dyn Site>) -> Self {
        Self { proxy: Arc::new(Proxy::to(Arc::clone(&site))), site }
    }
}

impl Team<GiteaSite> {
    fn on_gitea(site: GiteaSite) -> Self {
        let site = Arc::new(site);
        Self { proxy: Arc::new(Proxy::to(site.clone())), site }
    }
}

impl<S: ?Sized> std::ops::Deref for Team<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.site
    }
}

impl<S: Site + ?Sized> Team<S> {
    fn profile(&self) -> Profile {
        self.profile_of(BOT, json!({}))
    }

    /// Its queue has the label `agent`.
    fn labelled_profile(&self) -> Profile {
        self.profile_of(BOT, json!({"queue_label": "agent"}))
    }

    fn profile_of(&self, login: &str, settings: Value) -> Profile {
        let profile = Profile::new(self.proxy.clone(), self.token_of(login));
        profile.state().settings = self.settings();
        settings.as_object().unwrap().iter().for_each(|(key, value)| profile.set(key, value.clone()));
        profile
    }

    /// All of the plugin's comments on an issue. A text that ends in `…` gives only the start.
    #[track_caller]
    fn expect(&self, number: u32, texts: &[&str]) {
        let comments = self.see(number).comments;
        let mut posted = Vec::new();
        for (text, _) in comments.iter().filter_map(|body| body.rsplit_once("\n\n<!-- hermes-issue-orchestrator:")) {
            let expected = texts.get(posted.len()).copied().unwrap_or_default();
            let is_as_expected = expected.strip_suffix('…').is_some_and(|start| text.starts_with(start));
            posted.push(if is_as_expected { expected } else { text });
        }
        assert_eq!(posted, texts, "the comments on #{number}");
    }

    /// A claim comment as a worker posts it, for somebody else to copy.
    fn a_real_claim(&self) -> String {
        let number = self.open("To copy from", &[]);
        self.profile().agent().claim(number).ok();
        self.close(number);
        self.see(number).comments.remove(0)
    }
}

/// Each issue's state in `hermes issues list`, in pick order.
fn states(profile: &Profile) -> Vec<String> {
    let listed = profile.run_json(&["list"]);
    let issues = listed["queues"][0]["issues"].as_array().unwrap_or_else(|| panic!("{listed}"));
    issues.iter().map(|issue| format!("{} {}", issue["number"], issue["state"].as_str().unwrap())).collect()
}

#[track_caller]
fn assert_nothing_to_claim(profile: &Profile, because: &str) {
    assert_has(profile.session("idle").claim_with(json!({})).fails("queue_empty"), &[because]);
}
