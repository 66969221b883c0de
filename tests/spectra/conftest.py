import pytest

from support import simulated_spectra, succeed, write_spectra


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    return write_spectra(tmp_path_factory.mktemp("spectra") / "table.csv", simulated_spectra())


@pytest.fixture(scope="session")
def new_table(tmp_path_factory):
    """Subjects whom no model has seen."""
    return write_spectra(
        tmp_path_factory.mktemp("spectra") / "new.csv", simulated_spectra(subjects=6, seed=1)
    )


@pytest.fixture(scope="session")
def grading_model(table):
    succeed("spectra", "train", table, "--kind", "pca-lda", "--out", table.with_name("grades.onnx"))
    return table.with_name("grades.onnx")
