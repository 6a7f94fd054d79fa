"""What was on show when a run was left. It is no work: it has no revisions and no undo."""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, Field, NonNegativeInt

from napari_xa_layers.annotation.store import Store
from napari_xa_layers.core.data_folder import home_folder, write_private
from napari_xa_layers.core.errors import InputError, validated
from napari_xa_layers.core.files import read_json
from napari_xa_layers.core.run import Run


class LastView(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """The frame, the layer and the part of it that were on show."""

    frame: NonNegativeInt
    #: The layer's role, and the method that made it, if any.
    role: str
    method: str = ""
    #: Black and white of that layer.
    window: tuple[float, float]
    #: The middle in (row, column) pixels, and the zoom as a multiple of the one that fits.
    centre: tuple[float, float]
    zoom: float = Field(gt=0)


def load_view(run: Run, store: Store) -> LastView | None:
    with suppress(InputError, OSError):
        if (path := _path_for(run)).exists():
            return validated(LastView, read_json(path, "The view", most_mb=1))
        if (newest := next(store.files(), None)) and newest.view:
            return validated(LastView, newest.view)
    return None


def save_view(run: Run, view: LastView) -> None:
    with suppress(InputError, OSError):  # no reason to keep a user from closing the run
        write_private(_path_for(run), view.model_dump_json())


def _path_for(run: Run) -> Path:
    return home_folder() / "views" / run.pixel_digest
