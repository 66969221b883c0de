"""A XIMEA stand-in, for tests only: `core` is ours, and everything else is the real harvesters."""

import sysconfig
from pathlib import Path

__path__.append(str(Path(sysconfig.get_path("purelib")) / "harvesters"))
