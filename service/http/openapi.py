"""The OpenAPI description, in the form that client generators can read."""

from collections.abc import Iterator
from typing import Any

from fastapi import FastAPI

from .problems import Problem
from .routing import ANY_FILE

_SCHEMAS = "#/components/schemas/"


def describe(app: FastAPI) -> None:
    """Make the app's description say what its routes really do."""
    original = app.openapi

    def openapi() -> dict[str, Any]:
        return app.openapi_schema or _completed(original())

    app.openapi = openapi


def _completed(description: dict[str, Any]) -> dict[str, Any]:
    schemas = description.setdefault("components", {}).setdefault("schemas", {})
    schemas[Problem.__name__] = Problem.model_json_schema()
    for operation in (operation for path in description["paths"].values() for operation in path.values()):
        for schema in _objects(operation.get("requestBody"), schemas):
            if "properties" in schema:
                schema["additionalProperties"] = False
        for response in operation["responses"].values():
            types = response.get("content", {})
            if types and all(one.get("schema", {}).get("format") == "binary" for one in types.values()):
                types.setdefault(ANY_FILE, next(iter(types.values())))
    for schema in _objects(description, {}):
        # Generators take a tuple for a list of anything, or give up on it.
        if (items := schema.get("prefixItems")) and all(item == items[0] for item in items):
            schema["items"] = schema.pop("prefixItems")[0]
    return description


def _objects(value: Any, schemas: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Every JSON object in `value`, and in those of `schemas` that it refers to."""
    if isinstance(value, dict):
        yield value
        value = [*value.values(), schemas.get(str(value.get("$ref")).removeprefix(_SCHEMAS))]
    for item in value if isinstance(value, list) else ():
        yield from _objects(item, schemas)
