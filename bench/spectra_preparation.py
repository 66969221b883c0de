"""Preparing 10,000 real Raman spectra, beside RamanSPy with the same steps. Under a minute."""

import time
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice

import numpy as np
from ramanspy import SpectralContainer
from ramanspy.preprocessing import Pipeline, baseline, despike, misc, normalise

from cortimap.spectra.choices import Baseline, Scaling
from cortimap.spectra.preparation import POLYNOMIAL_ROUNDS, Preparation
from cortimap.spectra.spectrum import Spectrum

from .common import print_race
from .spectra_validation import open_set

COUNT = 10_000
SLOW_COUNT = 2_000  # Both sides take one spectrum after another, so the time is scaled up from so many.


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def ours(preparation: Preparation, spectra: list[Spectrum]) -> np.ndarray:
    return preparation.apply(preparation.resample(spectra)[1].values)


def main() -> None:
    samples = open_set("raman-saliva-covid")
    spectra = list(islice(cycle(samples.scans_of(samples.usable)), COUNT))
    values, axis = np.array([spectrum.values for spectrum in spectra]), spectra[0].wavenumbers
    common = {"low": 500, "high": 1500, "points": int(np.sum((axis >= 500) & (axis <= 1500)))}
    common |= {"despike": True, "scaling": Scaling.MIN_MAX}
    cases = {
        "Crop, despike, scale": ({}, [], COUNT),
        "With alignment, which RamanSPy lacks": ({"align": True}, [], COUNT),
        "With a polynomial baseline": (
            {"baseline": Baseline.POLYNOMIAL},
            [baseline.ModPoly(poly_order=5, max_iter=POLYNOMIAL_ROUNDS)],
            SLOW_COUNT,
        ),
        "With asymmetric least squares": ({"baseline": Baseline.ALS}, [baseline.ASLS(lam=1.2e6)], SLOW_COUNT),
    }
    rows = []
    for title, (settings, steps, count) in cases.items():
        preparation = Preparation(**common | settings).fitted(spectra[:500])
        pipeline = Pipeline(
            [misc.Cropper(region=(500, 1500)), despike.WhitakerHayes(), *steps, normalise.MinMax()]
        )
        times = {}
        for size in (10, count):  # The first only loads the libraries.
            times["ours"] = cpu_seconds(partial(ours, preparation, spectra[:size]))
            times["RamanSPy"] = cpu_seconds(partial(pipeline.apply, SpectralContainer(values[:size], axis)))
        rows.append((title, {name: seconds * COUNT / count for name, seconds in times.items()}))
    print_race(f"Preparing {COUNT:,} spectra of {len(axis)} points: processor time", rows, "s")


if __name__ == "__main__":
    main()
