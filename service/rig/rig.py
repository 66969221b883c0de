"""A sensor with as many of its references as there are."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from ...camera.calibration.calibration import Calibration
from ...camera.calibration.plausibility import check_covered
from ...camera.calibration.references import Reference, ReferenceKind, read_reference, with_stored_depth
from ...camera.formats.sensors import parse_origin, read_sensor
from ...camera.sensor import PAPER_FRAME_SHAPE, Sensor
from ...camera.settings import CameraSettings
from ...core.errors import InputError
from ..faults import ConflictError
from ..settings import Settings


@dataclass(frozen=True, eq=False)
class CameraRig:
    sensor: Sensor | None
    white: Reference | None = None
    dark: Reference | None = None

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """A XIMEA camera brings its own sensor file."""
        file = settings.sensor
        if file is None and settings.source == "ximea":
            from ...camera.sources.camera import sensor_file_of

            file = sensor_file_of(settings.serial)
        if file is None:
            if settings.white or settings.dark:
                raise InputError("--sensor is missing; references belong to a sensor")
            return cls(None)
        sensor = read_sensor(
            file,
            matrix=settings.matrix,
            origin=parse_origin(settings.origin),
            bit_depth=settings.bit_depth,
        )
        if settings.white:
            sensor = with_stored_depth(sensor, settings.white)
        shape = sensor.default_frame_shape
        rig = cls(
            sensor,
            *(
                read_reference(path, raw_shape=shape) if path else None
                for path in (settings.white, settings.dark)
            ),
        )

        if rig.dark:
            check_covered(sensor, rig.dark)
        return rig

    @property
    def references(self) -> dict[ReferenceKind, Reference]:
        """Those that it has, the dark first."""
        both: dict[ReferenceKind, Reference | None] = {"dark": self.dark, "white": self.white}
        return {kind: reference for kind, reference in both.items() if reference}

    @property
    def required_sensor(self) -> Sensor:
        if self.sensor is None:
            raise ConflictError("the service was started without --sensor")
        return self.sensor

    @property
    def frame_shape(self) -> tuple[int, int]:
        if reference := self.white or self.dark:
            return reference.pixels.shape[0], reference.pixels.shape[1]
        return self.sensor.default_frame_shape if self.sensor else PAPER_FRAME_SHAPE

    @property
    def cube_shape(self) -> tuple[int, int]:
        """The (rows, columns) of this rig's cubes; (0, 0) without a sensor."""
        return self.sensor.cube_shape(self.frame_shape) if self.sensor else (0, 0)

    @property
    def missing(self) -> list[str]:
        return [name for name in ("sensor", "dark", "white") if getattr(self, name) is None]

    @cached_property
    def calibration(self) -> Calibration | None:
        """Raises InputError if the references do not make a usable pair."""
        return (
            Calibration(self.sensor, self.white, self.dark)
            if self.sensor and self.white and self.dark
            else None
        )

    def with_reference(self, kind: ReferenceKind, reference: Reference) -> Self:
        """The other one is dropped if it was taken under other settings, or is of another size or depth."""
        other_kind, other = ("dark", self.dark) if kind == "white" else ("white", self.white)
        if other and (
            other.conditions.camera.conflicts(reference.conditions.camera)
            or (other.pixels.shape, other.pixels.dtype) != (reference.pixels.shape, reference.pixels.dtype)
        ):
            other = None
        return replace(self, **{kind: reference, other_kind: other})

    def pinned_to(self, camera: CameraSettings) -> Self:
        """References that do not state their settings hold for these at most, and not for later ones."""

        def pinned(reference: Reference | None) -> Reference | None:
            if reference is None or reference.conditions.camera.exposure_us is not None:
                return reference
            return replace(
                reference,
                conditions=reference.conditions.model_copy(update={"camera": camera, "assumed": True}),
            )

        white, dark = pinned(self.white), pinned(self.dark)
        return self if (white, dark) == (self.white, self.dark) else replace(self, white=white, dark=dark)
