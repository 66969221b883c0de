"""What a case and a snapshot keep of navigation: NumPy archives, without pickles."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ...core.errors import InputError, size_text, validated
from ...core.files import check_version
from ..camera import Camera, Lens
from ..fitting.pairs import Pairs
from ..plan import Plan
from ..surface import Mesh
from ..survey import Survey, Touches

FORMAT_VERSION = 1
PLACEMENT_FILE = "placement.npz"  # In a snapshot's folder.


class StoredNavigation(NamedTuple):
    survey: Survey
    touches: Touches | None
    brightness: np.ndarray | None  # The picture that an untracked camera's pixels were picked on.


def navigation_bytes(stored: StoredNavigation) -> bytes:
    survey, touches, brightness = stored
    arrays: dict[str, Any] = {f"waiting.{number}": points for number, points in enumerate(survey.waiting)}
    for name, mesh in (("measured", survey.measured), ("plan", survey.plan and survey.plan.mesh)):
        if mesh:
            arrays |= {
                f"{name}.{part}": getattr(mesh, part) for part in ("vertices", "faces", "deviations", "kind")
            }
    if touches:
        arrays |= touches.pairs._asdict() | {
            "shape": touches.shape,
            "poses": touches.poses,
            "brightness": brightness,
        }
        arrays["lens"] = touches.lens and touches.lens.model_dump_json()
    return _archive(arrays)


def parse_navigation(content: bytes) -> StoredNavigation:
    """Call it within `reading`."""
    with _opened(content) as saved:
        plan, touches = _mesh(saved, "plan"), None
        waiting = tuple(saved[name] for name in sorted(saved) if name.startswith("waiting."))
        if "pixels" in saved:
            lens = validated(Lens, str(saved["lens"])) if "lens" in saved else None
            rows, columns = saved["shape"].tolist()
            touches = Touches(
                Pairs(saved["pixels"], saved["points"]), (rows, columns), lens, saved.get("poses")
            )
        survey = Survey(_mesh(saved, "measured"), waiting, plan and Plan(plan))
        return StoredNavigation(survey, touches, saved.get("brightness"))


def placement_bytes(placed: np.ndarray, camera: Camera) -> bytes:
    """Each pixel's place in LPS. The camera is kept for other readers."""
    return _archive({"points": placed, "lens": camera.lens.model_dump_json(), "camera": camera.matrix})


def parse_placement(content: bytes, shape: tuple[int, ...]) -> np.ndarray:
    """(rows, columns, 3) points for a map of `shape`. Call it within `reading`."""
    with _opened(content) as saved:
        if (points := saved["points"]).shape != (*shape, 3):
            raise InputError(f"places {size_text(points.shape[:2])} pixels; the map has {size_text(shape)}")
        return points


def _archive(arrays: Mapping[str, Any]) -> bytes:
    given = {name: array for name, array in arrays.items() if array is not None}
    np.savez(buffer := io.BytesIO(), format_version=FORMAT_VERSION, **given)
    return buffer.getvalue()


@contextmanager
def _opened(content: bytes) -> Iterator[Mapping[str, np.ndarray]]:
    with np.load(io.BytesIO(content), allow_pickle=False) as saved:
        check_version(int(saved["format_version"]), FORMAT_VERSION)
        yield saved


def _mesh(saved: Mapping[str, np.ndarray], name: str) -> Mesh | None:
    if f"{name}.faces" not in saved:
        return None
    vertices, faces, deviations, kind = (
        saved[f"{name}.{part}"] for part in ("vertices", "faces", "deviations", "kind")
    )
    if not (
        vertices.shape[1:] == (3,)
        and faces.shape == (len(deviations), 3)
        and 0 <= faces.min() <= faces.max() < len(vertices)
    ):
        raise InputError(f"its {name} surface is damaged")
    return Mesh(vertices, faces, deviations, kind.item())
