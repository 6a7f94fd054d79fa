"""Which method `default` stands for, for one run. In doubt, the one that keeps more."""

from dataclasses import dataclass

from napari_xa_layers.core.run import Run
from napari_xa_layers.separation.conditions import Conditions
from napari_xa_layers.separation.dsa import DSA
from napari_xa_layers.separation.methods import DEFAULT_METHOD
from napari_xa_layers.separation.survey import Survey


@dataclass(frozen=True)
class DefaultChoice:
    method: str
    #: Completes "…, because".
    reason: str


def choose_default(run: Run, conditions: Conditions | None = None) -> DefaultChoice:
    """Choose from some twenty of the run's frames."""
    if run.mask_plan.asks_for_subtraction:
        return DefaultChoice(DSA.name, "reference frames are given for this run")
    conditions = conditions or Conditions.checked(run)
    survey = Survey(*conditions.prepared(run.frames_without_text, range(run.frame_count)))
    if survey.is_still:
        return DefaultChoice(DSA.name, "the anatomy stands still")
    return DefaultChoice(DEFAULT_METHOD, "the anatomy moves, or no frame is free of agent")
