//! An agent that the user installs: its names, and how it logs in.

use crate::error::{Code, Error};

pub struct Product {
    pub name: &'static str,
    pub program: &'static str,
    /// The name of its package on npm.
    pub package: &'static str,
    /// The hosts of its maker, which a list in `sandbox_network` need not name.
    pub hosts: &'static [&'static str],
    pub login: LoginCommand,
}

/// How to have an agent log in to a folder of our choice.
pub struct LoginCommand {
    pub arguments: &'static [&'static str],
    /// The variables that are set to that folder.
    pub folder_variables: &'static [&'static str],
    /// The file with the login, relative to that folder.
    pub file: &'static str,
    /// What to do in place of a login, as a sentence.
    pub alternative: &'static str,
}

impl Product {
    pub fn install_command(&self) -> String {
        format!("npm install -g {}@latest", self.package)
    }

    pub fn not_installed(&self) -> Error {
        let problem = format!("{} is not installed: there is no `{}` on the PATH", self.name, self.program);
        Error::new(Code::HostError, problem).hint(format!("Run `{}`.", self.install_command()))
    }

    pub fn how_to_log_in(&self) -> String {
        format!("Run `hermes issues login {}`. {}", self.program, self.login.alternative)
    }
}

impl LoginCommand {
    pub fn file_name(&self) -> &'static str {
        self.file.rsplit('/').next().unwrap_or(self.file)
    }
}
