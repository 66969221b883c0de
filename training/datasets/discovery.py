"""What the DATA arguments of `train` and `evaluate` name."""

from collections.abc import Sequence
from pathlib import Path

from ...camera.sensor import Sensor
from ...core.errors import InputError
from ...core.files import visible_files
from .cohort import Cohort
from .manifest import MANIFEST, manifest_captures
from .slim_brain import slim_brain_captures


def read_cohort(
    paths: Sequence[Path],
    *,
    sensor: Sensor | None = None,
    class_table: Path | None = None,
    stacked: bool = False,
) -> Cohort:
    """The labelled captures in `paths`: manifests, SLIM Brain files, or folders with either at any depth.

    With `stacked`, raw frames become cubes as in the paper.
    """
    manifests, matlab = [], []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        if path.is_dir():
            files = visible_files(path, "**/*")
            own_manifests = [file for file in files if file.name.lower() == MANIFEST]
            own_matlab = (
                [] if own_manifests else [file.absolute() for file in files if file.suffix.lower() == ".mat"]
            )
        else:
            own_manifests, own_matlab = (
                ([], [path.absolute()]) if path.suffix.lower() == ".mat" else ([path], [])
            )
        if not own_manifests and not slim_brain_captures(own_matlab):
            raise InputError(
                f"{path}: holds no labelled data; expected a {MANIFEST}, or SLIM Brain files such as "
                "ID0018C09_dataset.mat"
            )
        manifests += own_manifests
        matlab += own_matlab
    captures = slim_brain_captures(matlab)
    for manifest in manifests:
        captures += manifest_captures(manifest, class_table=class_table, sensor=sensor, stacked=stacked)
    return Cohort.survey(captures, sensor=sensor)
