"""OpenIGTLink's connections: those that peers make to us, and the one that we make to a peer that listens."""

import asyncio
import contextlib
import ipaddress
import socket
import traceback

from ...core.errors import InputError
from ..live.wakeup import Wakeup
from ..station import Station
from .igtl_peer import STALLED_S, Peer
from .igtl_tools import Tools

MAX_CLIENTS = 32
_RETRY_S, _CONNECT_S = 1.0, 3.0
_SEND_BUFFER = 2**16  # Under one map, so that old ones cannot pile up for a slow client.
_DEAD_MS = 5000  # A pulled cable shows as data that is not acknowledged.


class IgtlServer:
    def __init__(self, station: Station, wakeup: Wakeup) -> None:
        self._station, self._wakeup, self._tools = station, wakeup, Tools(station.settings)
        self._server: asyncio.Server | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self, listener: socket.socket | None) -> None:
        if listener:
            self._server = await asyncio.start_server(self._accept, sock=listener)
        if address := self._station.settings.igtl_connect:
            self._tasks.add(asyncio.create_task(self._stay_connected(address)))

    async def close(self) -> None:
        if self._server:
            self._server.close()
        for task in list(self._tasks):
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        address, allowed = (
            ipaddress.ip_address(writer.get_extra_info("peername")[0]),
            self._station.settings.igtl_peer,
        )
        task = asyncio.current_task()
        if (
            task is None
            or len(self._tasks) >= MAX_CLIENTS
            or (allowed and not any(address in net for net in allowed))
        ):
            return writer.transport.abort()
        self._tasks.add(task)
        try:
            with contextlib.suppress(asyncio.CancelledError):
                await self._talk(reader, writer, wants_maps=True)
        finally:
            self._tasks.discard(task)

    async def _stay_connected(self, address: str) -> None:
        host, _, port = address.rpartition(":")
        while True:
            with contextlib.suppress(OSError):
                async with asyncio.timeout(_CONNECT_S):
                    connection = await asyncio.open_connection(host.strip("[]"), int(port))
                await self._talk(*connection, wants_maps=False)
            self._station.case.navigation.raise_alarm(
                f"there is no connection to the navigation system at {address}"
            )
            await asyncio.sleep(_RETRY_S)

    async def _talk(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *, wants_maps: bool
    ) -> None:
        channel = writer.get_extra_info("socket")
        channel.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER)
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            channel.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _DEAD_MS)
        peer = Peer(self._station, self._tools, writer, wants_maps=wants_maps)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(peer.listen(reader))
                tasks.create_task(peer.stream(self._wakeup))
        except* (OSError, EOFError, InputError) as ended:
            # The stream keeps its error, whose traceback would keep a whole frame until the next full collection.
            for error in ended.exceptions:
                traceback.clear_frames(error.__traceback__)
        finally:
            peer.blank()  # Also on shutdown: no viewer is left with a frozen map.
            self._tools.release(peer)
            writer.close()
            asyncio.get_running_loop().call_later(STALLED_S, writer.transport.abort)
