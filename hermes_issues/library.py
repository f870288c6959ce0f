"""Loads the Rust library, calls it, and answers the questions that it asks back."""

from __future__ import annotations

import ctypes
import functools
import importlib
import json
import logging
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import abi, cron, hermes, package
from .package import Failure

_ANSWERS: dict[str, Callable[..., Any]] = {
    "settings": hermes.settings_while_enabled,
    "store_setting": hermes.store_setting,
    "secret": hermes.secret,
    "oauth_request": hermes.oauth_request,
    "cron_jobs": cron.jobs,
    "save_cron_job": cron.save,
    "remove_cron_job": cron.remove,
    "say": lambda text: _runner().say(text),
    "prompt": lambda text: _runner().prompt(text),
    "own_model_has_price": hermes.own_model_has_price,
    "is_signalled": lambda: _runner().is_signalled(),
    "child_hermes": lambda: _runner().child_hermes(),
    "estimate": lambda **call: importlib.import_module(".prices", __package__).cost_of_call(call),
    "start_runner": lambda: _runner().start(),
}
_SETUP_HINT = "Run `hermes issues setup` in a terminal."

# Hermes imports this module anew for each profile and each reload, but a process must load only one build:
# two copies of SQLite would drop each other's locks.
_process: dict[str, Any] = vars(sys).setdefault("_hermes_issues_library", {"lock": threading.Lock()})
_library: abi.Functions | None = None
_sources = functools.cache(package.fingerprint)
_encode = json.JSONEncoder(ensure_ascii=False, default=str, separators=(",", ":")).encode
_decode = json.JSONDecoder().raw_decode


def _runner() -> Any:
    from . import runner  # Its imports would slow every start of Hermes.

    return runner


def call(request: dict[str, Any]) -> Any:
    """Gives the library's result, or raises Failure."""
    try:
        data_dir = hermes.data_dir()
    except OSError as error:
        raise Failure("database_unwritable", str(error), "Give Hermes's user write access to that folder.") from error
    request["data_dir"] = data_dir
    return exchange(_library or _load(Path(data_dir)), request)


def settings_json() -> str | None:
    """For a hook that is sure to ask. Given None it does ask, and learns what is wrong."""
    try:
        return _encode(hermes.settings_while_enabled())
    except Exception:
        return None


def exchange(library: abi.Functions, request: dict[str, Any]) -> Any:
    encoded = _encode(request).encode(errors="replace")
    # The list keeps each answer's bytes alive for as long as the library may read them.
    buffer = library.call(encoded, len(encoded), _callback, [None])
    try:
        response = _read(buffer)
    finally:
        library.free(buffer)
    for line in response["logs"]:
        warn(line)
    if "failure" in response:
        raise Failure(**response["failure"])
    return response["result"]


def _read(text: abi.Bytes | abi.Buffer) -> Any:
    return _decode(ctypes.string_at(text.data, text.len).decode())[0]


@functools.lru_cache(maxsize=256)
def warn(line: str) -> None:
    """Once for each line, since hooks meet the same problem on every model call."""
    logging.getLogger(__name__).warning("%s: %s", package.PLUGIN, line.replace("\n", " "))


def _load(data_dir: Path) -> abi.Functions:
    global _library
    with _process["lock"]:
        if "library" not in _process:
            _process.update(library=_open(package.library_path(data_dir, _sources())), sources=_sources())
        if _process["sources"] != _sources():
            hint = "Run `hermes issues setup`, then restart Hermes (`hermes gateway restart` for the gateway)."
            raise Failure("restart_needed", "the plugin was updated while Hermes was running", hint)
        _library = abi.Functions(_process["library"])
        return _library


def _open(path: Path) -> ctypes.CDLL:
    if not path.exists():
        if any(path.parent.glob(f"*-{package.LIBRARY_NAME}")):
            hint = f"{_SETUP_HINT} Then restart Hermes."
            raise Failure("library_stale", "the plugin was updated, and its library was not rebuilt", hint)
        raise Failure("library_missing", "the plugin's library is not built yet", _SETUP_HINT)
    try:
        return abi.load(str(path))
    except (OSError, AttributeError) as error:
        raise Failure("library_broken", f"the plugin's library cannot be loaded: {error}", _SETUP_HINT) from error


def _answer(keep: list[Any], question: Any, answer: Any) -> None:
    try:
        asked = _read(question[0])
        reply = _encode({"value": _ANSWERS[asked.pop("ask")](**asked)})
    except Failure as failure:
        reply = _encode({"failure": failure.fields})
    except Exception as error:  # It cannot travel through C.
        cause = f"Hermes raised {type(error).__name__}: {error}"
        reply = _encode({"failure": Failure("host_error", cause, "Run `hermes issues doctor`.").fields})
    keep[0] = data = ctypes.create_string_buffer(reply.encode(errors="replace"))
    answer[0] = abi.Bytes(ctypes.addressof(data), len(data) - 1)


_callback = abi.Callback(_answer)
