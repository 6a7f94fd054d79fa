"""A mask as unbranched stretches, and how well each would continue another where they meet."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, permutations
from typing import Self

import numpy as np
from scipy import ndimage
from scipy.sparse import csgraph
from skimage.graph import route_through_array

from napari_xa_layers.core.frames import Array, Indices, Mask
from napari_xa_layers.vessels.finder import TOUCHING
from napari_xa_layers.vessels.masks import mask_centreline, neighbour_counts, tube_along
from napari_xa_layers.vessels.paths import lengths_along, split_into_paths, window_around

#: A stretch's direction and radius at its end are taken over this many pixels.
_END_PX = 14
#: A skeleton bends towards a fork within the vessel's radius. Wider discs would merge forks.
_FORK_PX = 6
#: Two vessels that cross at a narrow angle share a stretch of up to this many radii.
_SHARED_RADII = 5.0
#: Four ends are a crossing if they pair up at no more than this cost a pair.
_STRAIGHT_COST = 1.0
#: What it costs to turn into the other vessel there.
_CROSSING_COST = 4.0


@dataclass(frozen=True, eq=False)
class Stretches:
    """Stretch `k` runs from end `2 k` to end `2 k + 1`, so `end ^ 1` is an end's opposite."""

    paths: list[Indices]
    #: The distance to the wall, for each pixel of the mask.
    radius: Array
    #: For each end that a vessel leaves by, the ends that it may go on through, at what cost.
    joints: dict[int, dict[int, float]]

    @classmethod
    def of(cls, mask: Mask) -> Self:
        skeleton, radius = mask_centreline(mask), ndimage.distance_transform_edt(mask)
        forks = np.argwhere(skeleton & (neighbour_counts(skeleton) > 2))
        in_fork = skeleton & tube_along(
            forks, radius[tuple(forks.T)].clip(0, _FORK_PX) + 1, mask.shape
        )
        paths = split_into_paths(skeleton & ~in_fork)
        stretches = cls([path for path in paths if len(path) > 1], radius, defaultdict(dict))
        # A single pixel between two forks makes them one.
        for path in (path for path in paths if len(path) == 1):
            in_fork[tuple(path.T)] = True
        fork_at = ndimage.maximum_filter(ndimage.label(in_fork, TOUCHING)[0], 3)
        meeting = defaultdict(list)
        for end in range(stretches.end_count):
            meeting[fork_at[tuple(stretches.entered_at(end)[0])]].append(end)
        stretches._join([ends for fork, ends in meeting.items() if fork])
        return stretches

    @property
    def end_count(self) -> int:
        return 2 * len(self.paths)

    def entered_at(self, end: int) -> Indices:
        """Return a stretch's pixels, starting at this end."""
        return self.paths[end // 2][:: -1 if end % 2 else 1]

    def radius_at(self, end: int) -> float:
        return self._end_radii[end]

    @cached_property
    def _end_radii(self) -> list[float]:
        starts = (self.entered_at(end)[:_END_PX] for end in range(self.end_count))
        return [float(np.median(self.radius[tuple(start.T)])) for start in starts]

    def link(self, out_of: int, into: int) -> Indices:
        """Return the pixels between two ends that meet, along the middle of the mask."""
        ends = np.array([self.entered_at(out_of)[0], self.entered_at(into)[0]])
        window = window_around(ends, np.hypot(*self._gap(out_of, into)) / 2)
        corner = [side.start for side in window]
        way, _ = route_through_array(1 / (self.radius[window] + 0.05), *(ends - corner))
        return np.asarray(np.add(way, corner)[1:-1])

    def distances(self) -> Array:
        """Return the length of the shortest way between any two ends; infinite without one."""
        steps = np.zeros((self.end_count,) * 2)
        for end in range(self.end_count):
            steps[end, end ^ 1] = lengths_along(self.paths[end // 2])[-1]
            for other in self.joints[end]:
                steps[end, other] = 1 + np.hypot(*self._gap(end, other))
        return np.asarray(csgraph.dijkstra(steps))

    def _join(self, forks: list[list[int]]) -> None:
        for ends in forks:
            self._join_at(ends, self._crossing_pairs(ends) if len(ends) == 4 else [])
        others = {end: [other for other in ends if other != end] for ends in forks for end in ends}
        for shared in range(0, self.end_count, 2):
            near, far = others.get(shared, []), others.get(shared ^ 1, [])
            is_short = len(self.paths[shared // 2]) < _SHARED_RADII * self.radius_at(shared)
            if not is_short or len({*near, *far} - {shared, shared ^ 1}) != 4 or len(near) != 2:
                continue
            pairs = self._crossing_pairs(near + far)
            if pairs and all((one in near) != (other in near) for one, other in pairs):
                self._join_at(near + far, pairs)
                for end in (shared, shared ^ 1):  # it leads nowhere, as both vessels pass over it
                    self.joints[end].clear()

    def _join_at(self, ends: list[int], crossing: list[set[int]]) -> None:
        for one, other in permutations(ends, 2):
            is_turn = bool(crossing) and {one, other} not in crossing
            self.joints[one][other] = self._cost(one, other) + is_turn * _CROSSING_COST

    def _crossing_pairs(self, ends: list[int]) -> list[set[int]]:
        """Return the two vessels that pass through four ends, if there are such."""

        costs = {way: self._cost(*way) for way in permutations(ends, 2)}

        def worst_cost(pair: tuple[int, int]) -> float:
            rest = [end for end in ends if end not in pair]
            return max(costs[way] for two in (pair, rest) for way in permutations(two, 2))

        best = min(combinations(ends, 2), key=worst_cost)
        return [set(best), set(ends) - set(best)] if worst_cost(best) < _STRAIGHT_COST else []

    def _cost(self, out_of: int, into: int) -> float:
        """A vessel seldom turns sharply, and seldom widens downstream."""
        before, after = -self._heading(out_of), self._heading(into)
        across = self._gap(out_of, into) + 2 * (before + after)
        across /= np.hypot(*across) or 1
        turn = np.arccos(np.clip([before @ across, across @ after], -1, 1)).sum()
        widening = np.log((self.radius_at(into) + 1) / (self.radius_at(out_of) + 1))
        return float(turn + 2 * max(widening, 0))

    def _gap(self, one: int, other: int) -> Array:
        return np.asarray(self.entered_at(other)[0] - self.entered_at(one)[0], float)

    def _heading(self, end: int) -> Array:
        start = self.entered_at(end)[:_END_PX]
        step = start[-1] - start[0]
        return np.asarray(step / (np.hypot(*step) or 1))
