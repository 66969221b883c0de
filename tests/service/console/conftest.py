import pytest
from playwright.sync_api import expect, sync_playwright

from support import launch_chromium

SCREENS = {
    "theatre": {"viewport": {"width": 1920, "height": 1080}},
    "tablet": {"viewport": {"width": 820, "height": 1180}, "has_touch": True},
}

expect.set_options(timeout=15_000)


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        yield launch_chromium(playwright, program("chromium"))


@pytest.fixture(params=list(SCREENS))
def open_console(request, browser):
    """Opens pages on one kind of screen. A script error, or a request to anyone else, fails the test."""
    context, faults = browser.new_context(**SCREENS[request.param]), []

    def open_page(server, fragment=""):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda sent: "127.0.0.1" in sent.url or faults.append(sent.url))
        page.goto(f"{server.base_url}/{fragment}")
        return page

    yield open_page
    context.close()
    assert not faults
