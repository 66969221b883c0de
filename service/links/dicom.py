"""A snapshot as a DICOM Secondary Capture with a Segmentation, and sending both by C-STORE."""

import io
from importlib.metadata import version
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from ...core.errors import InputError, require_extra
from ...core.tissue import NO_READING
from ..cases.snapshots import Snapshot
from ..faults import UnavailableError

_TEXT = r"^[^\\\x00-\x1f]*$"
_PRIVATE_SCHEME = "99CORTIMAP"


class Patient(BaseModel):
    patient_name: str = Field(default="", max_length=64, pattern=_TEXT, description="As Family^Given.")
    patient_id: str = Field(min_length=1, max_length=64, pattern=_TEXT)
    study_uid: str | None = Field(default=None, max_length=64, pattern=r"^[012](\.(0|[1-9][0-9]*))+$")


def to_dicom(snapshot: Snapshot, patient: Patient) -> dict[str, Any]:
    """Datasets by file name: the picture, the colour map, and the segmentation of the picture."""
    require_extra("dicom", "highdicom")
    from pydicom.uid import generate_uid

    record = snapshot.record
    # The snapshots of one case share a study.
    study = patient.study_uid or generate_uid(entropy_srcs=[record.case or record.name, patient.patient_id])
    series = generate_uid()
    picture = _secondary_capture(snapshot, snapshot.picture, "picture", patient, study, series, 1)
    colours = _secondary_capture(snapshot, snapshot.colour_map, "tissue map", patient, study, series, 2)
    return {"picture.dcm": picture, "map.dcm": colours, "segmentation.dcm": _segmentation(snapshot, picture)}


def _describe(dataset: Any, snapshot: Snapshot, content: str) -> None:
    mark = snapshot.record.mark
    dataset.SpecificCharacterSet = "ISO_IR 192"
    plain = snapshot.record.map.display.plain
    dataset.SeriesDescription = (
        f"{mark + ' ' if mark else ''}{'PLAIN ' * plain}cortimap {content}, research only"
    )
    warning = f"{mark}: not the patient. " if mark else ""
    warning += "PLAIN: without the safeguards, so tumour may be shown as healthy. " * plain
    dataset.ImageComments = f"{warning}Frame {snapshot.record.frame}, model {snapshot.record.map.model}."
    dataset.ContentQualification = "RESEARCH"
    dataset.BodyPartExamined = "BRAIN"


def _secondary_capture(
    snapshot: Snapshot,
    pixels: np.ndarray,
    content: str,
    patient: Patient,
    study: str,
    series: str,
    number: int,
) -> Any:
    import highdicom

    captured = snapshot.record.captured
    image: Any = highdicom.sc.SCImage(
        pixels, "RGB", 8, "PATIENT", study, series, 1, highdicom.UID(), number, "cortimap",
        patient_id=patient.patient_id,
        patient_orientation=("L", "P"),
        study_date=captured.date(),
        study_time=captured.time(),
        study_id="1",
    )  # fmt: skip
    _describe(image, snapshot, "snapshot")
    image.PatientName = patient.patient_name
    image.PatientOrientation = ""  # A free camera has none, but highdicom insists on one.
    image.DerivationDescription = content
    image.TimezoneOffsetFromUTC = "+0000"
    return image


def _segmentation(snapshot: Snapshot, source: Any) -> Any:
    import highdicom
    from pydicom.sr.codedict import codes
    from pydicom.sr.coding import Code

    release = version("cortimap")
    algorithm = highdicom.AlgorithmIdentificationSequence(
        "cortimap", codes.DCM.ArtificialIntelligence, release
    )
    classes = {label: name for label, name in snapshot.record.map.classes.items() if label != NO_READING}
    segments = [
        highdicom.seg.SegmentDescription(
            number,
            name[:64],
            codes.SCT.MorphologicallyAbnormalStructure if name == "tumour" else codes.SCT.Tissue,
            codes.SCT.Neoplasm if name == "tumour" else Code(str(label), _PRIVATE_SCHEME, name[:64]),
            highdicom.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
            algorithm,
        )
        for number, (label, name) in enumerate(classes.items(), 1)
    ]
    masks = snapshot.labels[None, :, :, None] == np.array(list(classes))
    # BINARY, because archives still refuse LABELMAP.
    segmentation: Any = highdicom.seg.Segmentation(
        [source], masks, "BINARY", segments, highdicom.UID(), 2, highdicom.UID(), 1,
        "cortimap", "cortimap", release, "none",
        omit_empty_frames=False,
        specific_character_set="ISO_IR 192",
    )  # fmt: skip
    _describe(segmentation, snapshot, "tissue map")
    segmentation.PatientOrientation = ""
    return segmentation


def dicom_bytes(dataset: Any) -> bytes:
    buffer = io.BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def send(datasets: list[Any], peer: str) -> None:
    """`peer` is TITLE@HOST:PORT."""
    require_extra("dicom", "pynetdicom")
    from pynetdicom import AE

    title, _, address = peer.partition("@")
    host, _, port = address.rpartition(":")
    if not (0 < len(title) <= 16 and host and port.isdecimal() and int(port) < 2**16):
        raise InputError(f"the DICOM peer is {peer!r}; expected TITLE@HOST:PORT")
    entity = AE("CORTIMAP")
    entity.connection_timeout = entity.acse_timeout = entity.dimse_timeout = 10
    for sop_class in {dataset.SOPClassUID for dataset in datasets}:
        entity.add_requested_context(sop_class)
    association = entity.associate(host, int(port), ae_title=title)
    if not association.is_established:
        raise UnavailableError(f"{peer} does not answer, or refuses the association")
    try:
        if association.rejected_contexts:
            raise UnavailableError(
                f"{peer} does not accept {association.rejected_contexts[0].abstract_syntax}"
            )
        for dataset in datasets:
            status = association.send_c_store(dataset).get("Status")
            if status != 0 and (status is None or status >> 12 != 0xB):  # 0xB… are warnings.
                raise UnavailableError(f"{peer} did not store {dataset.SOPClassUID.name} (status {status})")
    finally:
        association.release()
