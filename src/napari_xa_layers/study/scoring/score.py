"""The figures of one method on one run: means over its annotated frames."""

from dataclasses import dataclass, field

from napari_xa_layers.measurement import MEASURES

CNR_FIGURES = ("local_cnr", "global_cnr")
VESSEL_FIGURES = (*CNR_FIGURES, "retention", "reconstruction_error", "corrected_local_cnr")
THIN_RETENTION = "thin_vessel_retention"
TITLES = {name: measure.title for name, measure in MEASURES.items()}
TITLES |= {THIN_RETENTION: "Thin-vessel retention", "ms_per_frame": "Time per frame (ms)"}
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
        found = {figure: self[f"{image}_{figure}"] for figure in CNR_FIGURES}
        found["frames"] = self["frames"]
        figures = {name: value for name, value in found.items() if value is not None}
        return Score(figures, self.note, self.failed)


def enhanced_name(beta: float) -> str:
    return f"enhanced {beta:.15g}"
