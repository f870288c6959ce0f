"""A real Gitea on loopback, in a folder of its own. `GITEA_BIN` names the program.

Run as a script, it serves the Rust tests: it prints its address and tokens as one line of JSON, takes orders,
and stops when its input ends. So it uses the standard library alone.
"""

from __future__ import annotations

import base64
import contextlib
import json
import os
import re
import shlex
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any, Self

OWNER = "maintainer"
WORKERS = ("hermes-bot", "hermes-two")
# Gitea allows dots in logins, and GitHub does not.
PEOPLE = ("ann", "stranger", "reader", "jo.doe")
# The least that works. The manual adds `read:organization`.
SCOPES = ["write:issue", "write:repository", "read:user"]

_PASSWORD = "a throwaway password"
# Its own, since the Rust tests run this file alone.
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_CONFIG = """\
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {url}/
LOCAL_ROOT_URL = {url}/
USE_SUB_URL_PATH = {has_sub_path}
OFFLINE_MODE = true
DISABLE_SSH = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[attachment]
ALLOWED_TYPES = */*
[repository.signing]
SIGNING_FORMAT = ssh
SIGNING_KEY = {folder}/signing.pub
SIGNING_NAME = Gitea
SIGNING_EMAIL = gitea@example.invalid
INITIAL_COMMIT = never
CRUD_ACTIONS = never
MERGES = commitssigned
[git.config]
core.hooksPath = {folder}/hooks
[cron.update_checker]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Warn
logger.access.MODE = access
[log.access]
MODE = file
LEVEL = Info
FILE_NAME = {folder}/access.log
"""
# Each table's times, and the column that names the issue.
_TIMES = {
    "issue": ("id", ["created_unix", "updated_unix", "closed_unix"]),
    "comment": ("issue_id", ["created_unix", "updated_unix"]),
    "review": ("issue_id", ["created_unix", "updated_unix"]),
    "issue_content_history": ("issue_id", ["edited_unix"]),
}


class Gitea:
    def __init__(self, sub_path: str = "") -> None:
        # It keeps the port from other tests while Gitea prepares its database.
        self._placeholder = socket.create_server(("127.0.0.1", 0))
        self._port = self._placeholder.getsockname()[1]
        self._sub_path = sub_path
        self.url = f"http://127.0.0.1:{self._port}{sub_path}"
        self.tokens: dict[str, str] = {}
        self._requests_counted = 0

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as cleanup:
            self._folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gitea-")))
            admin_token = self._start(cleanup)
            self._add_users(admin_token)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _write_hooks(self, gitea: list[str]) -> None:
        """Gitea's own hooks, without the six shells and the `update` hook that it would also start for each push.

        That one only protects `refs/pull/`. Starting them all takes a good part of the tests' time.
        """
        (self._folder / "hooks").mkdir()
        for name in ("pre-receive", "proc-receive", "post-receive"):
            hook = self._folder / "hooks" / name
            hook.write_text(f"#!/bin/sh\nexec {shlex.join(gitea)} hook {name}\n")
            hook.chmod(0o755)

    def _start(self, cleanup: contextlib.ExitStack) -> str:
        """Gives the token of the site's admin, which does nothing but make the users."""
        config = self._folder / "app.ini"
        values = {"folder": self._folder, "port": self._port, "url": self.url, "has_sub_path": bool(self._sub_path)}
        config.write_text(_CONFIG.format(**values))
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self._folder / "signing"], check=True)
        gitea = [os.environ["GITEA_BIN"], "--config", str(config)]
        # It writes into its home. Its times are in its own zone, so that is not UTC.
        environment = {"PATH": os.environ["PATH"], "HOME": str(self._folder), "TZ": "Asia/Tokyo", "GOGC": "400"}
        self._write_hooks(gitea)
        subprocess.run([*gitea, "migrate"], env=environment, check=True, capture_output=True)
        admin = ["--admin", "--username=site-admin", "--email=site-admin@example.invalid", f"--password={_PASSWORD}"]
        with_token = ["--must-change-password=false", "--access-token", "--access-token-scopes=all"]
        said = subprocess.check_output([*gitea, "admin", "user", "create", *admin, *with_token], env=environment)

        log = self._folder / "web.log"
        output = cleanup.enter_context(log.open("w"))
        self._placeholder.close()
        server = subprocess.Popen([*gitea, "web"], env=environment, stdout=output, stderr=output)
        cleanup.callback(server.wait)
        cleanup.callback(server.kill)
        deadline = time.monotonic() + 120
        while not self._is_up():
            assert server.poll() is None and time.monotonic() < deadline, f"Gitea did not start:\n{log.read_text()}"
            time.sleep(0.1)
        return re.findall(r"\b[0-9a-f]{40}\b", said.decode())[-1]

    def _is_up(self) -> bool:
        try:
            _direct.open(f"{self.url}/api/healthz").close()
        except OSError:
            return False
        return True

    def _add_users(self, admin_token: str) -> None:
        for login in (OWNER, *WORKERS, *PEOPLE):
            user = {"username": login, "email": f"{login}@example.invalid", "password": _PASSWORD}
            self._send(f"token {admin_token}", "POST", "admin/users", user | {"must_change_password": False})
            self.tokens[login] = self.new_token(login, SCOPES if login in WORKERS else ["all"])

    def new_token(self, login: str, scopes: list[str]) -> str:
        sign_in = base64.b64encode(f"{login}:{_PASSWORD}".encode()).decode()
        wanted = {"name": os.urandom(8).hex(), "scopes": scopes}
        return self._send(f"Basic {sign_in}", "POST", f"users/{login}/tokens", wanted)["sha1"]

    def add_signing_key(self, login: str, public_key: str) -> None:
        """Only a web page lets a user prove that a key is theirs, so that step is written into the database."""
        key = {"title": os.urandom(8).hex(), "key": public_key}
        added = self._send(f"token {self.new_token(login, ['write:user'])}", "POST", "user/keys", key)
        with contextlib.closing(sqlite3.connect(self._folder / "gitea.db", timeout=20)) as database, database:
            database.execute("UPDATE public_key SET verified = 1 WHERE id = ?", (added["id"],))

    def take_request_count(self) -> int:
        """Of the workers' requests since the last call, by Gitea's own log."""
        last = f"/api/healthz?{os.urandom(8).hex()}"
        _direct.open(self.url + last).close()
        # Gitea writes its log some time after it has answered.
        while last not in (log := (self._folder / "access.log").read_text()):
            time.sleep(0.05)
        total = log.count("hermes-issue-orchestrator/")
        count, self._requests_counted = total - self._requests_counted, total
        return count

    def token_by_the_manual(self, login: str) -> str:
        return self.new_token(login, [*SCOPES, "read:organization"])

    def ask(self, method: str, path: str, body: Any = None, login: str = OWNER) -> Any:
        return self._send(f"token {self.tokens[login]}", method, path, body)

    def _send(self, authorization: str, method: str, path: str, body: Any) -> Any:
        headers = {"Authorization": authorization, "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        with _direct.open(urllib.request.Request(f"{self.url}/api/v1/{path}", data, headers, method=method)) as answer:
            return json.loads(answer.read() or "null")

    def users_repository(self, name: str) -> str:
        """The workers are collaborators who may write."""
        repo = self.ask("POST", "user/repos", {"name": name, "auto_init": True})["full_name"]
        for login in WORKERS:
            self.ask("PUT", f"repos/{repo}/collaborators/{login}", {"permission": "write"})
        return repo

    def organisations_repository(self, organisation: str) -> str:
        """The hardest case: each worker is in a team of its own, and a third team may only read."""
        self.ask("POST", "orgs", {"username": organisation})
        repo = self.ask("POST", f"orgs/{organisation}/repos", {"name": "widgets", "auto_init": True})["full_name"]
        for login, access in dict.fromkeys(WORKERS, "write").items() | {("reader", "read")}:
            units = dict.fromkeys(["repo.code", "repo.issues", "repo.pulls"], access)
            team = {"name": f"team-{login}", "units_map": units, "includes_all_repositories": True}
            self.ask("PUT", f"teams/{self.ask('POST', f'orgs/{organisation}/teams', team)['id']}/members/{login}")
        return repo

    def open(self, repo: str, title: str, **details: Any) -> int:
        return self.ask("POST", f"repos/{repo}/issues", {"title": title, **details})["number"]

    def open_for_runner(self, repo: str, title: str) -> int:
        """The repository's first issue, labelled `agent`."""
        label = self.ask("POST", f"repos/{repo}/labels", {"name": "agent", "color": "#00aabb"})
        return self.open(repo, title, labels=[label["id"]])

    def issue(self, repo: str, number: int) -> dict[str, Any]:
        return self.ask("GET", f"repos/{repo}/issues/{number}")

    def comments(self, repo: str, number: int) -> list[str]:
        """Without their markers."""
        comments = self.ask("GET", f"repos/{repo}/issues/{number}/comments")
        return [comment["body"].split("\n\n<!-- hermes-issue-orchestrator:")[0] for comment in comments]

    def upload(self, repo: str, number: int, name: str, contents_in_base64: str) -> str:
        """Attaches a file to an issue, and gives its address."""
        boundary = os.urandom(16).hex()
        head = f'--{boundary}\r\nContent-Disposition: form-data; name="attachment"; filename="file"\r\n\r\n'
        body = head.encode() + base64.b64decode(contents_in_base64) + f"\r\n--{boundary}--\r\n".encode()
        headers = {
            "Authorization": f"token {self.tokens[OWNER]}",
            "Content-Type": f"multipart/form-data; boundary={boundary}",
        }
        url = f"{self.url}/api/v1/repos/{repo}/issues/{number}/assets?name={urllib.parse.quote(name)}"
        with _direct.open(urllib.request.Request(url, body, headers)) as answer:
            return json.load(answer)["browser_download_url"]

    def is_behind(self, pull_id: int) -> bool:
        """Whether Gitea has seen a push to the pull request's base. Its API shows that only for a moment."""
        with contextlib.closing(sqlite3.connect(self._folder / "gitea.db", timeout=60)) as database:
            return database.execute("SELECT commits_behind FROM pull_request WHERE id = ?", [pull_id]).fetchone()[0] > 0

    def resolve_threads(self, issue_id: int) -> None:
        """Its API cannot. The web page sets this column."""
        owner = self.ask("GET", "user")["id"]
        with contextlib.closing(sqlite3.connect(self._folder / "gitea.db", timeout=60)) as database, database:
            update = "UPDATE comment SET resolve_doer_id = ? WHERE issue_id = ? AND line != 0"
            database.execute(update, [owner, issue_id])

    def copy_first_issue(self, repo: str, copies: int) -> None:
        """For a repository with one issue. Its API would take an hour for thousands."""
        first = self.issue(repo, 1)
        numbers = {"id": first["id"], "repo": first["repository"]["id"], "all": copies + 1}
        with contextlib.closing(sqlite3.connect(self._folder / "gitea.db", timeout=60)) as database, database:
            names = [name for _, name, *_ in database.execute("PRAGMA table_info(issue)")]
            rest = ", ".join(f'"{name}"' for name in names if name not in ("id", "index"))
            copy = f'INSERT INTO issue ("index", {rest}) SELECT ?, {rest} FROM issue WHERE id = ?'
            database.executemany(copy, ((number, first["id"]) for number in range(2, copies + 2)))
            for table, column in (("issue_label", "label_id"), ("issue_assignees", "assignee_id")):
                link = f"""INSERT INTO {table} (issue_id, {column}) SELECT issue.id, {column} FROM issue, {table}
                           WHERE issue_id = :id AND repo_id = :repo AND issue.id != :id"""
                database.execute(link, numbers)
            database.execute("UPDATE issue_index SET max_index = :all WHERE group_id = :repo", numbers)

    def age(self, repo: str, seconds: int) -> None:
        """Gitea's clock cannot be moved. So all that has happened to a repository's issues is moved into the past."""
        issues = """SELECT issue.id FROM issue JOIN repository ON repository.id = issue.repo_id
                    WHERE lower(owner_name) || '/' || lower_name = :repo"""
        with contextlib.closing(sqlite3.connect(self._folder / "gitea.db", timeout=60)) as database, database:
            for table, (issue, columns) in _TIMES.items():
                earlier = ", ".join(f"{column} = max(0, {column} - :seconds)" for column in columns)
                update = f"UPDATE {table} SET {earlier} WHERE {issue} IN ({issues})"
                database.execute(update, {"repo": repo, "seconds": seconds})


def serve() -> None:
    """Each line is `[METHOD, ARGUMENTS…]` in JSON, and gets that method's `result` or Gitea's `refusal`."""
    with Gitea("/git") as gitea:
        print(json.dumps({"url": gitea.url, "tokens": gitea.tokens}), flush=True)
        for line in sys.stdin:
            method, *arguments = json.loads(line)
            try:
                answer = {"result": getattr(gitea, method)(*arguments)}
            except urllib.error.HTTPError as refusal:
                answer = {"refusal": f"{refusal.code} {refusal.read().decode()}"}
            print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    serve()
