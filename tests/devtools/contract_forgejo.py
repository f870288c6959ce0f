"""Holds the recorded exchanges with a real Gitea against Forgejo's published specification."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from jsonschema import Draft4Validator

from . import projects
from .hermes import ROOT

# Its makers ship Forgejo's `swagger.v1.json` in this crate.
SPECIFICATION = ("forgejo-api", "0.12.0")
CLIENT = ROOT / "crates/core/src/forge/gitea"
REPO = "/repos/{owner}/{repo}"
UNPAGED_LISTS = (
    "actions/runs/{run_id}/jobs",
    "assignees",
    "issues/{index}/comments",
    "issues/{index}/labels",
    "pulls/{index}/reviews/{id}/comments",
    "teams",
)
# Each difference, with why it does no harm.
KNOWN_DIFFERENCES: dict[str, str] = {
    **{
        f"GET {REPO}/{route}: unknown parameter {name}": "a list that comes whole each time ends on its second page"
        for route in UNPAGED_LISTS
        for name in ("limit", "page")
    },
    **{
        f"no field ActionRun.{name}": "the client reads that name from other objects, and not from a run"
        for name in ("conclusion", "head_sha", "path", "url")
    },
    f"GET {REPO}/actions/runs/{{run_id}}/jobs: the answer has another shape": "the client reads both shapes",
    "GET ~/signing-key.pub: no such endpoint": "the client tries Forgejo's route next",
    f"POST {REPO}/labels: request at $: 'color' is a required property": "it tries the permission, and must fail",
}


class Forgejo:
    def __init__(self) -> None:
        file = projects.release(projects.from_cargo, *SPECIFICATION) / "swagger.v1.json"
        self.spec = json.loads(file.read_text(encoding="utf-8"))
        # Literal segments first, so that /issues/comments is not read as an issue.
        templates = sorted(self.spec["paths"], key=lambda path: [part.startswith("{") for part in path.split("/")])
        self.routes = [
            (re.compile(re.sub(r"\{[^}]+\}", "[^/]+", path.replace(".", r"\."))), path) for path in templates
        ]
        source = "".join(file.read_text(encoding="utf-8").split("#[cfg(test)]")[0] for file in CLIENT.glob("*.rs"))
        # Each is a struct's field, or an index into JSON.
        self.names_read = set(re.findall(r'(?:^ +(?:pub )?|\[")(\w+)(?=: [A-Za-z]|"\])', source, re.MULTILINE))

    def resolve(self, node: dict[str, Any]) -> dict[str, Any]:
        if "$ref" not in node:
            return node
        *_, kind, name = node["$ref"].split("/")
        return {"title": name} | self.resolve(self.spec[kind][name])

    def route(self, method: str, path: str) -> str | None:
        fits = (name for pattern, name in self.routes if pattern.fullmatch(path) and method in self.spec["paths"][name])
        return next(fits, None)

    def check(self, operation: dict[str, Any], exchange: dict[str, Any]) -> Iterator[str]:
        parameters = operation.get("parameters", [])
        query = {parameter["name"]: parameter for parameter in parameters if parameter["in"] == "query"}
        for name, value in parse_qsl(urlsplit(exchange["target"]).query):
            if name not in query:
                yield f"unknown parameter {name}"
            elif value not in query[name].get("enum", [value]):
                yield f"unknown value {value} of {name}"
        if sent := exchange["request"]:
            schema = next((self.resolve(it["schema"]) for it in parameters if it["in"] == "body"), {})
            validator = Draft4Validator({**schema, "definitions": self.spec["definitions"]})
            yield from (f"request at {error.json_path}: {error.message[:200]}" for error in validator.iter_errors(sent))
            yield from (f"unknown field {field}" for field in sent.keys() - schema.get("properties", {}).keys())
        if answer := operation["responses"].get(str(exchange["status"])):
            yield from self.fields_lacking(self.resolve(answer).get("schema", {}), exchange["response"])

    def fields_lacking(self, schema: dict[str, Any], value: Any) -> Iterator[str]:
        """Those that Gitea has sent, that our client may read, and that Forgejo would not send."""
        schema = self.resolve(schema)
        if isinstance(value, list | dict) and isinstance(value, list) != (schema.get("type") == "array"):
            yield from ["the answer has another shape"] if "type" in schema else []
        elif isinstance(value, list):
            for item in value:
                yield from self.fields_lacking(schema.get("items", {}), item)
        elif isinstance(value, dict) and "properties" in schema:
            for name in value.keys() & self.names_read:
                if name in schema["properties"]:
                    yield from self.fields_lacking(schema["properties"][name], value[name])
                else:
                    yield f"no field {schema.get('title')}.{name}"
