import json
from pathlib import Path

import numpy as np

from support import ROOT, succeed

STORED = Path(__file__).parents[1] / "formats" / "v1"


def kinds_of(*paths):
    described = map(json.loads, succeed("info", "--json", *paths).splitlines())
    return {Path(facts["file"]).name: facts["holds"] for facts in described}


def test_everything_that_the_first_release_stored_is_described():
    paths = list(STORED.rglob("*"))
    kinds = kinds_of(*paths)
    assert set(kinds) == {path.name for path in paths}
    assert "JSON" not in kinds.values()
    expected = {
        "svm.labels.npy": "labels",
        "map.png": "a colour picture",
        "cube.npy": "a cube",
        "case.json": "a case",
        "20270104-114325-3c23": "a case",
        "audit.jsonl": "an audit trail",
    }
    assert {name: kinds[name] for name in expected} == expected


def test_what_the_commands_write_is_described(tmp_path):
    succeed("classify", STORED / "cube.npy", "--model", STORED / "svm.onnx", "--out", tmp_path)
    succeed("export", STORED / "recording.mcap", "--out", tmp_path / "case.mp4")
    succeed("export", next(STORED.glob("data/cases/*/snapshots/*")), "--patient-id", "7", "--out", tmp_path)
    np.save(tmp_path / "change.npy", np.float32([[np.nan, -4.5, 20]]))
    assert set(kinds_of(*tmp_path.iterdir(), ROOT / "deploy" / "cortimap.toml").values()) == {
        "labels",
        "a colour picture",
        "a map's summary",
        "a video",
        "DICOM Secondary Capture Image",
        "DICOM Segmentation",
        "an array",
        "settings",
    }
