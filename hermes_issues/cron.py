"""Stores the cron jobs that the library plans."""

from __future__ import annotations

import ast
import hashlib
import importlib
import re
from pathlib import Path
from typing import Any

from . import hermes, package
from .package import Failure

# Hermes passes a script no arguments, so each queue has its own. `ascii()` keeps any name or path a string.
_LAUNCHER = '''"""Written by `hermes issues schedule`, which also updates and removes it."""
import os
import sys

try:
    scripts, home = os.path.dirname(os.path.realpath(__file__)), os.environ.get("HERMES_HOME", "")
    # The variable may name another profile, and the scripts folder may be a link that leads out of the home.
    if not home or os.path.realpath(os.path.join(home, "scripts")) != scripts:
        home = os.environ["HERMES_HOME"] = os.path.dirname(scripts)
    sys.path.insert(0, os.path.join(home, {root!a}))
    from hermes_issues.launcher import launch

    launch({queue!a})
except BaseException as error:  # A script that fails would wake the model on every run.
    print(repr(error), file=sys.stderr)
    print('{{"wakeAgent": false}}')
'''
_LAUNCH_CALL = re.compile(r"""hermes_issues\.launcher import launch\s+launch\((?P<queue>['"].*['"])\)""")


def _store() -> Any:
    return importlib.import_module("cron.jobs")


def _named(name: str) -> list[dict[str, Any]]:
    return [job for job in _store().list_jobs(include_disabled=True) if job.get("name") == name]


def _root_from_home() -> str:
    """Relative where it can be, so that a launcher still works when the profile is renamed or moved."""
    for root, home in ((package.ROOT, hermes.home()), (package.ROOT.resolve(), hermes.home().resolve())):
        if root.is_relative_to(home):
            return str(root.relative_to(home))
    return str(package.ROOT)


def _launcher_of(job: dict[str, Any]) -> Path:
    return hermes.home() / "scripts" / str(job.get("script") or "")


def _has_launcher(job: dict[str, Any]) -> bool:
    """Release 1.0 wrote the plugin's whole path."""
    launcher = _launcher_of(job)
    paths = (_root_from_home(), str(package.ROOT), str(package.ROOT.resolve()))
    return launcher.is_file() and any(ascii(path).encode() in launcher.read_bytes() for path in paths)


def _write_launcher(launcher: Path, queue: str) -> None:
    launcher.parent.mkdir(exist_ok=True)
    launcher.write_text(_LAUNCHER.format(root=_root_from_home(), queue=queue), encoding="ascii")


def refresh_launchers() -> None:
    for launcher in (hermes.home() / "scripts").glob("issues-*.py"):
        if ours := _LAUNCH_CALL.search(launcher.read_text(encoding="ascii", errors="replace")):
            _write_launcher(launcher, ast.literal_eval(ours["queue"]))


def _setup_digest() -> str:
    files = [hermes.home() / name for name in ("config.yaml", ".env", "gateway.pid")]
    return hashlib.sha256(repr([file.stat().st_mtime_ns for file in files if file.exists()]).encode()).hexdigest()


def _describe(job: dict[str, Any], detailed: bool) -> dict[str, Any]:
    has_failed = job.get("last_status") not in (None, "ok", "delivery_failed")
    described = {
        "id": job["id"],
        "name": job.get("name") or "",
        "enabled": bool(job.get("enabled", True)),
        "schedule": job.get("schedule_display") or "",
        "workdir": job.get("workdir"),
        "deliver": str(job.get("deliver") or "local"),
        "delivery_error": job.get("last_delivery_error"),
        "run_error": str(job.get("last_error") or job["last_status"]) if has_failed else None,
        "has_launcher": _has_launcher(job),
        "no_agent": bool(job.get("no_agent")),
    }
    if detailed and described["name"].startswith(("issues-", "issue-report")):
        described["lacks_tools"] = hermes.job_lacks_tools(job)
        described["reaches_nobody"] = hermes.job_reaches_nobody(job)
        described["model_changed"] = any(
            now and job.get(key) and job[key].lower() != now.lower() for key, now in hermes.model_snapshots(job).items()
        )
    return described


def jobs(detailed: bool = False) -> dict[str, Any]:
    return {
        "jobs": [_describe(job, detailed) for job in _store().list_jobs(include_disabled=True)],
        "ticker_age_seconds": _store().get_ticker_heartbeat_age(),
        "setup_digest": _setup_digest(),
        "webhooks_have_tools": detailed and hermes.webhooks_have_tools(),
        "compression_changes_ids": (hermes.config().get("compression") or {}).get("in_place") is False,
    }


def has_no_model(queue: str) -> bool:
    """The report's job has no queue."""
    return not queue or any(job.get("no_agent") for job in _named(f"issues-{queue}"))


def save(job: dict[str, Any]) -> None:
    for target in job["deliver"].split(","):
        if not hermes.is_delivery_target(target):
            hint = "Give --deliver as local, a platform such as telegram, or platform:chat_id."
            raise Failure("invalid_argument", f"Hermes has no delivery target {target.strip()!a}", hint)
    _write_launcher(_launcher_of(job), job.pop("queue"))
    try:
        if existing := _named(job["name"]):
            fresh_start = {"last_status": None, "last_error": None, **hermes.model_snapshots(existing[0])}
            _store().update_job(existing[0]["id"], job | fresh_start)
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
