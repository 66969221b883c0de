"""A snapshot as a DICOM Secondary Capture with a Segmentation, and sending both by C-STORE."""

from typing import Any

import numpy as np
from pydantic import BaseModel, Field, field_validator

from ...core.errors import InputError, require_extra
from ...core.tissue import NO_READING
from ...models.maps.colours import class_colours
from ...navigation.formats.dicom import segmentation_of
from ...navigation.formats.volumes import Segment
from ..cases.snapshots import Snapshot
from ..faults import UnavailableError

_TEXT = r"^[^\\\x00-\x1f]*$"


class Patient(BaseModel, str_strip_whitespace=True):
    patient_name: str = Field(default="", max_length=64, pattern=_TEXT, description="As Family^Given.")
    patient_id: str = Field(min_length=1, max_length=64, pattern=_TEXT)
    study_uid: str | None = Field(default=None, max_length=64, pattern=r"^[012](\.(0|[1-9][0-9]*))+$")

    @field_validator("patient_name")
    @classmethod
    def _person_name(cls, value: str) -> str:
        groups = value.split("=")
        if len(groups) > 3 or any(group.count("^") > 4 for group in groups):
            raise ValueError("expected at most five parts between ^, in at most three spellings between =")
        return value


def to_dicom(snapshot: Snapshot, patient: Patient) -> dict[str, Any]:
    """Datasets by file name: the picture, the colour map, the picture's segmentation, and the sharp picture."""
    require_extra("dicom", "highdicom")
    from pydicom.uid import generate_uid

    record = snapshot.record
    # The snapshots of one case share a study.
    study = patient.study_uid or generate_uid(entropy_srcs=[record.case or record.name, patient.patient_id])
    series = generate_uid()
    picture = _secondary_capture(snapshot, snapshot.picture, "picture", patient, study, series, 1)
    colours = _secondary_capture(snapshot, snapshot.colour_map, "tissue map", patient, study, series, 2)
    datasets = {
        "picture.dcm": picture,
        "map.dcm": colours,
        "segmentation.dcm": _segmentation(snapshot, picture),
    }
    if snapshot.outlined is not None:
        content = "sharp picture with the map's borders"
        datasets["outlined.dcm"] = _secondary_capture(
            snapshot, snapshot.outlined, content, patient, study, series, 3
        )
    return datasets


def description_of(snapshot: Snapshot, content: str) -> str:
    """One line that carries the snapshot's marks."""
    mark, plain = snapshot.record.mark, snapshot.record.map.display.plain
    return f"{mark + ' ' if mark else ''}{'PLAIN ' * plain}cortimap {content}, research only"


def describe(dataset: Any, snapshot: Snapshot, content: str) -> None:
    mark, plain = snapshot.record.mark, snapshot.record.map.display.plain
    dataset.SpecificCharacterSet = "ISO_IR 192"
    dataset.SeriesDescription = description_of(snapshot, content)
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
    describe(image, snapshot, "snapshot")
    image.PatientName = patient.patient_name
    image.PatientOrientation = ""  # A free camera has none, but highdicom insists on one.
    image.DerivationDescription = content
    image.TimezoneOffsetFromUTC = "+0000"
    return image


def _segmentation(snapshot: Snapshot, source: Any) -> Any:
    segmentation = segmentation_of(
        [source], snapshot.labels[None], segments_of(snapshot), omit_empty_frames=False
    )
    describe(segmentation, snapshot, "tissue map")
    segmentation.PatientOrientation = ""
    return segmentation


def segments_of(snapshot: Snapshot) -> dict[int, Segment]:
    """The name and colour of each label that has a reading."""
    names = {label: name for label, name in snapshot.record.map.classes.items() if label != NO_READING}
    colours = class_colours(names)
    return {label: Segment(name, colours[label]) for label, name in names.items()}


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
