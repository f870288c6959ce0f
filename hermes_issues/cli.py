"""`hermes issues …`. The library parses every command but `setup`, which has to work without it."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import sys

from . import cron, library, package
from .package import Failure


def _overview() -> str:
    commands = {"setup": "Build the library, and ask for what the runner or another worker needs"}
    commands |= package.REGISTRATION["commands"]
    lines = "\n".join(f"  {name:10}{about}" for name, about in commands.items())
    return f"commands:\n{lines}\n\nEach command has --help."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "hermes issues COMMAND [OPTIONS]"
    parser.description = _overview()
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def handle(args: argparse.Namespace) -> None:
    # Hermes 0.19 drops a returned exit code.
    if code := run(args.words):
        sys.exit(code)


def run(argv: list[str]) -> int:
    if argv in ([], ["help"], ["--help"], ["-h"]):
        print(f"usage: hermes issues COMMAND [OPTIONS]\n\n{_overview()}")
        return 0
    if argv[1:] in (["--help"], ["-h"]) and argv[0] in package.REGISTRATION["help"]:
        print(package.REGISTRATION["help"][argv[0]].rstrip())
        return 0
    try:
        if argv[0] == "setup":
            if (code := _set_up(argv[1:])) is not None:
                return code
            argv = ["doctor"]
        if argv[0] in ("run", "logs", "log", "shell", "login"):
            from . import runner

            runner.catch_signals()
        return _forward(argv)
    except Failure as failure:
        if "--json" in argv:
            print(json.dumps({"ok": False, **failure.fields}))
        else:
            print(f"error: {failure}", file=sys.stderr)
        return 1


def _set_up(argv: list[str]) -> int | None:
    """Gives the exit code, or None if `doctor` is to follow."""
    from . import guide, setup  # Their imports would slow every start of Hermes.

    options = setup.parse(argv)
    try:
        if guide.is_wanted(options):
            return guide.run(options, _terminal())
        print(setup.install(options.library), flush=True)
        cron.refresh_launchers()
        if options.build_only:
            return 0
        repo = options.repo
        if repo is None and sys.stdin.isatty() and not any(setup.settings().get(key) for key in ("repo", "queues")):
            repo = setup.ask_for_repo(None)
        setup.configure(repo, options.new_token)
    except (EOFError, KeyboardInterrupt):
        print()
        raise Failure("invalid_argument", "setup was interrupted", "Run it again, and it carries on.") from None
    return None


def _terminal() -> dict[str, int | bool] | None:
    color = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return {"columns": shutil.get_terminal_size().columns, "color": color} if sys.stdout.isatty() else None


def _forward(argv: list[str]) -> int:
    output = library.call({"call": "command", "argv": argv, "terminal": _terminal()})
    for text, stream in ((output["stdout"], sys.stdout), (output["stderr"], sys.stderr)):
        if text:
            print(text.rstrip("\n"), file=stream, flush=True)
    return int(output["exit_code"])
