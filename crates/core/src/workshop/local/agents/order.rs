//! What an agent is started for, and what all adapters do alike in making their invocations.

use std::fs;
use std::path::{Path, PathBuf};

use rules::runner::environment::{Cloud, Variables};
use rules::sandbox::agent_files::model_addresses_in;
use rules::sandbox::network::Address;
use rules::settings::{AgentChoice, Runner};
use secrecy::SecretString;

use super::Product;
use crate::workshop::local::invocation::{Invocation, Login};
use crate::workshop::local::sandbox::{Role, RoleFolders};
use crate::workshop::local::user::LocalUser;

/// All that an adapter needs to prepare one run of an agent.
pub struct Order<'a> {
    pub choice: &'a AgentChoice,
    pub settings: &'a Runner,
    pub has_budget: bool,
    /// The paths of the images to show to its model.
    pub images: Vec<String>,
    pub folders: &'a RoleFolders,
    /// Whether our sandbox confines the agent. Its own is then switched off, and it cannot read the user's home.
    pub is_confined: bool,
    /// The folder with the login that was made for the runner.
    pub login: Option<PathBuf>,
    /// The variables that the agent may see.
    pub variables: Variables,
    pub user: &'a LocalUser,
    /// The forge's token, which must be kept from the agent.
    pub token: Option<&'a SecretString>,
}

impl Order<'_> {
    pub fn is_review(&self) -> bool {
        self.folders.role == Role::Reviewer
    }

    /// Whether the agent's settings are copies in its private home.
    pub fn has_private_settings(&self) -> bool {
        self.is_confined || self.login.is_some()
    }

    /// Returns an invocation of the product's program, with its hosts and login and no arguments yet.
    pub fn invocation_of(&self, product: &Product) -> Invocation {
        let mut invocation = Invocation::new(product.program, self.variables.clone());
        invocation
            .addresses
            .extend(product.hosts.iter().filter_map(|host| Address::of_url(&format!("https://{host}"))));
        invocation.login = self.login.clone().map(Login::Own);
        invocation
    }

    pub fn model_argument(&self) -> Option<String> {
        (!self.choice.model.is_empty()).then(|| format!("--model={}", self.choice.model))
    }

    /// `--FLAG=PATH` for each image.
    pub fn image_arguments(&self, flag: &str) -> impl Iterator<Item = String> {
        self.images.iter().map(move |path| format!("--{flag}={path}"))
    }

    /// Appends `agent_args`, which go after all other arguments. `preparation` is shell code to run first, which ends
    /// in `;` or is empty.
    pub fn add_users_arguments(&self, invocation: &mut Invocation, preparation: &str) {
        invocation.run_through(&format!("{preparation} exec \"$@\" {}", self.choice.args));
    }

    /// Returns where the user keeps something: where `variable` says, or else at `usual` in their home.
    pub fn users_folder(&self, variable: &str, usual: &str) -> PathBuf {
        self.variables.get(variable).map_or_else(|| self.user.home.join(usual), Into::into)
    }

    /// Copies a file of settings into the private home, as `change` rewrites it. Returns that text, which is empty if
    /// the user has no such file.
    pub fn copy_settings(
        &self,
        invocation: &mut Invocation,
        (from, to): (&Path, &Path),
        change: impl FnOnce(&str) -> String,
    ) -> String {
        let Ok(users) = fs::read_to_string(from) else { return String::new() };
        let text = change(&users);
        invocation.addresses.extend(model_addresses_in(&text));
        invocation.add_file(to, text.clone());
        text
    }

    /// Adds the login of each cloud that `choice` names, from the variables in `all`.
    pub fn add_clouds(&self, invocation: &mut Invocation, choice: &str, all: &Variables) {
        for cloud in Cloud::named_in(choice) {
            for (name, value) in all.iter().filter(|(name, _)| cloud.has_variable(name)) {
                invocation.set(name, value);
                invocation.reads.push(value.into());
            }
            invocation.add_users_link(cloud.login_files(), self.user.home.join(cloud.login_files()));
        }
    }
}
