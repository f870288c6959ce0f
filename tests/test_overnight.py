"""A backlog worked through Hermes's own cron."""

import json

from devtools.hermes import tool_results
from devtools.sandbox import CLAIMED, PAUSED, call, say

CLAIM = call("issue_claim", "$ordered")


def hand_off(action, summary, **args):
    return call("issue_handoff", {"action": action, "summary": summary, **args})


def test_a_mixed_backlog(hermes, github, tmp_path):
    agent = ["agent"]
    blocker = github.open("Blocker", labels=agent)
    github.open("By an outsider", labels=agent, author="outsider")
    endless = github.open("Endless", labels=agent)
    costly = github.open("Costly", labels=agent)
    unclear = github.open("Unclear", labels=agent)
    blocked = github.open("Urgent but blocked", labels=["agent", "p0"], blocked_by=[blocker])
    urgent = github.open("Urgent", labels=["agent", "p0"])
    pr = github.do("open_pull", issue=urgent)
    hermes.set_up(queue_label="agent", priority_labels="p0", token_budget=10_000, progress_enabled=False)
    hermes.issues("schedule", "--workdir", tmp_path)

    def run(*steps):
        github.script({"": [CLAIM, *steps, say("Reported.")]})
        return hermes.fire()

    def worked_on(*steps):
        return tool_results(run(*steps))[0]["issue_number"]

    assert worked_on(hand_off("review", "Ready.", pull_request=pr)) == urgent
    assert worked_on(hand_off("close", "Done.")) == blocker
    assert worked_on(hand_off("close", "Done.")) == blocked
    assert [worked_on() for _ in range(3)] == [endless] * 3

    spending = [call("read_file", {"path": f"{tokens}.txt"}, tokens=[tokens, 0]) for tokens in (8000, 2000, 1)]
    messages = run(*spending)
    _, warned, *refused = [message["content"] for message in messages if message["role"] == "tool"]
    assert "Working the issue queue" in next(m["content"] for m in messages if m["role"] == "user")
    assert f"#{costly} has used 8110 of its 10000 tokens" in warned
    assert [list(json.loads(result)) for result in refused] == [["error"]] * 2
    assert all("Stop now" in result for result in refused)

    assert worked_on(hand_off("block", "Tabs or spaces?")) == unclear
    assert run() == []
    morning = hermes.issues("list").stdout
    for words in ("Waiting for a person (5)", "Tabs or spaces?", f"pull request #{pr}: in review"):
        assert words in morning

    github.do("comment", issue=unclear, body="Tabs.")
    github.do("unlabel", issue=unclear, label=PAUSED)
    brief = tool_results(run(hand_off("close", "Used tabs.")))[0]["brief"]
    assert [said["text"].splitlines()[0] for said in brief["discussion"]] == [
        "Hermes: needs a human — Tabs or spaces?",
        "Tabs.",
    ]

    issues = {issue["title"]: issue for issue in github.do("issues")}
    assert [title for title, issue in issues.items() if issue["closed_at"]] == [
        "Blocker",
        "Unclear",
        "Urgent but blocked",
    ]
    assert [title for title, issue in issues.items() if PAUSED in issue["labels"]] == ["Endless", "Costly"]
    assert issues["By an outsider"]["comments"] == []
    assert [text[:45] for text in github.comments(endless)] == [
        CLAIMED[:45],
        "Hermes: needs a human — 3 unattended attempts",
    ]
    assert "budget of 10000 tokens" in github.comments(costly)[1]


def test_an_idle_queue_and_an_outage_cost_no_model_call_and_a_lasting_error_costs_one(hermes, github, tmp_path):
    hermes.issues("schedule", "--workdir", tmp_path, "--all")
    assert hermes.fire() == []

    def break_github(status, *headers):
        answer = {"answer": {"status": status, "headers": headers, "body": {"message": "GitHub's own words"}}}
        github.do("faults", faults=[{"on": "*", "times": 100, "effect": answer}])

    github.open("Waiting")
    break_github(503)
    assert hermes.fire() == []
    break_github(401)
    told = json.dumps(hermes.fire())
    assert "`unauthorized`" in told
    assert "own words" not in told
    assert hermes.fire() == []

    break_github(403, ("x-github-sso", "required; url=https://github.example/sso?request=1"))
    assert "Authorise the token" in json.dumps(hermes.fire())
    break_github(403, ("x-github-sso", "required; url=https://github.example/sso?request=2"))
    assert hermes.fire() == []

    with (hermes.plugin_dir / "Cargo.toml").open("a") as manifest:
        manifest.write("# A new version.\n")
    assert "hermes issues setup" in json.dumps(hermes.fire())
    assert hermes.fire() == []
    assert hermes.cron_jobs()[0]["last_status"] == "ok"


def test_the_ticker_runs_a_queue_whose_name_has_quotes(hermes, github, tmp_path):
    name = """it's "ours" $(x) \\ é"""
    github.open("Task", labels=["agent"])
    hermes.set_up(queues={name: {"queue_label": "agent"}})
    hermes.issues("schedule", "--queue", name, "--workdir", tmp_path)
    hermes.issues("schedule", "--queue", name, "--every", "5m")
    (job,) = hermes.cron_jobs()
    assert (job["name"], job["schedule"]["minutes"], job["workdir"]) == (f"issues-{name}", 5, str(tmp_path.resolve()))

    github.script({"": [CLAIM, hand_off("close", "Done.")]})
    hermes.python(f"from cron import jobs; jobs.trigger_job({job['id']!a})")
    hermes.run("cron", "tick")
    assert github.issue(1)["closed_at"]

    hermes.issues("schedule", "--queue", name, "--remove")
    assert hermes.cron_jobs() == list((hermes.home / "scripts").iterdir()) == []
