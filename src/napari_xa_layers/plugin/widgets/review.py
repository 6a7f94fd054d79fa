"""Leading the user from one proposal to the next, through all of a patient's views."""

from collections.abc import Callable
from operator import attrgetter

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.plugin.viewer.session import Session
from napari_xa_layers.plugin.widgets.dock import FLOW, LUMEN, show_dock


def deciding(
    session: Session, title: str, on_show: Callable[[], object], decide: Callable[[], object]
) -> Callable[..., None]:
    """Wrap Accept or Reject, so that it acts only on what the user saw when pressing it.

    `on_show` tells one finding from another, and is None while its values are being worked out.
    """
    refusal = (
        f"Nothing was {title.lower()}ed, as it was not on show yet. "
        f"Check it, and press {title} again."
    )

    def press() -> None:
        def act() -> None:
            if on_show() != seen:
                raise InputError(refusal)
            decide()

        if (seen := on_show()) is None:
            raise InputError(refusal)
        session.queue(act)

    return session.guarded(press)


def show_next_proposal(session: Session) -> None:
    """All lesions come before the flow values, and the current run before the others."""
    for dock, tool, is_in in (
        (LUMEN, session.tools.lumen, attrgetter("has_proposed_lesion")),
        (FLOW, session.tools.flow, attrgetter("has_proposed_flow")),
    ):
        if session.current and is_in(session.current.annotations):
            show_dock(session.viewer, dock).scroll_to_top()
            tool.go_to_proposal()
            return
        for view in session.shelf.patient_views:
            if view.work and is_in(view.work):
                show_dock(session.viewer, dock).scroll_to_top()
                session.opener.show_view(view, tool.go_to_proposal)
                return
    session.look_wanted.emit(None)
    session.say("No proposal is left to review. Now read the arteries yourself.")
