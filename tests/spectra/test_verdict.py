import csv
import io
from dataclasses import replace

import numpy as np
from PIL import Image

from cortimap.models.maps.colours import class_colours
from cortimap.spectra.grader import Grader
from cortimap.spectra.verdict import verdicts_of
from support import simulated_spectra, succeed, write_spectra

BENIGN, LOW, HIGH = (replace(s, label="", subject="") for s in simulated_spectra(3, 1, seed=1))
EMPTY = replace(BENIGN, values=0 * BENIGN.values)


def test_a_verdict_needs_half_of_the_scans_and_most_of_their_votes(grading_model):
    samples = {"clear": [LOW, LOW, LOW, BENIGN, EMPTY], "split": [LOW, HIGH], "spoilt": [HIGH, EMPTY, EMPTY]}
    grader = Grader.load(grading_model)
    scans = [replace(scan, sample=name) for name, own in samples.items() for scan in own]
    clear, split, spoilt = verdicts_of(grader, grader.assess(scans))
    assert (clear.grade, clear.agreement) == ("low", 0.75)
    assert clear.text.endswith("5 scans, 75% agree: 1 benign, 3 low, 1 without a grade")
    assert (split.grade, split.probabilities, split.reason) == (None, None, "its scans disagree")
    assert (spoilt.grade, spoilt.reason) == (None, "most of its scans have none (2 because it is empty)")


def test_a_map_gives_a_verdict_tables_a_page_and_a_picture(grading_model, tmp_path):
    name = "=<b>$x$"
    scans = [
        replace(HIGH if (x, y) == (4, 0) else BENIGN, name=f"{x} {y}", sample=name, position=(x, y))
        for x in (0, 2, 4)
        for y in (0, 2)
    ]
    table, out = write_spectra(tmp_path / "map.csv", scans), tmp_path / "out"
    (line,) = succeed("spectra", "predict", table, "--model", grading_model, "--out", out).splitlines()
    assert line.startswith(f"{name}: benign (")
    (verdict,), rows = (
        list(csv.DictReader(io.StringIO((out / file).read_text("utf-8-sig"))))
        for file in ("verdicts.csv", "scans.csv")
    )
    assert (verdict["sample"], verdict["agreement"], verdict["scans high"]) == (f"'{name}", "0.8333", "1")
    assert [(row["x"], row["y"]) for row in rows if row["grade"] == "high"] == [("4.0", "0.0")]
    page = (out / "report.html").read_text("utf-8")
    assert ("=&lt;b&gt;$x$: benign" in page, "outvoted" in page, page.count("<img")) == (True, True, 2)
    picture = np.array(Image.open(next(out.glob("*.map.png"))).convert("RGB"))
    colours = class_colours(Grader.load(grading_model).card.classes)
    benign, high = (np.argwhere((picture == colours[label]).all(axis=2)) for label in (1, 2))
    assert round(len(benign) / len(high)) == 5
    assert (np.sign(high.mean(axis=0) - benign.mean(axis=0)) == (-1, 1)).all()  # At the top right.


def test_tables_that_use_the_same_names_are_told_apart(grading_model, tmp_path):
    unlabelled = {"label": "", "subject": "", "sample": ""}
    left = [replace(BENIGN, name=name, **unlabelled) for name in ("scan 1", "margin")]
    write_spectra(tmp_path / "left.csv", left)
    write_spectra(tmp_path / "right.csv", [replace(HIGH, name="scan 1", **unlabelled)])
    lines = succeed("spectra", "predict", tmp_path, "--model", grading_model).splitlines()
    assert [line.split(" (")[0] for line in lines] == [
        "left.csv: scan 1: benign",
        "margin: benign",
        "right.csv: scan 1: high",
    ]
