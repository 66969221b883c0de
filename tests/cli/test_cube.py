import numpy as np

from cortimap.camera.calibration.calibration import Calibration
from cortimap.camera.formats.images import read_image
from cortimap.camera.formats.sensors import read_sensor
from support import refusal, succeed


def test_plain_reflectance_and_full(simulated, camera_options, tmp_path):
    frame, out = next(simulated.glob("frames/*")), tmp_path / "cube.npy"
    calibration = Calibration.from_files(read_sensor(camera_options[1]), *camera_options[3::2])

    def cube(*options):
        succeed("cube", frame, *camera_options, *options, "--out", out)
        return np.load(out)

    for options, stacked in (((), False), (("--plain",), True)):
        np.testing.assert_array_equal(
            cube(*options), calibration.to_cube(read_image(frame), stacked=stacked).spectra
        )
    raw, white, dark = (
        calibration.sensor.cells(read_image(path)) / 1.0 for path in (frame, *camera_options[3::2])
    )
    expected = (raw - dark) / (white - dark) @ calibration.sensor.matrix.T
    assert np.nanmax(np.abs(cube("--plain", "--reflectance") - expected)) < 1e-4
    full = cube("--full", "--reflectance")
    assert full.shape == (500, 850, 25)
    assert np.nanmean(np.abs(full[2::5, 2::5] - cube("--reflectance"))) < 0.02
    assert "exclude each other" in refusal("cube", frame, *camera_options, "--plain", "--full", "--out", out)
    assert "needs a raw frame" in refusal("cube", out, "--full", "--out", tmp_path / "other.npy")
