"""Monte Carlo light transport in layered tissue, for tests and benchmarks. It shares only the absorption table.

Photons scatter by Henyey and Greenstein's law under a refracting surface. Their paths are kept by optical depth, so
one run serves any stack of layers: absorption is applied afterwards, along each path.
"""

from functools import cache

import numpy as np

import cortimap
from cortimap.camera.absorption import absorption_at

ANISOTROPY, INDEX = 0.8, 1.37
EDGES = np.r_[0, np.geomspace(0.5, 400, 31)]  # Of the depth bins, in mean free paths.


@cache
def paths(photons=3000, seed=0):
    """(photons that came back, bins): the mean free paths that each spent at each depth."""
    random, g = np.random.default_rng(seed), ANISOTROPY
    spent, returned = np.zeros((photons, len(EDGES))), np.zeros(photons, bool)
    alive, depth, down = np.arange(photons), np.zeros(photons), np.ones(photons)
    for _ in range(3000):  # Longer paths are absorbed almost wholly.
        step = random.exponential(size=len(alive))
        reached = depth + step * down
        surfacing = reached < 0
        leaving = surfacing & (random.random(len(alive)) > _fresnel(np.abs(down)))
        step[leaving] = depth[leaving] / -down[leaving]
        spent[alive, np.searchsorted(EDGES, np.abs(depth + step * down / 2)) - 1] += step
        returned[alive[leaving]] = True
        alive, depth, down = (
            alive[~leaving],
            np.abs(reached)[~leaving],
            np.where(surfacing, -down, down)[~leaving],
        )
        turn = (1 + g**2 - ((1 - g**2) / (1 + g * random.uniform(-1, 1, len(alive)))) ** 2) / (2 * g)
        sideways = np.sqrt(np.maximum((1 - down**2) * (1 - turn**2), 0))
        down = np.clip(down * turn + sideways * np.cos(random.uniform(0, np.pi, len(alive))), -1, 1)
    return spent[returned, :-1].astype(np.float32)


def _fresnel(inside):
    outside = np.sqrt(np.maximum(1 - INDEX**2 * (1 - inside**2), 0))
    across = (INDEX * inside - outside) / (INDEX * inside + outside + 1e-12)
    along = (inside - INDEX * outside) / (inside + INDEX * outside + 1e-12)
    return (across**2 + along**2) / 2


def reflectance(wavelengths, layers, photons=3000):
    """(bands,) of layers from the top: cm, blood, saturation, water, reduced scattering at 800 nm, and its power."""
    oxy, deoxy, pure_water = absorption_at(wavelengths)
    per_path, top = np.zeros((len(EDGES) - 1, len(wavelengths))), np.zeros(len(wavelengths))
    for thickness, blood, saturation, water, reduced, power in layers:
        scattering = reduced * (wavelengths / 800) ** -power / (1 - ANISOTROPY)
        absorption = blood * (saturation * oxy + (1 - saturation) * deoxy) + water * pure_water
        bottom = top + thickness * scattering
        inside = np.minimum(EDGES[1:, None], bottom) - np.maximum(EDGES[:-1, None], top)
        per_path += np.maximum(inside, 0) / np.diff(EDGES)[:, None] * absorption / scattering
        top = bottom
    return np.exp(-np.minimum(paths(photons) @ per_path.astype(np.float32), 60)).sum(axis=0) / photons


def random_cortex(wavelengths, random, change, filling=1.0, photons=3000):
    """Two spectra of pia on grey on white matter, between which saturation moves by `change` points in all three."""
    u = random.uniform
    first = u(0.3, 0.95 - change / 100) if change > 0 else u(0.2 - change / 100, 0.95)
    layers = [
        (u(0.005, 0.03), u(0.05, 0.3), u(-0.05, 0.05), 0.85, u(5, 12), u(0.6, 1.2)),
        (u(0.15, 0.4), u(0.015, 0.08), 0, u(0.7, 0.85), u(6, 16), u(0.8, 1.8)),
        (100, u(0.005, 0.025), u(-0.1, 0), u(0.65, 0.75), u(25, 50), u(0.5, 1.2)),
    ]
    sheen = u(0, 0.03)
    return [
        sheen
        + reflectance(wavelengths, [(cm, b * more, level + s, *rest) for cm, b, s, *rest in layers], photons)
        for level, more in ((first, 1), (first + change / 100, filling))
    ]


def measured(wavelengths, before, after):
    """The product's change in saturation and in blood between two pictures of one spectrum each, guards included."""
    baseline, later = (cortimap.read_cube(np.tile(one, (24, 24, 1)), wavelengths) for one in (before, after))
    change = cortimap.PerfusionBaseline(baseline).compare(later)
    return np.array([change.saturation[8, 8], change.blood[8, 8]], float)
