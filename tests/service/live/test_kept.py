from types import SimpleNamespace

import numpy as np

from cortimap.service.live.kept import Holder, KeptFrames
from cortimap.service.live.results import FrameResult


def stream(fps, count):
    kept = KeptFrames()
    for number in range(count):
        kept.add(FrameResult(SimpleNamespace(number=number, arrived=number / fps), None, None, None))
    return kept


def test_a_fast_camera_keeps_a_frame_for_any_tap_of_the_last_second():
    kept = stream(170, 1000)
    found = np.array([kept.find(number).result.frame.number for number in range(830, 1000)])
    assert np.abs(found - np.arange(830, 1000)).max() / 170 < 0.03
    assert len(set(found)) < 45
    assert kept.find(700) is None


def test_watchers_never_displace_a_controlling_screens_frame():
    kept = stream(14, 20)
    kept.hold(surgeons := kept.find(0), Holder("surgeon"))
    for number in range(100):
        kept.hold(kept.find(1 + number % 19), Holder(f"watcher {number // 5}", controls=False))
    for number in range(20, 80):
        kept.add(FrameResult(SimpleNamespace(number=number, arrived=number / 14), None, None, None))
    assert kept.find(0) is surgeons
