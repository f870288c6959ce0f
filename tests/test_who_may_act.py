"""Which claim a call means, and how a person stops a run, with Hermes's real sessions, subagents and cron."""

import json

import pytest
from devtools.hermes import tool_results
from devtools.sandbox import CLAIMED, PAUSED, call, say

CLOSE = call("issue_handoff", {"action": "close", "summary": "Done."})


def billed(hermes):
    issues = json.loads(hermes.issues("usage", "--json").stdout)["issues"]
    return {issue["issue_number"]: issue["tokens"]["in"] for issue in issues}


def test_a_chat_with_no_number_does_not_act_on_a_cron_runs_issue(hermes, github, tmp_path):
    github.open("Task")
    note = call("issue_comment_progress", {"note": "Hello."})
    github.script({"Tidy up": [CLOSE, note, say("No.")], "": [call("issue_claim", "$ordered"), say("Later.")]})
    hermes.issues("schedule", "--all", "--workdir", tmp_path)
    hermes.fire()

    hermes.chat("Tidy up")
    for refusal in tool_results(github.last_model_messages()):
        assert refusal["code"] == "no_claim"
        assert "acme/widgets#1 (a cron job's)" in refusal["error"]
    assert github.comments(1) == [CLAIMED, "Hermes: Turn finished on this issue. · tokens 200 in / 20 out"]


def test_each_subagent_hands_off_and_pays_for_the_issue_that_it_claimed(hermes, github, tmp_path):
    github.open("Task", copies=2)
    # The first closes its issue only after the second has claimed, which 1.0 took for the current claim.
    wait_for_second = call("terminal", {"command": "until [ -e claimed ]; do sleep 0.1; done"})
    github.script(
        {
            "Do the first": [call("issue_claim", {"issue_number": 1}), wait_for_second, CLOSE, say("Closed.")],
            "Do the second": [
                call("issue_claim", {"issue_number": 2}),
                call("write_file", {"path": str(tmp_path / "claimed"), "content": "yes"}, tokens=[5000, 10]),
                say("Not finished."),
            ],
            "": [call("delegate_task", {"tasks": [{"goal": "Do the first task"}, {"goal": "Do the second task"}]})],
        }
    )
    hermes.issues("schedule", "--all", "--workdir", tmp_path)
    hermes.fire()

    assert github.comments(1)[1].startswith("Hermes: closed — Done.")
    assert github.issue(2)["labels"] == ["in-progress"]
    # The parent's two calls go to one issue or the other, by which subagent was quicker.
    tokens = billed(hermes)
    assert 400 <= tokens[1] <= 500
    assert sum(tokens.values()) == 400 + 5200 + 200


@pytest.mark.parametrize(
    ("act", "reason"),
    [({"do": "label", "label": PAUSED}, "a person paused it"), ({"do": "close"}, "it was closed")],
)
def test_a_run_that_a_person_stops_has_its_tools_refused_and_its_tokens_billed(
    new_hermes, github, tmp_path, act, reason
):
    github.open("Task")
    # A hook looks at the issue once a minute, or when a third of the lease has passed.
    hermes = new_hermes("home", lease_seconds=6)
    work = call("terminal", {"command": "sleep 2"})
    more_work = call("write_file", {"path": str(tmp_path / "more"), "content": "x"}, tokens=[55_000, 10])
    github.script({"": [call("issue_claim", "$ordered"), work, {**more_work, "meanwhile": {**act, "issue": 1}}]})
    hermes.issues("schedule", "--all", "--workdir", tmp_path)

    refusal = hermes.fire()[-1]["content"]
    assert reason in refusal
    assert "call no more tools" in refusal
    assert not (tmp_path / "more").exists()
    assert billed(hermes) == {1: 55_300}
    assert github.comments(1) == [CLAIMED]


def test_an_issue_that_left_the_queue_between_two_runs_is_left_alone(new_hermes, github, tmp_path):
    github.open("Task", labels=["agent"])
    hermes = new_hermes("home", queue_label="agent", progress_enabled=False)
    github.script({"": [call("issue_claim", "$ordered"), say("Later.")]})
    hermes.issues("schedule", "--workdir", tmp_path)
    assert hermes.fire()

    github.do("unlabel", issue=1, label="agent")
    assert hermes.fire() == []
    assert github.comments(1) == [CLAIMED]
    assert hermes.issues("claimed").stdout.strip() == "This profile holds no issue."
