"""`cargo xtask projects`: the runner takes each of the real projects from an issue to a merge on Gitea."""

from __future__ import annotations

import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from . import projects
from .gitea import Gitea
from .hermes import Hermes, publish
from .projects import PROJECTS, Hosted, Project
from .sandbox import Sandbox


@dataclass
class Result:
    project: Project
    seconds: float
    problem: str | None


def merge(hosted: Hosted, hermes: Hermes) -> Result:
    hermes.set_up_for_gitea(hosted.gitea, hosted.repo, **hosted.settings())
    # Online, since the projects fetch what they depend on.
    environment = projects.with_tools(hermes.environment(online=True))
    began = time.monotonic()
    done = hermes.issues("run", "--once", env=environment, check=False)
    result = Result(hosted.project, time.monotonic() - began, problem=None)
    if hosted.gitea.issue(hosted.repo, hosted.issue)["state"] != "closed":
        transcript = hermes.issues("logs", str(hosted.issue), check=False).stdout
        result.problem = f"It was not merged.\n{done.stdout}{done.stderr}{transcript[-2000:]}"
        return result
    try:
        hosted.check_merged(hermes.home.with_name("clone"))
    except AssertionError as failure:
        result.problem = str(failure)
    return result


def show(results: list[Result]) -> None:
    for result in results:
        if result.problem:
            print(f"--- {result.project.name}\n{result.problem}\n")
    row = "{:10}{:10}{:18}{:23}{:>7}  {}".format
    print(row("project", "language", "change", "extras", "seconds", "result"))
    for result in results:
        project = result.project
        change = f"{project.old_version} to {project.new_version}"
        extras = "tags, submodule, LFS" if project.has_extras else ""
        outcome = "FAILED" if result.problem else "merged, and passes in a fresh clone"
        print(row(project.name, project.language, change, extras, round(result.seconds), outcome))


def merge_all(chosen: list[Project], built: Hermes, gitea: Gitea, scratch: Path) -> list[Result]:
    # Installed once, before the threads need them.
    projects.with_tools(dict(os.environ))
    hosted = [projects.host(project, gitea, scratch / project.name) for project in chosen]
    profiles = [Hermes(scratch / project.name / "hermes", built.sandbox) for project in chosen]
    for hermes in profiles:
        hermes.copy_installation(built)
    # Side by side, since each waits a minute for checks before it merges.
    with ThreadPoolExecutor() as pool:
        return list(pool.map(merge, hosted, profiles))


def main(names: list[str]) -> None:
    known = {project.name: project for project in PROJECTS}
    if not set(names) <= set(known):
        sys.exit(f"The projects are {', '.join(known)}.")
    # Outside this checkout, where cargo would take a project for a member of our workspace.
    with tempfile.TemporaryDirectory(prefix="projects-") as scratch, Sandbox() as sandbox, Gitea() as gitea:
        built = Hermes(Path(scratch, "built"), sandbox)
        built.install(publish(Path(scratch, "plugin")))
        built.build("--build-only")
        results = merge_all([known[name] for name in names or known], built, gitea, Path(scratch))
    show(results)
    sys.exit(any(result.problem for result in results))


if __name__ == "__main__":
    main(sys.argv[1:])
