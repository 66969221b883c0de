"""The error that users see when their input is at fault."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

M = TypeVar("M", bound=BaseModel)


class InputError(ValueError):
    """Bad input. The message is one line: the file, the value found and the value expected."""


@contextmanager
def naming(name: object) -> Iterator[None]:
    """Say which file an input error is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


@contextmanager
def reading(name: object, kind: str) -> Iterator[None]:
    """Report whatever a parser raises as a fault of the file `name`, which should hold a `kind`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    except FileNotFoundError as error:
        raise InputError(f"{name}: no such file") from error
    except Exception as error:  # Parsers raise almost anything on a damaged file.
        reason = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"{name}: not a readable {kind}; it may be cut off or damaged ({reason})") from error


def require_extra(extra: str, module: str) -> None:
    """Name the install command if `module`, which the optional `extra` brings, is missing."""
    if importlib.util.find_spec(module) is None:
        raise InputError(f"{module} is not installed; in the cortimap folder, run: pip install '.[{extra}]'")


def size_text(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))


def validated(model: type[M], fields: dict[str, Any] | str | bytes) -> M:
    """Build a pydantic model from fields or JSON, and report its first fault in one line."""
    try:
        return model.model_validate(fields) if isinstance(fields, dict) else model.model_validate_json(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        message = fault["msg"].removeprefix("Value error, ")
        if place := ".".join(map(str, fault["loc"])):
            found = "missing" if fault["type"] == "missing" else f"{fault['input']!r:.60}"
            message = f"{place} is {found}: {message}"
        raise InputError(message) from error


def in_brief(error: Exception) -> str:
    """A library's error on one short line, to quote in ours."""
    return " ".join(str(error).split())[:200] or type(error).__name__
