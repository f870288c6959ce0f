"""Stores the cron jobs that the library plans."""

from __future__ import annotations

import importlib
from typing import Any

from . import hermes, package
from .package import Failure

# Hermes passes a script no arguments, so each queue has its own. `ascii()` keeps any name or path a string.
_LAUNCHER = '''"""Written by `hermes issues schedule`, which also updates and removes it."""
import os
import sys

try:
    os.environ["HERMES_HOME"] = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    sys.path.insert(0, {root!a})
    from hermes_issues.launcher import launch

    launch({queue!a})
except BaseException as error:  # A script that fails would wake the model on every run.
    print(repr(error), file=sys.stderr)
    print('{{"wakeAgent": false}}')
'''


def _store() -> Any:
    return importlib.import_module("cron.jobs")


def _named(name: str) -> list[dict[str, Any]]:
    return [job for job in _store().list_jobs(include_disabled=True) if job.get("name") == name]


def jobs() -> dict[str, Any]:
    described = [
        {
            "id": job["id"],
            "name": job.get("name") or "",
            "enabled": bool(job.get("enabled", True)),
            "schedule": job.get("schedule_display") or "",
            "workdir": job.get("workdir"),
            "deliver": str(job.get("deliver") or "local"),
            "delivery_error": job.get("last_delivery_error"),
            "has_launcher": (hermes.home() / "scripts" / (job.get("script") or "")).is_file(),
        }
        for job in _store().list_jobs(include_disabled=True)
    ]
    return {"jobs": described, "ticker_age_seconds": _store().get_ticker_heartbeat_age()}


def save(job: dict[str, Any]) -> None:
    launcher = hermes.home() / "scripts" / job["script"]
    launcher.parent.mkdir(exist_ok=True)
    launcher.write_text(_LAUNCHER.format(root=str(package.ROOT), queue=job.pop("queue")), encoding="ascii")
    try:
        if existing := _named(job["name"]):
            _store().update_job(existing[0]["id"], job)
        else:
            _store().create_job(**job)
    except ValueError as error:
        raise Failure("invalid_argument", f"Hermes refused the job: {error}", "Correct that option.") from error


def remove(name: str) -> bool:
    existing = _named(name)
    for job in existing:
        _store().remove_job(job["id"])
        for launcher in (hermes.home() / "scripts").glob("issues-*.py"):
            if launcher.name == job.get("script"):
                launcher.unlink()
    return bool(existing)
