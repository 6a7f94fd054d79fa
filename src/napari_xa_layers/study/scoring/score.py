"""The figures of one method on one run: means over its annotated frames."""

from dataclasses import dataclass, field

from napari_xa_layers.measurement import MEASURES
from napari_xa_layers.study.scoring.implants import GAP_FIGURES

CNR_FIGURES = ("local_cnr", "global_cnr")
#: What any image has, and what no gain or threshold improves in a vessel layer.
IMAGE_FIGURES = (*CNR_FIGURES, "noise_cnr", "noise_sd", "local_contrast")
FIDELITY_FIGURES = ("stretches_lost", "width_kept", "noise_left")
VESSEL_FIGURES = (
    *CNR_FIGURES,
    *("noise_cnr", "noise_sd", "retention"),
    *FIDELITY_FIGURES,
    *GAP_FIGURES,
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


@dataclass(frozen=True, slots=True)
class Score:
    """`figures` lacks what is undefined, and `note` says why."""

    figures: dict[str, float] = field(default_factory=dict)
    note: str = ""
    #: Whether the work failed altogether. A failure is never kept for a later study.
    failed: bool = False
    #: Base64 PNG of the example frame, by image: "original", "vessel" or "enhanced 2".
    pictures: dict[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def failure(cls, reason: str) -> "Score":
        return cls(note=reason, failed=True)

    def __getitem__(self, figure: str) -> float | None:
        return self.figures.get(figure)

    def of_image(self, image: str) -> "Score":
        """The CNR of "original" or of an enhanced view, in place of the vessel layer's."""
        found = {figure: self[f"{image}_{figure}"] for figure in IMAGE_FIGURES}
        found["frames"] = self["frames"]
        found["contrast_left"] = self["contrast_left"] if image == "original" else None
        figures = {name: value for name, value in found.items() if value is not None}
        return Score(figures, self.note, self.failed)


def enhanced_name(beta: float) -> str:
    return f"enhanced {beta:.15g}"
