"""Text exports as instruments and programs write them."""

import numpy as np
import pytest

from cortimap.camera.formats.arrays import Upload
from cortimap.core.errors import InputError
from cortimap.spectra.formats.files import read_spectra

X = np.arange(950, 1070, 10)
Y = np.array([20, 22, 25, 31, 48, 90, 52, 33, 26, 23, 21, 19])


def down(pattern):
    return "".join(
        pattern.format(n=n, x=x, y=y, z=y + 1, nm=850 + n, k=y * 100) + "\n"
        for n, (x, y) in enumerate(zip(X, Y, strict=True))
    )


def along(values, pattern="{}"):
    return ",".join(map(pattern.format, values))


def read(text):
    return read_spectra(Upload(text.encode()))


STAGES = "laser_wavelength;785\nPixel;Wavelength;Wavenumber;Raman Shift;Dark;Raw data #1;Dark Subtracted #1;%TR #1;\n"
SOUND = {
    "B&W Tek": (
        STAGES
        + "0; ; ; ;1,00;6,00;5,00;0;\n"
        + down("1{n:02};{nm},10;1{x},5;{x},00;1,00;{z},00;{y},00;0;")
        + "112; ; ; ;1;2;1;0\n",
        [Y],
    ),
    "processed last": (
        "Pixels,Wavelength,Raman_Shift,Raw_Data,Background_Data,Processed_Data\n"
        + down("{n},{nm},{x},{z},1,{y}"),
        [Y],
    ),
    "settings": (
        "ExcitationWavelength = 785\nXAxisUnit = rel. 1/cm\nPositionUnit = µm\n[Data]\n" + down("{x}\t{y}"),
        [Y],
    ),
    "laser above": ("Laser wavelength (nm)\t785\n" + down("{x}\t{y}"), [Y]),
    "%T above": ("##XUNITS=1/CM\n##YUNITS=%T\n" + down("{x}\t{y}"), [-np.log10(Y / 100)]),
    "%T as JASCO": (
        "XUNITS\t1/CM\nYUNITS\t%T\nNPOINTS\t12\nXYDATA\n" + down("{x}\t{y}"),
        [-np.log10(Y / 100)],
    ),
    "a mode is no unit": ("Measurement mode: Transmission\n" + down("{x}\t{y}"), [Y]),
    "pairs": ("Wavenumber,Abs,Wavenumber,Abs\n" + down("{x},{y},{x},{z}"), [Y, Y + 1]),
    "bare pairs": (down("{x},{y},{x},{z}"), [Y, Y + 1]),
    "notes": ("wavenumber,first,note\n" + down("{x},{y},checked"), [Y]),
    "a column of means": ("wavenumber,a,b,Mean\n" + down("{x},{y},{z},{y}.5"), [Y, Y + 1]),
    "R": (f"name,label,{along(X, 'X{}')}\na,b,{along(Y)}", [Y]),
    "thousands": ("name," + along(X, '"{:,.1f}"') + "\na," + along(Y * 100, '"{:,}"'), [Y * 100]),
    "thousands in columns": (down("{x:,.1f}\t{k:,}"), [Y * 100]),
    "thousands in German": (down("{x:,.1f};{k:,}").translate(str.maketrans(",.", ".,")), [Y * 100]),
    "three German decimals": (down("{x},000;{y},250"), [Y + 0.25]),
    "total": (f"name,label,{along(X)}\na,b,{along(Y)}\nTotal,,{along(Y)}", [Y]),
}


@pytest.mark.parametrize("layout", SOUND)
def test_an_export_gives_its_spectra_and_nothing_else(layout):
    text, expected = SOUND[layout]
    spectra = read(text)
    np.testing.assert_allclose([spectrum.values for spectrum in spectra], expected)
    np.testing.assert_array_equal(spectra[-1].wavenumbers, X)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("XDataKind = nm\n\n[SpectrumData]\n" + down("{nm}\t{y}"), "axis is in nm"),
        ("#Wavelength (nm)\tIntensity\n" + down("{nm}\t{y}"), "Wavelength"),
        ("Pixel,Wavelength,Counts\n" + down("{n},{nm},{y}"), "Wavelength"),
        ("Pixel,Counts\n" + down("{n},{y}"), "Pixel"),
        ("94O,18\n" + down("{x},{y}"), "line 1 starts with '94O'"),
        ("cm-1,a\n#REF!,18\n" + down("{x},{y}"), "line 2 starts with '#REF!'"),
        ("cm-1,a,note\n940 (est.),18,ok\n" + down("{x},{y},ok"), "line 2 starts with '940 "),
        ("cm-1,a,b\n,18,19\n" + down("{x},{y},{z}"), "line 2 starts with ''"),
        (down("{x},{y}") + "107O,18", "line 13 starts with '107O'"),
        (f"name,94O,{along(X)}\na,18,{along(Y)}", "'94O' among its wavenumbers"),
        (down("{x:,}\t{y}"), "'1,000' may hold"),
    ],
)
def test_an_axis_in_doubt_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_units_do_not_replace_names():
    spectra = read("X-Axis\tspot A\tspot B\nrel. 1/cm\tCCD cts\tCCD cts\n" + down("{x}\t{y}\t{z}"))
    assert [spectrum.name for spectrum in spectra] == ["spot A", "spot B"]


@pytest.mark.parametrize(
    "text",
    [
        "#X\t\t#Y\t\t#Wave\t\t#Intensity\n" + down("0\t2.5\t{x}\t{y}") + down("1\t2.5\t{x}\t{z}"),
        f",,{along(X)}\n0,2.5,{along(Y)}\n1,2.5,{along(Y + 1)}",
        f"{along(X)},map_y,map_x\n{'c,' * 13}c\n{',' * 12}meta,meta\n{along(Y)},2.5,0\n{along(Y + 1)},2.5,1",
    ],
    ids=["Renishaw", "LabSpec", "Quasar"],
)
def test_a_map_keeps_its_coordinates_and_is_one_sample(text):
    first, second = read(text)
    assert (first.position, second.position) == ((0, 2.5), (1, 2.5))
    assert first.sample == second.sample != ""
    np.testing.assert_array_equal([first.values, second.values], [Y, Y + 1])


def test_labels_may_follow_the_numbers():
    (spectrum,) = read(f"{along(X)},label,subject,Site\n{along(Y)},benign,P0,north")
    assert (spectrum.label, spectrum.subject, spectrum.site) == ("benign", "P0", "north")
