"""The FTIR paper's genetic search for a network's settings (its tables 1 and 2)."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import numpy as np
from threadpoolctl import threadpool_limits

from ....core.choices import SpectraKind
from ....core.errors import reading
from ....core.files import check_version, content_id, read_limited, write_json
from ....core.kernels.parallel import thread_count
from ....core.progress import tracked
from ..recipe import SpectraRecipe
from ..training_set import Stage, TrainingSet
from .network import MEDIANS, Genes, Network, build_layers, gene_names

FORMAT_VERSION = 1
MUTATION = 0.05
_VALIDATION_FOLDS = 6  # About the paper's 15 of 85.

_DRAWS: dict[str, Callable[[Random], float]] = {
    "epochs": lambda random: random.randint(10, 300),
    "learning_rate": lambda random: 10 ** -random.uniform(0, 7),
    "partitions": lambda random: random.randint(10, 100),
    "recurrent_neurons": lambda random: random.randint(2, 30),
    "convolutions": lambda random: random.randint(1, 5),
    "filter_size": lambda random: random.randint(2, 11),
    "stride": Random.random,  # A share of the way from 2 to the filter's size, so that any cross is valid.
    "first_kernels": lambda random: 2 ** random.randint(1, 5),
    "neurons": lambda random: random.randint(2, 30),
    "epsilon": lambda random: 10 ** -random.uniform(0, 7),
}


def fit_selu(dataset: TrainingSet, recipe: SpectraRecipe) -> Stage:
    """Return the fitted network, with the genes that a search finds or else the paper's medians."""
    genes, settings = MEDIANS[recipe.kind], {}
    if recipe.search:
        search = Search(dataset, recipe)
        genes, settings = search.run(), {"fitness_by_generation": search.history}
    network = Network.trained(recipe.kind, genes, dataset, recipe.seed)
    return Stage(network.write, {name: getattr(genes, name) for name in gene_names(recipe.kind)} | settings)


def decode(kind: SpectraKind, chromosome: list[float]) -> Genes:
    """Return the genes that a chromosome stands for, with the stride in positions."""
    genes = dict(zip(gene_names(kind), chromosome, strict=True))
    if "stride" in genes:
        genes["stride"] = 2 + int(genes["stride"] * (genes["filter_size"] - 1))
    return Genes()._replace(**genes)


class Search:
    """The same seed breeds the same individuals, so the known fitnesses are all that resuming needs."""

    def __init__(self, dataset: TrainingSet, recipe: SpectraRecipe) -> None:
        self._recipe, self.history = recipe, []
        self.training, self.validation = map(dataset.subset, dataset.folds(_VALIDATION_FOLDS, recipe.seed)[0])
        self.fitness: dict[Genes, float] = {}
        run = content_id(
            *(np.ascontiguousarray(part).tobytes() for part in dataset), str(recipe.seed).encode()
        )
        self._path = recipe.checkpoints and recipe.checkpoints / f"{recipe.kind}-{run}.json"
        if self._path and self._path.exists():
            self.fitness = read_fitness(self._path)

    def run(self) -> Genes:
        """Return the fittest genes of the last generation. `history` gets each generation's best accuracy."""
        recipe, population = self._recipe, []
        for generation in tracked(range(recipe.generations), f"Searching {recipe.kind}", recipe.generations):
            random = Random(f"{recipe.seed} {generation}")
            population = (
                self._breed(population, random)
                if population
                else [self._draw(random) for _ in range(recipe.individuals)]
            )
            self._measure([decode(recipe.kind, chromosome) for chromosome in population])
            population.sort(key=lambda chromosome: -self.fitness[decode(recipe.kind, chromosome)])
            self.history.append(round(self.fitness[decode(recipe.kind, population[0])], 4))
        return decode(recipe.kind, population[0])

    def _draw(self, random: Random) -> list[float]:
        return [_DRAWS[name](random) for name in gene_names(self._recipe.kind)]

    def _breed(self, ranked: list[list[float]], random: Random) -> list[list[float]]:
        """The fitter half survives, and each of them has one child with any individual, by one-point crossover.

        Stored checkpoints resume only while the draws keep this order.
        """
        elite = ranked[: -(-len(ranked) // 2)]
        mates = [random.choice(ranked) for _ in ranked[len(elite) :]]
        cuts = [random.randint(1, len(mate) - 1) for mate in mates]
        children = [one[:cut] + mate[cut:] for one, mate, cut in zip(elite, mates, cuts, strict=False)]
        return elite + [self._draw(random) if random.random() < MUTATION else child for child in children]

    def _measure(self, population: list[Genes]) -> None:
        def accuracy(genes: Genes) -> float:
            network = Network.trained(self._recipe.kind, genes, self.training, self._recipe.seed)
            scores = network.scores(self.validation.values)
            return float(
                np.mean(scores.argmax(axis=1) == self.validation.targets) * np.isfinite(scores).all()
            )

        def work(genes: Genes) -> int:
            layers, _ = build_layers(
                self._recipe.kind, genes, self.training.values.shape[1], self.training.classes
            )
            return genes.epochs * sum(
                one["windows"] * one["size"] * one["channels"] * one["outputs"] for one in layers
            )

        # Long runs first, so that the threads end together.
        new = sorted(set(population) - set(self.fitness), key=work, reverse=True)
        with threadpool_limits(1, user_api="blas"), ThreadPoolExecutor(thread_count()) as pool:
            self.fitness.update(zip(new, pool.map(accuracy, new), strict=True))
        if self._path and new:
            write_json(self._path, {"format_version": FORMAT_VERSION, "fitness": list(self.fitness.items())})


def read_fitness(path: Path) -> dict[Genes, float]:
    """Return a checkpoint's validation accuracy, from 0 to 1, for each individual that it has measured."""
    with reading(path, "checkpoint"):
        saved = json.loads(read_limited(path, 2**26))
        check_version(saved.get("format_version"), FORMAT_VERSION)
        return {Genes(*genes): float(fitness) for genes, fitness in saved["fitness"]}
