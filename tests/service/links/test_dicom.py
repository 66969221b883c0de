import io
import subprocess
import zipfile
from pathlib import Path

import highdicom
import numpy as np
import pydicom
import pytest

from support import eventually, free_port, refusal, run, succeed

NAME = "Muñoz Ødegård^Zoë"


@pytest.fixture
def archive(program, tmp_path):
    """A real storescp: its address, and the folder that it fills."""
    port, folder = free_port(), tmp_path / "archive"
    folder.mkdir()
    tools = Path(program("dcmdump")).parent  # pynetdicom installs a storescp of its own.
    with subprocess.Popen([tools / "storescp", "-od", folder, str(port)]) as process:
        eventually(
            lambda: (
                subprocess.run([tools / "echoscu", "127.0.0.1", str(port)], capture_output=True).returncode
                == 0
            )
        )
        yield f"ARCHIVE@127.0.0.1:{port}", folder
        process.kill()


# pynetdicom leaves the socket of a refused connection open.
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_snapshot_is_valid_dicom_and_reaches_an_archive(serve_simulator, archive, program, tmp_path):
    server = serve_simulator("--dicom-peer", archive[0])
    name = server.ok("POST", "/v1/snapshots")["name"]
    content = server.ok(
        "POST", f"/v1/snapshots/{name}/dicom?send=true", {"patient_id": "P1", "patient_name": NAME}
    )
    zipfile.ZipFile(io.BytesIO(content)).extractall(tmp_path / "rest")
    for path in (tmp_path / "rest").iterdir():
        verdict = subprocess.run(
            [program("dciodvfy"), path], capture_output=True, text=True, errors="replace"
        ).stderr
        assert "Error" not in verdict, verdict
        assert ("Segmentation" if "segmentation" in path.name else "SCImage") in verdict
    stored = [pydicom.dcmread(path) for path in archive[1].iterdir()]
    assert [(str(dataset.PatientName), "SIMULATED" in dataset.SeriesDescription) for dataset in stored] == [
        (NAME, True)
    ] * 4

    folder = server.data / "snapshots" / name
    segmentation = highdicom.seg.segread(tmp_path / "rest" / "segmentation.dcm")
    source = pydicom.dcmread(tmp_path / "rest" / "picture.dcm").SOPInstanceUID
    tumour = segmentation.get_pixels_by_source_instance(
        [source], segment_numbers=segmentation.get_segment_numbers("tumour")
    )
    assert np.array_equal(tumour[0, ..., 0], np.load(folder / "labels.npy") == 2)

    export = ["export", folder, "--out", tmp_path / "cli", "--patient-id", "P1"]
    succeed(*export, "--send", archive[0])
    assert len(list(archive[1].iterdir())) == 8
    status, _, errors = run(*export, "--send", f"NOBODY@127.0.0.1:{free_port()}")
    assert (status, "does not answer" in errors) == (2, True)
    assert "patient_name" in refusal(*export, "--patient-name", "a\\b")
    assert "patient_name" in refusal(*export, "--patient-name", "a^b^c^d^e^f")
    assert "patient_id" in refusal(*export, "--patient-id", " ")
