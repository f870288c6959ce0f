"""Workers of release 1.0 and of this checkout share one queue, as they do while a fleet is being upgraded."""

import collections
import os
import shutil

import pytest
from devtools.hermes import Hermes
from devtools.sandbox import BOT, CLAIMED
from test_fleet import go, start

ISSUES = 24
# Long enough for a rival's bid to arrive on a busy machine, so that the workers really do collide.
SETTLE_SECONDS = 0.2


@pytest.fixture
def old_hermes(github, tmp_path):
    """Makes a Hermes with the real 1.0, its Python and its library. `cargo xtask test` builds that."""

    def make(name, **settings):
        hermes = Hermes(tmp_path / name, github)
        shutil.copytree(os.environ["RELEASE_1_0_SOURCES"], hermes.plugin_dir)
        hermes.set_up(**settings)
        hermes.issues("setup", "--build-only", "--library", os.environ["RELEASE_1_0_LIBRARY"])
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
        # Release 1.0 ends a handoff with its tokens even if there are none.
        comments = [text.split(" · tokens")[0] for text in github.comments(number)]
        assert comments == [CLAIMED, "Hermes: working", f"Hermes: closed — {told[number][0]}"]
        assert github.issue(number)["closed_at"]
        assert github.issue(number)["labels"] == []
