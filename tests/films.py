"""Frames as an archive exports them: with bars, a screen or drawn lines, and as video."""

from fractions import Fraction

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont


def with_bars(frames, grey, rows=(0, 0), columns=(100, 100)):
    return np.pad(frames, [(0, 0), rows, columns], constant_values=grey)


def drawn_on(frames, draw):
    """Return the frames after `draw(pen, index)`, and the pixels that it changed."""
    pictures = [Image.fromarray(frame.copy()) for frame in frames]  # Pillow may draw in place
    for index, picture in enumerate(pictures):
        draw(ImageDraw.Draw(picture), index)
    return np.stack(pictures), np.stack(pictures) != frames


def ecg(grey, row, width_px=2, step_px=11):
    def draw(pen, index):
        x = np.arange(pen.im.size[0])
        waves = (45, 30, 2), (-10, 36, 2), (10, 58, 6), (5, 14, 4)
        y = row - sum(
            a * np.exp(-((((x + step_px * index) % 84 - at) / w) ** 2)) for a, at, w in waves
        )
        pen.line(np.c_[x, y].ravel().tolist(), grey, width_px)

    return draw


def box(grey, row, column, half_px=30, width_px=2):
    corners = column - half_px, row - half_px, column + half_px, row + half_px
    return lambda pen, _: pen.rectangle(corners, outline=grey, width=width_px)


def arrow(grey, row, column):
    """It points at this place from the upper right."""

    def draw(pen, _):
        pen.line([column + 8, row - 8, column + 45, row - 45], grey, 3)
        pen.polygon([column, row, column + 5, row - 16, column + 16, row - 5], grey)

    return draw


def on_a_screen(frames, corner=(70, 230)):
    """A viewer with a title bar, a list, a thumbnail and words beside the picture."""
    (top, left), (rows, columns) = corner, frames.shape[1:]
    screen = Image.new("L", (left + columns + 190, top + rows + 60), 28)
    pen, font = ImageDraw.Draw(screen), ImageFont.load_default(14)
    pen.rectangle([0, 0, screen.width, 30], 215)
    pen.rectangle([0, 31, 150, screen.height], 90)
    pen.text((8, 7), "File   View   Tools   Help", 0, font)
    for row in range(top, top + rows - 20, 22):
        pen.text((left + columns + 6, row), f"Series {row}: 15 f/s", 230, font)
    screen.paste(Image.fromarray(frames[0]).resize((110, 110)), (20, 50))
    screens = np.repeat(np.asarray(screen)[None], len(frames), axis=0)
    screens[:, top : top + rows, left : left + columns] = frames
    return screens


def write_film(path, frames, rate=15, places=None, **options):
    """Write H.264. `places` are the frames' times, in intervals of the rate."""
    av = pytest.importorskip("av")
    with av.open(str(path), "w") as film:
        video = film.add_stream("libx264", rate, {"crf": "18", "preset": "veryfast"} | options)
        video.height, video.width = frames.shape[1:]
        for place, pixels in zip(
            range(len(frames)) if places is None else places, frames, strict=True
        ):
            frame = av.VideoFrame.from_ndarray(np.dstack([pixels] * 3), format="rgb24")
            frame.pts, frame.time_base = int(place), Fraction(1, rate)
            film.mux(video.encode(frame))
        film.mux(video.encode())
    return path
