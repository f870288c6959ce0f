"""`cargo xtask demo --board`: a dashboard over a week of a runner's work, and agents that go on with it."""

from __future__ import annotations

import itertools
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .dashboard import Dashboard, chromium
from .hermes import Hermes, publish
from .sandbox import PAUSED, Sandbox

HOUR = 3600
OTHER_BOT = "hermes-night"
QUESTION = "Drop the old export format"
FOR_A_PERSON = "Move sessions to signed cookies"
TITLES = [
    "Fix the login redirect",
    "Add CSV export to reports",
    "Retry failed webhooks",
    "Show upload progress",
    "Paginate the audit log",
    "Validate email addresses",
    "Cache avatar images",
    "Add a dark theme",
    "Fix the flaky clock test",
    "Limit password resets",
    "Index the search table",
    "Translate the settings page",
    "Trim spaces in tags",
    "Log slow queries",
    "Upgrade the parser",
    "Sort projects by activity",
    "Warn before a quota is full",
]
# Hours ago, and how many issues were done then.
HISTORY = [(160, 2), (135, 4), (110, 3), (85, 5), (60, 2), (40, 4), (21, 1), (17, 2), (13, 1), (9, 2), (6, 1), (3, 2)]


class Project:
    """The people and the CI of the demo's repository."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.titles = itertools.cycle(TITLES)
        self.first_seen: dict[int, float] = {}
        self.checked: set[int] = set()

    def open(self, title: str | None = None, **details: Any) -> int:
        return self.sandbox.open(title or next(self.titles), labels=["agent"], **details)

    def unfinished(self) -> list[dict[str, Any]]:
        issues = [it for it in self.sandbox.do("issues") if not it["closed_at"] and not it["pull"]]
        return [issue for issue in issues if PAUSED not in issue["labels"]]

    def check_and_approve(self, seconds_of_ci: float) -> None:
        for pull in self.sandbox.do("issues"):
            number = pull["number"]
            if not pull["pull"] or pull["closed_at"] or number in self.checked:
                continue
            if number not in self.first_seen:
                self.first_seen[number] = time.monotonic()
                self.sandbox.do("report_check", pull=number, name="lint", conclusion="success")
                self.sandbox.do("report_check", pull=number, name="tests")
            if pull["title"] == FOR_A_PERSON or time.monotonic() >= self.first_seen[number] + seconds_of_ci:
                self.checked.add(number)
                self.sandbox.do("report_check", pull=number, name="tests", conclusion="success")
                if pull["title"] != FOR_A_PERSON:
                    self.sandbox.do("approve", pull=number)


def settings(seconds_per_step: float) -> dict[str, Any]:
    script = Path(__file__).with_name("demo_agent.sh")
    agent = shlex.join(["sh", str(script), str(seconds_per_step)])
    runner = {"worker": "runner", "queue_label": "agent", "agent": "command", "agent_command": agent}
    return runner | {"verify_command": "true", "poll_seconds": 1, "max_agents": 3}


@contextmanager
def running(hermes: Hermes) -> Iterator[subprocess.Popen[str]]:
    """Ctrl-C does not reach it: the demo stops things in order."""
    with hermes.start("issues", "run", stdout=subprocess.DEVNULL, start_new_session=True) as runner:
        try:
            yield runner
        finally:
            runner.terminate()
            # After Ctrl-C, `with` alone would wait for a quarter of a second.
            runner.wait()


def make_history(hermes: Hermes, project: Project, history: list[tuple[int, int]]) -> None:
    """Another machine really does this work, while the forge's clock is set back."""
    sandbox = project.sandbox
    sandbox.do("set_clock", seconds_ago=(history[0][0] + 1) * HOUR)
    sandbox.add_git()
    sandbox.do("add_writer", login=OTHER_BOT)
    hermes.set_up(login=OTHER_BOT, **settings(0))
    with running(hermes) as runner:
        for hours_ago, count in history:
            sandbox.do("set_clock", seconds_ago=hours_ago * HOUR)
            for _ in range(count):
                project.open()
            while project.unfinished():
                assert runner.poll() is None, "the runner has failed"
                project.check_and_approve(seconds_of_ci=0)
                # Nobody need sit through the minute that the gate gives a commit's checks to appear.
                sandbox.do("advance", seconds=15)
                time.sleep(0.2)
    sandbox.do("set_clock", seconds_ago=0)


def fill_backlog(project: Project) -> None:
    project.open(QUESTION)
    project.open(FOR_A_PERSON)
    numbers = [project.open() for _ in range(12)]
    project.open("Remove the legacy importer", blocked_by=numbers[-1:])
    project.open("Redesign the billing page", assignee="maintainer")


def save_picture(dashboard: Dashboard, project: Project, file: Path) -> None:
    def is_worth_showing(board: dict[str, Any]) -> bool:
        return board["needs_you"]["count"] == 2 and board["working"]["count"] > 1 and board["checks"]["count"] > 1

    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 1040})
        while not is_worth_showing(dashboard.ask("overview")):
            project.check_and_approve(seconds_of_ci=30)
            time.sleep(1)
        page.goto(f"{dashboard.board_url}?window=7d")
        page.get_by_text("Needs you").wait_for()
        page.screenshot(path=file)


def show(built: Hermes, picture: Path | None, history: list[tuple[int, int]] = HISTORY) -> None:
    with tempfile.TemporaryDirectory(prefix="hermes-issues-demo-") as scratch, Sandbox() as sandbox:
        night, hermes = (Hermes(Path(scratch, name), sandbox) for name in ("night", "home"))
        night.copy_installation(built)
        hermes.copy_installation(built)
        project = Project(sandbox)
        print("A runner works through a week of issues, on a clock that is set back.", flush=True)
        make_history(night, project, history)
        fill_backlog(project)
        hermes.set_up(**settings(10), daily_cost_budget=60)
        with running(hermes), Dashboard(hermes) as dashboard:
            if picture:
                return save_picture(dashboard, project, picture)
            print(f"\nThe board is at {dashboard.board_url}\nCtrl-C stops it.", flush=True)
            while True:
                project.check_and_approve(seconds_of_ci=30)
                if len(project.unfinished()) < 18:
                    project.open()
                time.sleep(1)


@contextmanager
def until_interrupted() -> Iterator[None]:
    def interrupt_once(*_: object) -> None:
        """A second Ctrl-C would cut the clearing up short."""
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, interrupt_once)
    with suppress(KeyboardInterrupt):
        yield


def main(picture: Path | None) -> None:
    print("Hermes, its dashboard and git are real. GitHub and the agent are stand-ins on this machine.", flush=True)
    with until_interrupted(), tempfile.TemporaryDirectory() as scratch, Sandbox() as sandbox:
        built = Hermes(Path(scratch, "built"), sandbox)
        built.install(publish(Path(scratch, "plugin")))
        built.build("--build-only", capture_output=False)
        show(built, picture)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
