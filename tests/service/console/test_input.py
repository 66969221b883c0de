"""Frozen frames, taps, keys and tokens, in a browser."""

import re
import signal
import time

import numpy as np
import pytest
from playwright.sync_api import expect

from screens import open_tab, press, shown_map, until_taken
from support import deep_inside, eventually, frames_of, on_screen

pytestmark = pytest.mark.parametrize("open_console", ["theatre"], indirect=True)
WATCH, CONTROL = "watch-0123456789abc", "control-0123456789abc"


def test_a_frozen_frame_is_the_map_on_the_screen(serve_simulator, open_console):
    server = serve_simulator()
    server.ok("POST", "/v1/case")
    page = open_console(server)
    open_tab(page, "View")
    expect(shown_map(page)).to_be_visible()
    press(page, "Freeze")
    expect(page.locator("#source")).to_have_text("FROZEN")
    shown = np.array(page.evaluate("async () => [...(await import('./console/store.js')).shown().labels]"))
    for _ in range(6):  # Another client's holds displace only its own.
        server.ready().ok("POST", "/v1/live/hold", {})
        time.sleep(0.3)
    press(page, "Snapshot")
    expect(page.locator("#toast")).to_contain_text("Snapshot saved")
    assert np.array_equal(np.load(next(server.data.glob("cases/*/snapshots/*/labels.npy"))).ravel(), shown)
    page.locator("#band").fill("0")
    expect(page.locator(".caption").first).to_have_text("660 nm")
    press(page, "One blood class")
    expect(page.locator("#legend")).to_contain_text("Blood")
    server.stop(signal.SIGKILL)
    expect(page.locator("#source")).to_have_text("FROZEN · OFFLINE")
    expect(page.locator("#alarms")).to_contain_text("does not answer")


def test_taps_and_stray_keys(serve_simulator, open_console):
    server = serve_simulator()
    dura = deep_inside(server.labels()[0], 5)
    page = open_console(server)
    expect(shown_map(page)).to_be_visible()
    page.get_by_label("Case name").press_sequentially("Ms ")
    server.process.send_signal(signal.SIGSTOP)
    expect(page.locator("#source")).to_have_text("OFFLINE")
    page.keyboard.type("Rossi")
    expect(page.get_by_label("Case name")).to_have_value("Ms Rossi")
    page.mouse.click(500, 400)
    expect(page.locator("#toast")).to_contain_text("no picture")
    server.process.send_signal(signal.SIGCONT)
    server.ok("POST", "/v1/case")  # From another screen, which takes the form away.
    expect(page.locator("#case-open")).to_be_visible()
    page.wait_for_timeout(1600)
    page.keyboard.type("szwarz", delay=60)
    page.wait_for_timeout(1700)
    assert (server.state["recording"], server.state["last_snapshot"]) == (None, None)
    expect(page.locator("#source")).to_have_text("SIMULATED")

    open_tab(page, "Teach")
    press(page, "Dura")
    expect(shown_map(page)).to_be_visible()
    held = []
    page.route("**/teaching/points", lambda route: held.append(route))
    page.mouse.dblclick(*on_screen(page, *dura))
    expect(page.locator(".ripple")).to_have_count(1)
    page.wait_for_timeout(100)
    assert len(held) == 1
    held[0].continue_()
    page.unroute("**/teaching/points")
    expect(page.locator("#taught")).to_have_text("Taught, 1")
    page.wait_for_timeout(500)

    def tremble():
        x, y = on_screen(page, *dura)
        page.mouse.move(x, y)
        page.mouse.down()
        for step in range(12):
            page.mouse.move(x + 2 * (step % 2), y)
        page.mouse.up()

    until_taken(tremble, page.locator("#taught"), "Taught, 2")

    for _ in range(4):
        press(page, "Zoom in")
    for _ in range(6):
        expect(shown_map(page)).to_be_visible()
        page.keyboard.press("Shift+ArrowLeft")
    expect(page.locator(".mark.cursor").first).to_be_visible()
    assert page.evaluate("""() => {
      const box = (part) => document.querySelector(part).getBoundingClientRect();
      const [pane, cursor] = [box(".pane"), box(".mark.cursor")];
      return pane.left < cursor.left && cursor.right < pane.right;
    }""")
    for key in ("End", "End", "End", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#toast")).to_contain_text("out of view")
    expect(page.locator("#teach-tissues [aria-pressed=true]")).to_contain_text("Dura")
    assert len(server.state["points"]) == 2

    server.ok("DELETE", "/v1/teaching/points")
    open_tab(page, "Calibrate")
    page.locator("#distance").fill("-4")
    press(page, "Take white")
    expect(page.locator("#toast")).to_have_text("That value cannot be used; check what you entered")


def marked(page, row, column):
    return shown_map(page).evaluate(
        """(canvas, place) => {
          const scale = canvas.width / document.querySelector(".picture").width;
          const [y, x] = place.map((at) => Math.floor((at - 3) * scale));
          return canvas.getContext("2d").getImageData(x, y, 6 * scale, 6 * scale).data.some(Boolean);
        }""",
        [row, column],
    )


def test_overlay_and_outline_mark_undecided_tissue(serve, small_svm, camera_options, open_console, tmp_path):
    (tmp_path / "few.onnx").write_bytes(small_svm.content)
    server = serve("--model", tmp_path / "few.onnx", *camera_options, "--source", "simulator").ready()
    with server.websocket() as stream:
        packet = next(frames_of(stream))
    row, column = deep_inside(packet["labels"] * (packet["first"] == 1), 255)
    page = open_console(server)
    open_tab(page, "View")
    for mode in ("Overlay", "Outline"):
        press(page, re.compile(f"^{mode}$"))
        eventually(lambda: marked(page, row, column))


def test_tokens_over_a_slow_network(serve_simulator, open_console):
    server = serve_simulator(environment={"CORTIMAP_WATCH_TOKEN": WATCH, "CORTIMAP_CONTROL_TOKEN": CONTROL})
    page = open_console(server, "#token=%E2%80%9Cwrong%20one")
    network = page.context.new_cdp_session(page)
    network.send("Network.enable")
    slow = {"offline": False, "latency": 150, "downloadThroughput": -1, "uploadThroughput": -1}
    network.send("Network.emulateNetworkConditions", slow)

    def enter(token):
        page.get_by_label("Token", exact=True).fill(token)
        page.keyboard.press("Enter")

    expect(page.locator("#question")).to_contain_text("That token is wrong")
    expect(page.locator(".veil").last).to_contain_text("needs a token")
    enter(WATCH)
    expect(shown_map(page)).to_be_visible()
    expect(page.locator("#question")).to_be_hidden()
    press(page, "Record")
    expect(page.locator("#toast")).to_contain_text("only watches")
    press(page, "Watching only")
    enter(CONTROL)
    expect(page.locator("#sign-in")).to_be_hidden()
    press(page, "Record")
    expect(page.locator("#recording")).to_contain_text("On")
    press(page, "Sign out")
    expect(page.locator("#question")).to_contain_text("Enter the watch or control token")
