"""Registers the plugin with Hermes, and forwards its calls to the Rust library.

Registering loads no library, so a missing or stale one cannot break Hermes's start.
"""

from __future__ import annotations

import functools
import json
import sys
from collections.abc import Awaitable, Callable
from typing import Any

from . import cli, hermes, library, package
from .package import PLUGIN, Failure


def register(ctx: Any) -> None:
    if hasattr(sys, "_hermes_issues_is_agent"):  # See `driver.py`.
        return
    for schema in package.REGISTRATION["tools"]:
        name = schema["name"]
        check = functools.partial(_is_offered, name) if name in package.REGISTRATION["conditional_tools"] else None
        ctx.register_tool(name=name, toolset=PLUGIN, schema=schema, handler=_tool(name), check_fn=check)
    for name, fields in package.REGISTRATION["hooks"].items():
        ctx.register_hook(name, _hook(name, fields))
    ctx.register_command("issues", _slash, "Show claimed issues and the queue", "[report|claimed|usage|help]")
    ctx.register_cli_command("issues", "Work an issue queue on GitHub or Gitea", cli.configure, cli.handle)
    for skill in sorted(package.SKILLS.glob("*/SKILL.md")):
        ctx.register_skill(skill.parent.name, skill)


def _tool(name: str) -> Callable[..., str]:
    def handler(args: Any = None, session_id: str | None = None, **_: Any) -> str:
        try:
            result = library.call({"call": "tool", "name": name, "args": args, "session_id": session_id})
        except Failure as failure:
            result = {"ok": False, **failure.fields}
        return json.dumps(result, ensure_ascii=False)

    return handler


def _is_offered(name: str) -> bool:
    try:
        return bool(library.call({"call": "is_offered", "name": name}))
    except Failure:
        return False


def _hook(name: str, fields: list[str]) -> Callable[..., Any]:
    def callback(**payload: Any) -> Any:
        try:
            if name in ("pre_llm_call", "pre_tool_call"):
                hermes.hide_token()
            if name in ("pre_llm_call", "post_llm_call", "transform_tool_result") and hermes.is_reviewing_memory():
                return None
            args = {key: payload.get(key) for key in fields}
            if name == "post_api_request":
                args["cost"] = _prices().cost_of_call(payload)
            request: dict[str, Any] = {"call": "hook", "name": name, "args": args}
            if name in ("post_api_request", "post_llm_call"):
                request["settings_json"] = library.settings_json()
            answer = library.call(request)
            # The result may be large, so it stays on this side.
            return f"{payload['result']}\n\n{answer}" if answer and name == "transform_tool_result" else answer
        except Exception as error:  # A hook must never break the turn that it rides on.
            library.warn(str(error))
            return None

    return callback


@functools.cache
def _prices() -> Any:
    from . import prices  # Not at every start of Hermes.

    return prices


def _slash(text: str | None = None) -> str | Awaitable[str]:
    """The gateway of 0.19 calls this on the one thread that serves every chat."""
    import asyncio  # Its imports would slow every start of Hermes.

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return _answer_slash(text)
    return asyncio.to_thread(_answer_slash, text)


def _answer_slash(text: str | None) -> str:
    try:
        return str(library.call({"call": "slash", "text": text or ""}))
    except Failure as failure:
        return str(failure)
