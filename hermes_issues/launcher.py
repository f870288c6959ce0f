"""What a queue's cron job runs before the model is woken, or is not."""

from __future__ import annotations

import hashlib
import sys
from pathlib import Path

from . import cron, hermes, library
from .package import Failure

_STAY_ASLEEP = '{"wakeAgent": false}'


def launch(queue: str) -> None:
    """Wakes the model once for each lasting error. That is kept here, since the library may be what is missing."""
    hermes.load_profile()
    if not hermes.is_enabled(hermes.config()):
        print(f"Not ticked: the plugin is disabled.\n{_STAY_ASLEEP}")
        return
    try:
        launched = library.call({"call": "launch", "queue": queue})
    except Failure as failure:
        launched = {"lasting": failure.fields}
    told = Path(hermes.data_dir(), "told", hashlib.sha256(queue.encode()).hexdigest()[:16])
    error = launched.get("lasting") or launched["passing"]
    if not error:
        told.unlink(missing_ok=True)
    if launched.get("output"):
        print(launched["output"])
        return
    print(error["error"], file=sys.stderr)
    code, fix = error["code"], error.get("hint", "")
    # One code may stand for several faults, whose fixes start differently. The rest may be a one-time link.
    fault = f"{code}:{hashlib.sha256(fix[:40].encode()).hexdigest()[:8]}"
    if launched.get("passing") or (told.exists() and fault in told.read_text().split()):
        print(f"Not ticked: {code}.\n{_STAY_ASLEEP}")
        return
    told.parent.mkdir(parents=True, exist_ok=True)
    with told.open("a") as faults:
        print(fault, file=faults)
    # Not the message, which may quote the forge: Hermes puts this into the prompt.
    command = "setup" if code.startswith("library_") else "doctor"
    if cron.has_no_model(queue):
        print(f"The issue queue has met the error `{code}`. {fix}\n`hermes issues {command}` is the next step.")
        return
    print(f"Call no tool. Tell the user: the issue queue has met the error `{code}`, and this is its advice to them.")
    print(f"{fix}\nRunning `hermes issues {command}` is the next step. This is said only once.")
