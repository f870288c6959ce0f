"""The board in Hermes's real dashboard, through a real browser."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import urllib.error
from pathlib import Path

import psutil
import pytest
from devtools import demo_board
from devtools.dashboard import CHROMIUM, DARK, LIGHT, Dashboard, chromium
from devtools.hermes import INSTALLS_OFFLINE, PLUGIN, Hermes
from devtools.sandbox import BOT, REPO, token_of
from playwright.sync_api import expect

CAN_RUN = CHROMIUM and "NODE_MODULES" in os.environ and INSTALLS_OFFLINE
pytestmark = pytest.mark.skipif(
    not (CAN_RUN or "REQUIRE_BROWSER" in os.environ),
    reason="needs Chromium, npm, and a Hermes with its dashboard built",
)
expect.set_options(timeout=90_000)

RUNNER = {"worker": "runner", "queue_label": "agent", "agent": "command", "poll_seconds": 1}
TEXT_COLORS = {DARK: "rgb(255, 230, 203)", LIGHT: "rgb(0, 83, 253)"}
MARKUP = '<img src=x onerror="document.title=`taken`"><script>document.title="taken"</script>'
ODD_TITLES = [MARKUP, "\x1b[31mRed\x1b[0m \u202eשלום עולם مرحبا", "w" * 10_000]  # noqa: RUF001


@pytest.fixture
def page():
    """Any error in its console fails the test, but for those of Hermes's own page."""
    errors = []

    def note(message):
        is_about_a_request = message.text.startswith("Failed to load resource")
        if message.type == "error" and (not is_about_a_request or PLUGIN in message.location["url"]):
            errors.append(f"{message.text} at {message.location['url']}")

    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(90_000)
        page.on("console", note)
        page.on("pageerror", lambda error: errors.append(error))
        page.errors = errors
        yield page
    assert errors == []


@contextlib.contextmanager
def dashboard_for(page, hermes):
    """The page leaves first, or its next poll would find the dashboard gone."""
    with Dashboard(hermes) as dashboard:
        yield dashboard
        page.goto("about:blank")


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def serious_faults(page):
    page.evaluate(Path(os.environ["NODE_MODULES"], "axe-core/axe.min.js").read_text())
    faults = page.evaluate("axe.run('.hi')")["violations"]
    return [(it["id"], it["nodes"][0]["html"]) for it in faults if it["impact"] in ("serious", "critical")]


def overflows(page):
    """Whatever reaches past the window's edge, or can be scrolled sideways."""
    return page.evaluate(
        """[...document.querySelectorAll('.hi, .hi *')]
            .filter(it => it.checkVisibility())
            .filter(it => it.getBoundingClientRect().right > innerWidth + 1
                || getComputedStyle(it).overflowX == 'auto' && it.scrollWidth > it.clientWidth + 1)
            .map(it => it.outerHTML.slice(0, 80))"""
    )


def test_an_issue_goes_from_next_to_done_with_no_reload_and_its_transcript_is_followed(hermes, github, page, tmp_path):
    go_on = tmp_path / "signs/go-on"
    go_on.parent.mkdir()
    bill = json.dumps({"usage": {"in": 900, "out": 80, "model": "large-model", "cost": 0.25}})
    agent = f"echo First words; until [ -e {go_on} ]; do sleep 0.1; done; echo Later words; echo '{bill}'; touch a"
    hermes.set_up(**RUNNER, agent_command=agent, sandbox_read=str(go_on.parent))
    github.add_git()
    github.open("Add a greeting", labels=["agent"])
    card = re.compile("#1 Add a greeting")
    with dashboard_for(page, hermes) as dashboard:
        page.goto(dashboard.url)
        page.get_by_role("link", name="Issues", exact=True).click()
        expect(region(page, "Next")).to_contain_text(card)
        expect(region(page, "Queues")).to_contain_text("hermes issues run")
        page.evaluate("window.isSamePage = true")
        page.get_by_role("link", name=card).focus()

        with demo_board.running(hermes):
            expect(region(page, "Working")).to_contain_text("agent: implement")
            expect(region(page, "Working").get_by_role("link", name=card)).to_be_focused()
            page.keyboard.press("Enter")
            expect(page.get_by_role("log")).to_contain_text("First words")
            go_on.touch()
            expect(page.get_by_role("log")).to_contain_text("Later words")
            expect(region(page, "Bill")).to_contain_text(re.compile(r"large-model\s*980\s*\$0.25"))
            expect(region(page, "Pull request")).to_contain_text("#2")
            page.go_back()
            expect(page.get_by_role("dialog")).to_have_count(0)

            expect(region(page, "Checks and review")).to_contain_text(card)
            github.do("report_check", pull=2, name="tests", conclusion="success")
            github.do("advance", seconds=61)
            expect(region(page, "Needs you").get_by_role("link", name="Open pull request #2")).to_have_attribute(
                "href", f"{github.url}/{REPO}/issues/2"
            )
            github.do("approve", pull=2)
            expect(region(page, "Done")).to_contain_text("merged in #2")
        expect(region(page, "Charts")).to_contain_text("1 merged")
        assert page.evaluate("window.isSamePage")

        page.get_by_role("link", name=card).click()
        page.reload()
        expect(region(page, "History")).to_contain_text("merge")
        expect(region(page, "Pull request")).to_contain_text("tests passed")
        page.keyboard.press("Escape")
        expect(page).to_have_url(dashboard.board_url)


def test_each_empty_and_broken_state_says_what_to_do_next(hermes, github, page):
    def shows(address, *words):
        page.goto(dashboard.board_url + address)
        for word in words:
            expect(page.locator(".hi")).to_contain_text(word)

    library = hermes.data_dir / "lib"
    aside = library.rename(library.with_name("aside"))
    with Dashboard(hermes) as dashboard:
        shows("", "The plugin is not set up yet", "hermes issues setup")
        assert serious_faults(page) == []
        aside.rename(library)
        hermes.set_up(repo="")
        shows("", "No repository is chosen yet", "hermes issues setup")

        refusal = {"answer": {"status": 401, "headers": [], "body": {"message": "Bad credentials"}}}
        github.do("faults", faults=[{"on": "*", "times": 1000, "effect": refusal}])
        hermes.set_up(queue_label="refused")
        shows("", "The token is refused", "hermes issues setup")

        outage = [{"on": "*", "times": 1000, "effect": {"answer": {"status": 503, "headers": [], "body": ""}}}]
        github.do("faults", faults=outage)
        hermes.set_up(queue_label="agent")
        shows("", "The forge does not answer")
        github.do("faults", faults=[])
        expect(region(page, "Next")).to_contain_text(f"Label an issue agent in {REPO}")
        shows("", "Nothing waits for you", "No agent is at work", "Nothing in the last 24 hours", "No priced work")

        shows("?queue=nope", "no queue named nope")
        page.get_by_role("link", name="Show the board").click()
        expect(region(page, "Next")).to_be_visible()
        shows("?window=1y", "24h, 7d and 30d")
        shows("?issue=99", "has no issue #99")
        shows("?issue=../../.env", "no issue's number")
        github.open("Untouched", labels=["agent"])
        shows("?issue=1", "Nobody has claimed it", "This machine has none")

        shows("", "Untouched")
        github.do("faults", faults=outage)
        expect(page.locator(".hi-stale")).to_contain_text(re.compile(r"This picture is \d+s old"))
        expect(region(page, "Next")).to_contain_text("Untouched")
        assert page.errors == []

        dashboard.stop()
        expect(page.locator(".hi-stale")).to_contain_text("The dashboard does not answer")
        page.close()
        assert all("Failed to load resource" in error for error in page.errors)
        page.errors.clear()


def test_odd_text_stays_text_and_breaks_no_layout_in_either_theme(hermes, github, page, tmp_path):
    said = tmp_path / "said"
    said.write_text("\n".join([*ODD_TITLES, token_of(BOT), f"BLOCKED: {' '.join(ODD_TITLES)}"]))
    bill = json.dumps({"usage": {"in": 9, "out": 8, "model": "<b>m</b>" + "m" * 300, "cost": 0.25}})
    hermes.set_up(**RUNNER, agent_command=f"echo '{bill}'; cat {said}", sandbox_read=str(said), daily_cost_budget=5)
    github.add_git()
    for title in ODD_TITLES * 2:
        github.open(title, labels=["agent"])
    for number in "123":
        hermes.issues("run", number)
    with dashboard_for(page, hermes) as dashboard:
        for theme, width in [(DARK, 1440), (DARK, 390), (LIGHT, 1440), (LIGHT, 390)]:
            dashboard.set_theme(theme)
            page.set_viewport_size({"width": width, "height": 900})
            page.goto(dashboard.board_url)
            expect(region(page, "Next")).to_contain_text(MARKUP)
            expect(page.locator(".hi")).to_have_css("color", TEXT_COLORS[theme])
            for table in page.get_by_text("As a table").all():
                table.click()
            assert (overflows(page), serious_faults(page)) == ([], []), (theme, width)
            region(page, "Needs you").get_by_role("link", name="#3 www").click()
            expect(page.get_by_role("log")).to_contain_text(MARKUP)
            assert (overflows(page), serious_faults(page)) == ([], []), (theme, width)

        text = page.locator(".hi").text_content()
        assert "שלום עולם" in text
        assert not any(unwanted in text for unwanted in ("\x1b", "[31m", "\u202e", token_of(BOT)))
        assert (page.locator(".hi :is(img, script, b)").count(), page.title() == "taken") == (0, False)
        links = page.locator(".hi a").evaluate_all("links => links.map(link => link.href)")
        assert all(link.startswith((f"{github.url}/{REPO}", dashboard.board_url)) for link in links)


def test_it_keeps_its_scroll_asks_nothing_while_hidden_and_needs_the_session(hermes, github, page):
    github.open("Task", copies=40)
    with dashboard_for(page, hermes) as dashboard:
        for route in ("overview", "issue", "transcript"):
            with pytest.raises(urllib.error.HTTPError, match="401"):
                dashboard.ask(route, signed_in=False, issue=1)
            assert token_of(BOT) not in json.dumps(dashboard.ask(route, issue=1))

        page.clock.install()
        page.goto(dashboard.board_url)
        cards = region(page, "Next").get_by_role("list").first
        cards.evaluate("list => list.scrollTop = 300")
        github.open("One more")
        expect(region(page, "Next").get_by_role("heading")).to_contain_text("41")
        assert cards.evaluate("list => list.scrollTop") == 300

        def set_hidden(is_hidden):
            page.evaluate("value => Object.defineProperty(document, 'hidden', {value, configurable: true})", is_hidden)
            page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

        set_hidden(True)
        asked = []
        page.on("request", lambda request: PLUGIN in request.url and asked.append(request.url))
        page.clock.run_for(60_000)
        assert asked == []
        with page.expect_request(re.compile("/overview")):
            set_hidden(False)


def test_the_demo_shows_history_and_agents_at_work_and_stops_on_ctrl_c(built, page, tmp_path):
    short_demo = (
        "import pathlib, sys\n"
        "from devtools import demo_board, hermes, sandbox\n"
        "with demo_board.until_interrupted(), sandbox.Sandbox() as unused:\n"
        "    demo_board.show(hermes.Hermes(pathlib.Path(sys.argv[1]), unused), None, history=[(50, 2), (3, 1)])"
    )
    copy = Hermes(tmp_path / "built", built.sandbox)
    copy.copy_installation(built)
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    options = {"env": os.environ | {"TMPDIR": str(scratch)}, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", short_demo, copy.home], text=True, **options) as demo:
        try:
            address = next(line.split()[-1] for line in demo.stdout if "The board is at" in line)
            page.goto(f"{address}?window=7d")
            expect(region(page, "Working")).to_contain_text("agent: implement")
            expect(region(page, "Done").get_by_role("listitem")).to_have_count(3)
            page.goto("about:blank")
            started = psutil.Process(demo.pid).children(recursive=True)
        finally:
            os.killpg(demo.pid, signal.SIGINT)
    assert (demo.returncode, psutil.wait_procs(started, timeout=5)[1]) == (0, [])
    assert list(scratch.glob("hermes-issues-demo-*")) == []


def test_the_page_shows_the_counts_and_dollars_of_report_and_usage(new_hermes, github, page):
    project = demo_board.Project(github)
    demo_board.make_history(new_hermes("night"), project, [(50, 2), (3, 2)])
    hermes = new_hermes("home")
    hermes.set_up(**demo_board.settings(0))
    hermes.issues("run", str(project.open(demo_board.QUESTION)))
    project.open()
    with dashboard_for(page, hermes) as dashboard:
        for window, merged in [("24h", 2), ("7d", 4)]:
            report = json.loads(hermes.issues("report", "--since", window, "--json").stdout)
            usage = json.loads(hermes.issues("usage", "--fleet", "--since", window, "--json").stdout)
            assert (len(report["done"]), report["total_cost"]) == (merged, usage["total_cost"])
            page.goto(f"{dashboard.board_url}?window={window}")
            figures = [f"${usage['total_cost']:.2f}", f"{merged} merged", f"${report['cost_per_merged_issue']:.2f}"]
            expect(page.locator(".hi-figure")).to_have_text(figures)
            for name, part in [("Done", "done"), ("Needs you", "waiting")]:
                expect(region(page, name).locator(".hi-count")).to_have_text(str(len(report[part])))
