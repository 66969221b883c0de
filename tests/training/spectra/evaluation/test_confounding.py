import json
from dataclasses import replace

import numpy as np
import pytest

from cortimap.core.errors import InputError
from cortimap.spectra.choices import SpectraProtocol, Technique
from cortimap.spectra.preparation import Preparation
from cortimap.training.spectra.evaluation.confounding import confounders
from cortimap.training.spectra.evaluation.cross_validation import ValidationPlan
from cortimap.training.spectra.samples import Samples
from support import simulated_spectra, succeed

SPECTRA = simulated_spectra(18, 2)
RESAMPLING = Preparation(low=616, high=1784, points=147, technique=Technique.RAMAN)


def measured(change):
    """`change` gives a scan's fields from its subject's number, of which the class is the rest by 3, and its own."""
    return Samples.of([replace(s, **change(*divmod(n, 2))) for n, s in enumerate(SPECTRA)], RESAMPLING)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda subject, _: {"instrument": "AB"[subject % 3 == 0]}, ["instrument"]),
        (lambda subject, _: {"site": "ABC"[subject % 3], "instrument": "AB"[subject % 2]}, ["site"]),
        (lambda subject, _: {"date": f"2026-0{subject % 3 + 1}-{subject + 10} 09:30"}, ["month"]),
        (lambda subject, _: {"date": f"{subject + 1}.5.2026"}, []),
        (lambda _, scan: {"instrument": "AB"[scan]}, []),
        (
            lambda subject, _: {"wavenumbers": SPECTRA[0].wavenumbers + 6 * (subject % 3)},
            ["measured axis", "drift of the axis"],
        ),
    ],
)
def test_what_predicts_the_label_is_named(change, expected):
    assert list(confounders(measured(change))) == expected


def test_a_held_out_instrument_and_its_subjects_are_not_trained_on():
    plan = ValidationPlan(SpectraProtocol.UNSEEN_INSTRUMENT)
    for change in (
        lambda subject, _: {"instrument": "AB"[subject % 2]},
        lambda _, scan: {"instrument": "AB"[scan]},
    ):
        samples = measured(change)
        splits = list(plan.splits(samples))
        assert sorted(np.concatenate([split.test for split in splits])) == list(range(36))
        for _, test, idle in splits:
            for groups in (samples.subjects, samples.circumstance("instrument")):
                assert not set(groups[test]) & set(np.delete(groups, [*test, *idle]))
    with pytest.raises(InputError, match="label and instrument are confounded"):
        list(plan.splits(measured(lambda subject, _: {"instrument": "AB"[subject % 3 == 0]})))


def test_one_tissue_labelled_by_instrument_is_reported(tmp_path):
    lines = ["file,label,subject,Instrument"]
    for number, spectrum in enumerate(s for s in simulated_spectra(24, 1) if s.label == "benign"):
        response = 1 + number % 2 * spectrum.wavenumbers / 1000
        np.savetxt(tmp_path / f"{number}.txt", np.c_[spectrum.wavenumbers, spectrum.values * response])
        lines.append(f"{number},{('normal', 'tumour')[number % 2]},P{number},{'AB'[number % 2]}")
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    out, warning = tmp_path / "out", "Label and instrument are confounded"
    assert warning in succeed(
        "spectra", "evaluate", tmp_path, "--kind", "pca-lda", "--repeats", 1, "--out", out
    )
    assert warning in (out / "report.html").read_text("utf-8")
    assert json.loads((out / "metrics.json").read_text("utf-8"))["confounded_with"] == ["instrument"]
    assert warning in succeed(
        "spectra", "train", tmp_path, "--kind", "lda", "--folds", 0, "--out", out / "m.onnx"
    )
    succeed("spectra", "predict", tmp_path / "0.txt", "--model", out / "m.onnx", "--out", out)
    assert warning in (out / "report.html").read_text("utf-8")
