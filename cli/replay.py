from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ..core.progress import showing_progress, tracked
from .losses import report_losses


def replay(
    recording: Annotated[Path, Argument(help="An MCAP file that the service recorded.")],
    out: Annotated[Path, Option(help="The folder for replay.json and pictures of the differences.")],
    model: Annotated[Path | None, Option(help="Compare this model with what was shown.")] = None,
) -> None:
    """Recompute every map and compare. Exits with 1 if any differs under its own model, or cannot be checked."""
    from ..api.replay import Comparison, recompute
    from ..camera.recording.reader import Recording
    from ..core.errors import InputError
    from ..models.model import Model

    other, comparison = Model.load(model) if model else None, Comparison()
    with Recording(recording) as opened, showing_progress():
        if not opened.map_count:
            raise InputError(
                f"{recording}: holds {len(opened)} frames and no maps, so there is nothing to compare"
            )
        for item in tracked(recompute(opened, other), "Replaying", opened.map_count):
            comparison.add(item)
        losses = opened.losses(range(len(opened)))
        facts = {"frames_recorded": len(opened), "complete": opened.complete, "model": other and other.id}
        comparison.write(out, facts | {"lost_to_damage": losses.damage})
    print(f"{out / 'replay.json'}: {len(comparison.differing)} of {comparison.frames} maps differ")
    for count, which in ((comparison.earlier_method, "an earlier"), (comparison.later_method, "a later")):
        if count:
            print(f"{count} were made by {which} method than this release's, so differences are expected")
    if comparison.unverifiable:
        print(
            f"{comparison.unverifiable} more cannot be checked, because something that they rest on is lost"
        )
    if comparison.other_device:
        print(
            f"{comparison.other_device} were made on a GPU, and there is none here: a few pixels may differ"
        )
    report_losses(recording, losses)
    if comparison.unverifiable or (comparison.differing and other is None):
        raise Exit(1)
