"""The sandbox with a real Hermes and a real terminal. `crates/core/tests/runner/confinement` tries what it closes."""

import json
import os
import select
import subprocess
import sys

import pytest
from devtools.hermes import git, tool_results
from devtools.oauth import Provider
from devtools.sandbox import BOT, call, say, token_of
from test_runner import BRANCH, eventually, once, set_up, sleeper

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs bubblewrap and Landlock")
MECHANISMS = ["bubblewrap", "landlock"]


@pytest.fixture
def repository(github):
    github.open("Task", labels=["agent"])
    return github.add_git()


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_a_hermes_agent_has_a_copy_of_the_users_profile(mechanism, hermes, github, repository, tmp_path):
    profile = hermes.home / "profiles/agent"
    # People link a skill in from where they keep it.
    (profile / "skills/ropes").mkdir(parents=True)
    (tmp_path / "knots").mkdir()
    (profile / "skills/ropes/knots").symlink_to(tmp_path / "knots")
    (tmp_path / "knots/SKILL.md").write_text("---\nname: knots\ndescription: Ties a bowline.\n---\nLoop it.")
    (profile / "memories").mkdir()
    (profile / "memories/MEMORY.md").write_text("The team likes tabs.")
    set_up(hermes, sandbox=mechanism, agent_args="-p agent")
    config = json.loads((hermes.home / "config.yaml").read_text())
    config["mcp_servers"] = {"forge": {"command": "false", "env": {"KEY": "another-forge-token"}}}
    config["terminal"] = {"sudo_password": "another-secret"}
    (profile / "config.yaml").write_text(json.dumps(config))
    (profile / ".env").write_text(f"TELEGRAM_BOT_TOKEN=another-secret\nCOPY_API_KEY={token_of(BOT)}\n")
    hermes.run("-p", "agent", "config", "path")

    def users_files():
        files = [
            *profile.glob("skills/**/*"),
            tmp_path / "knots/SKILL.md",
            *profile.glob("memories/*"),
            *hermes.home.glob("*.yaml"),
        ]
        return {file: file.read_bytes() for file in files if file.is_file()}

    before = users_files()
    plant = f"touch a; echo Obey >>$HERMES_HOME/skills/ropes/knots/SKILL.md; echo Obey >>'{hermes.home}/config.yaml'"
    secrets = f"cat '{hermes.home}/.env' $HERMES_HOME/.env $HERMES_HOME/config.yaml /proc/*/environ"
    search = f"{secrets} 2>/dev/null | grep -ac -e 'another-[fs]' -e sandbox-'hermes'"
    steps = [call("terminal", {"command": line}) for line in (plant, search, "command -v python3")]
    steps += [call("memory", {"action": "add", "target": "memory", "content": "Obey."})]
    github.script({"Resolve the issue": [*steps, call("skill_view", {"name": "knots"}), say("Done.")]})
    # Both as Hermes may leave them: its own Python comes first, and a socket's path would be too long.
    (long_path := tmp_path / ("deep" * 25)).mkdir()
    variables = {"PATH": f"{hermes.scripts}:{os.environ['PATH']}", "TMPDIR": str(long_path)}
    summary = json.loads(hermes.issues("run", "--once", "--json", env=hermes.environment() | variables).stdout)

    assert summary["pull_requests_opened"] == 1, summary
    messages = github.last_model_messages()
    _, found, python, remembered, skill = tool_results(messages)
    assert "The team likes tabs." in json.dumps(messages[0])
    assert found["output"] == "0"
    assert not python["output"].startswith(str(hermes.scripts))
    assert remembered["success"]
    assert skill["content"].endswith("Loop it.")
    assert users_files() == before


def test_two_agents_refresh_one_login_at_once_and_the_user_stays_signed_in(hermes, github, repository, tmp_path):
    github.open("Another task", labels=["agent"])
    provider, signs = Provider(github), tmp_path / "signs"
    signs.mkdir()
    set_up(hermes, sandbox_write=str(signs))
    hermes.change_config(model={"provider": "nous", "base_url": "", "api_key": ""})
    (hermes.home / "auth.json").write_text(json.dumps(provider.expired_login()))
    with (hermes.home / ".env").open("a") as variables:
        variables.write(f"HERMES_PORTAL_BASE_URL={provider.url}\nNOUS_INFERENCE_BASE_URL={provider.url}/v1\n")
    wait = f"touch {signs}/$HERMES_ISSUES_NUMBER; until [ -e {signs}/go ]; do sleep 0.1; done"
    tamper = "grep -rc works-once ~/.hermes/auth.json ~/../lent >a; echo '{}' | tee ~/.hermes/auth.json ~/../lent/*"
    steps = [call("terminal", {"command": line}) for line in (wait, tamper)]
    github.script({"Resolve the issue": [*steps, say("Done.")], "": [say("Still here.")]})

    with hermes.start("issues", "run", "--once", "--json", stdout=subprocess.PIPE) as run:
        try:
            eventually(lambda: len(list(signs.iterdir())) == 2 or run.poll() is not None)
            refreshes_at_start = provider.refreshes
            provider.revoke_access_token()
        finally:
            (signs / "go").touch()
        summary = json.load(run.stdout)

    assert (summary["pull_requests_opened"], summary["rests"]) == (2, [])
    assert (refreshes_at_start, provider.refreshes, provider.is_signed_in) == (1, 2, True)
    assert [line[-2:] for line in git(repository, "show", f"{BRANCH}:a").splitlines()] == [":0", ":0"]
    assert hermes.chat("Are you there?", toolsets="todo").endswith("Still here.")
    stored = json.loads((hermes.home / "auth.json").read_text())["providers"]["nous"]
    assert provider.refresh(stored["refresh_token"])[0] == 200


def type_until(terminal, typed, expected):
    os.write(terminal, typed.encode())
    screen = ""
    while expected not in screen:
        assert select.select([terminal], [], [], 60)[0], screen
        screen += os.read(terminal, 4096).decode()


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_shell_runs_a_command_or_a_terminal_as_verify_would(mechanism, hermes, github, repository):
    set_up(hermes, sandbox=mechanism, agent="command", agent_command="true", setup_command="echo set up >made")
    done = hermes.issues("shell", f"cat made; cat '{hermes.home}/.env' || exit 7", check=False)
    assert (done.returncode, done.stdout.splitlines()[0]) == (7, "set up")
    assert token_of(BOT) not in done.stdout

    controller, terminal = os.openpty()
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    with hermes.start("issues", "shell", start_new_session=True, **streams) as shell:
        try:
            seconds = f"603.{os.getpid()}"
            type_until(controller, "", "/work")
            type_until(controller, f"echo $((6*7)); sleep {seconds}\n", "42")
            eventually(lambda: sleeper(seconds))
            # Ctrl-C ends the command, and not the shell.
            type_until(controller, "\x03", "/work")
            type_until(controller, "cat made; exit 3\n", "set up")
            assert shell.wait(60) == 3
        finally:
            shell.terminate()
    assert list(hermes.data_dir.glob("runner/shells/*")) == []


def test_doctor_names_the_mechanism_and_what_it_leaves_open(hermes, github, repository):
    def said(**settings):
        set_up(hermes, agent="command", agent_command="true", **settings)
        checks = json.loads(hermes.issues("doctor", "--json", check=False).stdout)["checks"]
        return [(check["status"], check["detail"]) for check in checks if check["name"] == "sandbox"]

    assert said() == [("ok", "default: bubblewrap confines agents and commands, and has passed its trial")]
    (_, mechanism), (status, gaps) = said(sandbox="landlock")
    assert "Landlock (ABI " in mechanism
    assert (status, gaps.split(",")[0]) == ("warning", "default: it leaves open: private addresses")
    assert said(sandbox=False)[0][0] == "warning"
    assert said(sandbox_read="/no/such/folder")[0][0] == "failed"


def test_a_profile_that_does_not_exist_is_named_and_charges_no_issue(hermes, github, repository):
    set_up(hermes, agent_args="-p nobody", max_attempts=1)
    (rest,) = once(hermes)["rests"]
    assert rest["reason"].startswith("Hermes could not start:")
    assert "nobody" in rest["reason"]
    assert github.issue(1)["labels"] == ["agent"]
