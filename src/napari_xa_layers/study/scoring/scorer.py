"""A worker's job: several trials on one run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from napari_xa_layers.annotation import Case
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Image
from napari_xa_layers.io.read.names import shareable_reason
from napari_xa_layers.measurement import Contrast
from napari_xa_layers.measurement.contrast.summary import FrameScore, Summary, summarise
from napari_xa_layers.separation.low_contrast import simulate_low_contrast
from napari_xa_layers.study.cohort.cohort_run import CohortRun
from napari_xa_layers.study.cohort.own_layers import OwnLayers
from napari_xa_layers.study.scoring.implants import Implants
from napari_xa_layers.study.scoring.pictures import ExamplePictures, example_frame
from napari_xa_layers.study.scoring.score import (
    FIDELITY_MEASURES,
    IMAGE_MEASURES,
    VESSEL_LAYER_ONLY,
    Score,
    enhanced_name,
)
from napari_xa_layers.study.scoring.shared_run import SharedRun
from napari_xa_layers.study.scoring.trials import Trial

Candidate = Trial | OwnLayers

_OF_VESSEL_LAYER = (*IMAGE_MEASURES, *FIDELITY_MEASURES, "frame_contrast")
_OF_ALL_LAYERS = ("reconstruction_error", "corrected_local_cnr")


def score_run(
    cohort_run: CohortRun, candidates: Sequence[Candidate], warm_up_frames: int, with_pictures: bool
) -> list[Score]:
    """Return a score for each candidate. One that fails stops none of the others.

    All are scored on the same frames: those after `warm_up_frames`, if the run has any.
    """
    try:
        scorer = _Scorer(cohort_run.open(), warm_up_frames, with_pictures)
    except Exception as error:
        return [Score.failure(shareable_reason(error, cohort_run.path))] * len(candidates)
    scores = []
    for candidate in candidates:
        try:
            scores.append(scorer.score(candidate))
        except Exception as error:
            own = [path for _, path in candidate.paths] if isinstance(candidate, OwnLayers) else []
            scores.append(Score.failure(shareable_reason(error, cohort_run.path, *own)))
    return scores


class _Scorer:
    def __init__(self, case: Case, warm_up_frames: int, with_pictures: bool) -> None:
        self._case, self._inputs = case, case.method_inputs()
        self._acquired = SharedRun(case.run, self._inputs)
        self._simulated: tuple[float, SharedRun] | None = None
        self._originals: dict[float | None, Summary] = {}
        self._measurable, self._skipped = self._measurable_frames()
        after_warm_up = [index for index in self._measurable if index >= warm_up_frames]
        self._indices = after_warm_up or self._measurable
        self._frames_in_warm_up = len(self._measurable) - len(after_warm_up)
        self._example = example_frame(self._indices) if with_pictures else None

    def score(self, candidate: Candidate) -> Score:
        if isinstance(candidate, OwnLayers):
            saved = candidate.read(self._case.run, self._indices)
            return self._measure(saved, None, has_sum="static" in dict(candidate.paths))
        shared = self._at_dose(candidate)
        # The vessel layer's means where the implants will be, by frame.
        without_implants = {}

        def vessel_and_sum() -> Iterator[tuple[int, Image, Image | None]]:
            for index, layers in shared.layers(candidate, self._indices):
                if candidate.with_implants:
                    without_implants[index] = self._implants.along(layers.vessel, index)
                total = layers.breathing + layers.static + layers.vessel
                yield index, layers.vessel, None if candidate.function else total

        score = self._measure(vessel_and_sum(), candidate, has_sum=not candidate.function)
        times_ms = [shared.ms_per_frame]
        if candidate.with_implants:
            gained = {}
            for index, layers in self._implanted.layers(candidate, self._indices):
                means = self._implants.along(layers.vessel, index)
                gained[index] = {
                    ring: means[ring] - without_implants[index][ring] for ring in means
                }
            score.values.update(self._implants.gaps(gained, gain=max(score["retention"] or 1, 1)))
            times_ms.append(self._implanted.ms_per_frame)
        # A first call may also load or compile something.
        score.values.update(ms_per_frame=min(times_ms))
        return score

    @cached_property
    def _implants(self) -> Implants:
        return Implants(self._case.run, self._acquired.frames, self._measurable[0] // 2)

    @cached_property
    def _implanted(self) -> SharedRun:
        return SharedRun(self._implants.added_to_run(), self._inputs)

    def _measurable_frames(self) -> tuple[list[int], list[str]]:
        """A frame with no CNR of its own is skipped for every method alike."""
        indices, skipped = [], []
        for index in self._case.annotated_frames:
            contrast = Contrast(self._acquired.frames[index], self._case.regions(index))
            if contrast.local_cnr is None:
                skipped.append(f"Frame {index} is skipped: {contrast.reasons()['local_cnr']}.")
            else:
                indices.append(index)
        if not indices:
            raise InputError(f"No annotated frame can be measured. {skipped[0]}")
        return indices, skipped

    def _at_dose(self, trial: Trial | None) -> SharedRun:
        if trial is None or trial.alpha is None:
            return self._acquired
        if self._simulated is None or self._simulated[0] != trial.alpha:
            self._simulated = None  # a simulated run is large, so the last one goes first
            run = simulate_low_contrast(self._case.run, trial.alpha, simulation=trial.simulation)
            self._simulated = trial.alpha, SharedRun(run, self._inputs)
        return self._simulated[1]

    def _original(self, trial: Trial | None) -> Summary:
        if (alpha := trial.alpha if trial else None) not in self._originals:
            frames = self._at_dose(trial).frames
            self._originals[alpha] = summarise([self._cnr(frames[i], i) for i in self._indices])
        return self._originals[alpha]

    def _cnr(self, image: Image, index: int) -> FrameScore:
        contrast = Contrast(image, self._case.regions(index))
        return FrameScore.of(contrast, index, False, IMAGE_MEASURES)

    def _measure(
        self,
        layers: Iterator[tuple[int, Image, Image | None]],
        trial: Trial | None,
        has_sum: bool,
    ) -> Score:
        frames, betas = self._at_dose(trial).frames, trial.betas if trial else ()
        names = _OF_VESSEL_LAYER + (_OF_ALL_LAYERS if has_sum else ())
        scores: dict[str, list[FrameScore]] = defaultdict(list)
        pictures = {}
        for index, vessel, total in layers:
            frame, regions = frames[index], self._case.regions(index)
            scores[""].append(
                FrameScore.of(Contrast(vessel, regions, frame, total), index, False, names)
            )
            enhanced = {enhanced_name(beta): frame + np.float32(beta) * vessel for beta in betas}
            for name, image in enhanced.items():
                scores[f"{name}_"].append(self._cnr(image, index))
            if index == self._example:
                example = ExamplePictures(self._case.run, self._acquired.frames[index], regions)
                pictures = {
                    n: example.picture(v) for n, v in {"original": frame, **enhanced}.items()
                }
                pictures["vessel"] = example.picture(vessel, is_vessel_layer=True)
        summaries = {prefix: summarise(own) for prefix, own in scores.items()}
        summaries["original_"] = self._original(trial)
        values = {p + name: mean for p, s in summaries.items() for name, mean in s.means.items()}
        values.update(
            frames=len(summaries[""].frames),
            frames_in_warm_up=self._frames_in_warm_up,
            example_frame=example_frame(self._indices),
        )
        if trial and trial.alpha and (full := self._original(None).means.get("local_contrast")):
            values["contrast_left"] = values["original_local_contrast"] / full
        reasons = {f"I{why[1:]}.": None for s in summaries.values() for why in s.reasons.values()}
        notes = [*self._skipped, *reasons]
        if "retention" not in values and not reasons:
            notes.append("The frames have no contrast to retain.")
        if not has_sum:
            notes.append(VESSEL_LAYER_ONLY)
        return Score(values, " ".join(notes), pictures=pictures)
