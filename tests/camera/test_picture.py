import cv2
import numpy as np
import pytest
from scipy.io import loadmat

from cortimap.camera.cube import Cube
from cortimap.camera.picture import colour_picture, sharp_picture
from cortimap.camera.wavelengths import SLIM_BRAIN_NM


def test_the_sharp_picture_shows_detail_that_the_cube_lacks(scene, calibration):
    frame, truth = scene.render(), scene.reflectance(full=True)[..., [5, 16, 21]].mean(axis=2)
    sharp = sharp_picture(calibration, frame)
    blurred = cv2.resize(
        colour_picture(calibration.to_cube(frame)), (850, 500), interpolation=cv2.INTER_CUBIC
    )
    unclipped = np.maximum(sharp, blurred).max(axis=2) < 250

    def error(picture):
        grey = picture.mean(axis=2)[unclipped]
        return np.sqrt(np.mean((grey / np.median(grey / truth[unclipped]) - truth[unclipped]) ** 2))

    assert error(sharp) < error(blurred) / 1.5
    np.testing.assert_allclose(sharp.mean(axis=(0, 1)), blurred.mean(axis=(0, 1)), rtol=0.05)


@pytest.mark.parametrize(
    ("width", "shape"), [(1, (100, 170)), (425, (250, 425)), (601, (354, 601)), (9999, (500, 850))]
)
def test_every_size_shows_the_same_view(scene, calibration, width, shape):
    frame = scene.render()
    picture = sharp_picture(calibration, frame, width)
    assert picture.shape == (*shape, 3)
    expected = cv2.resize(sharp_picture(calibration, frame), shape[::-1], interpolation=cv2.INTER_AREA)
    assert np.abs(picture.astype(int) - expected).mean() < 2


def test_one_band_is_grey_and_glare_is_white(scene, calibration):
    frame = scene.render()
    frame[200:220, 400:420] = 1023
    for band in (None, 3):
        for picture, glare in (
            (sharp_picture(calibration, frame, band=band), (210, 410)),
            (colour_picture(calibration.to_cube(frame), band), (42, 82)),
        ):
            assert picture[glare].min() == 255
            assert np.ptp(picture, axis=2).any() == (band is None)


@pytest.mark.parametrize("name", ["ID0065C01", "ID0067C01", "ID0071C02"])
def test_the_false_colours_are_those_of_slim_brain(shared, name):
    labelled = loadmat(shared / "brain" / f"SNAPgt{name}_cropped_Pre-processed.mat")
    real = labelled["dataResults"]["rgbImage"][0, 0].swapaxes(0, 1)[labelled["groundTruthMap"].T > 0]
    spectra = loadmat(shared / "brain" / f"{name}_dataset.mat")["data"]
    ours = colour_picture(Cube.from_spectra(spectra[None], SLIM_BRAIN_NM))[0]
    shares = [colours / colours.sum(axis=1, keepdims=True) for colours in (ours, real)]
    assert np.abs(shares[0] - shares[1]).mean() < 0.01
