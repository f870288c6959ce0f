"""Hermes as its own installer leaves it: a Python with no packages, to whose import path a launcher adds them."""

import json
import os
import re
import subprocess

import pytest
from devtools.hermes import SCRIPTS
from devtools.sandbox import call, say
from test_runner import eventually, once, set_up

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the runner needs Linux or macOS")


@pytest.fixture
def hermes(hermes, github, tmp_path):
    subprocess.run([SCRIPTS / "python", "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    hermes.scripts = tmp_path / "bare/bin"
    (packages,) = SCRIPTS.parent.glob("lib/*/site-packages")
    (hermes.scripts / "hermes").write_text(
        f"#!{hermes.scripts}/python -I\nimport site, sys\nsite.addsitedir({str(packages)!r})\n"
        "from hermes_cli.main import main\nsys.exit(main())\n"
    )
    (hermes.scripts / "hermes").chmod(0o755)
    github.open("Task", labels=["agent"])
    github.add_git()
    return hermes


def test_the_default_agent_starts(hermes, github):
    set_up(hermes)
    github.script({"Resolve the issue": [call("write_file", {"path": "a", "content": "a"}), say("Done.")]})
    summary = once(hermes)
    assert (summary["rests"], summary["pull_requests_opened"]) == ([], 1)


def test_news_reaches_hermes_send(hermes):
    set_up(hermes, agent="command", agent_command="true", notify="nowhere")
    said = hermes.issues("doctor", "--notify", check=False).stdout
    # Only Hermes itself can tell that it has no such platform.
    assert re.search(r"Unknown .*platform: nowhere", said)


def test_a_scheduled_runner_starts(hermes):
    set_up(hermes, agent="command", agent_command="true")
    start = f"import sys; sys.path[:0] = {[str(hermes.plugin_dir), *map(str, SCRIPTS.parent.glob('lib/*/site-*'))]!r}"
    hermes.data_dir.mkdir(exist_ok=True)
    hermes.run("-c", f"{start}\nfrom hermes_issues import runner\nrunner.start()", program="python")
    # With no cron job behind it, it ends by itself.
    assert "The runner works on" in eventually((hermes.data_dir / "runner.log").read_text)


def test_doctor_starts_the_agent_once_and_calls_no_model(hermes, github):
    def check_of_agent():
        checks = json.loads(hermes.issues("doctor", "--json", check=False).stdout)["checks"]
        return [(check["status"], check["detail"]) for check in checks if check["name"] == "agent"]

    set_up(hermes)
    assert check_of_agent() == [("ok", "Hermes starts as an agent")]
    assert github.do("take_model_requests") == []

    driver = hermes.plugin_dir / "hermes_issues/driver.py"
    driver.write_text(driver.read_text().replace("agent.runtime_cwd", "agent.renamed"))
    ((status, detail),) = check_of_agent()
    assert status == "failed"
    assert "No module named 'agent.renamed'" in detail

    set_up(hermes, agent="command", agent_command="true")
    assert check_of_agent() == []
