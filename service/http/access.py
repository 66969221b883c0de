"""Who a request comes from, and what its token allows."""

import secrets
from enum import IntEnum
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..settings import Settings
from .problems import problem

SUBPROTOCOL, TOKEN_PROTOCOL = "cortimap", "bearer."
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_GRANTED = "cortimap.permission"
_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-frame-options", b"DENY"),
    (b"cache-control", b"no-store"),  # A cached map would be a stale one.
]


class Permission(IntEnum):
    """Each includes those before it."""

    PUBLIC = 0
    WATCH = 1
    CONTROL = 2


def permission_of(connection: HTTPConnection) -> Permission:
    return connection.scope[_GRANTED]


class Access:
    """ASGI middleware that refuses foreign hosts and origins, and gives each request its permission."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        tokens = {Permission.CONTROL: settings.control_token, Permission.WATCH: settings.watch_token}
        self._tokens = {level: token.get_secret_value().encode() for level, token in tokens.items() if token}
        # Without tokens, the Host header is all that stops a page whose name was rebound to this machine.
        listed = {*_LOOPBACK_NAMES, settings.host, *(name.lower() for name in settings.allowed_host)}
        self._hosts = listed if settings.on_loopback or settings.allowed_host else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        if refusal := self._foreign(headers):
            if scope["type"] == "websocket":
                return await send({"type": "websocket.close", "code": 1008})
            return await problem(403, refusal)(scope, receive, send)
        scope[_GRANTED] = self._granted(scope, headers)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        return await self._app(scope, receive, send_with_headers if scope["type"] == "http" else send)

    def _foreign(self, headers: Headers) -> str | None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        try:
            if self._hosts is not None and urlsplit(f"//{host}").hostname not in self._hosts:
                return "the Host header is not one of this service's names (see --allowed-host)"
            if origin is not None and urlsplit(origin).netloc.lower() != host:
                return "requests from other web origins are refused"
        except ValueError:
            return "the Host or Origin header is malformed"
        return None

    def _granted(self, scope: Scope, headers: Headers) -> Permission:
        if not self._tokens:
            return Permission.CONTROL
        # A browser cannot set a WebSocket's headers, and a token in the address would reach logs.
        offered = [
            name.removeprefix(TOKEN_PROTOCOL)
            for name in scope.get("subprotocols", ())
            if name.startswith(TOKEN_PROTOCOL)
        ]
        scheme, _, credentials = headers.get("authorization", "").partition(" ")
        given = (credentials if scheme.lower() == "bearer" else "".join(offered[:1])).encode()
        matches = (level for level, token in self._tokens.items() if secrets.compare_digest(given, token))
        return next(matches, Permission.PUBLIC)
