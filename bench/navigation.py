"""Navigation on a real cortex with a cavity: its error, whether the stated bounds hold, and its speed.

Site 0 of the cortex and the sphere served to choose the priors. Figures come from sites 1 and 2.
"""

import argparse
import contextlib
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cortimap.core.errors import InputError
from cortimap.navigation.accuracy import lattice
from cortimap.navigation.camera import Camera
from cortimap.navigation.fitting.pairs import BadPairError, Pairs, fit_camera
from cortimap.navigation.registering import registered, with_points
from cortimap.navigation.registration import Registration, Sight
from cortimap.navigation.surface import Mesh

from .common import print_race, print_table, race

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from craniotomy import CAVITY_MM, SHAPE, Scope, brain

TUMOUR_MM = CAVITY_MM + 4  # The radius of what is left around the cavity.


def accuracy(sites: Sequence[str], trials: int) -> None:
    figures: dict[str, list[list[float]]] = defaultdict(list)
    refused = 0
    for site in sites:
        opened = brain(site).resected()
        mesh = Mesh.exact(opened.vertices, opened.faces, "mesh")
        for seed in range(trials):
            scope = Scope(opened, np.random.default_rng([seed, len(figures["Mesh"])]))
            (visible, hidden), truth = scope.visible(), Registration(Camera.at(scope.lens, scope.pose), mesh)
            pairs = scope.pairs(visible)
            try:
                fit = fit_camera(pairs, SHAPE, None, allow_flat=True)
                swept = with_points(None, scope.sweep(visible), fit.camera)
                made = [registered(fit, fit.camera, pairs.points, known) for known in (None, swept, mesh)]
            except InputError:
                refused += 1
                continue
            for name, registration in zip(("Pairs alone", "Swept", "Mesh"), made, strict=True):
                figures[name].append(_judged(registration, truth, scope, visible, hidden))
    print_table(
        f"Ten pairs, no lens file, 0.3 mm of noise, up to 25° of tilt; {refused} of {trials * len(sites)} refused",
        [
            *("Surface", "Answered", "On the floor", "Hidden, answered", "Sideways (mm)", "Outline (mm)"),
            *("Field (mm)", "Stated (mm)", "Under its bound", "Sideways under its bound"),
        ],
        [[name, *np.nanmean(rows, axis=0).tolist()] for name, rows in figures.items()],
    )


def _judged(
    registration: Registration, truth: Registration, scope: Scope, visible: np.ndarray, hidden: np.ndarray
) -> list[float]:
    assert registration.accuracy
    stated, off_axis = registration.accuracy.errors, scope.brain.off_axis(visible)
    answered = registration.locate(scope.touch(visible)).sights == Sight.IN_VIEW
    outline = visible[np.abs(off_axis - TUMOUR_MM) < 0.5]
    field = truth.patient_points(lattice(SHAPE)[registration.accuracy.field])
    field = field[np.isfinite(field[:, 0])]

    def error(points: np.ndarray) -> float:
        return float(np.nanmean(scope.errors(registration, points)))

    return [
        answered.mean(),
        answered[off_axis < CAVITY_MM - 3].mean(),
        np.mean(registration.locate(hidden).sights == Sight.IN_VIEW) if len(hidden) else 0,
        scope.sideways(registration.camera, visible).mean(),
        error(outline),
        error(field),
        stated.error_mm,
        error(field) <= stated.error_bound_mm,
        scope.sideways(registration.camera, field).mean() <= stated.sideways_bound_mm,
    ]


def bounds(sites: Sequence[str], trials: int) -> None:
    """The sideways bound under other conditions, and whether a bad pair is named rightly."""
    rows = []
    scopes = [
        Scope(brain(site).resected(), np.random.default_rng(seed)) for site in sites for seed in range(8)
    ]
    scopes = [(scope, scope.visible()[0]) for scope in scopes]
    for count, noise, lens in ((6, 0.3, False), (10, 0.3, True), (10, 0.6, False), (20, 0.3, False)):
        held, blamed, named, misnamed = [], 0, 0, 0
        for number in range(trials * len(sites)):
            scope, visible = scopes[number % len(scopes)]
            pairs, known = scope.pairs(visible, count, noise), scope.lens if lens else None
            try:
                fit = fit_camera(pairs, SHAPE, known, allow_flat=True)
                made = registered(fit, fit.camera, pairs.points, None)
                assert made.accuracy
                cells = ((scope.project(visible) + 0.5) * made.accuracy.field.shape / SHAPE).astype(int)
                field = visible[made.accuracy.field[tuple(cells.T)]]
                held.append(
                    scope.sideways(fit.camera, field).mean() <= made.accuracy.errors.sideways_bound_mm
                )
            except InputError as error:
                blamed += isinstance(error, BadPairError)
            wrong, angle = pairs.points.copy(), scope.random.uniform(0, 2 * np.pi)
            wrong[2] += 6 * scope.pose[:3, :2] @ (np.cos(angle), np.sin(angle))
            with contextlib.suppress(InputError):
                try:
                    fit_camera(Pairs(pairs.pixels, wrong), SHAPE, known, allow_flat=True)
                except BadPairError as error:
                    named, misnamed = (
                        named + ("pair 3 " in str(error)),
                        misnamed + ("pair 3 " not in str(error)),
                    )
        rows.append(
            [count, noise, "yes" if lens else "no", len(held), np.mean(held), blamed, named, misnamed]
        )
    header = ["Pairs", "Noise (mm)", "Lens file", "Accepted", "Under the bound", "Good pair blamed"]
    print_table(f"Of {trials * len(sites)} trials", [*header, "6 mm slip named", "Another named"], rows)


def speed(sites: Sequence[str], _: int) -> None:
    import trimesh
    from scipy.spatial import KDTree

    opened = brain(sites[0]).resected()
    scope = Scope(opened, np.random.default_rng(0))
    points, camera = scope.touch(scope.visible()[0][:2000]), Camera.at(scope.lens, scope.pose)
    mesh, peer = (
        Mesh.exact(opened.vertices, opened.faces, "mesh"),
        trimesh.Trimesh(opened.vertices, opened.faces),
    )
    registration, rays = Registration(camera, mesh), camera.all_rays()
    rim = np.rint(scope.project(points[:600])).astype(int).clip(0, np.array(SHAPE) - 1)

    def cast(rays: np.ndarray) -> object:
        return peer.ray.intersects_location(np.tile(camera.centre, (len(rays), 1)), rays, multiple_hits=False)

    def answer() -> object:
        located = registration.locate(points)
        return registration.distances_to(located.pixels[located.sights == Sight.IN_VIEW], rim)

    trees = KDTree(registration.placed[np.isfinite(registration.placed[..., 0])]), KDTree(points[:600])
    answering = {
        "ours": answer,
        "trimesh and SciPy, in straight lines": lambda: (
            cast(points - camera.centre),
            [tree.query(points) for tree in trees],
        ),
    }
    placing = {"ours": lambda: Registration(camera, mesh).placed, "trimesh": lambda: cast(rays)}
    print_race(
        "Navigation",
        [
            ("2,000 points: pixel, sight, distances to the surface and the tumour", race(answering)),
            (f"A whole map on {len(opened.faces):,} faces", race(placing)),
        ],
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, bounds, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--sites", nargs="+", default=["cortex1", "cortex2"])
    parser.add_argument("--trials", type=int, default=100, help="For each site.")
    options = parser.parse_args()
    for part in options.parts or parts:
        parts[part](options.sites, options.trials)
