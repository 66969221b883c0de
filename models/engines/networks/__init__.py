"""Our two networks, from their ONNX graphs to compiled kernels."""
