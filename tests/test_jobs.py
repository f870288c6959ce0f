"""Cron jobs that cannot work, or must not: they stay asleep, and `doctor` says why."""

import json
import shutil

import pytest
from devtools.hermes import INSTALLS_OFFLINE, PLUGIN, Hermes
from devtools.sandbox import CLAIMED, call, say

CLAIM = call("issue_claim", "$ordered")
CLOSE = call("issue_handoff", {"action": "close", "summary": "Done."})


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "checkout").mkdir()
    return tmp_path / "checkout"


@pytest.fixture
def scheduled(hermes, github, checkout):
    github.open("Task")
    github.script({"": [CLAIM, CLOSE, say("Closed.")]})
    hermes.issues("schedule", "--all", "--workdir", checkout)
    return hermes


def failures(hermes):
    done = hermes.issues("doctor", "--json", check=False)
    failed = [check for check in json.loads(done.stdout)["checks"] if check["status"] == "failed"]
    assert done.returncode == (1 if failed else 0)
    return "\n".join(f"{check['detail']} {check['fix']}" for check in failed)


def prompt(messages):
    return next(message["content"] for message in messages if message["role"] == "user")


def test_a_disabled_or_removed_plugin_calls_nobody(scheduled, github):
    hermes = scheduled
    github.open("For Copilot", labels=["Jeeves"])
    hermes.set_up(queues={"jeeves": {"worker": "copilot", "queue_label": "Jeeves"}})
    hermes.issues("schedule", "--queue", "jeeves")

    def stays_asleep():
        github.do("take_traffic")
        return [hermes.fire(), hermes.fire("jeeves"), github.do("take_traffic")["requests"]] == [[], [], []]

    if INSTALLS_OFFLINE:
        hermes.run("plugins", "disable", PLUGIN)
    else:
        hermes.change_config(plugins={"disabled": [PLUGIN]})
    assert stays_asleep()
    hermes.change_config(plugins={"enabled": [PLUGIN], "disabled": []})
    hermes.fire("jeeves")
    assert "Copilot" in github.issue(2)["assignees"]
    shutil.rmtree(hermes.plugin_dir)
    assert stays_asleep()


def test_a_hermes_that_is_still_running_stops_too(hermes, github):
    github.open("Task")
    refused = hermes.python(
        "from hermes_cli import config\nfrom tools.registry import registry\n"
        f"changed = config.load_config()\nchanged['plugins']['disabled'] = [{PLUGIN!a}]\nconfig.save_config(changed)\n"
        "print(registry.dispatch('issue_claim', {}, session_id='s'))"
    )
    assert "the plugin is disabled" in refused
    assert github.comments(1) == []


def test_three_wakes_that_claim_nothing_are_told_once_and_a_new_configuration_ends_the_sleep(scheduled, github):
    hermes = scheduled
    hermes.change_config(agent={"disabled_toolsets": [PLUGIN]})
    assert "toolset" in failures(hermes)
    prompts = [prompt(hermes.fire()) for _ in range(4)]
    assert ["Call issue_claim with {" in text for text in prompts] == [True, True, True, False]
    assert "Tell the user" in prompts[3]
    assert hermes.fire() == []
    assert "claimed nothing" in failures(hermes)

    hermes.change_config(agent={"disabled_toolsets": []})
    hermes.fire()
    assert github.issue(1)["closed_at"]
    assert failures(hermes) == ""


def test_a_provider_that_fails_in_mid_run_uses_no_attempt_and_doctor_tells_of_the_failed_run(scheduled, github):
    hermes = scheduled
    hermes.set_up(max_attempts=1)
    hermes.change_config(agent={"api_max_retries": 1, "auto_recovery_cycles": 0})
    github.script({"": [CLAIM, {"status": 429}]})
    hermes.run("cron", "run", "issues-default", check=False)
    assert "last run" in failures(hermes)

    github.script({"": [CLAIM, CLOSE, say("Closed.")]})
    hermes.fire()
    assert [text.split(" · ")[0] for text in github.comments(1)] == [CLAIMED, "Hermes: closed — Done."]


def test_schedule_mends_a_job_that_a_new_default_model_stops(scheduled, github):
    hermes = scheduled
    if not hermes.cron_jobs()[0].get("model_snapshot"):
        pytest.skip("this Hermes runs a job on whatever the default model is")
    hermes.change_config(model={"default": "another"})
    assert "hermes issues schedule" in failures(hermes)
    hermes.run("cron", "run", "issues-default", check=False)
    hermes.issues("schedule")
    assert failures(hermes) == ""
    hermes.fire()
    assert github.issue(1)["closed_at"]


def test_a_job_works_after_its_home_has_moved(scheduled, github, tmp_path):
    scheduled.home.rename(tmp_path / "moved")
    hermes = Hermes(tmp_path / "moved", github)
    hermes.set_up()
    hermes.fire()
    assert github.issue(1)["closed_at"]


def test_a_launcher_of_release_1_0_works_and_setup_mends_it_after_a_move(scheduled, github):
    hermes = scheduled
    (launcher,) = (hermes.home / "scripts").glob("issues-*.py")
    of_1_0 = "import sys\nsys.path.insert(0, {!a})\nfrom hermes_issues.launcher import launch\nlaunch('default')\n"
    launcher.write_text(of_1_0.format(str(hermes.plugin_dir)))
    assert failures(hermes) == ""
    assert "[claim]" in hermes.run(launcher, program="python").stdout

    launcher.write_text(of_1_0.format("/where/it/was"))
    assert "launcher" in failures(hermes)
    hermes.issues("setup")
    assert "[claim]" in hermes.run(launcher, program="python").stdout


def test_a_job_works_through_a_linked_scripts_folder_and_under_another_name(scheduled, github, tmp_path):
    hermes = scheduled
    (hermes.home / "scripts").rename(tmp_path / "elsewhere")
    (hermes.home / "scripts").symlink_to(tmp_path / "elsewhere")
    hermes.run("cron", "edit", hermes.cron_jobs()[0]["id"], "--name", "issues-renamed")
    hermes.issues("setup", "--build-only")
    hermes.fire("renamed")
    assert github.issue(1)["closed_at"]


def test_without_its_checkout_a_job_tells_once_and_claims_nothing(scheduled, github, checkout):
    hermes = scheduled
    checkout.rmdir()
    github.script({"": [call("issue_claim"), say("Told.")]})
    assert "--workdir" in prompt(hermes.fire())
    assert hermes.fire() == []
    assert "--workdir" in failures(hermes)
    assert github.comments(1) == []


def test_schedule_refuses_a_mistyped_target_and_says_when_nobody_is_reached(hermes, checkout):
    schedule = ("schedule", "--all", "--workdir", checkout)
    refused = hermes.issues(*schedule, "--deliver", "telegram,telgram:123", check=False)
    assert (refused.returncode, "telgram" in refused.stderr) == (1, True)
    assert list((hermes.home / "scripts").glob("*")) == []
    assert "reaches nobody" in hermes.issues(*schedule).stdout
    assert "reaches nobody" in hermes.issues(*schedule, "--deliver", "telegram").stdout
    assert "reaches nobody" not in hermes.issues(*schedule, "--deliver", "irc:#ops,telegram:123,origin").stdout
