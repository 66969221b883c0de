"""The picture of how far an ensemble agrees."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....spectra.charts import encoded
from ...reports.figures import chart, line_colours


def ensemble_chart(classes: dict[int, str], opinions: Sequence[dict[str, Any]]) -> bytes:
    """Return a PNG with one row per disputed sample: each class's median probability and range."""
    height = 1.2 + len(opinions) * (0.12 + 0.08 * len(classes))
    with chart("Probability: the members' median and range", "", size=(8.4, min(height, 200))) as result:
        for number, (label, name) in enumerate(classes.items()):
            known = [
                (row, o["probabilities"][name])
                for row, o in enumerate(opinions)
                if name in o["probabilities"]
            ]
            places = [row + 0.7 * ((number + 0.5) / len(classes) - 0.5) for row, _ in known]
            low, median, high = ([own[key] for _, own in known] for key in ("lowest", "median", "highest"))
            result.axes.hlines(places, low, high, color=line_colours(classes)[label])
            result.axes.plot(median, places, "o", ms=4, color=line_colours(classes)[label], label=name)
        names = [
            f"{o['name']:.40}" + (f" (no grade: {o['reason']})" if o["reason"] else "") for o in opinions
        ]
        result.axes.set_yticks(range(len(names)), names)
        result.axes.hlines(np.arange(len(names) - 1) + 0.5, 0, 1, color="0.9", lw=0.6)
        result.axes.set(xlim=(-0.02, 1.02), ylim=(len(names) - 0.5, -0.5))
    return encoded(result.axes.figure, "png")
