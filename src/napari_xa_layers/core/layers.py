"""What a frame is split into, and the roles that layers have in the viewer and in tables."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Frames, Image
from napari_xa_layers.core.notebook import dataframe, new_figure, show_image
from napari_xa_layers.core.record import SeparationRecord

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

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

    def to_dataframe(self) -> "DataFrame":
        """Return each layer's mean and standard deviation in each frame."""
        return dataframe(
            {"frame": index}
            | {
                f"{name}_{statistic}_grey_levels": float(value)
                for name, image in zip(PARTS, images, strict=True)
                for statistic, value in (("mean", image.mean()), ("sd", image.std()))
            }
            for index, images in enumerate(zip(*self._stacks, strict=True))
        )

    def plot(self, frame: int | None = None) -> "Figure":
        """Draw the three layers of a frame; by default, of the one with the most vessel signal."""
        count = len(vessel := self._stacks[-1])
        if frame is None:
            frame = max(range(count), key=lambda index: vessel[index, ::4, ::4].std())
        if not 0 <= frame < count:
            raise InputError(f"Give frame=, a whole number from 0 to {count - 1}.")
        figure, panels = new_figure(len(PARTS))
        spacing = self.record.calibration.spacing_mm if self.record else (1, 1)
        for axes, name, stack in zip(panels, PARTS, self._stacks, strict=True):
            show_image(axes, stack[frame], f"{name}, frame {frame}", spacing, name)
        return figure

    @property
    def _stacks(self) -> list[Image]:
        return [getattr(self, name).reshape(-1, *self.vessel.shape[-2:]) for name in PARTS]

    def __repr__(self) -> str:
        method = f" by {self.record.method}" if self.record else ""
        return f"<Layers{method}, {self.vessel.shape}: {', '.join([*PARTS, *self.extra])}>"
