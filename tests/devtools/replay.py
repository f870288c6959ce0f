"""`cargo xtask replay`: what `review: auto` makes of real changes, and of the same changes spoiled.

Hermes, git, the sandbox and the projects' tests are real. GitHub is the stand-in. The writer applies a patch, and the
reviewer approves everything, so only the evidence can hold a change back.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .hermes import Hermes, git, publish
from .replay_changes import HISTORIES, NODE_TOOLS, Change, Files, changes_of, install_node_tools
from .sandbox import Sandbox

MERGED = "merged"
REAL = "as released"
SPOILERS = {
    "the fix left out": Change.without_the_fix,
    "a test weakened": Change.with_a_test_weakened,
    "other code broken, and its tests deleted": Change.with_other_code_broken,
}
IGNORED = b"__pycache__/\n.pytest_cache/\ntarget/\nCargo.lock\n"
# Asked a second time, it has nothing to add.
AGENT = """if [ "$HERMES_ISSUES_TASK" = review ]; then echo 'VERDICT: approve'
else git apply --whitespace=nowarn {patches}/"$HERMES_ISSUES_NUMBER" 2>/dev/null; echo Applied.; fi"""


class Replay:
    """One change's repository, with a runner."""

    def __init__(self, change: Change, built: Hermes, sandbox: Sandbox, folder: Path) -> None:
        self.sandbox, self.clone, self.patches = sandbox, folder / "clone", folder / "patches"
        self.printed = ""
        self.patches.mkdir(parents=True)
        git(folder, "clone", str(sandbox.add_git()), "clone")
        self.stage(change.before)
        git(self.clone, "commit", "--message=The earlier release")
        git(self.clone, "push", "origin", "main")
        self.hermes = Hermes(folder / "hermes", sandbox)
        self.hermes.copy_installation(built)
        self.hermes.set_up(
            worker="runner",
            queue_label="agent",
            review="auto",
            require_ci=False,
            setup_command=change.history.setup_command,
            verify_command=change.history.verify_command,
            agent="command",
            agent_command=AGENT.format(patches=shlex.quote(str(self.patches))),
            sandbox_read=[str(self.patches), str(NODE_TOOLS), sys.prefix, sys.base_prefix],
            max_agents=1,
            max_attempts=1,
            max_fix_rounds=0,
        )

    def stage(self, files: Files) -> None:
        git(self.clone, "rm", "-rf", "--ignore-unmatch", ".")
        for path, contents in (files | {".gitignore": IGNORED}).items():
            (self.clone / path).parent.mkdir(parents=True, exist_ok=True)
            (self.clone / path).write_bytes(contents)
        git(self.clone, "add", ".")

    def work_on(self, versions: dict[str, Files]) -> dict[str, str]:
        """Has an issue end with each version's files, and gives what became of each."""
        issues = {}
        for name, files in versions.items():
            issues[name] = self.sandbox.open(name, labels=["agent"])
            self.stage(files)
            git(self.clone, "diff", "--cached", "--binary", f"--output={self.patches / str(issues[name])}")
        # Online, since cargo fetches what a project depends on.
        environment = self.hermes.environment(online=True)
        del environment["CARGO_TARGET_DIR"]
        with self.hermes.start("issues", "run", "--once", env=environment, stdout=subprocess.PIPE) as run:
            for line in run.stdout:
                self.printed += line
                if "checks may still appear" in line:
                    self.sandbox.do("advance", seconds=60)
        assert "rests" not in self.printed, f"The earlier release fails its own tests:\n{self.printed}"
        return {name: self.outcome(issue) for name, issue in issues.items()}

    def outcome(self, issue: int) -> str:
        if self.sandbox.issue(issue)["closed_at"]:
            return MERGED
        said = "\n".join(self.sandbox.comments(issue))
        if reasons := re.search(r"Why: (.*)\.", said):
            return reasons[1]
        assert "exited with" in said, f"It has stopped for no reason that the replay knows:\n{self.printed}"
        return "`verify_command` fails"


def replay(change: Change, built: Hermes, folder: Path) -> dict[str, str]:
    with Sandbox() as sandbox:
        repository = Replay(change, built, sandbox, folder)
        # These come first, so that they meet the base that the real change meets.
        outcomes = repository.work_on({name: spoil(change) for name, spoil in SPOILERS.items()})
        outcomes |= repository.work_on({REAL: change.after})
    shutil.rmtree(folder)
    held = sum(outcomes[name] != MERGED for name in SPOILERS)
    print(f"| {change.name} | {outcomes[REAL]} | {held} of {len(SPOILERS)} |", flush=True)
    return outcomes


def show_totals(results: list[dict[str, str]]) -> None:
    for name in (REAL, *SPOILERS):
        print(f"\n{name}: {sum(outcomes[name] == MERGED for outcomes in results)} of {len(results)} merged")
        reasons = (reason for outcomes in results for reason in outcomes[name].split("; ") if reason != MERGED)
        for reason, count in Counter(re.sub(r"\d+ lines.*", "too many lines", it) for it in reasons).most_common():
            print(f"{count:4}  {reason}")


def main(names: list[str]) -> None:
    install_node_tools()
    changes = [change for history in HISTORIES for change in changes_of(history)]
    if unknown := set(names) - {name for change in changes for name in (change.name, change.history.name)}:
        sys.exit(f"There is no {min(unknown)}. The changes are {', '.join(change.name for change in changes)}.")
    chosen = [change for change in changes if not names or {change.name, change.history.name} & set(names)]
    # Outside this checkout, where cargo would take a project for a member of our workspace.
    with tempfile.TemporaryDirectory(prefix="replay-") as scratch, Sandbox() as sandbox:
        built = Hermes(Path(scratch, "built"), sandbox)
        built.install(publish(Path(scratch, "plugin")))
        built.build("--build-only")
        print("| change | as released | spoiled, and held |\n|---|---|---|", flush=True)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            results = list(pool.map(lambda change: replay(change, built, Path(scratch, change.name)), chosen))
    show_totals(results)
    if any(outcomes[name] == MERGED for outcomes in results for name in SPOILERS):
        sys.exit("A spoiled change has merged.")


if __name__ == "__main__":
    main(sys.argv[1:])
