"""The whites that this camera has been calibrated with before."""

import contextlib
import itertools
from collections.abc import Iterator

from ...camera.calibration.references import Reference, read_reference
from ...core.errors import InputError
from ..data_folder import DataFolder
from .basis import Basis

_COMPARED, _SEARCHED = 4, 20


def earlier_whites(new: Reference, basis: Basis, data: DataFolder) -> list[Reference]:
    """The last few from the same unit as `new`, with the one in force first."""

    def candidates() -> Iterator[Reference]:
        if white := basis.rig.white or (basis.previous_rig and basis.previous_rig.white):
            yield white
        stored = [path for path in data.all("references", ".tif") if path.name.startswith("white-")]
        for path in stored[:_SEARCHED]:
            with contextlib.suppress(InputError):
                yield read_reference(path)

    def same_unit(other: Reference) -> bool:
        serials = {one.conditions.camera.serial_number for one in (new, other)} - {None}
        return len(serials) < 2 and other.pixels.shape == new.pixels.shape

    return list(itertools.islice(filter(same_unit, candidates()), _COMPARED))
