import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from cortimap.core.choices import SpectraKind
from cortimap.core.tissue import UNDECIDED
from cortimap.spectra.explanation import activation_profile
from cortimap.spectra.formats.files import read_spectra
from cortimap.spectra.grader import Grader, decide
from support import refusal, simulated_spectra, succeed

PEAKS = np.array([750, 1000, 1250, 1450, 1650])


def predicted(model, *files):
    return list(
        map(json.loads, succeed("spectra", "predict", *files, "--model", model, "--json").splitlines())
    )


def accuracy(grades, table):
    return np.mean([g["grade"] == s.label for g, s in zip(grades, read_spectra(table), strict=True)])


@pytest.mark.parametrize("cascade", [[], ["--second-stage", "Benign,low"]], ids=["flat", "cascade"])
@pytest.mark.parametrize("kind", [kind for kind in SpectraKind if kind != SpectraKind.CLARA])
def test_every_kind_grades_new_subjects(kind, cascade, table, new_table, tmp_path):
    model = tmp_path / "model.onnx"
    succeed("spectra", "train", table, "--kind", kind, "--steps", 60, "--folds", 0, "--out", model, *cascade)
    grades = predicted(model, new_table)
    assert accuracy(grades, new_table) >= 0.7
    assert all(sum(g["probabilities"].values()) == pytest.approx(1, abs=1e-4) for g in grades if g["grade"])
    grader = Grader.load(model)
    assert grader.card.second_stage == ([1, 3] if cascade else [])
    assessment = grader.assess(read_spectra(new_table))
    support = grader.explain(assessment, np.flatnonzero(assessment.shown == 2).tolist())
    assert np.abs(grader.card.preparation.wavenumbers[support.argmax()] - PEAKS).min() < 60


def test_clara_runs_both_stages_without_torch_and_over_http(table, new_table, tmp_path, serve):
    model = tmp_path / "clara.onnx"
    succeed("spectra", "train", table, "--kind", "clara", "--steps", 60, "--image-steps", 1, "--out", model)
    card = Grader.load(model).card
    assert (len(card.second_stage), card.provenance.settings["stages"][1]["backbone"]) == (
        2,
        "microsoft/resnet-18",
    )
    script = (
        "import sys, cortimap.cli.main as m; m.app(standalone_mode=False); sys.exit('torch' in sys.modules)"
    )
    command = ["spectra", "predict", new_table, "--model", model, "--json", "--explain", tmp_path / "maps"]
    output = subprocess.run([sys.executable, "-c", script, *command], capture_output=True, check=True).stdout
    grades = list(map(json.loads, output.splitlines()))
    assert accuracy(grades, new_table) >= 0.7
    explained = [grade for grade in grades if grade["activation"]]
    assert len(list((tmp_path / "maps").glob("*.png"))) == len(explained) >= 8
    assert {grade["grade"] for grade in explained if max(grade["activation"]) == 1} == {
        "benign",
        "low",
        "high",
    }

    served = (
        serve("--model", model)
        .ready()
        .ok("POST", "/v1/spectra/classify?explain=true", content=new_table.read_bytes())
    )
    assert [grade["grade"] for grade in served["grades"]] == [grade["grade"] for grade in grades]


def test_unsound_spectra_get_no_grade(grading_model, monkeypatch):
    good = simulated_spectra(1, 1, seed=2)[0]
    axis, values = good.wavenumbers, good.values

    def keeping(points):
        return replace(good, wavenumbers=axis[points], values=values[points])

    cases = [
        ("it is saturated", replace(good, values=np.minimum(values, np.sort(values)[-4]))),
        ("it is saturated", replace(good, values=np.where(axis == 1000, np.inf, values))),
        ("it is empty", replace(good, values=0 * values)),
        ("it is empty", replace(good, values=np.nan * values)),
        ("it has missing values", replace(good, values=np.where(axis == 1000, np.nan, values))),
        ("it covers 600 to 1768 cm⁻¹, not 616 to 1784", keeping(axis < 1770)),
        ("it covers 632 to 1800 cm⁻¹, not 616 to 1784", keeping(axis > 630)),
        ("it has a gap of 40 cm⁻¹ between two points", keeping((axis <= 840) | (axis >= 880))),
        ("it is unlike the training data", replace(good, values=values + (axis > 1100) * np.ptp(values))),
    ]
    grader = Grader.load(grading_model)
    assessment = grader.assess([good, *(spectrum for _, spectrum in cases)])
    first, *others = grader.grades(assessment)
    assert first.grade == "benign"
    assert [(g.grade, g.probabilities, g.reason) for g in others] == [(None, None, why) for why, _ in cases]
    assert assessment.shown.tolist() == [1] + [UNDECIDED] * len(cases)

    monkeypatch.setattr(grader, "_run", lambda values: [np.full((len(values), 3), np.nan)])
    (overflowed,) = grader.grades(grader.assess([good]))
    assert (overflowed.grade, overflowed.probabilities) == (None, None)


def test_stock_onnx_runtime_gives_the_same_probabilities(table, new_table, tmp_path):
    grading_model = tmp_path / "model.onnx"
    succeed(
        "spectra", "train", table, "--kind", "pca-lda", "--no-align", "--folds", 0, "--out", grading_model
    )
    values = np.array([spectrum.values for spectrum in read_spectra(new_table)], np.float32)
    prepared = (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, keepdims=True)
    session = onnxruntime.InferenceSession(grading_model, providers=["CPUExecutionProvider"])
    found = Grader.load(grading_model).assess(read_spectra(new_table)).probabilities
    np.testing.assert_allclose(session.run(None, {"spectrum": prepared})[0], found, atol=1e-4)


def test_from_instrument_files_and_a_label_sheet(tmp_path):
    lines = ["Biopsies, spring", "", "File;Diagnosis;Patient"]
    for spectrum in simulated_spectra(9, 3):
        np.savetxt(tmp_path / spectrum.name, np.c_[spectrum.wavenumbers, spectrum.values][::-1])
        if spectrum.name.endswith(".0"):
            label = spectrum.label.upper() if len(lines) > 8 else spectrum.label
            lines.append(f"{spectrum.subject.lower()};{label};{spectrum.subject}")
    sheet, model = tmp_path / "Labels.csv", tmp_path / "out" / "model.onnx"
    sheet.write_text("\r\n".join(lines))
    command = [
        "spectra",
        "train",
        tmp_path,
        "--kind",
        "lda",
        "--median",
        "--merge",
        "benign,low",
        "--out",
        model,
    ]
    assert "9 spectra of benign+low, high" in succeed(*command)
    (grade,) = predicted(model, *tmp_path.glob("S0-2.*"))
    assert (grade["name"], grade["grade"]) == ("S0-2", "high")
    for folder, source in (("a", "S0-0.0"), ("b", "S0-2.0")):
        (tmp_path / "out" / folder).mkdir()
        (tmp_path / "out" / folder / "scan.txt").write_bytes((tmp_path / source).read_bytes())
    apart = predicted(model, tmp_path / "out" / "a", tmp_path / "out" / "b")
    assert [(grade["name"][-6:], grade["grade"]) for grade in apart] == [
        ("a/scan", "benign+low"),
        ("b/scan", "high"),
    ]
    succeed("spectra", "convert", tmp_path, "--out", tmp_path / "out" / "all.csv")
    assert {spectrum.subject for spectrum in read_spectra(tmp_path / "out" / "all.csv")} == {
        f"S0-{n}" for n in range(9)
    }
    sheet.write_text("\n".join([*lines, "S0-1.2;high;S9"]))
    assert "line 13: S0-1.2 is listed in line 5 too" in refusal(*command)
    sheet.write_text("\n".join([*lines, "lost.spc;high;S9"]))
    assert "line 13: 'lost.spc' is not in" in refusal(*command)


def test_grading_beside_live_maps(serve_simulator, grading_model, new_table, models):
    server = serve_simulator("--model", grading_model)
    reply = server.ok("POST", "/v1/spectra/classify", content=new_table.read_bytes())
    assert accuracy(reply["grades"], new_table) >= 0.9
    assert reply["model"]["accuracy"]["patients"] == 18
    assert [verdict["grade"] for verdict in reply["verdicts"]] == [
        grade["grade"] for grade in reply["grades"]
    ]
    for form, start in (("csv", "sample,subject,grade"), ("html", "24 samples")):
        assert (
            start in server.post(f"/v1/spectra/classify?format={form}", content=new_table.read_bytes()).text
        )
    assert server.post("/v1/spectra/classify", content=b"hello").status_code == 422
    assert server.post("/v1/spectra/classify?model=other", content=b"").status_code == 404
    assert "takes a cube" in refusal("spectra", "predict", new_table, "--model", models / "svm.onnx")
    assert "takes a spectrum" in refusal("classify", new_table, "--model", grading_model, "--out", "unused")


def test_a_cascade_decides_stage_by_stage():
    probabilities, labels = np.array([[0.29, 0.31, 0.4], [np.nan] * 3]), np.array([1, 2, 3])
    assert decide(probabilities, labels, []).tolist() == [3, 255]
    assert decide(probabilities, labels, [1, 2]).tolist() == [2, 255]


def test_an_activation_maps_columns_become_wavenumbers():
    planes = np.zeros((2, 7, 7))
    planes[1, :, 5], planes[0, 2, 1] = 1, 9
    along = activation_profile(planes, 1, 700)
    assert (round(along.argmax(), -1), along[:400].max()) == (550, 0)
