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
from napari_xa_layers.measurement.summary import FrameScore, Summary, summarise
from napari_xa_layers.separation.low_contrast import simulate_low_contrast
from napari_xa_layers.study.cohort.cohort_run import CohortRun
from napari_xa_layers.study.cohort.own_layers import OwnLayers
from napari_xa_layers.study.scoring.implants import Implants
from napari_xa_layers.study.scoring.pictures import Camera, example_frame
from napari_xa_layers.study.scoring.score import (
    FIDELITY_FIGURES,
    IMAGE_FIGURES,
    VESSEL_LAYER_ONLY,
    Score,
    enhanced_name,
)
from napari_xa_layers.study.scoring.shared_run import SharedRun
from napari_xa_layers.study.scoring.trials import Trial

Candidate = Trial | OwnLayers

_OF_VESSEL_LAYER = (*IMAGE_FIGURES, *FIDELITY_FIGURES, "frame_contrast")
_OF_ALL_LAYERS = ("reconstruction_error", "corrected_local_cnr")


def score_run(
    cohort_run: CohortRun, candidates: Sequence[Candidate], with_pictures: bool
) -> list[Score]:
    """Return a score for each candidate. One that fails stops none of the others."""
    try:
        scorer = _Scorer(cohort_run.open(), with_pictures)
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
    def __init__(self, case: Case, with_pictures: bool) -> None:
        self._case, self._inputs = case, case.method_inputs()
        self._acquired = SharedRun(case.run, self._inputs)
        self._simulated: tuple[float, SharedRun] | None = None
        self._originals: dict[float | None, Summary] = {}
        self._indices, self._skipped = self._measurable_frames()
        self._example = example_frame(self._indices) if with_pictures else None

    def score(self, candidate: Candidate) -> Score:
        if isinstance(candidate, OwnLayers):
            layers = candidate.read(self._case.run, self._indices)
            has_sum = "static" in dict(candidate.paths)
            return self._measure(layers, None, has_sum)
        shared, along = self._with_share(candidate), {}

        def sums() -> Iterator[tuple[int, Image, Image]]:
            for index, layers in shared.layers(candidate, self._indices):
                if candidate.probed and index >= candidate.method.warm_up_frames:
                    along[index] = self._implants.along(layers.vessel, index)
                yield index, layers.vessel, layers.breathing + layers.static + layers.vessel

        score = self._measure(sums(), candidate, has_sum=True)
        warm_up = sum(index < candidate.method.warm_up_frames for index in self._indices)
        score.figures.update(ms_per_frame=shared.ms_per_frame, frames_in_warm_up=warm_up)
        if along:
            for index, implanted in self._implanted.layers(candidate, list(along)):
                grown = self._implants.along(implanted.vessel, index)
                along[index] = {name: grown[name] - along[index][name] for name in grown}
            score.figures.update(self._implants.gaps(along, gain=max(score["retention"] or 1, 1)))
        return score

    @cached_property
    def _implants(self) -> Implants:
        return Implants(self._case.run, self._acquired.frames, self._indices[0] // 2)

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

    def _with_share(self, trial: Trial | None) -> SharedRun:
        if trial is None or trial.alpha is None:
            return self._acquired
        if self._simulated is None or self._simulated[0] != trial.alpha:
            self._simulated = None  # a simulated run is large, so the last one goes first
            run = simulate_low_contrast(self._case.run, trial.alpha, simulation=trial.simulation)
            self._simulated = trial.alpha, SharedRun(run, self._inputs)
        return self._simulated[1]

    def _original(self, trial: Trial | None) -> Summary:
        if (alpha := trial.alpha if trial else None) not in self._originals:
            frames = self._with_share(trial).frames
            self._originals[alpha] = summarise([self._cnr(frames[i], i) for i in self._indices])
        return self._originals[alpha]

    def _cnr(self, image: Image, index: int, is_warm_up: bool = False) -> FrameScore:
        return FrameScore.of(
            Contrast(image, self._case.regions(index)), index, is_warm_up, IMAGE_FIGURES
        )

    def _measure(
        self,
        layers: Iterator[tuple[int, Image, Image | None]],
        trial: Trial | None,
        has_sum: bool,
    ) -> Score:
        frames, betas = self._with_share(trial).frames, trial.betas if trial else ()
        names = _OF_VESSEL_LAYER + (_OF_ALL_LAYERS if has_sum else ())
        scores: dict[str, list[FrameScore]] = defaultdict(list)
        pictures = {}
        for index, vessel, total in layers:
            frame, regions = frames[index], self._case.regions(index)
            is_early = trial is not None and index < trial.method.warm_up_frames
            scores[""].append(
                FrameScore.of(Contrast(vessel, regions, frame, total), index, is_early, names)
            )
            enhanced = {enhanced_name(beta): frame + np.float32(beta) * vessel for beta in betas}
            for name, image in enhanced.items():
                scores[f"{name}_"].append(self._cnr(image, index, is_early))
            if index == self._example:
                camera = Camera(self._case.run, self._acquired.frames[index], regions)
                pictures = {
                    n: camera.picture(v) for n, v in {"original": frame, **enhanced}.items()
                }
                pictures["vessel"] = camera.picture(vessel, is_vessel_layer=True)
        summaries = {prefix: summarise(own) for prefix, own in scores.items()}
        summaries["original_"] = self._original(trial)
        figures = {p + name: mean for p, s in summaries.items() for name, mean in s.means.items()}
        figures.update(frames=len(summaries[""].frames), example_frame=example_frame(self._indices))
        if trial and trial.alpha and (full := self._original(None).means.get("local_contrast")):
            figures["contrast_left"] = figures["original_local_contrast"] / full
        reasons = {f"I{why[1:]}.": None for s in summaries.values() for why in s.reasons.values()}
        notes = [*self._skipped, *reasons]
        if "retention" not in figures and not reasons:
            notes.append("The frames have no contrast to retain.")
        if not has_sum:
            notes.append(VESSEL_LAYER_ONLY)
        return Score(figures, " ".join(notes), pictures=pictures)
