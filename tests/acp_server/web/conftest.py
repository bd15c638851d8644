import subprocess
from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.browser import SCREENS
from tests.support.flaky_link import FlakyLink
from tests.support.programs import SAYSO, require_chromium


@pytest.fixture
def start_web():
    """Start `sayso web`. Its `address` is what it printed."""

    @contextmanager
    def running(*flags):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([SAYSO, "web", "--port", "0", *flags], text=True, **pipes) as process:
            try:
                process.address = process.stdout.readline().strip()
                yield process
            finally:
                process.terminate()
            assert "Traceback" not in process.communicate(timeout=30)[1]

    with ExitStack() as servers:
        yield lambda *flags: servers.enter_context(running(*flags))


@pytest.fixture
def link(start_web):
    """`sayso web` behind a connection that the test can stall and cut."""
    with FlakyLink(start_web().address) as link:
        yield link


# Not for the whole session: while Playwright runs, it holds the thread's event loop, which async tests need.
@pytest.fixture(scope="package")
def browser():
    chromium = require_chromium()
    with sync_playwright() as playwright:
        # The browser's own background requests get no further than a name that does not resolve.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=chromium, args=[offline])


@pytest.fixture
def open_page(browser, start_web):
    """Open the page in a new profile, or in a new tab `beside` another. An error in its script fails."""
    errors = []

    def open_(screen="desktop", web=None, script="", beside=None, **options):
        context = (
            beside.context
            if beside
            else contexts.enter_context(browser.new_context(**SCREENS[screen] | options))
        )
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.add_init_script(script)
        page.goto((web or start_web()).address)
        expect(page.locator("#connection")).to_have_text("Live")
        return page

    with ExitStack() as contexts:
        yield open_
    assert not errors
