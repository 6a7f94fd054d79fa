"""The values that a lesion or an aneurysm has, and how each is shown."""

from dataclasses import dataclass
from typing import Any

from napari_xa_layers.vessels.lumen.result import Lumen


@dataclass(frozen=True)
class LesionValue:
    """One of a lesion's values, for tables, for the dock and over the heartbeat."""

    #: Its attribute of `Lesion` or `Aneurysm`.
    name: str
    title: str
    column: str
    decimals: int

    @property
    def is_length(self) -> bool:
        return self.column.endswith("_mm")

    def of(self, finding: Any) -> float:
        """Of a lesion or an aneurysm, fitted or accepted."""
        if self.name == "dilation_ratio":
            return float(finding.maximal_diameter / finding.reference_diameter)
        return float(getattr(finding, self.name))

    def cell(self, lumen: Lumen | None, value: float | None) -> float | None:
        """Millimetres stay empty without a calibration."""
        return value if not self.is_length or (lumen and lumen.calibration) else None

    def describe(self, value: float, length_unit: str) -> str:
        unit = length_unit if self.is_length else "%" if self.column.endswith("_percent") else ""
        return f"{value:.{self.decimals}f} {unit}".strip()

    def differ(self, one: float, other: float) -> bool:
        """Whether two values are shown differently, and not just for being rounded apart."""
        is_shown_alike = self.describe(one, "") == self.describe(other, "")
        return not is_shown_alike and abs(one - other) > 10**-self.decimals / 2


LESION_VALUES = (
    LesionValue("stenosis_percent", "Diameter stenosis", "stenosis_percent", 0),
    LesionValue("minimal_diameter", "Minimal diameter", "minimal_diameter_mm", 2),
    LesionValue("reference_diameter", "Reference diameter", "reference_diameter_mm", 2),
    LesionValue("length", "Lesion length", "lesion_length_mm", 1),
)
ANEURYSM_VALUES = (
    LesionValue("dilation_ratio", "Dilation ratio", "dilation_ratio", 1),
    LesionValue("maximal_diameter", "Maximal diameter", "maximal_diameter_mm", 2),
    *LESION_VALUES[2:],
)
