"""The wavelet picture, CLARA over HTTP, and the genetic search, beside ssqueezepy and plain torch."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from ssqueezepy import ssq_cwt

from cortimap.core.choices import SpectraKind
from cortimap.spectra.formats.tables import table_bytes
from cortimap.spectra.wavelet import VOICES, jet_image, network_input
from cortimap.training.spectra.clara.image import Features, wavelet_for
from cortimap.training.spectra.recipe import SpectraRecipe
from cortimap.training.spectra.selu.network import Network, build_layers
from cortimap.training.spectra.selu.search import Search
from cortimap.training.spectra.training_set import TrainingSet
from tests.support import Server

from .common import DATA, cortimap, print_race, race, run_parts, seconds
from .live import caller
from .plain_torch import PlainNetwork
from .spectra_validation import open_set


def clara(folder: Path) -> None:
    samples, model = open_set("raman-saliva-covid"), folder / "clara.onnx"
    row = samples.usable[0]
    values = samples.prepared(SpectraRecipe(SpectraKind.CLARA).preparation(samples.resampling))[row]
    data = DATA / "spectra" / "sets" / "raman-saliva-covid.npz"
    cortimap("spectra", "train", data, "--kind", "clara", "--steps", 10, "--image-steps", 0, "--out", model)
    features, sizes = Features("microsoft/resnet-18"), (4 * ((len(values) - 5) // 3), 1024, 256, 128, 2)
    first = torch.nn.Sequential(
        torch.nn.Conv1d(1, 4, 6),
        torch.nn.MaxPool1d(3),
        torch.nn.Flatten(),
        *map(torch.nn.Linear, sizes, sizes[1:]),
    )

    def their_picture(**settings: object) -> np.ndarray:
        return jet_image(np.abs(ssq_cwt(values, **settings)[0]))

    @torch.inference_mode()
    def plain_route() -> None:
        first(torch.from_numpy(values)[None, None])
        features.backbone(torch.from_numpy(network_input(their_picture(scales="log", nv=VOICES)))[None])

    pictures = {
        "ours": partial(wavelet_for(len(values)).image, values),
        "ssqueezepy, the paper's settings": partial(their_picture, scales="log", nv=VOICES),
        "its defaults": their_picture,
    }
    server = Server(folder, "--model", model).ready()
    try:
        body = table_bytes(
            samples.resampling.wavenumbers, samples.resampled.values[[row]], samples.scans[row]
        )
        grading = race(
            {
                "ours": caller(server, "POST", "/v1/spectra/classify", body),
                "ssqueezepy and torch": plain_route,
            }
        )
    finally:
        server.stop()
    print_race(
        "CLARA, 991 points", [("Wavelet picture", race(pictures)), ("Both stages; ours over HTTP", grading)]
    )


def search(_folder: Path) -> None:
    samples, rows = open_set("ftir-brain"), []
    dataset = TrainingSet(
        samples.prepared(SpectraRecipe(SpectraKind.FNN2).preparation(samples.resampling)),
        samples.labels - 1,
        samples.subjects,
    )

    def one_by_one(kind: SpectraKind, done: Search) -> None:
        """Each different individual once."""
        random, (values, targets, _) = np.random.default_rng(0), done.training
        for genes in done.fitness:
            network = PlainNetwork(
                Network.untrained(*build_layers(kind, genes, values.shape[1], dataset.classes), random)
            )
            orders = np.array([random.permutation(len(values)) for _ in range(genes.epochs)])
            network.fit(values, targets, orders, genes.learning_rate, genes.epsilon)

    Search(dataset, SpectraRecipe(SpectraKind.FNN2, individuals=2, generations=1)).run()
    for kind in (SpectraKind.FNN4, SpectraKind.RNN, SpectraKind.FTIR_CNN):
        ours = Search(dataset, SpectraRecipe(kind, individuals=8, generations=2))
        rows.append(
            (
                f"`{kind}`",
                {"ours": seconds(ours.run), "plain torch": seconds(partial(one_by_one, kind, ours))},
            )
        )
    print_race("The genetic search: 8 individuals, 2 generations", rows, "s")


if __name__ == "__main__":
    run_parts(__doc__, [clara, search])
