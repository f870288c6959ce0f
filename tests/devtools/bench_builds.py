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


@dataclass(frozen=True)
class Case:
    """A project, and two shell lines that make the change for the issue `$n`."""

    project: Project
    add_code: str
    add_test: str


RUST = Case(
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
    add_code='echo "#[doc(hidden)] pub fn issue_$n() -> u32 { $n }" >>src/lib.rs',
    add_test='mkdir -p tests; echo "#[test] fn t$n() { assert_eq!(tower_cookies::issue_$n(), $n); }" >>tests/new.rs',
)
PYTHON = Case(
    projects.PYTHON,
    add_code='echo "def issue_$n(): return $n" >>src/click/utils.py',
    add_test='echo "def test_issue_$n(): assert click.utils.issue_$n() == $n" >>tests/test_utils.py',
)


@dataclass
class Run:
    """One issue, from its claim to its merge."""

    # Without the wait for checks to appear.
    seconds: float
    steps: list[str]


def measure(new_profile: NewProfile) -> Iterator[Row]:
    for case in (RUST, PYTHON):
        yield from second_issue(new_profile, case)
    for mechanism in MECHANISMS:
        yield start_of_command(new_profile, mechanism)
    yield from large_repository(new_profile)


def second_issue(new_profile: NewProfile, case: Case) -> Iterator[Row]:
    project = case.project
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, project.name)
        projects.write_files(project, project.old_version, source, lfs_files=0)
        if case is RUST:
            # Publishing has switched off the search for new test files, and profiles lie in our own cargo workspace.
            manifest = source / "Cargo.toml"
            manifest.write_text(manifest.read_text().replace("autotests = false", "") + "[workspace]\n")
        for command in (("init", "--initial-branch=main"), ("add", "."), ("commit", "--message=Import the source")):
            git(source, *command)
        runs = {}
        for mechanism in MECHANISMS:
            with new_profile() as (hermes, _):
                prepare(hermes, case, source, mechanism)
                merge_an_issue(hermes)
                runs[mechanism] = merge_an_issue(hermes)
                copying = copy_of_cache(hermes)
        old = None
        if case is RUST:
            with new_profile() as (hermes, _):
                install_last_release(hermes)
                prepare(hermes, case, source, "auto")
                # It keeps no build, so its first issue takes as long as any other.
                old = merge_an_issue(hermes)
        by_hand = in_own_checkout(case, source, runs[MECHANISMS[0]].steps)
    for mechanism, run in runs.items():
        what = f"a second issue in {project.name} ({project.language}), under {mechanism}"
        ratio = run.seconds / by_hand
        yield what, f"{run.seconds:.1f} s against {by_hand:.1f} by hand: {ratio:.2f}x", "at most 1.5x", ratio <= 1.5
        if old:
            gain = old.seconds / run.seconds
            yield "the same, against the last release", f"{old.seconds:.1f} s: {gain:.1f}x", "at least 5x", gain >= 5
    yield (
        f"copying and deleting its cache, for each of {runs['landlock'].steps.count('setup')} workspaces",
        copying,
        "none",
        True,
    )


def copy_of_cache(hermes: Hermes) -> str:
    """What this disk needs to make one workspace's copy, and to delete it."""
    cache = next(hermes.data_dir.glob("runner/caches/*/files"))
    copy, start = hermes.home.with_name("copy"), time.perf_counter()
    subprocess.run(["cp", "-a", cache, copy], check=True)
    subprocess.run(["rm", "-rf", copy], check=True)
    return f"{hermes.status()['cache_bytes'] / 1e6:.0f} MB in {time.perf_counter() - start:.1f} s"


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
    for at, line in timed_lines(hermes, "--once", env=projects.with_tools(hermes.environment(online=True))):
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


def in_own_checkout(case: Case, folder: Path, steps: list[str]) -> float:
    """The seconds that a developer's checkout takes for the commands among `steps`, once it has done so before."""
    project, environment = case.project, projects.with_tools(dict(os.environ))

    def shell(line: str) -> tuple[float, int]:
        start = time.perf_counter()
        done = subprocess.run(line, shell=True, cwd=folder, env=environment, capture_output=True, check=False)
        return time.perf_counter() - start, done.returncode

    def commit(start: str, *lines: str) -> str:
        git(folder, "checkout", "--detach", start)
        for line in lines:
            shell(f"n={issue}; {line}")
        git(folder, "add", ".")
        # The project's build installs a hook.
        git(folder, "commit", "--no-verify", "--message=A change")
        return git(folder, "rev-parse", "HEAD")

    base = git(folder, "rev-parse", "HEAD")
    for issue in (1, 3):  # noqa: B007
        commits = {
            "verify": commit(base, case.add_code, case.add_test),
            "evidence: the base's tests": commit(base, case.add_code),
            "evidence: its tests without it": commit(base, case.add_test),
            "evidence: the base alone": base,
        }
        git(folder, "checkout", base)
        shell(f"{project.setup_command} && {project.verify_command}")
        # The writer's and the reviewer's workspaces are set up too.
        seconds = shell(project.setup_command)[0] * 2
        for step in filter(commits.__contains__, steps):
            git(folder, "checkout", commits[step])
            took, status = shell(f"{project.setup_command} && {project.verify_command}")
            assert (status != 0) == step.endswith("without it"), step
            seconds += took
        base = commits["verify"]
    return seconds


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
