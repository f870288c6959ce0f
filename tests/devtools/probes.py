"""The measurements that run inside a Hermes process: `probes.py NAME` prints one as JSON."""

from __future__ import annotations

import functools
import itertools
import json
import sqlite3
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

del sys.path[0]  # This folder has modules named like Hermes's.

import psutil
from hermes_cli import env_loader, plugins
from hermes_constants import get_hermes_home

PLUGIN = "hermes-issue-orchestrator"
ROUNDS = 10

_requests = itertools.count()
_usage = {"input_tokens": 40, "output_tokens": 7, "cache_read_tokens": 60, "cache_write_tokens": 0}
_usage |= {"reasoning_tokens": 0, "request_count": 1, "prompt_tokens": 100, "total_tokens": 107}


@functools.cache
def hook(name: str) -> Callable[..., Any]:
    """The shim's callback, as Hermes holds it."""
    return plugins.get_plugin_manager()._hooks[name][-1]


def tool(name: str, **args: Any) -> None:
    from tools.registry import registry

    result = json.loads(registry.dispatch(name, args, session_id="s"))
    assert result["ok"], result


def model_call(model: str = "m", **route: str) -> None:
    ids = {"session_id": "s", "turn_id": "t", "api_request_id": f"s:task:0a1b2c3d:api:{next(_requests)}"}
    assert not hook("post_api_request")(**ids, model=model, usage=_usage, **route)


def baseline() -> None:
    database = sqlite3.connect(get_hermes_home() / "baseline.db")
    database.execute("INSERT INTO calls VALUES (?)", (next(_requests),))
    database.commit()
    database.close()


def floor(database: sqlite3.Connection, load_settings: Callable[[], object]) -> None:
    """The least that counting a model call takes: Hermes's look-ups of folder and settings, and one commit."""
    get_hermes_home()
    load_settings()
    database.execute("INSERT INTO calls VALUES (?)", (next(_requests),))
    database.commit()


def megabytes() -> float:
    return psutil.Process().memory_info().rss / 1e6


def hooks(model_url: str) -> dict[str, float]:
    """Microseconds a call: the median of each round's mean, with rounds interleaved so that noise hits all alike."""
    from agent.usage_pricing import CanonicalUsage, estimate_usage_cost
    from hermes_cli.config import load_config_readonly

    route = {"provider": "custom", "base_url": model_url}
    estimate = functools.partial(estimate_usage_cost, "scripted", CanonicalUsage(40, 7, 60), **route)
    assert estimate().amount_usd

    closed, kept_open = (sqlite3.connect(get_hermes_home() / name) for name in ("baseline.db", "floor.db"))
    for database in (closed, kept_open):
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; CREATE TABLE calls (id)")
    closed.close()
    tool("issue_claim")
    calls = {
        "baseline": baseline,
        "floor": functools.partial(floor, kept_open, load_config_readonly),
        "estimate": estimate,
        "post_api_request": model_call,
        "post_api_request, with a price": functools.partial(model_call, "scripted", **route),
        "post_llm_call": lambda: hook("post_llm_call")(session_id="s", assistant_response="Done. " * 100),
        "pre_tool_call": lambda: hook("pre_tool_call")(session_id="s", tool_name="terminal", args={}),
        "transform_tool_result": lambda: hook("transform_tool_result")(session_id="s", result="x" * 10_000),
    }
    calls["post_llm_call"]()
    means = {name: [] for name in calls}
    for _, (name, call) in itertools.product(range(ROUNDS), calls.items()):
        count, start = 200 if call is baseline else 1000, time.perf_counter()
        for _ in range(count):
            call()
        means[name].append((time.perf_counter() - start) / count * 1e6)
    return {name: statistics.median(values) for name, values in means.items()}


def growth() -> dict[str, float]:
    import hermes_cli.config  # noqa: F401 - Hermes's own, and loaded in any real process.
    import tools.registry  # noqa: F401

    before, results = megabytes(), {}
    tool("issue_claim")
    for count in range(1, 100_001):
        model_call()
        if count in (10_000, 100_000):
            results[f"memory at {count}"] = megabytes() - before
        if count == 50_000:
            results["file"] = (get_hermes_home() / "plugin-data" / PLUGIN / "data.db").stat().st_size / 1e6
    return results


def backlog(action: str) -> dict[str, float]:
    """Seconds, and the most memory added while it ran."""
    import threading

    slash = plugins.get_plugin_command_handler("issues")
    slash("claimed")
    before, start = megabytes(), time.perf_counter()
    work = threading.Thread(target=lambda: slash("") if action == "list" else tool("issue_claim"))
    work.start()
    peak = before
    while work.is_alive():
        peak = max(peak, megabytes())
        work.join(0.02)
    return {"seconds": time.perf_counter() - start, "memory": max(peak, megabytes()) - before}


def registration() -> dict[str, float]:
    """Import and `register()` together."""
    # Hermes's registrars import these, and any session loads them anyway.
    import argparse  # noqa: F401

    import agent.skill_utils  # noqa: F401
    import hermes_cli.commands  # noqa: F401
    import tools.registry  # noqa: F401

    load, results = plugins.PluginManager._load_plugin, {}

    def timed(manager: Any, manifest: Any) -> None:
        start = time.perf_counter()
        load(manager, manifest)
        if manifest.name == PLUGIN:
            results["ms"] = (time.perf_counter() - start) * 1e3

    plugins.PluginManager._load_plugin = timed
    plugins.discover_plugins()
    return results | {"loaded": "library" in sys._hermes_issues_library}


if __name__ == "__main__":
    env_loader.load_hermes_dotenv()
    if sys.argv[1] != "registration":
        plugins.discover_plugins()
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
