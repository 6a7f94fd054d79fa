"""The coronary tree in its usual schematic form, as SVG for the report and the window."""

from collections import defaultdict
from collections.abc import Iterator
from html import escape
from math import dist

import numpy as np

from napari_xa_layers.measurement.lumen.segments import ARTERY_OF
from napari_xa_layers.measurement.patient.lesion_groups import LesionGroup
from napari_xa_layers.measurement.patient.summary import State, Summary

WIDTH, HEIGHT = 640, 372

#: Each segment's width, and the (x, y) of its start, its control point and its end.
_COURSES = {
    "1": (9, (196, 44), (118, 44), (88, 104)),
    "2": (8, (88, 104), (62, 156), (76, 206)),
    "3": (7, (76, 206), (92, 258), (152, 256)),
    "4": (5, (152, 256), (168, 296), (214, 312)),
    "16": (5, (152, 256), (184, 246), (214, 214)),
    "16a": (4, (176, 245), (196, 268), (226, 276)),
    "16b": (4, (196, 231), (218, 246), (244, 248)),
    "16c": (4, (214, 214), (236, 212), (254, 220)),
    "5": (11, (252, 44), (282, 42), (312, 54)),
    "6": (9, (312, 54), (364, 42), (416, 54)),
    "7": (8, (416, 54), (500, 72), (548, 128)),
    "8": (6, (548, 128), (612, 206), (584, 296)),
    "9": (5, (416, 54), (452, 96), (474, 156)),
    "9a": (4, (456, 66), (488, 104), (502, 150)),
    "10": (5, (508, 92), (534, 150), (534, 204)),
    "10a": (4, (548, 128), (564, 180), (560, 226)),
    "11": (9, (312, 54), (322, 92), (312, 134)),
    "12": (5, (312, 54), (372, 86), (412, 136)),
    "12a": (5, (312, 134), (380, 140), (438, 190)),
    "12b": (4, (306, 174), (370, 186), (418, 226)),
    "13": (7, (312, 134), (300, 196), (308, 254)),
    "14": (4, (305, 212), (356, 226), (396, 258)),
    "14a": (4, (306, 234), (346, 254), (376, 282)),
    "14b": (4, (308, 254), (336, 278), (356, 302)),
    "15": (5, (308, 254), (306, 290), (324, 318)),
}
#: Where a segment's number stands, as a share of its length and a distance to its left.
_NUMBER_AT = dict.fromkeys(("6", "7", "8"), (0.3, 17)) | {"5": (0.05, -19), "16": (0.3, 15)}
_NUMBER_AT |= dict.fromkeys(("1", "2", "3", "11", "13"), (0.35, -19))
_TITLES = {"RCA": (60, 52), "LM": (280, 14), "LAD": (584, 48), "LCx": (244, 124)}

_LESION, _PROPOSAL, _INK = "#c2182b", "#a3169a", "#1c2530"
#: Each state's colour, and the colour of its core. Their darkness tells them apart in grey print.
_STYLES: dict[State, tuple[str, str]] = {
    "lesion": (_LESION, _LESION),
    "clear": ("#1b7a4b", "#74cf9f"),
    "shown, not reviewed": ("#525f6d", "#fff"),
    "not shown": ("#8d99a6", ""),
}


def schematic_svg(summary: Summary, font_px: int = 13) -> str:
    """Draw the segments in their states, and each lesion and proposal at its segment."""
    states = sorted(summary.states.items(), key=lambda pair: _COURSES[pair[0]][0])
    parts = [f'<rect width="{WIDTH}" height="{HEIGHT}" rx="8" fill="#fff"/>']
    parts += [_vessel(_path(segment), _COURSES[segment][0], state) for segment, state in states]
    for segment, _ in states:
        share, aside = _NUMBER_AT.get(segment, (1.0, 0))
        x, y = _point(segment, share, aside, beyond=0 if aside else 1.15 * font_px)
        parts.append(_text(x, y, segment, 0.85 * font_px, "#525f6d"))
    parts += [_text(*at, name, 1.15 * font_px, _INK, "bold") for name, at in _TITLES.items()]
    parts += [*_marks(summary.groups, font_px), *_legend(font_px)]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
        f'font-family="DejaVu Sans, Arial, sans-serif">{"".join(parts)}</svg>'
    )


def segment_near(summary: Summary, x: float, y: float, reach: float = 14) -> str:
    """Return the drawn segment at a point of the drawing; "" if there is none."""
    apart, segment = min(
        (dist((x, y), _point(segment, share)), segment)
        for segment in summary.states
        for share in np.linspace(0.1, 1, 20)
    )
    return segment if apart <= reach else ""


def _point(segment: str, share: float, aside: float = 0, beyond: float = 0) -> tuple[float, float]:
    start, control, end = np.array(_COURSES[segment][1:], float)
    first, second = start + share * (control - start), control + share * (end - control)
    way = (second - first) / dist(first, second)
    x, y = first + share * (second - first) + beyond * way + aside * np.array([way[1], -way[0]])
    return float(x), float(y)


def _path(segment: str) -> str:
    return "M{},{} Q{},{} {},{}".format(*np.ravel(_COURSES[segment][1:]))


def _vessel(path: str, width: float, state: State) -> str:
    colour, core = _STYLES[state]
    line = f'<path d="{path}" fill="none" stroke-linecap="round" stroke='
    if not core:
        return f'{line}"{colour}" stroke-width="2" stroke-dasharray="1,5"/>'
    return (
        f'{line}"{colour}" stroke-width="{width + 2}"/>{line}"{core}" stroke-width="{width - 1}"/>'
    )


def _marks(groups: list[LesionGroup], font_px: int) -> Iterator[str]:
    """A lesion without a segment stands under its artery's name, and one without either in none."""
    by_place = defaultdict[str, list[LesionGroup]](list)
    for group in sorted(groups, key=lambda group: group.is_proposed):
        if place := group.worst.segment or group.worst.artery:
            by_place[place].append(group)
    for place, own in by_place.items():
        if place in ARTERY_OF:
            x, y = _point(place, 0.5 if place == "5" else 0.68)
            y -= (len(own) - 1) * 0.75 * font_px
        else:
            x, y = np.add(_TITLES[place], (0, 1.5 * font_px))
        for number, group in enumerate(own):
            yield _tag(x, y + 1.5 * font_px * number, group.mark, font_px, group.is_proposed)


def _tag(x: float, y: float, words: str, font_px: float, is_proposed: bool) -> str:
    width, height = (0.66 * len(words) + 0.8) * font_px, 1.4 * font_px
    look = f'fill="#fff" stroke="{_PROPOSAL}" stroke-dasharray="3,2"'
    box = (
        f'<rect x="{x - width / 2:.1f}" y="{y - height / 2:.1f}" width="{width:.1f}" '
        f'height="{height:.1f}" rx="4" stroke-width="1.4" '
    )
    if is_proposed:
        return f"{box}{look}/>{_text(x, y, words, font_px, _PROPOSAL)}"
    return f'{box}fill="{_LESION}" stroke="#fff"/>{_text(x, y, words, font_px, "#fff", "bold")}'


def _legend(font_px: int) -> Iterator[str]:
    font, x, y = min(font_px, 15), 10.0, HEIGHT - 18
    for state in _STYLES:
        yield _vessel(f"M{x + 4:.0f},{y} h14", 6, state)
        yield _text(x + 28, y, state, font, _INK, anchor="start")
        x += 42 + 0.55 * font * len(state)
    yield _tag(x + 2.9 * font, y, "proposal", font, is_proposed=True)


def _text(
    x: float,
    y: float,
    words: str,
    size: float,
    colour: str,
    weight: str = "normal",
    anchor: str = "middle",
) -> str:
    """The words' middle lies at the height y."""
    return (
        f'<text x="{x:.1f}" y="{y + 0.36 * size:.1f}" font-size="{size:.1f}" fill="{colour}" '
        f'font-weight="{weight}" text-anchor="{anchor}">{escape(words)}</text>'
    )
