import pytest
from playwright.sync_api import expect

from support import deep_inside, eventually, tap_pixel


@pytest.mark.parametrize("open_console", ["theatre"], indirect=True)
def test_the_demonstration_registers_and_the_pointer_then_teaches(open_console, serve_simulator):
    server = serve_simulator("--fps", 5)
    server.ok("POST", "/v1/case")
    page = open_console(server)
    page.click("#tab-navigate")
    page.click("#demonstrate")
    expect(page.locator(".pin.pair:not(.waiting)").first).to_be_visible()
    expect(page.locator(".pin.plan-name").first).to_have_text("MRI plan, at the surface", timeout=90_000)
    expect(page.locator("#surface-note")).to_contain_text("measured")
    assert server.ok("GET", "/v1/registration")["accuracy"]["error_mm"] < 1.5

    row, column = deep_inside(server.labels()[0], 1)
    page.wait_for_timeout(1000)  # For a frame without the pointer.
    tap_pixel(page, row, column)
    expect(page.locator(".pin.tip:not(.off)").first).to_contain_text("Healthy")
    eventually(lambda: not server.ok("GET", "/v1/navigation")["pointer"])
    page.click("#tab-teach")
    page.locator("#teach-by-pointer").get_by_role("button", name="Healthy").click()
    (point,) = eventually(lambda: server.state["points"])
    assert max(abs(point["row"] - row), abs(point["column"] - column)) <= 2

    page.click("#freeze")
    expect(page.locator(".navigation path")).to_have_count(0)
