"""Leading the user from one proposal to the next, through all of a patient's views."""

from operator import attrgetter

from napari_xa_layers.plugin.viewer.session import Session
from napari_xa_layers.plugin.widgets.dock import FLOW, LUMEN, show_dock


def show_next_proposal(session: Session) -> None:
    """All lesions come before the flow values, and the current run before the others."""
    for dock, tool, is_in in (
        (LUMEN, session.tools.lumen, attrgetter("has_proposed_lesion")),
        (FLOW, session.tools.flow, attrgetter("has_proposed_flow")),
    ):
        if session.current and is_in(session.current.annotations):
            show_dock(session.viewer, dock)
            tool.go_to_proposal()
            return
        for view in session.shelf.patient_views:
            if view.work and is_in(view.work):
                show_dock(session.viewer, dock)
                session.opener.show_view(view, tool.go_to_proposal)
                return
    session.say("No proposal is left to review.")
