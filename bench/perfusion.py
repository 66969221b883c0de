"""Perfusion: real kidneys, Monte Carlo spectra, no change, a simulated occlusion, and the cost of a frame.

python -m bench.perfusion [kidneys transport quiet occlusion service cost]
"""

import argparse
import csv
import io
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

import cortimap
from cortimap.camera.calibration.calibration import Calibration
from cortimap.camera.formats.sensors import matrix_names, read_sensor
from cortimap.camera.sensor import Sensor
from cortimap.camera.simulation.occlusion import SATURATION_FALL, territory
from cortimap.camera.simulation.scene import MARGIN, PAPER_EXPOSURE_US, Scene, simulated_sensor
from cortimap.camera.wavelengths import SLIM_BRAIN_NM, describe_bands, resampling_matrix
from cortimap.core.layers import BLOOD_CHANGE, SATURATION_CHANGE
from cortimap.models.perfusion.baseline import Baseline, Change
from cortimap.models.perfusion.regions import History
from cortimap.models.tracking.motion import Motion

from .common import CAPTURES, DATA, print_table, seconds

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from photons import measured, random_cortex

from support import Server, eventually

OWN_FALL = {"pig": 64 - 21, "rat": 64 - 24}  # By the saturation index of the camera that took them.
PATIENTS = 501, 502, 503
FPS = 14


def kidneys() -> None:
    with (DATA / "organs" / "spectra.csv").open() as file:
        header, *lines = csv.reader(file)
    to_bands = resampling_matrix(np.array(header[5:], float), SLIM_BRAIN_NM)
    spectra = {
        tuple(line[:5]): to_bands @ np.array(line[5:], float) for line in lines if line[0] == "Malperfused"
    }
    rows = []
    for species, fall in OWN_FALL.items():
        pair = (
            spectra["Malperfused", species, "kidney", state, "mean"]
            for state in ("physiological", "malperfused")
        )
        rows.append([species, -fall, *(f"{value:+.1f}" for value in measured(SLIM_BRAIN_NM, *pair))])
    print_table(
        "Clamped kidneys (target: within 15)", ["Species", "Own camera", "Saturation", "Blood (%)"], rows
    )


def transport() -> None:
    brain = cortimap.read_labelled(DATA / "brain")
    healthy = [
        brain.spectra[(brain.patients == one) & (brain.labels == 1)].mean(0)
        for one in np.unique(brain.patients)
    ]
    trials = [
        ("As they are", SLIM_BRAIN_NM, 1.0, None),
        ("Blood changes too, by up to ×1.5", SLIM_BRAIN_NM, 1.5, None),
    ]
    trials.append(
        ("A constant error gives the baseline a real cortex's spectrum", SLIM_BRAIN_NM, 1.0, healthy)
    )
    for path in sorted(DATA.glob("sensors/*5x5*.xml")):
        for bands in (read_sensor(path, matrix=name).wavelengths for name in matrix_names(path) or [None]):
            trials.append((f"Another sensor: {describe_bands(bands)}", bands, 1.0, None))
    rows = []
    for name, bands, most, looks in trials:
        random, errors = np.random.default_rng(2), []
        for number in range(200):
            change, filling = 30 * (-1) ** number, most ** random.uniform(-1, 1)
            before, after = random_cortex(bands, random, change, filling, photons=20_000)
            camera = looks[number % len(looks)] / before if looks else 1
            errors.append(measured(bands, before * camera, after * camera) - (change, 100 * (filling - 1)))
        saturation, blood = np.sqrt(
            np.mean(np.square(errors), axis=0)
        )  # Any unknown spectrum makes these NaN.
        rows.append([name, f"{saturation:.1f}", None if np.isnan(blood) else f"{blood:.0f}"])
    header = ["Spectra", "RMS (points)", "Blood, RMS (%)"]
    print_table("Monte Carlo, ±30 points (target: RMS 6)", header, rows)


class Film:
    """A simulated patient, tracked from a baseline as the service does."""

    def __init__(self, sensor: Sensor, seed: int) -> None:
        self.scene = Scene(sensor, seed)
        self.calibration = Calibration(sensor, self.scene.reference("white"), self.scene.reference("dark"))
        self.motion, self.seconds = Motion(), 0.0
        for _ in range(FPS // 2 + seed % FPS):  # To some point of the breath and the heartbeat.
            self.advance()
        self.baseline = Baseline(self.cube, self.motion.pose)

    def advance(self) -> None:
        self.seconds += 1 / FPS
        self.cube = self.calibration.to_cube(self.scene.render(self.seconds))
        self.motion = self.motion.follow(self.cube.brightness, self.seconds)

    def changes(self, frames: int) -> Iterator[Change]:
        for _ in range(frames):
            self.advance()
            yield self.baseline.follow(self.cube, self.motion)


def sensors() -> dict[str, Sensor]:
    return {"simulated": simulated_sensor(), "the paper's": read_sensor(CAPTURES / "sensor.csv")}


def quiet() -> None:
    rows = []
    for name, sensor in sensors().items():
        figures = []
        for film in (Film(sensor, seed) for seed in PATIENTS):
            film.scene.exposure_us = 0.7 * PAPER_EXPOSURE_US  # As the references stay, this dims the light.
            for change in film.changes(4 * FPS):
                saturation, blood = (
                    np.abs(change.layers[layer]) for layer in (SATURATION_CHANGE, BLOOD_CHANGE)
                )
                known = np.isfinite(saturation)
                tissue = (film.scene.labels(film.seconds) > 0) & film.cube.readable
                figures.append(
                    [np.mean(saturation[known] <= 3), known[tissue].mean(), np.quantile(blood[known], 0.95)]
                )
        (within, known, blood), worst = np.mean(figures, axis=0), np.min(figures, axis=0)[0]
        rows.append([name, f"{within:.1%}", f"{worst:.1%}", f"{known:.1%}", f"{blood:.0f}"])
    header = ["Matrix", "Within 3 points", "In the worst frame", "Tissue known", "Blood, 95th percentile (%)"]
    print_table("One breath, dimmed by 30% (target: 95%)", header, rows)


def dice_of(saturation: np.ndarray, truth: np.ndarray) -> float:
    """What is unknown counts as missed."""
    found = saturation < -100 * SATURATION_FALL / 2
    return float(2 * np.sum(found & truth) / (found.sum() + truth.sum()))


def occlusion() -> None:
    rows = []
    for name, sensor in sensors().items():
        for seed in PATIENTS:
            film = Film(sensor, seed)
            height, width = film.cube.shape
            truth = territory(film.scene.anatomy)[MARGIN : MARGIN + height, MARGIN : MARGIN + width] > 0.5
            film.scene.occlude(1)
            changes = [change.layers[SATURATION_CHANGE] for change in film.changes(2 * FPS)]
            dice = [dice_of(saturation, truth) for saturation in changes]
            inner = cv2.erode(truth.view(np.uint8), np.ones((9, 9))) > 0
            fall = np.nanmedian(changes[-1][inner])
            rows.append([name, seed, f"{truth.mean():.0%}", dice[0], min(dice), f"{fall:+.1f}"])
    header = ["Matrix", "Patient", "Territory", "Dice, first frame", "Worst in 2 s", "Median (true: −30)"]
    print_table("A clipped artery (target: Dice 0.85 within 2 s)", header, rows)


def service() -> None:
    """The simulator's breathing patient through the real service, with REST's view of each frame."""
    truth = territory(Scene(simulated_sensor(), 999_003).anatomy)[MARGIN:, MARGIN:] > 0.5
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder), "--source", "simulator").ready(300)

        def frames(seconds: float) -> Iterator[tuple[float, np.ndarray]]:
            start = time.monotonic()
            while time.monotonic() < start + seconds:
                reply = server.get("/v1/perfusion/saturation-change", headers={"Accept": "application/x-npy"})
                if reply.is_success:
                    yield time.monotonic() - start, np.load(io.BytesIO(reply.content))
                time.sleep(1 / FPS)

        try:
            server.ok("POST", "/v1/case", {})
            eventually(lambda: server.post("/v1/perfusion/baseline").is_success, 60)
            within = min(np.mean(np.abs(one[np.isfinite(one)]) <= 3) for _, one in frames(4))
            server.ok("PUT", "/v1/simulator", {"occlusion": 1})
            scores = [(at, dice_of(one, truth[: len(one), : one.shape[1]])) for at, one in frames(4)]
            seen = next(at for at, dice in scores if dice >= 0.85)
            server.ok("PUT", "/v1/simulator", {"theatre_lamps": 0.04})  # Too little to stop the tissue map.
            shown = [at for at, one in frames(4) if np.isfinite(one).any()]
        finally:
            server.stop()
    row = [f"{within:.1%}", seen, min(dice for at, dice in scores if at >= seen), max(shown, default=0.0)]
    header = [
        "At rest, within 3 points",
        "Clip seen (s)",
        "Dice from then on",
        "Last shown under 4% lamps (s)",
    ]
    print_table("Through the service, worst frames of a breath", header, [row])


def cost() -> None:
    cv2.setNumThreads(1)  # As in the service.
    film, history, spent = Film(simulated_sensor(), PATIENTS[0]), History(), []
    film.scene.occlude(1)

    def follow() -> None:
        history.add(film.seconds, film.baseline.follow(film.cube, film.motion))

    for _ in range(10 * FPS):
        film.advance()
        spent.append((seconds(follow), seconds(follow)))
    row = 1000 * np.median(spent, axis=0)
    print_table("Median ms a frame (target: 1)", ["In a stream", "Again, with warm caches"], [row.tolist()])


if __name__ == "__main__":
    known = {part.__name__: part for part in (kidneys, transport, quiet, occlusion, service, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(known))
    for name in parser.parse_args().parts or known:
        known[name]()
