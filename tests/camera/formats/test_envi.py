import numpy as np
import pytest
import spectral

from cortimap.camera.cube import Cube
from cortimap.camera.formats.cubes import write_cube
from cortimap.camera.formats.images import read_image
from cortimap.core.errors import InputError

VALUES = np.arange(1, 25, dtype="<u2").reshape(2, 3, 4)
NM = [700, 750, 800, 850]
SIZES = "ENVI\nsamples = 3\nlines = 2\nbands = 4\ndata type = 12\ninterleave = bip\n"
LISTED = SIZES + "wavelength = {700, 750, 800, 850}\n"
ESRI = "BYTEORDER M\nLAYOUT BIL\nNROWS 2\nNCOLS 3\nNBANDS 4\nNBITS 16\n"
ESRI += "WAVELENGTHS\n700\n750\n800\n850\nWAVELENGTHS_END\n"


def read(folder, header, data=None, name="c.raw"):
    (folder / "c.hdr").write_bytes(header if isinstance(header, bytes) else header.encode())
    (folder / name).write_bytes(VALUES.tobytes() if data is None else data)
    return read_image(folder / "c.hdr")


@pytest.mark.parametrize(
    "header",
    [
        LISTED.encode("utf-8-sig"),
        LISTED.encode("utf-16"),
        LISTED.replace("\n", "\r"),
        (SIZES + "wavelength units = µm\nwavelength = {.7,.75,.8,.85}").encode("cp1252"),
        LISTED + "description = {made from\nbands = 9\nand more}\n; lines = 7\n",
        SIZES + "wavelength units = Wavenumber\nwavelength = {14285.714, 13333.333, 12500, 11764.706}",
        SIZES + "Wavelength  Units = Angstroms\nwavelength =\n{7000\n,7500\n,8000\n,8500,}",
        SIZES + "wavelength units = Micrometers\nwavelength = {700, 750, 800, 850}",
        SIZES + "wavelength = {1, 2, 3, 4}\nband names = {700 Nanometers, 750 nm, Band 3 (800.0 nm), 850nm}",
    ],
)
def test_headers_as_other_programs_write_them(tmp_path, header):
    cube = read(tmp_path, header, name="c.unusual")
    assert np.array_equal(cube.values, VALUES)
    assert cube.wavelengths == pytest.approx(NM)


def test_a_header_in_esris_style(tmp_path):
    cube = read(tmp_path, ESRI, VALUES.swapaxes(1, 2).astype(">u2").tobytes(), "c.bil")
    assert (cube.values.tolist(), cube.wavelengths.tolist()) == (VALUES.tolist(), NM)


def test_gains_offsets_bad_bands_and_no_data(tmp_path):
    cube = read(
        tmp_path,
        LISTED + "data gain values = {1, 2, 3, 4}\ndata offset values = {0, 0, 10, 0}\n"
        "bbl = {1, 0, 1.0, 1}\ndata ignore value = 5\nreflectance scale factor = 10",
    )
    expected = np.where(VALUES == 5, np.nan, VALUES * [1, 2, 3, 4] + [0, 0, 10, 0]) / 10
    np.testing.assert_allclose(cube.values, expected[..., [0, 2, 3]], rtol=1e-6)
    assert cube.wavelengths.tolist() == [700, 800, 850]


def test_bytes_around_lines_and_pixels_are_skipped(tmp_path):
    lines = (b"abc" + b"".join(b"d" + pixel.tobytes() for pixel in line) + b"ef" for line in VALUES)
    header = LISTED + "header offset = 2\nmajor frame offsets = {3, 2}\nminor frame offsets = {1, 0}"
    assert np.array_equal(read(tmp_path, header, b"gh" + b"".join(lines)).values, VALUES)


@pytest.mark.parametrize(
    ("header", "data", "cause"),
    [
        (LISTED, VALUES.astype("<f4").tobytes(), "has 96 bytes, and the header accounts for 48"),
        (LISTED, b"lead" + VALUES.tobytes(), "accounts for 48"),
        (LISTED + "file compression = 1", None, "compressed"),
        (LISTED + "data gain values = {1, 2}", None, "2 values; expected 4"),
        (LISTED + "bbl = {0, 0, 0, 0}", None, "no usable band"),
        (LISTED + "header offset = -4", None, "whole numbers"),
        (LISTED[:-8], None, "wavelength is"),
        (LISTED.replace("= 12", "= 6"), None, "real numbers"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, header, data, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, header, data)


def test_another_library_reads_ours(tmp_path):
    cube = Cube.from_spectra(VALUES, np.array(NM, float))
    write_cube(tmp_path / "c.hdr", cube)
    theirs = spectral.envi.open(str(tmp_path / "c.hdr"))
    with theirs.fid:
        assert np.array_equal(theirs.open_memmap(), cube.spectra)
        assert theirs.bands.centers == NM
