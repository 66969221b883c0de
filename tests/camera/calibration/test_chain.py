from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.io import loadmat

from cortimap.camera.calibration.calibration import Calibration
from cortimap.camera.calibration.references import Reference
from cortimap.camera.formats.images import read_image
from cortimap.camera.sensor import Sensor
from cortimap.camera.settings import CameraSettings
from cortimap.core.errors import InputError


def equations(sensor, frame, white, dark):
    """Equations 1 to 4 in float64, with the cells picked out one by one."""
    (top, left), (height, width) = sensor.origin, sensor.pattern
    rows, columns = (frame.shape[0] - top) // height, (frame.shape[1] - left) // width

    def cells(image):
        planes = [
            image[top + y :: height, left + x :: width][:rows, :columns]
            for y in range(height)
            for x in range(width)
        ]
        return np.stack(planes, axis=-1).astype(np.float64)

    corrected = (cells(frame) - cells(dark)) / (cells(white) - cells(dark)) @ sensor.matrix.T
    return corrected / np.sqrt(np.mean(corrected**2, axis=-1, keepdims=True))


@given(
    pattern=st.sampled_from([(5, 5), (4, 4)]),
    shape=st.tuples(st.integers(9, 40), st.integers(9, 200)),
    origin=st.tuples(st.integers(0, 4), st.integers(0, 4)),
    bands=st.integers(1, 31),
    dtype=st.sampled_from([np.uint16, np.uint8]),
    seed=st.integers(0, 99),
)
def test_the_kernel_follows_the_equations_for_any_geometry(pattern, shape, origin, bands, dtype, seed):
    random, cells = np.random.default_rng(seed), pattern[0] * pattern[1]
    matrix = random.normal(0, 0.1, (bands, cells))
    matrix += (1 - matrix.sum(axis=1, keepdims=True)) / cells
    sensor = Sensor(
        name="s",
        wavelengths_nm=range(600, 600 + bands),
        coefficients=matrix.tolist(),
        pattern=pattern,
        origin=origin,
    )
    frame, white, dark = (
        random.integers(*limits, shape).astype(dtype) for limits in ((90, 160), (180, 250), (0, 20))
    )
    cube = Calibration(sensor, Reference(white, "w"), Reference(dark, "d")).to_cube(frame, stacked=True)
    np.testing.assert_allclose(cube.spectra, equations(sensor, frame, white, dark), atol=1e-4)


@pytest.mark.parametrize("name", ["ID0065C01", "ID0067C01", "ID0071C02"])
def test_real_spectra_are_recovered(shared, real_calibration, name):
    frame = read_image(shared / "captures" / "frames" / f"{name}.tif")
    cube = real_calibration.to_cube(frame, stacked=True)
    expected = equations(
        real_calibration.sensor, frame, real_calibration.white.pixels, real_calibration.dark.pixels
    )
    assert np.nanmax(np.abs(cube.spectra - expected)) < 1e-4
    columns, rows = np.nonzero(np.array(Image.open(shared / "captures" / "labels" / f"{name}.png")).T)
    assert (
        np.abs(cube.spectra[rows, columns] - loadmat(shared / "brain" / f"{name}_dataset.mat")["data"]).mean()
        < 0.002
    )


@pytest.mark.parametrize("stacked", [False, True])
def test_saturated_dark_and_dead_pixels_have_no_reading(scene, stacked):
    white, dark = scene.reference("white"), scene.reference("dark")
    frame = white.pixels // 2
    frame[7, 12] = 1023
    frame[10:15, 20:25] = dark.pixels[10:15, 20:25] + 3
    white.pixels[16, 31], white.pixels[21, 41], white.pixels[26, 849] = dark.pixels[16, 31], 0, 1023
    cube = Calibration(scene.sensor, white, dark).to_cube(frame, stacked=stacked)
    assert np.argwhere(~cube.readable).tolist() == [[1, 2], [2, 4], [3, 6], [4, 8], [5, 169]]
    assert np.array_equal(np.isnan(cube.data).all(axis=1), np.isnan(cube.data).any(axis=1))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda f, w, d: (f[:-5], w, d), "the frame is 498×852"),
        (lambda f, w, d: (f, d, w), "swapped"),
        (lambda f, w, d: (f, np.minimum(w * 2, 1023), d), "saturated"),
        (lambda f, w, d: (f, d + 20, d), "nearly black"),
        (lambda f, w, d: (f, w, w - 100), "covered lens"),
        (lambda f, w, d: (f, w << 6, d << 6), "at most 1023"),
        (lambda f, w, d: (f << 2, w, d), "at most 1023"),
        (lambda f, w, d: (f, (w >> 2).astype("u1"), (d >> 2).astype("u1")), "8-bit"),
        (lambda f, w, d: (f, w >> 2, d >> 2), "bit depth"),
        (lambda f, w, d: (f, w, d[:, :-5]), "503×847"),
    ],
)
def test_unfit_frames_and_references_are_refused(scene, calibration, spoil, cause):
    frame, white, dark = spoil(scene.render(), calibration.white.pixels, calibration.dark.pixels)
    with pytest.raises(InputError, match=cause):
        Calibration(scene.sensor, Reference(white, "w"), Reference(dark, "d")).to_cube(frame)


def test_a_picture_of_brain_is_no_white(real_calibration, shared):
    sensor, dark = real_calibration.sensor, real_calibration.dark
    for frame in sorted(shared.glob("captures/frames/*.tif")):
        with pytest.raises(InputError, match="shows detail"):
            Calibration(sensor, Reference(read_image(frame), "w"), dark)


def test_references_hold_for_their_own_exposure_only(scene, calibration):
    calibration.check_settings(scene.settings)
    with pytest.raises(InputError, match=r"exposure_us 70000\.0, not 35000"):
        calibration.check_settings(CameraSettings(exposure_us=35_000))


def test_resampling_folded_into_the_matrix_equals_resampling_the_cube(scene, calibration):
    frame, wanted = scene.render(), np.linspace(665, 945, 20)
    np.testing.assert_allclose(
        calibration.resampled(wanted).to_cube(frame).data,
        calibration.to_cube(frame).resampled(wanted).data,
        atol=1e-5,
    )


def test_many_threads_may_call_the_chain_at_once(scene, calibration):
    frame = scene.render()
    expected = calibration.to_cube(frame).data
    with ThreadPoolExecutor(4) as pool:
        assert all(
            np.array_equal(cube.data, expected, equal_nan=True)
            for cube in pool.map(calibration.to_cube, [frame] * 100)
        )
