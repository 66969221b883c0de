import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from cortimap.core.errors import InputError
from cortimap.models.model import Model
from cortimap.models.teaching.blank import blank_model


def doubled(model):
    model.graph.initializer[2].CopyFrom(
        numpy_helper.from_array(2 * numpy_helper.to_array(model.graph.initializer[2]), "membership")
    )


def without_softmax(model):
    model.graph.node[1].op_type = "Relu"
    del model.graph.node[1].attribute[:]


def in_double_precision(model):
    model.graph.initializer[1].CopyFrom(numpy_helper.from_array(np.zeros(7), "biases"))


def of_a_future_opset(model):
    model.opset_import[0].version = 99


def taking_integers(model):
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.INT32


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (doubled, "sum to 1"),
        (without_softmax, "sum to 1"),
        (in_double_precision, "ONNX Runtime refuses"),
        (of_a_future_opset, "ONNX Runtime refuses"),
        (taking_integers, "ONNX Runtime refuses"),
    ],
)
def test_an_unsound_graph_is_refused_on_loading(change, message, tmp_path):
    model = onnx.load_model_from_string(blank_model(5, None).content)
    change(model)
    onnx.save(model, tmp_path / "model.onnx")
    with pytest.raises(InputError, match=message):
        Model.load(tmp_path / "model.onnx")
