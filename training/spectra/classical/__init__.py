"""The scikit-learn models, and the automatic choice among them."""
