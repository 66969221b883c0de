"""Label values, class tables, and what is at stake with each class."""

import re
from enum import StrEnum

from .errors import InputError

NO_READING = 0
UNLABELLED = 0
UNDECIDED = 255

HEALTHY, TUMOUR, VENOUS, ARTERIAL, DURA, BONE, BACKGROUND, BLOOD = range(1, 9)

BRAIN_CLASSES = {
    HEALTHY: "healthy",
    TUMOUR: "tumour",
    VENOUS: "venous",
    ARTERIAL: "arterial",
    DURA: "dura",
    BONE: "bone",
    BACKGROUND: "background",
    BLOOD: "blood",
}


class Role(StrEnum):
    HARMLESS = "harmless"  # Showing it says that nothing need be done there.
    CRITICAL = "critical"  # It must not be missed.
    OTHER = "other"


Roles = dict[int, Role]  # By label. A class whose role nobody stated is missing.

_BRAIN_ROLES = dict.fromkeys(BRAIN_CLASSES.values(), Role.OTHER) | {
    "healthy": Role.HARMLESS,
    "tumour": Role.CRITICAL,
}
_HOW_TO_STATE_ROLES = "add a column `role` to classes.csv, with harmless, critical or other, and train again"

_OTHER_SPELLINGS = {
    "tumor": "tumour",
    "normal": "healthy",
    "vein": "venous",
    "artery": "arterial",
    "dura mater": "dura",
}


def canonical_name(name: str) -> str:
    """The name in lower case, and in the brain table's spelling if it has one."""
    lowered = " ".join(name.lower().split())
    return _OTHER_SPELLINGS.get(lowered, lowered)


def is_vessel(name: str) -> bool:
    """Whether the name is that of something thin, which smoothing must spare."""
    return bool(
        re.search(r"\b(venous|veins?|arter(y|ies|ial)|vessels?|blood)\b", name.lower().replace("_", " "))
    )


def find_label(name: str, classes: dict[int, str]) -> int | None:
    """The label of the class with this name, or None."""
    wanted = canonical_name(name)
    return next((label for label, known in classes.items() if canonical_name(known) == wanted), None)


def label_of(name: str, classes: dict[int, str]) -> int:
    """The label of the class with this name. Raises InputError if there is none."""
    if (label := find_label(name, classes)) is None:
        raise InputError(f"unknown tissue {name!r}; expected one of {', '.join(classes.values())}")
    return label


def label_names(classes: dict[int, str]) -> dict[int, str]:
    """Every value that a map made with these classes can hold."""
    return {NO_READING: "no reading", **classes, UNDECIDED: "undecided"}


def brain_roles(classes: dict[int, str]) -> Roles:
    """The roles of those classes that the brain table lists."""
    names = {label: canonical_name(name) for label, name in classes.items()}
    return {label: _BRAIN_ROLES[name] for label, name in names.items() if name in _BRAIN_ROLES}


def with_role(role: Role, roles: Roles) -> list[int]:
    """The labels that have this role, in ascending order."""
    return sorted(label for label in roles if roles[label] == role)


def unstated_roles(classes: dict[int, str], roles: Roles) -> str | None:
    """A sentence that names the classes without a role and says how to state one, or None."""
    names = [name for label, name in classes.items() if label not in roles]
    return f"no role is stated for {', '.join(names)}; {_HOW_TO_STATE_ROLES}" if names else None
