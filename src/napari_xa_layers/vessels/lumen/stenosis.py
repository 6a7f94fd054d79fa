"""From diameters along a vessel and its reference to its lesions and aneurysms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.frames import Array, Mask

NOT_MEASURABLE = "not measurable here"

#: A lesion reaches as far as the lumen is under this share of the reference.
_LESION_EDGE = 0.9
#: Milder narrowings are listed only if they are the worst.
LISTED_PERCENT = 25.0
#: A narrowing cannot be judged if its range spans nearly everything, or if it reads as
#: significant though the picture also allows next to none.
_WIDEST_RANGE, SIGNIFICANT_PERCENT, NEXT_TO_NONE_PERCENT = 85.0, 50.0, 15.0
#: An aneurysm is this many times as wide as the reference, and ends where it falls to the second.
_ANEURYSM, _ANEURYSM_EDGE = 1.5, 1.1


@dataclass(frozen=True)
class Lesion:
    """A narrowing. Lengths are in `Lumen.unit`; indices count along `Lumen.path`.

    If `reason` says why its narrowest place cannot be judged, all its values are NaN.
    """

    first: int
    narrowest: int
    last: int
    minimal_diameter: float
    reference_diameter: float
    length: float
    #: The lowest and the highest percentage that the picture allows.
    stenosis_range_percent: tuple[float, float]
    reason: str = ""

    @property
    def stenosis_percent(self) -> float:
        return float(_percent(self.minimal_diameter / self.reference_diameter))

    @property
    def is_occlusion(self) -> bool:
        return self.minimal_diameter == 0

    def sections_from(self, index: int) -> int:
        """How far a section lies outside it."""
        return max(self.first - index, index - self.last, 0)


@dataclass(frozen=True)
class Aneurysm:
    """A stretch that is at least 1.5 times as wide as the reference, in the units of `Lesion`."""

    first: int
    widest: int
    last: int
    maximal_diameter: float
    reference_diameter: float
    length: float


@dataclass(frozen=True, eq=False)
class Calibre:
    """A vessel's size in each section. The diameter is NaN where a section shows no vessel."""

    along: Array
    diameter: Array
    reference: Array
    #: (2, n): how much narrower and wider the lumen may be, as shares of the reference.
    margins: Array
    #: What makes a section hard to judge, should its margins be wide.
    hindrances: Array
    #: The sections that may not be a measured lesion's narrowest, or an aneurysm's widest.
    withheld: frozenset[int] = frozenset()
    #: Those whose wall the user has placed. They give a value, however wide its range is.
    placed: frozenset[int] = frozenset()

    def lesions(self, ends: Sequence[tuple[int, int]] = ()) -> tuple[Lesion, ...]:
        """Return the lesions, worst first. One that overlaps a pair of `ends` takes those."""
        share = self._share
        if not np.isfinite(share).any():
            return ()
        spans = [
            (first, last)
            for first, last in _spans(share < _LESION_EDGE)
            if _percent(share[first : last + 1].min()) >= LISTED_PERCENT
            and not any(start <= last and first <= stop for start, stop in ends)
        ]
        spans += [span for span in ends if np.isfinite(share[span[0] : span[1] + 1]).any()]
        found = [self._lesion(*span) for span in spans] or [self.lesion_at(int(share.argmin()))]
        return tuple(sorted(found, key=lambda lesion: share[lesion.narrowest]))

    def lesion_at(self, section: int) -> Lesion:
        """Return the narrowing around a section, whose narrowest place is taken to be there."""
        spans = _spans(self._share < _LESION_EDGE)
        first, last = next((s for s in spans if s[0] <= section <= s[1]), (section, section))
        return self._lesion(first, last, section)

    def aneurysms(self) -> tuple[Aneurysm, ...]:
        """Return the aneurysms that are beyond the margin of error, widest first."""
        share, found = np.nan_to_num(self.diameter / self.reference), []
        for first, last in _spans(share > _ANEURYSM_EDGE):
            at = first + int(share[first : last + 1].argmax())
            is_sure = share[at] - self.margins[0, at] > _ANEURYSM_EDGE and at not in self.withheld
            if share[at] >= _ANEURYSM and is_sure:
                sizes = self.diameter[at], self.reference[at], self.along[last] - self.along[first]
                found.append(Aneurysm(first, at, last, *map(float, sizes)))
        return tuple(sorted(found, key=lambda aneurysm: -share[aneurysm.widest]))

    @property
    def _share(self) -> Array:
        return np.where(np.isnan(self.diameter), np.inf, self.diameter / self.reference)

    def _lesion(self, first: int, last: int, at: int | None = None) -> Lesion:
        share, margin = self._share[first : last + 1], self.margins[0, first : last + 1]
        at = first + int(share.argmin()) if at is None else at
        lowest = float(_percent(self._share[at] + self.margins[1, at]))
        highest = float(_percent((share - margin).min()))
        is_significant = _percent(self._share[at]) >= SIGNIFICANT_PERCENT
        is_open = is_significant and lowest < NEXT_TO_NONE_PERCENT
        is_unclear = is_open or highest - lowest > _WIDEST_RANGE or at in self.withheld
        if is_unclear and at not in self.placed:
            reason = self.hindrances[first + int((share - margin).argmin())]
            return Lesion(first, at, last, np.nan, np.nan, np.nan, (np.nan, np.nan), reason)
        sizes = self.diameter[at], self.reference[at], self.along[last] - self.along[first]
        diameter, reference, length = map(float, sizes)
        return Lesion(first, at, last, diameter, reference, length, (lowest, highest))


def _percent(share: float) -> float:
    return float(np.clip(100 * (1 - share), 0, 100))


def _spans(chosen: Mask) -> list[tuple[int, int]]:
    """The first and the last section of each chosen stretch."""
    pieces = ndimage.find_objects(ndimage.label(chosen)[0])
    return [(piece.start, piece.stop - 1) for (piece,) in pieces]
