import re
import signal
import sys

import numpy as np
import pytest
from playwright.sync_api import expect

from cortimap.camera.recording.reader import Recording
from screens import colour_at, open_tab, press, shown_map, until_taken
from support import deep_inside, eventually, frames_of, succeed, tap_pixel

MARKUP = '<img src=x onerror="throw 1"> & <b>Zoë</b>'


def test_a_whole_case_on_two_screens(serve_simulator, open_console, tmp_path):
    server = serve_simulator()
    page, other = open_console(server), open_console(server)
    page.bring_to_front()
    expect(page.locator("#source")).to_have_text("SIMULATED")
    page.get_by_label("Case name").fill(MARKUP)
    press(page, "Start case")
    expect(other.locator("#case-name")).to_have_text(MARKUP)

    press(page, "Set exposure")
    press(page, "Change exposure")
    expect(page.locator("#calibration")).to_have_text("Mismatched")
    expect(shown_map(page)).to_be_hidden()
    expect(page.locator("#toast")).to_contain_text("now take the dark")
    press(page, "Take dark")
    expect(page.locator("#calibration")).to_have_text("Needs white")
    press(page, "Take white")
    expect(page.locator("#model-list .card").first).to_contain_text(
        re.compile(r"24 unseen simulated patients: \d+% right")
    )
    press(page, "forest")
    expect(other.locator("#model")).to_have_text("forest")

    press(page, "Record")
    labels = server.ready().labels()[0]
    place = deep_inside(labels, 5)
    press(page, "Tumour")
    tap_pixel(page, *place)
    expect(other.locator("#taught")).to_have_text("Taught, 1")
    assert (
        server.state["points"][0].items() >= {"row": place[0], "column": place[1], "tissue": "tumour"}.items()
    )
    eventually(lambda: colour_at(page, *place) == colour_at(other, *place) == [255, 194, 10, 255])
    press(page, "Undo")
    expect(page.locator("#taught")).to_have_text("Not taught")

    open_tab(page, "Inspect")
    tap_pixel(page, *place)
    expect(page.locator("#inspected")).to_have_text("Dura")
    expect(page.locator("#probabilities")).to_contain_text("Tumour")
    press(page, "Snapshot")
    for screen in (page, other):
        open_tab(screen, "Case")
        expect(screen.locator("#snapshot-list img")).to_have_count(1)
    until_taken(lambda: press(other, "Freeze"), other.locator("#source"), "FROZEN")
    press(page, "End case")
    page.locator("#yes").click()
    expect(other.locator("#source")).to_have_text("SIMULATED")
    expect(page.locator("#recording")).to_contain_text("Off")

    open_tab(page, "Review")
    press(page, re.compile(r"^Recording \d\d:\d\d"))
    expect(page.locator("#place-name")).to_contain_text("Frame 1 of")
    page.locator("#place").fill("2")
    page.locator("#second-model").select_option("svm")
    expect(page.locator(".caption:visible")).to_have_text(["As recorded", "svm"])
    expect(page.locator("#place-name")).to_contain_text("Frame 3 of")
    expect(page.locator("#source")).to_have_text("REVIEW")
    press(page, "Label this frame")
    for label, name in ((1, "Healthy"), (5, "Dura")):
        press(page, name)
        tap_pixel(page, *deep_inside(labels, label))
        note = page.locator("#label-note")
        expect(note).to_contain_text(re.compile(r"\d\d pixels are selected"))
        page.locator("#threshold").fill("0.002")
        expect(note).to_contain_text(re.compile(r"^1 pixels"))
        page.locator("#threshold").fill("0.06")
        press(page, "Add region")
        expect(page.locator("#add-region")).to_be_disabled()
    page.get_by_label("Labelled by").fill("a test")
    press(page, "Save labels")
    expect(page.locator("#toast")).to_contain_text("Labels saved")
    assert "of 1 patient" in succeed(
        "train", next(server.data.glob("cases/*")), "--kind", "svm", "--out", tmp_path / "m.onnx"
    )
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_page_blanks_by_itself_and_comes_back(serve_simulator, open_console):
    server = serve_simulator()
    server.ok("POST", "/v1/case")
    page = open_console(server)
    veil = page.locator(".veil").last
    expect(shown_map(page)).to_be_visible()

    server.process.send_signal(signal.SIGSTOP)
    page.wait_for_timeout(900)
    assert not shown_map(page).is_visible()
    assert colour_at(page, 50, 80)[3] == 0
    expect(veil).to_contain_text("does not answer")
    server.process.send_signal(signal.SIGCONT)
    expect(shown_map(page)).to_be_visible()

    hide = """hidden => {
      Object.defineProperty(document, 'hidden', {value: hidden, configurable: true});
      document.dispatchEvent(new Event('visibilitychange'));
    }"""
    page.evaluate(hide, True)
    expect(veil).to_contain_text("asleep")
    page.evaluate(hide, False)
    expect(shown_map(page)).to_be_visible()

    port = server.base_url.port
    server.stop(signal.SIGKILL)
    expect(veil).to_contain_text("connection to the server is lost")
    expect(page.locator("#source")).to_have_text("OFFLINE")
    serve_simulator(port=port)
    press(page, "Same patient: resume")
    expect(page.locator("#case-open")).to_be_visible()
    expect(shown_map(page)).to_be_visible()


@pytest.mark.parametrize("open_console", ["theatre"], indirect=True)
def test_views_and_teaching_by_keyboard_with_a_token(serve_simulator, open_console):
    token = "control-0123456789abc"
    server = serve_simulator(
        environment={"CORTIMAP_WATCH_TOKEN": "watch-0123456789abc", "CORTIMAP_CONTROL_TOKEN": token}
    )
    server.headers["Authorization"] = f"Bearer {token}"
    server.ok("POST", "/v1/case")
    page, keys = (page := open_console(server)), page.keyboard
    page.get_by_label("Token", exact=True).fill(token)
    keys.press("Enter")
    expect(page.locator("#legend")).to_contain_text(re.compile(r"Healthy\d+%"))
    healthy = deep_inside(server.labels()[0], 1)
    keys.press("v")
    press(page, "Paper")
    eventually(lambda: colour_at(page, *healthy) == [0, 255, 0, 255])
    page.locator("#band").fill("0")
    expect(page.locator(".caption").first).to_have_text("660 nm")
    keys.press("c")
    eventually(lambda: len(set(colour_at(page, *healthy)[:3])) == 1)
    for key in "cm":
        keys.press(key)
    expect(page.locator(".pane:visible")).to_have_count(1)
    keys.press("h")
    expect(shown_map(page)).to_be_hidden()
    keys.press("m")
    assert colour_at(page, *healthy)[3] == 0, "an outline leaves the inside clear"

    for key in ("z", "+"):
        keys.press(key)
    expect(page.locator(".stamp").first).to_contain_text("FROZEN")
    for key in ("t", "1", "ArrowDown", "Shift+ArrowLeft", "Enter"):
        keys.press(key)
    expect(page.locator("#taught")).to_have_text("Taught, 1")
    tap_pixel(page, 40, 100)
    expect(page.locator("#taught")).to_have_text("Taught, 2")
    points = server.state["points"]
    assert [(point["row"], point["column"]) for point in points] == [(51, 75), (40, 100)]
    assert points[0]["frame"] == points[1]["frame"]
    keys.press("u")
    expect(page.locator("#taught")).to_have_text("Taught, 1")
    keys.press("f")
    page.wait_for_function("() => document.fullscreenElement")


ONE_MORE_LAYER = """
import numpy as np
from cortimap.cli.main import main
from cortimap.core.layers import ColourStop, Layer
from cortimap.models.tracking import follower

SCALE = ColourStop(-1, (0, 0, 200), "Left"), ColourStop(1, (200, 0, 0), "Right")
SIDE = Layer("side", "float32", scale=SCALE, stored=True)

def map_image(*given, usual=follower.map_image):
    tissue_map = usual(*given)
    tissue_map.layers[SIDE] = np.tile(np.float32([-1, 0, 1, np.nan, 0]), (100, 34))
    return tissue_map

follower.map_image = map_image
main()
"""


@pytest.mark.parametrize("open_console", ["theatre"], indirect=True)
def test_a_new_layer_needs_one_definition(serve_simulator, open_console, tmp_path):
    server = serve_simulator(
        "--record", tmp_path / "r.mcap", command=(sys.executable, "-c", ONE_MORE_LAYER, "serve")
    )
    page = open_console(server)
    open_tab(page, "View")
    press(page, re.compile("^Side$"))
    expect(page.locator("#legend")).to_have_text("LeftRightUnknown")
    painted = [[0, 0, 200, 255], [100, 0, 100, 255], [200, 0, 0, 255], [0, 0, 0, 0]]
    eventually(lambda: [colour_at(page, 9, column) for column in range(4)] == painted)
    server.ready().ok("POST", "/v1/snapshots")
    server.stop()
    with Recording(tmp_path / "r.mcap") as recording:
        recorded = recording.layers_of(recording.index_of(recording.map(2)[0].frame))["side"]
    for values in (recorded, np.load(next(server.data.glob("snapshots/*/side.npy")))):
        np.testing.assert_array_equal(values[9, :4], [-1, 0, 1, np.nan])


def test_a_question_left_open_cannot_end_the_next_patients_case(serve_simulator, open_console):
    server = serve_simulator()
    server.ok("POST", "/v1/case", {"name": "First"})
    server.ok("POST", "/v1/references/white", {"frames": 2})
    page = open_console(server)
    with page.expect_request("**/v1/recording") as sent:
        expect(page.locator("#case-name")).to_have_text("First")
        press(page, "Record")
    assert sent.value.headers["x-cortimap-case"] == server.state["case"]["id"]
    press(page, "End case")
    expect(page.locator("#question")).to_be_visible()
    server.ok("DELETE", "/v1/case")
    server.ok("POST", "/v1/case", {"name": "Second"})
    expect(page.locator("#question")).to_be_hidden()

    press(page, "Go to calibration")
    expect(page.locator("#white-note")).to_contain_text(re.compile(r"Taken .*20\d\d.* used in First"))
    press(page, "Use that white")
    expect(shown_map(page)).to_be_visible()
    open_tab(page, "Review")
    expect(page.locator("#case-list")).to_contain_text("open")
    server.ok("DELETE", "/v1/case")
    expect(page.locator("#case-list")).not_to_contain_text("open")
    assert page.locator("#archive").is_visible(), "news from the server never changes the user's tab"


@pytest.mark.parametrize("open_console", ["tablet"], indirect=True)
def test_a_newcomer_is_led_to_teaching_in_three_taps(
    serve, small_svm, camera_options, open_console, tmp_path
):
    (tmp_path / "demo.onnx").write_bytes(small_svm.content)
    server = serve("--model", tmp_path / "demo.onnx", *camera_options, "--source", "simulator").ready()
    with server.websocket() as stream:
        likeliest = next(frames_of(stream))["first"]
    page = open_console(server)
    press(page, "Teach this patient")
    for label, name in ((1, "healthy"), (2, "tumour")):
        expect(page.locator("#teach-note")).to_contain_text(f"know is {name}")
        expect(shown_map(page)).to_be_visible()
        tap_pixel(page, *deep_inside(likeliest, label))
    expect(page.locator("#taught")).to_have_text("Taught, 2")
    expect(page.locator("#legend")).to_contain_text(re.compile(r"Healthy[1-9]\d%"))
