"""What else runs in a Hermes beside a chat: shells, webhooks, reviews of memory, compression and the gateway."""

import json
import os
import subprocess

import pytest
from devtools.hermes import PLUGIN, SCRIPTS, TOKEN_VARIABLE, tool_results
from devtools.sandbox import BOT, CLAIMED, call, say, token_of
from devtools.servers import Irc, SocksToSandbox
from test_runner import once


def run_agent(hermes, prompt, **options):
    """One turn as the gateway would run it, and then whatever it started in the background."""
    model = {"provider": "custom", "base_url": f"{hermes.sandbox.url}/v1", "api_key": "none", "model": "scripted"}
    hermes.python(
        "import threading\nfrom run_agent import AIAgent\n"
        f"AIAgent(quiet_mode=True, **{model | options!a}).run_conversation({prompt!a})\n"
        "[thread.join(60) for thread in threading.enumerate() if thread.name == 'bg-review']"
    )


def test_an_agents_shell_does_not_get_the_token_and_the_tools_still_do(hermes, github, tmp_path):
    github.open("Task")
    show = call("terminal", {"command": f'echo "token=[${TOKEN_VARIABLE}]"'})
    github.script({"": [show, call("issue_claim"), say("Done.")]})
    hermes.issues("schedule", "--all", "--workdir", tmp_path)
    in_cron = tool_results(hermes.fire())
    github.open("Another")
    hermes.chat("Go", toolsets=f"{PLUGIN},terminal")
    for shown, claimed in (in_cron, tool_results(github.last_model_messages())):
        assert (shown["output"].strip(), claimed["ok"]) == ("token=[]", True)


def test_a_webhook_run_is_unattended(hermes, github):
    github.open("By a stranger", author="outsider")
    github.open("Costly")
    hermes.set_up(token_budget=1000)
    hermes.change_config(platforms={"webhook": {"enabled": True}})
    note = call("issue_comment_progress", {"note": "More."}, tokens=[5000, 0])
    github.script({"Go": [call("issue_claim", {"issue_number": n}) for n in (1, 2)] + [note, say("Done.")]})
    run_agent(hermes, "Go", platform="webhook", enabled_toolsets=[PLUGIN])
    strangers, own, over_budget = tool_results(github.last_model_messages())
    assert (strangers.get("code"), own["ok"]) == ("not_claimable", True)
    assert "Stop now" in over_budget["error"]
    assert "webhook" in hermes.issues("doctor").stdout


def test_the_review_of_memory_posts_nothing(hermes, github):
    github.open("Task")
    hermes.set_up(progress_include_reply=True, progress_min_interval_seconds=0)
    hermes.change_config(memory={"nudge_interval": 1, "memory_enabled": True})
    github.script({"Take one": [call("issue_claim"), say("Working.")], "": [say("The user lives in Lyon.")]})
    run_agent(hermes, "Take one", platform="cli", enabled_toolsets=[PLUGIN, "memory"])
    assert len(github.do("take_model_requests")) == 3
    assert [text.split(" · ")[0] for text in github.comments(1)] == [CLAIMED, "Hermes: Working."]


@pytest.mark.parametrize("in_place", [True, False])
def test_after_compression_the_run_keeps_its_claim_and_is_told_how_to_get_the_brief(hermes, github, tmp_path, in_place):
    github.open("Task")
    hermes.change_config(
        compression={"in_place": in_place, "protect_first_n": 1, "protect_last_n": 2},
        agent={"max_turns": 14},
        # A review of skills would follow so many steps, and race the end of the process.
        skills={"creation_nudge_interval": 0},
    )
    for number in range(9):
        (tmp_path / f"{number}.txt").write_text(f"line of file {number}\n" * 400)
    reads = [call("read_file", {"path": f"{number}.txt"}) for number in range(9)]
    reads[-1]["tokens"] = [65_000, 10]
    github.script({"": [call("issue_claim", "$ordered"), *reads]})
    hermes.issues("schedule", "--all", "--workdir", tmp_path)
    hermes.run("cron", "run", "issues-default", check=False)

    requests = github.do("take_model_requests")
    lengths = [len(request["messages"]) for request in requests]
    assert lengths != sorted(lengths), "Hermes did not compress"
    assert "to read its brief again" in json.dumps(requests[-1])
    (usage,) = json.loads(hermes.issues("usage", "--json").stdout)["issues"]
    # Hermes reports no tokens for the summary that it asks for at the limit of turns. 0.22 offers tools with that.
    reported = [request for request in requests if "maximum number of tool-calling" not in json.dumps(request)]
    assert usage["tokens"]["out"] == 10 * len(reported)
    assert ("in_place" in hermes.issues("doctor", check=False).stdout) != in_place


@pytest.fixture
def irc(hermes):
    """A chat with the real gateway."""
    irc = Irc()
    chat = {"SERVER": "127.0.0.1", "PORT": irc.port, "CHANNEL": "#ops", "USE_TLS": "false", "ALLOW_ALL_USERS": "true"}
    with (hermes.home / ".env").open("a") as variables:
        variables.writelines(f"IRC_{name}='{value}'\n" for name, value in chat.items())
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    gateway = subprocess.Popen([SCRIPTS / "hermes", "gateway", "run"], env=hermes.environment(), **quiet)
    try:
        irc.welcome()
        yield irc
    finally:
        gateway.kill()
        gateway.wait()


def test_other_chats_go_on_while_slash_issues_waits_for_github(github, irc):
    github.do("faults", faults=[{"on": "*", "times": 100, "effect": "hang"}])
    irc.say("ann", "/issues help")
    while "hermes issues --help" not in irc.next_reply()[1]:
        pass
    irc.say("bob", "/issues")
    while not github.do("take_traffic")["connections"]:
        pass
    irc.say("cyd", "/issues help")
    assert irc.next_reply()[0] == "cyd"
    # Bob's request has not been given up and sent again.
    assert github.do("take_traffic")["requests"] == []


@pytest.mark.skipif(os.name == "nt", reason="the runner needs Linux or macOS")
def test_the_runners_question_is_answered_in_a_chat(hermes, github, irc):
    github.open("Task", labels=["agent"])
    github.add_git()
    agent = "if grep -q 'Use spaces'; then touch a; else echo 'BLOCKED: Tabs or spaces?'; fi"
    hermes.set_up(worker="runner", queue_label="agent", agent="command", agent_command=agent)
    assert once(hermes)["paused"] == 1
    irc.say("ann", "/issues Resume acme/widgets#1  Use spaces, it's  the style.")
    while "acme/widgets#1 is resumed" not in irc.next_reply()[1]:
        pass
    assert github.comments(1)[-1] == "From a terminal or a chat: Use spaces, it's  the style."
    assert once(hermes)["pull_requests_opened"] == 1


def test_github_is_reached_through_a_socks_proxy(hermes, github, tmp_path):
    proxy = SocksToSandbox(github.url, tmp_path)
    hermes.change_config(
        plugins={"entries": {PLUGIN: {"settings": {"repo": "acme/widgets", "api_url": "https://localhost:9"}}}}
    )
    direct = {name: value for name, value in hermes.environment().items() if not name.lower().endswith("_proxy")}
    trust = {"SSL_CERT_FILE": str(proxy.certificate), TOKEN_VARIABLE: token_of(BOT)}
    for scheme in ("socks5", "socks5h"):
        variables = direct | trust | {"ALL_PROXY": f"{scheme}://127.0.0.1:{proxy.port}"}
        assert "Nothing is ready" in hermes.run(hermes.plugin_dir, "list", program="python", env=variables).stdout
