"""From `hermes plugins install` to a first claim, with each mistake that a new user makes."""

import json
import os
import shutil
import subprocess

import pytest
from devtools.hermes import INSTALLS_OFFLINE, PLUGIN, TOKEN_VARIABLE, Hermes, git, tool_results
from devtools.sandbox import BOT, REPO, call, say, token_of


@pytest.fixture
def fresh(origin, github, tmp_path):
    hermes = Hermes(tmp_path / "home", github)
    hermes.install(shutil.copytree(origin, tmp_path / "origin"))
    return hermes


def failure(hermes, *args, **options):
    done = hermes.issues(*args, check=False, **options)
    assert done.returncode == 1, done
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


def test_each_mistake_is_answered_with_the_command_that_mends_it(fresh, github, library):
    github.open("Fix it")
    github.script({"Go": [call("issue_claim"), say("Not set up.")]})
    assert fresh.chat("Go").endswith("Not set up.")
    assert "hermes issues setup" in tool_results(github.last_model_messages())[0]["hint"]
    assert (fresh.home / "logs" / "agent.log").read_text().count(f"{PLUGIN}: the plugin's library is not built") == 1
    assert "hermes issues setup" in fresh.slash()
    assert json.loads(failure(fresh, "list", "--json"))["code"] == "library_missing"

    assert "not a library" in failure(fresh, "setup", "--library", fresh.home / "config.yaml")
    assert "hermes issues setup --repo OWNER/NAME" in failure(fresh, "setup", "--library", library)
    assert "hermes issues setup --repo OWNER/NAME" in failure(fresh, "setup", "--repo", "widgets")
    assert f"hermes config set {TOKEN_VARIABLE}" in failure(fresh, "setup", "--repo", "acme/wdgets")
    fresh.run("config", "set", TOKEN_VARIABLE, token_of(BOT))
    assert "hermes issues setup --repo OWNER/NAME" in failure(fresh, "claim")
    assert "can write issues" in fresh.issues("setup", "--repo", f"https://github.com/{REPO}.git").stdout
    assert "acme/widgets#1 claimed" in fresh.issues("claim").stdout


def test_setup_builds_nothing_in_the_plugins_folder_and_keeps_only_the_library(built, library):
    status = subprocess.run(["git", "status", "--porcelain", "--ignored"], cwd=built.plugin_dir, capture_output=True)
    assert [line for line in status.stdout.splitlines() if b"__pycache__" not in line] == []
    assert [file for file in built.data_dir.rglob("*") if file.is_file()] == [library]


def test_setup_without_cargo_says_what_to_install(fresh):
    nowhere = {"PATH": str(fresh.scripts), "HOME": str(fresh.home), "USERPROFILE": str(fresh.home)}
    assert "rustup.rs" in failure(fresh, "setup", env=fresh.environment() | nowhere)


@pytest.mark.skipif(os.name == "nt", reason="the stand-in for cargo is a shell script")
def test_cargo_gets_what_a_build_needs_and_no_secret(fresh, tmp_path):
    cargo = tmp_path / "bin" / "cargo"
    cargo.parent.mkdir()
    cargo.write_text("#!/bin/sh\nenv\nexit 1\n")
    cargo.chmod(0o755)
    (fresh.home / ".env").write_text("OPENROUTER_API_KEY=private\n")
    private = dict.fromkeys(["GH_TOKEN", "DATABASE_URL", "CARGO_REGISTRY_TOKEN", "CARGO_REGISTRIES_X_TOKEN"], "private")
    needed = dict.fromkeys(["CC", "RUSTFLAGS", "CARGO_BUILD_JOBS", "RUSTUP_HOME", "https_proxy"], "needed")
    path = {"PATH": f"{cargo.parent}{os.pathsep}{os.environ['PATH']}"}
    given = failure(fresh, "setup", env=fresh.environment() | private | needed | path)
    assert "=private" not in given
    assert all(f"{name}=needed" in given for name in needed)


def test_help_needs_no_library(fresh):
    assert "--workdir" in fresh.issues("schedule", "--help").stdout


@pytest.mark.skipif(not INSTALLS_OFFLINE, reason="this Hermes updates plugins only online")
def test_after_an_update_the_stale_library_is_noticed_and_setup_mends_it(fresh, github, library, tmp_path):
    fresh.set_up()
    fresh.issues("setup", "--library", library)
    with (tmp_path / "origin" / "crates" / "ffi" / "src" / "lib.rs").open("a") as source:
        source.write("// A new version.\n")
    git(tmp_path / "origin", "commit", "-am", "Update")
    fresh.run("plugins", "update", PLUGIN)

    assert json.loads(failure(fresh, "list", "--json"))["code"] == "library_stale"
    assert "another version" in failure(fresh, "setup", "--library", library)
    fresh.build()
    (rebuilt,) = (fresh.data_dir / "lib").iterdir()
    assert rebuilt.name != library.name
    assert "Nothing is ready" in fresh.issues("list").stdout


def test_the_plugins_folder_runs_as_a_program(hermes, github):
    github.open("Fix it")
    assert "#1 claimed" in hermes.run(hermes.plugin_dir, "claim", program="python").stdout
    assert hermes.run(hermes.plugin_dir, "claim", "99", program="python", check=False).returncode == 1


def test_help_and_exit_codes_pass_through_hermes(hermes):
    assert "schedule" in hermes.issues("--help").stdout
    assert "--take-over" in hermes.issues("claim", "--help").stdout
    assert hermes.issues("clam", check=False).returncode == 2
