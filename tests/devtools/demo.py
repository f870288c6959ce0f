"""`cargo xtask demo`: the plugin, installed and used as a user would."""

from __future__ import annotations

import json
import sys
import tempfile
import textwrap
from pathlib import Path

from .hermes import TOKEN_VARIABLE, Hermes, publish
from .sandbox import BOT, REPO, Sandbox, call, say, token_of


def heading(text: str) -> None:
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n{text}", flush=True)


def show(text: str) -> None:
    print(textwrap.indent(text.rstrip(), "  "), flush=True)


def show_command(hermes: Hermes, *args: str) -> None:
    heading(f"$ hermes issues {' '.join(args)}")
    show(hermes.issues(*args).stdout)


def show_thread(sandbox: Sandbox, number: int) -> None:
    issue = sandbox.issue(number)
    state = "merged" if (issue["pull"] or {}).get("merged") else "closed" if issue["closed_at"] else "open"
    heading(f"{REPO}#{number}: {issue['title']} ({', '.join([state, *issue['labels']])})")
    for comment, text in zip(issue["comments"], sandbox.comments(number), strict=True):
        show(f"{comment['author']}: {text}")


def install(hermes: Hermes, origin: Path) -> None:
    heading(f"$ hermes plugins install {origin.as_uri()} --enable")
    installed = hermes.install(origin)
    show(installed.stdout if installed else "(This Hermes installs only online, so the plugin is copied.)")
    heading(f"$ hermes config set {TOKEN_VARIABLE} … (in a terminal, setup asks for it)")
    hermes.run("config", "set", TOKEN_VARIABLE, token_of(BOT))
    heading(f"$ hermes issues setup --repo {REPO}")
    hermes.build("--repo", REPO, capture_output=False)


def queue(hermes: Hermes, sandbox: Sandbox) -> None:
    sandbox.open("Fix the login redirect", body="After signing in, users land on `/` and not where they were.")
    sandbox.open("Add CSV export")
    sandbox.open("Upgrade the parser", assignee="maintainer")
    note = {"note": "The `next` parameter is dropped in `login()`."}
    handoff = {"action": "close", "summary": "`login()` now keeps `next`, and a test covers it."}
    turns = {
        "Take the next issue.": [call("issue_claim"), call("issue_comment_progress", note), say("I found the cause.")],
        "Finish it.": [call("issue_handoff", handoff), say("Closed.")],
    }
    sandbox.script(turns)
    for resume, prompt in enumerate(turns):
        heading(f'$ hermes chat -q "{prompt}"' + (f" --resume {hermes.session}" if resume else ""))
        show(hermes.chat(prompt, resume=bool(resume)))
        heading("/issues")
        show(hermes.slash())
    show_command(hermes, "usage")
    show_thread(sandbox, 1)


def copilot(hermes: Hermes, sandbox: Sandbox) -> None:
    """One issue on which nothing goes wrong."""
    hermes.set_up(queues={"jeeves": {"worker": "copilot", "queue_label": "Jeeves"}})
    issue = sandbox.open("Add a dark theme", labels=["Jeeves"])
    heading(f"A queue with `worker: copilot`. #{issue} has its label.")
    run_until_merged(hermes, sandbox, ["jeeves"], first_issue=issue)
    show_command(hermes, "doctor")


def pipeline(hermes: Hermes, sandbox: Sandbox) -> None:
    queues = {name: {"worker": "copilot", "queue_label": name.title()} for name in ("jeeves", "jeeves2")}
    hermes.set_up(queues=queues, timeout_minutes=20)
    stalls = sandbox.open("Add CSV export", labels=["Jeeves"])
    breaks_ci = sandbox.open("Upgrade the parser", labels=["Jeeves2"])
    sandbox.do("script_copilot", issue=stalls, attempts=["stalls"], fixes=[])
    sandbox.do("script_copilot", issue=breaks_ci, attempts=["breaks_ci"], fixes=[])
    heading(f"Two queues with `worker: copilot`. Copilot will stall on #{stalls}, and break a check on #{breaks_ci}.")
    run_until_merged(hermes, sandbox, list(queues), first_issue=stalls)


def run_until_merged(hermes: Hermes, sandbox: Sandbox, queues: list[str], first_issue: int) -> None:
    verdict = {"issue_number": "$issue_number", "action": "approve", "head_sha": "$head_sha"}
    review = [call("issue_review", "$ordered"), call("issue_review", verdict), say("[SILENT]")]
    sandbox.script({"Call issue_review with {": review, "": [say("An issue was merged.")]})
    sandbox.do("take_model_requests")
    for name in queues:
        show_command(hermes, "schedule", "--queue", name)

    heading("$ hermes cron run issues-QUEUE, with ten minutes on GitHub's clock between rounds")
    busy = list(queues)
    for minute in range(0, 200, 10):
        for name in list(busy):
            (line,) = json.loads(hermes.issues("tick", "--queue", name, "--state-only", "--json").stdout)["issues"]
            woken = "; the model is woken" if hermes.fire(name) else ""
            step = f" -> {line['action']}" if line["action"] else ""
            show(f"{minute:3} min  {name:8} #{line['number']} {line['state']}: {line['reason']}{step}{woken}")
            if line["state"] == "merged":
                busy.remove(name)
        if minute == 20 and len(queues) > 1:
            show_command(hermes, "list")
            print()
        sandbox.do("advance", seconds=600)
    for issue in sandbox.do("issues")[first_issue - 1 :]:
        show_thread(sandbox, issue["number"])
    if busy:
        sys.exit(f"Not merged: {busy}")


def main(which: str) -> None:
    print("Hermes is real. GitHub and the model are stand-ins on this machine, and your own Hermes home is not used.")
    with tempfile.TemporaryDirectory(prefix="hermes-issues-demo-") as scratch, Sandbox() as sandbox:
        hermes = Hermes(Path(scratch, "home"), sandbox)
        install(hermes, publish(Path(scratch, "plugin")))
        for story in {"both": [queue, copilot], "queue": [queue], "pipeline": [pipeline]}[which]:
            story(hermes, sandbox)


if __name__ == "__main__":
    main(sys.argv[1])
