"""What each route declares: the permission that it needs, and whether its body is a file."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError
from starlette.types import Message, Receive

from ..faults import TooLargeError
from .access import Permission, permission_of
from .context import CASE_HEADER, NO_CASE, case_of
from .replies import BINARY, JSON
from .uploads import MAX_UPLOAD_BYTES

MAX_JSON_BYTES = 2**20
ANY_FILE = "application/octet-stream"
_FILE_BODY = {"requestBody": {"required": True, "content": {ANY_FILE: BINARY}}}
_NAMED_CASE = {
    "parameters": [
        {
            "name": CASE_HEADER,
            "in": "header",
            "description": f"The id of the case that the call is meant for, or `{NO_CASE}`. Any other case refuses it.",
            "schema": {"type": "string"},
        }
    ]
}
F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class _Needs:
    permission: Permission
    upload: bool


_declared: dict[Callable[..., Any], _Needs] = {}


def needs(permission: Permission, *, upload: bool = False) -> Callable[[F], F]:
    """Declare an endpoint's permission. With `upload`, its body is a file of up to 256 MiB."""

    def declare(endpoint: F) -> F:
        _declared[endpoint] = _Needs(permission, upload)
        return endpoint

    return declare


class DeclaredRoute(APIRoute):
    """Checks the permission and the body's size before the body is read, and refuses unknown JSON fields.

    An undeclared endpoint is an error.
    """

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        self.needs = _declared[endpoint]
        if self.needs.upload:
            options["openapi_extra"] = _FILE_BODY | (options.get("openapi_extra") or {})
        if self.needs.permission == Permission.CONTROL:
            options["openapi_extra"] = _NAMED_CASE | (options.get("openapi_extra") or {})
        super().__init__(path, endpoint, **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, limit = super().get_route_handler(), MAX_UPLOAD_BYTES if self.needs.upload else MAX_JSON_BYTES
        form = self.body_field and self.body_field.field_info.annotation
        body = TypeAdapter(form) if form else None

        async def checked(request: Request) -> Response:
            if (granted := permission_of(request)) < self.needs.permission:
                if granted == Permission.WATCH:
                    raise HTTPException(403, "this needs the control token")
                raise HTTPException(401, "a watch or control token is needed", {"WWW-Authenticate": "Bearer"})
            if self.needs.permission == Permission.CONTROL:
                case_of(request)  # Now, so that slow work cannot land in the next patient's case.
            if request.method != "GET":
                request = _CheckedRequest(request.scope, _limited(request, limit))
                if body:
                    await request.parse(body)
            response = await handle(request)
            if request.headers.get("accept") == ANY_FILE and response.media_type not in (None, JSON):
                response.headers["content-type"] = ANY_FILE  # Generated clients know no other kind of file.
            return response

        return checked


def declared_router(tag: str, prefix: str = "") -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=DeclaredRoute)


class _CheckedRequest(Request):
    """Its JSON is parsed once, straight into the route's model, which FastAPI then takes as it is."""

    _parsed: Any = None

    async def parse(self, body: TypeAdapter[Any]) -> None:
        """A misspelt option would otherwise silently keep its default. Every other fault is FastAPI's to report."""
        try:
            self._parsed = body.validate_json(await self.body(), extra="forbid")
        except ValidationError as error:
            if unknown := [fault for fault in error.errors() if fault["type"] == "extra_forbidden"]:
                raise RequestValidationError(
                    [{"loc": ("body", *fault["loc"]), "msg": "there is no such field"} for fault in unknown]
                ) from error

    async def json(self) -> Any:
        return await super().json() if self._parsed is None else self._parsed


def _limited(request: Request, limit: int) -> Receive:
    """FastAPI's own limit answers in plain text, where clients expect problem details."""
    too_large, received = TooLargeError(f"the body is over the limit of {limit:,} bytes"), 0
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        if (received := received + len(message.get("body", b""))) > limit:
            raise too_large
        return message

    return receive
