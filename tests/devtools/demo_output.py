"""How the demos print."""

from __future__ import annotations

import sys
import textwrap

from .hermes import Hermes
from .sandbox import REPO, Sandbox


def heading(text: str) -> None:
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n{text}", flush=True)


def show(text: str) -> None:
    print(textwrap.indent(text.rstrip(), "  "), flush=True)


def show_command(hermes: Hermes, *args: str) -> None:
    heading(f"$ hermes issues {' '.join(args)}")
    show(hermes.issues(*args).stdout)


def show_thread(sandbox: Sandbox, number: int) -> None:
    issue = sandbox.issue(number)
    state = "merged" if (issue["pull"] or {}).get("merged") else "closed" if issue["closed_at"] else "open"
    heading(f"{REPO}#{number}: {issue['title']} ({', '.join([state, *issue['labels']])})")
    for comment, text in zip(issue["comments"], sandbox.comments(number), strict=True):
        show(f"{comment['author']}: {text}")
