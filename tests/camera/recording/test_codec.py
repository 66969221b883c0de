import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cortimap.camera.recording.codec import compress, decompress
from cortimap.camera.simulation.scene import Scene, simulated_sensor


@given(
    shape=st.tuples(st.integers(1, 40), st.integers(1, 70)),
    dtype=st.sampled_from(["|u1", "<u2"]),
    bits=st.integers(0, 16),
    shift=st.integers(0, 8),
    keyed=st.booleans(),
)
def test_any_frame_comes_back_exactly(shape, dtype, bits, shift, keyed):
    frame, key = (np.random.default_rng(bits).integers(0, 2**bits, (2, *shape)) << shift).astype(dtype)
    key = key | 1 if keyed else None
    unpacked = decompress(compress(frame, key), shape, dtype, key)
    assert unpacked.dtype == frame.dtype
    assert np.array_equal(unpacked, frame)


def test_a_breathing_brain_takes_under_5_6_bits_a_value():
    scene = Scene(simulated_sensor(), 3, frame_shape=(545, 1025))
    key, later = scene.render(0.0), scene.render(0.35)
    size = len(compress(later, key))
    assert 8 * size / later.size < 5.6
    assert size < len(compress(later))
    assert len(compress(later << 6, key << 6)) == size
