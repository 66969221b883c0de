from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pybaselines import Baseline as Fitter
from ssqueezepy import ssq_cwt

from cortimap.core.choices import Scaling
from cortimap.spectra import preparation
from cortimap.spectra.grader import decide, project
from cortimap.spectra.preparation import Preparation
from cortimap.training.spectra.clara_image import wavelet_for
from support import simulated_spectra

SPECTRA = simulated_spectra(3, 3)
VALUES = np.array([spectrum.values for spectrum in SPECTRA])
FRAME = Preparation(low=600, high=1800, points=151)


def test_the_polynomial_baseline_is_that_of_pybaselines():
    expected = Fitter().modpoly(VALUES[0], 5, tol=0, max_iter=preparation.POLYNOMIAL_ROUNDS)[0]
    np.testing.assert_allclose(preparation.polynomial_baseline(VALUES, 5)[0], expected, atol=1e-8)


@given(st.integers(0, 10**6), st.sampled_from([1e-6, 1, 1e5]))
def test_the_rubber_band_is_convex_and_touches_from_below(seed, scale):
    values = scale * np.vstack([np.random.default_rng(seed).normal(size=40), np.arange(40), np.zeros(40)])
    baselines = preparation.rubber_band(values)
    assert np.diff(baselines, 2).min() > -1e-9 * scale
    np.testing.assert_allclose((values - baselines).min(axis=1), 0, atol=1e-9 * scale)


def test_derivatives_and_scalings():
    axis = FRAME.wavenumbers
    np.testing.assert_allclose(preparation.derivative(axis[None] ** 2, 1, FRAME.step)[0], 2 * axis)
    np.testing.assert_allclose(preparation.derivative(axis[None] ** 2, 2, FRAME.step), 2)
    unit = preparation.scaled(VALUES, Scaling.MIN_MAX)
    assert (set(unit.min(axis=1)), set(unit.max(axis=1))) == ({0}, {1})
    np.testing.assert_allclose(preparation.scaled(VALUES, Scaling.Z_SCORE).std(axis=1), 1)
    np.testing.assert_allclose(preparation.scaled(VALUES, Scaling.SNV).std(axis=1, ddof=1), 1)


def test_the_median_joins_a_samples_sound_scans():
    scans = [replace(spectrum, sample="one") for spectrum in SPECTRA[:3]]
    clipped = replace(scans[0], values=np.minimum(scans[0].values, np.median(scans[0].values)))
    (row,), (values, flags) = FRAME.model_copy(update={"median": True}).resample([clipped, *scans])
    assert (row.name, flags) == ("one", [None])
    np.testing.assert_allclose(values[0], np.median(VALUES[:3], axis=0))


@pytest.mark.parametrize("points", [151, 400])
def test_the_wavelet_transform_is_that_of_ssqueezepy(points):
    values = np.interp(np.linspace(0, 150, points), range(151), VALUES[0]).astype(np.float32)
    expected = np.abs(ssq_cwt(values, "gmw", scales="log", nv=64)[0])
    assert np.abs(wavelet_for(points).synchrosqueezed(values) - expected).sum() < 0.002 * expected.sum()


def test_a_cascade_decides_stage_by_stage():
    probabilities, labels = np.array([[0.29, 0.31, 0.4], [np.nan] * 3]), np.array([1, 2, 3])
    assert decide(probabilities, labels, []).tolist() == [3, 255]
    assert decide(probabilities, labels, [1, 2]).tolist() == [2, 255]


def test_an_activation_maps_columns_become_wavenumbers():
    planes = np.zeros((2, 7, 7))
    planes[1, :, 5], planes[0, 2, 1] = 1, 9
    along = project(planes, 1, 700)
    assert (round(along.argmax(), -1), along[:400].max()) == (550, 0)
