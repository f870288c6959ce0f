"""The board says what is so, and keeps a person's place, in a real browser.

With BOARD_PICTURES set to a folder, each step also saves a screenshot there.
"""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import test_board
from devtools import demo_auto, demo_board
from devtools.hermes import git
from playwright.sync_api import expect
from test_board import RUNNER, dashboard_for, overflows, region, serious_faults

pytestmark = test_board.pytestmark
page = test_board.page

QUESTION = f"Should the greeting be {'formal, or friendly, ' * 15}or something else entirely?"
TO_GO_ON = "To go on, reply on the issue."


def picture(page, name):
    if folder := os.environ.get("BOARD_PICTURES"):
        page.screenshot(path=Path(folder, f"{name}.png"))


def usage(model, **cost):
    return f"echo '{json.dumps({'usage': {'in': 900, 'out': 80, 'model': model, **cost}})}'"


def test_a_full_queue_with_questions_a_failure_and_a_merge_by_hand(hermes, github, page):
    agent = (
        f"case $HERMES_ISSUES_NUMBER in 1) {usage('large', cost=0.75)}; echo 'BLOCKED: {QUESTION}';; "
        "2) echo 'error: no such file' >&2; exit 1;; "
        f"3) {usage('local')}; touch three;; *) {usage('large', cost=0.25)}; touch $HERMES_ISSUES_NUMBER;; esac"
    )
    limits = {"max_attempts": 1, "max_open_prs": 3, "max_agents": 1, "daily_token_budget": 100_000}
    hermes.set_up(**RUNNER, **limits, agent_command=agent, queues={"docs": {"queue_label": "docs"}})
    github.add_git()
    github.open("Task", labels=["agent"], copies=6)
    hermes.issues("run", "--once")
    for pull in (7, 8, 9):
        github.do("report_check", pull=pull, name="tests", conclusion="success")
    github.do("advance", seconds=61)
    page.set_viewport_size({"width": 1280, "height": 1300})
    with dashboard_for(page, hermes) as dashboard:
        with demo_board.running(hermes):
            page.goto(dashboard.board_url)
            queues, needs = region(page, "Queues"), region(page, "Needs you")
            expect(queues).to_contain_text(re.compile(r"blocked.*max_open_prs.*Merge or close one"))
            expect(queues).to_contain_text("96,080 tokens left")
            expect(queues).to_contain_text("This budget is shared with docs.")
            expect(needs.get_by_role("listitem")).to_have_count(5)
            assert needs.get_by_role("list").evaluate("list => list.scrollHeight <= list.clientHeight")
            expect(needs.get_by_text(TO_GO_ON)).to_have_count(1)
            expect(needs.get_by_text("To go on, comment /hermes resume on the issue.")).to_have_count(1)
            expect(needs.locator("pre")).to_have_text("error: no such file")
            expect(needs).not_to_contain_text("`")
            expect(region(page, "Charts")).to_contain_text(re.compile(r"local\s*980 unpriced tokens"))
            expect(region(page, "Charts")).to_contain_text("#1 cost most: $0.75")
            assert (overflows(page), serious_faults(page)) == ([], [])
            picture(page, "full-queue")

        dialog = page.get_by_role("dialog")
        needs.get_by_role("link", name="#1 Task").click()
        expect(dialog.locator("header")).to_contain_text(QUESTION + TO_GO_ON)
        picture(page, "question")
        page.keyboard.press("Escape")
        needs.get_by_role("link", name="#2 Task").click()
        expect(region(page, "Bill")).to_contain_text(re.compile(r"1: failed.*cost not known"))
        picture(page, "failure")
        page.keyboard.press("Escape")

        github.do("report_check", pull=8, name="tests", conclusion="failure")
        github.do("approve", pull=7)
        github.do("merge", pull=7)
        expect(region(page, "Checks and review")).to_contain_text("checks fail (tests)")
        region(page, "Done").get_by_role("link", name="#3 Task").click()
        expect(region(page, "History")).to_contain_text(re.compile(r"merged: #7 by \w+, as \w{7}, approved by \w+"))
        picture(page, "merged-by-hand")


def test_a_long_transcript_holds_still_and_a_killed_runner_is_not_at_work(hermes, github, page):
    agent = "seq 100000 130000; while :; do seq 100; sleep 0.5; done"
    hermes.set_up(**RUNNER, agent_command=agent)
    github.add_git()
    github.open("Long job", labels=["agent"])
    github.open("Somebody's own", labels=["agent", "in-progress"])
    with dashboard_for(page, hermes) as dashboard:
        try:
            with hermes.start("issues", "run", stdout=subprocess.DEVNULL) as runner:
                try:
                    page.goto(f"{dashboard.board_url}?issue=1")
                    log = page.get_by_role("log")
                    expect(log).to_contain_text("130000")
                    with page.expect_response(re.compile("/transcript")):
                        log.evaluate("box => box.scrollTop = 500")
                    text = log.text_content()
                    for _ in range(3):
                        with page.expect_response(re.compile("/transcript")):
                            pass
                    assert log.text_content() == text
                    page.keyboard.press("Escape")
                    expect(region(page, "Queues")).to_contain_text("Agents have 1 issue.")
                finally:
                    runner.kill()
            expect(region(page, "Queues")).to_contain_text("No runner is running")
            expect(region(page, "Working")).to_contain_text("No agent is at work.")
            expect(region(page, "Needs you")).to_contain_text("hermes issues run starts one")
            page.get_by_text("1 skipped").click()
            picture(page, "killed-runner")
            for view in ("list", "report"):
                assert "the last one stopped in the middle of it" in hermes.issues(view).stdout
        finally:
            # The next runner ends the agent that was left.
            github.do("close", issue=1)
            hermes.issues("run", "--once")


def test_every_issue_can_be_reached_and_places_are_kept(hermes, github, page):
    hermes.set_up(**RUNNER, agent_command="true")
    github.open("Task", labels=["agent"], copies=124)
    github.open("Blocked", labels=["agent"], blocked_by=[3])
    page.set_viewport_size({"width": 1280, "height": 600})
    with dashboard_for(page, hermes) as dashboard:
        page.goto(f"{dashboard.board_url}?issue=125")
        expect(page.get_by_role("dialog")).to_contain_text("blocked by the open issue acme/widgets#3")
        page.goto(f"{dashboard.board_url}?issue=999")
        expect(page.get_by_role("alert")).to_contain_text("acme/widgets has no issue #999.")
        page.keyboard.press("Escape")

        page.get_by_role("link", name="and 24 more").click()
        page.get_by_text("1 skipped").click()
        last = page.get_by_role("link", name="#124 Task")
        last.click()
        expect(page.get_by_role("dialog")).to_contain_text("no runner is running on this machine")
        page.keyboard.press("Escape")
        expect(page).to_have_url(f"{dashboard.board_url}?cards=600")

        place = last.bounding_box()
        page.reload()
        expect(page.get_by_role("link", name="#125 Blocked")).to_be_visible()
        assert last.bounding_box() == place
        picture(page, "after-reload")
        page.go_back()
        expect(page).to_have_url(dashboard.board_url)
        expect(page.get_by_role("dialog")).to_have_count(0)


def test_the_evidence_the_record_and_a_red_base(hermes, github, page):
    repository = github.add_git()
    demo_auto.push_project(repository)
    fix = f"{demo_auto.FIX}; printf %s {shlex.quote(demo_auto.unit_test('total', 'shop.total([1]) == 1'))} >test_a.py"
    work = f"case $HERMES_ISSUES_NUMBER in 1) {fix};; *) {demo_auto.CHEAT};; esac; rm shop.py.old"
    agent = f"if [ $HERMES_ISSUES_TASK = review ]; then echo 'VERDICT: approve'; else {work}; fi"
    hermes.set_up(**RUNNER | demo_auto.SETTINGS, agent_command=agent, max_agents=1)
    for title in ("Count the first item", "No tax on cents"):
        github.open(title, labels=["agent"])
    demo_auto.run_once(hermes, github, repository)
    demo_auto.run_once(hermes, github, repository)
    github.do("report_status", commit=git(repository, "rev-parse", "main"), name="tests", state="failure")
    hermes.set_up(**RUNNER | demo_auto.SETTINGS, agent_command=agent, on_red_base="hold")
    page.set_viewport_size({"width": 1280, "height": 1100})
    with dashboard_for(page, hermes) as dashboard, demo_board.running(hermes):
        page.goto(dashboard.board_url)
        expect(region(page, "Queues")).to_contain_text("the base is red: tests fails since #3 was merged")
        expect(region(page, "Needs you")).to_contain_text("the base's tests fail with it")
        expect(region(page, "Done")).to_contain_text("by itself")
        expect(region(page, "Charts")).to_contain_text("1 merged without a person")
        picture(page, "red-base")
        region(page, "Needs you").get_by_role("link", name="#2 No tax on cents").click()
        expect(page.get_by_role("list", name="Evidence")).to_contain_text("Do the base's tests still pass? no")
        picture(page, "evidence")
