"""A recording as frame files, cube files or a video."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from ..camera.formats.arrays import tiff_bytes
from ..camera.formats.cubes import write_cube
from ..camera.frame import Origin
from ..camera.picture import sharp_picture
from ..camera.recording.reader import Recording
from ..core.errors import InputError
from ..core.files import replacing, write_whole
from ..core.tissue import BRAIN_CLASSES
from ..models.maps.colours import colour_map, stamped
from ..models.maps.drawing import outlined, smooth_labels
from ..models.recorded import recorded_model

_VIDEO_PICTURE_WIDTH = 1280
_MAX_VIDEO_FPS = 30.0


def export_frames(recording: Recording, indices: range, folder: Path) -> Iterator[None]:
    """Write each raw frame as a TIFF, and the references beside them. Yields after each frame."""
    for name in recording.attachment_names:
        if name.startswith("references/"):
            write_whole(folder / "references" / Path(name).name, recording.attachment(name), durable=False)
    for index in indices:
        header, pixels = recording.frame(index)
        write_whole(
            folder / f"frame-{header.number:06d}.tif",
            tiff_bytes(pixels, header.model_dump_json()),
            durable=False,
        )
        yield


def export_cubes(recording: Recording, indices: range, folder: Path, suffix: str) -> Iterator[bool]:
    """Write each frame's aligned cube. Yields whether the frame had references that fit it."""
    for index in indices:
        header, pixels = recording.frame(index)
        calibration = recording.calibration(header.calibration)
        try:
            if calibration:
                calibration.check_settings(header.settings)
            cube = calibration and calibration.to_cube(pixels)
        except InputError:
            cube = None
        if cube:
            write_cube(folder / f"cube-{header.number:06d}{suffix}", cube)
        yield cube is not None


def export_video(recording: Recording, indices: range, path: Path) -> Iterator[None]:
    """The sharp picture with the borders that were shown, beside that map, in real time. Yields for each frame.

    It is black where there was no fresh map.
    """
    seconds = recording.frame_seconds
    fps = min(1 / float(np.median(np.diff(seconds[indices]))), _MAX_VIDEO_FPS) if len(indices) > 1 else 1.0
    classes = {
        name: recorded_model(recording, name).card.classes
        for name in recording.attachment_names
        if name.startswith("models/")
    }
    writer, written, last = None, 0, None
    with replacing(path) as scratch:
        try:
            for index in indices:
                yield
                shown = recording.map_of(index)
                calibration = shown and recording.calibration(shown[0].calibration)
                due = round((seconds[index] - seconds[indices[0]]) * fps) + 1
                if not shown or not calibration or shown[0].withheld or due <= written:
                    continue
                picture = sharp_picture(calibration, recording.frame(index)[1], _VIDEO_PICTURE_WIDTH)
                labels, names = shown[1], BRAIN_CLASSES | classes[shown[0].model]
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
