//! What is to be run, as plain data. An agent's adapter makes one, and the sandbox turns it into a process.

use std::path::{Path, PathBuf};

use rules::runner::environment::Variables;
use rules::sandbox::network::Address;

/// How deep to search a folder of skills for links: a category, a skill, and a file in that.
const LEVELS_OF_SKILLS: u8 = 3;

#[derive(Clone, Default)]
pub struct Invocation {
    pub program: String,
    pub arguments: Vec<String>,
    /// What an agent needs at the end of its prompt.
    pub prompt_ending: String,
    /// The process's whole environment. It inherits nothing.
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
    /// The network addresses of its model.
    pub addresses: Vec<Address>,
}

/// A file to create in a private home, to which `path` is relative.
#[derive(Clone)]
pub enum HomeFile {
    Text {
        path: PathBuf,
        contents: Vec<u8>,
    },
    /// A link to a login, or to a file or folder of the user's, which can then be read.
    Link {
        path: PathBuf,
        target: PathBuf,
    },
}

/// A folder of the runner's that holds only a login.
#[derive(Clone)]
pub enum Login {
    /// A login that the agent refreshes in that folder.
    Own(PathBuf),
    /// A login that the runner refreshes, and the agent only reads.
    Lent(PathBuf),
}

impl Invocation {
    pub fn new(program: &str, variables: Variables) -> Self {
        Self { program: program.into(), variables, ..Self::default() }
    }

    /// Returns the invocation that runs `script` with `sh`. `users_line` is the setting that the script was made from.
    pub fn of_shell(script: &str, users_line: &str, variables: Variables) -> Self {
        let mut invocation = Self { users_line: users_line.into(), ..Self::new("sh", variables) };
        invocation.add_arguments(["-c", script]);
        invocation
    }

    pub fn add_arguments(&mut self, arguments: impl IntoIterator<Item = impl Into<String>>) {
        self.arguments.extend(arguments.into_iter().map(Into::into));
    }

    /// Sets an environment variable.
    pub fn set(&mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) {
        self.variables.insert(name.into(), value.as_ref().to_string_lossy().into());
    }

    /// Adds a file to the private home.
    pub fn add_file(&mut self, path: impl Into<PathBuf>, contents: impl Into<Vec<u8>>) {
        self.home_files.push(HomeFile::Text { path: path.into(), contents: contents.into() });
    }

    /// Links a file or folder of the user's into the private home and makes it readable, if it exists.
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

/// Returns the skills and Markdown files that the user has linked into a folder from where they keep them.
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
