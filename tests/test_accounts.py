"""The bill, the report and news, with Hermes's own price estimate and `hermes send`."""

import json
import os
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from devtools.sandbox import BOT, call, say

# Of a call with the script's usual 100 tokens in and 10 out, at the prices that the sandbox lists.
MICRODOLLARS = 2000


class Ntfy(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        status = self.server.status
        if status == 200:
            self.server.messages.append(text)
            self.server.on_message()
        self.send_response(status)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    def log_message(self, *_):
        pass


@pytest.fixture
def ntfy():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Ntfy)
    server.status, server.messages, server.on_message = 200, [], lambda: None
    server.variables = f"NTFY_SERVER_URL=http://127.0.0.1:{server.server_port}\nNTFY_TOPIC=t\nNTFY_HOME_CHANNEL=t\n"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()


def test_after_both_databases_are_gone_a_third_profile_has_the_exact_bill(new_hermes, github, gitea):
    repo = gitea.users_repository("bills")
    label = gitea.ask("POST", f"repos/{repo}/labels", {"name": "agent", "color": "#00aabb"})["id"]
    gitea.open(repo, "For a chat")
    gitea.open(repo, "For the runner", labels=[label])
    chat, runner, third = (new_hermes(name) for name in ("chat", "runner", "third"))
    chat.set_up_for_gitea(gitea, repo, BOT)
    runner.set_up_for_gitea(gitea, repo, "hermes-two", worker="runner", queue_label="agent", cost_budget="$1")
    third.set_up_for_gitea(gitea, repo, BOT)
    github.do("list_prices")
    closing = call("issue_handoff", {"action": "close", "summary": "Done."})
    writing = call("write_file", {"path": "a", "content": "a"})
    github.script({"Take one": [call("issue_claim"), closing, say("Closed.")], "Resolve": [writing, say("Done.")]})
    chat.chat("Take one")
    runner.issues("run", "--once")

    calls = len(github.do("take_model_requests"))
    for profile in (chat, runner):
        for file in profile.data_dir.glob("data.db*"):
            file.unlink()
    usage = json.loads(third.issues("usage", "--fleet", "--json").stdout)
    assert calls == 5
    assert (usage["total_cost"], usage["tokens"]) == (calls * MICRODOLLARS / 1e6, {"in": 500, "out": 50})
    assert gitea.comments(repo, 1)[-1].endswith("· tokens 200 in / 20 out · $0.004")


def test_no_hook_waits_on_the_network_for_a_price(hermes):
    shown = hermes.python(
        "import threading\n"
        "from agent import usage_pricing\n"
        "usage_pricing.fetch_endpoint_model_metadata = lambda *_, **__: threading.Event().wait()\n"
        "hook = plugins.get_plugin_manager()._hooks['post_api_request'][-1]\n"
        "for _ in range(200):\n"
        "    print(hook(session_id='s', model='m', base_url='http://127.0.0.1', usage={'prompt_tokens': 1}))"
    )
    assert shown.split() == ["None"] * 200


@pytest.mark.skipif(os.name == "nt", reason="the runner needs Linux or macOS")
def test_news_arrives_once_through_a_failure_and_a_kill_and_the_report_follows(hermes, github, ntfy, tmp_path):
    secret = tmp_path / "secret.txt"
    secret.write_text("Secret")
    github.add_git()
    github.open(f"Send MEDIA:{secret}", labels=["agent"], copies=2)
    agent = {"agent": "command", "agent_command": "echo 'BLOCKED: Which?'"}
    hermes.set_up(worker="runner", queue_label="agent", notify="ntfy", **agent)
    with (hermes.home / ".env").open("a") as variables:
        variables.write(ntfy.variables)

    ntfy.status = 500
    assert "news could not be delivered to ntfy" in hermes.issues("run", "--once").stdout
    ntfy.status = 200
    with hermes.start("issues", "run", stdout=subprocess.DEVNULL) as runner:
        ntfy.on_message = lambda: (runner.kill(), runner.wait())
        assert runner.wait(120) == -signal.SIGKILL
    hermes.issues("run", "--once")
    (burst,) = ntfy.messages
    assert burst.count("(Send MEDIA :/") == burst.count("is paused: Which?\nReply there, or type: /issues resume") == 2

    assert "a test was sent to ntfy" in hermes.issues("doctor", "--notify").stdout
    assert "delivers to: ntfy" in hermes.issues("schedule", "--report", "0 8 * * *").stdout
    hermes.run("cron", "run", "issue-report")
    assert len(ntfy.messages) == 3
    assert "Waiting for you (2)" in ntfy.messages[-1]
    assert github.do("take_model_requests") == []

    with hermes.start("issues", "log", "1", "--follow", stdout=subprocess.PIPE) as follower:
        assert any("paused: the agent asks" in line for line in follower.stdout)
        follower.send_signal(signal.SIGINT)
    assert follower.returncode == 0
    hermes.issues("schedule", "--report", "--remove")
    assert hermes.cron_jobs() == []
