"""What the runner needs of Python: the terminal, signals, and more processes of this Hermes."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import hermes, package

_LARGEST_LOG = 5_000_000
_SCHEDULED = (
    "import sys; sys.path.insert(0, sys.argv[1]); from hermes_issues import cli, hermes; hermes.load_profile(); "
    "sys.exit(cli.run(['run', '--scheduled']))"
)
_CLI = "import sys; sys.argv[0] = 'hermes'; from hermes_cli.main import main; sys.exit(main())"
_signals: list[int] = []


def catch_signals() -> None:
    """The library asks for them, and then stops in good order."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        # `nohup` has asked for one of them to be ignored.
        if hasattr(signal, name) and (name != "SIGHUP" or signal.getsignal(signal.SIGHUP) != signal.SIG_IGN):
            signal.signal(getattr(signal, name), lambda number, _: _signals.append(number))


@contextlib.contextmanager
def signals_caught() -> Iterator[None]:
    """For a command that asks questions afterwards, which Ctrl-C must break off."""
    catch_signals()
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def prompt(text: str) -> str | None:
    """None after Ctrl-C or Ctrl-D."""
    catching = signal.signal(signal.SIGINT, signal.default_int_handler)
    terminating = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return input(text)
    except (EOFError, KeyboardInterrupt):
        print()
        return None
    finally:
        signal.signal(signal.SIGINT, catching)
        signal.signal(signal.SIGTERM, terminating)


def is_signalled() -> bool:
    return bool(_signals)


def say(text: str) -> None:
    # A terminal that has gone, or a full disk, must not stop the work.
    with contextlib.suppress(OSError):
        if sys.stdout.seekable() and sys.stdout.tell() > _LARGEST_LOG and "--scheduled" in " ".join(sys.orig_argv):
            sys.stdout.truncate(0)
        print(text, flush=True)


def _as_text(*names: str) -> str:
    sources = [Path(__file__).with_name(name).read_text(encoding="utf-8") for name in names]
    return "; ".join(f"exec({source!a})" for source in sources)


def child_hermes() -> dict[str, Any]:
    prelude = hermes.prelude_for_child()
    is_hermess_own = sys.prefix != sys.base_prefix or Path(sys.prefix).is_relative_to(hermes.home())
    return {
        "python": sys.executable,
        "base_python": os.path.realpath(getattr(sys, "_base_executable", sys.executable)),
        "programs": os.path.dirname(sys.executable) if is_hermess_own else "",
        "folders": hermes.installation(),
        "plugin": str(package.ROOT),
        "driver": prelude + _as_text("prices.py", "borrower.py", "driver.py"),
        "lender": prelude + _as_text("lender.py"),
        "cli": prelude + _CLI,
        "home": str(hermes.home()),
    }


def start() -> None:
    """In a session of its own and with none of our pipes, so that it outlives the cron job that starts it."""
    folder = Path(hermes.data_dir())
    with (folder / "runner.log").open("ab") as log:
        command = [sys.executable, "-P", "-c", hermes.prelude_for_child() + _SCHEDULED, str(package.ROOT)]
        subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
