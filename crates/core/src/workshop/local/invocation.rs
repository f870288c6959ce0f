//! What is to be run, as plain data. An agent's adapter makes one, and the sandbox turns it into a process.

use std::path::{Path, PathBuf};

use rules::runner::environment::Variables;
use rules::sandbox::network::Address;

/// A category, a skill, and a file in that.
const LEVELS_OF_SKILLS: u8 = 3;

#[derive(Clone, Default)]
pub struct Invocation {
    pub program: String,
    pub arguments: Vec<String>,
    /// All of them: it inherits none.
    pub variables: Variables,
    /// The shell line from the settings that it runs, if any. The scripts that this names can be read.
    pub users_line: String,
    /// The user's files and folders that it reads, if they exist.
    pub reads: Vec<PathBuf>,
    /// The programs that it runs and that are not on its `PATH`.
    pub programs: Vec<PathBuf>,
    /// What its private home starts with.
    pub home_files: Vec<HomeFile>,
    pub login: Option<Login>,
    /// Those of its model.
    pub addresses: Vec<Address>,
}

/// The paths are relative to the private home.
#[derive(Clone)]
pub enum HomeFile {
    Text {
        path: PathBuf,
        contents: Vec<u8>,
    },
    /// To a file or folder of the user's, which can then be read, or to a login.
    Link {
        path: PathBuf,
        target: PathBuf,
    },
}

/// A folder of the runner's that holds only a login.
#[derive(Clone)]
pub enum Login {
    /// The agent refreshes it there.
    Own(PathBuf),
    /// The runner refreshes it, and the agent only reads it.
    Lent(PathBuf),
}

impl Invocation {
    pub fn new(program: &str, variables: Variables) -> Self {
        Self { program: program.into(), variables, ..Self::default() }
    }

    /// `script` is made from `users_line`.
    pub fn of_shell(script: &str, users_line: &str, variables: Variables) -> Self {
        let mut invocation = Self { users_line: users_line.into(), ..Self::new("sh", variables) };
        invocation.add_arguments(["-c", script]);
        invocation
    }

    pub fn add_arguments(&mut self, arguments: impl IntoIterator<Item = impl Into<String>>) {
        self.arguments.extend(arguments.into_iter().map(Into::into));
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) {
        self.variables.insert(name.into(), value.as_ref().to_string_lossy().into());
    }

    pub fn add_file(&mut self, path: impl Into<PathBuf>, contents: impl Into<Vec<u8>>) {
        self.home_files.push(HomeFile::Text { path: path.into(), contents: contents.into() });
    }

    /// Nothing is added if the user has no such file or folder.
    pub fn add_users_link(&mut self, path: impl Into<PathBuf>, target: PathBuf) {
        if target.exists() {
            self.reads.extend(linked_texts(&target, LEVELS_OF_SKILLS));
            self.reads.push(target.clone());
            self.home_files.push(HomeFile::Link { path: path.into(), target });
        }
    }

    /// Has a shell run the program with `line`, in which `"$@"` stands for the program and its arguments.
    pub fn run_through(&mut self, line: &str) {
        let program = std::mem::replace(&mut self.program, "sh".into());
        self.arguments.splice(..0, ["-c".into(), line.into(), "sh".into(), program]);
    }
}

/// The skills and Markdown files that the user has linked into a folder from where they keep them.
fn linked_texts(folder: &Path, levels: u8) -> Vec<PathBuf> {
    let mut links = Vec::new();
    for entry in super::entries(folder) {
        if entry.is_symlink() {
            let is_markdown = entry.canonicalize().is_ok_and(|real| real.extension().is_some_and(|end| end == "md"));
            links.extend((is_markdown || entry.join("SKILL.md").exists()).then_some(entry));
        } else if levels > 1 {
            links.extend(linked_texts(&entry, levels - 1));
        }
    }
    links
}
