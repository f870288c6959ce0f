"""`cargo xtask demo`: the plugin, installed and used as a user would."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from . import demo_auto
from .demo_output import heading, show, show_command, show_thread
from .hermes import TOKEN_VARIABLE, Hermes, git, publish
from .sandbox import BOT, REPO, Sandbox, call, say, token_of


def install(hermes: Hermes, origin: Path) -> None:
    heading(f"$ hermes plugins install {origin.as_uri()} --enable")
    installed = hermes.install(origin)
    show(installed.stdout if installed else "(This Hermes installs only online, so the plugin is copied.)")
    heading(f"$ hermes config set {TOKEN_VARIABLE} … (in a terminal, setup asks for it)")
    hermes.run("config", "set", TOKEN_VARIABLE, token_of(BOT))
    heading(f"$ hermes issues setup --repo {REPO}")
    hermes.build("--repo", REPO, capture_output=False)


def runner(hermes: Hermes, sandbox: Sandbox) -> Path:
    """Gives the repository."""
    repository = sandbox.add_git()
    settings = {"worker": "runner", "queue_label": "agent", "verify_command": "python3 -m compileall -q ."}
    settings |= {"review": "none", "require_ci": False, "daily_cost_budget": 5}
    sandbox.do("list_prices")
    hermes.set_up(**settings)
    heading("Settings")
    show("\n".join(f"{key}: {str(value).lower()}" for key, value in settings.items()))
    first = sandbox.open("Add a greeting", labels=["agent"])
    for title in ("Add a sum", "Reformat the code"):
        sandbox.open(title, labels=["agent"])

    def writes(path: str, code: str, summary: str) -> list[dict[str, Any]]:
        return [call("write_file", {"path": path, "content": f"{code}\n"}), say(summary)]

    mends = writes("sums.py", "def add(a, b):\n    return a + b", "`add()` gives the sum of two numbers.")
    spaces = "TITLE: Indent with spaces\n\n`.editorconfig` has editors indent with spaces."
    sandbox.script(
        {
            # Hermes 0.22 lets no agent overwrite a file that it has not read.
            "SyntaxError": [call("read_file", {"path": "sums.py"}), *mends],
            "Add a greeting": writes("greet.py", 'print("Hello")', "`greet.py` says hello."),
            "Add a sum": writes("sums.py", "def add(a, b)\n    return a + b", "Added `add()`."),
            "Spaces, please.": writes(".editorconfig", "[*]\nindent_style = space", spaces),
            "Reformat the code": [say("BLOCKED: Tabs or spaces?")],
        }
    )
    run_once(hermes, sandbox)
    show_command(hermes, "logs", str(first + 1))
    show_thread(sandbox, first + 1)
    heading("$ git log --stat main")
    show(git(repository, "log", "--stat", "--format=%h %s", "main"))
    show_command(hermes, "log", str(first + 1))
    show_command(hermes, "report")

    heading(f"The maintainer replies on #{first + 2}, and touches no label.")
    sandbox.do("comment", issue=first + 2, body="Spaces, please.")
    sandbox.do("advance", seconds=60)
    run_once(hermes, sandbox)
    show_thread(sandbox, first + 2)
    return repository


def run_once(hermes: Hermes, sandbox: Sandbox) -> None:
    heading("$ hermes issues run --once")
    with hermes.start("issues", "run", "--once", stdout=subprocess.PIPE) as run:
        for line in run.stdout:
            show(line)
            if " in review in " in line:
                # The gate gives checks a minute to appear. The demo need not sit through that.
                sandbox.do("advance", seconds=60)
    if run.returncode:
        sys.exit("The runner failed.")


def queue(hermes: Hermes, sandbox: Sandbox) -> None:
    hermes.set_up()
    issue = sandbox.open("Fix the login redirect", body="After signing in, users land on `/` and not where they were.")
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
    show_thread(sandbox, issue)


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
        for name, with_runner in (("runner", runner), ("auto", demo_auto.tell)):
            if which in ("all", name):
                # On a GitHub of its own: Copilot's stand-in needs a repository with no git behind it.
                with Sandbox() as with_git:
                    own = Hermes(Path(scratch, name), with_git)
                    own.copy_installation(hermes)
                    with_runner(own, with_git)
        both = [queue, copilot]
        stories = {"all": both, "both": both, "queue": [queue], "pipeline": [pipeline]}.get(which, [])
        for story in stories:
            story(hermes, sandbox)
        if stories:
            show_command(hermes, "report")


if __name__ == "__main__":
    main(sys.argv[1])
