"""The first `hermes issues setup`, which ends in a working runner.

The library holds that dialogue. Only what it needs in order to begin is asked here, some of it while it builds.
"""

from __future__ import annotations

import argparse
import contextlib
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from . import cron, hermes, library, package, runner, setup
from .package import Failure

_GITHUB_TOKEN = "HERMES_ISSUE_ORCHESTRATOR_GITHUB_TOKEN"
_ON_GITHUB = re.compile(r"[\w.-]+/[\w.-]+|(\w+://)?(git@|www\.)?github\.com[/:].*", re.IGNORECASE)
_ACCESS_ERRORS = ("missing_token", "unauthorized", "forbidden", "not_found")
# A library that is there already has been checked by then.
_QUICK_INSTALL_SECONDS = 2


def _unfinished() -> Path:
    """It exists from the first question to the last. The settings alone would look like those of another worker."""
    return Path(hermes.data_dir(), "setup-unfinished")


def is_wanted(options: argparse.Namespace) -> bool:
    settings = setup.settings()
    if options.build_only or str(settings.get("worker")).strip().lower() == "runner":
        return False
    is_first = not any(settings.get(key) for key in ("repo", "queues", "worker")) or _unfinished().exists()
    return bool(options.runner) or (is_first and sys.stdin.isatty())


def run(options: argparse.Namespace, terminal: object) -> int | None:
    """Gives the exit code, or None for a person who wants another worker."""
    can_ask = sys.stdin.isatty()
    repo, new_token = options.repo, options.new_token
    with ThreadPoolExecutor() as pool:
        installing = pool.submit(setup.install, options.library, is_quiet=can_ask)
        if wait([installing], _QUICK_INSTALL_SECONDS).done:
            installing.result()
        wants_runner = options.runner or _ask_for_worker()
        if wants_runner:
            _unfinished().parent.mkdir(parents=True, exist_ok=True)
            _unfinished().touch()
        if repo is None and not setup.settings().get("repo") and not setup.settings().get("queues"):
            repo = setup.ask_for_repo(_origin()) if can_ask else _origin()
        if can_ask and not installing.done() and _is_on_github(repo) and not hermes.secret(_GITHUB_TOKEN):
            setup.ask_for_token(_GITHUB_TOKEN, package.REGISTRATION["how_to_make_github_token"])
            new_token = False
        if can_ask and not installing.done():
            print("Waiting for the build.", flush=True)
        print(installing.result(), flush=True)
    cron.refresh_launchers()
    setup.configure(repo, new_token, is_guess=options.repo is None and repo == _origin())
    code = _set_up_runner(can_ask, terminal) if wants_runner else None
    _unfinished().unlink(missing_ok=True)
    return code


def _set_up_runner(can_ask: bool, terminal: object) -> int:
    while True:
        with runner.signals_caught():
            request = {"call": "set_up_runner", "answers": "typed" if can_ask else "proposed", "terminal": terminal}
            finished = library.call(request)
        if finished.pop("ok"):
            print(finished["text"], end="", flush=True)
            return 0 if finished["is_ready"] else 1
        if not can_ask or finished["code"] not in _ACCESS_ERRORS:
            raise Failure(**finished)
        print(f"That does not work: {finished['error']}")
        setup.configure(setup.ask_for_repo(setup.settings().get("repo")), new_token=True)


def _ask_for_worker() -> bool:
    print("The runner has coding agents on this machine take labelled issues to merged pull requests.")
    while True:
        typed = input("Set it up? Answer no to use Hermes in a chat, or Copilot [yes]: ").strip().lower()
        if typed in ("", "y", "yes", "runner", "n", "no", "hermes", "copilot"):
            return typed in ("", "y", "yes", "runner")


def _origin() -> str | None:
    """That of the current folder, without the password that it may have."""
    with contextlib.suppress(OSError):
        found = subprocess.run(["git", "remote", "get-url", "origin"], capture_output=True, text=True, check=False)
        return re.sub(r"//[^/]*@", "//", found.stdout.strip()) or None
    return None


def _is_on_github(repo: str | None) -> bool:
    """For any other repository, only the library can tell which token it takes."""
    is_elsewhere = any(setup.settings().get(key) for key in ("forge", "api_url", "auth_method"))
    return not is_elsewhere and bool(_ON_GITHUB.fullmatch(repo or ""))
