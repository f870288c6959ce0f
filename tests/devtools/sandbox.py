"""Starts the stand-ins for GitHub and the model, and gives them orders."""

from __future__ import annotations

import json
import os
import subprocess
import urllib.request
from pathlib import Path
from typing import Any, Self

REPO = "acme/widgets"
BOT = "hermes-bot"
CLAIMED = "Hermes: claimed this issue and marked it in progress."
PAUSED = "status: pipeline-paused"

# It uses no proxy.
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def token_of(login: str) -> str:
    return f"sandbox-{login}"


def call(tool: str, args: dict[str, Any] | str | None = None, **step: Any) -> dict[str, Any]:
    """A step of the model's script. `crates/sandbox/src/model.rs` has the format."""
    return {"tool": tool, "args": args, **step}


def say(text: str) -> dict[str, Any]:
    return {"say": text}


class Sandbox:
    def __enter__(self) -> Self:
        # It ends with its standard input, and not on Ctrl-C: a runner that stops needs it to the last.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen([os.environ["SANDBOX_BIN"]], start_new_session=True, **pipes)
        self.url = self._process.stdout.readline().decode().strip()
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def do(self, order: str, **details: Any) -> Any:
        """`crates/sandbox/src/control.rs` lists the orders."""
        with direct.open(f"{self.url}/_sandbox", json.dumps({"do": order, **details}).encode()) as response:
            return json.load(response)

    def open(self, title: str, **details: Any) -> int:
        return self.do("open", title=title, **details)

    def add_git(self) -> Path:
        """Gives the repository real git, in this bare folder."""
        return Path(self.do("add_git"))

    def issue(self, number: int) -> dict[str, Any]:
        return self.do("issue", issue=number)

    def comments(self, number: int) -> list[str]:
        """Without their markers."""
        return [c["body"].split("\n\n<!-- hermes-issue-orchestrator:")[0] for c in self.issue(number)["comments"]]

    def script(self, scripts: dict[str, list[dict[str, Any]]]) -> None:
        """What the model does in a turn whose prompt holds the key; the first that fits counts."""
        self.do("script_model", scripts=[{"when": when, "steps": steps} for when, steps in scripts.items()])

    def last_model_messages(self) -> list[dict[str, Any]]:
        """All that the model saw in its latest request. Empty if it was not called since the last look."""
        requests = self.do("take_model_requests")
        return requests[-1]["messages"] if requests else []
