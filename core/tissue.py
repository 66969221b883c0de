"""Label values and class tables."""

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

_OTHER_SPELLINGS = {
    "tumor": "tumour",
    "normal": "healthy",
    "vein": "venous",
    "artery": "arterial",
    "dura mater": "dura",
}


def canonical_name(name: str) -> str:
    lowered = " ".join(name.lower().split())
    return _OTHER_SPELLINGS.get(lowered, lowered)


def find_label(name: str, classes: dict[int, str]) -> int | None:
    wanted = canonical_name(name)
    return next((label for label, known in classes.items() if canonical_name(known) == wanted), None)


def label_of(name: str, classes: dict[int, str]) -> int:
    if (label := find_label(name, classes)) is None:
        raise InputError(f"unknown tissue {name!r}; expected one of {', '.join(classes.values())}")
    return label


def label_names(classes: dict[int, str]) -> dict[int, str]:
    """Every value that a map made with these classes can hold."""
    return {NO_READING: "no reading", **classes, UNDECIDED: "undecided"}
