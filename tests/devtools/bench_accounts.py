"""The part of `cargo xtask bench` about the day's total and the report."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator

from .bench_runner import NewProfile, Row
from .hermes import Hermes


def measure(new_profile: NewProfile) -> Iterator[Row]:
    yield days_total(new_profile)
    cases = {
        (closed, done): report(new_profile, closed, done) for closed, done in [(1000, 20), (10_000, 20), (1000, 200)]
    }
    (few, quick), (many, slow), (busy, _) = cases.values()
    result = f"{few} and {many} requests; {quick:.0f} and {slow:.0f} ms"
    yield "`report` on 20 issues, after 1,000 and 10,000 closed ones", result, "no more requests", many <= few
    yield "`report` on 20 and 200 issues", f"{few} and {busy} requests", "at most 10x", busy <= 10 * few


def work(hermes: Hermes, issues: int) -> None:
    hermes.python(
        "from tools.registry import registry\n"
        f"for name, args in [('claim', {{}}), ('handoff', {{'action': 'close', 'summary': 'x'}})] * {issues}:\n"
        "    assert '\"ok\": true' in registry.dispatch(f'issue_{name}', args, session_id='s')"
    )


def days_total(new_profile: NewProfile) -> Row:
    with new_profile(daily_cost_budget=5) as (hermes, sandbox):
        sandbox.open("Task", copies=201)
        work(hermes, 200)
        for _ in range(3):
            sandbox.do("advance", seconds=2 * 3600)
            sandbox.do("take_traffic")
            hermes.issues("tick")
        requests = [it for it in sandbox.do("take_traffic")["requests"] if "/issues/comments" in it["path"]]
    quota = sum(request["status"] != 304 for request in requests)
    return "quota of the day's total, with 200 claims and no change", str(quota), "0", quota == 0 and bool(requests)


def report(new_profile: NewProfile, closed: int, done: int) -> tuple[int, float]:
    """Its requests and milliseconds, with a cold cache."""
    with new_profile() as (hermes, sandbox):
        sandbox.open("Long ago", copies=closed, closed=True)
        sandbox.open("Task", copies=done)
        work(hermes, done)
        for file in hermes.data_dir.glob("data.db*"):
            file.unlink()
        sandbox.do("take_traffic")
        start = time.perf_counter()
        assert len(json.loads(hermes.issues("report", "--since=2020-01-01", "--json").stdout)["done"]) == done
        return len(sandbox.do("take_traffic")["requests"]), (time.perf_counter() - start) * 1e3
