"""The part of `cargo xtask bench` with real builds. An agent adds a function and its test, once for each issue."""

from __future__ import annotations

import itertools
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import projects
from .bench_runner import SETTINGS, NewProfile, Row, peak_megabytes_of_runner, timed_lines
from .hermes import Hermes, git
from .projects import Project

MECHANISMS = ("bubblewrap", "landlock")
EVIDENCE = ("evidence: the base's tests", "evidence: its tests without it")
RUNS_OF_BASE = ("testing the build cache", "evidence: the base alone")


@dataclass(frozen=True)
class Case:
    """A project, and two shell lines that make the change for the issue `$n`."""

    project: Project
    add_code: str
    add_test: str
    mechanisms: tuple[str, ...] = MECHANISMS
    # A shell line that makes the published package work as a repository.
    unpublish: str = ""


# Profiles lie in our own cargo workspace.
OWN_WORKSPACE = "echo '[workspace]' >>Cargo.toml"
RUST_FUNCTION = "#[doc(hidden)] pub fn issue_$n() -> u32 { $n }"
# The first two have tests of about a second, which is the hardest case for the runner. The others' take several.
CASES = (
    Case(
        Project(
            name="tower-cookies",
            language="Rust",
            download=projects.from_cargo,
            old_version="0.11.0",
            new_version="0.11.0",
            # So that an agent starts with all that the tests depend on, which is axum and tokio.
            setup_command="cargo build --locked --examples",
            test_command="cargo test --locked --offline --tests",
            ignored=("target/",),
        ),
        # After the file's own tests, the evidence would take the function for one of them and skip a run.
        add_code=f'sed -i "/^pub mod service;/a {RUST_FUNCTION}" src/lib.rs',
        add_test='echo "#[test] fn t$n() { assert_eq!(tower_cookies::issue_$n(), $n); }" >>tests/new.rs',
        unpublish=f"{OWN_WORKSPACE}; sed -i '/^autotests/d' Cargo.toml; mkdir tests; touch tests/new.rs",
    ),
    Case(
        projects.PYTHON,
        add_code='echo "def issue_$n(): return $n" >>src/click/utils.py',
        add_test='echo "def test_issue_$n(): assert click.utils.issue_$n() == $n" >>tests/test_utils.py',
    ),
    Case(
        Project(
            name="just",
            language="Rust",
            download=projects.from_cargo,
            old_version="1.40.0",
            new_version="1.40.0",
            setup_command="cargo fetch --locked && cargo build --locked",
            # Those two need bash's completions and the variable USER.
            test_command="cargo test --locked --offline -- --skip completions::bash --skip env_var_functions",
            ignored=("target/",),
        ),
        add_code=f'sed -i "6a {RUST_FUNCTION}" src/lib.rs',
        add_test='echo "#[test] fn issue_$n() { assert_eq!(just::issue_$n(), $n); }" >>tests/lib.rs',
        mechanisms=MECHANISMS[:1],
        unpublish=OWN_WORKSPACE,
    ),
    Case(
        Project(
            name="more_itertools",
            language="Python",
            download=projects.from_pypi,
            old_version="10.7.0",
            new_version="10.7.0",
            setup_command="uv venv --allow-existing --no-python-downloads && uv pip install pytest==8.3.5",
            test_command=".venv/bin/python -m pytest -q",
            ignored=projects.PYTHON.ignored,
        ),
        add_code='echo "def issue_$n(): return $n" >>more_itertools/recipes.py',
        add_test='echo "def test_issue_$n(): assert mi.recipes.issue_$n() == $n" >>tests/test_recipes.py',
        mechanisms=MECHANISMS[:1],
    ),
)


@dataclass
class Run:
    """One issue, from its claim to its merge."""

    # Without the wait for checks to appear.
    seconds: float
    steps: list[str]


@dataclass
class Commands:
    """A shell line that is run on a commit."""

    commit: str
    line: str
    passes: bool = True


def measure(new_profile: NewProfile) -> Iterator[Row]:
    for case in CASES:
        yield from second_issue(new_profile, case)
    for mechanism in MECHANISMS:
        yield start_of_command(new_profile, mechanism)
    yield from large_repository(new_profile)


def second_issue(new_profile: NewProfile, case: Case) -> Iterator[Row]:
    project = case.project
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, project.name)
        projects.write_files(project, project.old_version, source, lfs_files=0)
        projects.run(source, "sh", "-ec", case.unpublish)
        for command in (("init", "--initial-branch=main"), ("add", "."), ("commit", "--message=Import the source")):
            git(source, *command)
        runs = {}
        for mechanism in case.mechanisms:
            with new_profile() as (hermes, _):
                prepare(hermes, case, source, mechanism)
                merge_an_issue(hermes)
                runs[mechanism] = merge_an_issue(hermes)
                assert set(EVIDENCE).issubset(runs[mechanism].steps), runs[mechanism].steps
        old = None
        if project.language == "Rust":
            with new_profile() as (hermes, _):
                install_last_release(hermes)
                prepare(hermes, case, source, "auto")
                # It keeps no build, so its first issue takes as long as any other.
                old = merge_an_issue(hermes)
        checkout = OwnCheckout(case, source, runs[MECHANISMS[0]].steps)
        checkout.time_issue(1)
        by_hand = checkout.time_issue(3)
        in_copies = checkout.time_issue_in_copies(5)
        size = projects.run(source, "du", "-sm").split()[0]
    for mechanism, run in runs.items():
        what = f"a second issue in {project.name} ({project.language}), under {mechanism}"
        ratio = run.seconds / by_hand
        result = f"{run.seconds:.1f} s against {by_hand:.1f} by hand: {ratio:.2f}x"
        # The targets are for the default sandbox.
        is_default = mechanism == MECHANISMS[0]
        yield what, result, "at most 1.5x" if is_default else "none", ratio <= 1.5 or not is_default
        if old and is_default:
            gain = old.seconds / run.seconds
            yield "the same, against the last release", f"{old.seconds:.1f} s: {gain:.1f}x", "at least 5x", gain >= 5
    result = f"{in_copies:.1f} s: {in_copies / by_hand:.2f}x"
    yield f"{project.name} by hand, with a new copy of its {size} MiB for each run", result, "none", True


def as_for_a_developer(environment: dict[str, str]) -> dict[str, str]:
    """With the tools' own caches switched on, as they are by default and often are not on a build machine."""
    switches = ("CARGO_INCREMENTAL", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in projects.with_tools(environment).items() if name not in switches}


def install_last_release(hermes: Hermes) -> None:
    for folder in (hermes.plugin_dir, hermes.data_dir / "lib"):
        shutil.rmtree(folder)
    shutil.copytree(os.environ["LAST_RELEASE_SOURCES"], hermes.plugin_dir)
    hermes.issues("setup", "--build-only", "--library", os.environ["LAST_RELEASE_LIBRARY"])


def prepare(hermes: Hermes, case: Case, source: Path, mechanism: str) -> None:
    """Gives the profile a copy of the repository, and an agent that makes the change and approves it."""
    git(source, "push", "--force", str(hermes.sandbox.add_git()), "main")
    review = 'test $HERMES_ISSUES_TASK != review || exec echo "VERDICT: approve"'
    hermes.set_up(
        **SETTINGS | {"agent_command": f"{review}; n=$HERMES_ISSUES_NUMBER; {case.add_code}; {case.add_test}"},
        review="agent",
        require_ci=False,
        poll_seconds=1,
        sandbox=mechanism,
        setup_command=case.project.setup_command,
        verify_command=case.project.verify_command,
    )


def merge_an_issue(hermes: Hermes) -> Run:
    sandbox = hermes.sandbox
    issue = sandbox.open("Add a function", labels=["agent"])
    steps = []
    for at, line in timed_lines(hermes, "--once", env=as_for_a_developer(hermes.environment(online=True))):
        step = line.partition(f"#{issue} ")[2].strip() or line
        steps.append((at, step))
        if step.startswith("in review"):
            # Time passes on the forge alone. The label makes the runner look.
            sandbox.do("advance", seconds=61)
            sandbox.do("label", issue=issue, label=f"seen at step {len(steps)}")
    first, last = ([it for it in steps if it[1].startswith(word)] for word in ("claimed", "merged"))
    assert first and last, steps
    steps = steps[steps.index(first[0]) : steps.index(last[0]) + 1]
    seconds = sum(end - start for (start, step), (end, _) in itertools.pairwise(steps) if not step.startswith("waits"))
    return Run(seconds, [step for _, step in steps])


class OwnCheckout:
    """A developer's checkout, in which the commands are run as often as the runner has run them in `steps`."""

    def __init__(self, case: Case, folder: Path, steps: list[str]) -> None:
        self.case = case
        self.folder = folder
        self.steps = steps
        self.base = git(folder, "rev-parse", "HEAD")
        self.environment = as_for_a_developer(dict(os.environ))

    def time_issue(self, issue: int) -> float:
        runs = self.begin(issue)
        # The writer's and the reviewer's setups find nothing to do, since the developer has just built those files.
        seconds = self.time_line(self.case.project.setup_command) * 2
        for run in runs:
            git(self.folder, "checkout", run.commit)
            seconds += self.time_line(run.line, run.passes)
        return seconds

    def time_issue_in_copies(self, issue: int) -> float:
        """With each run in a new copy of the base's checkout, so that none can reach another. Deleting is not timed."""
        setup, base = self.case.project.setup_command, self.base
        runs = self.begin(issue)
        original = self.folder.rename(self.folder.with_name("original"))
        seconds = 0.0
        for run in [Commands(base, setup), *runs, Commands(self.base, setup)]:
            self.folder.mkdir()
            seconds += self.time_line(f"cp -a ../original/. . && git checkout -q {run.commit}")
            seconds += self.time_line(run.line, run.passes)
            shutil.rmtree(self.folder)
        original.rename(self.folder)
        return seconds

    def begin(self, issue: int) -> list[Commands]:
        """Builds the base, and gives the runs for the issue. Its change is the next base."""
        case, base = self.case, self.base
        both = f"{case.project.setup_command} && {case.project.verify_command}"
        self.base = self.commit(base, issue, case.add_code, case.add_test)
        runs = {
            "verify": Commands(self.base, both),
            EVIDENCE[0]: Commands(self.commit(base, issue, case.add_code), both),
            EVIDENCE[1]: Commands(self.commit(base, issue, case.add_test), both, passes=False),
        }
        git(self.folder, "checkout", base)
        self.time_line(both)
        # A developer would try the base first, while it is still built.
        controls = [Commands(base, both)] * sum(map(self.steps.count, RUNS_OF_BASE))
        return controls + [runs[step] for step in self.steps if step in runs]

    def commit(self, start: str, issue: int, *lines: str) -> str:
        git(self.folder, "checkout", "--detach", start)
        for line in lines:
            self.time_line(f"n={issue}; {line}")
        git(self.folder, "add", ".")
        # A project's build may install a hook.
        git(self.folder, "commit", "--no-verify", "--message=A change")
        return git(self.folder, "rev-parse", "HEAD")

    def time_line(self, line: str, passes: bool = True) -> float:
        start = time.perf_counter()
        done = subprocess.run(line, shell=True, cwd=self.folder, env=self.environment, capture_output=True, check=False)
        assert (done.returncode == 0) == passes, done
        return time.perf_counter() - start


def start_of_command(new_profile: NewProfile, mechanism: str) -> Row:
    """From the runner's line that it begins a step to that command's own first output."""
    with new_profile() as (hermes, sandbox):
        stamps = hermes.home.with_name("stamps")
        stamps.touch()
        commands = {"verify_command": f"date +%s.%N >>'{stamps}'", "sandbox_write": [str(stamps)]}
        hermes.set_up(**SETTINGS | commands | {"sandbox": mechanism, "max_agents": 1})
        sandbox.add_git()
        sandbox.open("Task", labels=["agent"], copies=9)
        lines = [(time.time(), line.strip()) for _, line in timed_lines(hermes, "--once")]
        begun = [at for at, line in lines if line.endswith((" verify", " building the base"))]
        started = map(float, stamps.read_text().split())
        seconds = statistics.median(end - start for start, end in zip(begun, started, strict=True))
    return f"starting a command under {mechanism}", f"{seconds:.2f} s", "under 0.3 s", seconds < 0.3


def large_repository(new_profile: NewProfile) -> Iterator[Row]:
    small, large = (with_files(new_profile, count) for count in (5_000, 50_000))
    for name, unit, few, many in zip(("time", "memory", "cache"), ("s", "MB", "MB"), small, large, strict=True):
        result = f"{few:.1f} and {many:.1f} {unit}: {many / few:.1f}x"
        yield f"a second issue with 5,000 and 50,000 files: {name}", result, "at most 12x", many <= 12 * few


def with_files(new_profile: NewProfile, count: int) -> tuple[float, float, float]:
    """The seconds to a pull request, the runner's peak memory and its cache. The build makes a file for each tenth."""
    build = "test -d out || { mkdir out; cp -r src/*0 out; }"
    with new_profile(**SETTINGS, verify_command=build) as (hermes, sandbox), tempfile.TemporaryDirectory() as scratch:
        git(Path(scratch), "clone", str(sandbox.add_git()), ".")
        Path(scratch, ".gitignore").write_text("out/\n")
        for number in range(count):
            folder = Path(scratch, "src", str(number // 100))
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.txt").write_text(f"{number}\n" * 100)
        for command in (("add", "."), ("commit", "--quiet", "--message=Many files"), ("push",)):
            git(Path(scratch), "-c", "gc.auto=0", *command)
        for _ in range(2):
            sandbox.open("Task", labels=["agent"])
            times = {}
            for at, line in timed_lines(hermes, "--once"):
                if " claimed" in line or " in review in " in line:
                    times[at] = peak_megabytes_of_runner()
        (start, _), (end, memory) = times.items()
        return end - start, memory, hermes.status()["cache_bytes"] / 1e6
