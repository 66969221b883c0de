"""Evidence that the patient of an open case may no longer be the one under the camera."""

import time
from typing import NamedTuple

_OUT_OF_VIEW_S = 20 * 60.0  # Closing one craniotomy and opening the next takes far longer.
_WARNING_SHARE = 0.8


class _Stopwatch:
    """The steady clock stops while the computer sleeps, so the wall clock counts too."""

    def __init__(self) -> None:
        self.started, self._wall = time.monotonic(), time.time()

    @property
    def seconds(self) -> float:
        return max(time.monotonic() - self.started, time.time() - self._wall)


class Absence(NamedTuple):
    cause: str
    overdue: bool  # Until it is, the operator is only warned.


class Presence:
    """Two things count as evidence: that nobody uses the service, and that the tissue has left the view."""

    def __init__(self, idle_s: float) -> None:
        self._idle_s = idle_s
        self._unattended = _Stopwatch()
        self._out_of_view: _Stopwatch | None = None  # A case may start long before the brain is exposed.

    def confirm(self) -> None:
        """The operator has acted on the case."""
        self._unattended = _Stopwatch()
        self._out_of_view = self._out_of_view and _Stopwatch()

    def observe(self, *, attended: float, tissue_in_view: bool) -> None:
        """`attended` is the last time.monotonic() at which anyone watched, asked or recorded."""
        if attended > self._unattended.started:
            self._unattended = _Stopwatch()
        if tissue_in_view:
            self._out_of_view = _Stopwatch()

    def absence(self) -> Absence | None:
        """The stronger piece of evidence, once it has lasted for most of its limit."""
        shares = {"nobody has used the service for a long time": self._unattended.seconds / self._idle_s}
        if self._out_of_view:
            limit = min(self._idle_s, _OUT_OF_VIEW_S)
            shares["no tissue has been in view for a long time"] = self._out_of_view.seconds / limit
        cause = max(shares, key=shares.__getitem__)
        return Absence(cause, shares[cause] >= 1) if shares[cause] >= _WARNING_SHARE else None
