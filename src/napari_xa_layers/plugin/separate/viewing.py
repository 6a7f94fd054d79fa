"""Looking at a result: one layer, all side by side, the enhanced view, and playback."""

from magicgui.widgets import FloatSlider
from napari.layers import Layer
from qtpy.QtWidgets import QComboBox, QWidget

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.layers import PARTS
from napari_xa_layers.plugin.viewer.layers import tag_of
from napari_xa_layers.plugin.widgets.controls import button, column, row, set_entries, shrinkable
from napari_xa_layers.plugin.widgets.playback import Playback
from napari_xa_layers.plugin.widgets.scope import Scope

_LARGEST_BETA = 5.0


class Viewing:
    def __init__(self, scope: Scope) -> None:
        self._session = scope.session
        self.shown = shrinkable(QComboBox())
        self.shown.setToolTip(
            "The layer on show. F flips between it and the frame; H hides overlays."
        )
        self.shown.activated.connect(scope.session.guarded(self._show_chosen))
        self.side_by_side = button(
            "Side by side",
            "Show the run beside its layers.",
            scope.session.guarded(self._toggle_grid),
        )
        self.side_by_side.setCheckable(True)
        self.beta = FloatSlider(
            value=self._session.results.beta,
            min=0,
            max=_LARGEST_BETA,
            step=0.1,
            tooltip="β, without unit: the enhanced view is the frame + β × the vessel layer.",
        )
        for part in self.beta.native.findChildren(QWidget):
            part.setToolTip(self.beta.tooltip)
        self.beta.changed.connect(self._enhance)
        self.playback = Playback(scope)
        self.widget = column(
            row("Show", self.shown),
            row(self.playback.button, self.side_by_side),
        )
        scope.listen(self._refresh, self._session.layers_changed)
        scope.listen(self._refresh, self._session.current_changed)
        scope.listen(self._refresh, self._session.canvas.visibility_changed)
        scope.listen(self._refresh, scope.session.viewer.canvas.grid.events.enabled)
        self._refresh()

    def _images(self) -> list[Layer]:
        current = self._session.current
        return self._session.images_of(current) if current else []

    def _refresh(self, _event: object = None) -> None:
        images = self._images()
        top = max((index for index, layer in enumerate(images) if layer.visible), default=-1)
        set_entries(self.shown, [self._session.short_name(layer) for layer in images], top)
        self.widget.setEnabled(bool(images))
        self.beta.enabled = "enhanced" in self._result_on_show()
        self.side_by_side.setChecked(self._session.viewer.canvas.grid.enabled)

    def _result_on_show(self) -> dict[str, Layer]:
        """The layers, by role, of the topmost result that is visible, or else of the topmost."""
        current = self._session.current
        for layer in sorted(self._images(), key=lambda layer: layer.visible)[::-1]:
            if current and (tag := tag_of(layer)) and tag.result:
                return self._session.results.layers(current, tag.result)
        return {}

    def _show_chosen(self) -> None:
        layer = self._images()[self.shown.currentIndex()]
        self._session.canvas.show_side_by_side()
        self._session.canvas.bring_to_view(layer)

    def _toggle_grid(self) -> None:
        by_role = self._result_on_show()
        layers = [
            self._session.source,
            *(self._session.results.view_of(by_role[r]) for r in PARTS if r in by_role),
        ]
        wanted = self.side_by_side.isChecked()
        self._session.canvas.show_side_by_side(layers if wanted and by_role else [])
        self._refresh()
        if wanted and not by_role:
            raise InputError("Separate the run first; there is nothing to show beside it.")

    def _enhance(self) -> None:
        if (enhanced := self._result_on_show().get("enhanced")) is not None:
            self._session.results.set_beta(round(self.beta.value, 2))
            self._session.canvas.bring_to_view(enhanced)
