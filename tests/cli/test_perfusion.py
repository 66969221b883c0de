import csv

import numpy as np
import pytest
import tifffile
from photons import random_cortex

import cortimap
from cortimap.camera.simulation.operation import Operation, Stage
from cortimap.camera.simulation.scene import simulated_sensor
from cortimap.camera.wavelengths import SLIM_BRAIN_NM
from support import SMALL_FRAME, refusal, run, succeed


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    folder, scene = (
        tmp_path_factory.mktemp("frames"),
        Operation(simulated_sensor(), 77, frame_shape=SMALL_FRAME),
    )
    tifffile.imwrite(folder / "before.tif", before := scene.render(0))
    scene.enter(Stage(saturation=-20))
    tifffile.imwrite(folder / "after.tif", after := scene.render(0, (6, -9)))
    tifffile.imwrite(folder / "stack.tif", np.array([before, after]))
    scene.theatre_lamps = 0.3
    tifffile.imwrite(folder / "lamps.tif", scene.render(0))
    return folder


def test_each_input_gets_its_change_on_its_own_grid(frames, camera_options, tmp_path):
    options = *camera_options, "--region", "50,85", "--out", tmp_path
    output = succeed("perfusion", frames / "before.tif", frames, *options)
    saturation = np.load(tmp_path / "after.saturation-change.npy")
    assert (saturation.dtype, saturation.shape) == (np.float32, (100, 170))
    assert np.nanpercentile(saturation, [5, 95]) == pytest.approx([-20, -20], abs=6)
    assert np.isnan(saturation[-6:]).all()  # Out of the baseline's picture.
    assert np.isnan(np.load(tmp_path / "lamps.blood-change.npy")).all()
    assert "lamps.tif: nothing is known: the light's colour has changed" in output
    with (tmp_path / "curves.csv").open() as file:
        curve = {row["name"]: row["saturation_change"] for row in csv.DictReader(file)}
    assert curve["lamps"] == ""
    assert [float(curve[f"stack-000{page}"]) for page in (1, 2)] == pytest.approx([0, -20], abs=5)
    assert "percentage points" in succeed("info", tmp_path / "after.saturation-change.npy")
    assert (tmp_path / "after.perfusion.png").exists()

    camera = cortimap.Camera(*camera_options[1::2])
    change = cortimap.PerfusionBaseline(frames / "before.tif", camera=camera).compare(frames / "after.tif")
    np.testing.assert_array_equal(change.saturation, saturation)


def test_bad_input_is_named(frames, camera_options, tmp_path):
    before, out = frames / "before.tif", ("--out", tmp_path / "out")
    spectrum = random_cortex(SLIM_BRAIN_NM, np.random.default_rng(0), 0)[0]
    cubes = {"small": (spectrum, SLIM_BRAIN_NM), "grey": (np.ones(25), SLIM_BRAIN_NM)}
    for name, (values, bands) in (cubes | {"green": (spectrum, np.linspace(470, 600, 25))}).items():
        cortimap.read_cube(np.tile(values, (20, 20, 1)), bands).save(tmp_path / f"{name}.hdr")
    small, grey, green = (tmp_path / f"{name}.hdr" for name in ("small", "grey", "green"))

    assert "before.tif: is a raw frame" in refusal("perfusion", before, before, *out)
    assert "green.hdr: 25 bands at 470–600 nm cannot" in refusal("perfusion", green, green, *out)
    assert "shows no tissue" in refusal("perfusion", grey, small, *out)
    assert "expected those of the baseline" in refusal("perfusion", small, green, *out)
    assert "--region" in refusal("perfusion", small, small, "--region", "5,20", *out)
    assert "--at" in refusal("perfusion", small, small, "--at", 3, *out)
    assert "no pattern to track" in succeed("perfusion", small, small, *out)
    status, _, errors = run("perfusion", before, small, frames / "after.tif", *camera_options, *out)
    assert (status, "small.hdr: is 20×20 pixels" in errors) == (2, True)
    assert (tmp_path / "out" / "after.saturation-change.npy").exists()
