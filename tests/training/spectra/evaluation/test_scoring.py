import numpy as np
import pytest

from cortimap.training.spectra.evaluation.scoring import aggregated_accuracy


def test_the_aggregated_accuracy_of_claras_own_tables():
    confusion = np.array([[31, 0, 0, 0], [4, 20, 0, 0], [0, 0, 99, 0]])
    found = aggregated_accuracy(confusion, np.array([True, True, False]))
    assert found == pytest.approx({"first_stage": 1, "second_stage": 0.9273, "aggregated": 0.974}, abs=1e-4)
