//! What a confined Hermes gets of the user's profile. `hermes_issues/lender.py` reads that, outside the sandbox.
//!
//! A refresh token works once, so it never goes in. The agent is lent an access token, and asks for another when that
//! is refused. Hermes's own code then refreshes the real login, one agent's request at a time.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::JoinHandle;
use std::time::Duration;

use rules::runner::environment::{Variables, Viewer, is_switch_of_hermes};
use rules::sandbox::agent_files::{hermes_config, model_addresses_in, without_refresh_tokens};
use rules::sandbox::network::Address;
use rules::settings::AgentKind;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Order;
use crate::workshop::local::invocation::{Invocation, Login};
use crate::workshop::local::user::LocalUser;
use crate::workshop::local::{entries, in_background, last_error_line};

const LONGEST_WAIT: Duration = Duration::from_secs(180);
/// The most renewals in one run. There is a limit because the request comes from inside the sandbox.
const MOST_RENEWALS: u32 = 50;
/// The profile's files that are copied, with the caches that spare each run a download.
const COPIED: [&str; 3] = ["SOUL.md", "context_length_cache.yaml", "models_dev_cache.json"];
const LINKED: [&str; 2] = ["skills", "plugins/model-providers"];

/// What `lender.py` prints.
#[derive(Deserialize)]
struct Profile {
    home: PathBuf,
    /// The profile's name, if `agent_args` name one.
    name: Option<String>,
    config: Map<String, Value>,
    /// The profile's variables, with those of its `.env`.
    variables: Variables,
    names_in_env_file: Vec<String>,
    /// The variables in which its providers look for their keys.
    key_names: Vec<String>,
    /// The names of the providers that it may use.
    providers: Vec<String>,
    addresses: Vec<String>,
    skill_folders: Vec<PathBuf>,
    /// An access token or an error, for each provider that signs in.
    logins: Map<String, Value>,
    /// The part of `auth.json` that belongs to the providers that sign in.
    store: Value,
}

/// Renews one agent's logins.
pub struct Lender {
    source: ProfileSource,
    renewals: u32,
    renewing: Option<JoinHandle<()>>,
}

/// What is needed to run `lender.py` for one agent.
#[derive(Clone)]
struct ProfileSource {
    user: LocalUser,
    agent_args: String,
    /// The forge's token, which Hermes could take for a provider's.
    token: Option<SecretString>,
    /// The file with the lent logins. The agent can read it, and not write it.
    file: PathBuf,
}

impl Lender {
    /// Gives the invocation a home of its own, made from the user's profile. The error is a reason for people.
    pub async fn set_up(invocation: &mut Invocation, order: &Order<'_>) -> Result<Self, String> {
        order.folders.create().map_err(|error| error.message)?;
        let file = order.folders.lent.join("logins.json");
        let source = ProfileSource {
            user: order.user.clone(),
            agent_args: order.choice.args.clone(),
            token: order.token.cloned(),
            file,
        };
        let lending = source.clone();
        let profile = tokio::time::timeout(LONGEST_WAIT, in_background(move || lending.lend(&[]))).await;
        profile.map_err(|_| "it took too long to read its login")??.add_to(invocation, order);
        invocation.set("HERMES_ISSUES_LOGINS", &source.file);
        invocation.login = Some(Login::Lent(order.folders.lent.clone()));
        Ok(Self { source, renewals: 0, renewing: None })
    }

    /// Starts to refresh the login for a provider in the background. The agent waits for its file to be replaced.
    pub fn renew(&mut self, provider: String) {
        if self.renewals < MOST_RENEWALS && self.renewing.as_ref().is_none_or(JoinHandle::is_finished) {
            self.renewals += 1;
            let source = self.source.clone();
            self.renewing = Some(std::thread::spawn(move || _ = source.lend(&[provider])));
        }
    }
}

impl ProfileSource {
    /// Runs `lender.py`, writes the access tokens to the agent's file, and returns the profile. `refused` are the
    /// providers whose lent tokens no longer work.
    fn lend(&self, refused: &[String]) -> Result<Profile, String> {
        let hermes = &self.user.hermes;
        let request = json!({
            "agent_args": self.agent_args, "lock": self.user.runner.join("refreshing.lock"), "lent": self.file, "refused": refused,
        });
        let mut lender = Command::new(&hermes.python);
        lender.args(["-P", "-c", &hermes.lender, &request.to_string()]).env("HERMES_HOME", &hermes.home);
        // No signal of ours or the terminal's may stop it between spending a refresh token and saving the next.
        lender.current_dir(&self.user.runner).stdin(Stdio::null()).process_group(0);
        let output = lender.output().map_err(|cause| cause.to_string())?;
        let profile: Profile = serde_json::from_slice(&output.stdout)
            .map_err(|_| last_error_line(&output).unwrap_or_else(|| "its profile cannot be read".into()))?;
        let lent = without_refresh_tokens(&json!({"logins": profile.logins, "store": profile.store})).to_string();
        let lent = self.token.iter().fold(lent, |lent, token| lent.replace(token.expose_secret(), ""));
        let draft = self.file.with_extension("draft");
        fs::write(&draft, lent).and_then(|()| fs::rename(&draft, &self.file)).map_err(|it| it.to_string())?;
        Ok(profile)
    }
}

impl Profile {
    /// Gives the invocation this profile's settings, memories, skills and variables, in its private home.
    fn add_to(self, invocation: &mut Invocation, order: &Order<'_>) {
        // Hermes looks for a named profile below its usual home.
        let home = self.name.as_ref().map_or(".hermes".into(), |name| Path::new(".hermes/profiles").join(name));
        invocation.set("HERMES_HOME", order.folders.home.join(&home));
        invocation.set("HERMES_DISABLE_LAZY_INSTALLS", "1");
        let config = hermes_config(&self.config, &order.choice.args).to_string();
        invocation.addresses.extend(model_addresses_in(&config));
        invocation.addresses.extend(self.addresses.iter().filter_map(|url| Address::of_url(url)));
        invocation.add_file(home.join("config.yaml"), config);
        let memories = entries(&self.home.join("memories"));
        for file in COPIED.iter().map(|name| self.home.join(name)).chain(memories) {
            if let (Ok(contents), Ok(path)) = (fs::read(&file), file.strip_prefix(&self.home)) {
                invocation.add_file(home.join(path), contents);
            }
        }
        for name in LINKED {
            invocation.add_users_link(home.join(name), self.home.join(name));
        }
        invocation.reads.extend(self.skill_folders);

        let listed = [&order.settings.agent_env[..], &self.key_names].concat();
        let visible = Viewer { agent: Some(AgentKind::Hermes), listed: &listed }.view_of(&self.variables);
        for (name, value) in &self.variables {
            let is_switch = is_switch_of_hermes(name) && self.names_in_env_file.contains(name);
            if name != "PATH" && name != "HERMES_HOME" && (is_switch || visible.contains_key(name)) {
                invocation.set(name, visible.get(name).unwrap_or(value));
            }
        }
        order.add_clouds(invocation, &self.providers.join(" "), &self.variables);
    }
}
