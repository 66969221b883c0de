import json
from dataclasses import replace

from cortimap.training.spectra.evaluation import ensemble
from cortimap.training.spectra.train import train
from support import simulated_spectra, succeed, write_spectra


def test_an_ensemble_is_torn_over_a_sample_between_two_grades(tmp_path):
    table = write_spectra(tmp_path / "table.csv", simulated_spectra())
    benign, low = simulated_spectra(2, 1, seed=5)
    between = replace(
        low, name="between", values=benign.values / benign.values.std() + low.values / low.values.std()
    )
    disputed = write_spectra(tmp_path / "d.csv", [low, between])
    succeed("spectra", "dispute", table, "--disputed", disputed, "--members", 6, "--out", tmp_path)
    clear, torn = (
        s["probabilities"]["low"] for s in json.loads((tmp_path / "ensemble.json").read_text())["samples"]
    )
    assert clear["lowest"] > 0.5
    assert torn["highest"] - torn["lowest"] > clear["highest"] - clear["lowest"]
    assert (tmp_path / "ensemble.png").read_bytes().startswith(b"\x89PNG")


def test_no_member_trains_on_a_disputed_samples_subject(tmp_path, monkeypatch):
    spectra, subjects = simulated_spectra(), set()

    def watched(*arguments):
        member = train(*arguments)
        subjects.update(member.card.provenance.patients)
        return member

    monkeypatch.setattr(ensemble, "train", watched)
    by_values = replace(spectra[0], name="a", subject="")
    by_name = replace(spectra[4], values=spectra[4].values + 1, subject="")
    by_subject = replace(spectra[8], values=spectra[8].values + 1, name="c")
    table = write_spectra(tmp_path / "table.csv", spectra)
    disputed = write_spectra(tmp_path / "d.csv", [by_values, by_name, by_subject])
    succeed(
        "spectra",
        "dispute",
        table,
        "--disputed",
        disputed,
        "--kind",
        "lda",
        "--members",
        4,
        "--out",
        tmp_path,
    )
    assert subjects == {f"S0-{number}" for number in range(3, 18)}
