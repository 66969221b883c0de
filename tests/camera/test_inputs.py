"""Files as cameras and other programs leave them, each with the spectrum that it must give."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import spectral
import tifffile
from PIL import Image

from cortimap.camera.cube import Cube
from cortimap.camera.formats.arrays import Upload
from cortimap.camera.formats.images import image_files
from cortimap.camera.formats.sensors import read_sensor
from cortimap.camera.inputs import ImageReader
from cortimap.camera.sensor import Sensor
from cortimap.core.errors import InputError
from cortimap.training.datasets.manifest import manifest_captures

NM = [700, 750, 800, 850]
IMEC_XML = (Path(__file__).parent / "sensor.xml").read_text()
SHAPE = np.array([1, 2, 3, 4])
SPECTRUM = SHAPE / np.sqrt(np.mean(SHAPE**2))
SENSOR = Sensor(name="s", wavelengths_nm=NM, coefficients=np.eye(4).tolist(), pattern=(2, 2))
FRAME = np.tile(20 + 150 * SHAPE.reshape(2, 2), (16, 18)).astype(np.uint16)
WHITE, DARK = np.full_like(FRAME, 821), np.full_like(FRAME, 20)
CUBE = np.random.default_rng(0).integers(10, 200, (6, 8, 1)) * SHAPE
GDAL = "<GDALMetadata>{}</GDALMetadata>".format(
    "".join(f'<Item name="wavelength" sample="{band}">{nm}</Item>' for band, nm in enumerate(NM))
)


def envi(path, values, **fields):
    spectral.envi.save_image(str(path), values, interleave="bil", ext="", metadata=fields)
    return path


def imec_raw(path, pixels):
    pixels.astype("<f4").tofile(path)
    layout = f'byte_depth="4" data_type="float" nr_cols="{pixels.shape[1]}" nr_rows="{len(pixels)}"'
    path.with_suffix(".raw.xml").write_text(f"<array><data_format {layout}/></array>")


def pages(path, stack):
    tifffile.imwrite(path, stack, photometric="minisblack")


FRAME_WRITERS = {
    "one channel.npy": lambda path, pixels: np.save(path, pixels[..., None]),
    "one band.hdr": lambda path, pixels: envi(path, pixels[..., None]),
    "imec.raw": imec_raw,
    "averaged.tif": lambda path, pixels: tifffile.imwrite(path, pixels + np.float32(0.25)),
    "stack.npy": lambda path, pixels: np.save(path, [pixels] * 5),
    "stack last.npy": lambda path, pixels: np.save(path, np.dstack([pixels] * 5)),
    "float pages.tif": lambda path, pixels: pages(path, np.float32([pixels] * 3)),
    "shifted.tif": lambda path, pixels: pages(path, np.array([pixels << 6] * 2)),
    "shifted by two.tif": lambda path, pixels: pages(path, pixels << 2),
}


@pytest.mark.parametrize("name", FRAME_WRITERS)
def test_frames_and_references_in_any_form(tmp_path, name):
    frame = FRAME.copy()
    frame[1, 1] = 1023
    for kind, pixels in (("frame", frame), ("white", WHITE), ("dark", DARK)):
        FRAME_WRITERS[name](tmp_path / f"{kind} {name}", pixels)
    reader = ImageReader.from_files(SENSOR, tmp_path / f"white {name}", tmp_path / f"dark {name}")
    cube = reader.calibration.to_cube(next(reader.read_all(tmp_path / f"frame {name}")), stacked=True)
    assert np.argwhere(~cube.readable).tolist() == [[0, 0]]
    np.testing.assert_allclose(cube.spectra[1:], np.broadcast_to(SPECTRUM, (15, 18, 4)), atol=1e-3)


def test_reflectances_are_no_frame_and_frames_no_cube(tmp_path):
    tifffile.imwrite(tmp_path / "f.tif", FRAME / np.float32(1023))
    with pytest.raises(InputError, match="expected raw counts"):
        ImageReader().read(tmp_path / "f.tif")
    pages(tmp_path / "f.tif", np.array([FRAME] * 4))
    assert [frame.shape for frame in ImageReader().read_all(tmp_path / "f.tif")] == [FRAME.shape] * 4


def test_a_npy_frame_over_the_limit_is_refused_by_its_header(tmp_path):
    with (tmp_path / "f.npy").open("wb") as file:
        header = {"descr": "<u2", "fortran_order": False, "shape": (9000, 9000, 1)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="expected between 1 and 67,108,864"):
        ImageReader().read(tmp_path / "f.npy")


BANDS_FIRST = np.moveaxis(CUBE, 2, 0)
CUBE_WRITERS = {
    "bands last": lambda path: pages(path, CUBE.astype(np.float32)),
    "bands first": lambda path: pages(path, BANDS_FIRST.astype(np.uint16)),
    "bare pages": lambda path: tifffile.imwrite(
        path, BANDS_FIRST.astype(np.uint16), photometric="minisblack", metadata=None
    ),
    "imagej": lambda path: tifffile.imwrite(path, BANDS_FIRST.astype(np.uint16), imagej=True),
    "rgb and extra": lambda path: tifffile.imwrite(path, CUBE.astype(np.uint16), photometric="rgb"),
    "planar": lambda path: tifffile.imwrite(
        path, BANDS_FIRST.astype(np.int16), photometric="minisblack", planarconfig="separate"
    ),
}


@pytest.mark.parametrize("layout", CUBE_WRITERS)
def test_tiff_cubes_in_any_layout(tmp_path, layout):
    CUBE_WRITERS[layout](tmp_path / "c.tif")
    np.testing.assert_allclose(
        ImageReader().read(tmp_path / "c.tif").spectra, np.broadcast_to(SPECTRUM, CUBE.shape), atol=1e-6
    )


def test_wavelengths_decide_an_order_of_axes_that_nothing_else_does(tmp_path):
    pages(tmp_path / "c.tif", np.random.default_rng(0).random((7, 9, 8), np.float32))
    with pytest.raises(InputError, match="7 or 8 bands"):
        ImageReader().read(tmp_path / "c.tif")
    for bands, shape in ((7, (9, 8)), (8, (7, 9))):
        (tmp_path / "c.json").write_text(json.dumps({"wavelengths_nm": list(range(700, 700 + bands))}))
        assert ImageReader().read(tmp_path / "c.tif").shape == shape


def test_no_data_has_no_reading_declared_or_not(tmp_path):
    values = CUBE.astype(np.float32)
    values[0, 0], values[0, 1, 2], values[0, 2], values[0, 3, 0], values[0, 4, 0] = -9999, -9999, -1, 7777, -3
    tags = [(42112, "s", 0, GDAL), (42113, "s", 0, "7777")]
    tifffile.imwrite(
        tmp_path / "c.tif", values, photometric="minisblack", planarconfig="contig", extratags=tags
    )
    cube = ImageReader().read(tmp_path / "c.tif")
    assert (np.flatnonzero(~cube.readable).tolist(), cube.wavelengths.tolist()) == ([0, 1, 2, 3], NM)


@pytest.fixture(params=[("raw", "whiteReference", "darkReference", 1), ("a", "WHITEREF_a", "DARKREF_a", 10)])
def scan(request, tmp_path):
    """A line scanner's cube, white and dark. Its last band gets no light, and one value is saturated."""
    *names, lines = request.param
    light, dark = np.arange(1, 9)[:, None] * [4, 2, 5, 1, 0], np.arange(100, 108)[:, None]
    raw = dark + light * np.append(SHAPE, 0) * np.arange(1, 7)[:, None, None]
    raw[0, 0, 1] = 4095
    cubes = raw, np.tile(dark + 50 * light, (lines, 1, 1)), np.tile(dark + 0 * light, (lines, 1, 1))
    return [
        envi(tmp_path / f"{name}.hdr", values.astype(np.uint16), wavelength=[*NM, 1000])
        for name, values in zip(names, cubes, strict=True)
    ]


def assert_calibrated(cube):
    assert (cube.wavelengths.tolist(), np.flatnonzero(~cube.readable).tolist()) == (NM, [0])
    np.testing.assert_allclose(cube.spectra[1:], np.broadcast_to(SPECTRUM, (5, 8, 4)), atol=1e-6)
    assert cube.brightness[1, 0] == pytest.approx(2 / 50 * np.sqrt(7.5))


def test_a_raw_cube_is_calibrated_with_given_references_or_those_beside_it(scan):
    raw, white, dark = scan
    for reader in (
        *(ImageReader.from_files(sensor, white, dark) for sensor in (None, SENSOR)),
        ImageReader(),
    ):
        assert_calibrated(reader.read(raw))
    assert white.name in next(iter(reader.notes))
    assert image_files(raw.parent) == [raw]


def test_references_that_do_not_fit_a_cube_are_refused(scan, tmp_path):
    raw, white, dark = scan
    np.save(tmp_path / "narrow.npy", np.ones((6, 7, 5)))
    np.save(tmp_path / "done.npy", np.full((6, 8, 5), 0.4))
    for references, file, cause in (
        ((dark, white), raw, "no brighter"),
        ((white, dark), tmp_path / "narrow.npy", "same columns"),
        ((white, dark), tmp_path / "done.npy", "calibrated already"),
    ):
        with pytest.raises(InputError, match=cause):
            ImageReader.from_files(None, *references).read(file)


def test_frame_references_are_said_not_to_apply_to_a_cube(tmp_path):
    for name, values in (("white", WHITE), ("dark", DARK), ("cube", CUBE)):
        np.save(tmp_path / f"{name}.npy", values)
    reader = ImageReader.from_files(SENSOR, tmp_path / "white.npy", tmp_path / "dark.npy")
    assert isinstance(reader.read(tmp_path / "cube.npy"), Cube)
    assert "not used" in next(iter(reader.notes))


def test_a_manifest_takes_raw_cubes_labels_with_alpha_and_any_patient(scan, tmp_path):
    grey, alpha = np.full((6, 8), 2, np.uint8), np.full((6, 8), 255, np.uint8)
    alpha[0] = 0
    Image.fromarray(np.dstack([grey, alpha])).save(tmp_path / "labels.png")
    files = ",".join(path.name for path in scan)
    (tmp_path / "m.csv").write_text(f"patient,image,white,dark,labels\n# 4,{files},labels.png\n")
    (capture,) = manifest_captures(tmp_path / "m.csv")
    cube, labels = (read := capture.read()).cube, read.labels
    assert_calibrated(cube)
    assert (capture.patient, np.bincount(labels.ravel()).tolist()) == ("# 4", [8, 0, 40])


def test_a_sensor_file_as_the_camera_keeps_it(tmp_path):
    with zipfile.ZipFile(tmp_path / "hyperspectral_cal_data", "w") as archive:
        archive.writestr("unit.xml", IMEC_XML + "\0")
    entry = "<file_name>unit.xml</file_name><file_link>hyperspectral_cal_data</file_link>"
    (tmp_path / "sens_calib.dat").write_text(
        f"<calibrations><calibration>{entry}</calibration></calibrations>\0"
    )
    for file in (
        tmp_path / "sens_calib.dat",
        tmp_path / "hyperspectral_cal_data",
        Upload(IMEC_XML.encode() + b"\0"),
    ):
        sensor = read_sensor(file)
        assert (sensor.wavelengths_nm, sensor.serial_number) == (NM, "1.2.3.4")
