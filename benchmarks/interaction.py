"""How soon the docks answer, and how well traces follow real vessels.

python benchmarks/interaction.py                # needs a display; xvfb-run will do
python benchmarks/interaction.py --runs FOLDER  # accuracy on runs with centrelines/
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage.filters import sato
from skimage.graph import MCP_Geometric, route_through_array
from timing import describe_machine, print_header, print_row, verdict

import napari_xa_layers as xa
from napari_xa_layers.annotation.carry import carry_traces
from napari_xa_layers.annotation.model import centreline_of
from napari_xa_layers.separation.recipe import Request
from napari_xa_layers.vessels.paths import path_length_mm
from napari_xa_layers.workspace.tool import Press

STRETCH_MM = 40.0
STRETCHES_PER_FRAME = 4
CLICK_ERROR_PX = 1.0
TIMED_FRAMES = range(20, 30)


def stretches(line, spacing_mm, rng):
    """Yield random 40 mm paths along a centreline; they may cross its junctions."""
    for start in rng.choice(np.argwhere(line), STRETCHES_PER_FRAME):
        search = MCP_Geometric(np.where(line, spacing_mm, -1))
        stops = np.argwhere(np.abs(search.find_costs([start])[0] - 1.1 * STRETCH_MM) < spacing_mm)
        if len(stops):
            path = np.array(search.traceback(rng.choice(stops)))
            while path_length_mm(path, (spacing_mm, spacing_mm)) > STRETCH_MM:
                path = path[:-1]
            yield path


def share_within_mm(path, mask, spacing_mm):
    return np.mean(ndimage.distance_transform_edt(~mask, spacing_mm)[tuple(path.T)] <= 1)


def accuracy(folder, spacing_mm):
    rng = np.random.default_rng(2)
    on_line, on_stretch, carried, unmoved, tree_recall, tree_precision = ([] for _ in range(6))
    for path in xa.find_runs(folder):
        case = xa.open_case(path, spacing_mm).with_masks(path / "centrelines")
        run, work, finder = case.run, case.annotations, case.finder
        lines = {
            i: centreline_of(work.frame(i).traces, run.frame_shape) for i in case.annotated_frames
        }
        for index, line in lines.items():
            for stretch in stretches(line, spacing_mm, rng):
                clicks = stretch[[0, -1]] + rng.normal(0, CLICK_ERROR_PX, (2, 2))
                found = finder.tracer(index).trace(np.clip(clicks, 0, np.array(line.shape) - 1))
                own = np.zeros_like(line)
                own[tuple(stretch.T)] = True
                on_line.append(share_within_mm(found, line, spacing_mm) >= 0.9)
                on_stretch.append(share_within_mm(found, own, spacing_mm) >= 0.9)
            if paths := finder.tree(index):
                tree = np.zeros_like(line)
                tree[tuple(np.vstack(paths).T)] = True
                tree_precision.append(share_within_mm(np.argwhere(tree), line, spacing_mm))
            tree_recall.append(share_within_mm(np.argwhere(line), tree, spacing_mm) if paths else 0)
            if (following := lines.get(index + 1)) is not None:
                tracers = finder.tracer(index), finder.tracer(index + 1)
                pieces = carry_traces(work.frame(index).traces, *tracers)
                moved = np.vstack([piece.path for own in pieces for piece in own])
                carried.append(share_within_mm(moved, following, spacing_mm))
                unmoved.append(share_within_mm(np.argwhere(line), following, spacing_mm))
    print_header("Within 1 mm", "Share", "Cases")
    for title, values in {
        "two-click traces with 90 % of their length on the given centreline": on_line,
        "the same, on the very stretch between the clicks": on_stretch,
        "length of carried traces on the next frame's centreline": carried,
        "the same for traces left where they were": unmoved,
        "length of the given centreline that the suggested tree finds": tree_recall,
        "length of the suggested tree on the given centreline": tree_precision,
    }.items():
        print_row(title, f"{np.mean(values):.0%}", str(len(values)))


def timed(action):
    """Return the wall-clock and the processor seconds of a call."""
    wall, processor = time.perf_counter(), time.process_time()
    action()
    return time.perf_counter() - wall, time.process_time() - processor


def plain_trace(frame, ends):
    ridges = sato(frame.astype(float), sigmas=(1.6, 2.7, 4.3, 6.5))
    route_through_array(1 / (ridges + 0.05), *map(tuple, np.rint(ends).astype(int)))


class Window:
    """The phantom at 512², separated, with both docks open."""

    def __init__(self):
        import napari

        from napari_xa_layers.plugin.viewer.layers import run_layer_data
        from napari_xa_layers.plugin.widgets.dock import show_dock

        self.phantom = xa.make_phantom(frame_count=TIMED_FRAMES.stop, injection_at_s=0)
        self.viewer = napari.Viewer()
        data, options, _ = run_layer_data(self.phantom.run)
        self.viewer.add_image(data, **options)
        self.show_dock = lambda name: show_dock(self.viewer, name)
        self.measure, self.trace = map(self.show_dock, ("Measure contrast", "Trace vessels"))
        self.session = self.trace.session
        self.rest()
        self.session.separations.request(Request())
        self.rest()

    def wait_for(self, is_done):
        from qtpy.QtCore import QEventLoop, QTimer

        loop, poll = QEventLoop(), QTimer()
        poll.timeout.connect(lambda: is_done() and loop.quit())
        poll.start(2)
        loop.exec()

    def rest(self):
        """Let all background work end, as it would while a user looks."""

        for _ in range(2):
            until = time.perf_counter() + 0.35
            self.wait_for(
                lambda until=until: time.perf_counter() > until and not self.session.jobs.running
            )

    def answer(self, action, table):
        """Time an action until the table shows other figures."""

        def figures():
            return [row.cells for row in table.rows]

        before = figures()
        return timed(lambda: (action(), self.wait_for(lambda: figures() != before)))

    def click(self, index, point):
        self.session.click(Press(index, point, 3))


def latency(draws_canvas):
    window = Window()
    window.viewer.window._qt_viewer.canvas.native.setUpdatesEnabled(draws_canvas)
    session, phantom = window.session, window.phantom
    first, later, reference, slider, beta, brush = ([] for _ in range(6))
    for index in TIMED_FRAMES:
        ends = phantom.artery_px("LAD", index)[[60, 350, 640]]
        reference.append(timed(lambda i=index, e=ends: plain_trace(phantom.run.frames[i], e[:2])))
        session.go_to_frame(index)
        window.click(index, ends[0])
        for times, point in ((first, ends[1]), (later, ends[2])):
            table = window.trace.figures.table
            times.append(window.answer(lambda i=index, p=point: window.click(i, p), table))
            window.rest()
    paint = window.trace.painting.layer.show()
    window.show_dock("Measure contrast")
    window.rest()
    for index in TIMED_FRAMES:
        for times, action in (
            (slider, lambda i=index: session.go_to_frame(i)),
            (beta, lambda i=index: session.results.set_beta(i / 10)),
            (brush, lambda: paint.paint((400, 100), 1)),
        ):
            times.append(window.answer(action, window.measure.frame.table))
            window.rest()
    window.viewer.close()
    unit_s = statistics.median(processor for _, processor in reference)
    print(f"Reference: scikit-image's sato and route_through_array, {1000 * unit_s:.0f} ms.")
    print_header("Until new figures show", "Median", "Processor", "× reference", "Target")
    for title, times, target_s in (
        ("first trace on a frame", first, 1.0),
        ("a further click", later, 0.2),
        ("frame slider", slider, 0.1),
        ("β slider", beta, 0.1),
        ("brush", brush, 0.1),
    ):
        wall_s, processor_s = np.median(times, axis=0)
        print_row(
            title,
            f"{1000 * wall_s:.0f} ms",
            f"{1000 * processor_s:.0f} ms",
            f"{processor_s / unit_s:.2f}",
            f"{1000 * target_s:.0f} ms, {verdict(wall_s <= target_s)}",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=Path, help="a folder of runs with centrelines")
    parser.add_argument("--spacing-mm", type=float, default=0.278875)
    parser.add_argument(
        "--no-canvas",
        action="store_true",
        help="leave out the drawing of the canvas, which is slow without a graphics card",
    )
    arguments = parser.parse_args()
    print(describe_machine("scikit-image", "napari"))
    with tempfile.TemporaryDirectory() as home:
        os.environ["XA_LAYERS_HOME"] = home
        if arguments.runs:
            accuracy(arguments.runs, arguments.spacing_mm)
        else:
            latency(not arguments.no_canvas)


if __name__ == "__main__":
    main()
