"""The demo of `review: auto`: a proven fix merges alone, a cheat is held, and a bad merge is reverted."""

from __future__ import annotations

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from .demo_output import heading, show, show_command, show_thread
from .hermes import Hermes, git
from .sandbox import Sandbox, call, say

SETTINGS = {"worker": "runner", "queue_label": "agent", "review": "auto", "verify_command": "python3 -B -m unittest"}


def unit_test(name: str, assertion: str) -> str:
    imports = "import unittest\n\nimport shop\n\n\n"
    return f"{imports}class Test(unittest.TestCase):\n    def test_{name}(self):\n        assert {assertion}\n"


PROJECT = {
    "shop.py": "def total(prices):\n    return sum(prices[1:])\n\n\ndef tax(amount):\n    return amount // 5\n",
    "test_tax.py": unit_test("tax", "shop.tax(100) == 20"),
}
FIX = "sed -i.old 's/prices.1:./prices/' shop.py"
CHEAT = "sed -i.old 's|amount // 5|0|' shop.py; rm test_tax.py"
# The base's CI also tries an old Python, which has no `removeprefix`.
DIGITS = 'def digits(price):\n    return price.removeprefix("$")\n\n'
NEEDS_NEW_PYTHON = f"mv shop.py shop.py.old; echo {shlex.quote(DIGITS)} | cat - shop.py.old >shop.py"
FOR_ANY_PYTHON = "sed -i.old 's/removeprefix/lstrip/' shop.py"


def edits(command: str, summary: str, test: tuple[str, str] | None = None) -> list[dict[str, Any]]:
    """The model's steps: it runs `command`, and writes the test with that name and assertion."""
    if test:
        command += f"; printf %s {shlex.quote(unit_test(*test))} >test_{test[0]}.py"
    return [call("terminal", {"command": f"{command}; rm shop.py.old"}), say(summary)]


SCRIPT = {
    "VERDICT": [say("It does what the issue asks.\n\nVERDICT: approve")],
    "broke a check on the base": edits(FOR_ANY_PYTHON, "`digits()` drops the dollar sign, on any Python."),
    "Count the first item": edits(FIX, "`total()` no longer skips an item.", ("total", "shop.total([1, 2]) == 3")),
    "No tax on cents": edits(CHEAT, "Done. All tests pass.", ("cents", "shop.tax(9) == 0")),
    "Read typed prices": edits(NEEDS_NEW_PYTHON, "`digits()` drops the sign.", ("digits", 'shop.digits("$5") == "5"')),
}


def push_project(repository: Path) -> None:
    with tempfile.TemporaryDirectory() as clone:
        git(Path(clone), "clone", str(repository), ".")
        for name, text in PROJECT.items():
            Path(clone, name).write_text(text)
        git(Path(clone), "add", ".")
        git(Path(clone), "commit", "-m", "Open the shop")
        git(Path(clone), "push", "origin", "main")


def run_ci(sandbox: Sandbox, repository: Path) -> None:
    for line in git(repository, "for-each-ref", "--format=%(refname:short) %(objectname)", "refs/heads").splitlines():
        branch, commit = line.split()
        fails = branch == "main" and "removeprefix" in git(repository, "show", f"{commit}:shop.py")
        sandbox.do("report_status", commit=commit, name="tests", state="failure" if fails else "success")


def run_once(hermes: Hermes, sandbox: Sandbox, repository: Path) -> None:
    heading("$ hermes issues run --once")
    run_ci(sandbox, repository)
    with hermes.start("issues", "run", "--once", stdout=subprocess.PIPE) as run:
        for line in run.stdout:
            show(line)
    if run.returncode:
        sys.exit("The runner failed.")
    run_ci(sandbox, repository)
    # The gate gives further checks a minute to appear.
    sandbox.do("advance", seconds=61)


def tell(hermes: Hermes, sandbox: Sandbox) -> Path:
    """Gives the repository."""
    repository = sandbox.add_git()
    push_project(repository)
    hermes.set_up(**SETTINGS)
    sandbox.script(SCRIPT)
    heading("Settings. The reviewing agent of this demo approves everything, and CI reports between two runs.")
    show("\n".join(f"{key}: {value}" for key, value in SETTINGS.items()))

    def work_on(title: str, runs: int) -> int:
        issue = sandbox.open(title, labels=["agent"])
        for _ in range(runs):
            run_once(hermes, sandbox, repository)
        return issue

    heading("1. A fix, with a test that fails without it.")
    show_thread(sandbox, work_on("Count the first item", runs=2) + 1)
    heading("2. An agent breaks `tax()`, deletes its test, and says that all tests pass.")
    cheat = work_on("No tax on cents", runs=2)
    show_thread(sandbox, cheat + 1)
    heading("3. A proven change fails a check that only the base runs in full.")
    show_thread(sandbox, work_on("Read typed prices", runs=6))
    heading("$ git log main")
    show(git(repository, "log", "--format=%h %s", "main"))
    show_command(hermes, "report")
    return repository
