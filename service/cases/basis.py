"""The operator's choices that a map rests on, as one value, and how a case stores and restores them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...camera.calibration.references import Reference, ReferenceKind, read_reference
from ...camera.sensor import Sensor
from ...camera.settings import UNKNOWN_SETTINGS, CameraSettings
from ...camera.wavelengths import describe_bands
from ...core.errors import InputError, size_text
from ...core.files import write_whole
from ...models.maps.mapping import Display
from ...models.model import Model
from ..data_folder import new_name
from ..faults import ConflictError
from ..live.perfusion import PerfusionWatch
from ..rig.rig import CameraRig
from .lessons import Lessons
from .perfusion import restored_baseline
from .record import CaseRecord, StoredCase


@dataclass(frozen=True, eq=False)
class Offer:
    """A reference that is not used until the operator confirms it."""

    reference: Reference
    doubt: str
    case: CaseRecord | None = None  # The ended case that it comes from.


@dataclass(frozen=True, eq=False)
class Basis:
    rig: CameraRig
    model: Model  # Before the case's teaching.
    display: Display
    camera: CameraSettings = UNKNOWN_SETTINGS  # The exposure and gain that the camera is to have.
    adopted: bool = False  # Whether an open case chose `model`, which a taught file needs.
    lessons: Lessons | None = None
    perfusion: PerfusionWatch | None = None
    previous_rig: CameraRig | None = None  # The last with both references, while `rig` lacks one.
    offers: dict[ReferenceKind, Offer] = field(default_factory=dict)

    @property
    def watched_white(self) -> Reference | None:
        """The white that the light is compared with. Going back to it must not clear its alarm."""
        return (self.previous_rig or self.rig).white

    def with_reference(self, kind: ReferenceKind, reference: Reference) -> Self:
        rig = self.rig.with_reference(kind, reference)
        previous = None if rig.calibration else self.rig if self.rig.calibration else self.previous_rig
        camera = reference.conditions.camera
        offers = {
            other: offer
            for other, offer in self.offers.items()
            if other != kind and not offer.reference.conditions.camera.conflicts(camera)
        }
        return replace(self, rig=rig, previous_rig=previous, offers=offers)

    def after(self, ended: CaseRecord, rig: CameraRig, *, light_changed: bool) -> Self:
        """These defaults, with the references that an ended case had in their place on offer."""
        offers: dict[ReferenceKind, Offer] = {}
        for kind, reference in rig.references.items():
            default = self.rig.references.get(kind)
            if kind == "white" and light_changed:
                offers[kind] = Offer(reference, "the light had changed by the end of the last case", ended)
            elif default is None or not np.array_equal(default.pixels, reference.pixels):
                offers[kind] = Offer(reference, "it is from the last case", ended)
        return replace(self, rig=replace(self.rig, **dict.fromkeys(offers)), offers=offers)


def record_fields(basis: Basis, stored: StoredCase) -> dict[str, Any]:
    """The basis as fields of the case's record. References that its folder lacks are written there first."""
    paths = {identity: path for path, identity in stored.record.reference_ids.items()}
    identities = {}

    def kept(rig: CameraRig | None) -> dict[str, str]:
        references = rig.references if rig else {}
        for kind, reference in references.items():
            if reference.id not in paths:
                paths[reference.id] = write_reference(stored.folder, kind, reference)
            identities[paths[reference.id]] = reference.id
        return {kind: paths[reference.id] for kind, reference in references.items()}

    return {
        "references": kept(basis.rig),
        "previous_references": kept(basis.previous_rig),
        "reference_ids": identities,
        "model": basis.model.name,
        "model_id": basis.model.id,
        "adopted": basis.adopted,
        "sensor": basis.rig.sensor,
        "camera": basis.camera,
        "display": basis.display,
        "perfusion": basis.perfusion and basis.perfusion.record,
    }


def write_reference(folder: Path, kind: ReferenceKind, reference: Reference) -> str:
    """Returns the new file's path from `folder`."""
    relative = f"references/{kind}-{new_name()}.tif"
    write_whole(folder / relative, reference.to_tiff())
    return relative


def restored_rig(stored: StoredCase, defaults: CameraRig, lose: Callable[[InputError], None]) -> CameraRig:
    """The case's rig. `lose` is told of each damaged reference, which is left out. Refuses another sensor."""
    record = stored.record
    if record.format_version == 1:
        rig = defaults
        for kind, reference in _read_references(stored, record.references, lose).items():
            rig = rig.with_reference(kind, reference) if reference else replace(rig, **{kind: None})
        return rig
    if record.sensor and (differences := _sensor_differences(record.sensor, defaults.sensor)):
        raise ConflictError(
            f"the case was made with {'; '.join(differences)}: start the service as it was, or end the case",
            "other-sensor",
        )
    return CameraRig(defaults.sensor, **_read_references(stored, record.references, lose))


def restored_basis(
    stored: StoredCase, defaults: Basis, model: Model, lose: Callable[[InputError], None]
) -> Basis:
    """What the case had, with its points taught to `model`."""
    record, rig = stored.record, restored_rig(stored, defaults.rig, lose)
    previous = CameraRig(rig.sensor, **_read_references(stored, record.previous_references, lose))
    camera = record.camera
    if record.format_version == 1 and record.references:
        camera = next((reference.conditions.camera for reference in rig.references.values()), camera)
    return Basis(
        rig,
        model,
        record.display or defaults.display,
        camera,
        adopted=record.adopted and record.model_id == model.id,
        lessons=Lessons.open(stored.folder, model, lose),
        perfusion=restored_baseline(stored.folder, record.perfusion, lose),
        previous_rig=previous if previous.calibration else None,
    )


def _read_references(
    stored: StoredCase, paths: dict[ReferenceKind, str], lose: Callable[[InputError], None]
) -> dict[ReferenceKind, Reference | None]:
    references: dict[ReferenceKind, Reference | None] = dict.fromkeys(sorted(paths))
    for kind, path in paths.items():
        try:
            reference = read_reference(stored.folder / path)
            if stored.record.reference_ids.get(path, reference.id) != reference.id:
                raise InputError(f"{stored.folder / path}: the {kind} reference is damaged")
            references[kind] = replace(reference, name=f"the case's {kind}")
        except InputError as error:
            lose(error)
    return references


def _sensor_differences(then: Sensor, now: Sensor | None) -> list[str]:
    """Each as "what it was, not what it is"."""
    if now is None:
        return [f"the sensor {then.name}, and there is none now"]
    descriptions: dict[str, Callable[[Sensor], str]] = {
        "origin": lambda sensor: "{},{}".format(*sensor.origin),
        "bit depth": lambda sensor: str(sensor.bit_depth),
        "mosaic": lambda sensor: size_text(sensor.pattern),
        "filter area": lambda sensor: size_text(sensor.area) if sensor.area else "the whole frame",
        "range of": lambda sensor: describe_bands(sensor.wavelengths),
    }
    found = [
        f"the {name} {of(then)}, not {of(now)}" for name, of in descriptions.items() if of(then) != of(now)
    ]
    if (then.coefficients, then.wavelengths_nm) != (now.coefficients, now.wavelengths_nm):
        found.append(f"a correction matrix from {then.name} that is not the one now loaded from {now.name}")
    return found
