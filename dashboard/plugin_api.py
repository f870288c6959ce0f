"""The board's routes. Hermes serves them under /api/plugins/, behind its own session. They only read."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from fastapi import APIRouter

_SHIM = "hermes_issues_of_the_board"


def _import_library() -> ModuleType:
    """Hermes loads this file outside any package, so it cannot import its neighbour by name."""
    spec = importlib.util.spec_from_file_location(_SHIM, Path(__file__).parents[1] / "hermes_issues" / "__init__.py")
    assert spec and spec.loader
    sys.modules[_SHIM] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[_SHIM])
    return importlib.import_module(f"{_SHIM}.library")


library = _import_library()
router = APIRouter()


@router.get("/{page}")
def read(
    page: Literal["overview", "issue", "transcript"],
    queue: str | None = None,
    issue: str | None = None,
    window: str | None = None,
    cards: str | None = None,
    first: bool = False,
) -> Any:
    """A failure is an answer too: the page shows it with its fix."""
    address = {"queue": queue, "issue": issue, "window": window, "cards": cards}
    request = {"call": "board", "page": page, "first": first, **address}
    try:
        return library.call(request)
    except library.Failure as failure:
        return {"ok": False, **failure.fields}
