"""The part of `cargo xtask bench` in which several runners, each in a profile of its own, drain one queue."""

from __future__ import annotations

import collections
import re
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass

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
    drains = {runners: drain(new_profile, runners) for runners in (1, 4, 16)}
    for runners, result in drains.items():
        speed = result.issues_per_minute / drains[1].issues_per_minute
        load = result.requests_per_issue / drains[1].requests_per_issue
        yield (
            f"fleet of {runners}: pull requests a minute",
            f"{result.issues_per_minute:.1f}: {speed:.1f}x",
            "at least 12x" if runners == 16 else "none",
            runners < 16 or speed >= 12,
        )
        yield (
            f"fleet of {runners}: requests for each issue",
            f"{result.requests_per_issue:.0f}: {load:.1f}x; {result.quota / result.issues:.0f} of quota",
            "at most 2x",
            load <= 2,
        )


def drain(new_profile: NewProfile, runners: int) -> Drain:
    """From the first bid to the last pull request. The pull requests stay open, waiting for CI."""
    issues = runners * ISSUES_PER_RUNNER
    with new_profile() as (first, sandbox):
        sandbox.add_git()
        sandbox.open("Task", labels=["agent"], copies=issues)
        started = first.home / "agents started"
        started.touch()
        agent = f"echo $HERMES_ISSUES_NUMBER >>'{started}'; sleep {AGENT_SECONDS}; touch $HERMES_ISSUES_NUMBER"
        profiles = [Hermes(first.home.with_name(f"runner-{number}"), sandbox) for number in range(runners)]
        for hermes in profiles:
            hermes.copy_installation(first)
            hermes.set_up(**SETTINGS | {"agent_command": agent, "claim_settle_seconds": 2, "max_open_prs": 1000})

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
