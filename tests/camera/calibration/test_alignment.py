import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import binary_dilation, gaussian_filter, uniform_filter

from cortimap.camera.calibration.calibration import Calibration
from cortimap.camera.calibration.references import Reference
from cortimap.camera.sensor import Sensor, to_cells, to_mosaic
from cortimap.core.kernels import parallel

WHITE, DARK = 50_000, 1000


def camera(pattern, shape, origin=(0, 0)):
    """16 bits and no crosstalk, so that a band is a cell and rounding hardly counts."""
    count = pattern[0] * pattern[1]
    sensor = Sensor(
        name="s",
        wavelengths_nm=range(600, 600 + count),
        coefficients=np.eye(count).tolist(),
        pattern=pattern,
        origin=origin,
        bit_depth=16,
    )
    return Calibration(sensor, *(Reference(np.full(shape, level, np.uint16), "r") for level in (WHITE, DARK)))


def photograph(calibration, spectra):
    """The frame of (sensor rows, sensor columns, cells), in which each sensor pixel reads its own cell."""
    (height, width), (top, left) = calibration.sensor.pattern, calibration.sensor.origin
    y, x = np.indices(spectra.shape[:2])
    seen = spectra[y, x, (y - top) % height * width + (x - left) % width]
    return np.rint(DARK + (WHITE - DARK) * seen).astype(np.uint16)


def normalised(spectra):
    return spectra / np.sqrt(np.mean(spectra**2, axis=-1, keepdims=True))


def error(found, truth):
    return np.sqrt(np.nanmean((found - truth) ** 2))


@settings(max_examples=15)
@given(
    pattern=st.sampled_from([(5, 5), (4, 4), (2, 3)]),
    shape=st.tuples(st.integers(30, 120), st.integers(30, 200)),
    origin=st.tuples(st.integers(0, 4), st.integers(0, 4)),
    seed=st.integers(0, 99),
)
def test_a_slope_in_brightness_makes_no_spectrum_in_any_geometry(pattern, shape, origin, seed):
    random, calibration = np.random.default_rng(seed), camera(pattern, shape, origin)
    spectrum, (y, x) = random.uniform(0.8, 1, pattern[0] * pattern[1]), np.indices(shape)
    frame = photograph(calibration, (0.3 + 0.0015 * y + 0.0025 * x)[..., None] * spectrum)
    aligned, stacked = (calibration.to_cube(frame, stacked=stacked) for stacked in (False, True))
    inner, truth = np.s_[2:-2, 2:-2], normalised(spectrum)
    assert error(aligned.spectra[inner], truth) < error(stacked.spectra[inner], truth) / 20
    assert error(aligned.spectra, truth) < error(stacked.spectra, truth) / 2
    np.testing.assert_allclose(aligned.brightness, stacked.brightness, rtol=0.005)


def test_every_band_is_estimated_for_the_centre_of_its_block():
    calibration, (y, x) = camera((5, 5), (60, 100)), np.indices((60, 100))
    tilt = np.random.default_rng(0).uniform(-1, 1, (2, 25))
    spectra = 0.5 + 0.001 * (
        y[..., None] * (tilt[0] - tilt[0].mean()) + x[..., None] * (tilt[1] - tilt[1].mean())
    )
    frame, truth = photograph(calibration, spectra), normalised(spectra[2::5, 2::5])[2:-2, 2:-2]
    aligned, stacked = (calibration.to_cube(frame, stacked=s).spectra[2:-2, 2:-2] for s in (False, True))
    assert error(aligned, truth) < error(stacked, truth) / 4


def test_on_a_simulated_patient_spectra_are_four_times_nearer_the_truth(scene, calibration):
    frame, truth = scene.render(), normalised(scene.reflectance())
    aligned, stacked = (calibration.to_cube(frame, stacked=stacked) for stacked in (False, True))
    assert np.array_equal(aligned.readable, stacked.readable)
    assert error(aligned.spectra, truth) < error(stacked.spectra, truth) / 4


def test_a_flat_region_keeps_its_spectrum_and_loses_noise(scene, calibration):
    scene.view, scene.exposure_us = "white", scene.exposure_us / 2
    frame = scene.render()
    aligned, stacked = (calibration.to_cube(frame, stacked=stacked).spectra for stacked in (False, True))
    assert error(aligned, 1) < error(stacked, 1) / 2
    np.testing.assert_allclose(aligned.mean(axis=(0, 1)), stacked.mean(axis=(0, 1)), atol=1e-3)


@pytest.mark.parametrize("full", [False, True])
def test_saturated_and_dead_cells_do_not_bleed(full):
    """Among them are blocks at the picture's border, and at the ends of a vector and of a thread's strip."""
    clean, spectrum = camera((5, 5), (100, 200)), np.random.default_rng(0).uniform(0.2, 0.5, 25)
    frame, white = photograph(clean, np.broadcast_to(spectrum, (100, 200, 25))), clean.white.pixels.copy()
    frame[0, 0] = frame[39, 79] = frame[40, 160] = frame[70:83, 20:44] = frame[99, 199] = 65535
    white[20, 100], white[61, 80], frame[61, 80] = DARK, DARK + 2, DARK + 5
    spoilt = Calibration(clean.sensor, Reference(white, "w"), clean.dark)
    cube = spoilt.to_full_cube(frame) if full else spoilt.to_cube(frame)
    faulty = to_cells((frame == 65535) | (white < WHITE), (5, 5)).any(axis=2)
    assert np.array_equal(~cube.readable, faulty.repeat(5, 0).repeat(5, 1) if full else faulty)
    assert np.nanmax(np.abs(cube.spectra - normalised(spectrum))) < 1e-3


def test_the_cube_is_the_same_however_the_threads_share_its_rows(scene, calibration, monkeypatch):
    frame = scene.render()
    shared = [calibration.to_cube(frame).data for _ in range(20)]
    monkeypatch.setattr(parallel._this_thread, "alone", True)
    alone = calibration.to_cube(frame).data
    assert all(np.array_equal(data, alone, equal_nan=True) for data in shared)


def test_the_full_cube_has_half_the_squared_error_of_intensity_difference(scene, calibration):
    frame, window = scene.render(), np.s_[150:350, 300:550]
    cube, sensor = calibration.to_full_cube(frame), scene.sensor
    assert cube.spectra.shape == (500, 850, 25)
    raw, white, dark = (
        image[window] / 1.0 for image in (frame, calibration.white.pixels, calibration.dark.pixels)
    )
    mean = uniform_filter(mosaic := (raw - dark) / (white - dark), 5)
    masks = (to_mosaic(np.broadcast_to(cell, (40, 50, 25)), (5, 5)) for cell in np.eye(25))
    cells = [mean + 25 * uniform_filter(uniform_filter((mosaic - mean) * mask, 5), 5) for mask in masks]
    scored = ~binary_dilation(~cube.readable[window], iterations=10)
    scored[:10] = scored[-10:] = scored[:, :10] = scored[:, -10:] = False
    truth = scene.reflectance(full=True)[window][scored]
    ours = (cube.spectra * cube.brightness[..., None])[window][scored]
    assert error(ours, truth) ** 2 < error((np.dstack(cells) @ sensor.matrix.T)[scored], truth) ** 2 / 2


@pytest.mark.parametrize("pattern", [(5, 5), (4, 4), (2, 3)])
def test_a_vessel_has_no_stripes_along_it(pattern):
    calibration, count = camera(pattern, (120, 120)), pattern[0] * pattern[1]
    vessel = gaussian_filter((np.abs(np.indices((120, 120))[0] - 61.0) < 5) / 1.0, 1)[..., None]
    spectra = 0.6 * (1 - vessel) + vessel * np.random.default_rng(0).uniform(0.15, 0.35, count)
    along = calibration.to_full_cube(photograph(calibration, spectra)).brightness[61, 20:-20]
    assert along.std() / along.mean() < 0.02  # The cells themselves differ by 25%.
