import io
import struct
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cortimap.camera.formats.arrays import Upload
from cortimap.core.errors import InputError
from cortimap.spectra.formats.files import read_spectra
from cortimap.spectra.formats.tables import table_bytes
from support import refusal, run, simulated_spectra, succeed

AXIS = np.arange(10) * 2.5 + 400
VALUES = np.array([np.linspace(0.5, 5, 10), np.linspace(9, 0, 10) ** 2])


def text(rows, separator=","):
    return "\n".join(separator.join(map(str, row)) for row in rows)


IN_COLUMNS = [[x, *y] for x, y in zip(AXIS, VALUES.T, strict=True)]
IN_ROWS = [["Name", "Label", *AXIS], ["a", "x", *VALUES[0]], ["b", "y", *VALUES[1]]]
LAYOUTS = {
    "columns": text(IN_COLUMNS),
    "falling": text(IN_COLUMNS[::-1], "\t"),
    "spaces": text(IN_COLUMNS, "   "),
    "header and footer": text([["Run 7"], ["Raman shift", "a", "b"], *IN_COLUMNS, ["end of data"]]),
    "numbered rows": text([["", "wavenumber", "a", "b"], *([n, *row] for n, row in enumerate(IN_COLUMNS))]),
    "axis last": text([["a", "b", "Wavenumber"], *(row[1:] + row[:1] for row in IN_COLUMNS)]),
    "rows": text(IN_ROWS),
    "rows of numbers": text([AXIS, *VALUES]),
    "transposed": text(zip(*IN_ROWS, strict=True)),
    "German Excel": "\ufeffTitel;;\r\n;;\r\n" + text(IN_ROWS, ";").replace(".", ",").replace("\n", "\r\n"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_spectra(layout):
    spectra = read_spectra(Upload(LAYOUTS[layout].encode()))
    np.testing.assert_allclose([spectrum.values for spectrum in spectra], VALUES)
    np.testing.assert_array_equal(spectra[1].wavenumbers, AXIS)
    assert spectra[1].label == ("y" if "Label" in LAYOUTS[layout] else "")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (text([["Wavelength (nm)", "a", "b"], *IN_COLUMNS]), "expected wavenumbers"),
        (text([*IN_COLUMNS[:5], [413, "high", 2], *IN_COLUMNS[5:]]), "line 6 holds 'high'"),
        (text([*IN_COLUMNS, *IN_COLUMNS]), "neither rise nor fall"),
        (text(np.add.outer(AXIS, AXIS)), "could be the wavenumbers"),
        (text(IN_ROWS).replace("x", "\udce4"), "not UTF-8"),
        ("", "holds no spectra"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        read_spectra(Upload(content.encode(errors="surrogateescape")))


def test_transmittance_becomes_absorbance():
    rows = [[x, 10.0] for x in AXIS]
    for content, told in (
        (text([["cm-1", "%T"], *rows]), False),
        (text([x, 0.1] for x in AXIS), True),
        (text([["cm-1", "%T"], *rows]), True),
    ):
        np.testing.assert_allclose(read_spectra(Upload(content.encode()), transmittance=told)[0].values, 1)


@given(st.text(st.sampled_from("=+-@#;,'\"aü1"), min_size=1, max_size=6))
def test_names_stay_text_and_come_back(name):
    spectrum = replace(simulated_spectra(1, 1)[0], name=name, label=name, sample=name)
    content = table_bytes(spectrum.wavenumbers, spectrum.values[None], [spectrum])
    assert content.splitlines()[1].lstrip(b'"')[:1] not in (b"=", b"+", b"-", b"@")
    (back,) = read_spectra(Upload(content))
    assert (back.name, back.label) == (name, name)


def test_an_npz_is_never_unpickled():
    np.savez(buffer := io.BytesIO(), X=VALUES, wavenumber=AXIS, label=np.array([print, print]))
    with pytest.raises(InputError, match="holds object values"):
        read_spectra(Upload(buffer.getvalue()))


def test_files_that_would_hang_or_swell_a_reader_are_refused():
    endless = b"WDF1" + struct.pack("<IQ", 1, 0) + bytes(600)
    swelling = b"##TITLE=x\n##JCAMP-DX=5\n##XYDATA=(X++(Y..Y))\n1A1S99999999999\n##END=\n"
    for content, cause in ((endless, "damaged at byte 0"), (swelling, "may unpack")):
        with pytest.raises(InputError, match=cause):
            read_spectra(Upload(content))


def test_every_instrument_file_opens_or_says_why(shared):
    folder = shared / "spectra" / "instruments"
    with pytest.raises(InputError, match="mass units"):
        read_spectra(folder / "m_xyxy.spc")
    files = {path.name: read_spectra(path) for path in folder.iterdir() if path.name != "m_xyxy.spc"}
    several = {name: len(spectra) for name, spectra in files.items() if len(spectra) > 1}
    assert several == {"Donor1.spc": 100, "depth.wdf": 40, "example_compound_file.jdx": 2, "ts.txt": 100}

    def highest(name, low, high):
        spectrum = files[name][0]
        inside = (spectrum.wavenumbers > low) & (spectrum.wavenumbers < high)
        return spectrum.wavenumbers[inside][spectrum.values[inside].argmax()]

    # Silicon, benzene, ethanol (from transmittance) and paracetamol, at their known bands.
    assert highest("532nm-191216-Si_200mu.txt", 100, 1700) == pytest.approx(520, abs=3)
    assert highest("BENZENE.SPC", 1400, 1600) == pytest.approx(1480, abs=5)
    assert highest("ethanol2.jdx", 800, 1200) == pytest.approx(1047, abs=5)
    assert highest("paracetamol.txt", 820, 900) == pytest.approx(858, abs=4)
    assert files["ethanol2.jdx"][0].values[0] == pytest.approx(-np.log10(0.4158247))
    np.testing.assert_allclose(
        files["peach_juice.0"][0].values, files["peach_juice.dpt"][0].values, atol=1e-5
    )


@given(st.data())
def test_a_damaged_instrument_file_opens_or_is_refused(shared, data):
    names = ["sp.wdf", "BENZENE.SPC", "test_opus.0", "ethanol2.jdx", "532nm-191216-Si_200mu.txt"]
    content = bytearray((shared / "spectra" / "instruments" / data.draw(st.sampled_from(names))).read_bytes())
    for place, value in data.draw(st.lists(st.tuples(st.integers(0, 700), st.integers(0, 255)), max_size=4)):
        content[place] = value
    try:
        spectra = read_spectra(Upload(bytes(content[: data.draw(st.none() | st.integers(0, len(content)))])))
    except InputError:
        return
    assert all(np.all(np.diff(spectrum.wavenumbers) > 0) for spectrum in spectra)


def test_convert_keeps_values_and_labels_and_survives_a_bad_file(shared, tmp_path):
    source, out = shared / "spectra" / "sets" / "ftir-collagen.csv", tmp_path / "out.csv"
    status, _, errors = run("spectra", "convert", source, tmp_path / "missing.spc", "--out", out)
    assert (status, "missing.spc: no such file" in errors) == (2, True)
    spectra = read_spectra(out)
    expected = np.loadtxt(source, delimiter=",", skiprows=3, usecols=range(1, 235))
    np.testing.assert_allclose([spectrum.values[::-1] for spectrum in spectra], expected)
    assert (spectra[0].label, spectra[-1].label) == ("collagen", "DNA")
    assert "spectra: 731" in succeed("info", out)
    assert "one of the inputs" in refusal("spectra", "convert", out, "--out", out)


def test_an_export_with_comments_in_another_code_page_is_read_as_csv_too(tmp_path):
    export = "; Temperatur 20 °C\n" + text(zip(AXIS, VALUES[0], strict=True))
    (tmp_path / "scan.csv").write_text(export, "cp1252")
    succeed("spectra", "convert", tmp_path / "scan.csv", "--out", tmp_path / "table.csv")
    assert np.allclose(read_spectra(tmp_path / "table.csv")[0].values, VALUES[0])
