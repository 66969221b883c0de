"""Opening the source that a setting names."""

from pathlib import Path

from ...camera.recording.format import SUFFIX
from ...camera.sensor import Sensor
from ...camera.sources.base import Source
from ...core.errors import InputError, naming
from ..settings import CAMERAS, GENICAM, PAPER_FPS, SIMULATOR, Settings
from .rig import CameraRig

_SIMULATED_PATIENT = 999_003  # Outside every simulated cohort that we train on.


def open_source(name: str, settings: Settings, rig: CameraRig) -> tuple[Source, CameraRig]:
    """The source, and the rig with whatever the simulator adds to it."""
    if name == SIMULATOR:
        return _open_simulator(settings, rig)
    if Path(name).suffix.lower() == SUFFIX:
        from ...camera.sources.recorded import RecordedSource

        overruled = name == settings.source and rig.calibration is not None
        return RecordedSource(
            Path(name), fps=settings.fps if name == settings.source else None, own_calibration=not overruled
        ), rig
    if name not in CAMERAS and not Path(name).exists():
        raise InputError(
            f"{name}: no such file or folder; --source also takes {', '.join(CAMERAS)} and {SIMULATOR}"
        )
    if rig.sensor is None:
        raise InputError(f"--sensor is missing; frames from {name} need one")
    if name in CAMERAS:
        return _open_camera(name, settings, rig.sensor, rig.frame_shape), rig
    from ...camera.sources.files import FileSource

    source = FileSource(Path(name), settings.fps or PAPER_FPS, raw_shape=rig.frame_shape)
    with naming(name):
        rig.calibration.to_cube(source.first) if rig.calibration else rig.sensor.cube_shape(
            source.first.shape
        )
    return source, rig


def _open_camera(name: str, settings: Settings, sensor: Sensor, frame_shape: tuple[int, int]) -> Source:
    from ...camera.sources.camera import CameraSource
    from ...camera.sources.device import CameraRequest
    from ...camera.sources.genicam_device import find_producer

    request = CameraRequest(
        producer=find_producer(settings.cti) if name == GENICAM else None,
        sensor_serial_number=sensor.serial_number,
        serial_number=settings.serial,
        frame_shape=frame_shape,
        bit_depth=sensor.bit_depth,
        features=dict(feature.split("=", 1) for feature in settings.camera_feature),
        **settings.model_dump(include={"pixel_format", "exposure_us", "gain_db", "fps"}),
    )
    return CameraSource(request)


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
