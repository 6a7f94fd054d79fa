"""The view of the vessel layer within the masks."""

from napari.layers import Layer

from napari_xa_layers.annotation.model import mask_of
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.layers import MASKED, SUBTRACTION
from napari_xa_layers.core.views import masked_frames
from napari_xa_layers.plugin.viewer.layers import tag_of
from napari_xa_layers.plugin.viewer.session import Session


def show_masked(session: Session) -> None:
    current = session.require_current()
    if not (views := _layers(session, SUBTRACTION)):
        raise InputError("Separate the run first; the masked view shows its vessel layer.")
    if not current.annotations.masked_frames:
        raise InputError("No frame has a mask yet; propose one first.")
    session.remove_layers(_layers(session, MASKED))
    frames = masked_frames(
        views[-1].data,
        lambda index: mask_of(current.annotations.frame(index).mask, current.run.frame_shape),
    )
    window = tuple(views[-1].contrast_limits)
    layer = session.add_layer(
        current, "image", frames, role=MASKED, name=MASKED, contrast_limits=window
    )
    session.canvas.bring_to_view(layer)


def refresh_masked(session: Session) -> None:
    for layer in _layers(session, MASKED):
        layer.refresh()


def _layers(session: Session, role: str) -> list[Layer]:
    own = session.layers_of(session.current)
    return [layer for layer in own if (tag := tag_of(layer)) and tag.role == role]
