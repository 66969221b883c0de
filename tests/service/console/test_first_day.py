"""The console without a trained model, and its ruler."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from screens import open_tab, press, shown_map
from support import deep_inside, eventually, tap_pixel

pytestmark = pytest.mark.parametrize("open_console", ["theatre"], indirect=True)


def test_a_tissue_of_ones_own_is_taught_and_the_tumour_is_measured(
    serve, simulated, cohort, camera_options, open_console
):
    server = serve(*camera_options, "--source", simulated / "frames" / "simulated-1.tif", "--fps", 4).ready()
    truth, page = cohort.captures[0].load().labels, open_console(server)
    expect(page.locator("#prompt")).to_contain_text("no trained model")
    press(page, "Teach this patient")
    page.get_by_label("Tissue name").fill("Lóbulo")
    page.get_by_label("Role").select_option("harmless")
    press(page, re.compile("^Add$"))
    for taught, (label, name) in enumerate({1: "Lóbulo", 2: "Tumour", 5: "Dura"}.items(), 1):
        press(page, name)
        expect(shown_map(page)).to_be_visible()
        tap_pixel(page, *deep_inside(truth, label))
        expect(page.locator("#taught")).to_have_text(f"Taught, {taught}")
    assert [point["role"] for point in server.state["points"]] == ["harmless", None, None]
    expect(page.locator("#legend")).to_contain_text("Lóbulo")
    eventually(lambda: np.mean(server.ready().labels()[0][truth == 2] == 2) > 0.7)

    open_tab(page, "Inspect")
    size = page.locator("#sizes dd").first
    expect(size).to_contain_text("px across")
    press(page, "Ruler")
    expect(page.locator("#ruler-note")).to_contain_text("Tap two marks")
    pixels = int(eventually(lambda: re.match(r"\d+", size.inner_text()))[0])
    tap_pixel(page, 20, 30)
    tap_pixel(page, 50, 70)
    page.get_by_label("Millimetres").fill("25")
    page.locator("#yes").click()
    expect(size).to_contain_text("mm²")
    assert int(size.inner_text().split()[0]) == pytest.approx(pixels / 4, abs=0.5)

    press(page, "Freeze")  # The camera may move from now on, so the scale goes.
    expect(size).to_contain_text("px across")
