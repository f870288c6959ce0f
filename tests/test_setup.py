"""`hermes issues setup` from nothing to a working runner, and `hermes issues config`."""

import json
import os
import re

import pytest
from devtools.hermes import PLUGIN, TOKEN_VARIABLE, Hermes, git
from devtools.sandbox import BOT, REPO, token_of
from devtools.terminal import ENTER

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the runner needs Linux or macOS")


@pytest.fixture
def new(hermes):
    """Installed and built, with no repository and no token. Its folder's `origin` has a password."""
    hermes.configure(enabled=True)
    (hermes.home / ".env").unlink()
    git(hermes.home, "init")
    git(hermes.home, "remote", "add", "origin", f"https://me:hunter2@github.com/{REPO}.git")
    return hermes


def push_makefile(github, folder, recipe):
    git(folder.parent, "clone", str(github.add_git()), folder.name)
    (folder / "Makefile").write_text(f"test:\n\t{recipe}\n")
    for command in (("add", "."), ("commit", "--message=Add a Makefile"), ("push",)):
        git(folder, *command)


def settings(hermes):
    stored = json.loads(hermes.issues("config", "--json").stdout)["settings"]
    return {it["key"]: it["value"] for it in stored if it["key"] != "api_url"}


def test_the_token_and_enter_for_the_rest_give_a_runner(new, github, tmp_path):
    push_makefile(github, tmp_path / "clone", "@echo The tests ran.")
    github.do("list_prices")
    terminal = new.set_up_in_terminal()
    terminal.answer(
        ("Set it up?", ENTER),
        (f"[https://github.com/{REPO}.git]", ENTER),
        ("personal-access-tokens/new", f" {token_of(BOT)} "),
        ("[agent]", ENTER),
        ("[hermes]", ENTER),
        ("(setup_command) [none]", ENTER),
        ("(verify_command) [make test]", ENTER),
        ("No sign of CI", ENTER),
        ("[$10]", ENTER),
    )
    assert terminal.exit_code() == 0, terminal.screen
    for words in ("Created the label `agent`", "The tests ran.", "merges what a person approves", "hermes issues run"):
        assert words in terminal.screen
    assert not re.search(f"hunter2|{token_of(BOT)}|⚠|not a recognized", terminal.screen)
    # Enter has not switched `require_ci` off, although no CI was seen.
    proposed = {"repo": REPO, "worker": "runner", "queue_label": "agent", "verify_command": "make test"}
    assert settings(new) == proposed | {"daily_cost_budget": "$10"}

    new.issues("config", "daily_cost_budget", "--unset")
    assert "warn  labels" not in new.issues("setup", "--runner").stdout
    assert settings(new) == proposed


def test_mistakes_are_asked_again_and_after_ctrl_c_it_carries_on(new, github, tmp_path):
    push_makefile(github, tmp_path / "clone", "@echo A test fails; false")
    terminal = new.set_up_in_terminal()
    terminal.answer(
        ("Set it up?", "Y"),
        ("Repository", "widgets"),
        ("neither owner/name nor", f"github.com/{REPO}/issues"),
        ("(not shown)", "wrong"),
        ("That does not work", ENTER),
        ("(not shown", token_of(BOT)),
        ("[agent]", "for the bot"),
        ("[hermes]", "cursor"),
        ("the agents that are installed", "Hermes"),
    )
    terminal.expect("(setup_command)")
    terminal.press_ctrl_c()
    assert terminal.exit_code() == 1
    assert "it carries on" in terminal.screen
    assert "Traceback" not in terminal.screen
    assert settings(new) == {"repo": REPO, "queue_label": "for the bot"}

    terminal = new.set_up_in_terminal()
    terminal.answer(
        ("Set it up?", ENTER),
        ("(setup_command)", ENTER),
        ("[make test]", ENTER),
        ("A test fails", "none"),
        ("[make test]", "test -f Makefile"),
        ("No sign of CI", "maybe"),
        ("yes or no", "No"),
        # The scripted model has no price here, and a budget in dollars would stop its first run.
        ("the budget is in tokens", "2.000"),
        ("Nothing was changed", "2,000,000"),
    )
    assert terminal.exit_code() == 0, terminal.screen
    stored = settings(new)
    assert (stored["verify_command"], stored["require_ci"]) == ("test -f Makefile", False)
    assert (stored["worker"], stored["daily_token_budget"]) == ("runner", "2,000,000")


def test_with_no_terminal_each_proposal_is_taken_and_failing_commands_are_named(new, github, tmp_path):
    push_makefile(github, tmp_path / "clone", "false")
    assert TOKEN_VARIABLE in new.issues("setup", "--runner", check=False).stderr
    (new.home / ".env").write_text(f"{TOKEN_VARIABLE}={token_of(BOT)}\n")
    done = new.issues("setup", "--runner", check=False)
    assert (done.returncode, "The commands fail on the base branch" in done.stdout) == (1, True), done
    assert set(settings(new)) == {"repo", "worker", "queue_label", "verify_command", "daily_token_budget"}


def test_an_origin_on_another_site_than_the_settings_name_is_not_taken(new, gitea):
    git(new.home, "remote", "set-url", "origin", f"{gitea.url}/acme/widgets.git")
    new.configure(enabled=True, forge="gitea", api_url="http://127.0.0.1:1")
    (new.home / ".env").write_text("HERMES_ISSUE_ORCHESTRATOR_GITEA_TOKEN=of-the-other-site\n")
    done = new.issues("setup", "--runner", check=False)
    assert (done.returncode, "another site" in done.stderr, settings(new)) == (1, True, {"forge": "gitea"}), done


def test_the_token_is_asked_for_while_the_library_builds(origin, github, tmp_path):
    hermes = Hermes(tmp_path / "home", github)
    hermes.install(origin)
    hermes.change_config(plugins={"entries": {PLUGIN: {}}})
    cargo = tmp_path / "bin" / "cargo"
    cargo.parent.mkdir()
    cargo.write_text("#!/bin/sh\nexec sleep 600\n")
    cargo.chmod(0o755)
    terminal = hermes.set_up_in_terminal(env=hermes.environment() | {"PATH": f"{cargo.parent}:{os.environ['PATH']}"})
    terminal.answer(("Set it up?", ENTER), ("Repository", REPO))
    terminal.expect("github.com/settings/tokens/new")
    terminal.press_ctrl_c()
    assert terminal.exit_code() == 1
    assert "Traceback" not in terminal.screen
    assert list((hermes.data_dir / "lib").iterdir()) == []


def test_config_stores_a_right_value_as_typed_and_nothing_else(hermes):
    file = hermes.home / "config.yaml"
    before = file.read_text()
    assert "`max_agents`" in hermes.issues("config", "max_agent", "3", check=False).stderr
    assert "`squash`" in hermes.issues("config", "merge_method", "sqash", check=False).stderr
    assert file.read_text() == before
    done = hermes.issues("config", "--queue", "old", "queue_label", "3.10")
    assert done.stderr == ""
    assert "3.10" in hermes.issues("config", "--queue", "old", "queue_label").stdout
    assert hermes.issues("config", "--queue", "old", "queue_label", "--unset").stderr == ""
    assert "3.10" not in file.read_text()
