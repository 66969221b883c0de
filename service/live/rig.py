"""The sensor, references and sources that the settings name."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from ...camera.calibration.calibration import Calibration
from ...camera.calibration.references import Reference, ReferenceKind, read_reference
from ...camera.formats.sensors import parse_origin, read_sensor
from ...camera.recording.format import SUFFIX
from ...camera.sensor import PAPER_FRAME_SHAPE, Sensor
from ...camera.settings import CameraSettings
from ...camera.sources.base import Source
from ...core.errors import InputError, naming
from ..settings import CAMERA, PAPER_FPS, SIMULATOR, Settings

_SIMULATED_PATIENT = 999_003  # Outside every simulated cohort that we train on.


@dataclass(frozen=True, eq=False)
class CameraRig:
    sensor: Sensor | None
    white: Reference | None = None
    dark: Reference | None = None

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        if settings.sensor is None:
            if settings.white or settings.dark:
                raise InputError("--sensor is missing; references belong to a sensor")
            return cls(None)
        sensor = read_sensor(
            settings.sensor,
            matrix=settings.matrix,
            origin=parse_origin(settings.origin),
            bit_depth=settings.bit_depth,
        )
        shape = sensor.default_frame_shape
        return cls(
            sensor,
            *(
                read_reference(path, raw_shape=shape) if path else None
                for path in (settings.white, settings.dark)
            ),
        )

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

        return replace(self, white=pinned(self.white), dark=pinned(self.dark))


def open_source(name: str, settings: Settings, rig: CameraRig) -> tuple[Source, CameraRig]:
    """The source, and the equipment with whatever the simulator adds to it."""
    if name == SIMULATOR:
        return _open_simulator(settings, rig)
    if Path(name).suffix.lower() == SUFFIX:
        from ...camera.sources.recorded import RecordedSource

        overruled = name == settings.source and rig.calibration is not None
        return RecordedSource(
            Path(name), fps=settings.fps if name == settings.source else None, own_calibration=not overruled
        ), rig
    if name != CAMERA and not Path(name).exists():
        raise InputError(f"{name}: no such file or folder; --source also takes {CAMERA} and {SIMULATOR}")
    if rig.sensor is None:
        raise InputError(f"--sensor is missing; frames from {name} need one")
    if name == CAMERA:
        return _open_camera(settings, rig.sensor, rig.frame_shape), rig
    from ...camera.sources.files import FileSource

    source = FileSource(Path(name), settings.fps or PAPER_FPS, raw_shape=rig.frame_shape)
    with naming(name):
        rig.calibration.to_cube(source.first) if rig.calibration else rig.sensor.cube_shape(
            source.first.shape
        )
    return source, rig


def _open_camera(settings: Settings, sensor: Sensor, frame_shape: tuple[int, int]) -> Source:
    from ...camera.sources.genicam import GenicamSource
    from ...camera.sources.genicam_device import CameraRequest, find_producer

    request = CameraRequest(
        producer=find_producer(settings.cti),
        serial_number=settings.serial,
        frame_shape=frame_shape,
        bit_depth=sensor.bit_depth,
        features=dict(feature.split("=", 1) for feature in settings.camera_feature),
        **settings.model_dump(include={"pixel_format", "exposure_us", "gain_db", "fps"}),
    )
    return GenicamSource(request)


def _open_simulator(settings: Settings, rig: CameraRig) -> tuple[Source, CameraRig]:
    from ...camera.simulation.scene import Scene, simulated_sensor
    from ...camera.sources.simulated import SimulatedSource

    if any(reference and not reference.conditions.simulated for reference in (rig.white, rig.dark)):
        raise InputError("the simulator takes its own references; leave out --white and --dark")
    scene = Scene(rig.sensor or simulated_sensor(), _SIMULATED_PATIENT, frame_shape=rig.frame_shape)
    scene.exposure_us, scene.gain_db = settings.exposure_us or scene.exposure_us, settings.gain_db or 0.0
    ready = CameraRig(
        scene.sensor, rig.white or scene.reference("white"), rig.dark or scene.reference("dark")
    )
    return SimulatedSource(scene, settings.fps or PAPER_FPS), ready
