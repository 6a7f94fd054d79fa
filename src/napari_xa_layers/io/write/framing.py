"""Which part of the frame a picture or a film shows, and what is drawn around and over it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Box
from napari_xa_layers.core.run import Run

LEAST_DPI, _MOST_SIDE_PX = 300, 12_000


@dataclass(frozen=True, eq=False)
class Drawing:
    """An overlay of one frame, in its pixels."""

    #: (Y, X, 4), from 0 to 1.
    colours: Array | None = None
    #: (n, 2, 2) ends of lines as (row, column), and each line's (n, 4) colour.
    lines: tuple[Array, Array] | None = None
    #: Words with their (row, column).
    labels: Sequence[tuple[str, Array]] = ()


@dataclass(frozen=True, eq=False)
class PictureStyle:
    #: None gives each tile 66 mm.
    width_mm: float | None = None
    dpi: int = LEAST_DPI
    colour_bar: bool = True
    footer: bool = True
    scale_bar: bool = True
    angles: bool = False
    drawings: Mapping[int, Sequence[Drawing]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        width_px = (self.width_mm or 100) / 25.4 * self.dpi
        if self.dpi < LEAST_DPI or not LEAST_DPI <= width_px <= _MOST_SIDE_PX:
            raise InputError(
                f"A picture has at least {LEAST_DPI} dpi, and is between an inch and "
                f"{_MOST_SIDE_PX} pixels wide."
            )


def checked_crop(crop: Box | None, run: Run) -> tuple[slice, slice]:
    rows, columns = run.frame_shape
    top, left, bottom, right = crop or (0, 0, rows, columns)
    top, left, bottom, right = max(top, 0), max(left, 0), min(bottom, rows), min(right, columns)
    if top >= bottom or left >= right:
        raise InputError("The chosen part lies outside the frame.")
    return slice(top, bottom), slice(left, right)
