from dataclasses import replace

import numpy as np
import pytest

from cortimap.core.errors import InputError
from cortimap.spectra.axis import AxisCalibration
from cortimap.spectra.choices import Substance
from cortimap.spectra.formats.files import read_spectra
from cortimap.spectra.grader import Grader
from cortimap.spectra.preparation import Preparation
from cortimap.spectra.spectrum import Spectrum
from support import simulated_spectra, succeed

AXIS = np.arange(400.0, 1800)


def peaks(*centres):
    return Spectrum(AXIS, sum(np.exp(-(((AXIS - centre) / 5) ** 2)) for centre in centres), "peaks")


def test_a_model_undoes_a_ray_and_a_small_shift_and_refuses_a_large_one(grading_model):
    grader, (good,) = Grader.load(grading_model), simulated_spectra(1, 1, seed=2)
    axis, values = good.wavenumbers, good.values
    small = [replace(good, wavenumbers=axis + shift) for shift in (0, 3, -7)]
    struck = replace(good, values=values + np.ptp(values) * (axis == 880))
    large = replace(good, values=np.interp(axis - 40, axis, values))
    assessment = grader.assess([*small, struck, large])
    assert assessment.shown.tolist() == [1, 1, 1, 1, 255]
    assert np.abs(assessment.corrected[1:4] - assessment.corrected[0]).max() < 0.05 * np.ptp(values)
    assert "its axis is off by +40 cm⁻¹" in assessment.reasons[-1]


def test_spectra_that_share_no_bands_are_not_aligned():
    wanted, random = Preparation(low=400, high=1799, points=1400, align=True), np.random.default_rng(0)
    assert wanted.fitted([peaks(1000 + random.normal()) for _ in range(40)]).align
    assert not wanted.fitted([peaks(random.uniform(950, 1050)) for _ in range(40)]).align


def test_a_standard_calibrates_an_offset_and_a_stretch(tmp_path):
    def wrong(true):
        return 6 + np.multiply(true, 1.003)

    files = {
        "standard": wrong([620.9, 795.8, 1001.4, 1031.8, 1155.3, 1450.5, 1583.1, 1602.3]),
        "scan": wrong([1300]),
    }
    for name, centres in files.items():
        np.savetxt(tmp_path / name, np.c_[AXIS, peaks(*centres).values])
    out, options = (
        tmp_path / "out" / "table.csv",
        ["--standard", tmp_path / "standard", "--substance", "polystyrene"],
    )
    succeed("spectra", "convert", tmp_path, "--out", out, *options)
    (scan,) = read_spectra(out)
    assert np.average(scan.wavenumbers, weights=scan.values) == pytest.approx(1300, abs=0.1)
    with pytest.raises(InputError, match="bands of paracetamol"):
        AxisCalibration(peaks(*files["standard"]), Substance.PARACETAMOL)


@pytest.mark.parametrize(
    ("name", "substance", "bands", "other"),
    [
        ("paracetamol.txt", "paracetamol", 11, "silicon"),
        ("532nm-191216-Si_200mu.txt", "silicon", 1, "polystyrene"),
    ],
)
def test_real_standards_are_found_whatever_the_offset(shared, name, substance, bands, other):
    (standard,) = read_spectra(shared / "spectra" / "instruments" / name)
    axis, found = standard.wavenumbers, AxisCalibration(standard, Substance(substance))
    assert (len(found.bands), found.residual < 1) == (bands, True)
    moved = AxisCalibration(replace(standard, wavenumbers=axis + 12), Substance(substance))
    np.testing.assert_allclose(moved.corrected(axis + 12), found.corrected(axis), atol=0.1)
    with pytest.raises(InputError, match="bands of"):
        AxisCalibration(standard, Substance(other))
