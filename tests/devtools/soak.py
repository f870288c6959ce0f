"""`cargo xtask soak`: 4 runners drain a queue on Gitea, while they and their agents are killed and requests fail."""

from __future__ import annotations

import collections
import contextlib
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

from .gitea import Gitea
from .hermes import TARGET, Hermes, git, publish
from .proxy import Proxy
from .sandbox import BOT, PAUSED, Sandbox

NAME = f"soak-{os.getpid()}"
RUNNERS = 4

SECONDS_BETWEEN_KILLS = 20
# Among the victims. The others are runners.
SHARE_OF_AGENTS = 0.7
# Each pair of issues such as 10 and 11 passes alone and fails together, and 15 and 16 conflict.
VERIFY = '! grep -rqs broken work && [ -z "$(cat uses/* 2>/dev/null | sort | uniq -d)" ]'
AGENT = """
cat >/dev/null; n=$HERMES_ISSUES_NUMBER; mkdir -p work uses shared
echo $$ >work/$n
case $HERMES_ISSUES_TASK$n in
  implement*0 | implement*1) echo $((n / 10)) >uses/$n ;;
  fix*0 | fix*1) echo own $n >uses/$n ;;
  *5 | *6) echo $n >shared/$((n / 10)) ;;
  implement*3) echo broken >work/$n ;;
  *77) echo 'BLOCKED: Which?' ;;
esac
sleep 3; echo '{"usage": {"in": 100, "out": 10, "cost": 0.01}}'
"""

counts: collections.Counter[str] = collections.Counter()


def marked_processes() -> list[psutil.Process]:
    """Those of the soak's own runners. This machine may have others."""
    found = psutil.process_iter(["environ"])
    return [it for it in found if (it.info["environ"] or {}).get("HERMES_ISSUES_REPO", "").endswith(f"/{NAME}")]


def listed(gitea: Gitea, path: str) -> list[dict[str, Any]]:
    items: list[dict[str, Any]] = []
    while page := gitea.ask("GET", f"{path}&limit=50&page={len(items) // 50 + 1}"):
        items += page
        if len(page) < 50:
            break
    return items


def is_paused(issue: dict[str, Any]) -> bool:
    return any(label["name"] == PAUSED for label in issue["labels"])


def start(hermes: Hermes) -> subprocess.Popen[str]:
    with (TARGET / f"soak-{hermes.home.name}.log").open("a") as log:
        return hermes.start("issues", "run", stdout=log, stderr=log)


def kill_an_agent() -> None:
    """Each lives for a few seconds only, so it has to be waited for."""
    for _ in range(SECONDS_BETWEEN_KILLS):
        if agents := [process for process in marked_processes() if "HERMES_ISSUES_TASK" in process.info["environ"]]:
            with contextlib.suppress(psutil.NoSuchProcess):
                random.choice(agents).kill()
                counts["agents killed"] += 1
            return
        time.sleep(1)


def drain(gitea: Gitea, repo: str, profiles: list[Hermes]) -> None:
    runners = [start(hermes) for hermes in profiles]
    try:
        while left := sum(not is_paused(issue) for issue in listed(gitea, f"repos/{repo}/issues?type=issues")):
            print(f"{time.strftime('%X')} {left} left; {dict(counts)}", flush=True)
            time.sleep(random.uniform(0, 2 * SECONDS_BETWEEN_KILLS))
            assert all(runner.poll() is None for runner in runners), "a runner has exited by itself"
            if random.random() < SHARE_OF_AGENTS:
                kill_an_agent()
                continue
            victim = random.randrange(RUNNERS)
            runners[victim].kill()
            runners[victim].wait()
            runners[victim] = start(profiles[victim])
            counts["runners killed"] += 1
    finally:
        for runner in runners:
            runner.terminate()
            runner.wait()


def check(gitea: Gitea, repo: str, profiles: list[Hermes], clone: Path) -> None:
    pulls = listed(gitea, f"repos/{repo}/pulls?state=all")
    merges = collections.Counter(int(re.findall(r"Fixes #(\d+)", pull["body"])[0]) for pull in pulls if pull["merged"])
    for issue in listed(gitea, f"repos/{repo}/issues?type=issues&state=all"):
        number, is_closed = issue["number"], issue["state"] == "closed"
        assert merges[number] == is_closed, f"#{number} is {issue['state']}, and was merged {merges[number]} times"
        has_reason = is_closed or any("needs a human — " in text for text in gitea.comments(repo, number))
        assert has_reason, f"#{number} is paused with no reason"
        counts["merged" if is_closed else "paused"] += 1
    git(clone.parent, "clone", f"{gitea.url}/{repo}.git", clone.name)
    commits = git(clone, "rev-list", "main").split()
    assert len(commits) == counts["merged"] + 1
    for commit in commits:
        git(clone, "checkout", commit)
        subprocess.run(VERIFY, shell=True, cwd=clone, check=True)
    assert marked_processes() == []
    assert [workspace for hermes in profiles for workspace in hermes.workspaces()] == []
    for hermes in profiles:
        kinds = [cache.suffix for cache in hermes.data_dir.glob("runner/caches/*")]
        assert len(kinds) == len(set(kinds)), "under bubblewrap a queue has one cache, and one of each extra"
        assert list(hermes.data_dir.glob("runner/trash/*")) == []
        cached = hermes.status()["cache_bytes"]
        assert cached <= (shutil.disk_usage(hermes.home).free + cached) / 4
        files = (file for file in hermes.data_dir.glob("runner/**/*") if file.is_file())
        counts["kB in the runners' folders"] += sum(file.lstat().st_blocks for file in files) // 2
        counts["kB of those in caches"] += cached // 1000
    counts["workspaces kept for a person"] = sum(len(list(it.data_dir.glob("runner/kept/*"))) for it in profiles)


def ask(hermes: Hermes, *args: str) -> dict[str, Any]:
    return json.loads(hermes.issues(*args, "--json").stdout)


def lines_heard(hermes: Hermes) -> list[str]:
    file = hermes.data_dir / "heard"
    return file.read_text().splitlines() if file.exists() else []


def check_accounts(gitea: Gitea, repo: str, profiles: list[Hermes], reader: Hermes) -> None:
    """`reader` has done no work, and has an empty database."""
    issues = listed(gitea, f"repos/{repo}/issues?type=issues&state=all")
    report, fleet = ask(reader, "report"), ask(reader, "usage", "--fleet")
    merged = {item["issue_number"] for item in report["done"] if item["state"] == "merged"}
    closed = {issue["number"] for issue in issues if issue["state"] == "closed"}
    assert merged == closed, {number: gitea.comments(repo, number) for number in merged ^ closed}
    assert {item["issue_number"] for item in report["waiting"]} == {it["number"] for it in issues if is_paused(it)}
    assert report["working"] == report["next"] == []

    bodies = "".join(comment["body"] for comment in listed(gitea, f"repos/{repo}/issues/comments?"))
    on_forge = sum(map(int, re.findall(r'"used":\{[^}]*"microdollars":(\d+)', bodies)))
    # An agent that was killed before it reported has an unknown cost, so only the known part is compared.
    in_ledgers = sum(round(ask(hermes, "usage")["priced_cost"] * 1e6) for hermes in profiles)
    assert report["priced_cost"] == fleet["priced_cost"] == on_forge / 1e6 == in_ledgers / 1e6, (on_forge, in_ledgers)
    print(f"The forge, the ledgers, `report` and `usage --fleet` agree on ${on_forge / 1e6:.2f}.")

    for number in {
        *random.sample([issue["number"] for issue in issues], 5),
        *(it["issue_number"] for it in report["waiting"][:1]),
    }:
        entries = [entry for hermes in profiles for entry in ask(hermes, "log", str(number))["entries"]]
        what = "merge" if number in merged else "paused"
        reasons = [entry["reason"] for entry in entries if entry["kind"] == "decision" and entry["what"] == what]
        assert reasons, f"no journal says why #{number} ended as it did"
        print(f"#{number} {what}: {reasons[-1]}")

    heard = [json.loads(line) for hermes in profiles for line in lines_heard(hermes)]
    told = collections.Counter(piece["number"] for piece in heard if piece["event"] in ("merged", "paused"))
    assert told == {issue["number"]: 1 for issue in issues}, f"each end is told once, but: {told}"
    largest = max((hermes.data_dir / "data.db").stat().st_size for hermes in profiles)
    print(f"Each end was told once. The largest data.db has {largest // 1000} kB.")


def main(issues: int) -> None:
    with tempfile.TemporaryDirectory(dir=TARGET) as scratch, Sandbox() as sandbox, Gitea() as gitea:
        built = Hermes(Path(scratch, "built"), sandbox)
        built.install(publish(Path(scratch, "plugin")))
        built.build("--build-only")
        repo = gitea.users_repository(NAME)
        label = gitea.ask("POST", f"repos/{repo}/labels", {"name": "agent", "color": "#00aabb"})["id"]
        for _ in range(issues):
            gitea.open(repo, "Task", labels=[label])
        proxy = Proxy(gitea, failing_share=0.01, counts=counts)

        settings = {"worker": "runner", "queue_label": "agent", "review": "none", "require_ci": False}
        settings |= {"agent": "command", "agent_command": AGENT, "verify_command": VERIFY, "max_open_prs": 4}
        settings |= {"setup_command": "test -e ~/built || head -c 1000000 /dev/urandom >~/built"}
        settings |= {"lease_seconds": 40, "claim_settle_seconds": 0.5, "poll_seconds": 15}
        settings |= {"notify_command": "cat >>../heard", "cost_budget": 1}
        profiles = [Hermes(Path(scratch, f"runner-{number}"), sandbox) for number in range(RUNNERS)]
        reader = Hermes(Path(scratch, "reader"), sandbox)
        for hermes in [*profiles, reader]:
            hermes.copy_installation(built)
            hermes.set_up_for_gitea(gitea, repo, BOT, api_url=proxy.url, **settings)
            (TARGET / f"soak-{hermes.home.name}.log").unlink(missing_ok=True)
        began = time.monotonic()
        drain(gitea, repo, profiles)
        # The last runner to be killed may have left something for its successor.
        proxy.failing_share = 0
        for hermes in profiles:
            hermes.issues("run", "--once")
        check(gitea, repo, profiles, Path(scratch, "clone"))
        print(f"The work is clean after {(time.monotonic() - began) / 60:.0f} minutes: {dict(counts)}", flush=True)
        check_accounts(gitea, repo, profiles, reader)


if __name__ == "__main__":
    main(int(sys.argv[1]))
