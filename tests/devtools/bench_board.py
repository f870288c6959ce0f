"""The board's part of `cargo xtask bench`, in the real dashboard and Chromium."""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator

from playwright.sync_api import Browser

from .bench_accounts import work
from .bench_runner import NewProfile, Row
from .dashboard import Dashboard, chromium
from .sandbox import Sandbox

WATCHED_SECONDS = 40
# From the click on the tab until the frame after its cards are there. Hermes's own page has loaded by then.
TIME_TO_DRAW = """async () => {
    const start = performance.now();
    document.querySelector('a[href="/issues"]').click();
    while (!document.querySelector('.hi-card')) await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    return performance.now() - start;
}"""


def measure(new_profile: NewProfile) -> Iterator[Row]:
    with chromium() as browser:
        for size in (1000, 10_000):
            with new_profile() as (hermes, sandbox):
                sandbox.open("Task", copies=size + 20, body="Words. " * 100)
                work(hermes, 20)
                # Nothing is as recent as a lease, and nothing is cached.
                sandbox.do("advance", seconds=2 * 3600)
                for file in hermes.data_dir.glob("data.db*"):
                    file.unlink()
                with Dashboard(hermes) as dashboard:
                    yield first_read(dashboard, sandbox, size)
                    yield drawing(browser, dashboard, size)
                    yield idle_tabs(browser, dashboard, sandbox, size)


def first_read(dashboard: Dashboard, sandbox: Sandbox, size: int) -> Row:
    sandbox.do("take_traffic")
    start = time.perf_counter()
    assert dashboard.ask("overview")["next"]["count"] == size
    seconds, requests = time.perf_counter() - start, len(sandbox.do("take_traffic")["requests"])
    return f"board: first read of {size:,} issues", f"{seconds:.1f} s, {requests} requests", "none", True


def drawing(browser: Browser, dashboard: Dashboard, size: int) -> Row:
    times = []
    for _ in range(5):
        with browser.new_page(viewport={"width": 1440, "height": 900}) as page:
            page.goto(f"{dashboard.url}/cron")
            page.locator('a[href="/issues"]').wait_for()
            times.append(page.evaluate(TIME_TO_DRAW))
    ms = statistics.median(times)
    return f"board: drawing {size:,} issues from a warm cache", f"{ms:.0f} ms", "under 1,000 ms", ms < 1000


def idle_tabs(browser: Browser, dashboard: Dashboard, sandbox: Sandbox, size: int) -> Row:
    requests, quota = [], 0
    with browser.new_context() as window:
        for tabs in (1, 5):
            while len(window.pages) < tabs:
                page = window.new_page()
                page.goto(dashboard.board_url)
                page.locator(".hi-card").first.wait_for()
            sandbox.do("take_traffic")
            time.sleep(WATCHED_SECONDS)
            traffic = sandbox.do("take_traffic")
            requests.append(len(traffic["requests"]))
            quota += traffic["quota"]
    one, five = requests
    what = f"board: 1 and 5 tabs on {size:,} idle issues, for {WATCHED_SECONDS} s"
    # One tab asks every 3 s, and so can miss one of the four refreshes that five tabs get.
    holds = quota == 0 and 0 < five <= one * 4 / 3
    return what, f"{one} and {five} requests, {quota} of quota", "at most one refresh more; no quota", holds
