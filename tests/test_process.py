"""The shim inside one Hermes process: profiles, threads, reloads and OAuth."""

import json
import textwrap

from devtools.hermes import PLUGIN
from devtools.sandbox import BOT, CLAIMED, token_of

TOOL = """
import json
from tools.registry import registry

def tool(name, session="s", **args):
    return json.loads(registry.dispatch(name, args, session_id=session))
"""


def run(hermes, code):
    return json.loads(hermes.python(TOOL + textwrap.dedent(code)))


def test_two_profiles_on_many_threads_never_see_each_others_settings_token_or_database(new_hermes, github):
    github.open("in widgets", copies=8)
    github.do("use_repo", index=github.do("add_repo", name="acme/gadgets"))
    github.do("add_writer", login="hermes-two")
    github.open("in gadgets", copies=8)
    first = new_hermes("first")
    second = new_hermes("second", login="hermes-two", repo="acme/gadgets", in_progress_label="taken")
    results = run(
        first,
        f"""
        from concurrent.futures import ThreadPoolExecutor
        from pathlib import Path
        from agent import secret_scope
        from hermes_constants import set_hermes_home_override

        secret_scope.set_multiplex_active(True)
        homes = [Path({str(first.home)!a}), Path({str(second.home)!a})]
        # After 0.19, each profile imports the plugin for itself.
        set_hermes_home_override(homes[1])
        plugins.discover_plugins()

        def work(number):
            home, session = homes[number % 2], f"s{{number // 2}}"
            set_hermes_home_override(home)
            secret_scope.set_secret_scope(secret_scope.build_profile_secret_scope(home))
            claimed = tool("issue_claim", session)
            for call in range(20):
                spent = {{"api_request_id": f"{{session}}:{{call}}", "usage": {{"prompt_tokens": 1 + number % 2}}}}
                plugins.invoke_hook("post_api_request", session_id=session, turn_id=session, **spent)
            closed = tool("issue_handoff", session, action="close", summary="x")
            return [claimed["repo"], claimed["assignee"], claimed["in_progress_label"], closed["tokens"]["in"]]

        print(json.dumps(list(ThreadPoolExecutor(8).map(work, range(16)))))
        """,
    )
    assert results == [["acme/widgets", BOT, "in-progress", 20], ["acme/gadgets", "hermes-two", "taken", 40]] * 8
    requests = [request for request in github.do("take_traffic")["requests"] if request["path"] != "/user"]
    assert {(r["user"], r["path"].split("/")[3]) for r in requests} == {(BOT, "widgets"), ("hermes-two", "gadgets")}
    for hermes, repo in ((first, "acme/widgets"), (second, "acme/gadgets")):
        assert [issue["repo"] for issue in json.loads(hermes.issues("usage", "--json").stdout)["issues"]] == [repo] * 8


def test_registering_loads_no_library_a_reload_shares_it_and_a_second_build_is_refused(hermes):
    results = run(
        hermes,
        f"""
        import sys

        def claim_after_reload():
            for name in [name for name in sys.modules if "hermes_issue_orchestrator" in name]:
                del sys.modules[name]
            plugins.discover_plugins(force=True)
            return tool("issue_claim")

        results = ["library" in sys._hermes_issues_library, tool("issue_claim")["code"], claim_after_reload()["code"]]
        open({str(hermes.plugin_dir / "Cargo.toml")!a}, "a").write("# A new version.")
        print(json.dumps([*results, claim_after_reload()["code"]]))
        """,
    )
    assert results == [False, "queue_empty", "queue_empty", "restart_needed"]


def test_odd_and_huge_input_gets_an_answer_and_no_hook_raises(hermes):
    results = run(
        hermes,
        """
        manager = plugins.get_plugin_manager()
        for name in manager._plugins["hermes-issue-orchestrator"].hooks_registered:
            for payload in ({}, {"session_id": 5, "usage": object(), "result": None}, {"usage": {1.5: float("nan")}}):
                assert manager._hooks[name][-1](**payload) is None
        notes = ["\\ud800", "x" * 100_000, "x" * 5_000_000]
        print(json.dumps([tool("issue_comment_progress", note=note)["code"] for note in notes]))
        """,
    )
    assert results == ["no_claim", "too_long", "bad_request"]


# No Hermes that can be installed has plugin OAuth, so this is a double of the function that it documents.
OAUTH_DOUBLE = f"""
import httpx, importlib.machinery, sys, types

class ProviderNotSignedIn(RuntimeError):
    pass

grant = {{"token": None}}

def credentialed_provider_request(provider, method, url, *, json=None, headers=None, timeout=30.0):
    assert provider == "github" and timeout <= 15 and "authorization" not in headers
    assert "{PLUGIN}" in sys._getframe(1).f_code.co_filename
    if grant["token"] is None:
        raise ProviderNotSignedIn("no grant")
    answer = httpx.request(method, url, json=json, headers={{**headers, "Authorization": "Bearer " + grant["token"]}})
    return types.SimpleNamespace(status=answer.status_code, headers=dict(answer.headers), text=answer.text)

def provide_oauth():
    for name in ("hermes_cli.plugin_oauth", "hermes_cli.plugin_provider_requests"):
        sys.modules[name] = module = types.ModuleType(name)
        module.__spec__ = importlib.machinery.ModuleSpec(name, None)
        module.credentialed_provider_request = credentialed_provider_request
"""


def test_oauth_goes_through_hermes_and_says_what_is_missing(hermes, github):
    github.open("Fix it")
    hermes.set_up(login="not-to-be-used", auth_method="OAuth")
    steps = f"""
results = [tool("issue_claim")]
provide_oauth()
results.append(tool("issue_claim"))
grant["token"] = {token_of(BOT)!a}
print(json.dumps([*results, tool("issue_claim"), tool("issue_handoff", action="release", summary="x")]))
"""
    unsupported, signed_out, claimed, released = run(hermes, OAUTH_DOUBLE + steps)
    assert (unsupported["code"], signed_out["code"]) == ("oauth_unavailable", "not_signed_in")
    assert f"hermes auth add {PLUGIN}:github" in signed_out["hint"]
    assert (claimed["assignee"], released["state"]) == (BOT, "released")
    assert github.comments(1) == [CLAIMED, "Hermes: released back to the queue — x"]
    assert github.issue(1)["assignees"] == []
    assert {request["user"] for request in github.do("take_traffic")["requests"]} == {BOT}
