"""A recording as frame files, cube files or a video."""

import contextlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from ..camera.formats.arrays import npy_bytes, tiff_bytes
from ..camera.formats.cubes import write_cube
from ..camera.frame import Origin
from ..camera.picture import sharp_picture
from ..camera.recording.format import FrameHeader
from ..camera.recording.reader import DamageError, Recording
from ..core.errors import InputError
from ..core.files import replacing, write_whole
from ..core.layers import PERFUSION_LAYERS, Layers, among
from ..core.tissue import BRAIN_CLASSES
from ..models.maps.colours import colour_map, stamped
from ..models.maps.drawing import outlined, smooth_labels
from ..models.recorded import recorded_model
from .cubes import Cube

_VIDEO_PICTURE_WIDTH = 1280
_MAX_VIDEO_FPS = 30.0


def _intact_frame(recording: Recording, index: int) -> tuple[FrameHeader, np.ndarray] | None:
    with contextlib.suppress(DamageError):
        return recording.frame(index)
    return None


def export_frames(recording: Recording, indices: range, folder: Path) -> Iterator[bool]:
    """Write each raw frame as a TIFF, and the references beside them. Yields whether the frame was intact."""
    for name in recording.attachment_names:
        if name.startswith("references/"):
            with contextlib.suppress(DamageError):
                write_whole(
                    folder / "references" / Path(name).name, recording.attachment(name), durable=False
                )
    for index in indices:
        if frame := _intact_frame(recording, index):
            header, pixels = frame
            description = header.model_dump_json(exclude={"codec", "key"})
            write_whole(
                folder / f"frame-{header.number:06d}.tif", tiff_bytes(pixels, description), durable=False
            )
        yield frame is not None


def recorded_cube(recording: Recording, index: int) -> Cube | None:
    """A frame's aligned cube. None if the frame is damaged, or had no references that fit it."""
    with contextlib.suppress(InputError):
        header, pixels = recording.frame(index)
        if calibration := recording.calibration(header.calibration):
            calibration.check_settings(header.settings)
            return Cube.of(calibration.to_cube(pixels), calibration)
    return None


def export_cubes(recording: Recording, indices: range, folder: Path, suffix: str) -> Iterator[bool]:
    """Write each frame's aligned cube. Yields whether it had one."""
    for index in indices:
        if cube := recorded_cube(recording, index):
            write_cube(folder / f"cube-{recording.frame_header(index).number:06d}{suffix}", cube)
        yield cube is not None


def save_layers(folder: Path, stem: str, layers: Layers) -> None:
    """Write each as `<stem>.<its name>.npy`."""
    for layer, values in layers.items():
        write_whole(folder / f"{stem}.{layer.name}.npy", npy_bytes(values), durable=False)


def export_perfusion(recording: Recording, indices: range, folder: Path) -> Iterator[bool]:
    """Write the perfusion layers that were shown. Yields whether the frame had any."""
    if not {layer.name for layer in PERFUSION_LAYERS} & set(recording.layer_counts):
        raise InputError(
            f"{recording.path}: no perfusion baseline was set while it was recorded; "
            "`cortimap perfusion` measures from any of its frames"
        )
    for index in indices:
        layers = {}
        with contextlib.suppress(DamageError):
            layers = among(PERFUSION_LAYERS, recording.layers_of(index))
            save_layers(folder, f"frame-{recording.frame_header(index).number:06d}", layers)
        yield bool(layers)


def export_video(recording: Recording, indices: range, path: Path) -> Iterator[None]:
    """The sharp picture with the borders that were shown, beside that map, in real time. Yields for each frame.

    It is black where there was no fresh map, or the file is damaged.
    """
    seconds = recording.frame_seconds
    fps = min(1 / float(np.median(np.diff(seconds[indices]))), _MAX_VIDEO_FPS) if len(indices) > 1 else 1.0
    classes = cache(lambda name: recorded_model(recording, name).card.classes)
    writer, written, last = None, 0, None
    with replacing(path) as scratch:
        try:
            for index in indices:
                yield
                due = round((seconds[index] - seconds[indices[0]]) * fps) + 1
                try:
                    shown = recording.map_of(index)
                    calibration = shown and recording.calibration(shown[0].calibration)
                    if not shown or not calibration or shown[0].withheld or due <= written:
                        continue
                    picture = sharp_picture(calibration, recording.frame(index)[1], _VIDEO_PICTURE_WIDTH)
                    labels, names = shown[1], BRAIN_CLASSES | classes(shown[0].model)
                except DamageError:
                    continue
                pair = [
                    outlined(picture, labels, names),
                    colour_map(smooth_labels(labels, picture.shape), names),
                ]
                words = ["SIMULATED"] * calibration.white.conditions.simulated + ["PLAIN"] * bool(
                    shown[0].display.get("plain")
                )
                mark = " ".join([Origin.REPLAY, *words, f"frame {shown[0].frame}"])
                image = cv2.cvtColor(stamped(np.hstack(pair), mark), cv2.COLOR_RGB2BGR)
                size = (image if last is None else last).shape[1::-1]
                image = cv2.resize(image, size)  # The camera's size may have changed.
                writer = writer or cv2.VideoWriter(
                    str(scratch), cv2.VideoWriter.fourcc(*"mp4v"), round(fps, 2), size
                )
                if not writer.isOpened():
                    raise InputError(
                        f"{path}: cannot be written as a video; expected a name that ends in .mp4"
                    )
                for waited in range(due - written - 1):
                    writer.write(last if last is not None and waited < fps / 2 else np.zeros_like(image))
                writer.write(image)
                written, last = due, image
        finally:
            if writer:
                writer.release()
        if writer is None:
            raise InputError(f"{recording.path}: holds no shown map among these frames")
