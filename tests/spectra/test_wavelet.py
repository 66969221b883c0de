import numpy as np
import pytest
from ssqueezepy import ssq_cwt

from cortimap.training.spectra.clara.image import wavelet_for
from support import simulated_spectra


@pytest.mark.parametrize("points", [151, 400])
def test_the_wavelet_transform_is_that_of_ssqueezepy(points):
    values = np.interp(np.linspace(0, 150, points), range(151), simulated_spectra(1, 1)[0].values).astype(
        np.float32
    )
    expected = np.abs(ssq_cwt(values, "gmw", scales="log", nv=64)[0])
    assert np.abs(wavelet_for(points).synchrosqueezed(values) - expected).sum() < 0.002 * expected.sum()
