import numpy as np

from cortimap.camera.sources.shared_frames import SharedFrames


def test_no_frame_is_overwritten_while_any_view_of_it_is_kept():
    frames, random, kept, offsets = SharedFrames(2**25), np.random.default_rng(0), {}, []
    for number in range(400):
        offsets.append(frames.offset)
        np.ndarray((4, 6), "uint16", frames.arena.buffer, frames.offset)[:] = number
        kept[number] = frames.take((4, 6), "uint16").reshape(2, 12)[:, ::2].T
        while len(kept) > random.integers(14):
            del kept[random.choice(list(kept))]
        assert all((view == own).all() for own, view in kept.items())
    assert len(set(offsets[200:])) > 1, "slots come back"
    assert 0 in offsets[1:], "and at times there was none left"
