from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pybaselines import Baseline as Fitter

from cortimap.spectra import preparation
from cortimap.spectra.choices import Baseline, Scaling
from cortimap.spectra.preparation import Preparation
from support import simulated_spectra

SPECTRA = simulated_spectra(3, 3)
VALUES = np.array([spectrum.values for spectrum in SPECTRA])
RESAMPLING = Preparation(low=600, high=1800, points=151)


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
    axis = RESAMPLING.wavenumbers
    np.testing.assert_allclose(preparation.derivative(axis[None] ** 2, 1, RESAMPLING.step)[0], 2 * axis)
    np.testing.assert_allclose(preparation.derivative(axis[None] ** 2, 2, RESAMPLING.step), 2)
    unit = preparation.scaled(VALUES, Scaling.MIN_MAX)
    assert (set(unit.min(axis=1)), set(unit.max(axis=1))) == ({0}, {1})
    np.testing.assert_allclose(preparation.scaled(VALUES, Scaling.Z_SCORE).std(axis=1), 1)
    np.testing.assert_allclose(preparation.scaled(VALUES, Scaling.SNV).std(axis=1, ddof=1), 1)


def test_the_median_joins_a_samples_sound_scans():
    scans = [replace(spectrum, sample="one") for spectrum in SPECTRA[:3]]
    clipped = replace(scans[0], values=np.minimum(scans[0].values, np.median(scans[0].values)))
    (row,), (values, flags) = RESAMPLING.model_copy(update={"median": True}).resample([clipped, *scans])
    assert (row.name, flags) == ("one", [None])
    np.testing.assert_allclose(values[0], np.median(VALUES[:3], axis=0))


def test_als_and_emsc_take_away_what_varies_in_the_background():
    slope = np.linspace(0, 5, 151)
    als = RESAMPLING.model_copy(update={"baseline": Baseline.ALS})
    np.testing.assert_allclose(als.apply(VALUES + slope), als.apply(VALUES), atol=0.05)
    assert np.median(als.apply(VALUES + slope)) < 0.2
    emsc = RESAMPLING.model_copy(update={"baseline": Baseline.EMSC}).fitted(SPECTRA)
    np.testing.assert_allclose(emsc.apply(3 * VALUES + slope**2), emsc.apply(VALUES), atol=1e-4)
