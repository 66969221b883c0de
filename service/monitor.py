"""Checks that run beside the stream: the light, the camera's position, idleness, alarms and the watchdog."""

import logging
import os
import socket
import threading
import time
from functools import partial

from ..camera.calibration.light import LightWatch
from ..camera.frame import Origin
from .state import current_state
from .station import Station

_TURN_S = 0.1
_SLOW_TURNS = 5
_NO_FRAMES_S = 600.0
_HUNG_S = 120.0

logger = logging.getLogger(__name__)


def notify_systemd(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(message.encode(), "\0" + address[1:] if address.startswith("@") else address)


class Monitor:
    """Without a station, it only feeds the watchdog."""

    def __init__(self, station: Station | None) -> None:
        checks = _Checks(station) if station else None
        self._quick = checks.quick if checks else []
        self._slow = checks.slow if checks else [partial(notify_systemd, "WATCHDOG=1")]
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="monitor", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _run(self) -> None:
        turn = 0
        while not self._stop.wait(_TURN_S):
            turn += 1
            for check in [*self._quick, *(self._slow if turn % _SLOW_TURNS == 0 else [])]:
                try:
                    check()
                except Exception:
                    logger.exception("a check failed")


class _Checks:
    def __init__(self, station: Station) -> None:
        self._station = station
        self._light: tuple[str, LightWatch] | None = None
        self._alarms: set[str] = set()
        self.quick = [station.navigation.check, station.follow_device, self._audit_alarms]
        self.slow = [self._watch_light, self._watch_idleness, station.pin_references, self._feed_watchdog]

    def _watch_light(self) -> None:
        live = self._station.live
        result = live.fresh()
        # A replay can jump between patients, and nobody can take a new white for it.
        if (
            result is None
            or result.cube is None
            or result.calibrated_model.calibration is None
            or result.frame.origin == Origin.REPLAY
        ):
            return
        white = result.calibrated_model.calibration.white.id
        if self._light is None or self._light[0] != f"{white} {result.cube.bands}":
            self._light = f"{white} {result.cube.bands}", LightWatch()
        self._light[1].observe(result.cube)
        live.pipeline.changed_light = white if self._light[1].changed else None

    def _watch_idleness(self) -> None:
        station, frame = self._station, self._station.live.last_frame
        # The monotonic clock stops while the computer sleeps, so the wall clock counts too.
        idle = max(time.monotonic() - station.last_action[0], time.time() - station.last_action[1])
        unfed = min(idle, time.monotonic() - frame.arrived) if frame else 0
        if idle > 60 * station.settings.idle_minutes or unfed > _NO_FRAMES_S:
            station.suspend_case()

    def _audit_alarms(self) -> None:
        alarms = set(current_state(self._station).alarms)
        for event_type, changed in (
            ("alarm cleared", self._alarms - alarms),
            ("alarm", alarms - self._alarms),
        ):
            for alarm in sorted(changed):
                self._station.audit(event_type, message=alarm)
                if event_type == "alarm":
                    logger.warning(alarm)
        self._alarms = alarms

    def _feed_watchdog(self) -> None:
        busy_since = self._station.live.worker.busy_since
        if busy_since is None or time.monotonic() - busy_since < _HUNG_S:
            notify_systemd("WATCHDOG=1")
