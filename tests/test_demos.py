"""The demos' own stories, which are also the pipeline's test through Hermes's cron."""

import json

from devtools import demo, demo_auto
from devtools.hermes import git, tool_results


def test_a_proven_fix_merges_alone_a_cheat_is_held_and_a_bad_merge_is_reverted(hermes, github, capsys):
    repository = demo_auto.tell(hermes, github)
    shown = capsys.readouterr().out
    print(shown)
    subjects = git(repository, "log", "-3", "--format=%s", "main").splitlines()
    assert subjects == ['Revert "Read typed prices" (#7)', "Read typed prices (#6)", "Count the first item (#2)"]
    assert "the base's tests fail with it" in github.comments(3)[-1]
    assert "fewer than 5 have merged since" in github.comments(5)[-1]
    assert "1 merged without a person, 0 with one, and 1 more reverted" in shown
    assert "Waiting for you (2)" in shown


def test_one_issue_is_closed_and_one_is_merged_with_no_false_alarm(hermes, github, capsys):
    demo.queue(hermes, github)
    demo.copilot(hermes, github)
    shown = capsys.readouterr().out
    assert all(words in shown for words in ("Held by this profile", "Turn finished", "Hermes: closed — `login()`"))
    assert github.issue(1)["closed_at"]
    assert github.comments(4) == ["Hermes: closed — #5 is merged."]
    assert not any(alarm in shown for alarm in ("needs a human", "needs_human", "unknown", "FAIL"))


def test_two_copilot_queues_reach_merged_through_a_stall_a_failing_check_and_reviews(hermes, github, monkeypatch):
    turns, take = [], github.do

    def recording(order, **details):
        answer = take(order, **details)
        turns.extend(answer[-1:] if order == "take_model_requests" else [])
        return answer

    monkeypatch.setattr(github, "do", recording)
    demo.pipeline(hermes, github)

    merged = {
        issue["pull"]["written_for"]: issue["number"] for issue in github.do("issues")[2:] if issue["pull"]["merged"]
    }
    assert merged == {1: 5, 2: 4}
    assert github.comments(3) == ["Hermes: closing this, since #5 supersedes it."]
    assert [text.split()[1] for text in github.comments(4)] == ["@copilot", "reviewing", "approved"]
    # Two reviews and two pieces of news: no other tick woke the model.
    assert sorted(len(tool_results(turn["messages"])) for turn in turns) == [0, 0, 2, 2]
    assert all(tool["function"]["name"].startswith("issue_") for turn in turns for tool in turn["tools"])
    assert all("Reviewing Copilot's pull request" in json.dumps(turn["messages"]) for turn in turns)
