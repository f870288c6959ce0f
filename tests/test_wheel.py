"""The second way to install: a wheel, in a Hermes that has no compiler. The recipes in `deploy/` all use it."""

import json
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass

import kubernetes_validate
import pytest
import yaml
from devtools import wheel
from devtools.hermes import GITEA_TOKEN_VARIABLE, INSTALLS_OFFLINE, PLUGIN, ROOT, SCRIPTS, Hermes
from devtools.sandbox import BOT, CLAIMED, call, say
from test_runner import eventually

# In one worker, so that the wheel is made once.
pytestmark = [pytest.mark.xdist_group("wheel"), pytest.mark.skipif(os.name == "nt", reason="starts Hermes by a script")]
DEPLOY = ROOT / "deploy"
# An ordinary user with no capabilities, who can make no namespace. So the default sandbox has to be Landlock.
IN_CONTAINER = ["unshare", "--map-root-user", "sh", "-ec"]
IN_CONTAINER += [
    'echo 1 >/proc/sys/user/max_user_namespaces; exec unshare --map-user=10001 --map-group=10001 "$@"',
    "sh",
]


@pytest.fixture(scope="module")
def programs(library, tmp_path_factory):
    """Of an environment that has the wheel, and borrows its Hermes from the tests'."""
    folder = tmp_path_factory.mktemp("wheel")
    wheel.pack(library, folder / "dist")
    venv, hermes_python = folder / "venv", SCRIPTS / "python"
    subprocess.run([hermes_python, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin/pip", "install", "-q", "--no-index", *(folder / "dist").iterdir()], check=True)
    (packages,) = SCRIPTS.parent.glob("lib/*/site-packages")
    (next(venv.glob("lib/*/site-packages")) / "hermes.pth").write_text(
        f"import site; site.addsitedir({str(packages)!r})"
    )
    (venv / "bin/hermes").write_text(
        f"#!{venv}/bin/python\nimport sys\nfrom hermes_cli.main import main\nsys.exit(main())\n"
    )
    (venv / "bin/hermes").chmod(0o755)
    return venv / "bin"


@pytest.mark.skipif(not INSTALLS_OFFLINE, reason="this Hermes enables plugins only online")
def test_a_wheel_works_an_issue_from_cron_outside_the_checkout(programs, github, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(programs))
    hermes = Hermes(tmp_path / "home", github, scripts=programs)
    hermes.set_up()
    hermes.configure(repo="acme/widgets")
    hermes.run("plugins", "enable", "hermes-issue-orchestrator")
    assert "can write issues" in hermes.issues("setup").stdout
    github.open("Fix it")
    github.script({"": [call("issue_claim", "$ordered")]})
    hermes.issues("schedule", "--all", "--workdir", tmp_path)
    assert "Working the issue queue" in str(hermes.fire())
    assert github.comments(1)[0] == CLAIMED


@dataclass
class Recipe:
    variables: dict
    command: list
    # Where it has `config.yaml` and `start.sh`.
    config: str
    script: str
    liveness_check: list | None = None


def deployment():
    return yaml.safe_load((DEPLOY / "kubernetes.yaml").read_text())


def kubernetes():
    steps = dict(re.findall(r"^(ENV|ENTRYPOINT|COPY start.sh) (.*)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE))
    (container,) = deployment()["spec"]["template"]["spec"]["containers"]
    (mount,) = (mount["mountPath"] for mount in container["volumeMounts"] if mount["name"] == "config")
    command = json.loads(steps["ENTRYPOINT"])
    return Recipe(
        variables=dict(pair.split("=") for pair in steps["ENV"].split()),
        command=command[command.index("--") + 1 :],
        config=f"{mount}/config.yaml",
        script=steps["COPY start.sh"],
        liveness_check=container["livenessProbe"]["exec"]["command"],
    )


def systemd():
    def values(unit, key):
        return " ".join(re.findall(rf"^{key}=(.*)", (DEPLOY / unit).read_text(), re.MULTILINE)).split()

    return Recipe(
        variables=dict(pair.split("=") for pair in values("hermes-runner.service", "Environment")),
        command=values("hermes-runner.service", "ExecStart"),
        config="/etc/hermes-runner/config.yaml",
        script="/etc/hermes-runner/start.sh",
        liveness_check=values("hermes-runner-check.service", "ExecStart"),
    )


def actions():
    step = yaml.safe_load((DEPLOY / "github-actions.yml").read_text())["jobs"]["run"]["steps"][-1]
    variables = {name: value.replace("${{ runner.temp }}", "/var/temp") for name, value in step["env"].items()}
    folder = ".github/hermes-runner"
    return Recipe(
        variables | {"HOME": "/home/runner"}, shlex.split(step["run"]), f"{folder}/config.yaml", f"{folder}/start.sh"
    )


def test_the_deployment_fits_the_schema_of_kubernetes():
    kubernetes_validate.validate(deployment(), kubernetes_validate.latest_version(), strict=True)


@pytest.mark.parametrize("read_recipe", [kubernetes, systemd, actions])
def test_a_runner_with_only_a_recipes_variables_and_files_merges_an_issue(
    read_recipe, programs, github, gitea, hasty_gitea_url, tmp_path
):
    def under_new_root(word):
        return re.sub(r"^/(?=home|var|etc|config)", f"{tmp_path}/", word)

    repo = gitea.users_repository(f"by-{read_recipe.__name__}")
    gitea.open_for_runner(repo, "Task")
    github.do("list_prices")
    github.script({"Resolve the issue": [call("write_file", {"path": "a", "content": "a"}), say("Done.")]})

    # What a user edits: the model, the repository and the secrets.
    config = yaml.safe_load((DEPLOY / "config.yaml").read_text())
    config["model"] = {"provider": "custom", "default": "scripted", "base_url": f"{github.url}/v1"}
    verify = "! unshare --user true && ! cat ../../mirror.git/HEAD"
    own = {"forge": "gitea", "api_url": hasty_gitea_url, "repo": repo, "verify_command": verify}
    config["plugins"]["entries"][PLUGIN]["settings"] |= own | {"review": "none", "require_ci": False}
    config["security"] = {"allow_lazy_installs": False, "tirith_enabled": False}
    recipe = read_recipe()
    for path, text in [(recipe.config, json.dumps(config)), (recipe.script, (DEPLOY / "start.sh").read_text())]:
        file = tmp_path / under_new_root(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    variables = {name: under_new_root(value) for name, value in recipe.variables.items() if "secrets." not in value}
    variables[GITEA_TOKEN_VARIABLE] = gitea.token_by_the_manual(BOT)
    variables["PATH"] = f"{programs}:{os.path.dirname(shutil.which('git'))}:{os.defpath}"
    # So that nothing leaves this machine.
    variables |= {"https_proxy": github.url, "http_proxy": github.url, "no_proxy": "127.0.0.1"}

    def is_alive():
        return subprocess.run(recipe.liveness_check, env=variables, check=False).returncode == 0

    command = [*IN_CONTAINER, *map(under_new_root, recipe.command)]
    with subprocess.Popen(command, env=variables, cwd=tmp_path) as runner:
        try:
            eventually(lambda: runner.poll() is not None or gitea.issue(repo, 1)["state"] == "closed")
            assert is_alive() if recipe.liveness_check else runner.wait() == 0
        finally:
            runner.terminate()
    assert (runner.returncode, gitea.ask("GET", f"repos/{repo}/pulls/2")["merged"]) == (0, True)
    assert not recipe.liveness_check or not is_alive()


def test_an_idle_month_of_the_recipe_for_actions_takes_under_half_of_a_free_accounts_minutes():
    workflow = yaml.safe_load((DEPLOY / "github-actions.yml").read_text())
    # YAML reads the key `on` as true.
    (schedule,) = workflow[True]["schedule"]
    minutes, hours = schedule["cron"].split()[:2]
    runs_a_day = len(minutes.split(",")) * len(range(0, 24, int(hours.partition("/")[2] or 1)))
    jobs = len(workflow["jobs"]["run"]["strategy"]["matrix"]["runner"])
    billed_minutes_of_a_job, free_minutes = 2, 2000
    assert 31 * runs_a_day * jobs * billed_minutes_of_a_job < free_minutes / 2
