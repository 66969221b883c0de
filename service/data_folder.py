"""The folder in which the service keeps cases, references, recordings and uploaded models."""

import logging
import os
import re
import secrets
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from ..core.errors import InputError
from .faults import ConflictError, NotFoundError

SAFE_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$"
logger = logging.getLogger(__name__)


def new_name() -> str:
    """Sorts by time, and says nothing about the patient."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


class DataFolder:
    """Made on the first write. Only one service at a time may write to it."""

    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self.damaged: list[str] = []  # The stored items that were found unreadable, each with its fault.
        self._lock = FileLock(self.root / ".lock", blocking=False, thread_local=False)

    def claim(self) -> Path:
        if not self._lock.is_locked:
            self.root.mkdir(parents=True, exist_ok=True, mode=0o700)
            try:
                self._lock.acquire()
            except Timeout:
                raise ConflictError(
                    "another cortimap service is using the data folder; stop it, or choose another --data"
                ) from None
        return self.root

    def release(self) -> None:
        self._lock.release(force=True)

    def report_damage(self, error: InputError) -> str:
        """Remember that a stored item is unreadable. Returns the message, with paths that start at this folder."""
        message = str(error).replace(f"{self.root}{os.sep}", "")
        if message not in self.damaged:
            self.damaged.append(message)
            logger.warning(message)
        return message

    def all(self, kind: str, suffix: str = "") -> list[Path]:
        """The stored items of one kind, such as recordings, inside and outside cases, newest first."""
        found = (
            path
            for pattern in (kind, f"cases/[!.]*/{kind}")
            for path in self.root.glob(f"{pattern}/*{suffix}")
        )
        return sorted(
            (path for path in found if re.fullmatch(SAFE_NAME, path.name) and path.exists()),
            key=lambda path: path.name,
            reverse=True,
        )

    def find(self, kind: str, name: str, suffix: str = "") -> Path:
        """A request's name is only ever compared with what exists, so it cannot lead outside the folder."""
        for path in self.all(kind, suffix):
            if path.name == name + suffix:
                return path
        raise NotFoundError(f"there is no {kind.removesuffix('s')} named {name}")
