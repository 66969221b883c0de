import json
from pathlib import Path

import onnx
import pytest

from cortimap.core.errors import InputError
from cortimap.models.maps.summary import evidence_notes
from cortimap.models.model import Model

VERSION_1 = Path(__file__).parents[1] / "formats" / "v1"


def rewritten(content, **fields):
    model = onnx.load_model_from_string(content)
    for entry in model.metadata_props:
        if entry.key in fields:
            entry.value = json.dumps(fields[entry.key])
    return Model(model.SerializeToString(), "rewritten")


@pytest.mark.parametrize(("name", "remedy"), [("svm", "train it again"), ("taught", "teach it again")])
def test_a_version_1_model_opens_but_no_longer_shows_healthy(name, remedy):
    model = Model.load(VERSION_1 / f"{name}.onnx")
    assert list(model.card.rules.minimum_odds) == [2, 3, 4]
    assert remedy in evidence_notes(model.card)[0]
    assert model.with_card().card == model.card


def test_a_version_1_model_with_names_of_its_own_shows_nothing():
    classes = {1: "normal tissue", 2: "tumour", 3: "venous", 4: "arterial"}
    assert not rewritten((VERSION_1 / "svm.onnx").read_bytes(), classes=classes).card.rules.minimum_odds


def test_rules_about_a_class_that_the_model_lacks_are_refused(svm):
    with pytest.raises(InputError, match="label 9"):
        rewritten(svm.content, roles={9: "harmless"})
