"""A frame that cannot show a lumen truly gives no number, and a cover hides no artery unsaid."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from films import drawn_on

import napari_xa_layers as xa
from napari_xa_layers.vessels.lumen import fit


@cache
def phantom():
    return xa.make_phantom(frame_count=3, injection_at_s=-2)


def frame(index=1):
    return np.asarray(phantom().run.frames[index], float)


def lumen_in(pixels):
    run = xa.read_run(np.rint(pixels).astype(np.uint8)[None], phantom().spacing_mm)
    return xa.measure_lumen(run, phantom().artery_px("LAD", 1)[[60, 400]])


def woven():
    return np.where(np.arange(512)[:, None] % 2, frame(2), frame())


def underlined():
    line = phantom().artery_px("LAD", 1)[150:330, ::-1][[0, -1]].ravel().tolist()
    return drawn_on(frame().astype(np.uint8)[None], lambda pen, _: pen.line(line, 255, 3))[0][0]


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: (frame() + frame(2)) / 2, fit.DOUBLED),
        (woven, fit.DOUBLED),
        (lambda: (2 * (frame() - 110)).clip(0, 255), fit.CLIPPED),
        (lambda: frame().clip(110), fit.CLIPPED),
        (underlined, fit.INKED),
    ],
)
def test_a_flawed_frame_gives_no_number(make, reason):
    lumen = lumen_in(make())
    assert reason in lumen.reason
    assert np.isnan([lumen.stenosis_percent, lumen.minimal_diameter_mm]).all()


def test_a_dark_lumen_that_is_not_clipped_is_measured():
    assert lumen_in(frame() - 70).stenosis_percent == pytest.approx(60, abs=4)


def test_the_artery_under_a_cover_is_named():
    row, column = map(int, phantom().stenosis_px(1))
    still = xa.read_run(phantom().run.frames[1:2])
    over = replace(still, covered_boxes_override=((row - 8, column - 8, row + 8, column + 8),))
    assert "hides part of the LAD" in xa.find_lesions(over).note
    beside = replace(still, covered_boxes_override=((480, 10, 500, 120),))
    assert "hides" not in xa.find_lesions(beside).note
