"""Files that are written whole or not at all, read within limits, and identified by content."""

import hashlib
import json
import math
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import InputError, M, reading, size_text, validated

MAX_ARRAY_VALUES = 2**29  # A 1,000×600 cube of 826 bands fits.
MAX_FRAME_VALUES = 2**26  # Thirty of the camera's frames.


def sync(path: Path) -> None:
    """Make a file's content, or a folder's list of names, survive a power cut. It blocks for the disk."""
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder, and journals its names.
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    """Create it and any missing parents, so that they survive a power cut."""
    if not folder.is_dir():
        make_folder(folder.absolute().parent)
        folder.mkdir(exist_ok=True)
        sync(folder.absolute().parent)


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds.

    `durable` also survives a power cut; results that can be recomputed skip it.
    """
    if path.is_dir():
        raise InputError(f"{path}: is a folder; expected a file name")
    make_folder(path.parent)
    scratch = path.with_name(f".{secrets.token_hex(6)}{path.suffix}")
    try:
        yield scratch
        if durable:
            sync(scratch)
        scratch.replace(path)
        if durable:
            sync(path.parent)
    except BaseException:
        scratch.unlink(missing_ok=True)
        raise


def write_whole(path: Path, content: bytes | memoryview, *, durable: bool = True) -> None:
    with replacing(path, durable=durable) as scratch:
        scratch.write_bytes(content)


def write_json(path: Path, value: Any, *, durable: bool = True) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    write_whole(path, text.encode(), durable=durable)


def read_limited(path: Path, limit: int) -> bytes:
    if path.is_dir():
        raise InputError("is a folder; expected a file")
    if (size := path.stat().st_size) > limit:
        raise InputError(f"has {size:,} bytes; the limit is {limit:,}")
    return path.read_bytes()


def check_array_size(shape: tuple[int, ...], limit: int = MAX_ARRAY_VALUES) -> None:
    """Refuse an array by the shape that its header declares, before it is decoded."""
    if not 0 < math.prod(shape) <= limit:
        raise InputError(f"holds a {size_text(shape)} array; expected between 1 and {limit:,} values")


def check_version(found: object, newest: int) -> None:
    if not isinstance(found, int):
        wrong = f"has the format_version {found!r:.40}; expected a whole number"
        raise InputError("states no format_version" if found is None else wrong)
    if not 1 <= found <= newest:
        raise InputError(f"has format version {found}; this release reads up to version {newest}")


def parse_versioned(record: type[M], fields: Any, newest: int) -> M:
    """`fields` as a `record`, if their `format_version` is at most `newest`."""
    check_version(fields.get("format_version") if isinstance(fields, dict) else None, newest)
    return validated(record, fields)


def read_versioned(path: Path, record: type[M], newest: int, kind: str) -> M:
    """A JSON file of up to 1 MiB as a `record`. `kind` is what errors call the file."""
    with reading(path, kind):
        return parse_versioned(record, json.loads(read_limited(path, 2**20)), newest)


def content_id(*parts: bytes | memoryview) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:12]


def visible_files(folder: Path, pattern: str = "*") -> list[Path]:
    """The folder's files without hidden ones, in the order that people count: 2 before 10."""

    def counting_order(path: Path) -> list[str | int]:
        return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path).lower())]

    files = (path for path in folder.glob(pattern) if path.is_file() and not path.name.startswith("."))
    return sorted(files, key=counting_order)
