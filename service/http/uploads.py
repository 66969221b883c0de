"""Request bodies that are files, within a bound on the memory that they take together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import HTTPException, Request

from ...camera.formats.arrays import Upload
from ..faults import UnavailableError

MAX_UPLOAD_BYTES = 256 * 2**20
_HELD_BYTES = 2 * MAX_UPLOAD_BYTES
_AT_ONCE = 2  # Being decoded or classified.
_SILENCE_S = 10.0


class Uploads:
    def __init__(self) -> None:
        self.turn, self._held = asyncio.Semaphore(_AT_ONCE), 0

    @asynccontextmanager
    async def received(self, request: Request) -> AsyncIterator[Upload]:
        """The turn is taken only once the body is here, so that a client who stalls holds nobody up."""
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise HTTPException(400, "the body is a form; send the file itself, as curl --data-binary does")
        chunks, size = [], 0
        try:
            try:
                async with asyncio.timeout(_SILENCE_S) as deadline:
                    async for chunk in request.stream():
                        chunks.append(chunk)
                        size, self._held = size + len(chunk), self._held + len(chunk)
                        if self._held > _HELD_BYTES:
                            raise UnavailableError(f"uploads of {_HELD_BYTES:,} bytes are waiting already")
                        deadline.reschedule(asyncio.get_running_loop().time() + _SILENCE_S)
            except TimeoutError:
                raise HTTPException(400, f"the upload stalled for {_SILENCE_S:g} s") from None
            async with self.turn:
                upload = Upload(b"".join(chunks))
                chunks.clear()
                yield upload
        finally:
            self._held -= size
