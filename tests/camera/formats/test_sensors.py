import zipfile

import numpy as np
import pytest

from cortimap.camera.calibration.calibration import Calibration
from cortimap.camera.calibration.references import Reference
from cortimap.camera.formats.sensors import read_sensor, write_sensor_table
from cortimap.camera.sensor import to_mosaic
from cortimap.camera.simulation.scene import simulated_sensor
from cortimap.core.errors import InputError

VERSION_3 = "CMV2K-SSM5x5-665_975-13.7.8.4.xml"


@pytest.mark.parametrize(
    ("name", "matrix", "shape", "origin", "first_nm"),
    [
        ("CMV2K-SSM4x4-470_620-9.4.10.10_HS03-VIS.xml", None, (256, 512, 15), (32, 0), 480.8),
        ("CMV2K-SSM5x5-600_1000-5.6.17.9.xml", "hsi_600-875", (216, 409, 24), (3, 0), 609.4),
        ("CMV2K-SSM5x5-600_1000-5.6.17.9.xml", "hsi_675-975", (216, 409, 24), (3, 0), 690.7),
        ("CMV2K-SSM5x5-600_875-5.5.9.2.xml", None, (216, 409, 25), (3, 0), 608.2),
        (VERSION_3, None, (217, 409, 24), (0, 0), 669.6),
        (VERSION_3, "hsi_irradiance", (217, 409, 24), (0, 0), 669.6),
        ("CMV2K-SSM5x5-665_975-13.8.15.1_HS02-NIR.xml", None, (217, 409, 25), (0, 0), 688.6),
    ],
)
def test_every_imec_file_gives_its_geometry_and_a_flat_white(shared, name, matrix, shape, origin, first_nm):
    sensor = read_sensor(shared / "sensors" / name, matrix=matrix)
    white = np.tile(np.random.default_rng(0).integers(780, 820, sensor.pattern, np.uint16), (300, 520))[
        :1088, :2048
    ].copy()
    cube = Calibration(sensor, Reference(white, "w"), Reference(np.full_like(white, 10), "d")).to_cube(white)
    assert (cube.spectra.shape, sensor.origin, round(sensor.wavelengths[0], 1)) == (shape, origin, first_nm)
    np.testing.assert_allclose(cube.spectra, 1, atol=1e-4)


def test_a_matrix_for_raw_counts_is_applied_before_dividing(shared):
    sensor = read_sensor(shared / "sensors" / "CMV2K-SSM5x5-600_875-5.5.9.2.xml")
    frame, white = (
        np.broadcast_to(np.random.default_rng(n).integers(n, n + 40, 25), (216, 409, 25)) for n in (300, 800)
    )
    raw = [
        np.pad(to_mosaic(cells.astype(np.uint16), (5, 5)), ((3, 5), (0, 3)))
        for cells in (frame, white, 0 * white)
    ]
    expected = (sensor.matrix @ frame[0, 0]) / (sensor.matrix @ white[0, 0])
    found = Calibration(sensor, Reference(raw[1], "w"), Reference(raw[2], "d")).to_cube(raw[0]).spectra[9, 9]
    np.testing.assert_allclose(found, expected / np.sqrt(np.mean(expected**2)), atol=1e-4)


def test_reflectance_is_chosen_but_a_filter_must_be_named(shared):
    assert read_sensor(shared / "sensors" / VERSION_3) == read_sensor(
        shared / "sensors" / VERSION_3, matrix="hsi_reflectance"
    )
    with pytest.raises(InputError, match="--matrix: hsi_600-875, hsi_675-975"):
        read_sensor(shared / "sensors" / "CMV2K-SSM5x5-600_1000-5.6.17.9.xml")


def test_a_zip_and_the_index_that_names_it_give_the_same_sensor(shared, tmp_path):
    with zipfile.ZipFile(tmp_path / "calib.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(shared / "sensors" / VERSION_3, "folder/sensor.XML")
    (tmp_path / "sens_calib.dat").write_text(
        "<calibrations><calibration><file_link>calib.zip</file_link></calibration></calibrations>"
    )
    paths = shared / "sensors" / VERSION_3, tmp_path / "calib.zip", tmp_path / "sens_calib.dat"
    assert len({read_sensor(path).id for path in paths}) == 1


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        lambda text: "Sensor 13.7, made 2024\n\n" + text.replace(",", "\t"),
        lambda text: text.split("\n", 1)[1],
        lambda text: text.replace("cell_", ""),
    ],
)
def test_a_resaved_table_gives_the_same_sensor(tmp_path, resave):
    write_sensor_table(tmp_path / "s.csv", simulated_sensor())
    (tmp_path / "s.csv").write_text(resave((tmp_path / "s.csv").read_text()))
    assert read_sensor(tmp_path / "s.csv").id == simulated_sensor().id


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("s.csv", "700,1,0,0,0\n710,0,1,x,0", "line 2 holds 'x'"),
        ("s.csv", "700,1,0,0,0\n710,0,1,0", "line 2 has 4 values"),
        ("s.csv", "700,1,0,0,0,0", "5 coefficients"),
        ("s.csv", "0.7,1,0,0,0", "wavelengths_nm.0 is 0.7"),
        ("s.xml", "<sensor_calibration><sensor", "cut off"),
        ("s.xml", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "EntitiesForbidden"),
        ("s.dat", "<calibrations><a>gone.zip</a></calibrations>", "index of gone.zip"),
    ],
)
def test_bad_sensor_files_name_the_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        read_sensor(tmp_path / name)
