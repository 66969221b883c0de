import json
from dataclasses import replace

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
