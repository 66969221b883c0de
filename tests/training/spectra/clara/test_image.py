import onnx
import pytest

from support import refusal, simulated_spectra, succeed, write_spectra


@pytest.mark.parametrize("family", ["EfficientNet", "RegNet"])  # RegNet-Y has squeeze-and-excitation blocks.
def test_another_backbone_can_be_named(family, tmp_path):
    import transformers

    small = {"depths": [1], "hidden_sizes": [8], "embedding_size": 8, "groups_width": 4}
    if family == "EfficientNet":
        small = {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128}
    transformers.AutoModel.from_config(getattr(transformers, f"{family}Config")(**small)).save_pretrained(
        tmp_path / "net"
    )
    table = write_spectra(tmp_path / "few.csv", simulated_spectra(6, 2))
    command = [
        "spectra",
        "train",
        table,
        "--kind",
        "clara",
        "--steps",
        2,
        "--image-steps",
        0,
        "--out",
        tmp_path / "m.onnx",
    ]
    succeed(*command, "--backbone", tmp_path / "net")
    operators = {node.op_type for node in onnx.load(tmp_path / "m.onnx").graph.node}
    assert "Sigmoid" in operators, "both families gate their targets"
    (tmp_path / "net" / "model.safetensors").rename(tmp_path / "net" / "pytorch_model.bin")
    assert "safetensors" in refusal(*command, "--backbone", tmp_path / "net")
