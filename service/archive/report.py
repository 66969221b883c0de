"""One case as a single HTML page that needs no other file."""

import base64
import contextlib
import json
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import cv2

from ...camera.formats.arrays import read_png
from ...camera.picture import colour_picture
from ...core.errors import InputError, reading
from ...core.tissue import UNDECIDED
from ...models.maps.colours import class_colours, colour_map, png_bytes
from ..cases.record import AUDIT_FILE, CASE_FILE, StoredCase
from ..data_folder import DataFolder
from .catalogue import contents_of
from .labels import known_classes, read_labelled_cube

_PICTURE_WIDTH = 820


def case_report(data: DataFolder, folder: Path, utc_offset_minutes: int) -> str:
    """Its set-up, snapshots, labelled frames, recordings and audit trail, with times at that offset from UTC."""
    import jinja2

    contents, zone = contents_of(data, folder), timezone(timedelta(minutes=utc_offset_minutes))
    classes, left_out = known_classes(data.root, ()), []
    snapshots, labelled = [], []
    for record in contents.snapshots:
        try:
            with reading(own := folder / "snapshots" / record.name, "snapshot"):
                pictures = (
                    _jpeg_url(
                        read_png(sharp if (sharp := own / "sharp.png").exists() else own / "picture.png")
                    ),
                    _png_url((own / "map.png").read_bytes()),
                )
            colours = class_colours(
                {label: name for label, name in record.map.classes.items() if 0 < label < UNDECIDED}
            )
            snapshots.append((record, pictures, colours))
        except InputError as error:
            left_out.append(data.report_damage(error))
    for frame in contents.labelled_frames:
        try:
            with reading(path := folder / "labels" / f"{frame.name}.png", "label image"):
                labels = read_png(path)
            picture = colour_picture(read_labelled_cube(folder, frame.name))
            used = {label: name for label, name in classes.items() if label in labels}
            labelled.append(
                (
                    frame,
                    (_jpeg_url(picture), _png_url(png_bytes(colour_map(labels, used)))),
                    used,
                    class_colours(used),
                )
            )
        except InputError as error:
            left_out.append(data.report_damage(error))
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["local"] = lambda time, form="%d %b %Y, %H:%M:%S": time.astimezone(zone).strftime(
        form
    )
    return environment.from_string(Path(__file__).with_name("report.html").read_text("utf-8")).render(
        case=contents,
        record=StoredCase.open(folder).record
        if (folder / CASE_FILE).exists() and not contents.damaged
        else None,
        snapshots=snapshots,
        labelled=labelled,
        events=_events(folder),
        left_out=dict.fromkeys([*left_out, *(message for message in data.damaged if folder.name in message)]),
        zone=zone,
        now=datetime.now(UTC),
    )


def _events(folder: Path) -> list[tuple[datetime, str, str]]:
    """Each line of the audit trail: its time, what happened, and its details in words."""
    events = []
    for line in (folder / AUDIT_FILE).read_bytes().splitlines() if (folder / AUDIT_FILE).exists() else ():
        with contextlib.suppress(ValueError, KeyError):  # A full disk may have left half a line.
            event = json.loads(line)
            del event["format_version"]
            events.append((datetime.fromisoformat(event.pop("time")), event.pop("type"), _in_words(event)))
    return events


def _in_words(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(
            f"{key.replace('_', ' ')} {_in_words(item)}" for key, item in value.items() if item is not None
        )
    if isinstance(value, list):
        return "; ".join(map(_in_words, value[:20])) + " …" * (len(value) > 20)
    return f"{value:g}" if isinstance(value, float) else str(value)


def _jpeg_url(picture: Any) -> str:
    scale = min(_PICTURE_WIDTH / picture.shape[1], 1)
    small = cv2.resize(picture[..., ::-1], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return "data:image/jpeg;base64," + base64.b64encode(cv2.imencode(".jpg", small)[1].tobytes()).decode()


def _png_url(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()
