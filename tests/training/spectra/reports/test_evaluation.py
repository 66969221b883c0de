import json
from dataclasses import replace

import pytest
from scipy import stats

from support import simulated_spectra, succeed, write_spectra


def test_the_report_compares_kinds_and_keeps_names_as_text(tmp_path):
    spectra = [replace(s, label=s.label.replace("low", "<b>$low$")) for s in simulated_spectra()]
    table = write_spectra(tmp_path / "t.csv", spectra)
    succeed(
        "spectra",
        "evaluate",
        table,
        "--kind",
        "pca-lda",
        "--kind",
        "tree",
        "--cascade",
        "--repeats",
        2,
        "--out",
        tmp_path,
    )
    figures, page = (
        json.loads((tmp_path / "metrics.json").read_text()),
        (tmp_path / "report.html").read_text(),
    )
    assert min(figures["mean"]["overall_accuracy"], figures["mean"]["macro_f1"]) > 0.9
    assert ("<b>" not in page, "&lt;b&gt;" in page, figures["leak"]) == (True, True, None)
    first, tree = figures["kinds"].values()
    gap = tree["per_spectrum"]["figures"]["auc"] - first["per_spectrum"]["figures"]["auc"]
    assert tree["against_first"]["auc"]["difference"] == pytest.approx(gap)
    peak = next(peak for peak in figures["peaks"] if abs(peak["wavenumber"] - 1000) < 10)
    assert peak["mann_whitney_p"]["<b>$low$ / benign"] == pytest.approx(
        stats.mannwhitneyu(range(6), range(6, 12)).pvalue
    )


def test_the_report_names_the_choice_and_the_misgraded(tmp_path):
    spectra = [replace(s, label="benign") if s.subject == "S0-2" else s for s in simulated_spectra(scans=2)]
    table = write_spectra(tmp_path / "t.csv", spectra)
    succeed("spectra", "evaluate", table, "--kind", "auto", "--folds", 3, "--repeats", 1, "--out", tmp_path)
    misgraded = json.loads((tmp_path / "metrics.json").read_text())["kinds"]["auto"]["misgraded"]
    assert {"subject": "S0-2", "class": "benign", "tested": 1, "graded_as": {"high": 1}} in misgraded
    page = (tmp_path / "report.html").read_text()
    assert all(text in page for text in ("S0-2", "despike, align", "model pca-", "What spoke for high"))
