"""Which poses to believe. PLUS and Slicer send many, named `<From>To<To>`, and keep sending a lost tool's."""

import re
import time
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from ...core.errors import InputError
from ...navigation.pointer import STALE_S
from ..settings import Settings
from .igtl_messages import NAME_BYTES

Role = Literal["pointer", "camera"]

_PATIENT_FRAMES = ("reference", "patient", "world")
_SLICER_KEYS = {"MRMLNodeName", "MEMLNodeName", "dummy"}  # The last is in its greeting.


class AmbiguityError(InputError):
    """Two senders or names claim to be one tool."""


class _Claim(NamedTuple):
    sender: object
    name: str
    seen: float


class Tools:
    """One name from one sender holds each role, for as long as that sender is connected."""

    def __init__(self, settings: Settings) -> None:
        self._names: dict[Role, str] = {"camera": settings.igtl_camera, "pointer": settings.igtl_pointer}
        self._system = settings.igtl_coordinates
        self._claims: dict[Role, _Claim] = {}

    def role_of(self, name: str) -> Role | None:
        """The role that the name starts with. If both fit, the longer."""
        fitting: list[Role] = [role for role in self._names if name.lower().startswith(self._given(role))]
        return max(fitting, key=lambda role: len(self._names[role]), default=None)

    def is_held(self, role: Role) -> bool:
        return role in self._claims

    def check_frame(self, role: Role, name: str, *, from_slicer: bool) -> None:
        """Refuse a pose that is not in the patient's coordinates, unless its whole name was asked for."""
        frame = _frame_of(name)
        if self._system == "LPS" and (from_slicer or frame == "ras"):
            raise InputError(
                f"{name} is in RAS, as all of 3D Slicer's poses are; leave out --igtl-coordinates LPS"
            )
        cut_short = len(name) == NAME_BYTES
        known = frame is None or any(
            frame == patient or (cut_short and len(frame) > 2 and patient.startswith(frame))
            for patient in (*_PATIENT_FRAMES, self._system.lower())
        )
        if not known and (name.lower() != self._given(role) or frame == "lps"):
            raise InputError(
                f"{name} says that it is not in the patient's {self._system} coordinates; expected a name that ends in "
                f"ToReference or To{self._system.title()}, or this whole name as --igtl-{role}"
            )

    def claim(self, role: Role, sender: object, name: str) -> None:
        """Raises AmbiguityError if another name or sender holds the role."""
        now, held = time.monotonic(), self._claims.get(role)
        if held and held.name != name:
            raise AmbiguityError(
                f"both {held.name} and {name} arrive as the {role}, and only the first is used; "
                f"name the right one with --igtl-{role}"
            )
        if held and held.sender is not sender and now - held.seen <= STALE_S:
            raise AmbiguityError(f"two senders give the pose {name}, and only the first is used")
        self._claims[role] = _Claim(sender, name, now)

    def release(self, sender: object) -> None:
        self._claims = {role: claim for role, claim in self._claims.items() if claim.sender is not sender}

    @property
    def mismatch(self) -> str | None:
        """Says so if the camera and the pointer name different frames."""
        names = [claim.name for claim in self._claims.values()]
        frames = {frame[:3] for name in names if (frame := _frame_of(name))}
        return (
            f"{' and '.join(names)} name different frames, which may not be the same"
            if len(frames) > 1
            else None
        )

    def _given(self, role: Role) -> str:
        return self._names[role].lower()[:NAME_BYTES]


def shows_slicer(metadata: Mapping[str, str]) -> bool:
    return not _SLICER_KEYS.isdisjoint(metadata)


def loss_of(pose: np.ndarray, metadata: Mapping[str, str], *, may_be_identity: bool) -> str | None:
    """Why the tracker does not see the tool, or None. Header version 1 has no status: PLUS then sends the identity."""
    statuses = [value for key, value in metadata.items() if key.lower().endswith("status")]
    if statuses:
        return next(
            (f"its status is {value!r:.40}" for value in statuses if value.strip().upper() != "OK"), None
        )
    return None if may_be_identity or not np.array_equal(pose, np.eye(4)) else "its pose is the identity"


def _frame_of(name: str) -> str | None:
    """What follows the last `To`, in lower case. Empty if the name was cut off there."""
    found = re.fullmatch(r".+(?:To(?=[A-Z]|$)|[_ -][Tt][Oo][_ -])(.*)", name)
    return found and found[1].lower()
