"""DICOM in the patient: an MRI series, and Segmentations."""

import io
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...core.errors import InputError, reading, require_extra
from ...core.files import check_array_size, visible_files
from ...core.tissue import canonical_name
from .volumes import MAX_VOXELS, Segment, Volume

_PRIVATE_SCHEME = "99CORTIMAP"
_ABNORMAL = "49755003", "Morphologically Abnormal Structure"
_ANATOMY, _TISSUE = ("91723000", "Anatomical Structure"), ("85756007", "Tissue")
# SNOMED CT categories and types, as DICOM's context groups 7150 and 7151 list them.
_CODES = {
    "tumour": (_ABNORMAL, ("108369006", "Neoplasm")),
    "healthy": (_ANATOMY, ("12738006", "Brain")),
    "venous": (_TISSUE, ("29092000", "Vein")),
    "arterial": (_TISSUE, ("51114001", "Artery")),
    "dura": (_ANATOMY, ("18545000", "Dura mater")),
    "bone": (_TISSUE, ("3138006", "Bone")),
    "blood": (_TISSUE, ("59820001", "Blood Vessel")),
}
_TUMOUR_WORDS = ("tumo", "neoplasm", "lesion", "mass", "glio", "gtv", "necro", "enhanc")


class Series(NamedTuple):
    datasets: list[Any]  # Without pixels, in the order of the grid's k; or one with many frames.
    shape: tuple[int, int, int]  # Columns, rows, slices.
    matrix: np.ndarray  # 4×4, from (column, row, slice) to LPS.
    frames: np.ndarray  # The slice of each frame in `datasets`.


def read_series(path: Path) -> Series:
    """The headers of one image series: a folder of slices, or one file with many frames."""
    require_extra("dicom", "highdicom")
    import highdicom
    import pydicom
    from pydicom.misc import is_dicom

    with reading(path, "DICOM series"):
        files = [file for file in (visible_files(path) if path.is_dir() else [path]) if is_dicom(file)]
        datasets = [pydicom.dcmread(file, stop_before_pixels=True) for file in files]
        datasets = [dataset for dataset in datasets if "Rows" in dataset and dataset.get("Modality") != "SEG"]
        if (count := len({dataset.SeriesInstanceUID for dataset in datasets})) != 1:
            raise InputError(f"holds {count} DICOM image series; expected one")
        first = datasets[0]
        if "FrameOfReferenceUID" not in first:
            raise InputError("has no frame of reference, so it does not lie in the patient")
        if "PerFrameFunctionalGroupsSequence" in first and len(datasets) == 1:
            frames = first.PerFrameFunctionalGroupsSequence
            geometry: Any = highdicom.Image.from_dataset(first).get_volume_geometry()
            if geometry is None:
                raise InputError("has frames that are not parallel and evenly spaced")
            positions = [frame.PlanePositionSequence[0].ImagePositionPatient for frame in frames]
            matrix, slices = geometry.affine[:, [2, 1, 0, 3]], geometry.spatial_shape[0]
        else:
            # The positions decide. ITK writes a spacing of 1 whatever they are, and a Segmentation would copy it.
            spacing, order = highdicom.spatial.get_volume_positions(
                [dataset.ImagePositionPatient for dataset in datasets], first.ImageOrientationPatient
            )
            alike = {(d.Rows, d.Columns, *np.round(d.ImageOrientationPatient, 3)) for d in datasets}
            if order is None or spacing is None or len(datasets) < 2 or len(alike) > 1:
                raise InputError("is not a stack of parallel, evenly spaced slices; is one missing?")
            datasets = [datasets[number] for number in np.argsort(order)]
            for dataset in datasets:
                dataset.SpacingBetweenSlices = round(spacing, 6)
            positions, slices = [dataset.ImagePositionPatient for dataset in datasets], len(datasets)
            across, down = np.reshape(first.ImageOrientationPatient, (2, 3)) * np.c_[first.PixelSpacing[::-1]]
            step = np.subtract(positions[-1], positions[0]) / (slices - 1)
            matrix = np.r_[np.c_[across, down, step, list(positions[0])], [[0, 0, 0, 1]]]
        check_array_size(shape := (first.Columns, first.Rows, slices), MAX_VOXELS)
        places = np.c_[np.array(positions, float), np.ones(len(positions))] @ np.linalg.inv(matrix)[2]
        return Series(datasets, shape, matrix, np.rint(places).astype(int))


def parse_segmentation(content: bytes) -> Volume:
    """Its only segment, or else those whose label or code names a tumour, as a mask."""
    require_extra("dicom", "highdicom")
    import highdicom

    segmentation: Any = highdicom.seg.segread(io.BytesIO(content))
    if segmentation.get_volume_geometry() is None:  # Its stated spacing may contradict its positions.
        for measures in segmentation.SharedFunctionalGroupsSequence[0].get("PixelMeasuresSequence", []):
            measures.pop("SpacingBetweenSlices", None)
        segmentation = highdicom.seg.segread(io.BytesIO(dicom_bytes(segmentation)))
    if (geometry := segmentation.get_volume_geometry()) is None:
        raise InputError("does not say where it lies in the patient, as a stack of evenly spaced slices")
    check_array_size(geometry.spatial_shape, MAX_VOXELS)
    described = {
        number: segmentation.get_segment_description(number) for number in segmentation.segment_numbers
    }
    chosen = [
        number
        for number, segment in described.items()
        if len(described) == 1
        or any(
            word in f"{segment.segment_label} {segment.segmented_property_type.meaning}".lower()
            for word in _TUMOUR_WORDS
        )
    ]
    if not chosen:
        labels = ", ".join(segment.segment_label for segment in described.values())
        raise InputError(f"has the segments {labels}; expected only one, or one that is called a tumour")
    mask = np.zeros(geometry.spatial_shape, bool)
    for number in chosen:
        mask |= segmentation.get_volume(segment_numbers=[number]).array[..., 0] >= 0.5
    return Volume(mask, geometry.affine)


def segmentation_of(
    sources: Sequence[Any], labels: np.ndarray, segments: Mapping[int, Segment], *, omit_empty_frames: bool
) -> Any:
    """A DICOM Segmentation with standard codes. `labels` is (frames, rows, columns), as in `sources`."""
    import highdicom
    from pydicom.sr.codedict import codes
    from pydicom.sr.coding import Code

    release = version("cortimap")
    algorithm = highdicom.AlgorithmIdentificationSequence(
        "cortimap", codes.DCM.ArtificialIntelligence, release
    )
    descriptions, numbers = [], np.zeros(256, np.uint8)
    for number, (label, (name, colour)) in enumerate(segments.items(), 1):
        category, kind = _CODES.get(canonical_name(name), (_TISSUE, None))
        description = highdicom.seg.SegmentDescription(
            number,
            name[:64],
            Code(category[0], "SCT", category[1]),
            Code(kind[0], "SCT", kind[1]) if kind else Code(str(label), _PRIVATE_SCHEME, name[:64]),
            highdicom.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
            algorithm,
            display_color=highdicom.color.CIELabColor.from_rgb(*colour),
        )
        descriptions.append(description)
        numbers[label] = number
    # BINARY, because archives still refuse LABELMAP.
    return highdicom.seg.Segmentation(
        sources, numbers[labels], "BINARY", descriptions, highdicom.UID(), 2, highdicom.UID(), 1,
        "cortimap", "cortimap", release, "none",
        omit_empty_frames=omit_empty_frames,
        specific_character_set="ISO_IR 192",
    )  # fmt: skip


def dicom_bytes(dataset: Any) -> bytes:
    buffer = io.BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()
