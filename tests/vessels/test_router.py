import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from napari_xa_layers.vessels.tracing.router import HEADINGS, MOVES, Lattice

OPEN = Lattice(np.ones((30, 40), bool))
cells = st.tuples(st.integers(0, 29), st.integers(0, 39))


def test_each_move_goes_where_its_heading_points():
    turns = np.arctan2(*MOVES.T) / (2 * np.pi) % 1
    np.testing.assert_allclose(turns * HEADINGS, np.arange(HEADINGS), atol=0.2)


@given(st.lists(cells, min_size=2, max_size=4))
def test_a_way_passes_its_stops_in_order_without_a_leap(stops):
    way = OPEN.route(np.ones((len(OPEN.cells), 1)), [*map(OPEN.nearest, np.array(stops))])
    assert np.abs(np.diff(way, axis=0)).max(initial=0) <= 2
    rest = way.tolist()
    for stop in stops:
        rest = rest[rest.index(list(stop)) :]
    assert (tuple(way[0]), tuple(way[-1])) == (stops[0], stops[-1])


def test_a_way_goes_round_sooner_than_turn_where_two_vessels_cross():
    costs = np.full((30, 40, HEADINGS), 500.0)
    costs[10, :31, 0] = 1  # to the right, then up, left and down across itself
    costs[2:11, 30, 12] = costs[2, 15:31, 8] = costs[2:, 15, 4] = 1
    costs[10, 30] = costs[2, 30] = costs[2, 15] = 1
    way = OPEN.route(costs.reshape(-1, HEADINGS), OPEN.numbers[[10, 29], [0, 15]])
    assert [2, 30] in way.tolist()
