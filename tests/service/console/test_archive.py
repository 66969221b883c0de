"""The archive, reviews and labelling, in a browser."""

import json
import re
import signal
import zipfile

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from cortimap.camera.recording.reader import Recording
from cortimap.training.datasets.discovery import read_cohort
from screens import colour_at, drag, layout_faults, open_tab, press, shown_map
from support import deep_inside, eventually, tap_pixel

pytestmark = pytest.mark.parametrize("open_console", ["theatre"], indirect=True)
NAME = "<b>Zoë</b> & co"


def record_case(server, name):
    """An ended case with a snapshot and a recording, in whose middle the exposure is wrong. Returns its folder."""

    def frames(count):
        wanted = server.state["recording"]["frames"] + count
        eventually(lambda: server.state["recording"]["frames"] >= wanted)

    case = server.ok("POST", "/v1/case", {"name": name})["case"]["id"]
    labels = server.ready().labels()[0]
    server.ok("POST", "/v1/recording")
    frames(4)
    server.teach((*deep_inside(labels, 2), "tumour")).raise_for_status()
    server.ok("POST", "/v1/snapshots")
    server.ok("PATCH", "/v1/camera", {"exposure_us": 50_000})
    frames(6)
    server.ok("POST", "/v1/camera/restore")
    frames(4)
    server.ok("DELETE", "/v1/case")
    return server.data / "cases" / case, labels


def open_recording(page, case):
    open_tab(page, "Review")
    page.locator("#case-list").get_by_text(case).click()
    expect(page.locator("#case-contents h1")).to_have_text(case)
    press(page, re.compile(r"^Recording \d"))
    expect(page.locator("#place-name")).to_contain_text("Frame 1 of")


def downloaded(page, button):
    with page.expect_download() as download:
        press(page, button)
    return download.value.path()


def test_a_review_shows_what_was_shown_under_its_own_names(serve_simulator, open_console):
    server = serve_simulator()
    folder, labels = record_case(server, NAME)
    server.ok("POST", "/v1/case", {"name": "Today"})
    server.ok("PUT", "/v1/model", {"name": "forest"})
    with Recording(next(folder.glob("recordings/*"))) as recording:
        maps = [recording.map_of(index) for index in range(len(recording))]
    mapped, unmapped = (next(i for i in range(2, len(maps)) if bool(maps[i]) == has) for has in (True, False))
    page = open_console(server)
    open_recording(page, NAME)
    expect(page.locator("#case-name")).to_have_text(NAME)
    page.locator("#place").fill(str(mapped))
    expect(page.locator("#place-name")).to_contain_text(
        re.compile(rf"Frame {mapped + 1} of \d+ · \d\d:\d\d:\d\d")
    )
    expect(page.locator("#model")).to_contain_text("svm")
    shares = np.bincount(maps[mapped][1].ravel(), minlength=256) / maps[mapped][1].size
    expect(page.locator("#legend")).to_contain_text(f"Undecided{shares[255]:.0%}")
    page.locator("#second-model").select_option("forest")
    expect(page.locator("#legend ul")).to_have_count(2)
    page.locator("#second-model").select_option("")

    open_tab(page, "Inspect")
    tap_pixel(page, *deep_inside(labels, 5))
    expect(page.locator("#probabilities")).to_contain_text("Dura")
    open_tab(page, "View")
    page.locator("#band").fill("0")
    expect(page.locator(".caption").first).to_have_text("660 nm")
    expect(page.locator("#source")).to_have_text("REVIEW")
    open_tab(page, "Teach")
    expect(page.locator("#case-name")).to_have_text("Today")
    open_tab(page, "Review")
    expect(page.locator("#place-name")).to_contain_text(f"Frame {mapped + 1} of")

    page.locator("#place").fill(str(unmapped))
    expect(page.locator(".veil").last).to_contain_text(
        re.compile(r"exposure of 70.0\sms, not 50.0\sms|No map was made")
    )
    page.get_by_label("Taught tumour").click()
    expect(page.locator("#place-name")).to_contain_text("Taught tumour")
    assert page.locator("button.moment.alarm").count() >= 1
    press(page, "Play")
    expect(page.locator("#place-name")).to_contain_text(f"Frame {len(maps)} of")
    page.route("**/frames/*", lambda route: route.abort())
    page.locator("#place").fill(str(mapped))
    expect(page.locator(".veil").last).to_contain_text("cannot be shown")
    expect(shown_map(page)).to_be_hidden()


def test_snapshots_reports_pages_deleting_and_adding_a_model(serve_simulator, open_console, models):
    server = serve_simulator()
    folder, labels = record_case(server, NAME)
    for number in range(10):
        server.ok("POST", "/v1/case", {"name": f"Later {number}"})
        server.ok("DELETE", "/v1/case")
    page = open_console(server)
    open_tab(page, "Review")
    expect(page.locator("#case-range")).to_have_text("1–10 of 11")
    press(page, "Older")
    expect(page.locator("#case-contents h1")).to_have_text(NAME)
    press(page, re.compile(r"^Snapshot \d"))
    expect(page.locator("#snapshot-name")).to_contain_text("Snapshot of")
    eventually(lambda: colour_at(page, *deep_inside(labels, 2)) == [255, 194, 10, 255])
    assert cv2.imread(str(downloaded(page, "Map as PNG"))).shape == (100, 170, 3)
    press(page, "DICOM")
    page.get_by_label("Patient ID").last.fill("P1")
    assert "segmentation.dcm" in zipfile.ZipFile(downloaded(page, re.compile("^Download$"))).namelist()

    press(page, "All cases")
    report = downloaded(page, "Export report").read_text()
    assert ("&lt;b&gt;Zoë" in report, "Points taught" in report, report.count("data:image/")) == (
        True,
        True,
        2,
    )
    assert not re.search(r'(src|href)="(?!data:)', report)
    press(page, "Delete case")
    expect(page.locator("#question")).to_contain_text("1 recording, 1 snapshot and 0 labelled frames")
    press(page, "Delete for good")
    expect(page.locator("#case-range")).to_have_text("1–10 of 10")
    assert not list(folder.parent.glob(f"*{folder.name}"))
    open_case = server.ok("POST", "/v1/case", {"name": "Next"})["case"]["id"]
    assert server.delete(f"/v1/cases/{open_case}").status_code == 409

    open_tab(page, "Model")
    # Until the page has heard of the new case, the service rightly refuses its actions.
    expect(page.locator("#case-name")).to_have_text("Next")
    upload = {"name": "my model.onnx", "mimeType": "", "buffer": (models / "unmarked.onnx").read_bytes()}
    page.locator("#model-file").set_input_files(upload)
    expect(page.locator("#model-list .card").last).to_contain_text(re.compile("my-model.*Healthy, tumour"))


def test_labelling_loses_nothing_and_two_screens_stay_apart(serve_simulator, open_console):
    server = serve_simulator()
    (first, labels), (second, _) = record_case(server, "First"), record_case(server, "Second")
    page, other = open_console(server), open_console(server)
    for screen, case, tissue, label in ((other, "Second", "Dura", 5), (page, "First", "Tumour", 2)):
        screen.bring_to_front()
        screen.on("dialog", lambda dialog: dialog.accept())
        open_recording(screen, case)
        screen.locator("#place").fill("2")
        expect(screen.locator("#place-name")).to_contain_text("Frame 3 of")
        press(screen, "Label this frame")
        press(screen.locator("#label-tissues"), tissue)
        tap_pixel(screen, *deep_inside(labels, label))
        expect(screen.locator("#label-note")).to_contain_text(re.compile(r"\d\d pixels are selected"))
    legend = page.locator("#legend")
    press(page, "Add region")
    expect(page.locator("#add-region")).to_be_disabled()
    press(page, "Healthy")
    tap_pixel(page, *deep_inside(labels, 1))
    expect(legend).to_contain_text("Healthy")
    press(page, "Undo")
    expect(legend).not_to_contain_text("Healthy")
    expect(legend).to_contain_text("Tumour")

    press(page, "New class")
    page.get_by_label("Class name").fill("Necrosis")
    press(page, "Add class")
    press(page, "Brush")
    drag(page, (20, 60), (20, 100))
    expect(legend).to_contain_text("Necrosis")
    press(page, "Eraser")
    drag(page, (15, 80), (25, 80))
    press(page, "Select alike")
    press(page, "Dura")
    tap_pixel(page, *deep_inside(labels, 5))  # On the screen, and never added.
    expect(legend).to_contain_text("Dura")

    press(page, re.compile("^Close$"))
    press(page, "Cancel")
    open_tab(page, "Case")
    server.ok("POST", "/v1/case")
    server.ok("DELETE", "/v1/case")
    port = server.base_url.port
    server.stop(signal.SIGKILL)
    server = serve_simulator(port=port)
    page.reload()
    expect(legend).to_contain_text(re.compile("Tumour.*Dura.*Necrosis"))
    for screen, name in ((page, "screen A"), (other, "screen B")):
        screen.bring_to_front()
        screen.get_by_label("Labelled by").fill(name)
        press(screen, "Save labels")
        expect(screen.locator("#toast")).to_contain_text("Labels saved")
    assert [list(read_cohort([case]).classes.values()) for case in (first, second)] == [
        ["tumour", "dura", "necrosis"],
        ["dura"],
    ]
    assert cv2.imread(str(next(first.glob("labels/*.png"))), 0)[20, 65:96:15].tolist() == [9, 0, 9]
    assert [(case / "audit.jsonl").read_text().count("labels saved") for case in (first, second)] == [1, 1]

    page.bring_to_front()
    press(page, re.compile("^Close$"))
    open_recording(page, "First")
    page.get_by_label("Labelled by screen A").click()
    expect(page.locator("#place-name")).to_contain_text("Frame 3 of")
    press(page, "Label this frame")
    expect(legend).to_contain_text("Dura")
    press(page, "Undo")
    expect(legend).not_to_contain_text("Dura")
    press(page, "Save labels")
    eventually(lambda: len(json.loads(next(first.glob("labels/*.json")).read_text())["regions"]) == 3)
    assert len(read_cohort([first]).captures) == 1
    press(page, "Remove labels")
    press(page, re.compile("^Remove$"))
    eventually(lambda: not [*first.glob("labels/*"), *first.glob("manifest.csv")])


def test_nothing_is_cut_off_covered_or_tiny(serve_simulator, open_console):
    server = serve_simulator()
    record_case(server, "Earlier")
    server.ok("POST", "/v1/case", {"name": "A rather long name for a case, as people write them, 2027"})
    page = open_console(server)
    expect(shown_map(page)).to_be_visible()
    tabs, faults = page.get_by_role("tab").all_inner_texts(), {}
    for width, height in ((768, 1024), (1024, 768), (1366, 768)):
        page.set_viewport_size({"width": width, "height": height})
        for tab in tabs:
            open_tab(page, tab)
            page.wait_for_timeout(150)
            faults[width, tab] = layout_faults(page)
        open_recording(page, "Earlier")
        faults[width, "playback"] = layout_faults(page)
        page.locator("#place").fill("2")
        press(page, "Label this frame")
        expect(page.locator("#label-tissues")).to_contain_text("Dura")
        faults[width, "labelling"] = layout_faults(page)
        press(page, re.compile("^Close$"))
        press(page, "All cases")
    assert not {where: found for where, found in faults.items() if found}
    page.set_viewport_size({"width": 390, "height": 844})
    open_tab(page, "Case")
    assert shown_map(page).bounding_box()["width"] > 350
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
