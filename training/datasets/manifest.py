"""Users' own data: a CSV with one row per capture, and a table of what the label values mean."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from ...camera.calibration.references import read_conditions
from ...camera.cube import Cube
from ...camera.formats.arrays import format_of, mat_shapes, open_tiff, read_mat, read_npy, read_png
from ...camera.formats.envi import envi_header, read_envi
from ...camera.formats.images import holds_cube
from ...camera.formats.sensors import read_sensor
from ...camera.inputs import ImageReader
from ...camera.sensor import Sensor
from ...core.errors import InputError, naming, reading, size_text
from ...core.files import check_array_size
from ...core.tables import Record, from_text_cell, read_records, whole_number
from ...core.tissue import BRAIN_CLASSES, UNLABELLED, Role, Roles, canonical_name, find_label
from .cohort import Capture, Labelled

MANIFEST, CLASS_TABLE = "manifest.csv", "classes.csv"
_IGNORED_NAMES = ("", "unlabelled", "unlabeled")

Codes = dict[int, int]  # Value in the label images to our label.


def read_class_table(path: Path) -> tuple[Codes, dict[int, str], Roles]:
    """Each code's label, each label's name, and the stated roles, from rows of `code,name` and perhaps `role`.

    Codes with one name merge, and the brain's tissues get the brain's labels.
    """
    with reading(path, "class table"):
        names: dict[int, str] = {}
        roles: dict[str, Role] = {}
        for record in read_records(path, ["code", "name"]):
            if (code := whole_number(record, "code")) in names:
                raise InputError(f"line {record.line}: the code {code} appears twice")
            name = names[code] = canonical_name(record.fields["name"])
            if (role := _role(record)) and not name:
                raise InputError(f"line {record.line}: the code {code} has a role but no name")
            if role and roles.setdefault(name, role) != role:
                raise InputError(
                    f"line {record.line}: {name} is {role}; on an earlier line it is {roles[name]}"
                )
        firsts = {
            name: code for code, name in sorted(names.items(), reverse=True) if name not in _IGNORED_NAMES
        }
        if not 0 < len(firsts) < 255:
            raise InputError(f"names {len(firsts)} classes; expected between 1 and 254")
    if all(name in BRAIN_CLASSES.values() for name in firsts):
        labels = {name: find_label(name, BRAIN_CLASSES) or UNLABELLED for name in firsts}
    elif all(0 < code < 255 for code in firsts.values()):
        labels = firsts
    else:
        labels = {name: number for number, name in enumerate(sorted(firsts, key=firsts.__getitem__), 1)}
    codes = {0: UNLABELLED} | {code: labels.get(name, UNLABELLED) for code, name in names.items()}
    classes = {label: name for name, label in labels.items()}
    return codes, classes, {label: roles[name] for label, name in classes.items() if name in roles}


def _role(record: Record) -> Role | None:
    stated = record.fields.get("role", "")
    try:
        return Role(stated.lower()) if stated else None
    except ValueError:
        raise InputError(
            f"line {record.line}: role is {stated!r}; expected one of {', '.join(Role)}"
        ) from None


def manifest_captures(
    path: Path, *, class_table: Path | None = None, sensor: Sensor | None = None, stacked: bool = False
) -> list[Capture]:
    """One capture for each row, not yet read. `sensor` serves the frames whose row names none."""
    if class_table is None and path.with_name(CLASS_TABLE).is_file():
        class_table = path.with_name(CLASS_TABLE)
    codes, classes, roles = read_class_table(class_table) if class_table else (None, BRAIN_CLASSES, {})
    with reading(path, "manifest"):
        records = read_records(path, ["patient", "labels"])
        if not records:
            raise InputError("lists no captures")
        captures = []
        for record in records:
            file = partial(_named_file, path.parent, record)
            image, labels = file("image") or file("frame") or file("cube"), file("labels")
            if image is None or labels is None or not (patient := from_text_cell(record.fields["patient"])):
                raise InputError(f"line {record.line}: needs a patient, an image and labels")
            white, dark = file("white"), file("dark")
            if bool(white) != bool(dark):
                raise InputError(f"line {record.line}: needs both a white and a dark, or neither")
            if isinstance(own_sensor := white and (file("sensor") or sensor), Path):
                own_sensor = read_sensor(own_sensor, matrix=record.fields.get("matrix") or None)
            reader = partial(_reader, own_sensor and own_sensor.model_dump_json(), white, dark)
            name = record.fields.get("capture") or (
                image.stem if patient in image.stem else f"{patient}/{image.stem}"
            )
            stated = record.fields.get("simulated", "").lower() not in ("", "no", "false", "0")
            simulated = stated or bool(white and read_conditions(white).simulated)
            read = partial(_read_capture, image, labels, codes, reader, stacked)
            captures.append(Capture(name, patient, image, read, classes, simulated, stated_roles=roles))
        return captures


def _named_file(folder: Path, record: Record, column: str) -> Path | None:
    if not (name := record.fields.get(column)):
        return None
    path = (folder / name.replace("\\", "/")).absolute()
    if not path.is_file():
        raise InputError(f"line {record.line}: the {column} file {name} does not exist")
    return path


@lru_cache(maxsize=2)
def _cached_reader(sensor: str | None, white: Path, dark: Path, _versions: tuple[int, ...]) -> ImageReader:
    if sensor is None and not holds_cube(white, unless_stack=False):
        raise InputError(f"{white}: is a raw frame, so its row needs a sensor")
    return ImageReader.from_files(Sensor.model_validate_json(sensor) if sensor else None, white, dark)


def _reader(sensor: str | None, white: Path | None, dark: Path | None) -> ImageReader:
    if white is None or dark is None:
        return ImageReader()
    return _cached_reader(sensor, white, dark, (white.stat().st_mtime_ns, dark.stat().st_mtime_ns))


def _read_capture(
    path: Path, labels: Path, codes: Codes | None, open_reader: Callable[[], ImageReader], stacked: bool
) -> Labelled:
    image = (reader := open_reader()).read(path)
    if not isinstance(image, Cube):
        with naming(path):
            if reader.calibration is None:
                raise InputError("is a raw frame, so its row needs a sensor, and a white and a dark frame")
            image = reader.calibration.to_cube(image, stacked=stacked)
    return Labelled(image, read_labels(labels, codes))


def read_labels(path: Path, codes: Codes | None) -> np.ndarray:
    """uint8 (rows, columns) labels from an image. Without `codes`, its values must be the brain table's."""
    with reading(path, "label image"):
        if codes is None and format_of(path) is None:
            raise InputError(
                f"has another source's codes; state what they mean in {CLASS_TABLE} or with --classes"
            )
        values = _read_values(path)
        if values.ndim == 3 and values.shape[2] in (2, 4) and format_of(path) in ("png", "tiff"):
            values = values[..., :-1] * (values[..., -1:] != 0)  # What is transparent was not labelled.
        if values.ndim == 3 and np.all(values == values[..., :1]):
            values = values[..., 0]
        if values.ndim != 2:
            raise InputError(f"is {size_text(values.shape)}; expected one value per pixel, not colours")
        known = codes or {label: label for label in (UNLABELLED, *BRAIN_CLASSES)}
        found, indices = np.unique(values, return_inverse=True)
        if unknown := [value for value in found.tolist() if value not in known]:
            raise InputError(f"holds the value {unknown[0]}; expected one of {sorted(known)} (see --classes)")
        return np.array([known[value] for value in found.tolist()], np.uint8)[indices]


def _read_values(path: Path) -> np.ndarray:
    match format_of(path):
        case "png":
            return read_png(path)
        case "npy":
            return read_npy(path)
        case "tiff":
            with open_tiff(path) as tiff:
                check_array_size(tiff.pages.first.shape)
                return tiff.pages.first.asarray()
        case "mat":
            maps = [name for name, shape in mat_shapes(path).items() if len(shape) == 2 and min(shape) > 1]
            if len(maps) != 1:
                raise InputError(f"holds {len(maps)} two-dimensional arrays; expected one")
            return read_mat(path, maps)[0]
        case _ if envi_header(path):
            return read_envi(path).values
        case _:
            raise InputError("has unknown content; expected PNG, TIFF, .npy, MATLAB or ENVI")
