"""The lens file."""

from pathlib import Path

from ...core.files import read_versioned, write_json
from ..camera import Lens

FORMAT_VERSION = 1


def read_lens(path: Path) -> Lens:
    return read_versioned(path, Lens, FORMAT_VERSION, "lens file")


def write_lens(path: Path, lens: Lens, **about: object) -> None:
    """`about` says how it was measured, and is not read back."""
    write_json(path, {"format_version": FORMAT_VERSION, **lens.model_dump(), **about})
