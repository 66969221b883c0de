"""uvicorn's HTTP protocol, with the two limits that it lacks."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MAX_PIPELINED = 64
_HEADERS_S = 10.0


class LimitedHttp(HttpToolsProtocol):
    """A client may not send requests without end ahead of their replies, nor take for ever over its headers."""

    _deadline: asyncio.TimerHandle

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._deadline = self.loop.call_later(_HEADERS_S, transport.abort)

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        if self._deadline.cancelled():
            self._deadline = self.loop.call_later(_HEADERS_S, self.transport.abort)
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._deadline.cancel()
        if len(self.pipeline) < _MAX_PIPELINED:
            super().on_headers_complete()
        else:
            self.transport.abort()
