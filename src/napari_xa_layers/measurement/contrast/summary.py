"""From the figures of single frames to those of a run, for docks, commands and studies."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Self

from napari_xa_layers.measurement.contrast.values import MEASURES, Contrast

WARM_UP = "the method was still warming up"


@dataclass(frozen=True, eq=False)
class FrameScore:
    """The figures of one layer in one frame. One that is None has a reason, or does not apply."""

    frame: int
    figures: dict[str, float | None]
    reasons: dict[str, str]
    is_warm_up: bool = False
    #: Why the frame says nothing about the layer, if so.
    skipped: str = ""

    @classmethod
    def of(
        cls, contrast: Contrast, index: int, is_warm_up: bool, names: Iterable[str] = MEASURES
    ) -> Self:
        figures = {name: getattr(contrast, name) for name in names}
        reasons = contrast.reasons(name for name, value in figures.items() if value is None)
        has_regions = contrast.foreground_pixels and contrast.local_pixels
        skipped = "" if has_regions else contrast.reasons(["local_cnr"])["local_cnr"]
        return cls(index, figures, reasons, is_warm_up, skipped)


@dataclass(frozen=True, eq=False)
class Summary:
    """One layer's figures over the frames that count."""

    frames: list[int]
    means: dict[str, float]
    #: Sample deviations between frames, where there are several.
    sds: dict[str, float]
    #: Why a figure has no mean.
    reasons: dict[str, str]
    #: How many frames do not count, by the reason.
    left_out: Counter[str]


def summarise(scores: Sequence[FrameScore]) -> Summary:
    """Average the frames. A figure that one of them lacks has no mean.

    A mean over the other frames would flatter a method that erased that one. Warm-up frames are
    left out, unless there are no others.
    """
    left_out = Counter(score.skipped for score in scores if score.skipped)
    counted = [score for score in scores if not score.skipped]
    if settled := [score for score in counted if not score.is_warm_up]:
        left_out += Counter({WARM_UP: len(counted) - len(settled)})
        counted = settled
    means, reasons, sds = {}, {}, dict[str, float]()
    for name in counted[0].figures if counted else ():
        values = [value for score in counted if (value := score.figures[name]) is not None]
        if len(values) == len(counted):
            means[name] = fmean(values)
            sds |= {name: stdev(values)} if len(values) > 1 else {}
        elif lacking := next((score for score in counted if name in score.reasons), None):
            reasons[name] = f"in frame {lacking.frame}, {lacking.reasons[name]}"
    # A ratio of means, so that a nearly empty frame cannot dominate it.
    if "local_contrast" in means and means.get("frame_contrast"):
        means["retention"] = means["local_contrast"] / means["frame_contrast"]
        reasons.pop("retention", None)
    return Summary([score.frame for score in counted], means, sds, reasons, left_out)
