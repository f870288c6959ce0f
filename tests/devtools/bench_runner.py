"""The runner's part of `cargo xtask bench`. Its agent is a shell line, and its forge the sandbox with real git."""

from __future__ import annotations

import base64
import contextlib
import http.client
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import psutil

from .hermes import Hermes, git
from .sandbox import BOT, REPO, Sandbox, token_of

# What, the result, the target, and whether it holds.
Row = tuple[str, str, str, bool]
NewProfile = Callable[..., contextlib.AbstractContextManager[tuple[Hermes, Sandbox]]]

SETTINGS = {
    "worker": "runner",
    "queue_label": "agent",
    "agent": "command",
    "agent_command": "touch $HERMES_ISSUES_NUMBER",
}
ROUNDS = 15


def measure(new_profile: NewProfile) -> Iterator[Row]:
    for part in (overhead, side_by_side, idle_poll, memory, second_workspace):
        yield part(new_profile)


def timed_lines(hermes: Hermes, *args: str, **options: Any) -> Iterator[tuple[float, str]]:
    with hermes.start("issues", "run", *args, stdout=subprocess.PIPE, **options) as runner:
        try:
            for line in runner.stdout:
                yield time.perf_counter(), line
        finally:
            runner.terminate()
            runner.communicate()


def peak_megabytes_of_runner() -> float:
    """Of the one runner that this process has started."""
    (runner,) = (child for child in psutil.Process().children() if "run" in child.cmdline())
    return int(Path(f"/proc/{runner.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3


def overhead(new_profile: NewProfile) -> Row:
    """Both are timed in the sandbox, from the request that posts the claim to the one that opens the pull request."""
    with new_profile(**SETTINGS) as (hermes, sandbox), tempfile.TemporaryDirectory() as scratch:
        sandbox.add_git()
        git(Path(scratch), "init", "--bare", "mirror")
        ours, bare = [], []
        for _ in range(ROUNDS):
            for times, work in ((ours, run_one), (bare, bare_commands)):
                issue = sandbox.open("Task", labels=["agent"])
                sandbox.do("take_traffic")
                work(hermes, sandbox, issue, Path(scratch))
                posts = [request for request in sandbox.do("take_traffic")["requests"] if request["method"] == "POST"]
                claimed, opened = (
                    next(it for it in posts if it["path"].endswith(end)) for end in ("/comments", "/pulls")
                )
                times.append(opened["second"] - claimed["second"])
                for number in (issue, issue + 1):
                    sandbox.do("close", issue=number)
    own, floor = statistics.median(ours) * 1e3, statistics.median(bare) * 1e3
    return (
        "runner: claim to pull request",
        f"{own:.0f} ms against {floor:.0f}: {own / floor:.1f}x",
        "at most 2x",
        own <= 2 * floor,
    )


def run_one(hermes: Hermes, _: Sandbox, issue: int, __: Path) -> None:
    hermes.issues("run", str(issue))


def bare_commands(_: Hermes, sandbox: Sandbox, issue: int, scratch: Path) -> None:
    """The least that does the same: the protocol's requests, a fetch, a clone, a commit and a push."""
    connection = http.client.HTTPConnection(sandbox.url.removeprefix("http://"))
    headers = {"Authorization": f"Bearer {token_of(BOT)}", "User-Agent": "bench", "X-GitHub-Api-Version": "2022-11-28"}

    def ask(method: str, path: str, body: Any = None) -> None:
        connection.request(method, f"/repos/{REPO}{path}", json.dumps(body).encode(), headers)
        answer = connection.getresponse()
        assert answer.status < 300, answer.read()
        answer.read()

    sign_in = base64.b64encode(f"x:{token_of(BOT)}".encode()).decode()
    signed_in, url = ("-c", f"http.extraHeader=Authorization: Basic {sign_in}"), f"{sandbox.url}/{REPO}.git"
    work, path = scratch / f"work-{issue}", f"/issues/{issue}"
    ask("POST", f"{path}/comments", {"body": "Claimed."})
    ask("GET", f"{path}/comments")
    ask("POST", f"{path}/labels", {"labels": ["in-progress"]})
    ask("POST", f"{path}/assignees", {"assignees": [BOT]})
    git(scratch / "mirror", *signed_in, "fetch", url, "+refs/heads/*:refs/heads/*")
    git(scratch, "clone", "--branch=main", "mirror", work.name)
    subprocess.run(f"touch {issue}", shell=True, cwd=work, check=True)
    git(work, "add", "--all")
    git(work, "commit", "--message=Task")
    ask("GET", f"{path}/comments")
    ask("GET", path)
    git(work, *signed_in, "push", url, f"HEAD:refs/heads/bare-{issue}")
    ask("POST", "/pulls", {"head": f"bare-{issue}", "base": "main", "title": "Task", "body": f"Fixes #{issue}"})


def side_by_side(new_profile: NewProfile) -> Row:
    def seconds_for(agents: int) -> float:
        settings = SETTINGS | {"agent_command": "sleep 20; touch a", "max_agents": agents, "claim_settle_seconds": 2}
        with new_profile(**settings) as (hermes, sandbox):
            sandbox.add_git()
            sandbox.open("Task", labels=["agent"], copies=agents)
            lines = list(timed_lines(hermes, "--once"))
            done = [at for at, line in lines if " in review in " in line]
            assert len(done) == agents
            return done[-1] - lines[0][0]

    one, eight = seconds_for(1), seconds_for(8)
    return (
        "runner: 1 and 8 agents that sleep 20 s",
        f"{one:.1f} and {eight:.1f} s: {eight / one:.2f}x",
        "at most 1.5x",
        eight <= 1.5 * one,
    )


def idle_poll(new_profile: NewProfile) -> Row:
    with new_profile(**SETTINGS, poll_seconds=1, require_ci=False) as (hermes, sandbox):
        sandbox.add_git()
        sandbox.open("Taken", labels=["agent"], copies=1000, assignee="maintainer")
        sandbox.open("Task", labels=["agent"])
        for _, line in timed_lines(hermes):
            if " in review in " in line:
                sandbox.do("advance", seconds=61)
            elif "waits for a person" in line:
                time.sleep(8)
                sandbox.do("take_traffic")
                time.sleep(10)
                traffic = sandbox.do("take_traffic")
                break
    polls = sum(request["path"].endswith("/pulls") for request in traffic["requests"])
    what = "runner: quota of idle polls, with 1,000 issues and a pull request that awaits a person"
    return what, f"{traffic['quota']} in {polls} polls", "0", traffic["quota"] == 0 and polls > 0


def memory(new_profile: NewProfile) -> Row:
    settings = SETTINGS | {"review": "none", "require_ci": False, "poll_seconds": 1, "verify_command": "true"}
    with new_profile(**settings) as (hermes, sandbox):
        sandbox.add_git()
        sandbox.open("Task", labels=["agent"], copies=200)
        megabytes = []
        for _, line in timed_lines(hermes):
            if " in review in " in line:
                sandbox.do("advance", seconds=61)
            elif " merged #" in line:
                (runner,) = (child for child in psutil.Process().children() if "run" in child.cmdline())
                megabytes.append(runner.memory_info().rss / 1e6)
                sandbox.do("take_traffic")
            if len(megabytes) == 200:
                break
    early, late = megabytes[19], megabytes[-1]
    return (
        "runner: memory after 20 and 200 merged issues",
        f"{early:.0f} and {late:.0f} MB",
        "within 20%",
        late <= 1.2 * early,
    )


def second_workspace(new_profile: NewProfile) -> Row:
    with new_profile(**SETTINGS) as (hermes, sandbox), tempfile.TemporaryDirectory() as scratch:
        git(Path(scratch), "clone", str(sandbox.add_git()), ".")
        for part in range(10):
            Path(scratch, f"part-{part}").write_bytes(os.urandom(10_000_000))
        for command in (("add", "."), ("commit", "--message=Large"), ("push",)):
            git(Path(scratch), "-c", "core.compression=0", *command)
        fetched = []
        for _ in range(2):
            hermes.issues("run", str(sandbox.open("Task", labels=["agent"])))
            fetched.append(sandbox.do("take_traffic")["git_bytes"])
    result = f"{fetched[0] / 1e6:.0f} MB, then {fetched[1] / 1e3:.0f} kB"
    return "runner: sent by git for two workspaces of 100 MB", result, "no file again", fetched[1] < 100_000
