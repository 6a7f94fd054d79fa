"""The best way through a table of gains, one row after another."""

import numpy as np

from napari_xa_layers.core.frames import Array, Indices
from napari_xa_layers.core.kernels import kernel

#: The cost of a step that is not allowed. Kernels take no infinity.
FORBIDDEN = 1e9


def best_route(gains: Array, step_costs: Array) -> Indices:
    """Return a column for each row, by Viterbi's algorithm.

    Going on from column `i` to column `j` costs `step_costs[j, i]`.
    """
    route = np.zeros(len(gains), np.intp)
    _fill_route(np.array(gains, float, order="C"), np.array(step_costs, float, order="C"), route)
    return route


@kernel
def _fill_route(totals: Array, step_costs: Array, route: Indices) -> None:
    rows, columns = totals.shape
    sources = np.zeros((rows, columns), np.intp)
    for row in range(1, rows):
        for column in range(columns):
            best = totals[row - 1, 0] - step_costs[column, 0]
            for source in range(1, columns):
                total = totals[row - 1, source] - step_costs[column, source]
                if total > best:
                    best, sources[row, column] = total, source
            totals[row, column] += best
    route[-1] = totals[-1].argmax()
    for row in range(rows - 1, 0, -1):
        route[row - 1] = sources[row, route[row]]
