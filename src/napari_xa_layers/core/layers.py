"""What a frame is split into."""

from dataclasses import dataclass

from napari_xa_layers.core.frames import Image

ROLES = ("breathing", "static", "vessel")


@dataclass(frozen=True, eq=False)
class Layers:
    """Float32 layers in the frame's own grey levels, each (Y, X) or each (T, Y, X)."""

    breathing: Image
    static: Image
    vessel: Image
