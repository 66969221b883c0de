"""A font for users' own class names, in whatever script."""

from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path


@lru_cache(256)
def font_for(text: str) -> Path | None:
    """Matplotlib's own font or, if that lacks one of the characters, an installed one that has them all."""
    package = find_spec("matplotlib")  # Not imported: that takes longer than a hundred maps.
    assert package
    assert package.origin
    own = Path(package.origin).with_name("mpl-data") / "fonts" / "ttf" / "DejaVuSans.ttf"
    if text.isascii():
        return own
    from matplotlib.font_manager import findSystemFonts
    from matplotlib.ft2font import FT2Font

    for path in (own, *sorted(map(Path, findSystemFonts()), key=lambda path: (len(path.name), path))):
        try:
            font = FT2Font(str(path))
        except RuntimeError:  # A format that FreeType cannot read.
            continue
        if font.scalable and all(font.get_char_index(ord(character)) for character in text):
            return path
    return None
