"""A font that has a text's letters, in whatever script."""

import functools

from PIL import ImageFont

from yolov3.support.messages import log


def font_for(text: str, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own font for ASCII, else one from the system. `size` is in pixels."""
    return _font(frozenset(letter for letter in text if not letter.isascii()), size)


@functools.lru_cache(256)
def _font(letters: frozenset[str], size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    path = font_file_with(letters) if letters else None
    return ImageFont.truetype(path, size) if path else ImageFont.load_default(size)


@functools.cache
def font_file_with(letters: frozenset[str]) -> str | None:
    """A font on this system that has all the letters, preferring a plain one."""
    try:
        from matplotlib import font_manager, ft2font
    except ModuleNotFoundError:  # the light install
        log.warning("Drawing letters beyond ASCII needs a font: pip install matplotlib")
        return None

    def plain_first(path: str) -> tuple[bool, bool, str]:
        name = path.lower()
        return (
            any(word in name for word in ("bold", "italic", "oblique", "mono")),
            "sans" not in name,
            name,
        )

    for path in sorted(
        [font_manager.findfont("DejaVu Sans"), *font_manager.findSystemFonts()], key=plain_first
    ):
        try:
            face = ft2font.FT2Font(path)
        except (OSError, RuntimeError):
            continue
        if face.scalable and all(face.get_char_index(ord(letter)) for letter in letters | {"0"}):
            return str(path)
    return None
