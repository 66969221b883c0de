import numpy as np
import pytest
from playwright.sync_api import expect

from cortimap.core.tissue import TUMOUR
from support import eventually


def place_of(page, element):
    """The cube pixel under the middle of something that is drawn on the first pane."""
    pane, box = page.locator(".layers").first.bounding_box(), eventually(element.bounding_box)
    return (
        int(100 * (box["y"] + box["height"] / 2 - pane["y"]) / pane["height"]),
        int(170 * (box["x"] + box["width"] / 2 - pane["x"]) / pane["width"]),
    )


@pytest.mark.parametrize("open_console", ["theatre"], indirect=True)
def test_points_stay_on_their_tissue_and_the_old_outline_rings_the_cavity(theatre, open_console):
    server = theatre.start_taught()
    server.ok("POST", "/v1/snapshots")
    page = open_console(server)
    page.get_by_role("tab", name="Teach").click()
    tumour_point = page.locator(".points").first.locator(".mark").nth(1)
    expect(tumour_point).to_be_visible()
    taught_at = place_of(page, tumour_point)

    theatre.show("white")
    expect(tumour_point).to_be_hidden()
    expect(page.locator(".doubt").first).to_have_text("Healthy is withdrawn")
    expect(page.locator("#alarms")).to_contain_text("uncover")

    theatre.show("nudged")
    expect(tumour_point).to_be_visible()
    expect(page.locator(".doubt").first).to_be_hidden()
    assert place_of(page, tumour_point) != taught_at
    assert np.load(theatre.views / "nudged-truth.npy")[place_of(page, tumour_point)] == TUMOUR

    theatre.show("resected")
    expect(page.locator("#teach-note")).to_contain_text("1 covered or resected")
    expect(tumour_point).to_contain_class("aside")
    page.get_by_role("tab", name="Compare").click()
    page.locator("#panel-compare button").click()
    expect(page.locator("#areas")).to_contain_text("Tumour then")
    assert theatre.truth[place_of(page, page.locator(".earlier path").first)] == TUMOUR
