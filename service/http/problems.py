"""Every error as RFC 9457 problem details."""

import errno
import os
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse

from ...camera.sources.base import SourceFault
from ...core.errors import InputError
from ..faults import RefusalError

MEDIA_TYPE = "application/problem+json"
_STORAGE_ERRORS = (
    errno.ENOSPC,
    errno.EROFS,
    errno.EACCES,
    errno.EPERM,
    errno.EFBIG,
    errno.EDQUOT,
    errno.ENOTDIR,
)
_MEANINGS = {
    400: "The body cannot be parsed.",
    401: "A token is needed.",
    403: "Another origin, or too weak a token.",
    404: "No such thing.",
    406: "None of the accepted types can be given.",
    409: "Not possible in the present state.",
    413: "The body is too large.",
    422: "Bad input.",
    503: "No fresh map, or no capacity.",
    507: "The data folder cannot be written.",
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    code: str | None = Field(default=None, description="The cause, for programs, where they can act on it.")


RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {
        "description": meaning,
        "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }
    for status, meaning in _MEANINGS.items()
}


def problem(
    status: int, detail: str, headers: Mapping[str, str] | None = None, code: str | None = None
) -> JSONResponse:
    # A request's text may hold lone surrogates, which JSON in UTF-8 cannot carry.
    body = Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        detail=detail.encode(errors="replace").decode(),
        code=code,
    )
    return JSONResponse(body.model_dump(exclude_none=True), status, headers, MEDIA_TYPE)


def _without_data_folder(request: Request, message: str) -> str:
    """Where the data folder lies on the server is no client's business."""
    return message.replace(f"{request.app.state.data_folder}{os.sep}", "")


async def _answer(request: Request, error: Exception) -> JSONResponse:
    match error:
        case InputError():
            return problem(422, _without_data_folder(request, str(error)))
        case RefusalError():
            return problem(error.status, str(error), code=error.code)
        case SourceFault():
            return problem(503, str(error))
        case HTTPException():
            cause = error.__cause__
            return (
                await _answer(request, cause)
                if isinstance(cause, RefusalError)
                else problem(error.status_code, error.detail, error.headers)
            )
        case RequestValidationError():
            return problem(
                422,
                "; ".join(
                    f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5]
                ),
                code="invalid-request",
            )
        case ClientDisconnect():
            return problem(400, "the client went away")
        case OSError() if error.errno in _STORAGE_ERRORS:
            return problem(507, f"the data folder cannot be written: {error.strerror}")
        case _:
            return problem(500, "an unexpected fault; see the service's log")


def answer_errors(app: FastAPI) -> None:
    for kind in (
        InputError,
        RefusalError,
        SourceFault,
        HTTPException,
        RequestValidationError,
        ClientDisconnect,
        OSError,
        Exception,
    ):
        app.add_exception_handler(kind, _answer)
