"""Options that several commands share, declared once as a dataclass."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` as Typer should see it: with a dataclass parameter's fields as options in its place."""
    groups, parameters = {}, []
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(group := parameter.annotation) and isinstance(group, type):
            groups[name] = group, (fields := inspect.signature(group).parameters)
            parameters += fields.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def run(**options: Any) -> None:
        built = {name: group(*map(options.pop, fields)) for name, (group, fields) in groups.items()}
        command(**options, **built)

    signature = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in parameters])
    vars(run)["__signature__"] = signature
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
