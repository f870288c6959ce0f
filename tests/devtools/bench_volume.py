"""The part of `cargo xtask bench` with many pull requests and many issues, on a real Gitea."""

from __future__ import annotations

import contextlib
import itertools
import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass

from .bench_fleet import AGENT_SECONDS, ISSUES_PER_RUNNER
from .bench_runner import SETTINGS, NewProfile, Row, peak_megabytes_of_runner, timed_lines
from .gitea import OWNER, Gitea
from .hermes import Hermes
from .proxy import Proxy

READY_PULLS = 12
VERIFY_SECONDS = 10
POLLS_MEASURED = 5


@dataclass
class Poll:
    """The median of several polls in which nothing changes."""

    requests: float
    seconds: float
    megabytes: float


def measure(new_profile: NewProfile) -> Iterator[Row]:
    for part in (merges, waiting_for_ci, idle_backlog, fleet):
        with Gitea() as gitea:
            yield from part(new_profile, gitea)


def with_issues(gitea: Gitea, name: str, count: int, **details: object) -> str:
    """A new repository with that many labelled issues."""
    repo = gitea.users_repository(name)
    label = gitea.ask("POST", f"repos/{repo}/labels", {"name": "agent", "color": "#00aabb"})["id"]
    gitea.open(repo, "Task", labels=[label], **details)
    gitea.copy_first_issue(repo, count - 1)
    return repo


def open_pulls(gitea: Gitea, repo: str) -> list[dict[str, dict[str, str]]]:
    pages = (gitea.ask("GET", f"repos/{repo}/pulls?state=open&limit=50&page={page}") for page in itertools.count(1))
    return list(itertools.chain.from_iterable(itertools.takewhile(bool, pages)))


def report_ci(gitea: Gitea, repo: str, state: str) -> None:
    for pull in open_pulls(gitea, repo):
        gitea.ask("POST", f"repos/{repo}/statuses/{pull['head']['sha']}", {"context": "test", "state": state})


def merges(new_profile: NewProfile, gitea: Gitea) -> Iterator[Row]:
    """From the runner's start to its last merge. The verify takes its time only once the pull requests are open."""
    repo, proxy = with_issues(gitea, "ready", READY_PULLS), Proxy(gitea)
    with new_profile() as (hermes, _):
        seconds = hermes.home.with_name("seconds")
        seconds.write_text("0")
        settings = SETTINGS | {"review": "none", "max_open_prs": READY_PULLS, "sandbox_read": [str(seconds)]}
        hermes.set_up_for_gitea(gitea, repo, api_url=proxy.url, verify_command=f"sleep $(cat '{seconds}')", **settings)
        hermes.issues("run", "--once")
        report_ci(gitea, repo, "success")
        seconds.write_text(str(VERIFY_SECONDS))
        time.sleep(2)
        gitea.take_request_count()
        proxy.asked.clear()
        lines = list(timed_lines(hermes, "--once"))
        requests = gitea.take_request_count() / READY_PULLS
    merged = [at for at, line in lines if " merged #" in line]
    assert len(merged) == READY_PULLS, lines
    # The first needs no verify: its files have passed already.
    rate = (READY_PULLS - 1) * 60 / (merged[-1] - merged[0])
    what = f"{READY_PULLS} ready pull requests, with a verify of {VERIFY_SECONDS} s"
    yield f"{what}: merges a minute", f"{rate:.1f}", "at least 4.5", rate >= 4.5
    yield f"{what}: requests for each merge", f"{requests:.0f}", "at most 61", requests <= 61


def quiet_poll(hermes: Hermes, proxy: Proxy) -> Poll:
    """Runs a runner until it has settled, and measures its polls. Each begins with the list of pull requests."""
    proxy.asked.clear()
    with hermes.start("issues", "run", stdout=subprocess.DEVNULL) as runner:
        try:
            starts: list[int] = []
            while len(starts) < 2 * POLLS_MEASURED:
                assert runner.poll() is None, "the runner has exited"
                time.sleep(0.5)
                starts = [place for place, (_, it) in enumerate(proxy.asked) if re.search(r"/pulls\?.*page=1$", it)]
            megabytes = peak_megabytes_of_runner()
        finally:
            runner.terminate()
    polls = [proxy.asked[start:end] for start, end in itertools.pairwise(starts[-POLLS_MEASURED - 1 :])]
    seconds = statistics.median(poll[-1][0] - poll[0][0] for poll in polls)
    return Poll(statistics.median(map(len, polls)), seconds, megabytes)


def growth(what: str, small: Poll, large: Poll) -> Row:
    result = f"{small.seconds:.2f} and {large.seconds:.2f} s; {small.megabytes:.0f} and {large.megabytes:.0f} MB"
    holds = large.seconds <= 12 * small.seconds and large.megabytes <= 12 * small.megabytes
    return f"{what}: time and memory", result, "at most 12x", holds


def waiting_for_ci(new_profile: NewProfile, gitea: Gitea) -> Iterator[Row]:
    polls = []
    for count in (10, 100):
        repo, proxy = with_issues(gitea, f"waiting-{count}", count), Proxy(gitea)
        with new_profile() as (hermes, _):
            settings = SETTINGS | {"max_open_prs": 1000, "max_agents": 4, "poll_seconds": 1}
            hermes.set_up_for_gitea(gitea, repo, api_url=proxy.url, **settings)
            hermes.issues("run", "--once")
            assert len(open_pulls(gitea, repo)) == count
            report_ci(gitea, repo, "pending")
            polls.append(quiet_poll(hermes, proxy))
    requests = polls[-1].requests
    yield "a poll with 100 pull requests that wait for CI", f"{requests:.0f} requests", "at most 130", requests <= 130
    yield growth("the same with 10 and 100", *polls)


def idle_backlog(new_profile: NewProfile, gitea: Gitea) -> Iterator[Row]:
    """All issues have the queue's label, and a person has taken them."""
    polls = []
    for count in (20, 2_000, 20_000):
        repo = with_issues(gitea, f"idle-{count}", count, body="Words. " * 100, assignees=[OWNER])
        gitea.age(repo, 3600)
        with new_profile() as (hermes, _):
            proxy = Proxy(gitea)
            hermes.set_up_for_gitea(gitea, repo, api_url=proxy.url, **SETTINGS, poll_seconds=1)
            polls.append(quiet_poll(hermes, proxy))
    few, many, most = (poll.requests for poll in polls)
    result = f"{few:.0f}, {many:.0f} and {most:.0f} requests"
    yield "an idle poll of 20, 2,000 and 20,000 issues", result, "at most 2x", max(many, most) <= 2 * few
    yield growth("the same with 2,000 and 20,000", *polls[1:])


def fleet(new_profile: NewProfile, gitea: Gitea) -> Iterator[Row]:
    one, six = (pulls_per_minute(new_profile, gitea, runners) for runners in (1, 6))
    result = f"{one:.1f} and {six:.1f}: {six / one:.1f}x"
    yield "fleets of 1 and 6 on Gitea: pull requests a minute", result, "at least 4.5x", six >= 4.5 * one


def pulls_per_minute(new_profile: NewProfile, gitea: Gitea, runners: int) -> float:
    """As `bench_fleet.drain`: from the first bid to the last pull request."""
    issues = runners * ISSUES_PER_RUNNER
    repo, proxy = with_issues(gitea, f"fleet-{runners}", issues), Proxy(gitea)
    settings = SETTINGS | {"claim_settle_seconds": 2, "max_open_prs": 1000}
    settings["agent_command"] = f"sleep {AGENT_SECONDS}; touch $HERMES_ISSUES_NUMBER"

    def times_of(end: str) -> list[float]:
        return [at for at, request in list(proxy.asked) if request.startswith("POST") and request.endswith(end)]

    with contextlib.ExitStack() as stack:
        profiles = [stack.enter_context(new_profile())[0] for _ in range(runners)]
        for hermes in profiles:
            hermes.set_up_for_gitea(gitea, repo, api_url=proxy.url, **settings)
        for hermes in profiles:
            runner = stack.enter_context(hermes.start("issues", "run", stdout=subprocess.DEVNULL))
            stack.callback(runner.terminate)
        while len(times_of("/pulls")) < issues:
            time.sleep(1)
    assert len(open_pulls(gitea, repo)) == issues
    return issues * 60 / (times_of("/pulls")[-1] - times_of("/comments")[0])
