"""Real processes that load the built library and share one queue over HTTP."""

import collections
import contextlib
import random
import subprocess

import pytest
from devtools.hermes import ROOT
from devtools.sandbox import BOT, CLAIMED


@pytest.fixture(params=[[BOT], [BOT, "hermes-two"]], ids=["one token", "two tokens"])
def fleet(request, new_hermes, github):
    github.do("add_writer", login="hermes-two")
    logins = request.param
    return lambda **settings: [new_hermes(f"p{n}", login=logins[n % len(logins)], **settings) for n in range(8)]


def start(hermes, session, mode):
    command = [hermes.scripts / "python", ROOT / "tests/devtools/worker.py", hermes.plugin_dir, session, mode]
    return subprocess.Popen(command, env=hermes.environment(), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def go(workers):
    assert all(worker.stdout.readline() == "ready\n" for worker in workers)
    for worker in workers:
        worker.stdin.close()


def test_eight_that_claim_at_once_each_get_an_issue_for_few_requests(fleet, github):
    github.open("task", copies=20)
    workers = [start(hermes, "s", "once") for hermes in fleet(claim_settle_seconds=2)]
    go(workers)
    held = [int(worker.stdout.read()) for worker in workers]
    requests = len(github.do("take_traffic")["requests"])
    print(f"{requests / 8} requests each")
    assert len(set(held)) == 8
    assert requests <= 8 * 25
    assert [github.comments(n) for n in range(1, 21)] == [[CLAIMED] * (n in held) for n in range(1, 21)]


def test_eight_that_are_killed_at_random_close_each_of_200_issues_once(fleet, github):
    github.open("task", copies=200)
    profiles = fleet(claim_settle_seconds=0.05, max_attempts=100)
    rng, told, kills = random.Random(1), collections.defaultdict(list), 0

    def note_claims(session, lines):
        for line in lines:
            told[int(line)].append(session)

    # One claim is sure to be left to expire, wherever the kills fall.
    quitter = start(profiles[0], "quitter-0", "once")
    go([quitter])
    note_claims("quitter-0", quitter.stdout)
    for wave in range(10):
        sessions = [f"p{n}-{wave}" for n in range(8)]
        workers = [start(hermes, session, "drain") for hermes, session in zip(profiles, sessions, strict=True)]
        go(workers)
        while wave == 0 and kills < 30:
            n = rng.randrange(8)
            if not (line := workers[n].stdout.readline()):
                break
            # Some way into its work on that issue, or into its next claim.
            with contextlib.suppress(subprocess.TimeoutExpired):
                workers[n].wait(rng.uniform(0, 0.15))
            workers[n].kill()
            note_claims(sessions[n], [line, *workers[n].stdout])
            kills += 1
            # Half resume their session. The rest leave its claim to expire.
            sessions[n] += rng.choice(["", "+"])
            workers[n] = start(profiles[n], sessions[n], "drain")
            go([workers[n]])
        for worker, session in zip(workers, sessions, strict=True):
            note_claims(session, worker.stdout)
            assert worker.wait() == 0
        if all(issue["closed_at"] for issue in github.do("issues")):
            break
        github.do("advance", seconds=3700)

    print(f"{kills} kills, {sum(len(set(sessions)) > 1 for sessions in told.values())} takeovers")
    assert kills >= 5
    assert len(set(told[1])) == 2
    closes = collections.Counter(
        r["path"] for r in github.do("take_traffic")["requests"] if "state" in (r["body"] or {})
    )
    assert len(closes) == 200
    assert set(closes.values()) == {1}
    for number in range(1, 201):
        comments = github.comments(number)
        (closing,) = [text for text in comments if text.startswith("Hermes: closed")]
        # Whoever held it before the closer was killed, and its lease had run out.
        assert closing.split()[3] == max(told[number], key=lambda session: session.split("-")[1])
        assert comments.count(CLAIMED) >= len(set(told[number]))
        assert github.issue(number)["labels"] == []
        assert len({session.split("-")[1][0] for session in told[number]}) == len(set(told[number]))
