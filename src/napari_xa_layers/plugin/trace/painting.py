"""The layer of the run's masks, and painting them, the regions, or what to leave out."""

from functools import partial

from qtpy.QtWidgets import QComboBox

from napari_xa_layers.annotation.painting import AreaField, Areas, VesselMask
from napari_xa_layers.plugin.trace.overlay import MASK_COLOUR
from napari_xa_layers.plugin.widgets.controls import set_entries, shrinkable
from napari_xa_layers.plugin.widgets.dock import PATIENT, TRACE
from napari_xa_layers.plugin.widgets.own_layer import REGION_COLOURS, UNREVIEWED_COLOUR
from napari_xa_layers.plugin.widgets.paint_layer import PaintLayer
from napari_xa_layers.plugin.widgets.painter import Painter, PaintTarget
from napari_xa_layers.plugin.widgets.scope import Scope

_MASK = VesselMask()
#: Each one's field and colour, by its title.
_REGIONS = {
    "foreground": (AreaField("foreground"), REGION_COLOURS["foreground"]),
    "background": (AreaField("background"), REGION_COLOURS["local_background"]),
    "area left out of this frame": (AreaField("left_out"), "#e5484d"),
    "area left out of every frame": (AreaField("left_out", for_run=True), "#8c1d18"),
}
_HINTS = {
    "paint": "Paint the {}; [ and ] change the size.",
    "erase": "Rub out part of the {}; [ and ] change the size.",
    "polygon": "Click the corners of the {}, and press Enter.",
}


class Painting:
    def __init__(self, scope: Scope) -> None:
        self._session = session = scope.session
        self.masks = PaintLayer(scope, "masks", _MASK, [MASK_COLOUR, UNREVIEWED_COLOUR], 0.25)
        fields, colours = zip(*_REGIONS.values(), strict=True)
        self.regions = PaintLayer(scope, "paint", Areas(fields), list(colours))
        targets = [PaintTarget("vessel mask", self.masks, self._mask_label)]
        for label, title in enumerate(_REGIONS, start=1):
            targets.append(PaintTarget(title, self.regions, partial(int, label)))
        self.painter = Painter(scope, targets, _HINTS)
        self.kind = shrinkable(QComboBox())
        self.kind.setToolTip(
            "What Brush, Eraser and Polygon act on. A painted foreground or background is measured "
            "exactly as you paint it."
        )
        self._show_kind()
        self.kind.currentIndexChanged.connect(session.guarded(self._choose_kind))
        #: A layer that the user has removed returns when the masks are no longer these.
        self._shown_masks: object = None
        self._is_covered = False
        scope.listen(self._show_kind, self.painter.target_changed)
        scope.listen(self._follow_view, session.view_changed)
        scope.listen(self._follow_review, session.work_changed, session.frame_changed)
        scope.soon(self._show_masks, session.work_changed, session.view_changed)

    def _mask_label(self) -> int:
        return _MASK.label(self._session.require_current().annotations, self._session.frame_index)

    def _show_kind(self) -> None:
        targets = self.painter.targets
        set_entries(self.kind, [t.title for t in targets], targets.index(self.painter.target))

    def _choose_kind(self) -> None:
        self.painter.choose(self.painter.targets[self.kind.currentIndex()])

    def _show_masks(self) -> None:
        if (current := self._session.current) is None or self._is_covered:
            return
        work = current.annotations
        masks = work.run_fingerprint, {i: work.frame(i).mask for i in work.masked_frames}
        if masks[1] and masks != self._shown_masks:
            self.masks.show()
        self._shown_masks = masks

    def _follow_view(self) -> None:
        """The masks make way for what our other docks show, such as a lesion's walls."""
        self.regions.own.remove()
        in_view = self._session.in_view.keys() - {PATIENT}
        is_covered = bool(in_view) and TRACE not in in_view
        if is_covered != self._is_covered and (layer := self.masks.own.layer) is not None:
            layer.visible = not is_covered
        self._is_covered = is_covered

    def _follow_review(self) -> None:
        """The brush has the colour of the frame's mask."""
        if (layer := self.masks.own.layer) is not None and layer.selected_label:
            layer.selected_label = self._mask_label()
