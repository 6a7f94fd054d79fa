"""When each frame was taken."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

import numpy as np
from pydicom.dataset import Dataset

from napari_xa_layers.core.frames import Indices
from napari_xa_layers.io.dicom.header import Tags
from napari_xa_layers.io.quantities import Times, even_times, plausible_times

_FRAME_TIME = "(0018,1063)"
DAY_MS = 86_400_000.0
_TIME = re.compile(r"(\d\d):?(\d\d):?(\d\d(?:\.\d+)?)")


def read_times(tags: Tags, frame_tags: Sequence[Tags], count: int) -> Times | None:
    return _first_known(_statements(tags, frame_tags, count))


def _statements(tags: Tags, frame_tags: Sequence[Tags], count: int) -> Iterator[Times | None]:
    for name in ("FrameReferenceDateTime", "FrameAcquisitionDateTime"):
        yield plausible_times([date_time_ms(frame.text(name)) for frame in frame_tags], count)
    increments = tags.numbers("FrameTimeVector")
    if len(increments) == count - 1:  # some files leave out the leading 0
        increments = [0, *increments]
    from_vector = plausible_times(np.cumsum(increments), count)
    from_interval = even_times(tags.number("FrameTime"), count)
    if _FRAME_TIME in tags.texts("FrameIncrementPointer"):
        yield from_interval
    yield from (from_vector, from_interval)
    rate = tags.number("CineRate")
    yield even_times(1000 / rate if rate else None, count)


def joined_times(parts: Sequence[Tags], count: int) -> Times | None:
    """The times of a cine in several files, which may each list only their own increments."""
    frame_tags = [tags for part in parts for tags in part.for_frames()]
    increments = [step for part in parts for step in part.numbers("FrameTimeVector")]
    if len(increments) != count:
        return read_times(parts[0], frame_tags, count)
    joined = Dataset()
    # Each part's own list starts with 0, which says nothing of the step from the part before.
    usual = np.median(increments)
    joined.add_new("FrameTimeVector", "FD", [step or usual for step in increments])
    return read_times(Tags(joined, *parts[0].datasets), frame_tags, count)


def series_times(frame_tags: Sequence[Tags], places: Indices | None) -> Times | None:
    """The times of single-frame files, which may run past midnight.

    A cine that was split gives every file the time of its start, and keeps its rate in each.
    """
    count = len(frame_tags)
    stamps = (
        [date_time_ms(tags.text("AcquisitionDateTime")) for tags in frame_tags],
        np.unwrap([time_ms(tags.text("AcquisitionTime")) for tags in frame_tags], period=DAY_MS),
    )
    if (stamped := _first_known(plausible_times(times, count) for times in stamps)) is not None:
        return stamped
    if places is None:
        return joined_times(frame_tags, count)
    own = [next(tags.for_frames()) for tags in frame_tags]
    if (stamped := read_times(Tags(), own, count)) is not None:
        return stamped
    whole = read_times(own[0], [], int(places[-1]) + 1)
    return None if whole is None else whole[places]


def _first_known(candidates: Iterable[Times | None]) -> Times | None:
    return next((times.round(3) for times in candidates if times is not None), None)


def time_ms(text: str) -> float:
    """Since midnight; NaN where the text is no time."""
    match = _TIME.match(text.replace(",", "."))
    if match is None:
        return np.nan
    hours, minutes, seconds = map(float, match.groups())
    return ((hours * 60 + minutes) * 60 + seconds) * 1000


def date_time_ms(text: str) -> float:
    try:
        days = (datetime.strptime(text[:8], "%Y%m%d") - datetime(2000, 1, 1)).days
    except ValueError:
        return np.nan
    return days * DAY_MS + time_ms(text[8:])
