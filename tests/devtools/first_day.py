"""`cargo xtask first-day`: on each real project, the README's two commands and `run --once` give a pull request.

Only the token is typed. Every other question gets Enter. The first `setup` builds the library from nothing.
"""

from __future__ import annotations

import re
import sys
import tempfile
import time
from pathlib import Path

from . import projects
from .gitea import Gitea
from .hermes import Hermes, publish
from .projects import PROJECTS, Hosted
from .sandbox import BOT, Sandbox, call, say
from .terminal import ENTER, Terminal

COLD_SETUP_SECONDS = 240
HERMES_WARNING = re.compile("⚠|not a recognized|^Warning", re.MULTILINE)


def set_up(hermes: Hermes, hosted: Hosted, environment: dict[str, str], *options: str | Path) -> float:
    """Gives the seconds that it took."""
    checkout = hermes.home.with_name("checkout")
    projects.owners_git(hosted.gitea, checkout.parent, "clone", f"{hosted.gitea.url}/{hosted.repo}.git", checkout)
    began = time.monotonic()
    terminal = Terminal([hermes.scripts / "hermes", "issues", "setup", *options], environment, checkout, patience=1800)
    while prompt := terminal.next_prompt():
        terminal.type(hosted.gitea.token_by_the_manual(BOT) if "Token (not shown" in prompt else ENTER)
    print(terminal.screen, flush=True)
    assert terminal.exit_code() == 0, "setup has failed"
    assert not HERMES_WARNING.search(terminal.screen), "Hermes has shown a warning"
    return time.monotonic() - began


def main(names: list[str]) -> None:
    # Outside this checkout, where cargo would take a project for a member of our workspace.
    with tempfile.TemporaryDirectory(prefix="first-day-") as scratch, Sandbox() as sandbox, Gitea() as gitea:
        plugin, results = publish(Path(scratch, "plugin")), []
        sandbox.do("list_prices")
        library: list[str | Path] = []
        for project in (project for project in PROJECTS if project.name in names or not names):
            hosted = projects.host(project, gitea, Path(scratch, project.name))
            hermes = Hermes(Path(scratch, project.name, "hermes"), sandbox)
            hermes.install(plugin)
            environment = projects.with_tools(hermes.environment(online=True))
            seconds = set_up(hermes, hosted, environment, *library)
            results.append((project.name, "with a built library" if library else "cold", seconds))
            library = ["--library", next((hermes.data_dir / "lib").iterdir())]

            note = call("write_file", {"path": "NOTES.md", "content": "A note.\n"})
            sandbox.script({"Resolve the issue": [note, say("Added a note.")]})
            print(hermes.issues("run", "--once", env=environment).stdout, flush=True)
            assert len(gitea.ask("GET", f"repos/{hosted.repo}/pulls")) == 1, "there is no pull request"
    for name, how, seconds in results:
        print(f"{name}: a pull request, after a setup of {seconds:.0f} s ({how})")
    if results[0][2] >= COLD_SETUP_SECONDS:
        sys.exit(f"A cold setup should take under {COLD_SETUP_SECONDS} s.")


if __name__ == "__main__":
    main(sys.argv[1:])
