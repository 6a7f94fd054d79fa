"""Finding vessels in the original frames of a run, with no help from the user."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from napari_xa_layers.core.frames import Array, Indices, Mask, spread_indices
from napari_xa_layers.core.kernels import run_blocks, thread_count
from napari_xa_layers.core.memo import memo
from napari_xa_layers.core.progress import Progress, ignore_progress, part_of
from napari_xa_layers.core.run import ASSUMED_FRAMES_PER_S, Run
from napari_xa_layers.vessels.devices.run_devices import RunDevices
from napari_xa_layers.vessels.exposure import Exposure
from napari_xa_layers.vessels.frame_vessels import Tree
from napari_xa_layers.vessels.injections import Injection, injection_at, injections_in
from napari_xa_layers.vessels.lesions.lasting import lasting_lesions
from napari_xa_layers.vessels.lesions.proposals import ProposedLesions
from napari_xa_layers.vessels.network_input import WORKING_SIDE_PX
from napari_xa_layers.vessels.paths import split_into_paths
from napari_xa_layers.vessels.segmentation.finder import Detection, detect_in
from napari_xa_layers.vessels.segmentation.finder_model import ModelLike, load_model
from napari_xa_layers.vessels.segmentation.masks import mask_centreline
from napari_xa_layers.vessels.tracing.syntax import MAIN_COURSES
from napari_xa_layers.vessels.tracing.tracer import Tracer
from napari_xa_layers.vessels.tracking.carried_mask import Corrections
from napari_xa_layers.vessels.tracking.motion import VesselMotion
from napari_xa_layers.vessels.tracking.steady_mask import steady_lumen
from napari_xa_layers.vessels.tree.courses import Course, course_in, middling_courses

Result = TypeVar("Result")

#: A frame counts as filled from this filling score on.
FILLED_SCORE = 0.6

_MOST_FRAMES_RATED, _COURSE_FRAMES = 60, 5
_SKETCH_SIDE_PX, _SKETCHES_KEPT = 320, 100
#: The faintest tree that gets the full score, as the frame's mean depth of agent.
_LEAST_AGENT = 0.01
#: As a share of the frame's longer side.
_SHORTEST_BRANCH = 0.04
#: Frames this far apart show the heart in other phases, and so many of them span a slow beat.
_STRIDE_MS, _BEAT_STRIDES = 133.0, 9


class VesselFinder:
    """What a run shows of its vessels. It remembers its latest answers; threads may share it."""

    def __init__(self, run: Run, model: ModelLike = None) -> None:
        self._run = run
        self.model = load_model(model)
        self.spacing_mm = run.working_calibration.spacing_mm
        interval_ms = run.frame_interval_ms or 1000 / ASSUMED_FRAMES_PER_S
        most = max(run.frame_count // _BEAT_STRIDES, 1)
        self._stride = int(np.clip(round(_STRIDE_MS / interval_ms), 1, most))
        self.detection = memo(self._detect_in_run, 2 * thread_count() + _BEAT_STRIDES)
        self._motion_back = memo(self._find_motion_back, 2 * thread_count())
        self.sketch = memo(self._sketch, _SKETCHES_KEPT)
        # A tracer holds some 20 MB. A tree needs those of its frame and of two others.
        self.tracer = memo(self._make_tracer, 3)
        self.named_tree = memo(self._make_tree, 1)
        self._courses = memo(self._find_courses, 2 * _BEAT_STRIDES)
        self._tubular_bits = memo(self._find_tubular_bits, 512)
        self.devices = memo(self._find_devices, 1)
        self._agent = memo(self._find_agent, run.frame_count)
        self._sketched_agent = memo(lambda index: _agent_in(self.sketch(index)), run.frame_count)

    def own_mask(self, index: int) -> Mask:
        """Return the mask of a frame's filled vessels, without the help of its neighbours."""
        return self.detection(index).lumen() & self._run.usable_pixels

    def lumen_mask(self, index: int) -> Mask:
        """Return the mask of a frame's filled vessels, steadied by the frames beside it."""
        if not (beside := self._beside(index, 1)):
            return self.own_mask(index)
        neighbours = [(self.detection(other), self._motion(other, index)) for other in beside]
        return steady_lumen(self.detection(index), neighbours) & self._run.usable_pixels

    def lumen_masks(self, indices: Sequence[int], progress: Progress = ignore_progress) -> Mask:
        """Return `lumen_mask` of these frames as (n, Y, X), using all cores."""
        masks = np.zeros((len(indices), *self._run.frame_shape), bool)

        def fill(position: int) -> None:
            masks[position] = self.lumen_mask(indices[position])

        self._on_all_cores(fill, range(len(indices)), progress)
        return masks

    def carried_masks(
        self, index: int, mask: Mask, reach: int, progress: Progress = ignore_progress
    ) -> dict[int, Mask]:
        """Propose masks for up to `reach` frames each way, with the corrections of this one."""
        masks: dict[int, Mask] = {}
        start = Corrections.of(self.detection(index), self.lumen_mask(index), mask)
        for others in (
            range(index + 1, min(index + reach + 1, self._run.frame_count)),
            range(index - 1, max(index - reach - 1, -1), -1),
        ):
            corrections = start
            for other in others:
                progress(len(masks) / (2 * reach))
                proposed = self.lumen_mask(other)
                masks[other], corrections = corrections.carried(self.detection(other), proposed)
                masks[other] &= self._run.usable_pixels
        return dict(sorted(masks.items()))

    def vessel_mask(self, index: int) -> Mask:
        """Return every pixel of a frame that lies on a vessel or catheter, faint ones too."""
        rows, columns = self._run.frame_shape
        bits = np.unpackbits(self._tubular_bits(index), count=rows * columns)
        return bits.reshape(rows, columns).astype(bool)

    def tree(self, index: int) -> list[Indices]:
        """Return the centrelines of a frame's vessels, longest first."""
        mask = self.own_mask(index)
        paths = split_into_paths(mask_centreline(mask))
        shortest_px = _SHORTEST_BRANCH * self._run.picture.side_px
        return sorted((path for path in paths if len(path) >= shortest_px), key=len, reverse=True)

    def filling(self, progress: Progress = ignore_progress) -> Array:
        """Return each frame's agent in vessels as a share of the best-filled frame's."""
        return self._scores(range(self._run.frame_count), progress)

    def filled_frames(self, progress: Progress = ignore_progress) -> list[int]:
        """Return all frames whose filling score reaches `FILLED_SCORE`, in order."""
        return [int(index) for index in np.flatnonzero(self.filling(progress) >= FILLED_SCORE)]

    def well_filled_frames(self, count: int, progress: Progress = ignore_progress) -> list[int]:
        """Return up to `count` filled frames, the best first. A long run is only sampled."""
        indices = spread_indices(self._run.frame_count, _MOST_FRAMES_RATED)
        scores = self._scores(indices, progress)
        return [indices[at] for at in np.argsort(-scores)[:count] if scores[at] >= FILLED_SCORE]

    def injections(self, progress: Progress = ignore_progress) -> list[Injection]:
        """Return the run's injections in order; one, if it shows no agent."""
        shown_in = self._run.new_frames.tolist()
        agent = np.array(self._on_all_cores(self._sketched_agent, shown_in, progress))
        return injections_in(agent, shown_in, self._run.frame_count)

    def beat_frames(
        self, progress: Progress = ignore_progress, within: range | None = None
    ) -> list[int]:
        """Return filled frames, one stride apart, through the best-filled heartbeat."""
        frames = (within or range(self._run.frame_count))[:: self._stride]
        agent = self._on_all_cores(self._sketched_agent, frames, progress)
        scores = np.divide(agent, max(*agent, _LEAST_AGENT))
        length = min(_BEAT_STRIDES, len(scores))
        first = int(np.convolve(scores, np.ones(length), "valid").argmax())
        return [frames[at] for at in range(first, first + length) if scores[at] >= FILLED_SCORE]

    def lesions(self, progress: Progress = ignore_progress) -> ProposedLesions:
        """Return the lesions that hold through the best-filled heartbeat."""
        indices = self.beat_frames(part_of(progress, 0, 0.2))

        def tree_of(index: int) -> Tree:
            tree = self.named_tree(index)
            self._courses(index)  # so that the search for flow need not grow this tree again
            return tree

        trees, own = map(tree_of, indices), part_of(progress, 0.2, 1)
        return lasting_lesions(trees, len(indices), self.tracer, self.model.name, own)

    def main_courses(
        self, progress: Progress = ignore_progress, around: int | None = None
    ) -> dict[str, Course]:
        """Return each main artery's course to its TIMI landmark, in a well-filled frame.

        With `around`, only the injection that this frame lies in is searched.
        """
        frames = None if around is None else injection_at(self.injections(progress), around).frames
        beat = self.beat_frames(ignore_progress if frames else progress, frames) or [around or 0]
        # The distal branches fill last.
        return middling_courses([*map(self._courses, beat[-_COURSE_FRAMES:])])

    def _scores(self, indices: Sequence[int], progress: Progress) -> Array:
        agent = np.array(self._on_all_cores(self._agent, indices, progress))
        return np.asarray(agent / max(agent.max(), _LEAST_AGENT))

    def _on_all_cores(
        self, work: Callable[[int], Result], items: Sequence[int], progress: Progress
    ) -> list[Result]:
        """The threads take neighbouring frames, which share detections, a round at a time."""
        results: list[Result] = []
        self._run.usable_pixels  # noqa: B018 (found once, and not by every thread)
        while todo := items[len(results) : len(results) + thread_count()]:
            progress(len(results) / len(items))
            results += run_blocks(lambda first, _: work(todo[first]), len(todo))
        return results

    def _detect(self, index: int, side_px: int = WORKING_SIDE_PX) -> Detection:
        return detect_in(Exposure.of_run(self._run, index), self.model, side_px)

    def _detect_in_run(self, index: int) -> Detection:
        return self.devices().marked_in(self._detect(index))

    def _motion(self, source: int, target: int) -> VesselMotion:
        """Two frames in a row are matched once, from the later one, which agent has filled more."""
        back = self._motion_back(max(source, target))
        return back if source > target else back.reversed()

    def _find_motion_back(self, index: int) -> VesselMotion:
        return VesselMotion.between(self.detection(index), self.detection(index - 1))

    def _find_devices(self) -> RunDevices:
        first = self._detect(0)
        if self._run.cautions or self._run.frame_count == 1:
            return RunDevices.at(first, np.zeros(first.vessel.shape, bool))
        return RunDevices.of(Exposure.of_run(self._run, 0), first)

    def _sketch(self, index: int) -> Detection:
        """A detection that is quick and small enough to track through a whole run."""
        found = self._detect(index, _SKETCH_SIDE_PX)
        planes = found.detail, found.vessel, found.device
        halved: list[Array] = [plane.astype(np.float16) for plane in planes]
        return Detection(found.frame_shape, halved[0], halved[1], halved[2], picture_box=found.box)

    def _find_agent(self, index: int) -> float:
        return _agent_in(self._detect(index))

    def _make_tracer(self, index: int) -> Tracer:
        return Tracer(Exposure.of_run(self._run, index), self.model, self.detection(index))

    def _make_tree(self, index: int) -> Tree:
        # Asked for in the frames' order, the tracers that the next tree needs are the last to go.
        frames = sorted([index, *self._beside(index, self._stride)])
        tracers = {at: self.tracer(at) for at in frames}
        return Tree(tracers.pop(index), index, [other.anatomy for other in tracers.values()])

    def _find_courses(self, index: int) -> dict[str, Course]:
        tree = self.named_tree(index)
        return {artery: course_in(tree, artery) for artery in MAIN_COURSES}

    def _beside(self, index: int, step: int) -> list[int]:
        """Unrelated frames cannot help each other."""
        count = 0 if self._run.cautions else self._run.frame_count
        return [other for other in (index - step, index + step) if 0 <= other < count]

    def _find_tubular_bits(self, index: int) -> Array:
        return np.packbits(self.detection(index).anything_tubular())


def _agent_in(found: Detection) -> float:
    return max(0.0, -float(np.mean(found.detail * found.lumen_cells, dtype=float)))
