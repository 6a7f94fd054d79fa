"""The SYNTAX segments of the coronary arteries, and the order in which they follow each other."""

from typing import NamedTuple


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
OSTIAL = (Name("RCA", "1"), Name("LM", "5"))
#: The segments of each artery's main course.
MAIN_COURSES = {
    "RCA": ("1", "2", "3", "16"),
    "LAD": ("6", "7", "8"),
    "LCx": ("11", "13"),
}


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
