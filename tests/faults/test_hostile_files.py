"""Small files that would unpack to vast ones, and damaged ones for the parsers that we wrote."""

import struct
import subprocess
import zipfile
import zlib
from pathlib import Path

import h5py
import numpy as np
import onnx
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from cortimap.api.replay import recompute
from cortimap.camera.formats.images import read_images
from cortimap.camera.formats.sensors import read_sensor
from cortimap.camera.recording.reader import Recording
from cortimap.core.errors import InputError
from cortimap.models.maps.mapping import CalibratedModel, map_image
from cortimap.models.model import Model
from cortimap.models.onnx_file import INPUT, OUTPUT, image_graph, serialise
from cortimap.spectra.formats.files import read_spectra
from cortimap.spectra.grader import Grader
from support import CORTIMAP

STORED = Path(__file__).parents[1] / "formats" / "v1"
MEMORY_CAP = 1500 * 2**20


def png_chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def write_bombs(folder, card):
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", 12_000, 12_000, 16, 0, 0, 0, 0))
    (folder / "frame.png").write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + png_chunk(b"IDAT", zlib.compress(bytes(2**24)))
    )
    tile = zlib.compress(bytes(2 * 1024**2))
    tifffile.imwrite(
        folder / "frame.tif",
        iter([tile] * 1600),
        shape=(40_960, 40_960),
        dtype="u2",
        tile=(1024, 1024),
        compression="zlib",
    )
    with (folder / "cube.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": (9000, 9000, 200)}
        )
    with h5py.File(folder / "cube.mat", "w", userblock_size=512) as hdf:
        hdf.create_dataset("cube", (200, 9000, 9000), "f8", compression="gzip")
    with (folder / "cube.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3")
    (folder / "envi.hdr").write_text(
        "ENVI\nlines = 9000\nsamples = 9000\nbands = 200\ndata type = 4\ninterleave = bil\n"
    )
    (folder / "envi.raw").touch()
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    (folder / "sensor.xml").write_text(
        f'<!DOCTYPE s [<!ENTITY e0 "x">{entities}]><sensor_calibration>&e10;</sensor_calibration>'
    )
    for name, member in (("sensor.zip", "sensor.xml"), ("spectra.npz", "X.npy")):
        with (
            zipfile.ZipFile(folder / name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
            archive.open(member, "w") as inside,
        ):
            for _ in range(33):
                inside.write(bytes(2**24))
    nodes = [
        onnx.helper.make_node("ConstantOfShape", ["size"], ["vast"]),
        onnx.helper.make_node("ReduceSum", ["vast"], ["total"], keepdims=0),
        onnx.helper.make_node("Add", [INPUT, "total"], [OUTPUT]),
    ]
    (folder / "model.onnx").write_bytes(
        serialise(image_graph(nodes, {"size": np.array([2**17, 2**17])}, bands=25, classes=25), card)
    )
    return [path for path in folder.iterdir() if path.suffix != ".raw"]


def test_under_a_memory_cap_each_is_refused_by_its_size(svm, tmp_path):
    bombs = write_bombs(tmp_path, svm.card)
    result = subprocess.run(
        ["prlimit", f"--data={MEMORY_CAP}", CORTIMAP, "info", *bombs],
        capture_output=True,
        text=True,
        timeout=60,
    )
    errors = result.stderr.splitlines()
    assert (result.returncode, result.stdout, len(errors)) == (2, "", len(bombs)), result.stderr
    assert [
        line for line in errors if not any(word in line for word in ("limit", "expected between", "Entities"))
    ] == []


def use_model(path):
    model = Model.load(path)
    map_image(CalibratedModel(model), next(read_images(STORED / "cube.npy")).normalised())


def use_recording(path):
    with Recording(path) as recording:
        list(recording.events())
        list(recompute(recording))


READERS = {
    "sensor.csv": read_sensor,
    "white.tif": lambda path: list(read_images(path)),
    "cube.npy": lambda path: list(read_images(path)),
    "forest.onnx": use_model,
    "taught.onnx": use_model,
    "grades.onnx": Grader.load,
    "spectra.csv": read_spectra,
    "recording.mcap": use_recording,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", READERS)
@given(data=st.data())
def test_a_damaged_file_opens_or_is_refused(name, tmp_path_factory, data):
    content, random = (
        bytearray((STORED / name).read_bytes()),
        np.random.default_rng(data.draw(st.integers(0, 2**32))),
    )
    for place in (len(content) ** random.random(3)).astype(int):  # Mostly near the start, where headers are.
        content[place % len(content)] = random.integers(256)
    (path := tmp_path_factory.getbasetemp() / f"damaged-{name}").write_bytes(content)
    try:
        READERS[name](path)
    except InputError as error:
        assert "\n" not in str(error)  # noqa: PT017  Opening is right too; any other error is not.
