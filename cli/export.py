from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..core.choices import ExportFormat
from ..core.errors import InputError, validated
from ..core.progress import showing_progress, tracked
from .losses import report_losses
from .output import refuse_overwriting

DICOM = "DICOM"


def export(
    stored: Annotated[Path, Argument(metavar="INPUT", help="A recording, or a snapshot's folder.")],
    out: Annotated[
        Path,
        Option(help="A folder, or a file: .mp4; or for a registered snapshot .nii.gz, .nrrd, .dcm or .ply."),
    ],
    format_: Annotated[
        ExportFormat | None,
        Option("--format", help="By default: mp4 by --out's name, dicom for a snapshot, else frames."),
    ] = None,
    reference: Annotated[
        Path | None,
        Option(
            metavar="MRI",
            help="Write a snapshot on this scan's grid: NIfTI, NRRD, or a DICOM series' folder.",
        ),
    ] = None,
    first: Annotated[int, Option(min=0, help="The first frame's place, from 0.")] = 0,
    count: Annotated[int | None, Option(min=1, help="At most so many frames.")] = None,
    every: Annotated[int, Option(min=1, help="Take one frame in so many.")] = 1,
    cube_suffix: Annotated[str, Option(help=".npy, .mat, .hdr or .tif.")] = ".npy",
    patient_id: Annotated[str | None, Option(rich_help_panel=DICOM)] = None,
    patient_name: Annotated[str, Option(help="As Family^Given.", rich_help_panel=DICOM)] = "",
    study_uid: Annotated[str | None, Option(rich_help_panel=DICOM)] = None,
    send: Annotated[
        str | None, Option(metavar="TITLE@HOST:PORT", help="Also send by C-STORE.", rich_help_panel=DICOM)
    ] = None,
) -> None:
    """Write a recording's frames, cubes, perfusion or video, or a snapshot as DICOM or into the patient's MRI."""
    refuse_overwriting(out, stored)
    if out.suffix.lower() in (".avi", ".mov", ".mkv", ".webm"):
        raise InputError(f"{out}: videos are written as .mp4 only")
    if reference or out.suffix.lower() == ".ply":
        return _export_to_mri(stored, reference, out, patient_id, send)
    if out.name.lower().endswith((".nii", ".nii.gz", ".nrrd")):
        raise InputError(f"{out}: needs --reference, the scan whose grid it takes")
    guess = (
        ExportFormat.DICOM
        if stored.is_dir()
        else ExportFormat.MP4
        if out.suffix.lower() == ".mp4"
        else ExportFormat.FRAMES
    )
    if (format_ or guess) == ExportFormat.DICOM:
        if patient_id is None:
            raise InputError("DICOM files need --patient-id")
        _export_dicom(
            stored,
            out,
            {"patient_id": patient_id, "patient_name": patient_name, "study_uid": study_uid},
            send,
        )
    else:
        _export_recording(
            stored, out, format_ or guess, slice(first, count and first + count * every, every), cube_suffix
        )


def _export_recording(path: Path, out: Path, format_: ExportFormat, chosen: slice, cube_suffix: str) -> None:
    from ..api.export import export_cubes, export_frames, export_perfusion, export_video
    from ..camera.recording.reader import Recording

    with Recording(path) as recording, showing_progress():
        if not (indices := range(len(recording))[chosen]):
            raise InputError(f"{path}: has {len(recording)} frames; --first is {chosen.start}")
        if format_ == ExportFormat.CUBES:
            steps = export_cubes(recording, indices, out, cube_suffix)
        elif format_ == ExportFormat.PERFUSION:
            steps = export_perfusion(recording, indices, out)
        else:
            steps = (export_video if format_ == ExportFormat.MP4 else export_frames)(recording, indices, out)
        skipped = sum(done is False for done in tracked(steps, "Exporting", len(indices)))
        losses = recording.losses(indices)
    lacking = "perfusion layers" if format_ == ExportFormat.PERFUSION else "references that fit"
    print(
        f"{out}: {len(indices) - skipped} frame(s)"
        + f"; {skipped} were damaged or had no {lacking}" * bool(skipped)
    )
    report_losses(path, losses)


def _export_dicom(folder: Path, out: Path, patient: dict[str, str | None], peer: str | None) -> None:
    from ..core.files import write_whole
    from ..navigation.formats.dicom import dicom_bytes
    from ..service.cases.snapshots import read_snapshot
    from ..service.links import dicom

    datasets = dicom.to_dicom(read_snapshot(folder), validated(dicom.Patient, patient))
    for name, dataset in datasets.items():
        write_whole(out / name, dicom_bytes(dataset))
    print(f"{out}: {', '.join(datasets)}")
    if peer:
        _send(list(datasets.values()), peer)


def _export_to_mri(
    folder: Path, reference: Path | None, out: Path, patient_id: str | None, peer: str | None
) -> None:
    from ..service.links.mri import export_to_mri

    paths, segmentation = export_to_mri(folder, reference, out, patient_id)
    print(*paths, sep="\n")
    if peer:
        if segmentation is None:
            raise InputError(
                "nothing was sent: --send needs a DICOM series as --reference, and a Segmentation as --out"
            )
        _send([segmentation], peer)


def _send(datasets: list[Any], peer: str) -> None:
    from ..service.faults import UnavailableError
    from ..service.links import dicom

    try:
        dicom.send(datasets, peer)
    except UnavailableError as error:
        raise InputError(str(error)) from error
    print(f"sent to {peer}")
