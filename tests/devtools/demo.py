"""`cargo xtask demo`: the plugin, installed and used as a user would."""

from __future__ import annotations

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
    handoff = {"action": "release", "summary": "The cause is found; the fix needs a browser to test."}
    turns = {
        "Take the next issue.": [call("issue_claim"), call("issue_comment_progress", note), say("I found the cause.")],
        "Give it back.": [call("issue_handoff", handoff), say("Released.")],
    }
    sandbox.script(turns)
    for resume, prompt in enumerate(turns):
        heading(f'$ hermes chat -q "{prompt}"' + (f" --resume {hermes.session}" if resume else ""))
        show(hermes.chat(prompt, resume=bool(resume)))
        heading("/issues")
        show(hermes.slash())
    show_command(hermes, "usage")
    show_thread(sandbox, 1)


def main(which: str) -> None:
    print("Hermes is real. GitHub and the model are stand-ins on this machine, and your own Hermes home is not used.")
    with tempfile.TemporaryDirectory(prefix="hermes-issues-demo-") as scratch, Sandbox() as sandbox:
        hermes = Hermes(Path(scratch, "home"), sandbox)
        install(hermes, publish(Path(scratch, "plugin")))
        {"queue": queue}[which](hermes, sandbox)


if __name__ == "__main__":
    main(sys.argv[1])
