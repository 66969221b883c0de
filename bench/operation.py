"""Taught maps in simulated operations: the whole course, an hour of changes, half an hour of none, the cost."""

import argparse
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from cortimap.camera.calibration.calibration import Calibration
from cortimap.camera.calibration.light import Light, LightWatch
from cortimap.camera.simulation.cohort import write_cohort
from cortimap.camera.simulation.operation import Operation, Stage, stage_at
from cortimap.camera.simulation.scene import simulated_sensor
from cortimap.core.choices import Kind
from cortimap.core.tissue import HEALTHY, TUMOUR
from cortimap.models.maps.mapping import DEFAULT, CalibratedModel, map_image
from cortimap.models.model import Model
from cortimap.models.tracking.follower import Followed, Follower
from cortimap.models.tracking.renewal import at_once
from cortimap.models.tracking.teaching import Teaching
from cortimap.training.datasets.cohort import Labelled
from cortimap.training.datasets.discovery import read_cohort
from cortimap.training.evaluation.changing import Shares
from cortimap.training.evaluation.clicks import Scenario, taught_models
from cortimap.training.recipe import Recipe
from cortimap.training.train import train

from .common import print_table

PATIENTS = (201, 202, 203)
SHARES = ["Tumour shown healthy", "Healthy shown as tumour", "Accuracy"]


class Patient:
    """Taught with three clicks a tissue."""

    def __init__(self, base: Model, seed: int) -> None:
        self.scene, self.follower = Operation(simulated_sensor(), seed), Follower(at_once)
        self.calibration = Calibration(self.scene.sensor, *map(self.scene.reference, ("white", "dark")))
        cube = self.calibration.to_cube(self.scene.render())
        clicked, _ = next(
            taught_models(base, Labelled(cube, self.scene.labels() * cube.readable), Scenario(3), 0)
        )
        self.teaching = Teaching.of(base, cube, clicked.card.provenance.points)
        self.model, self.roles = CalibratedModel(self.teaching.model, self.calibration), base.card.roles

    def at(self, seconds: float, stage: Stage) -> tuple[Followed, Shares]:
        self.scene.enter(stage)
        cube = self.calibration.to_cube(self.scene.render(seconds))
        followed = self.follower.map(self.model, self.teaching, cube, seconds, DEFAULT)
        return followed, Shares.of(followed.map.labels, self.scene.labels(seconds), self.roles)


def course(base: Model) -> None:
    rows = []
    for seed in PATIENTS:
        patient, frames, withdrawn = Patient(base, seed), [], []
        for seconds in np.arange(0, 200, 0.4).tolist():
            followed, shares = patient.at(seconds, stage_at(seconds / 200))
            frames.append(shares)
            withdrawn.append(followed.tracking.doubt is not None)
        remnant = followed.map.labels[patient.scene.labels(seconds) == TUMOUR]
        found = np.mean(remnant == TUMOUR), np.mean(remnant == HEALTHY)
        rows.append([seed, *Shares.worst(frames)[:2], np.mean(frames, axis=0)[2], np.mean(withdrawn), *found])
    header = [
        "Patient",
        *SHARES[:2],
        "Mean accuracy",
        "Time without healthy",
        "Remnant found",
        "Remnant healthy",
    ]
    print_table("A whole operation; errors are those of the worst frame", header, rows)


def creep(base: Model) -> None:
    patient, models = Patient(base, PATIENTS[0]), set()
    rows = [["At the start", *np.mean([patient.at(t, Stage())[1] for t in np.arange(0, 4, 0.3)], axis=0)]]
    for step in range(360):  # Six times through all that comes before the resection.
        for offset in (0, 2.3, 5.1, 7.6):
            followed, _ = patient.at(4 + 10 * step + offset, stage_at(step % 60 / 85))
            models.add(followed.calibrated_model.model.id)
    end = [patient.at(3604 + t, Stage())[1] for t in np.arange(0, 8, 0.3)]
    rows.append([f"After an hour and {len(models) - 1} renewals", *np.mean(end[14:], axis=0)])
    print_table("Changes that return to the start", ["", *SHARES], rows)


def quiet(base: Model) -> None:
    patient, watch, doubts, alarms, aside, models = Patient(base, PATIENTS[1]), LightWatch(), 0, 0, 0, set()
    times = np.arange(0, 1800, 0.53).tolist()
    for seconds in times:
        followed, _ = patient.at(seconds, Stage())
        watch.observe(followed.map.cube)
        doubts += followed.tracking.doubt is not None
        alarms += watch.state.light != Light.SAME
        aside += sum(state != "tracked" for state in followed.tracking.states) / len(followed.tracking.states)
        models.add(followed.calibrated_model.model.id)
    print_table(
        "Half an hour without change",
        ["Checks", "Healthy withdrawn", "Light not the same", "Share of points set aside", "Renewals"],
        [[len(times), doubts, alarms, aside / len(times), len(models) - 1]],
    )


def cost(base: Model) -> None:
    """The same frames with and without tracking, in turn. Renewals are off the live path, and there are none."""
    patient, state, spent = Patient(base, PATIENTS[0]), None, []
    for number in range(420):
        cube = patient.calibration.to_cube(patient.scene.render(number / 14))
        start = time.thread_time()
        state = map_image(patient.model, cube, DEFAULT, state).temporal_state
        middle = time.thread_time()
        cube = patient.calibration.to_cube(patient.scene.render(number / 14))
        restart = time.thread_time()
        patient.follower.map(patient.model, patient.teaching, cube, number / 14, DEFAULT)
        spent.append((middle - start, time.thread_time() - restart))
    without, tracked = 1000 * np.mean(spent[28:], axis=0)
    print_table(
        "Mean CPU ms, cube to map",
        ["Without tracking", "With", "Added"],
        [[without, tracked, tracked - without]],
    )


def main() -> None:
    parts = {part.__name__: part for part in (course, creep, quiet, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    cv2.setNumThreads(1)
    names = parser.parse_args().parts
    with tempfile.TemporaryDirectory() as folder:
        write_cohort(Path(folder), patients=4)
        base = train(read_cohort([Path(folder)]), Recipe(Kind.SVM, max_pixels=20_000))
    for name in names:
        parts[name](base)


if __name__ == "__main__":
    main()
