"""Tells from their names which classes a mirror would turn into other classes."""

import re
from collections.abc import Sequence

# A word that says on its own that a class has a direction.
_SIDES = re.compile(
    r"\b(left|right|(anti|counter)?clockwise|c?cw|links|rechts|gauche|droite?|izquierd[ao]"
    r"|derech[ao]|sinistr[ao]|destr[ao]|esquerd[ao]|direit[ao])\b|[左右←→⬅➡]"
)
# These count only if swapping them makes one class's name another's, as with `turnleft`.
_PARTS: list[Sequence[str]] = [("left", "right"), ("links", "rechts"), ("east", "west")]
_PARTS += ["<>", "()", "[]", "{}", "/\\"]
_WORDS: list[Sequence[str]] = [("lh", "rh"), ("lt", "rt"), "lr", "bd", "pq"]
_WORD_BREAK = re.compile(r"[\s_.\-\d]+|(?<=[a-z])(?=[A-Z])")


def handed_classes(classes: Sequence[str]) -> list[str]:
    """The classes whose names say that left and right matter, such as `turn_left` or `hand_L`."""
    spaced = {name: _WORD_BREAK.sub(" ", name).casefold().strip() for name in classes}
    swaps = [(re.escape(one), other) for pair in _PARTS for one, other in (pair, pair[::-1])]
    swaps += [(rf"\b{one}\b", other) for pair in _WORDS for one, other in (pair, pair[::-1])]
    known = set(spaced.values())

    def is_handed(words: str) -> bool:
        mirrored = {other.join(re.split(one, words)) for one, other in swaps} - {words}
        return bool(_SIDES.search(words) or mirrored & known)

    return [name for name, words in spaced.items() if is_handed(words)]
