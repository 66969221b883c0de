"""Who may watch and who may control, and how much they may send."""

import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..faults import TooLargeError
from ..settings import Settings
from .problems import problem

MAX_UPLOAD_BYTES = 256 * 2**20
MAX_JSON_BYTES = 2**20
SUBPROTOCOL, TOKEN_PROTOCOL = "cortimap", "bearer."

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_PUBLIC = ("/", "/healthz", "/readyz", "/docs", "/openapi.json")
_PUBLIC_FOLDERS = ("/console/", "/static-offline-docs/")
_READING_POSTS = ("/v1/classify", "/v1/spectra/classify", "/v1/navigation/points", "/v1/live/hold")
_UPLOADS = ("/v1/classify", "/v1/spectra/classify", "/v1/models/", "/v1/references/")
_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-frame-options", b"DENY"),
    (b"cache-control", b"no-store"),  # A cached map would be a stale one.
]


class Access:
    """ASGI middleware."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._watch, self._control = (
            t.get_secret_value().encode() if t else b""
            for t in (settings.watch_token, settings.control_token)
        )
        # Without tokens, the Host header is all that stops a page whose name was rebound to this machine.
        listed = {*_LOOPBACK_NAMES, settings.host, *(name.lower() for name in settings.allowed_host)}
        self._hosts = listed if settings.on_loopback or settings.allowed_host else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        if refusal := self._refusal(scope, headers):
            if scope["type"] == "websocket":
                return await send({"type": "websocket.close", "code": 1008})
            return await problem(
                *refusal, headers={"WWW-Authenticate": "Bearer"} if refusal[0] == 401 else None
            )(scope, receive, send)
        if scope["type"] == "websocket":
            return await self._app(scope, receive, send)
        is_upload = scope["path"].startswith(_UPLOADS) and (
            scope["method"] == "PUT" or scope["path"] in _UPLOADS
        )
        limit, received = MAX_UPLOAD_BYTES if is_upload else MAX_JSON_BYTES, 0
        too_large = f"the body is over the limit of {limit:,} bytes"
        if int(headers.get("content-length", 0)) > limit:
            return await problem(413, too_large)(scope, receive, send)

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > limit:
                raise TooLargeError(too_large)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        return await self._app(scope, receive_within_limit, send_with_headers)

    def _refusal(self, scope: Scope, headers: Headers) -> tuple[int, str] | None:
        host, origin, path = headers.get("host", "").lower(), headers.get("origin"), scope["path"]
        try:
            if self._hosts is not None and urlsplit(f"//{host}").hostname not in self._hosts:
                return 403, "the Host header is not one of this service's names (see --allowed-host)"
            if origin is not None and urlsplit(origin).netloc.lower() != host:
                return 403, "requests from other web origins are refused"
        except ValueError:
            return 403, "the Host or Origin header is malformed"
        if not self._watch or not self._control or path in _PUBLIC or path.startswith(_PUBLIC_FOLDERS):
            return None
        # A browser cannot set a WebSocket's headers, and a token in the address would reach logs.
        offered = [
            name.removeprefix(TOKEN_PROTOCOL)
            for name in scope.get("subprotocols", ())
            if name.startswith(TOKEN_PROTOCOL)
        ]
        scheme, _, credentials = headers.get("authorization", "").partition(" ")
        token = (credentials if scheme.lower() == "bearer" else "".join(offered[:1])).encode()
        if secrets.compare_digest(token, self._control):
            return None
        if not secrets.compare_digest(token, self._watch):
            return 401, "a watch or control token is needed"
        watching = scope.get("method", "GET") in ("GET", "HEAD") or path in _READING_POSTS
        return None if watching else (403, "this needs the control token")
