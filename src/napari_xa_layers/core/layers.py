"""What a frame is split into."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from napari_xa_layers.core.frames import Frames, Image
from napari_xa_layers.core.record import SeparationRecord

ROLES = ("breathing", "static", "vessel")


@dataclass(frozen=True, eq=False, repr=False)
class Layers:
    """Float32 layers in the frame's own grey levels, each (Y, X) or each (T, Y, X).

    They add up to the frame, less a small residual. The last three fields belong to a whole run.
    """

    breathing: Image
    static: Image
    vessel: Image
    _: KW_ONLY
    #: How the layers were made.
    record: SeparationRecord | None = None
    #: A method's further layers by name, (T, Y, X) and drawn on demand. They are not in the sum.
    extra: Mapping[str, Frames] = field(default_factory=dict)
    #: What the method found, such as "motions", or "mask_frames" and "shifts_px".
    findings: Mapping[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        method = f" by {self.record.method}" if self.record else ""
        return f"<Layers{method}, {self.vessel.shape}: {', '.join([*ROLES, *self.extra])}>"
