import json

import cv2
import numpy as np
import pytest
import tifffile
from scipy.spatial.transform import Rotation

from cortimap.navigation.formats.lenses import read_lens
from support import SMALL_FRAME, refusal, succeed

FOCAL, CENTRE, K1 = 420.0, (86.0, 48.0), -0.6  # In cube pixels.


def board_frame(random, tilt):
    """Raw pixels of a board of 9×6 squares, by tracing each one's ray."""
    y, x = ((np.indices(SMALL_FRAME) - 2) / 5 - np.array(CENTRE[::-1])[:, None, None]) / FOCAL
    shrink = np.ones_like(x)
    for _ in range(5):
        shrink = 1 / (1 + K1 * (x * x + y * y) * shrink**2)
    turn = Rotation.from_euler(
        "ZXZ", (spin := random.uniform(0, 360), tilt, random.normal(-spin, 8)), degrees=True
    )
    to_board = np.linalg.inv(
        np.c_[turn.as_matrix()[:, :2], (random.uniform(-3, 3), random.uniform(-0.7, 0.7), 40)]
    )
    u, v, w = np.tensordot(to_board, [x * shrink, y * shrink, np.ones_like(x)], 1)
    black = (np.abs(u / w) < 4.5) & (np.abs(v / w) < 3) & ((np.floor(u / w + 0.5) + np.floor(v / w)) % 2 == 0)
    cells = np.tile(np.linspace(0.3, 1, 25).reshape(5, 5), (101, 171))[: SMALL_FRAME[0], : SMALL_FRAME[1]]
    return (
        cv2.GaussianBlur(800 - 700.0 * black, (0, 0), 1.5) * cells + random.normal(15, 3, x.shape)
    ).astype(np.uint16)


def write_frames(folder, tilt, count):
    folder.mkdir()
    random = np.random.default_rng(0)
    for number in range(count):
        tifffile.imwrite(folder / f"{number}.tif", board_frame(random, tilt))
    return folder


def test_a_lens_is_measured_from_frames_of_a_board(tmp_path):
    frames, out = write_frames(tmp_path / "frames", 30, 10), tmp_path / "lens.json"
    tifffile.imwrite(frames / "blank.tif", np.full(SMALL_FRAME, 500, np.uint16))
    assert "from 10 of 11 frames" in succeed("lens", frames, "--out", out)
    lens = read_lens(out)
    assert lens.focal_px == pytest.approx((FOCAL, FOCAL), rel=0.01)
    assert lens.centre_px == pytest.approx(CENTRE, abs=2)
    ideal = np.array([(0.15, 0.05)])
    assert lens.pixels(ideal)[0, 1] - lens.centre_px[0] == pytest.approx(
        FOCAL * 0.15 * (1 + K1 * 0.025), abs=0.4
    )
    out.write_text(json.dumps(json.loads(out.read_text()) | {"format_version": 2}))
    with pytest.raises(ValueError, match="format version 2"):
        read_lens(out)


def test_boards_that_cannot_fix_a_lens_are_refused(tmp_path):
    frames = write_frames(tmp_path / "frames", 0, 5)
    assert "tilt the board" in refusal("lens", frames, "--out", tmp_path / "lens.json")
    assert "at least 5" in refusal("lens", frames / "0.tif", "--out", tmp_path / "lens.json")
