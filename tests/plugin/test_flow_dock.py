import pytest
from cohorts import read_csv

import napari_xa_layers as xa
from napari_xa_layers.annotation.flow_editing import with_flow_replaced
from napari_xa_layers.plugin.widgets.review import show_next_proposal


def test_two_clicks_give_figures_frames_a_map_and_files(
    open_dock, show_run, session, viewer, mouse, settle, choose, qtbot, tmp_path
):
    phantom = xa.make_phantom(size_px=256, frame_count=22, injection_at_s=0.2)
    dock = open_dock("Measure flow")
    show_run(phantom.run)
    session.go_to_frame(21)
    for point in phantom.artery_px("LAD", 21)[[15, 360]]:
        mouse.click(point)
    qtbot.waitUntil(lambda: "flow" in viewer.layers and dock.tool.flow is not None, timeout=120_000)
    assert float(dock.values["Velocity"].text().split()[0]) == pytest.approx(150, rel=0.15)
    assert "foreshortened" in dock.notes.text()
    session.go_to_frame(last := dock.tool.flow.last_frame + 1)
    dock.plots.last.button.click()
    qtbot.waitUntil(lambda: dock.plots.last.button.text().startswith(f"Last: {last}"))
    dock.map_button.menu().actions()[0].trigger()
    settle()
    qtbot.waitUntil(lambda: "Arrival (ms)" in viewer.layers)
    assert viewer.layers["Arrival (ms)"].colorbar.visible
    names = "page.png", "curves.csv", "all.csv", "map.png"
    for action, name in zip(dock.export_button.menu().actions(), names, strict=True):
        choose(tmp_path / name)
        action.trigger()
        settle()
        assert (tmp_path / name).stat().st_size
    assert read_csv(tmp_path / "all.csv")[0]["last_frame"] == str(last)

    ((index, flow),) = (opened := session.current).annotations.flows
    proposal = flow.but(trace=flow.trace.but(reviewed=False, path=flow.trace.path[:-5]))
    session.canvas.look_at((100, 100), 4)
    opened.edit(with_flow_replaced(opened.annotations, index, flow.id, proposal))
    show_next_proposal(session)
    dock.accept_button.click()  # its pictures are still blank
    assert "Nothing was accepted" in session.message and session.canvas.part_on_show() is None
    qtbot.waitUntil(
        lambda: bool(dock.tool.flow) and not dock.plots.are_pictures_due, timeout=120_000
    )
    assert opened.annotations.has_proposed_flow
    dock.reject_button.click()
    assert opened.annotations.rejected_count("flow") == 1
