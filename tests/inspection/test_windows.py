import numpy as np
import pytest

from napari_xa_layers.core.windows import display_window


def test_dark_corners_do_not_wash_out_the_vessels():
    vessel = np.zeros((200, 200), np.float32)
    vessel[:, 98:102] = -20
    vessel[:14, :14] = -200
    assert display_window(vessel, "vessel")[0] == pytest.approx(-21)


def test_a_black_border_does_not_set_the_window():
    frame = np.zeros((64, 64), np.uint8)
    frame[16:48, 16:48] = np.linspace(100, 150, 32)
    assert display_window(frame, "original", frame > 0) == (100, 150)


def test_a_flat_or_undefined_layer_still_gets_a_window():
    for value in (0, 7, np.nan):
        low, high = display_window(np.full((2, 8, 8), value), "vessel")
        assert low < high
