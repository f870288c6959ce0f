"""The last release and this checkout share a queue or a data folder, as they do while a fleet is being upgraded."""

import collections
import json
import os
import shutil
import subprocess

import pytest
from devtools.hermes import Hermes, git
from devtools.sandbox import BOT, CLAIMED
from test_fleet import go, start
from test_runner import BRANCH, eventually, is_gone, once, sleeper

ISSUES = 24
# Long enough for a rival's bid to arrive on a busy machine, so that the workers really do collide.
SETTLE_SECONDS = 0.2
RUNNERS_ISSUES = 6
RUNNER = {"worker": "runner", "queue_label": "agent", "agent": "command", "review": "none", "poll_seconds": 1}

needs_runner = pytest.mark.skipif(os.name == "nt", reason="the runner needs Linux or macOS")


@pytest.fixture
def old_hermes(github, tmp_path):
    """Makes a Hermes with the real release, its Python and its library. `cargo xtask test` builds that."""

    def make(name, **settings):
        hermes = Hermes(tmp_path / name, github)
        shutil.copytree(os.environ["LAST_RELEASE_SOURCES"], hermes.plugin_dir)
        hermes.set_up(**settings)
        hermes.issues("setup", "--build-only", "--library", os.environ["LAST_RELEASE_LIBRARY"])
        return hermes

    return make


@pytest.fixture
def profiles(old_hermes, new_hermes, github):
    """Each release has a worker on each of two tokens."""
    github.do("add_writer", login="hermes-two")
    return {
        f"{release}-{login}": make(f"{release}-{login}", login=login, claim_settle_seconds=SETTLE_SECONDS)
        for release, make in [("old", old_hermes), ("new", new_hermes)]
        for login in [BOT, "hermes-two"]
    }


def test_both_releases_drain_one_queue_and_no_issue_is_claimed_twice(profiles, github):
    github.open("task", copies=ISSUES)
    workers = {name: start(hermes, name, "drain") for name, hermes in profiles.items()}
    go(workers.values())
    told = collections.defaultdict(list)
    for name, worker in workers.items():
        for line in worker.stdout:
            told[int(line)].append(name)
        assert worker.wait() == 0

    wins = collections.Counter(name.split("-")[0] for names in told.values() for name in names)
    requests = github.do("take_traffic")["requests"]
    lost_bids = sum(request["method"] == "DELETE" and "/comments/" in request["path"] for request in requests)
    print(f"won: {dict(wins)}, lost bids: {lost_bids}")
    assert wins["old"] > 0
    assert wins["new"] > 0
    assert lost_bids > 0
    for number in range(1, ISSUES + 1):
        assert len(told[number]) == 1, f"#{number} went to {told[number]}"
        assert github.comments(number) == [CLAIMED, "Hermes: working", f"Hermes: closed — {told[number][0]}"]
        assert github.issue(number)["closed_at"]
        assert github.issue(number)["labels"] == []


def run_once_side_by_side(profiles):
    runners = [hermes.start("issues", "run", "--once", stdout=subprocess.PIPE) for hermes in profiles]
    try:
        for runner in runners:
            print(runner.communicate(timeout=180)[0])
            assert runner.returncode == 0
    finally:
        for runner in runners:
            runner.kill()


def pull_requests(github):
    return [issue for issue in github.do("issues") if issue["pull"]]


@needs_runner
def test_runners_of_both_releases_work_on_each_issue_once_and_merge_it_once(old_hermes, new_hermes, github, tmp_path):
    github.open("Task", labels=["agent"], copies=RUNNERS_ISSUES)
    repository = github.add_git()
    runs = tmp_path / "runs"
    runs.mkdir()
    (runs / "old").touch()
    (runs / "new").touch()

    def settings(release):
        # Agents wait until each release has started one, so that neither runner drains the queue alone.
        agent = f"""echo $HERMES_ISSUES_NUMBER >>{runs}/{release}
            for _ in $(seq 600); do [ -s {runs}/old ] && [ -s {runs}/new ] && break; sleep 0.1; done
            touch issue-$HERMES_ISSUES_NUMBER"""
        limits = {"max_agents": 1, "max_open_prs": RUNNERS_ISSUES, "claim_settle_seconds": SETTLE_SECONDS}
        # With a command to verify, runners take turns to merge.
        return {**RUNNER, **limits, "agent_command": agent, "verify_command": "true"}

    profiles = [old_hermes("old", **settings("old")), new_hermes("new", **settings("new"), sandbox_write=str(runs))]
    run_once_side_by_side(profiles)
    for _ in range(3):
        waiting = [pull for pull in pull_requests(github) if not pull["closed_at"]]
        if not waiting:
            break
        for pull in waiting:
            github.do("report_check", pull=pull["number"], name="test", conclusion="success")
        # The gate gives further checks a minute to appear.
        github.do("advance", seconds=61)
        run_once_side_by_side(profiles)

    numbers = list(range(1, RUNNERS_ISSUES + 1))
    by_old = [int(line) for line in (runs / "old").read_text().split()]
    by_new = [int(line) for line in (runs / "new").read_text().split()]
    assert by_old
    assert by_new
    assert sorted(by_old + by_new) == numbers
    assert [bool(pull["pull"]["merged"]) for pull in pull_requests(github)] == [True] * RUNNERS_ISSUES
    added_by_each_commit = git(repository, "log", "--first-parent", "--format=", "--name-only", "main").split()
    assert sorted(added_by_each_commit) == [f"issue-{number}" for number in numbers]
    assert [number for number in numbers if not github.issue(number)["closed_at"]] == []


@needs_runner
@pytest.mark.parametrize("opener", ["old", "new"])
def test_neither_release_pays_an_agent_for_what_the_other_has_done(opener, old_hermes, new_hermes, github, tmp_path):
    github.open("Task", labels=["agent"])
    github.add_git()
    (runs := tmp_path / "runs").mkdir()
    settings = RUNNER | {"agent_command": f"mktemp -p {runs} >>a", "review": "human"}
    old, new = old_hermes("old", **settings), new_hermes("new", **settings, sandbox_write=str(runs))

    def count_runs_after(*profiles):
        for hermes in profiles:
            github.do("advance", seconds=61)
            once(hermes)
        return len(list(runs.iterdir()))

    assert count_runs_after(*([old, new] if opener == "old" else [new, old])) == 1
    github.do("comment", issue=2, body="One more line, please.")
    assert count_runs_after(new, old, new) == 2
    github.do("comment", issue=2, body="And another.")
    assert count_runs_after(old, new) == 3
    github.do("report_check", pull=2, name="test", conclusion="success")
    github.do("approve", pull=2)
    assert count_runs_after(new) == 3
    assert github.issue(1)["closed_at"]


@needs_runner
def test_this_version_takes_over_the_data_folder_of_a_killed_runner_of_the_release(old_hermes, built, github):
    github.open("Task", labels=["agent"])
    repository = github.add_git()
    seconds = f"603.{os.getpid()}"
    usage = json.dumps({"usage": {"in": 100, "out": 10, "model": "m", "cost": 0.25}})
    hermes = old_hermes("home", **RUNNER, agent_command=f"echo half >first; echo '{usage}'; sleep {seconds}")

    def cost():
        return json.loads(hermes.issues("usage", "--json").stdout)["total_cost"]

    with hermes.start("issues", "run") as runner:
        try:
            (agent,) = eventually(lambda: sleeper(seconds))
            eventually(lambda: cost() == 0.25)
        finally:
            runner.kill()
    assert len(hermes.workspaces()) == 1
    assert not is_gone(agent)

    shutil.rmtree(hermes.plugin_dir)
    shutil.rmtree(hermes.data_dir / "lib")
    hermes.copy_installation(built)
    hermes.set_up(**RUNNER, agent_command="cp first second")
    assert once(hermes)["pull_requests_opened"] == 1
    assert git(repository, "show", f"{BRANCH}:first") == "half"
    assert git(repository, "show", f"{BRANCH}:second") == "half"
    assert is_gone(agent)
    assert hermes.workspaces() == []
    assert cost() == 0.25
