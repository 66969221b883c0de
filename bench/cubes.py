"""What aligning the bands and the full resolution gain, and what they cost."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy.io import loadmat
from scipy.ndimage import binary_dilation, binary_opening

from cortimap.camera.calibration.calibration import Calibration
from cortimap.camera.calibration.references import Reference
from cortimap.camera.cube import Cube
from cortimap.camera.formats.images import read_image
from cortimap.camera.formats.sensors import read_sensor
from cortimap.camera.picture import sharp_picture
from cortimap.camera.sensor import Sensor
from cortimap.camera.simulation.cohort import write_cohort
from cortimap.camera.simulation.scene import Scene, simulated_sensor
from cortimap.core.choices import Kind
from cortimap.core.tissue import ARTERIAL, HEALTHY, TUMOUR, VENOUS
from cortimap.models.maps.mapping import DEFAULT, PLAIN, CalibratedModel, map_image
from cortimap.models.model import Model
from cortimap.training.datasets.cohort import Labelled
from cortimap.training.datasets.discovery import read_cohort
from cortimap.training.evaluation.clicks import Scenario, taught_models
from cortimap.training.recipe import Recipe
from cortimap.training.train import train

from .common import CAPTURES, DATA, FRAMES, print_race, print_table, race, run_parts
from .kernels import CALIBRATION, on_frames
from .peers import IntensityDifference

SENSOR = read_sensor(CAPTURES / "sensor.csv")
TUNED_ON = np.s_[300:800, 500:1300]  # The part of the photograph that the constants were chosen on.
ELECTRONS, WHITE = 11_000, 40_000
WAYS = {"stacked": True, "aligned": False}


def photograph() -> np.ndarray:
    """True (1085, 2045, 25) reflectance: a real healthy spectrum, shaded and bloodied as a real craniotomy is."""
    picture = cv2.resize(
        cv2.imread(str(DATA / "surgery" / "craniotomy.png")), (2045, 1085), None, 0, 0, cv2.INTER_AREA
    )
    _, green, red = cv2.split(cv2.GaussianBlur(picture.astype(np.float32) / 255 + 0.02, (0, 0), 0.7))
    table = loadmat(DATA / "brain" / "ID0065C01_dataset.mat")
    healthy = table["data"][table["label"].ravel() == 101].mean(axis=0)
    nm, oxygenated, deoxygenated, *_ = np.genfromtxt(DATA / "chromophores" / "absorption.csv", delimiter=",")[
        1:
    ].T
    blood = np.interp(SENSOR.wavelengths, nm, 0.6 * oxygenated + 0.4 * deoxygenated)
    absorbance = np.log(red / green).clip(0)[..., None] * (0.65 * blood / blood.mean()).astype(np.float32)
    return red[..., None] * (0.8 * healthy).astype(np.float32) * np.exp(-absorbance)


def scenes() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """A name, the truth, and which of its sensor pixels are scored."""
    scored = np.ones((1085, 2045), bool)
    scored[TUNED_ON] = False
    yield "Photograph", photograph(), scored
    for seed in (101, 102, 103):
        yield f"Simulated patient {seed}", Scene(SENSOR, seed).reflectance(full=True), np.ones_like(scored)


def ideal_camera(sensor: Sensor, shape: tuple[int, ...], white: int, dark: int, dtype: type) -> Calibration:
    return Calibration(sensor, *(Reference(np.full(shape, level, dtype), "even") for level in (white, dark)))


def exposed(truth: np.ndarray, *, noise: bool) -> np.ndarray:
    """A 16-bit frame in which each cell samples its own place, through the inverse of the correction matrix."""
    mosaic, unmixing = np.empty(truth.shape[:2]), np.linalg.inv(SENSOR.matrix)
    for cell, (row, column) in enumerate(np.ndindex(5, 5)):
        mosaic[row::5, column::5] = truth[row::5, column::5] @ unmixing[cell]
    if noise:
        mosaic = np.random.default_rng(0).poisson(mosaic.clip(0) * ELECTRONS) / ELECTRONS
    return np.rint(mosaic * WHITE).clip(0, 2**16 - 1).astype(np.uint16)


def rms(difference: np.ndarray) -> float:
    return float(np.sqrt(np.nanmean(difference**2)))


def spectra(_: Path) -> None:
    camera = ideal_camera(SENSOR.model_copy(update={"bit_depth": 16}), (1085, 2045), WHITE, 0, np.uint16)
    peer, aligned, full = IntensityDifference(camera.white.pixels, camera.dark.pixels, SENSOR.matrix), [], []
    for name, truth, scored in scenes():
        frame, centres = exposed(truth, noise=False), Cube.from_spectra(truth[2::5, 2::5], None).spectra
        errors = [
            rms((camera.to_cube(frame, stacked=s).spectra - centres)[scored[2::5, 2::5]])
            for s in WAYS.values()
        ]
        aligned.append([name, *errors, f"{errors[0] / errors[1]:.1f}"])
        cube = camera.to_full_cube(frame := exposed(truth, noise=True))
        scored = scored & ~binary_dilation(~cube.readable, iterations=5)  # The peer knows nothing of glare,
        scored[:10] = scored[-10:] = scored[:, :10] = scored[:, -10:] = False  # nor of borders.
        errors = [
            rms((found - truth)[scored])
            for found in (peer.spectra(frame), cube.spectra * cube.brightness[..., None])
        ]
        full.append(
            [
                name,
                *(f"{-20 * np.log10(error):.1f}" for error in errors),
                f"{(errors[1] / errors[0]) ** 2:.2f}",
            ]
        )
    frame = exposed(flat := np.full((1085, 2045, 25), 0.4, np.float32), noise=True)
    errors = [rms(camera.to_cube(frame, stacked=stacked).spectra - 1) for stacked in WAYS.values()]
    aligned.append([f"Flat at {flat.mean():.1f}, with noise", *errors, f"{errors[0] / errors[1]:.1f}"])
    print_table("RMS error of normalised spectra, without noise", ["Scene", *WAYS, "Ratio"], aligned)
    header = ["Scene", "Intensity difference (dB)", "`--full` (dB)", "Share of its squared error"]
    print_table("PSNR of reflectance at the sensor's resolution, with noise", header, full)


def slopes(_: Path) -> None:
    """Real frames have no truth, so their spectra are regressed on the slope of the picture's logarithm."""
    sensor, rows = SENSOR.model_copy(update={"coefficients": np.eye(25).tolist()}), []
    for path in sorted(DATA.glob("mosaics/orchard-*.tif")):
        frame: np.ndarray = read_image(path)
        camera = ideal_camera(sensor, frame.shape, 250, 4, np.uint8)
        cubes = [camera.to_cube(frame, stacked=stacked) for stacked in WAYS.values()]
        down, across = np.gradient(np.log(cubes[0].brightness))
        fit = np.linalg.pinv(np.c_[down.ravel(), across.ravel(), np.ones(down.size)])[:2]
        # Stacking turns a slope into the mean spectrum times each cell's distance from the block's centre.
        mean = cubes[0].spectra.mean(axis=(0, 1))
        false = (np.array(np.divmod(np.arange(25), 5)) - 2) * mean
        false -= np.outer(false @ mean, mean) / (mean @ mean)
        following = [fit @ cube.spectra.reshape(-1, 25) for cube in cubes]
        along = [np.linalg.norm((part * false).sum(axis=1)) for part in following]
        whole = [np.linalg.norm(part) for part in following]
        rows.append([path.stem, *(f"{before / after:.1f}" for before, after in (along, whole))])
    header = ["Frame", "In the directions that stacking causes", "In all directions"]
    print_table("How many times smaller the part of the spectrum is that follows the slope", header, rows)


def unseen_patients() -> Iterator[tuple[dict[str, Cube], np.ndarray]]:
    calibration = None
    for seed in range(200, 208):
        scene = Scene(simulated_sensor(), seed)
        calibration = calibration or Calibration(
            scene.sensor, scene.reference("white"), scene.reference("dark")
        )
        frame = scene.render()
        cubes = {way: calibration.to_cube(frame, stacked=stacked) for way, stacked in WAYS.items()}
        yield cubes, scene.labels() * cubes["aligned"].readable


def shares_right(shown: np.ndarray, truth: np.ndarray, scored: np.ndarray) -> list[float]:
    """Of all tissue, thin veins, thin arteries and the border; then the share of thin arteries shown venous."""
    vessels = np.isin(truth, (VENOUS, ARTERIAL))
    thin = vessels & ~binary_opening(vessels, np.ones((3, 3)))
    # The border's middle is a mixture, with no label.
    margin = np.logical_and(*(binary_dilation(truth == tissue, iterations=8) for tissue in (HEALTHY, TUMOUR)))
    border = np.isin(truth, (HEALTHY, TUMOUR)) & margin & binary_dilation(margin & (truth == 0), iterations=3)
    parts = [
        scored & part for part in (truth > 0, thin & (truth == VENOUS), thin & (truth == ARTERIAL), border)
    ]
    return [*(np.mean((shown == truth)[part]) for part in parts), np.mean(shown[parts[2]] == VENOUS)]


def maps(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        manifest = write_cohort(Path(name), patients=8, seed=5)
        cohorts = {way: read_cohort([manifest], stacked=stacked) for way, stacked in WAYS.items()}
        models = {
            (kind, way): train(cohort, Recipe(kind, max_pixels=8000, folds=2))
            for kind in (Kind.SVM, Kind.FOREST)
            for way, cohort in cohorts.items()
        }
    scores: dict[tuple[str, str, str], list[list[float]]] = {}
    for cubes, truth in unseen_patients():
        for (kind, trained), model in models.items():
            for way in WAYS if trained == "stacked" else [trained]:
                shown = map_image(CalibratedModel(model), cubes[way], PLAIN).labels
                scores.setdefault((f"{kind}, untaught", trained, way), []).append(
                    shares_right(shown, truth, truth > 0)
                )
                if kind == Kind.SVM:
                    scores.setdefault(("svm, taught", trained, way), []).extend(
                        taught_scores(model, cubes[way], truth)
                    )
    header = [
        "Model",
        "Trained on",
        "Input",
        "All",
        "Thin veins",
        "Thin arteries",
        "Border",
        "Thin arteries shown venous",
    ]
    rows = [[*key, *np.mean(values, axis=0).tolist()] for key, values in sorted(scores.items())]
    print_table("Share right on eight unseen simulated patients", header, rows)

    rows, model = [], Model.load(folder / "svm.onnx")
    for path in FRAMES:
        truth = cv2.imread(str(CAPTURES / "labels" / f"{path.stem}.png"), 0)
        cubes = [CALIBRATION.to_cube(read_image(path), stacked=stacked) for stacked in WAYS.values()]
        plain = [map_image(CalibratedModel(model), cube, PLAIN).labels for cube in cubes]
        taught = [
            [
                np.mean(shown[scored > 0] == scored[scored > 0])
                for shown, scored in taught_maps(model, cube, truth)
            ]
            for cube in cubes
        ]
        rows.append(
            [
                path.stem,
                *(float(np.mean((shown == truth)[truth > 0])) for shown in plain),
                *np.mean(taught, axis=1).tolist(),
            ]
        )
    header = ["Frame", *(f"{use}, {way}" for use in ("Untaught", "Taught") for way in WAYS)]
    print_table(
        "Share right on the frames rebuilt from SLIM Brain's cubes, whose SVM saw these patients",
        header,
        rows,
    )


def taught_maps(base: Model, cube: Cube, truth: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for model, scored in taught_models(base, Labelled(cube, truth * cube.readable), Scenario(3), seed=0):
        yield map_image(CalibratedModel(model), cube, DEFAULT).labels, scored


def taught_scores(base: Model, cube: Cube, truth: np.ndarray) -> list[list[float]]:
    return [shares_right(shown, truth, scored > 0) for shown, scored in taught_maps(base, cube, truth)]


def speed(_: Path) -> None:
    peer = IntensityDifference(CALIBRATION.white.pixels, CALIBRATION.dark.pixels, SENSOR.matrix)
    ours = on_frames(partial(sharp_picture, CALIBRATION))
    rows = [
        (
            "Frame to sharp picture",
            race({"ours": ours, "all cells, then three bands": on_frames(peer.picture)}),
        ),
        (
            "The same",
            race({"ours": ours, "matrix folded into three filters": on_frames(peer.folded_picture)}),
        ),
        (
            "Frame to `--full` cube",
            race(
                {
                    "ours": on_frames(CALIBRATION.to_full_cube),
                    "intensity difference": on_frames(peer.spectra),
                },
                rounds=2,
            ),
        ),
    ]
    print_race("The full resolution beside intensity difference in OpenCV", rows)


if __name__ == "__main__":
    run_parts(__doc__, [speed, spectra, slopes, maps])
