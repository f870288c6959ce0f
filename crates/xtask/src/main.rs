//! `cargo xtask …`: each task sets up what it needs, under the build folder, and then runs.

mod gitea;
mod release;
mod workspace;

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::workspace::{Workspace, become_or_run, run};

/// Where the sandbox keeps each request and its answer.
const RECORDINGS: &str = "recordings";

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Show the plugin at work in a real Hermes, with stand-ins for GitHub and the model
    Demo {
        #[arg(default_value = "all")]
        which: Demo,
        /// Leave a dashboard running instead, over a week of history and agents at work
        #[arg(long, conflicts_with = "which")]
        board: bool,
        /// With --board: save the README's picture and stop (needs Chromium)
        #[arg(long, requires = "board", value_name = "FILE")]
        picture: Option<PathBuf>,
    },
    /// Run every test: Rust, C, a real Gitea, and the shim in a real Hermes (HERMES_BIN names another)
    Test {
        /// Run only the tests in Hermes, with these arguments for pytest
        #[arg(last = true)]
        pytest: Vec<String>,
    },
    /// Test the runner with the real Claude Code, Codex and OpenCode, and the scripted model (needs npm)
    Agents,
    /// Run rustfmt, clippy, ruff, mypy, Biome and TypeScript's checker (needs npm)
    Lint,
    /// Hold every request and answer of the scenarios against GitHub's and Forgejo's published schemas (needs npm)
    Contract {
        /// Take what the last `cargo xtask test` recorded, and do not run the scenarios again
        #[arg(long)]
        recorded: bool,
    },
    /// Run the simulations for many seeds
    Simulate {
        #[arg(long, default_value_t = 10_000)]
        seeds: u64,
        /// Only the one whose name has this: queue, pipeline, runners, auto or budget
        #[arg(default_value = "")]
        which: String,
    },
    /// Have 4 runners drain a queue on Gitea, while they and their agents are killed and requests fail
    Soak {
        #[arg(long, default_value_t = 200)]
        issues: u32,
    },
    /// Take three real projects from an issue to a merge on Gitea (needs npm and git-lfs)
    Projects {
        /// Only these of click, minimist and semver
        names: Vec<String>,
    },
    /// Install the plugin and set it up for three real projects, with Enter for each proposal (needs npm and git-lfs)
    FirstDay {
        /// Only these of click, minimist and semver
        names: Vec<String>,
    },
    /// Replay real projects' releases under `review: auto`, as they were and spoiled (needs npm)
    Replay {
        /// Only these projects, or changes such as minimist-1.2.6
        names: Vec<String>,
    },
    /// Draw what agents and people do with git, and check what lands on the base
    Histories {
        #[arg(long, default_value_t = 500)]
        seeds: u64,
    },
    /// Rewrite the files that are generated from the code
    Generate,
    /// Have the last release write the tests' fixtures again
    Fixtures,
    /// Measure the plugin against its targets
    Bench {
        /// Only these of setup, hooks, footprint, quota, scaling, gitea, runner, builds, volume, fleet, accounts and
        /// board
        parts: Vec<String>,
    },
    /// Build a wheel that needs no compiler
    Wheel {
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
}

#[derive(Clone, ValueEnum)]
enum Demo {
    /// `runner`, `auto` and `both`
    All,
    /// Under `review: auto`, a proven fix merges alone, a cheat is held, and a merge is reverted
    Auto,
    /// Two agents take three issues to merges, one of them through a question and its reply
    Runner,
    /// One issue from claim to close, and one from Copilot to its merge
    Both,
    /// Only the first of those
    Queue,
    /// Two Copilot queues, through a stall and a failing check
    Pipeline,
}

fn main() -> Result<()> {
    let task = Task::parse();
    let workspace = Workspace::find()?;
    let cargo_test = |filter: &str| workspace.cargo(&format!("test --locked --workspace {filter}"));
    match task {
        Task::Demo { board: true, picture, .. } => {
            let picture = picture.map(std::path::absolute).transpose()?;
            become_or_run(workspace.with_hermes()?.args(["-m", "devtools.demo_board"]).args(picture))
        }
        Task::Demo { which, .. } => {
            let name = which.to_possible_value().expect("no variant is skipped");
            run(workspace.with_hermes()?.args(["-m", "devtools.demo", name.get_name()]))
        }
        Task::Test { pytest } => with_gitea(&workspace, |gitea| {
            let release = std::thread::scope(|scope| {
                // Beside the Rust tests, since many of those wait for Gitea or for a process.
                let release = scope.spawn(|| release::build(&workspace));
                if pytest.is_empty() {
                    test_rust(&workspace, &gitea)?;
                }
                release.join().expect("it does not panic")
            })?;
            let mut python = if pytest.is_empty() {
                // With the tests' features, so that no crate is compiled a second time.
                workspace.with_sandbox_from("build --locked --workspace --exclude xtask --bins --tests")?
            } else {
                workspace.with_hermes()?
            };
            python.envs(release).envs(gitea);
            // Without npm, the tests of the board and of OpenCode are skipped.
            python.envs(workspace.agents("opencode").map(|programs| ("AGENTS_BIN", programs)).ok());
            python.envs(workspace.node_modules().map(|modules| ("NODE_MODULES", modules)).ok());
            run(with_pytest(&mut python).arg("tests").args(pytest))
        }),
        Task::Agents => with_gitea(&workspace, |gitea| {
            let mut python = workspace.with_hermes()?;
            run(with_pytest(&mut python)
                .arg("tests/test_agents.py")
                .env("AGENTS_BIN", workspace.agents("")?)
                .envs(gitea))
        }),
        Task::Lint => {
            run(&mut workspace.cargo("fmt --all --check"))?;
            std::thread::scope(|scope| {
                // On first use, this installs the tools. Its errors show again further down.
                scope.spawn(|| workspace.python());
                run(&mut workspace.cargo("clippy --locked --workspace --all-targets -- -D warnings"))
            })?;
            for tool in ["ruff format --check .", "ruff check .", "mypy"] {
                run(workspace.python()?.arg("-m").args(tool.split(' ')))?;
            }
            lint_the_board(&workspace)
        }
        Task::Contract { recorded } => {
            if !recorded {
                with_gitea(&workspace, |gitea| test_rust(&workspace, &gitea))?;
            }
            run(workspace.python()?.args(["-m", "devtools.contract"]).arg(workspace.folder(RECORDINGS)))
        }
        Task::Simulate { seeds, which } => {
            let simulations = format!("--profile simulation --test simulation -- --nocapture {which}");
            run(cargo_test(&simulations).env("SEEDS", seeds.to_string()))
        }
        Task::Soak { issues } => with_gitea(&workspace, |gitea| {
            run(workspace.with_hermes()?.envs(gitea).args(["-m", "devtools.soak", &issues.to_string()]))
        }),
        Task::Projects { names } => {
            let gitea = gitea::require(&workspace)?;
            run(workspace.with_hermes()?.env("GITEA_BIN", gitea).args(["-m", "devtools.merge_projects"]).args(names))
        }
        Task::FirstDay { names } => {
            let gitea = gitea::require(&workspace)?;
            run(workspace.with_hermes()?.env("GITEA_BIN", gitea).args(["-m", "devtools.first_day"]).args(names))
        }
        Task::Replay { names } => run(workspace.with_hermes()?.args(["-m", "devtools.replay"]).args(names)),
        Task::Histories { seeds } => {
            let mut histories = cargo_test("--test runner histories -- --include-ignored --nocapture");
            run(histories.env("GITEA_BIN", gitea::require(&workspace)?).env("SEEDS", seeds.to_string()))
        }
        Task::Generate => run(cargo_test("--test boundary generated").env("UPDATE_GENERATED", "1")),
        Task::Fixtures => release::record_fixtures(&workspace),
        Task::Bench { parts } => with_gitea(&workspace, |gitea| {
            let release = release::build(&workspace)?;
            run(workspace.with_hermes()?.envs(gitea).envs(release).args(["-m", "devtools.bench"]).args(parts))
        }),
        Task::Wheel { out } => run(workspace.python()?.args(["-m", "devtools.wheel"]).arg(std::path::absolute(out)?)),
    }
}

fn test_rust(workspace: &Workspace, gitea: &[(&str, PathBuf)]) -> Result<()> {
    let mut tests = workspace.cargo("test --locked --workspace");
    if !gitea.is_empty() {
        // The only tests that are ignored are those that need Gitea.
        tests.args(["--", "--include-ignored"]).envs(gitea.to_vec());
    }
    tests.env("RUST_TEST_THREADS", (2 * std::thread::available_parallelism()?.get()).to_string());
    run(tests.env("SANDBOX_RECORD", workspace.empty_folder(RECORDINGS)?))
}

fn with_pytest(python: &mut Command) -> &mut Command {
    // The tests have `setup` build the library several times. Optimising it would take most of their time.
    python.env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0").env("CFLAGS", "-O0");
    python.args(["-m", "pytest", "-c", "tests/pytest.ini"])
}

fn lint_the_board(workspace: &Workspace) -> Result<()> {
    let modules = workspace.node_modules()?;
    let tool = |name: &str| {
        let mut command = workspace.command(&modules.join(".bin").join(name));
        command.current_dir(workspace.root.join("dashboard"));
        command
    };
    run(tool("biome").args(["ci", "--error-on-warnings"]))?;
    run(tool("tsc").arg("--typeRoots").arg(modules.join("@types")))
}

/// `work` is given the variable that names Gitea, or none.
fn with_gitea(workspace: &Workspace, work: impl FnOnce(Vec<(&str, PathBuf)>) -> Result<()>) -> Result<()> {
    match gitea::find_or_install(workspace)? {
        Some(program) => work(vec![("GITEA_BIN", program)]),
        None => work(Vec::new()).inspect(|()| gitea::say_skipped()),
    }
}
