"""Models made elsewhere: ONNX files, and scikit-learn classifiers."""
