"""Checks that run beside the stream: the light, the camera, the patient's presence, alarms and the watchdog."""

import contextlib
import logging
import os
import socket
import threading
import time
from functools import partial

import numpy as np

from ..camera.calibration.checks import MAX_DETAIL, detail
from ..camera.frame import Origin
from .live.results import FrameResult
from .state import current_state
from .station import Station

_TURN_S = 0.1
_SLOW_TURNS = 5
_TISSUE_SHARE = 0.05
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
        self._alarms: set[str] = set()
        self.quick = [self._check_registration, self._steer_camera, self._audit_alarms, station.keep_up]
        self.slow = [self._watch_light, self._watch_presence, self._feed_watchdog]

    def _check_registration(self) -> None:
        self._station.case.navigation.check()

    def _steer_camera(self) -> None:
        if self._station.camera_lock.acquire(blocking=False):  # Not while a reference is being taken.
            try:
                with contextlib.suppress(OSError):  # `keep_up` raises the alarm.
                    self._station.steer_camera()
            finally:
                self._station.camera_lock.release()

    def _watch_light(self) -> None:
        case, result = self._station.case, self._station.live.fresh()
        light, calibration = case.light, case.basis.rig.calibration
        # A replay can jump between patients, and nobody can take a new white for it.
        if result is None or result.cube is None or result.frame.origin == Origin.REPLAY:
            return
        used = result.calibrated_model.calibration
        if calibration and used and used.id == calibration.id and light is case.light:
            # At the sensor's own bands, so that the baseline outlasts a change of model or display.
            light.observe(calibration.to_cube(result.frame.pixels))

    def _watch_presence(self) -> None:
        station, live = self._station, self._station.live
        station.suspend_if_absent()  # First: what is seen after the computer has slept is no evidence for before.
        attended = time.monotonic() if station.case.recorder else live.attended
        result = live.fresh()
        in_view = result is not None and result.frame.origin == station.main_origin and _shows_tissue(result)
        station.case.presence.observe(attended=attended, tissue_in_view=in_view)

    def _audit_alarms(self) -> None:
        alarms = set(current_state(self._station).alarms)
        for event_type, changed in (
            ("alarm cleared", self._alarms - alarms),
            ("alarm", alarms - self._alarms),
        ):
            for alarm in sorted(changed):
                self._station.case.audit(event_type, message=alarm)
                if event_type == "alarm":
                    logger.warning(alarm)
        self._alarms = alarms

    def _feed_watchdog(self) -> None:
        busy_since = self._station.live.worker.busy_since
        if busy_since is None or time.monotonic() - busy_since < _HUNG_S:
            notify_systemd("WATCHDOG=1")


def _shows_tissue(result: FrameResult) -> bool:
    """By the map or, as under the theatre lamps there is none, by whether the picture has any detail."""
    if result.map:
        return bool(np.mean(result.map.candidates[0] > 0) > _TISSUE_SHARE)
    return result.sensor is not None and detail(result.sensor, result.frame.pixels) > MAX_DETAIL
