import cv2
import numpy as np
import pytest
import spectral
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from cortimap.camera.calibration.references import read_reference
from cortimap.camera.cube import Cube
from cortimap.camera.formats.arrays import Upload, npy_bytes, tiff_bytes
from cortimap.camera.formats.cubes import write_cube
from cortimap.camera.formats.images import read_frames, read_image
from cortimap.core.errors import InputError

FRAME = np.random.default_rng(0).integers(0, 1024, (20, 30), np.uint16)
VALUES = np.random.default_rng(1).uniform(0.1, 1, (6, 7, 5)).astype(np.float32)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("f.tif", lambda path: tifffile.imwrite(path, FRAME, compression="lzw", predictor=True)),
        ("f.TIFF", lambda path: tifffile.imwrite(path, FRAME, byteorder=">")),
        ("f.tif", lambda path: tifffile.imwrite(path, np.dstack([FRAME] * 3))),
        ("f.png", lambda path: cv2.imwrite(str(path), FRAME)),
        ("f.png", lambda path: cv2.imwrite(str(path), np.dstack([FRAME] * 3))),
        ("f.npy", lambda path: np.save(path, np.asfortranarray(FRAME, np.int32))),
        ("f.raw", FRAME.tofile),
    ],
)
def test_frame_formats(tmp_path, name, write):
    write(tmp_path / name)
    for file in (tmp_path / name, Upload((tmp_path / name).read_bytes())):
        frame = read_image(file, raw_shape=FRAME.shape)
        assert frame.dtype == np.uint16
        assert np.array_equal(frame, FRAME)


def test_pages_are_frames_and_a_reference_averages_them(tmp_path):
    tifffile.imwrite(tmp_path / "f.tif", np.stack([FRAME, FRAME + 2, FRAME + 4]), photometric="minisblack")
    assert [frame[0, 0] - FRAME[0, 0] for frame in read_frames(tmp_path / "f.tif")] == [0, 2, 4]
    assert np.array_equal(read_reference(tmp_path / "f.tif").pixels, FRAME + 2)


def test_a_cut_in_a_stack_is_not_a_shorter_stack(tmp_path):
    with tifffile.TiffWriter(tmp_path / "f.tif") as writer:
        for _ in range(3):
            writer.write(FRAME, contiguous=False)
    content = (tmp_path / "f.tif").read_bytes()
    for cut in range(100, len(content), 97):
        with pytest.raises(InputError, match="cut off"):
            list(read_frames(Upload(content[:cut])))


@given(
    st.sampled_from([tiff_bytes(FRAME), npy_bytes(FRAME), cv2.imencode(".png", FRAME)[1].tobytes()]),
    st.floats(0, 0.95),
)
def test_a_cut_frame_is_refused(content, share):
    with pytest.raises(InputError):
        read_image(Upload(content[: int(share * len(content))]))


@pytest.mark.parametrize(
    ("name", "mat73"),
    [("c.npy", False), ("c.mat", False), ("c.mat", True), ("c.hdr", False), ("c.tif", False)],
)
def test_cubes_keep_values_gaps_and_wavelengths(tmp_path, name, mat73):
    cube = Cube.from_spectra(np.where(np.arange(7)[:, None] == 2, 0, VALUES), np.linspace(700, 900, 5))
    write_cube(tmp_path / name, cube, mat73=mat73)
    stored = read_image(tmp_path / name)
    np.testing.assert_array_equal(stored.values, cube.spectra)
    np.testing.assert_array_equal(stored.wavelengths, cube.wavelengths)
    assert np.isnan(stored.values[:, 2]).all()


@pytest.mark.parametrize("interleave", ["bsq", "BIL", "Bip"])
@pytest.mark.parametrize("byte_order", [0, 1])
def test_envi_as_another_library_writes_it(tmp_path, interleave, byte_order):
    header = tmp_path / "c.hdr"
    metadata = {"wavelength": [0.7, 0.75, 0.8, 0.85, 0.9]}
    spectral.envi.save_image(
        str(header), VALUES, interleave=interleave.lower(), byteorder=byte_order, ext="", metadata=metadata
    )
    header.write_text(
        header.read_text().replace(f"interleave = {interleave.lower()}", f"Interleave = {interleave}")
    )
    stored = read_image(tmp_path / "c")
    assert np.array_equal(stored.values, VALUES)
    assert stored.wavelengths.tolist() == pytest.approx([700, 750, 800, 850, 900])
    del stored
    (tmp_path / "c").write_bytes(bytes(10))
    with pytest.raises(InputError, match="cut off"):
        read_image(header)


def test_a_pickle_is_refused(tmp_path):
    np.save(tmp_path / "f.npy", np.array([{}], object))
    with pytest.raises(InputError, match="holds object values"):
        read_image(tmp_path / "f.npy")


def test_real_cubes(shared):
    folder = shared / "cubes"
    for name, shape in [
        ("corn-kernel-hyperspectral.raw", (31, 580, 43)),
        ("darkReference", (1, 826, 476)),
    ]:
        assert np.array_equal(
            read_image(folder / name).values, np.fromfile(folder / name, "<u2").reshape(shape).swapaxes(1, 2)
        )
    assert read_image(folder / "darkReference.hdr").wavelengths[0] == 400.482
    assert np.array_equal(
        read_image(folder / "frame_02245_nir.tif").values, tifffile.imread(folder / "frame_02245_nir.tif")
    )
    assert np.array_equal(
        read_image(folder / "Indian_pines_corrected.npy").values,
        np.load(folder / "Indian_pines_corrected.npy"),
    )


def test_real_mosaics(shared):
    paths = list((shared / "mosaics").iterdir())
    assert len(paths) == 4
    for path in paths:
        assert np.array_equal(read_image(path), cv2.imread(str(path), cv2.IMREAD_GRAYSCALE))
