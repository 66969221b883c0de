import csv

import numpy as np
import pytest
from photons import measured, paths, random_cortex, reflectance

from cortimap.camera.wavelengths import SLIM_BRAIN_NM, resampling_matrix
from cortimap.core.errors import InputError
from cortimap.models.perfusion.estimator import estimator_for


def test_the_monte_carlo_loses_light_as_a_thick_medium_should():
    assert len(paths()) / 3000 > 0.85  # Without absorption, only the longest paths are cut off.
    thick = [(100, 0.03, 0.7, 0.8, 10, 1)]
    halves = [(0.1, *thick[0][1:]), *thick]
    np.testing.assert_allclose(
        reflectance(SLIM_BRAIN_NM, halves), reflectance(SLIM_BRAIN_NM, thick), rtol=1e-4
    )
    # Jacques's fit to other Monte Carlo runs: exp(−8 μa δ), here with μa = 0.145 and μs' = 10 per cm.
    assert reflectance(np.array([800.0]), thick)[0] == pytest.approx(np.exp(-8 * 0.069), abs=0.05)


@pytest.mark.parametrize(
    "wavelengths",
    [SLIM_BRAIN_NM, np.linspace(605, 870, 25), SLIM_BRAIN_NM[::-1], SLIM_BRAIN_NM[::4]],
    ids=["the paper's", "red", "descending", "seven"],
)
def test_changes_in_monte_carlo_spectra_are_found(wavelengths):
    random, changes = np.random.default_rng(5), [30, -30] * 10
    found = [measured(wavelengths, *random_cortex(wavelengths, random, change))[0] for change in changes]
    assert np.sqrt(np.mean(np.square(np.subtract(found, changes)))) < 6


def test_more_blood_is_not_taken_for_oxygen():
    random = np.random.default_rng(6)
    for filling in (0.6, 1.6):
        pairs = [random_cortex(SLIM_BRAIN_NM, random, 0, filling) for _ in range(8)]
        saturation, blood = np.transpose([measured(SLIM_BRAIN_NM, *pair) for pair in pairs])
        assert np.abs(saturation).mean() < 5
        assert 0.4 < np.log1p(blood / 100).mean() / np.log(filling) < 1.3


def test_nothing_changes_whatever_the_camera_and_the_brightness():
    random = np.random.default_rng(7)
    for _ in range(10):
        spectrum = random_cortex(SLIM_BRAIN_NM, random, 0)[0] * np.exp(random.normal(0, 0.03, 25))
        assert np.abs(measured(SLIM_BRAIN_NM, spectrum, spectrum * random.uniform(0.3, 2))).max() < 0.01


def test_bands_that_diffusion_theory_does_not_reach_are_left_out():
    wavelengths = np.arange(530.0, 1000, 10)
    pair = random_cortex(wavelengths[10:], np.random.default_rng(8), -30)
    expected = measured(wavelengths[10:], *pair)
    assert measured(wavelengths, *(np.r_[[-1.0] * 10, one] for one in pair)) == pytest.approx(
        expected, abs=0.01
    )
    assert expected[0] < -20


@pytest.mark.parametrize(
    ("wavelengths", "cause"),
    [
        (None, "none are stated"),
        (np.linspace(470, 620, 16), "630–1000 nm"),
        (np.linspace(810, 950, 14), "err by"),
    ],
)
def test_unfit_bands_are_refused(wavelengths, cause):
    with pytest.raises(InputError, match=cause):
        estimator_for(wavelengths)


@pytest.mark.parametrize(("species", "own_camera"), [("pig", 21 - 64), ("rat", 24 - 64)])
def test_a_real_clamped_kidney_falls_as_its_own_camera_says(shared, species, own_camera):
    with (shared / "organs" / "spectra.csv").open() as file:
        header, *lines = csv.reader(file)
    to_bands = resampling_matrix(np.array(header[5:], float), SLIM_BRAIN_NM)
    means = {line[3]: line[5:] for line in lines if (*line[:2], line[4]) == ("Malperfused", species, "mean")}
    pair = (to_bands @ np.array(means[state], float) for state in ("physiological", "malperfused"))
    assert measured(SLIM_BRAIN_NM, *pair)[0] == pytest.approx(own_camera, abs=15)


def test_blood_stays_unknown_without_waters_band():
    wavelengths = np.linspace(640, 870, 20)
    saturation, blood = measured(wavelengths, *random_cortex(wavelengths, np.random.default_rng(9), -30))
    assert saturation < -20
    assert np.isnan(blood)
