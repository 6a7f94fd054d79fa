"""The viewer's image layers as rows of a table."""

import re
import weakref
from dataclasses import dataclass, replace
from itertools import count, cycle

from napari.layers import Layer

from napari_xa_layers.core.layers import ROLES
from napari_xa_layers.measurement.contrast.table import LayerSource
from napari_xa_layers.plugin.viewer.layers import tag_of
from napari_xa_layers.plugin.viewer.session import Session
from napari_xa_layers.workspace.layer_sources import result_source, stack_source
from napari_xa_layers.workspace.open_case import OpenCase

#: Told apart on a dark and on a light ground, and by the colour-blind.
_COLOURS = ("#8b8d98", "#0090ff", "#e8830c", "#12a594", "#d6409f", "#8e4ec6", "#b59a00", "#e5484d")
#: How many parts at the end of a run's path may bear the patient's name.
_NAMED_FOLDERS = 5


@dataclass(frozen=True, eq=False)
class ScoredLayer:
    #: For the screen only: a layer's name often holds a file name.
    title: str
    #: "original", a role in a separation, or "other".
    kind: str
    colour: str
    source: LayerSource
    layer: "weakref.ref[Layer]"


def scored_layers(session: Session, opened: OpenCase) -> list[ScoredLayer]:
    """Every image of the run's shape, those that users compare first."""
    others = count(1)
    found = []
    run, shown = opened.run, session.source_of(opened)
    folders = run.path.parts[-_NAMED_FOLDERS:] if run.path else ()
    private_words = re.findall(
        r"[^\W_]{3,}", " ".join([run.name, getattr(shown, "name", ""), *folders]).lower()
    )
    private_words.append(run.name.lower())
    for layer in session.images_of(opened):
        tag, title = tag_of(layer), session.short_name(layer)
        if tag and tag.role in ROLES and not ROLES[tag.role].is_scored:
            continue
        if layer is shown:
            kind, source = "original", stack_source("original", opened.run.frames)
        elif tag and tag.result and tag.role in ROLES:
            beta = 1.0 if tag.beta is None else tag.beta
            kind, source = (
                tag.role,
                result_source(
                    opened.run, tag.result, tag.role, beta, stale=tag.result.is_stale(opened.case)
                ),
            )
        else:
            name = title
            if _may_name_patient(layer, title, private_words):
                name = f"other-{next(others)}"
                title = f"{name}: {title}"
            data = layer.data[0] if layer.multiscale else layer.data
            kind, source = "other", stack_source(name, data, is_vessel_layer=True)
        found.append(ScoredLayer(title, kind, "", source, weakref.ref(layer)))
    found.sort(key=lambda scored: list(ROLES).index(scored.kind))
    return [replace(scored, colour=colour) for scored, colour in zip(found, cycle(_COLOURS))]


def bring_to_view(session: Session, scored: ScoredLayer) -> None:
    if (layer := scored.layer()) is not None and layer in session.viewer.layers:
        session.canvas.bring_to_view(session.results.view_of(layer))


def _may_name_patient(layer: Layer, title: str, private_words: list[str]) -> bool:
    """A layer is named after its file, or after the run that it was computed from."""
    tag = tag_of(layer)
    if layer.source.path or (tag and tag.role == "original"):
        return True
    return any(word in title.lower() for word in private_words) or title in ROLES
