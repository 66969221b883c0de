from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cortimap.spectra.artefacts import despiked, sharp_bands, without_air
from cortimap.spectra.choices import Technique
from cortimap.spectra.formats.files import read_spectra
from cortimap.spectra.spectrum import Spectrum, technique_of

AXIS = np.arange(600.0, 1800, 2)


def band(centre, width, axis=AXIS):
    return 1 / (1 + (2 * (axis - centre) / width) ** 2)


def tissue(seed):
    noise = np.random.default_rng(seed).normal(0, 0.005, len(AXIS))
    return Spectrum(AXIS, band(1004, 7) + band(1450, 40) + AXIS / 1000 + noise)


@given(st.integers(0, 596), st.sampled_from([(1,), (1, 1), (0.4, 1, 0.4), (1, 0.6, 0.2), (1, 1, 1)]))
def test_a_ray_goes_and_the_bands_stay(place, shape):
    clean = tissue(place)
    np.testing.assert_array_equal(despiked([clean])[0].values, clean.values)
    struck = clean.values.copy()
    struck[place : place + len(shape)] += 2 * np.array(shape)
    if abs(AXIS[place] - 1004) > 20:
        np.testing.assert_allclose(
            despiked([replace(clean, values=struck)])[0].values, clean.values, atol=0.1
        )


def test_a_band_as_narrow_as_a_ray_is_learned_and_spared():
    spectra = [
        replace(s, values=s.values + band(1200, 2) * (n < 10)) for n, s in enumerate(map(tissue, range(40)))
    ]
    assert sharp_bands(spectra) == [1200]
    assert despiked(spectra)[0].values[300] < spectra[0].values[300] - 0.5
    np.testing.assert_array_equal(despiked(spectra, [1200])[0].values, spectra[0].values)


def test_the_air_goes_and_the_amide_bands_stay():
    axis = np.arange(900.0, 2600, 2)
    protein = band(1650, 55, axis) + 0.7 * band(1545, 55, axis) + 0.2 * band(1030, 8, axis)
    lines = sum(0.1 * band(line, 4, axis) for line in (1395, 1457, 1507, 1540, 1559, 1653, 1684, 1700, 1734))
    carbon_dioxide = 0.3 * np.exp(-(((axis - 2345) / 20) ** 2))
    clean, humid = without_air(np.array([protein, protein + lines + carbon_dioxide]), axis)
    np.testing.assert_allclose(clean, protein, atol=0.04)
    np.testing.assert_array_equal(clean[axis < 1300], protein[axis < 1300])
    assert np.abs(np.diff(humid - clean, 2)[axis[1:-1] > 1310]).max() < np.abs(np.diff(lines, 2)).max() / 50
    assert np.abs(humid - clean)[axis > 2200].max() < 1e-3


@pytest.mark.parametrize(
    "name", ["ftir-brain.npz", "ftir-collagen.csv", "raman-mouse-colon.npz", "raman-saliva-covid.npz"]
)
def test_the_technique_is_told_from_real_spectra(shared, name):
    assert technique_of(read_spectra(shared / "spectra" / "sets" / name)) == Technique(name.split("-")[0])
