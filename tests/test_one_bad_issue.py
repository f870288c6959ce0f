"""An issue that fails, hangs or is busy holds up no other, across real processes and threads."""

import json
import subprocess

from devtools.hermes import SCRIPTS
from devtools.sandbox import CLAIMED, call


def refuse_comments_on_1(github, status):
    effect = {"answer": {"status": status, "headers": [], "body": {"message": "No"}}}
    github.do("faults", faults=[{"on": "POST /issues/1/comments", "times": 1000, "effect": effect}])


def test_a_cron_job_goes_on_while_comments_on_one_issue_fail(hermes, github, tmp_path):
    github.open("Task", copies=2)
    hermes.issues("claim", "1")
    refuse_comments_on_1(github, 500)
    assert json.loads(hermes.issues("note", "Stuck.", "--json", check=False).stdout)["queued"]

    github.script(
        {"": [call("issue_claim", "$ordered"), call("issue_handoff", {"action": "close", "summary": "Done."})]}
    )
    hermes.issues("schedule", "--all", "--workdir", tmp_path)
    hermes.fire()
    assert github.comments(2)[1].startswith("Hermes: closed — Done.")
    assert "acme/widgets#1 has been failing" in hermes.issues("doctor").stdout


def test_force_frees_an_issue_whose_note_was_refused(hermes, github):
    github.open("Task")
    hermes.issues("claim", "1")
    refuse_comments_on_1(github, 403)
    assert hermes.issues("note", "Stuck.", check=False).returncode == 1

    assert "Dropped: 1 unsent write." in hermes.issues("release", "1", "--force").stdout
    assert github.issue(1)["labels"] == []
    github.do("faults", faults=[])
    assert "acme/widgets#1 claimed" in hermes.issues("claim").stdout


def test_a_request_that_hangs_holds_up_no_note_on_another_issue(hermes, github):
    github.open("Task", copies=2)
    hermes.issues("claim", "2")
    github.do("faults", faults=[{"on": "GET /issues/1/comments", "times": 1000, "effect": "hang"}])
    github.do("take_traffic")
    hanging = subprocess.Popen([SCRIPTS / "hermes", "issues", "claim", "1"], env=hermes.environment())
    try:
        while not github.do("take_traffic")["connections"]:
            assert hanging.poll() is None
        hermes.issues("note", "2", "At once.")
        assert hanging.poll() is None
    finally:
        hanging.kill()
        hanging.wait()
    assert github.comments(2) == [CLAIMED, "Hermes: At once."]


def test_three_sessions_wait_out_their_settle_time_side_by_side(new_hermes, github):
    github.open("Task", copies=3)
    hermes = new_hermes("home", claim_settle_seconds=4)
    claimed = hermes.python(
        "import json\n"
        "from concurrent.futures import ThreadPoolExecutor\n"
        "from tools.registry import registry\n"
        "claim = lambda name: json.loads(registry.dispatch('issue_claim', {}, session_id=name))['issue_number']\n"
        "print(sorted(ThreadPoolExecutor(3).map(claim, 'abc')))"
    )
    assert claimed == "[1, 2, 3]"
    # Each bids, waits, and then labels. One after the other, a label would come before the second bid.
    posts = [entry for entry in map(json.dumps, github.do("take_traffic")["requests"]) if "POST" in entry]
    assert all("/comments" in post for post in posts[:3])
