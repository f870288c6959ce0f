"""Hermes's own estimate of what a model call has cost.

The runner's child Hermes runs this as text too, so it imports nothing of ours.
"""

from __future__ import annotations

import contextlib
import contextvars
import importlib
import threading
import time
import types
from collections.abc import Callable
from typing import Any

_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_REFRESH_SECONDS = 60
# Hermes has just looked the same rates up, so they come from its cache. A look-up that takes longer is on the network.
_FIRST_WAIT_SECONDS = 1


class Rates:
    """Those of one model at one provider. They are looked up in the background, and the last known ones stay."""

    def __init__(self, model: str, provider: str | None, base_url: str | None) -> None:
        self.model, self.route = model, {"provider": provider, "base_url": base_url}
        self.pricing = importlib.import_module("agent.usage_pricing")
        self.entry: object = None
        self.refreshed_at = 0.0
        # A copy of Hermes's function whose look-up, which can go to the network, gives our entry.
        original = self.pricing.estimate_usage_cost
        names = {**original.__globals__, "get_pricing_entry": lambda *_, **__: self.entry}
        copy = types.FunctionType(original.__code__, names, None, original.__defaults__, original.__closure__)
        copy.__kwdefaults__ = original.__kwdefaults__
        self.estimate: Callable[..., Any] = copy
        self.refresh().join(_FIRST_WAIT_SECONDS)

    def refresh(self) -> threading.Thread:
        self.refreshed_at = time.monotonic()
        thread = threading.Thread(target=contextvars.copy_context().run, args=[self.look_up], daemon=True)
        thread.start()
        return thread

    def look_up(self) -> None:
        with contextlib.suppress(Exception):
            self.entry = self.pricing.get_pricing_entry(self.model, **self.route) or self.entry

    def dollars(self, usage: dict[str, int]) -> float | None:
        if time.monotonic() > self.refreshed_at + _REFRESH_SECONDS:
            self.refresh()
        if not self.entry:
            return None
        counts = self.pricing.CanonicalUsage(**{name: usage.get(name) or 0 for name in _COUNTS})
        amount = self.estimate(self.model, counts, **self.route).amount_usd
        return None if amount is None else float(amount)


_rates: dict[tuple[Any, Any, Any], Rates] = {}


def cost_of_call(payload: dict[str, Any]) -> float | None:
    """In dollars, from the arguments of `post_api_request`. None where Hermes has no price."""
    try:
        route = (payload["model"], payload.get("provider"), payload.get("base_url"))
        if route not in _rates:
            _rates[route] = Rates(*route)
        return _rates[route].dollars(payload["usage"])
    except Exception:  # The module is private to Hermes, and may have changed.
        return None
