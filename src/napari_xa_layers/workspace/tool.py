"""What the mouse does on the frame."""

from collections.abc import Callable
from dataclasses import dataclass

from napari_xa_layers.core.frames import Array


@dataclass(frozen=True)
class Press:
    index: int
    #: (row, column), and how many of the frame's pixels lie within reach of it.
    point: Array
    reach_px: float
    is_left: bool = True
    with_shift: bool = False


#: Takes the (row, column) at which something that was grabbed is let go.
Drop = Callable[[Array], object]


class Tool:
    """One tool is active in a viewer. This one leaves the mouse to napari."""

    @property
    def hint(self) -> str:
        """What to do next."""
        return ""

    @property
    def is_under_way(self) -> bool:
        """Whether it has begun something that the next click goes on with."""
        return False

    def start(self) -> None:
        """It has become the active tool."""

    def stop(self) -> None:
        """Drop what is half done. The tool may stay active."""

    def click(self, press: Press) -> None: ...

    def grab(self, press: Press) -> Drop | None:
        """Take something to drag. Otherwise the drag pans."""
        return None

    def hover(self, point: Array) -> None: ...

    def delete(self) -> None:
        """Delete what is selected."""

    def first_clicks(self, index: int) -> list[Array]:
        """The points in a frame that wait for a second click. Undo takes them back first."""
        return []
