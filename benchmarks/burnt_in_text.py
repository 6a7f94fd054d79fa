"""How much planted text stays readable, and what is covered where there is no text.

python benchmarks/burnt_in_text.py DATA_FOLDER FONTS_FOLDER

The fonts should be others than those that the network was trained on.
"""

import argparse
import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import napari_xa_layers as xa
from napari_xa_layers.io import run_from_array

#: A line counts as readable if more than this share of its ink is left.
READABLE_SHARE = 0.1
LATIN = ("MUSTERMANN, ERIKA", "Rossi Mario", "O'NEILL^JO", "St. Mary's Hospital", "Lab 2")
#: Each kind of planting with its invented names, and what else sets it apart.
KINDS = {
    "Latin, white or black": (LATIN, {}),
    "Grey, 25 to 60 levels from its background": (LATIN, {"is_grey": True}),
    "Turned by any angle": (LATIN, {"is_turned": True}),
    "Cyrillic and Greek": (("Иванова Мария", "ПЕТРОВ И.С.", "Παπαδόπουλος"), {}),
    "Chinese, Japanese and Korean": (("王小明", "山田 太郎", "ヤマダ ハナコ", "홍길동"), {}),
    "Arabic and Hebrew": (("محمد عبد الله", "فاطمة حسن", "ישראל ישראלי"), {}),
    "Thai and Devanagari": (("สมชาย ใจดี", "राम कुमार"), {}),
    "In one frame of a run": (LATIN, {"is_in_run": True}),
}


def as_jpeg(frame, quality):
    stored = io.BytesIO()
    Image.fromarray(frame).save(stored, "JPEG", quality=quality)
    return np.asarray(Image.open(stored))


#: Ways of storing a frame whose patterns look like letters.
COARSE = {
    "with doubled pixels": lambda frame: frame.repeat(2, 0).repeat(2, 1),
    "as JPEG of quality 10": lambda frame: as_jpeg(frame, 10),
    "with 16 levels": lambda frame: frame // 16,
}


def draws(path, words):
    """A font draws all the letters that it lacks alike."""
    font = ImageFont.truetype(path, 16)
    missing = bytes(font.getmask("\U0010fffd"))
    shapes = [bytes(font.getmask(letter)) for letter in words.replace(" ", "")]
    return all(any(shape) and shape != missing for shape in shapes)


def ink_of(rng, shape, lines, font, is_turned):
    """Each line's ink from 0 to 1, at a random place that has room for all."""
    size = round(max(map(font.getlength, lines))) + 8, round(1.4 * font.size * (len(lines) + 0.5))
    angle_deg, inks = rng.uniform(0, 360) * is_turned, []
    for number, line in enumerate(lines):
        picture = Image.new("L", size)
        ImageDraw.Draw(picture).text((4, 1.4 * font.size * number), line, 255, font)
        inks.append(np.asarray(picture.rotate(angle_deg, Image.BICUBIC, expand=True)) / 255)
    inks = np.array(inks)[:, : shape[0], : shape[1]]
    room = np.subtract(shape, inks.shape[1:])
    before = rng.integers(room + 1)
    return np.pad(inks, [(0, 0), *zip(before, room - before, strict=True)])


def planted(rng, frame, name, font_path, is_grey=False, is_turned=False):
    """The frame with one to three lines of text, and the ink of each line."""
    lines = [name]
    if name.isascii():
        date = f"{rng.integers(1, 29):02}.{rng.integers(1, 13):02}.{rng.integers(1930, 2000)}"
        lines = rng.permutation([name, date, f"ID {rng.integers(10**7, 10**8)}"])
    font = ImageFont.truetype(font_path, int(rng.integers(10 if name.isascii() else 12, 29)))
    inks = ink_of(rng, frame.shape, lines[: rng.integers(1, 4)], font, is_turned)
    ink = inks.max(axis=0)
    behind = np.average(frame, weights=ink)
    levels = behind + rng.uniform(25, 60) * np.array([1, -1]) if is_grey else (255, 255, 220, 0)
    level = rng.choice([x for x in levels if 0 <= x <= 255 and (is_grey or abs(x - behind) > 50)])
    shadow = np.roll(ink, 0 if is_grey else rng.choice([0, 0, 1, 2]), (0, 1))
    result = (frame + (255 - level - frame) * shadow * (shadow != ink)) * (1 - ink) + level * ink
    return as_jpeg(np.rint(result).astype(np.uint8), int(rng.choice([60, 75, 90, 100]))), inks


def leaves_a_line(rng, run, name, font_path, is_in_run=False, **style):
    index = int(rng.integers(run.frame_count))
    frame, inks = planted(rng, run.frames[index].astype(float), name, font_path, **style)
    frames = frame[None]
    if is_in_run:
        frames = run.frames[:]
        frames[index] = frame
    is_left = ~run_from_array(frames).covered_pixels
    return any(np.average(is_left, weights=ink) > READABLE_SHARE for ink in inks)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("fonts", type=Path)
    parser.add_argument("--plantings", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    data, count = arguments.data, arguments.plantings
    paths = [run for name in ("runs", "other-runs") for run in xa.find_runs(data / name)]
    runs = list(map(xa.read_run, [*paths, *sorted(data.glob("dicom/real/*.dcm"))]))
    stills = [s.run for name in ("ica_nj", "dca1") for s in xa.read_stills(data / "stills" / name)]
    for kind, group in (("runs", runs), ("stills", stills)):
        covered = {run.name: run.covered_boxes for run in group if run.covered_boxes}
        print(f"Something is covered in {len(covered)} of {len(group)} {kind}: {covered}")
    middles = [run.frames[run.frame_count // 2] for run in runs[: len(paths)]]
    for kind, store in COARSE.items():
        covered = sum(bool(run_from_array(store(frame)).covered_boxes) for frame in middles)
        print(f"Something is covered in {covered} of {len(middles)} frames {kind}.")
    rng = np.random.default_rng(arguments.seed)
    for kind, (names, style) in KINDS.items():
        fonts = {n: [f for f in sorted(arguments.fonts.iterdir()) if draws(f, n)] for n in names}
        leaks = 0
        for number in range(count):
            group = runs[: len(paths)] if number % 2 or "is_in_run" in style else stills
            name = str(rng.choice([name for name in names if fonts[name]]))
            run = group[rng.integers(len(group))]
            leaks += leaves_a_line(rng, run, name, rng.choice(fonts[name]), **style)
        print(f"{kind}: a line is left readable in {leaks} of {count} plantings.", flush=True)


if __name__ == "__main__":
    main()
