"""The default method, which keeps vessels whole while they rest."""

from napari_xa_layers.separation.contract import Method
from napari_xa_layers.separation.steady.method import Steady
from napari_xa_layers.separation.steady.settings import SteadySettings

METHODS: tuple[Method, ...] = (
    Method(
        name="steady",
        summary="Learns the background only where it sees no vessel, so vessels keep their depth.",
        algorithm=Steady,
        defaults=SteadySettings(),
        warm_up_frames=8,
        presets={
            "large-vessels": {
                "diameter_mm": 70.0,
                "sensitivity": 1.5,
                "faint_share": 1.0,
                "kept_from_start": "none",
            }
        },
    ),
)
