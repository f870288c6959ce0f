"""The second way to install: a wheel, in a Hermes that has no compiler."""

import os
import subprocess
import sys
import sysconfig

import pytest
from devtools import wheel
from devtools.hermes import INSTALLS_OFFLINE, Hermes
from devtools.sandbox import CLAIMED, call


# Builds share cargo's output file, so this one follows the first and never overlaps another.
@pytest.mark.xdist_group("cargo")
@pytest.mark.usefixtures("built")
@pytest.mark.skipif(not INSTALLS_OFFLINE or os.name == "nt", reason="borrows this Python's Hermes, by a script")
def test_a_wheel_works_an_issue_from_cron_outside_the_checkout(github, tmp_path, monkeypatch):
    wheel.build(tmp_path / "dist")
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin/pip", "install", "-q", "--no-index", *(tmp_path / "dist").iterdir()], check=True)
    (next(venv.glob("lib/*/site-packages")) / "hermes.pth").write_text(sysconfig.get_path("purelib"))
    (venv / "bin/hermes").write_text(f"#!{venv}/bin/python\nfrom hermes_cli.main import main\nmain()\n")
    (venv / "bin/hermes").chmod(0o755)
    monkeypatch.setenv("PATH", str(venv / "bin"))

    hermes = Hermes(tmp_path / "home", github, scripts=venv / "bin")
    hermes.set_up()
    hermes.configure(repo="acme/widgets")
    hermes.run("plugins", "enable", "hermes-issue-orchestrator")
    assert "can write issues" in hermes.issues("setup").stdout
    github.open("Fix it")
    github.script({"": [call("issue_claim", "$ordered")]})
    hermes.issues("schedule", "--all", "--workdir", tmp_path)
    assert "Working the issue queue" in str(hermes.fire())
    assert github.comments(1)[0] == CLAIMED
