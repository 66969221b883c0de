"""Renews docs/images by following the theatre guide's worked example in Chromium, on the simulated demo.

Run `PYTHONPATH=tests python docs/make_images.py` in the repository's root, with the packages that `make test` installs.
"""

import io
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

from screens import open_tab
from support import CORTIMAP, Server, launch_chromium, on_screen, tap_pixel

IMAGES = Path(__file__).with_name("images")
# Rows and columns in the demo's patient, who is always the same.
POINTS = {
    "Healthy": (45, 233),
    "Tumour": (102, 276),
    "Venous": (138, 84),
    "Arterial": (61, 322),
    "Dura": (101, 38),
}
IN_THE_TUMOUR = (110, 265)
PERFUSION_REGIONS = ((150, 200), (100, 300), (60, 150))
ANIMATED = ("Healthy", "Tumour")  # The other points change little.
ANIMATION_SIZE = (1024, 576)
ANIMATION_MS = [1800, 900, 1800, 900, 3500]

# A screenshot shows no pointer, so the animation draws a ring where the next tap goes.
SHOW_TAP = """([x, y]) => {
  const ring = document.getElementById("tap") ?? document.body.appendChild(document.createElement("div"));
  ring.id = "tap";
  ring.style.cssText = `position: fixed; left: ${x - 26}px; top: ${y - 26}px; width: 52px; height: 52px; z-index: 9;
    box-sizing: border-box; border: 5px solid white; border-radius: 50%; box-shadow: 0 0 0 3px black`;
}"""
HIDE_TAP = """() => document.getElementById("tap").remove()"""


def press(page: Page, name: str) -> None:
    page.get_by_role("button", name=re.compile(f"^{name}")).first.click()


def tap(page: Page, place: tuple[int, int]) -> None:
    expect(page.locator("#snapshot")).to_be_enabled()  # The console ignores taps while it has no map.
    tap_pixel(page, *place)


def screenshot(page: Page, wait_ms: int = 1000) -> Image.Image:
    """The page once the map has settled."""
    page.wait_for_timeout(wait_ms)
    return Image.open(io.BytesIO(page.screenshot())).convert("RGB")


def save(page: Page, name: str, wait_ms: int = 1000) -> None:
    screenshot(page, wait_ms).save(IMAGES / f"{name}.webp", quality=80)


def calibrate(page: Page) -> None:
    page.get_by_label("Case name").fill("Simulated patient")
    press(page, "Start case")
    press(page, "Set exposure")
    press(page, "Change exposure")
    expect(page.locator("#toast")).to_contain_text("now take the dark")
    open_tab(page, "Case")
    save(page, "no-map")
    press(page, "Go to calibration")
    press(page, "Take dark")
    expect(page.locator("#toast")).to_contain_text("Dark saved")
    press(page, "Take white")
    expect(page.locator("#toast")).to_contain_text("White saved")
    open_tab(page, "Calibrate")
    save(page, "calibrate")


def teach(page: Page) -> None:
    open_tab(page, "Teach")
    pictures = [screenshot(page)]
    for count, (tissue, place) in enumerate(POINTS.items(), 1):
        press(page, tissue)
        if tissue in ANIMATED:
            page.evaluate(SHOW_TAP, on_screen(page, *place))
            pictures.append(screenshot(page, 0))
            page.evaluate(HIDE_TAP)
        tap(page, place)
        expect(page.locator("#taught")).to_have_text(f"Taught, {count}")
        if tissue in ANIMATED:
            pictures.append(screenshot(page))
    save(page, "console")
    first, *others = (picture.resize(ANIMATION_SIZE, Image.Resampling.LANCZOS) for picture in pictures)
    first.save(
        IMAGES / "teaching.webp", save_all=True, append_images=others, duration=ANIMATION_MS, quality=70
    )


def record_and_inspect(page: Page) -> None:
    press(page, "Record")
    press(page, "Snapshot")
    open_tab(page, "Inspect")
    tap(page, IN_THE_TUMOUR)
    expect(page.locator("#inspected")).to_have_text("Tumour")
    save(page, "inspect")
    open_tab(page, "Compare")
    press(page, "1 · ")
    expect(page.locator("#areas")).to_contain_text("Tumour now")
    press(page, "1 · ")
    press(page, "Record")
    page.locator("#yes").click()


def perfusion(page: Page) -> None:
    open_tab(page, "Perfusion")
    press(page, "Set baseline")
    for count, place in enumerate(PERFUSION_REGIONS, 1):
        expect(page.locator("#perfusion-note")).to_contain_text("Tap up to four")
        tap(page, place)
        expect(page.locator("#regions button")).to_have_count(count)
    page.wait_for_timeout(2000)
    press(page, "Clip a simulated artery")
    page.wait_for_timeout(5000)
    save(page, "perfusion")
    press(page, "Clip a simulated artery")
    press(page, "Tissue")


def navigate(page: Page) -> None:
    open_tab(page, "Navigate")
    press(page, "Demonstrate")
    expect(page.locator("#toast")).to_contain_text("simulated pointer goes there")
    tap(page, IN_THE_TUMOUR)
    expect(page.locator("#check-note")).to_contain_text(re.compile("^Tumour"))
    save(page, "navigate", 0)  # The pointer soon leaves again.


def end_and_review(page: Page) -> None:
    open_tab(page, "Case")
    press(page, "End case")
    page.locator("#yes").click()
    expect(page.locator("#case-name")).to_have_text("None")
    open_tab(page, "Review")
    save(page, "archive")


def photograph(server: Server, *steps: Callable[[Page], None]) -> None:
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = launch_chromium(playwright, shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1600, "height": 900})
        page.goto(str(server.ready().base_url))
        page.locator("#toast").evaluate("toast => toast.style.opacity = 0")  # It would cover the picture.
        for step in steps:
            step(page)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder), command=(CORTIMAP, "demo"))
        try:
            photograph(server, calibrate, teach, record_and_inspect, perfusion, navigate, end_and_review)
        finally:
            server.stop()


if __name__ == "__main__":
    main()
