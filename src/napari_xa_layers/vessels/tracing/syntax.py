"""The SYNTAX segments of the coronary arteries, and the order in which they follow each other."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from napari_xa_layers.core.errors import InputError


class Name(NamedTuple):
    """Both are "" where there is no name. A side branch that SYNTAX skips has only its artery."""

    artery: str = ""
    segment: str = ""


#: Each segment's artery, and the segments that it may leave. In the order of ARCADE's values.
_SEGMENTS = {
    "1": ("RCA", ""), "2": ("RCA", "1"), "3": ("RCA", "2"), "4": ("RCA", "3 16"),
    "5": ("LM", ""),
    "6": ("LAD", "5"), "7": ("LAD", "6"), "8": ("LAD", "7"),
    "9": ("LAD", "6 7"), "9a": ("LAD", "7"), "10": ("LAD", "7"), "10a": ("LAD", "7"),
    "11": ("LCx", "5"), "12": ("LCx", "5 11"), "12a": ("LCx", "11"), "13": ("LCx", "11"),
    "14": ("LCx", "13"), "14a": ("LCx", "13"), "15": ("LCx", "13"),
    "16": ("RCA", "3"), "16a": ("RCA", "16"), "16b": ("RCA", "16"), "16c": ("RCA", "16"),
    "12b": ("LCx", "11 13"), "14b": ("LCx", "13"),
}  # fmt: skip

#: What the naming network tells apart, in the order of its outputs.
NAMES = (
    *(Name(artery, segment) for segment, (artery, _) in _SEGMENTS.items()),
    *map(Name, ("RCA", "LAD", "LCx")),
)
#: The segments at which the right and the left tree start.
LEFT_MAIN = Name("LM", "5")
OSTIAL = (Name("RCA", "1"), LEFT_MAIN)
#: The segments of each artery's main course.
MAIN_COURSES = {
    "RCA": ("1", "2", "3", "16"),
    "LAD": ("6", "7", "8"),
    "LCx": ("11", "13"),
}


def checked_artery(artery: str) -> str:
    if artery not in MAIN_COURSES:
        raise InputError(f"There is no artery {artery!r}; use {', '.join(MAIN_COURSES)}.")
    return artery


def on_main_course(artery: str) -> list[bool]:
    """Return which of `NAMES` lie on the way from the ostium to the end of an artery."""
    return [
        name.segment in MAIN_COURSES[artery] or (name == LEFT_MAIN and artery != "RCA")
        for name in NAMES
    ]


def steps_between(upstream: Name, downstream: Name) -> float:
    """Count the changes of name on the way downstream: infinite if there is no such way."""
    if upstream == downstream:
        return 0
    if downstream.segment:
        sources = _SEGMENTS[downstream.segment][1].split()
    else:
        sources = [name for name, (artery, _) in _SEGMENTS.items() if artery == downstream.artery]
    ways = (steps_between(upstream, Name(_SEGMENTS[name][0], name)) for name in sources)
    return 1 + min(ways, default=float("inf"))


#: For each of `NAMES`, which of them the agent may pass on its way there.
ON_THE_WAY_TO = np.isfinite([[steps_between(upper, lower) for upper in NAMES] for lower in NAMES])
ON_MAIN_COURSES = {
    name for artery in MAIN_COURSES for name in compress(NAMES, on_main_course(artery))
}
