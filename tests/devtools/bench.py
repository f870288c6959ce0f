"""`cargo xtask bench`: the plugin against its targets, through the shim in a real Hermes. A miss fails the run."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import bench_accounts, bench_board, bench_builds, bench_fleet, bench_runner, bench_volume
from .bench_runner import Row
from .gitea import OWNER, Gitea
from .hermes import ROOT, TARGET, Hermes, publish
from .sandbox import Sandbox

PARTS = ("setup", "hooks", "footprint", "quota", "scaling", "gitea")
PARTS += ("runner", "builds", "volume", "fleet", "accounts", "board")
STEPS = {
    "a claim": {"call": "tool", "name": "issue_claim", "args": {}},
    "a note": {"call": "tool", "name": "issue_comment_progress", "args": {"note": "Found it."}},
    "a close": {"call": "tool", "name": "issue_handoff", "args": {"action": "close", "summary": "Done."}},
    "an idle tick": {"call": "command", "argv": ["tick", "--queue", "idle"]},
}


class Bench:
    def __init__(self, scratch: Path, sandbox: Sandbox) -> None:
        self.scratch = scratch
        self.built = Hermes(scratch / "built", sandbox)
        self.built.install(publish(scratch / "plugin"))

    @contextmanager
    def profile(self, **settings: Any) -> Iterator[tuple[Hermes, Sandbox]]:
        with Sandbox() as sandbox:
            hermes = Hermes(Path(tempfile.mkdtemp(dir=self.scratch), "home"), sandbox)
            hermes.copy_installation(self.built)
            hermes.set_up(**settings)
            yield hermes, sandbox

    def setup(self) -> Iterator[Row]:
        environment = self.built.environment(online=True)
        del environment["CARGO_TARGET_DIR"]
        start = time.perf_counter()
        self.built.issues("setup", "--build-only", env=environment)
        seconds = time.perf_counter() - start
        yield "cold `hermes issues setup`", f"{seconds:.0f} s", "under 240 s", seconds < 240

    def hooks(self) -> Iterator[Row]:
        with self.profile() as (hermes, sandbox):
            sandbox.open("Task")
            sandbox.do("list_prices")
            times = probe(hermes, "hooks", f"{sandbox.url}/v1")
        baseline, floor = times.pop("baseline"), times.pop("floor")
        estimate = times.pop("estimate")
        yield "the floor for `post_*`", f"{floor:.0f} µs, and {estimate:.0f} for Hermes's estimate", "none", True
        for name, micros in times.items():
            if name.startswith("post_"):
                ratio = micros / (floor + estimate if "with a price" in name else floor)
                yield f"`{name}`", f"{micros:.0f} µs: {ratio:.1f}x the floor", "at most 3x", ratio <= 3
            else:
                ratio = baseline / micros
                yield f"`{name}`", f"{micros:.0f} µs against {baseline:.0f}: {ratio:.1f}x", "30x", ratio >= 30

    def footprint(self) -> Iterator[Row]:
        with self.profile() as (hermes, sandbox):
            sandbox.open("Task")
            runs = [probe(hermes, "registration") for _ in range(5)]
            grown = probe(hermes, "growth")
        ms, loaded = statistics.median(run["ms"] for run in runs), any(run["loaded"] for run in runs)
        result = f"{ms:.1f} ms, library {'loaded' if loaded else 'not loaded'}"
        yield "import and `register()`", result, "under 10 ms", ms < 10 and not loaded
        early, late = grown["memory at 10000"], grown["memory at 100000"]
        result = f"{early:.1f} MB, then {late:.1f} MB"
        yield "memory at 10,000 and 100,000 calls", result, "under 15 MB, flat", late < 15 and late - early < 0.5
        yield "`data.db` at 50,000 calls", f"{grown['file']:.2f} MB", "under 2 MB", grown["file"] < 2

    def quota(self) -> Iterator[Row]:
        with self.profile() as (hermes, sandbox):
            sandbox.open("Task", copies=1000)
            work = [("claim",), ("note", "Found it."), ("handoff", "close", "Done.")]
            for command in work:
                hermes.issues(*command)
            for command, most in zip(work, (8, 1, 6), strict=True):
                sandbox.do("take_traffic")
                hermes.issues(*command)
                used = sandbox.do("take_traffic")["quota"]
                yield (
                    f"quota of a warm {command[-2] if len(command) > 2 else command[0]}",
                    str(used),
                    str(most),
                    used <= most,
                )
            hermes.python(
                "from tools.registry import registry\n"
                "for name, args in [('claim', {}), ('handoff', {'action': 'close', 'summary': 'x'})] * 3:\n"
                "    assert '\"ok\": true' in registry.dispatch(f'issue_{name}', args, session_id='s')"
            )
            connections = sandbox.do("take_traffic")["connections"]
            yield "connections for three issues", str(connections), "1", connections == 1
        with self.profile() as (hermes, sandbox):
            sandbox.open("Taken", copies=1000, assignee="maintainer")
            hermes.issues("tick")
            sandbox.do("take_traffic")
            hermes.issues("tick")
            used = sandbox.do("take_traffic")["quota"]
            yield "quota of an idle tick, 1,000 issues", str(used), "0", used == 0

    def scaling(self) -> Iterator[Row]:
        for action, what in (("list", "`/issues`"), ("claim", "a claim of the last issue")):
            # The sizes take turns, so that a change in the machine's speed hits both.
            runs = [self.on_backlog(action, size) for size in (1000, 10_000) * 5]
            for key, name, unit in (("seconds", "time", "s"), ("memory", "memory", "MB")):
                small, large = (statistics.median(run[key] for run in runs[first::2]) for first in (0, 1))
                ratio = large / small
                result = f"{small:.2f} and {large:.2f} {unit}: {ratio:.1f}x"
                yield f"{what}, {name} at 1,000 and 10,000 issues", result, "at most 12x", ratio <= 12

    def on_backlog(self, action: str, size: int) -> dict[str, float]:
        """With a cold cache."""
        with self.profile() as (hermes, sandbox):
            sandbox.open("A task that is taken", copies=size - 1, assignee="maintainer", body="Words. " * 100)
            sandbox.open("Free")
            result = probe(hermes, "backlog", action)
            assert sandbox.do("take_traffic")["quota"] >= size / 100
            return result

    def runner(self) -> Iterator[Row]:
        return bench_runner.measure(self.profile)

    def builds(self) -> Iterator[Row]:
        return bench_builds.measure(self.profile)

    def volume(self) -> Iterator[Row]:
        return bench_volume.measure(self.profile)

    def accounts(self) -> Iterator[Row]:
        return bench_accounts.measure(self.profile)

    def fleet(self) -> Iterator[Row]:
        return bench_fleet.measure(self.profile)

    def board(self) -> Iterator[Row]:
        return bench_board.measure(self.profile)

    def gitea(self) -> Iterator[Row]:
        if "GITEA_BIN" not in os.environ:
            return
        with Gitea() as gitea:
            small, large = self.on_gitea(gitea, 100), self.on_gitea(gitea, 1000)
        for step in STEPS:
            (few, quick), (many, slow) = small[step], large[step]
            result = f"{few} and {many} requests; {quick:.0f} and {slow:.0f} ms"
            holds = many <= 10 * few and slow <= 12 * quick
            yield f"Gitea: {step} at 100 and 1,000 issues", result, "at most 10x; 12x", holds

    def on_gitea(self, gitea: Gitea, size: int) -> dict[str, tuple[int, float]]:
        """The requests and milliseconds of each step. The idle queue has the same issues, and they are all taken."""
        repo, taken = gitea.users_repository(f"free-{size}"), gitea.users_repository(f"taken-{size}")
        for _ in range(size):
            gitea.open(repo, "Task", body="Words. " * 100)
            gitea.open(taken, "Task", body="Words. " * 100, assignees=[OWNER])
        requests, times = {step: [] for step in STEPS}, {step: [] for step in STEPS}
        with self.profile() as (hermes, _):
            hermes.set_up_for_gitea(gitea, repo, queues={"idle": {"repo": taken}})
            command = [hermes.scripts / "python", ROOT / "tests/devtools/worker.py", hermes.plugin_dir, "s", "obey"]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            with subprocess.Popen(command, env=hermes.environment(), text=True, **pipes) as worker:
                worker.stdout.readline()
                for step, call in [*STEPS.items()] * 7:
                    start = time.perf_counter()
                    print(json.dumps(call), file=worker.stdin, flush=True)
                    result = json.loads(worker.stdout.readline())
                    times[step].append((time.perf_counter() - start) * 1e3)
                    assert result.get("ok") or result["exit_code"] == 0, result
                    requests[step].append(gitea.take_request_count())
        return {step: (statistics.median(requests[step]), statistics.median(times[step])) for step in STEPS}


def probe(hermes: Hermes, *args: str) -> dict[str, Any]:
    # As for a user, Python keeps the bytecode of the shim.
    environment = {key: value for key, value in hermes.environment().items() if key != "PYTHONDONTWRITEBYTECODE"}
    return json.loads(
        hermes.run(Path(__file__).with_name("probes.py"), *args, program="python", env=environment).stdout
    )


def main() -> None:
    wanted = set(sys.argv[1:] or PARTS)
    if not wanted.issubset(PARTS):
        sys.exit(f"The parts are {', '.join(PARTS)}.")
    print("Measuring, which starts with a build of a few minutes.\n\n| what | result | target |\n|---|---|---|")
    missed = 0
    # On a real disk: the baseline's cost is mostly its wait for one.
    with tempfile.TemporaryDirectory(dir=TARGET) as scratch, Sandbox() as sandbox:
        bench = Bench(Path(scratch), sandbox)
        if "setup" not in wanted:
            bench.built.build("--build-only")
        for part in sorted(wanted, key=PARTS.index):
            for what, result, target, holds in getattr(bench, part)():
                print(f"| {what} | {result} | {target}{'' if holds else ' (MISSED)'} |", flush=True)
                missed += not holds
    sys.exit(f"{missed} missed" if missed else 0)


if __name__ == "__main__":
    main()
