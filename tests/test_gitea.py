"""A real Hermes on a real Gitea."""

import json
import os

import pytest
from devtools.gitea import OWNER, WORKERS
from devtools.hermes import GITEA_TOKEN_VARIABLE, PLUGIN, TOKEN_VARIABLE, tool_results
from devtools.sandbox import BOT, CLAIMED, PAUSED, call, say
from test_fleet import start

# One server is enough.
pytestmark = pytest.mark.xdist_group("gitea")


@pytest.fixture(params=["a user's", "an organisation's"])
def repo(request, gitea):
    make = gitea.users_repository if request.param == "a user's" else gitea.organisations_repository
    return make(f"r{os.urandom(4).hex()}")


def summary(issue):
    return issue["state"], [label["name"] for label in issue["labels"]], [u["login"] for u in issue["assignees"] or []]


def open_pull_request(gitea, repo):
    gitea.ask("POST", f"repos/{repo}/contents/fix", {"new_branch": "fix", "content": "eAo="})
    return gitea.ask("POST", f"repos/{repo}/pulls", {"head": "fix", "base": "main", "title": "Fix"})["number"]


def test_setup_doctor_a_claim_a_note_and_each_handoff(hermes, gitea, repo, github):
    for number in range(1, 6):
        gitea.open(repo, f"Task {number}")
    pull = open_pull_request(gitea, repo)
    hermes.configure(enabled=True, claim_settle_seconds=0)
    without_token = hermes.issues("setup", "--repo", f"{gitea.url}/{repo}", check=False)
    assert without_token.returncode == 1
    assert f"hermes config set {GITEA_TOKEN_VARIABLE}" in without_token.stdout
    hermes.run("config", "set", GITEA_TOKEN_VARIABLE, gitea.token_by_the_manual(BOT))
    report = hermes.issues("doctor").stdout
    assert "signed in as hermes-bot" in report
    assert "GitHub" not in report

    steps = [call("terminal", {"command": f'echo "[${GITEA_TOKEN_VARIABLE}${TOKEN_VARIABLE}]"'})]
    steps += [call("issue_claim"), call("issue_comment_progress", {"note": "Found 🐛"})]
    steps += [call("issue_handoff", {"action": "close", "summary": "Done."})]
    for details in (
        {"action": "reassign", "assignee": OWNER},
        {"action": "review", "pull_request": pull},
        {"action": "block"},
        {"action": "release"},
    ):
        steps += [call("issue_claim"), call("issue_handoff", {"summary": "Over.", **details})]
    github.script({"Go": [*steps, say("Done.")]})
    hermes.chat("Go", toolsets=f"{PLUGIN},terminal")

    shell, *results = tool_results(github.last_model_messages())
    assert shell["output"].strip() == "[]"
    assert [result["ok"] for result in results] == [True] * 11
    assert gitea.comments(repo, 1) == [CLAIMED, "Hermes: Found 🐛", "Hermes: closed — Done. · tokens 400 in / 40 out"]
    assert [summary(gitea.issue(repo, number)) for number in range(1, 6)] == [
        ("closed", [], [BOT]),
        ("open", [], [OWNER]),
        ("open", [], [BOT]),
        ("open", [PAUSED], []),
        ("open", [], []),
    ]
    assert f"pull request #{pull}: in review" in hermes.issues("list").stdout
    assert github.do("take_traffic")["requests"] == []


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_in_a_terminal_setup_takes_an_address_and_asks_for_giteas_token(hermes, gitea):
    repo = gitea.users_repository("typed")
    hermes.configure(enabled=True)
    terminal = hermes.set_up_in_terminal()
    terminal.answer(
        ("Set it up?", "no"), ("Repository", f"{gitea.url}/{repo}/issues"), ("(not shown", gitea.tokens[BOT])
    )
    assert terminal.exit_code() == 0
    screen = terminal.screen
    assert f"{gitea.url}/user/settings/applications" in screen
    assert "signed in as hermes-bot" in screen
    assert gitea.tokens[BOT] not in screen


@pytest.fixture
def fleet(new_hermes, gitea, repo):
    workers = []
    for n in range(8):
        hermes = new_hermes(f"p{n}")
        hermes.set_up_for_gitea(gitea, repo, WORKERS[n % 2], claim_settle_seconds=0.1)
        workers.append(start(hermes, f"s{n}", "obey"))
    assert all(worker.stdout.readline() == "ready\n" for worker in workers)
    yield workers
    for worker in workers:
        worker.kill()
        worker.wait()


def all_at_once(workers, tool, **args):
    for worker in workers:
        print(json.dumps({"call": "tool", "name": tool, "args": args}), file=worker.stdin, flush=True)
    results = [json.loads(worker.stdout.readline()) for worker in workers]
    assert all(result["ok"] for result in results), results
    return results


@pytest.mark.parametrize("repo", ["an organisation's"], indirect=True)
def test_eight_with_two_tokens_never_share_an_issue_and_a_killed_holders_is_taken_over(fleet, gitea, repo):
    numbers = [gitea.open(repo, "Task") for _ in range(20)]

    def in_progress():
        listed = gitea.ask("GET", f"repos/{repo}/issues?limit=50")
        return {issue["number"]: summary(issue)[2] for issue in listed if issue["labels"] or issue["assignees"]}

    for _ in range(10):
        held = [claimed["issue_number"] for claimed in all_at_once(fleet, "issue_claim")]
        assert len(set(held)) == 8
        assert in_progress() == {number: [WORKERS[n % 2]] for n, number in enumerate(held)}
        all_at_once(fleet, "issue_handoff", action="release", summary="Again.")
    assert in_progress() == {}

    holder, rival = fleet[:2]
    all_at_once([holder], "issue_claim", issue_number=numbers[-1])
    holder.kill()
    with pytest.raises(AssertionError, match="not_claimable"):
        all_at_once([rival], "issue_claim", issue_number=numbers[-1])
    gitea.age(repo, 3700)
    all_at_once([rival], "issue_claim", issue_number=numbers[-1])
    assert in_progress() == {numbers[-1]: [WORKERS[1]]}
