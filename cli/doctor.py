from pathlib import Path
from typing import Annotated

from typer import Option


def doctor(
    cti: Annotated[
        Path | None, Option(help="A GenTL producer to try, instead of the installed ones.")
    ] = None,
    data: Annotated[Path, Option(help="Where recordings will go.")] = Path("cortimap-data"),
) -> None:
    """Check the camera, USB, compute and disk of this computer, and say how to fix what is wrong."""
    from ..service import checkup

    for finding in (
        *checkup.check_cameras(cti),
        checkup.check_usb(),
        *checkup.check_compute(),
        *checkup.check_disk(data),
    ):
        print(f"{'FIX' if finding.fix else 'ok '} {finding.subject}: {finding.found}")
        if finding.fix:
            print(f"    {finding.fix}")
