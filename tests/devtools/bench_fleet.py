"""The part of `cargo xtask bench` in which several runners, each in a profile of its own, drain one queue."""

from __future__ import annotations

import collections
import re
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .bench_runner import SETTINGS, NewProfile, Row
from .hermes import Hermes

AGENT_SECONDS = 20
# Four for each of a runner's two agents.
ISSUES_PER_RUNNER = 8


@dataclass
class Drain:
    issues: int
    seconds: float
    # By method and path, with no numbers.
    requests: collections.Counter[str]
    quota: int

    @property
    def issues_per_minute(self) -> float:
        return self.issues * 60 / self.seconds

    @property
    def requests_per_issue(self) -> float:
        return self.requests.total() / self.issues


def measure(new_profile: NewProfile) -> Iterator[Row]:
    yield from one_merge(new_profile)
    drains = {runners: drain(new_profile, runners) for runners in (1, 4, 16)}
    for runners, result in drains.items():
        speed = result.issues_per_minute / drains[1].issues_per_minute
        load = result.requests_per_issue / drains[1].requests_per_issue
        yield (
            f"fleet of {runners}: pull requests a minute",
            f"{result.issues_per_minute:.1f}: {speed:.1f}x",
            "at least 14x" if runners == 16 else "none",
            runners < 16 or speed >= 14,
        )
        yield (
            f"fleet of {runners}: requests for each issue",
            f"{result.requests_per_issue:.0f}: {load:.1f}x; {result.quota / result.issues:.0f} of quota",
            "at most 2x",
            load <= 2,
        )


def one_merge(new_profile: NewProfile) -> Iterator[Row]:
    """What GitHub's limits would count. The first issue warms the cache, and the second is measured."""
    with new_profile(**SETTINGS, verify_command="true") as (hermes, sandbox):

        def run_once() -> collections.Counter[str]:
            sandbox.do("take_traffic")
            hermes.issues("run", "--once")
            return collections.Counter(map(kind_of, sandbox.do("take_traffic")["requests"]))

        sandbox.add_git()
        for _ in range(2):
            pull = sandbox.open("Task", labels=["agent"]) + 1
            work = run_once()
            sandbox.do("report_check", pull=pull, name="tests")
            sandbox.do("advance", seconds=61)
            run_once()
            waiting = run_once()
            sandbox.do("report_check", pull=pull, name="tests", conclusion="success")
            work += run_once()
            sandbox.do("approve", pull=pull)
            work += run_once()
            assert sandbox.issue(pull)["pull"]["merged"]
    for what, counts in [("one merged issue", work), ("`run --once` while a pull request waits for CI", waiting)]:
        kinds = ("reads", "unchanged reads", "GraphQL queries", "writes")
        yield f"requests of {what}", ", ".join(f"{counts[kind]} {kind}" for kind in kinds), "none", True


def kind_of(request: dict[str, Any]) -> str:
    if not request["path"].startswith("/"):
        return "GraphQL queries"
    if request["method"] != "GET":
        return "writes"
    return "unchanged reads" if request["status"] == 304 else "reads"


def drain(new_profile: NewProfile, runners: int) -> Drain:
    """From the first bid to the last pull request. The pull requests stay open, waiting for CI."""
    issues = runners * ISSUES_PER_RUNNER
    with new_profile() as (first, sandbox):
        sandbox.add_git()
        sandbox.open("Task", labels=["agent"], copies=issues)
        started = first.home.with_name("agents started")
        started.touch()
        agent = f"echo $HERMES_ISSUES_NUMBER >>'{started}'; sleep {AGENT_SECONDS}; touch $HERMES_ISSUES_NUMBER"
        profiles = [Hermes(first.home.with_name(f"runner-{number}"), sandbox) for number in range(runners)]
        for hermes in profiles:
            hermes.copy_installation(first)
            own = {"agent_command": agent, "sandbox_write": [str(started)]}
            hermes.set_up(**SETTINGS | own | {"claim_settle_seconds": 2, "max_open_prs": 1000})

        processes = [hermes.start("issues", "run", stdout=subprocess.DEVNULL) for hermes in profiles]
        requests, opened = [], []
        try:
            while len(opened) < issues:
                assert all(process.poll() is None for process in processes), "a runner has exited"
                time.sleep(1)
                requests += sandbox.do("take_traffic")["requests"]
                opened = [it for it in requests if it["method"] == "POST" and it["path"].endswith("/pulls")]
        finally:
            for process in processes:
                process.terminate()
            for process in processes:
                process.wait()
        assert sorted(map(int, started.read_text().split())) == list(range(1, issues + 1)), "each is worked on once"

    first_bid = next(it for it in requests if it["method"] == "POST" and it["path"].endswith("/comments"))
    kinds = collections.Counter(re.sub(r"/[0-9a-f]+\b", "/N", f"{it['method']} {it['path']}") for it in requests)
    quota = sum(it["status"] != 304 for it in requests)
    return Drain(issues, opened[-1]["second"] - first_bid["second"], kinds, quota)
