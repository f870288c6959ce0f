"""Starts Hermes as the runner's agent, with the prompt on standard input.

It is run as text, after `prices.py` and `borrower.py`, and imports nothing of ours. Standard output gets one line
of JSON for each hook that the runner reads. All else goes to standard error.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .borrower import Borrower
    from .prices import cost_of_call

HOOKS = {
    "pre_llm_call": [],
    "pre_tool_call": ["tool_name", "args"],
    "post_tool_call": [],
    "post_api_request": ["model", "usage"],
    "api_request_error": ["status_code", "reason", "error"],
    "subagent_start": ["child_session_id"],
    "post_llm_call": ["assistant_response"],
    "on_session_end": ["completed"],
}
TOKENS = ("HERMES_ISSUE_ORCHESTRATOR_GITHUB_TOKEN", "HERMES_ISSUE_ORCHESTRATOR_GITEA_TOKEN")


def send(events: int, turn: threading.Lock, event: dict[str, Any]) -> None:
    with turn, open(events, "wb", closefd=False) as stream:
        stream.write(json.dumps(event, ensure_ascii=False, default=str).encode(errors="replace"))
        stream.write(b"\n")


def reporter(hook: str, events: int, workspace: str, turn: threading.Lock) -> Callable[..., None]:
    def report(**payload: Any) -> None:
        # Hermes loads `.env` and its own working folder again, at times of its choosing.
        for name in TOKENS:
            os.environ.pop(name, None)
        os.environ["TERMINAL_CWD"] = workspace
        # 0.19 fires a turn's hooks for its private review of memory too. Only its cost counts.
        if threading.current_thread().name == "bg-review" and hook != "post_api_request":
            return
        event = {key: payload.get(key) for key in ["session_id", *HOOKS[hook]]}
        if hook == "post_api_request":
            event["cost"] = cost_of_call(payload)
        if text := event.get("assistant_response"):
            event["assistant_response"] = text[-60_000:]
        send(events, turn, {"hook": hook, **event})

    return report


def main() -> None:
    events, workspace, turn = os.dup(1), os.getcwd(), threading.Lock()
    os.dup2(2, 1)
    # The plugin sees this, and keeps out: the runner does the counting and the claiming.
    vars(sys)["_hermes_issues_is_agent"] = True
    # Hermes takes a prompt only as an argument. Added here, it is not seen by other users, and has no size limit.
    sys.argv = ["hermes", *sys.argv[1:], "--query=" + sys.stdin.buffer.read().decode()]
    logins = os.environ.pop("HERMES_ISSUES_LOGINS", None)
    if logins:
        # In the sandbox it has been given its variables, and would fail on a `.env` that it may not read.
        vars(importlib.import_module("hermes_cli.env_loader"))["load_hermes_dotenv"] = lambda *_, **__: []
    cli = importlib.import_module("hermes_cli.main")
    importlib.import_module("agent.runtime_cwd").set_session_cwd(workspace)
    # From here and not from the plugin, so that the agent's profile need not have that.
    plugins = importlib.import_module("hermes_cli.plugins")
    plugins.discover_plugins()
    context = plugins.PluginContext(plugins.PluginManifest(name="issue-runner"), plugins.get_plugin_manager())
    for hook in HOOKS:
        context.register_hook(hook, reporter(hook, events, workspace, turn))
    if logins:
        borrower = Borrower(Path(logins), lambda name: send(events, turn, {"hook": "login_refused", "provider": name}))
        borrower.install()
        context.register_hook("post_api_request", borrower.note_working_call)
    cli.main()


if __name__ == "__main__":
    main()
