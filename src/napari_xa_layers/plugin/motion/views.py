"""The ways to look at the two subtractions."""

from napari.layers import Layer

from napari_xa_layers.core.layers import RESULT_ROLES, SUBTRACTION
from napari_xa_layers.plugin.widgets.controls import button, row
from napari_xa_layers.plugin.widgets.playback import Playback
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.separation.dsa import DSA
from napari_xa_layers.separation.motion.subtraction import MOTION_DSA


class MotionViews:
    def __init__(self, scope: Scope) -> None:
        self._session = scope.session
        self._tiled = False
        self.all_button = button(
            "All layers",
            "Show the run, each layer with its motion, and the subtractions side by side.",
            scope.session.guarded(self.show_all),
        )
        self.compare_button = button(
            "Compare",
            "Show the plain subtraction beside motion-dsa, with the same grey-level range.",
            scope.session.guarded(self.show_comparison),
        )
        self.result_button = button(
            "Result",
            "Show the motion-dsa subtraction alone.",
            scope.session.guarded(self.show_result),
        )
        self.playback = Playback(scope)
        self.widget = row(
            self.all_button, self.compare_button, self.result_button, self.playback.button
        )

    def show_all(self) -> None:
        hidden = set(RESULT_ROLES) - {"static"}  # the moving layers make up the breathing one
        parts = [x for title, x in self._layers(MOTION_DSA.name).items() if title not in hidden]
        self._tile([self._session.source, *parts, *self._subtractions()])

    def show_comparison(self) -> None:
        self._tile(self._subtractions())

    def show_result(self) -> None:
        self._tiled = False
        self._session.canvas.show_side_by_side()
        for layer in self._subtractions()[:1]:
            self._session.canvas.bring_to_view(layer)

    def leave(self) -> None:
        """End our tiled view, in which the other docks could not draw."""
        self.playback.stop()
        if self._tiled and self._session.viewer.canvas.grid.enabled:
            self.show_result()
        self._tiled = False

    def _tile(self, layers: list[Layer]) -> None:
        subtractions = self._subtractions()
        for other in subtractions[1:]:
            other.contrast_limits_range = subtractions[0].contrast_limits_range
            other.contrast_limits = subtractions[0].contrast_limits
        self._session.canvas.show_side_by_side(layers)
        self._tiled = True

    def _subtractions(self) -> list[Layer]:
        found = (self._layers(method.name).get(SUBTRACTION) for method in (MOTION_DSA, DSA))
        return [layer for layer in found if layer is not None]

    def _layers(self, method: str) -> dict[str, Layer]:
        current = self._session.current
        result = current.results.get(method) if current else None
        return self._session.results.layers(current, result) if current and result else {}
