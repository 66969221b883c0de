"""JCAMP-DX, SPC and WDF, written here from their specifications."""

import itertools
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cortimap.camera.formats.arrays import Upload
from cortimap.core.errors import InputError
from cortimap.spectra.formats.files import read_spectra

X = np.arange(1000, 1120, 10)
Y = np.array([20, 22, 25, 31, 48, 90, 52, 33, 26, 23, 21, 19])


def values_of(content):
    spectra = read_spectra(Upload(content))
    np.testing.assert_allclose(spectra[0].wavenumbers, X)
    return np.squeeze([spectrum.values for spectrum in spectra])


def jcamp(data, end="##END=\n"):
    labels = "##TITLE=t\n##JCAMP-DX=4.24\n##XUNITS=1/CM\n##FIRSTX=1000\n##LASTX=1110\n##NPOINTS=12\n"
    return f"{labels}##XYDATA=(X++(Y..Y))\n{data}\n{end}".encode()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (jcamp("1000 20 22 25 31 48 90 $$ half\r\n1060+52+33+26 2.3E+01,2.1E1 19", "##END=\r\n\x1a"), Y),
        (jcamp("1000 20 22 ? 31 48 90 52 33 26 23 21 19"), np.where(Y == 25, np.nan, Y)),
        (jcamp("1000B0TB5C1D8I0\n1060E2C3B6B3B1A9"), np.where(Y == 22, 20, Y)),
        (jcamp("1000B0JS1\n1110C1"), np.arange(20, 32)),
        (jcamp("1000B0KLOJ7M2\n1050I0Tl8j9plk\n1110B1"), np.insert(Y, 5, 90)[:-1]),
        (jcamp("1000B0KLOJ7M2\n1050I0l8j9plkk\n1110@"), Y),
        (
            b"##TITLE=t\n##JCAMP-DX=5.01\n##NTUPLES=RAMAN SPECTRUM\n##SYMBOL=X,Y,N\n##VAR_DIM=12,12,2\n"
            b"##UNITS=1/CM,COUNTS,\n##FIRST=1000,,\n##LAST=1110,,\n##FACTOR=1,0.5,1\n"
            + b"##PAGE=N\n##DATA TABLE=(X++(Y..Y)), XYDATA\n1000B0KLOJ7M2l8j9plkk\n" * 2
            + b"##END NTUPLES=\n##END=",
            [Y / 2, Y / 2],
        ),
    ],
)
def test_jcamp_in_every_notation(content, expected):
    np.testing.assert_array_equal(values_of(content), expected)


@given(st.lists(st.sampled_from([-57, -1, 0, 0, 5, 500]), min_size=12, max_size=12), st.integers(1, 11))
def test_differences_and_repeats_come_back(values, width):
    def lettered(number, letters):
        return letters[9 + int(str(abs(number))[0]) * np.sign(number)] + str(abs(number))[1:]

    lines = []
    for start in [*range(0, 11, width), 11]:
        part = values[start : start + width + 1]
        line = f"{X[start]}{lettered(part[0], 'ihgfedcba@ABCDEFGHI')}"
        for step, run in itertools.groupby(np.diff(part)):
            count = len(list(run))
            line += lettered(step, "rqponmlkj%JKLMNOPQR") + lettered(count, " " * 10 + "STUVWXYZs") * (
                count > 1
            )
        lines.append(line)
    np.testing.assert_array_equal(values_of(jcamp("\n".join(lines))), values)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (jcamp("1000B0KLOJ7M2\n1050H0l8j9plkk\n1110A9"), "check value in data line 2"),
        (jcamp("1000B0KLOJ7M2\n1050I0l8j9plk"), "states 12 points, and holds 11"),
        (jcamp("1000B0KLOJ7M2l8j9plkk", ""), "no ##END"),
    ],
)
def test_damaged_jcamp_is_refused(content, cause):
    with pytest.raises(InputError, match=cause):
        values_of(content)


def spc(order, flags, exponent, count, body):
    version = b"K" if order == "<" else b"L"
    header = struct.pack(f"{order}BcxbIddIB", flags, version, exponent, 12, 1000, 1110, count, 13)
    return header.ljust(248, b"\0") + struct.pack(f"{order}I", 512 + len(body)).ljust(264, b"\0") + body


def subfile(exponent, values, kind):
    return struct.pack("xb30x", exponent) + values.astype(kind).tobytes()


OLD = struct.pack("<xchfffB", b"M", 24, 12, 1000, 1110, 13).ljust(256, b"\0")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (spc("<", 0, -128, 1, subfile(0, Y, "<f4")) + bytes(64) + b"a=b=c\r\n\xb0", Y),
        (spc(">", 0, 31, 1, subfile(0, -2 * Y, ">i4")), -Y),
        (spc("<", 5, 0, 2, subfile(16, Y, "<i2") + subfile(17, Y, "<i2")), [Y, 2 * Y]),
        (spc("<", 128, -128, 1, X[::-1].astype("<f4").tobytes() + subfile(0, Y, "<f4")), Y[::-1]),
        (OLD + b"".join(struct.pack("<hH", *divmod(-256 * y, 2**16)) for y in Y), -Y),
    ],
    ids=["odd log", "big-endian", "several, 16 bits", "listed axis", "old"],
)
def test_spc_in_every_variant(content, expected):
    np.testing.assert_array_equal(values_of(content), expected)


def test_a_wdf_map_keeps_its_places_and_may_end_short():
    def block(name, body):
        return name + struct.pack("<IQ", 0, 16 + len(body)) + body

    header = block(b"WDF1", struct.pack("<44xIQQIII", 12, 2, 2, 1, 1, 12).ljust(496, b"\0"))
    origins = b"".join(struct.pack("<II16x2d", kind, 5, *at) for kind, at in ((3, (7, 7)), (4, (1, 2))))
    content = (
        header
        + block(b"DATA", np.array([Y, Y + 1], "<f4").tobytes())
        + block(b"XLST", struct.pack("<II12f", 1, 1, *X))
        + block(b"ORGN", struct.pack("<I", 2) + origins)
    )
    short = content + block(b"WXDA", bytes(24))[:-2]
    np.testing.assert_array_equal(values_of(short), [Y, Y + 1])
    assert [spectrum.position for spectrum in read_spectra(Upload(short))] == [(7, 1), (7, 2)]
    with pytest.raises(InputError, match="cut off"):
        values_of(content[:-2])
