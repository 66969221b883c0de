import re

import pytest
from playwright.sync_api import expect

from cortimap.camera.simulation.occlusion import territory
from cortimap.camera.simulation.scene import MARGIN, Scene, simulated_sensor
from screens import colour_at, layout_faults, open_tab, press, until_taken
from support import SMALL_FRAME, deep_inside, eventually, tap_pixel


@pytest.mark.parametrize("open_console", ["theatre"], indirect=True)
def test_one_press_shows_a_clipped_territory_and_a_tap_its_curve(serve_simulator, open_console):
    server = serve_simulator("--fps", 5)
    share = territory(Scene(simulated_sensor(), 999_003, frame_shape=SMALL_FRAME).anatomy)
    inside = deep_inside(share[MARGIN : MARGIN + 100, MARGIN : MARGIN + 170] > 0.95, True)
    page = open_console(server)
    open_tab(page, "Perfusion")
    press(page, "Set baseline")
    expect(page.locator("#legend")).to_contain_text("−20 points")
    press(page, "Clip a simulated artery")
    eventually(lambda: (colour := colour_at(page, *inside))[2] > colour[0] + 80)
    assert colour_at(page, 1, 1)[3] == 0  # The drape stays clear.

    until_taken(lambda: tap_pixel(page, *inside), page.locator("#regions b").first, re.compile(r"−[23]\d"))
    expect(page.locator(".regions i").first).to_be_visible()
    assert not layout_faults(page)
    assert page.locator("#tabs").bounding_box()["y"] == page.locator("#record").bounding_box()["y"]

    server.ok("PUT", "/v1/simulator", {"theatre_lamps": 0.04})
    expect(page.locator(".unknown-change").last).to_contain_text("light's colour has changed")
    expect(page.locator("#regions b").first).to_have_text("–")
    assert colour_at(page, *inside)[3] == 0

    server.ok("DELETE", "/v1/case")
    expect(page.locator("#legend")).to_contain_text("Tumour")
    expect(page.locator(".regions i")).to_have_count(0)
