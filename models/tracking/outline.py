"""Before and after: an earlier map's tumour, carried to where that tissue lies now."""

from dataclasses import dataclass

import cv2
import numpy as np
from pydantic import BaseModel, Field

from ...core.tissue import NO_READING, UNDECIDED
from .motion import Motion
from .pose import Pose

_SMALLEST_PATCH = 12  # Pixels. Smaller ones count towards the areas, but are not outlined.


class BeforeAndAfter(BaseModel):
    """Areas are in cube pixels of the present frame, so a zoom does not count as growth."""

    outlines: list[list[tuple[float, float]]] = Field(
        description="Closed, as (row, column) in the present frame."
    )
    tumour_then: int
    tumour_now: int = Field(description="Anywhere in the picture.")
    tumour_inside: int = Field(description="Shown as tumour now, where tumour was shown then.")
    unknown_inside: int = Field(
        description="Undecided, without a reading or out of the picture, where tumour was."
    )


@dataclass(eq=False)
class EarlierTumour:
    texture: np.ndarray  # Of the earlier frame.
    mask: np.ndarray  # (rows, columns): where it showed tumour.
    _pose: Pose | None = None

    def compare(self, motion: Motion, labels: np.ndarray, tumour: list[int]) -> BeforeAndAfter | None:
        """With the present frame's labels, of which `tumour` are tumour's. None if the two share no view."""
        if (pose := motion.pose) is None:
            return None
        if self._pose is None or self._pose.view is not pose.view:
            self._pose = motion.locate(self.texture)
        if (then := self._pose) is None:
            return None
        mask = self.mask.astype(np.uint8)
        inside = labels[pose.warp(mask, then) > 0]
        places = np.argwhere(mask)[:: max(1, int(mask.sum()) // 2000)]
        visible = pose.contains(pose.to_frame(then.to_tissue(places))).mean() if len(places) else 1
        area = round(len(inside) / visible if visible > 0.5 else mask.sum() * (pose.zoom / then.zoom) ** 2)
        # Vessels that cross the tumour would cut its outline to pieces.
        whole = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9)))
        return BeforeAndAfter(
            outlines=[
                pose.to_frame(then.to_tissue(contour[:, 0, ::-1])).round(1).tolist()
                for contour in cv2.findContours(whole, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_TC89_L1)[0]
                if cv2.contourArea(contour) >= _SMALLEST_PATCH
            ],
            tumour_then=area,
            tumour_now=int(np.isin(labels, tumour).sum()),
            tumour_inside=int(np.isin(inside, tumour).sum()),
            unknown_inside=int(np.isin(inside, (NO_READING, UNDECIDED)).sum()) + max(area - len(inside), 0),
        )
