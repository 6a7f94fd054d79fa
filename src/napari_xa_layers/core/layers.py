"""What a frame is split into, and the roles that layers have in the viewer and in tables."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from napari_xa_layers.core.frames import Frames, Image
from napari_xa_layers.core.record import SeparationRecord

#: The layers that add up to the frame.
PARTS = ("breathing", "static", "vessel")
#: The role of the evened vessel layer, which is what the screen shows.
SUBTRACTION = "subtraction"
MASKED = "masked vessel (display only)"


@dataclass(frozen=True)
class Role:
    """What a layer of a run's shape is for."""

    name: str
    #: Whether every separation has such a layer.
    is_of_result: bool = True
    #: Whether tables give it a row. A mere way to look at the vessel layer has none.
    is_scored: bool = True
    #: Whether users compare its contrast, so that small tables and plots show it.
    is_compared: bool = False
    #: Its window is at least this share of the frame's, or noise would fill black to white.
    least_window_share: float = 0.0


#: In the order of tables. The viewer stacks a separation's layers the other way round.
ROLES = {
    role.name: role
    for role in (
        Role("original", is_of_result=False, is_compared=True),
        Role("vessel", is_compared=True, least_window_share=0.1),
        Role("other", is_of_result=False, is_compared=True),
        Role(MASKED, is_of_result=False, is_scored=False),
        Role(SUBTRACTION, is_scored=False, least_window_share=0.1),
        Role("enhanced"),
        Role("static", least_window_share=0.3),
        Role("breathing"),
    )
}
RESULT_ROLES = tuple(name for name, role in ROLES.items() if role.is_of_result)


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
        return f"<Layers{method}, {self.vessel.shape}: {', '.join([*PARTS, *self.extra])}>"
