"""The FTIR paper's genetic search for a network's settings (its tables 1 and 2), with DEAP's operators."""

import json
import random
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from ...core.choices import SpectraKind
from ...core.errors import reading, require_extra
from ...core.files import check_version, content_id, read_limited, write_json
from ...core.kernels.parallel import thread_count
from ...core.progress import tracked
from .recipe import SpectraRecipe, Stage, Task
from .selu import MEDIANS, Genes, Network, gene_names, lay_out

FORMAT_VERSION = 1
MUTATION = 0.05
_VALIDATION_FOLDS = 6  # About the paper's 15 of 85.

_DRAWS: dict[str, Callable[[], float]] = {
    "epochs": lambda: random.randint(10, 300),
    "learning_rate": lambda: 10 ** -random.uniform(0, 7),
    "partitions": lambda: random.randint(10, 100),
    "recurrent_neurons": lambda: random.randint(2, 30),
    "convolutions": lambda: random.randint(1, 5),
    "filter_size": lambda: random.randint(2, 11),
    "stride": random.random,  # A share of the way from 2 to the filter's size, so that any cross is valid.
    "first_kernels": lambda: 2 ** random.randint(1, 5),
    "neurons": lambda: random.randint(2, 30),
    "epsilon": lambda: 10 ** -random.uniform(0, 7),
}
_global_random = threading.Lock()


def fit_selu(task: Task, recipe: SpectraRecipe) -> Stage:
    genes, settings = MEDIANS[recipe.kind], {}
    if recipe.search:
        search = Search(task, recipe)
        genes, settings = search.run(), {"fitness_by_generation": search.history}
    network = Network.trained(recipe.kind, genes, task, recipe.seed)
    return Stage(network.write, {name: getattr(genes, name) for name in gene_names(recipe.kind)} | settings)


@contextmanager
def _seeded(seed: str) -> Iterator[None]:
    """DEAP draws from Python's one generator, which folds that run side by side would share."""
    with _global_random:
        state = random.getstate()
        random.seed(seed)
        try:
            yield
        finally:
            random.setstate(state)


def express(kind: SpectraKind, chromosome: list[float]) -> Genes:
    genes = dict(zip(gene_names(kind), chromosome, strict=True))
    if "stride" in genes:
        genes["stride"] = 2 + int(genes["stride"] * (genes["filter_size"] - 1))
    return Genes()._replace(**genes)


class Search:
    """The same seed breeds the same individuals, so the known fitnesses are all that resuming needs."""

    def __init__(self, task: Task, recipe: SpectraRecipe) -> None:
        self._recipe, self.history = recipe, []
        self.training, self.validation = map(task.only, task.folds(_VALIDATION_FOLDS, recipe.seed)[0])
        self.fitness: dict[Genes, float] = {}
        run = content_id(*(np.ascontiguousarray(part).tobytes() for part in task), str(recipe.seed).encode())
        self._path = recipe.checkpoints and recipe.checkpoints / f"{recipe.kind}-{run}.json"
        if self._path and self._path.exists():
            self.fitness = read_fitness(self._path)

    def run(self) -> Genes:
        require_extra("spectra", "deap")
        recipe, population = self._recipe, []
        for generation in tracked(range(recipe.generations), f"Searching {recipe.kind}", recipe.generations):
            with _seeded(f"{recipe.seed} {generation}"):
                population = (
                    self._breed(population)
                    if population
                    else [self._draw() for _ in range(recipe.individuals)]
                )
            self._measure([express(recipe.kind, chromosome) for chromosome in population])
            population.sort(key=lambda chromosome: -self.fitness[express(recipe.kind, chromosome)])
            self.history.append(round(self.fitness[express(recipe.kind, population[0])], 4))
        return express(recipe.kind, population[0])

    def _draw(self) -> list[float]:
        return [_DRAWS[name]() for name in gene_names(self._recipe.kind)]

    def _breed(self, ranked: list[list[float]]) -> list[list[float]]:
        """The fitter half survives, and each of them has one child with any individual."""
        from deap import tools

        elite = ranked[: -(-len(ranked) // 2)]
        mates = tools.selRandom(ranked, len(ranked) - len(elite))
        children = [
            tools.cxOnePoint(list(one), list(other))[0] for one, other in zip(elite, mates, strict=False)
        ]
        return elite + [self._draw() if random.random() < MUTATION else child for child in children]

    def _measure(self, population: list[Genes]) -> None:
        def accuracy(genes: Genes) -> float:
            network = Network.trained(self._recipe.kind, genes, self.training, self._recipe.seed)
            scores = network.scores(self.validation.values)
            return float(
                np.mean(scores.argmax(axis=1) == self.validation.channels) * np.isfinite(scores).all()
            )

        def work(genes: Genes) -> int:
            layers, _ = lay_out(
                self._recipe.kind, genes, self.training.values.shape[1], self.training.classes
            )
            return genes.epochs * sum(
                one["windows"] * one["size"] * one["channels"] * one["outputs"] for one in layers
            )

        new = sorted(
            set(population) - set(self.fitness), key=work, reverse=True
        )  # Long runs first, to end together.
        with threadpool_limits(1, user_api="blas"), ThreadPoolExecutor(thread_count()) as pool:
            self.fitness.update(zip(new, pool.map(accuracy, new), strict=True))
        if self._path and new:
            write_json(self._path, {"format_version": FORMAT_VERSION, "fitness": list(self.fitness.items())})


def read_fitness(path: Path) -> dict[Genes, float]:
    with reading(path, "checkpoint"):
        saved = json.loads(read_limited(path, 2**26))
        check_version(saved.get("format_version"), FORMAT_VERSION)
        return {Genes(*genes): float(fitness) for genes, fitness in saved["fitness"]}
