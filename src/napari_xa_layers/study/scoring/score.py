"""The values of one method on one run: means over its annotated frames."""

import math
from dataclasses import dataclass, field

from napari_xa_layers.measurement import MEASURES
from napari_xa_layers.study.scoring.implants import GAP_MEASURES

CNR_MEASURES = ("local_cnr", "global_cnr")
#: What any image has, and what no gain or threshold improves in a vessel layer.
IMAGE_MEASURES = (*CNR_MEASURES, "noise_cnr", "noise_sd", "local_contrast")
FIDELITY_MEASURES = ("stretches_lost", "width_kept", "noise_left")
VESSEL_MEASURES = (
    *CNR_MEASURES,
    *("noise_cnr", "noise_sd", "retention"),
    *FIDELITY_MEASURES,
    *GAP_MEASURES,
    *("reconstruction_error", "corrected_local_cnr"),
)
TITLES = {name: measure.title for name, measure in MEASURES.items()} | {
    "thin_gaps": "Thin gaps",
    "pale_gaps": "Pale gaps",
    "throat_gaps": "Throat gaps",
    "contrast_left": "Contrast left",
    "ms_per_frame": "Time per frame (ms)",
}
VESSEL_LAYER_ONLY = "Reconstruction error and corrected CNR need the static layer too."
#: The lowest and highest value that a measure can have. The others have no limit.
_LIMITS = dict.fromkeys(
    ("stretches_lost", "width_kept", *GAP_MEASURES), (0.0, 1.0)
) | dict.fromkeys(
    (
        *CNR_MEASURES,
        "noise_cnr",
        "corrected_local_cnr",
        "noise_sd",
        "reconstruction_error",
        "ms_per_frame",
    ),
    (0.0, math.inf),
)


def limits_of(measure: str) -> tuple[float, float]:
    return _LIMITS.get(measure, (-math.inf, math.inf))


@dataclass(frozen=True, slots=True)
class Score:
    """`values` lacks what is undefined, and `note` says why."""

    values: dict[str, float] = field(default_factory=dict)
    note: str = ""
    #: Whether the work failed altogether. A failure is never kept for a later study.
    failed: bool = False
    #: Base64 PNG of the example frame, by image: "original", "vessel" or "enhanced 2".
    pictures: dict[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def failure(cls, reason: str) -> "Score":
        return cls(note=reason, failed=True)

    def __getitem__(self, measure: str) -> float | None:
        return self.values.get(measure)

    def of_image(self, image: str) -> "Score":
        """The CNR of "original" or of an enhanced view, in place of the vessel layer's."""
        found = {measure: self[f"{image}_{measure}"] for measure in IMAGE_MEASURES}
        found["frames"] = self["frames"]
        found["contrast_left"] = self["contrast_left"] if image == "original" else None
        values = {name: value for name, value in found.items() if value is not None}
        return Score(values, self.note, self.failed)


def enhanced_name(beta: float) -> str:
    return f"enhanced {beta:.15g}"
