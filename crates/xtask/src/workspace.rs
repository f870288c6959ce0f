//! The checkout, its build folder, and the Python environment in that.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

const REQUIREMENTS: &str = "tests/requirements.txt";
const AGENT_PACKAGES: &str = "tests/agent-packages.txt";
const NODE_PACKAGES: &str = "tests/node-packages.txt";

pub struct Workspace {
    pub root: PathBuf,
    target: PathBuf,
}

impl Workspace {
    pub fn find() -> Result<Self> {
        // Read when run, not when compiled: a build folder may serve several checkouts.
        let manifest = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").context("run this as `cargo xtask`")?);
        let root = manifest.ancestors().nth(2).context("xtask lies in crates/")?.to_owned();
        let target = env::var_os("CARGO_TARGET_DIR").map_or_else(|| Ok(root.join("target")), std::path::absolute)?;
        Ok(Self { root, target })
    }

    pub fn cargo(&self, arguments: &str) -> Command {
        let mut command = self.command(Path::new("cargo"));
        command.args(arguments.split_whitespace());
        command
    }

    /// The environment's Python. It is made on first use, and again when the requirements change.
    pub fn python(&self) -> Result<Command> {
        let venv = self.target.join("venv");
        let python = venv.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" });
        let (wanted, stamp) = (fs::read_to_string(self.root.join(REQUIREMENTS))?, venv.join("installed.txt"));
        if fs::read_to_string(&stamp).ok().as_ref() != Some(&wanted) || !python.exists() {
            eprintln!("Installing Hermes and the test tools into {}", venv.display());
            let system = env::var_os("PYTHON").unwrap_or(if cfg!(windows) { "python" } else { "python3" }.into());
            run(Command::new(system).args(["-m", "venv", "--clear"]).arg(&venv))?;
            run(self.command(&python).args([
                "-m",
                "pip",
                "install",
                "--quiet",
                "--disable-pip-version-check",
                "-r",
                REQUIREMENTS,
            ]))
            .context("Hermes needs Python 3.11 to 3.13; PYTHON names another interpreter")?;
            fs::write(stamp, wanted)?;
        }
        let mut command = self.command(&python);
        command.env("PYTHONPATH", self.root.join("tests"));
        Ok(command)
    }

    /// The `node_modules` with the board's linter, type checker and axe.
    pub fn node_modules(&self) -> Result<PathBuf> {
        self.npm_install("node", fs::read_to_string(self.root.join(NODE_PACKAGES))?)
    }

    /// The folder with the programs of those agents whose package has `name` in it. Each takes some hundred MB.
    pub fn agents(&self, name: &str) -> Result<PathBuf> {
        let listed = fs::read_to_string(self.root.join(AGENT_PACKAGES))?;
        let wanted: Vec<_> = listed.lines().filter(|package| package.contains(name)).collect();
        Ok(self.npm_install(&format!("agents{name}"), wanted.join("\n"))?.join(".bin"))
    }

    /// On first use, and again when the packages change.
    fn npm_install(&self, name: &str, wanted: String) -> Result<PathBuf> {
        let folder = self.target.join(name);
        let stamp = folder.join("installed.txt");
        if fs::read_to_string(&stamp).ok().as_ref() != Some(&wanted) {
            fs::create_dir_all(&folder)?;
            let install = ["install", "--silent", "--no-audit", "--no-fund", "--prefix"];
            run(Command::new("npm").args(install).arg(&folder).args(wanted.lines()))?;
            fs::write(stamp, wanted)?;
        }
        Ok(folder.join("node_modules"))
    }

    /// [`Self::python`], with the sandbox built for it to start.
    pub fn with_hermes(&self) -> Result<Command> {
        self.with_sandbox_from("build --locked --package hermes-issues-sandbox")
    }

    /// `build` has the arguments for cargo.
    pub fn with_sandbox_from(&self, build: &str) -> Result<Command> {
        let mut python = self.python()?;
        run(&mut self.cargo(build))?;
        python.env("SANDBOX_BIN", self.target.join(format!("debug/hermes-issues-sandbox{EXE_SUFFIX}")));
        Ok(python)
    }

    pub fn folder(&self, name: &str) -> PathBuf {
        self.target.join(name)
    }

    pub fn empty_folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.folder(name);
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        // What `cargo run` tells this program would make the next cargo rebuild every script that watches it.
        for (name, _) in env::vars_os().filter(|(name, _)| {
            ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|own| name.to_string_lossy().starts_with(own))
        }) {
            command.env_remove(name);
        }
        command.current_dir(&self.root).env("CARGO_TARGET_DIR", &self.target);
        command
    }
}

pub fn run(command: &mut Command) -> Result<()> {
    let words: Vec<_> = [command.get_program()]
        .into_iter()
        .chain(command.get_args())
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    let status = command.status().with_context(|| format!("cannot run {}", words[0]))?;
    ensure!(status.success(), "`{}` failed", words.join(" "));
    Ok(())
}

/// For a command that Ctrl-C ends. This process would die of it at once, and give the prompt back too early.
pub fn become_or_run(command: &mut Command) -> Result<()> {
    #[cfg(unix)]
    return Err(std::os::unix::process::CommandExt::exec(command).into());
    #[cfg(not(unix))]
    run(command)
}
