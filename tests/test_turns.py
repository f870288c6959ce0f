"""The queue through real turns of `hermes chat`."""

from devtools.hermes import PLUGIN, tool_results
from devtools.sandbox import BOT, CLAIMED, call, say, token_of


def test_claim_note_progress_line_resume_and_release(hermes, github):
    github.open("Fix it", body="Use `Vec<u8>`<!-- hidden -->.")
    github.script(
        {
            "Start": [call("issue_claim"), call("issue_comment_progress", {"note": "Found 🐛"}), say("Working.")],
            "Stop": [call("issue_handoff", {"action": "release", "summary": "Later."}), say("Released.")],
        }
    )
    assert hermes.chat("Start").endswith("Working.")
    claimed, noted = tool_results(github.last_model_messages())
    assert (claimed["issue_number"], claimed["brief"]["body"], noted["ok"]) == (1, "Use `Vec<u8>`.", True)
    assert "#1 · Fix it" in hermes.slash("claimed")

    hermes.chat("Stop", resume=True)
    prompt = [m["content"] for m in github.last_model_messages() if m["role"] == "user"][-1]
    assert "You hold acme/widgets#1" in prompt
    assert github.comments(1) == [
        CLAIMED,
        "Hermes: Found 🐛",
        "Hermes: Turn finished on this issue. · tokens 300 in / 30 out",
        "Hermes: released back to the queue — Later. · tokens 400 in / 40 out",
    ]
    assert github.issue(1)["labels"] == github.issue(1)["assignees"] == []
    assert "500 in" in hermes.issues("usage").stdout
    holds_token = [f.name for f in hermes.home.rglob("*") if f.is_file() and token_of(BOT).encode() in f.read_bytes()]
    assert holds_token == [".env"]


def test_a_wrong_argument_reaches_the_model_as_an_error_and_the_skill_can_be_read(hermes, github):
    github.open("Fix it")
    skill = call("skill_view", {"name": f"{PLUGIN}:issue-queue"})
    github.script({"Go": [call("issue_claim", {"number": 1}), skill, call("issue_claim", {"issue_number": "#1"})]})
    hermes.chat("Go", toolsets=f"{PLUGIN},skills")
    requests = github.do("take_model_requests")
    offered = {tool["function"]["name"] for tool in requests[0]["tools"]}
    assert {name for name in offered if name.startswith("issue_")} == {
        "issue_claim",
        "issue_comment_progress",
        "issue_handoff",
    }
    refused, taught, claimed = tool_results(requests[-1]["messages"])
    assert (refused["code"], claimed["ok"]) == ("invalid_argument", True)
    assert "Hand off" in taught["content"]


def test_a_subagents_tokens_count_toward_its_parents_issue(hermes, github, tmp_path):
    github.open("Fix it")
    delegate = call("delegate_task", {"goal": "Look around"})
    close = call("issue_handoff", {"action": "close", "summary": "Done."})
    github.script({"Look around": [{"say": "Seen.", "tokens": [7000, 70]}], "": [call("issue_claim"), delegate, close]})
    # A cron run waits for its subagents. In a chat they would race with the handoff.
    hermes.issues("schedule", "--all", "--workdir", tmp_path)
    hermes.fire()
    assert github.comments(1) == [CLAIMED, "Hermes: closed — Done. · tokens 7300 in / 100 out"]


def test_hermes_keeps_running_on_a_corrupt_database_and_leaves_it_alone(hermes, github):
    github.open("Fix it")
    (hermes.data_dir / "data.db").write_text("not a database " * 500)
    github.script({"Go": [call("issue_claim"), say("It failed.")]})
    assert hermes.chat("Go").endswith("It failed.")
    assert tool_results(github.last_model_messages())[0]["code"] == "database_corrupt"
    assert (hermes.data_dir / "data.db").read_text() == "not a database " * 500
