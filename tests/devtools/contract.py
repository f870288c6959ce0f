"""`cargo xtask contract`: holds the recorded exchanges against GitHub's published schemas, and Forgejo's."""

from __future__ import annotations

import collections
import json
import re
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import graphql
from jsonschema import Draft4Validator

from .contract_forgejo import KNOWN_DIFFERENCES, Forgejo
from .hermes import ROOT, TARGET

OPENAPI = ("@octokit/openapi", "24.0.0", "generated/api.github.com.json")
GRAPHQL = ("@octokit/graphql-schema", "16.0.0", "schema.graphql")

# What GitHub does and its schema leaves out. Nothing else is let through.
UNLISTED_PARAMETERS = {"after"}  # The cursor in `Link` headers.
UNLISTED_FIELDS = {"agent_assignment"}  # Documented in prose.
UNLISTED_EVENTS = re.compile("copilot_work_.*|a_kind_from_the_future")
# Any endpoint may answer so, and few say it.
GENERAL_STATUSES = {301, 307, 401, 403, 404, 410}


def fetch(package: str, version: str, member: str) -> str:
    file = TARGET / "schemas" / f"{version}-{Path(member).name}"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        pack = [shutil.which("npm") or "npm", "pack", "--silent", f"{package}@{version}"]
        archive = file.parent / subprocess.check_output(pack, cwd=file.parent, text=True).strip()
        with tarfile.open(archive) as tar:
            file.write_bytes(tar.extractfile(f"package/{member}").read())
        archive.unlink()
    return file.read_text(encoding="utf-8")


def as_json_schema(node: Any) -> Any:
    """OpenAPI 3.0 says `nullable` where JSON Schema has a type."""
    if isinstance(node, list):
        return [as_json_schema(item) for item in node]
    if not isinstance(node, dict):
        return node
    converted = {key: as_json_schema(value) for key, value in node.items()}
    return {"anyOf": [{"type": "null"}, converted]} if node.get("nullable") is True else converted


def shape(value: Any) -> Any:
    """Equal for values that differ only in ways that no schema here cares about."""
    if isinstance(value, dict):
        return tuple((key, shape(item)) for key, item in value.items())
    if isinstance(value, list):
        return frozenset(map(shape, value))
    return value if isinstance(value, str) and re.fullmatch("[a-zA-Z_]+", value) else type(value).__name__


class Rest:
    def __init__(self) -> None:
        self.spec = as_json_schema(json.loads(fetch(*OPENAPI)))
        # Literal segments first, so that /issues/comments/1 is not read as an issue.
        templates = sorted(self.spec["paths"], key=lambda path: [part.startswith("{") for part in path.split("/")])
        self.routes = [(re.compile(re.sub(r"\{[^}]+\}", "[^/]+", path)), path) for path in templates]

    def resolve(self, node: dict[str, Any]) -> dict[str, Any]:
        if "$ref" not in node:
            return node
        *_, kind, name = node["$ref"].split("/")
        return self.spec["components"][kind][name]

    def mismatches(self, what: str, schema: dict[str, Any], value: Any) -> Iterator[str]:
        for error in Draft4Validator({**schema, "components": self.spec["components"]}).iter_errors(value):
            while error.context:
                error = min(error.context, key=lambda branch: (branch.validator == "type", -len(branch.absolute_path)))
            yield f"{what} at {error.json_path}: {error.message[:200]}"

    def route(self, method: str, path: str) -> str | None:
        path = re.sub(r"^/repositories/\d+", "/repos/owner/name", path.removeprefix("/api/v3"))
        fits = (name for pattern, name in self.routes if pattern.fullmatch(path) and method in self.spec["paths"][name])
        return next(fits, None)

    def check(self, operation: dict[str, Any], exchange: dict[str, Any]) -> Iterator[str]:
        parameters = {p["name"]: p["schema"] for p in map(self.resolve, operation.get("parameters", []))}
        for name, value in parse_qsl(urlsplit(exchange["target"]).query):
            if name in parameters:
                yield from self.mismatches(name, parameters[name], int(value) if "page" in name else value)
            elif name not in UNLISTED_PARAMETERS:
                yield f"unknown parameter {name}"
        if (sent := exchange["request"]) is not None:
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            yield from self.mismatches("request", schema, sent)
            yield from (
                f"unknown field {f}" for f in sent.keys() - UNLISTED_FIELDS if f'"{f}":' not in json.dumps(schema)
            )
        status, body = exchange["status"], exchange["response"]
        if isinstance(body, list):
            body = [item for item in body if not UNLISTED_EVENTS.fullmatch(item.get("event", ""))]
        if documented := operation["responses"].get(str(status)):
            if content := self.resolve(documented).get("content"):
                yield from self.mismatches(f"answer {status}", content["application/json"]["schema"], body)
        elif status in GENERAL_STATUSES:
            yield from self.mismatches(f"answer {status}", {"$ref": "#/components/schemas/basic-error"}, body)
        else:
            yield f"undocumented status {status}"


class GraphQl:
    def __init__(self) -> None:
        self.schema = graphql.build_schema(fetch(*GRAPHQL), assume_valid=True)

    def check(self, exchange: dict[str, Any]) -> Iterator[str]:
        """Runs the document over the sandbox's answer: a right answer comes out as it went in."""
        document, data = graphql.parse(exchange["request"]["query"]), exchange["response"].get("data")
        yield from map(str, graphql.validate(self.schema, document))
        if data is not None:
            variables = exchange["request"]["variables"]
            result = graphql.execute_sync(
                self.schema, document, data, variable_values=variables, type_resolver=self.type_of
            )
            yield from map(str, result.errors or [])
            if result.data != data:
                yield "the answer has other fields than the document asks for"

    @staticmethod
    def type_of(value: dict[str, Any], _info: object, abstract: Any) -> str:
        if abstract.name == "GitSignature":
            return "GpgSignature"
        return value.get("__typename") or ("PullRequest" if value else "Issue")


def distinct_exchanges(folder: Path) -> Iterator[dict[str, Any]]:
    seen = set()
    for line in (line for file in sorted(folder.iterdir()) for line in file.read_bytes().splitlines()):
        exchange = json.loads(line)
        exchange["response"] = json.loads(exchange["response"] or "null")
        key = (re.sub(r"[0-9a-f]*\d[0-9a-f]*", "1", exchange["target"]), exchange["status"], shape(exchange))
        if key not in seen:
            seen.add(key)
            yield exchange


def check_github(folder: Path) -> set[str]:
    """Gives the problems."""
    rest, graph = Rest(), GraphQl()
    checked, problems = collections.Counter(), set()
    for exchange in distinct_exchanges(folder):
        method, path = exchange["method"].lower(), urlsplit(exchange["target"]).path
        if path.endswith("/graphql"):
            name, found = re.match(r"\w+ \w+", exchange["request"]["query"])[0], graph.check(exchange)
        elif route := rest.route(method, path):
            name, found = f"{exchange['method']} {route}", rest.check(rest.spec["paths"][route][method], exchange)
        else:
            name, found = f"{exchange['method']} {path}", ["no such endpoint"]
        checked[name] += 1
        problems |= {f"{name}: {problem}" for problem in found}
    documents = {re.match(r"\w+ \w+", file.read_text())[0] for file in (ROOT / "crates/core").rglob("*.graphql")}
    problems |= {f"{name}: no scenario sends it" for name in documents - checked.keys()}
    for name, count in sorted(checked.items()):
        print(f"{count:5}  {name}")
    print(f"{checked.total()} distinct exchanges with {len(checked)} operations were held to GitHub's schemas.")
    return problems


def check_forgejo(folder: Path) -> set[str]:
    forgejo, checked, problems = Forgejo(), collections.Counter(), set()
    for exchange in distinct_exchanges(folder):
        method, path = exchange["method"].lower(), urlsplit(exchange["target"]).path
        route = forgejo.route(method, path)
        found = forgejo.check(forgejo.spec["paths"][route][method], exchange) if route else ["no such endpoint"]
        name = f"{exchange['method']} {route or re.sub(r'^/repos/[^/]+/[^/]+', '~', re.sub('/[0-9]+', '/N', path))}"
        checked[name] += 1
        problems |= {problem if problem.startswith("no field") else f"{name}: {problem}" for problem in found}
    print(f"{checked.total()} distinct exchanges with {len(checked)} operations were held to Forgejo's specification.")
    return {f"Forgejo: {problem}" for problem in problems - KNOWN_DIFFERENCES.keys()}


def main(folder: Path) -> None:
    problems = check_github(folder / "github")
    if (folder / "gitea").exists():
        problems |= check_forgejo(folder / "gitea")
    else:
        print("Nothing was recorded on Gitea, so nothing is held to Forgejo's specification.")
    if problems:
        sys.exit("\n".join(sorted(problems)))
    print("All fit.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
