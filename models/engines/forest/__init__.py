"""Random forests, from their ONNX graph to compiled kernels."""
