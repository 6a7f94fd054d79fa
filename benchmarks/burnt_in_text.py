"""How much planted text stays readable, and what is covered where there is no text.

python benchmarks/burnt_in_text.py DATA_FOLDER
"""

import argparse
import io
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

import napari_xa_layers as xa
from napari_xa_layers.io import blank_text, run_from_array

#: A line counts as readable if more than this share of its ink is left.
READABLE_SHARE = 0.1
FONTS = sorted(Path(matplotlib.get_data_path(), "fonts/ttf").glob("DejaVuS*[!y].ttf"))
NAMES = ("MUSTERMANN, ERIKA", "Rossi Mario", "O'NEILL^JO", "St. Mary's Hospital", "Lab 2")


def planted(rng, frame):
    """The frame with one to three lines of text, and the ink of each line."""
    size_px = int(rng.integers(9, 29))
    font = ImageFont.truetype(FONTS[rng.integers(len(FONTS))], size_px)
    date = f"{rng.integers(1, 29):02}.{rng.integers(1, 13):02}.{rng.integers(1930, 2000)}"
    lines = rng.permutation([rng.choice(NAMES), date, f"ID {rng.integers(10**7, 10**8)}"])
    top, left = rng.uniform(0, 1, 2) * np.maximum(np.subtract(frame.shape, (110, 13 * size_px)), 1)
    inks = []
    for number, line in enumerate(lines[: rng.integers(1, 4)]):
        picture = Image.new("L", frame.shape[::-1])
        ImageDraw.Draw(picture).text((left, top + 1.3 * size_px * number), line, 255, font)
        inks.append(np.asarray(picture) / 255)
    ink = np.max(inks, axis=0)
    behind = frame[ink > 0].mean()
    level = rng.choice([x for x in (255, 255, 220, 0) if abs(x - behind) > 50])
    shadow = np.roll(ink, rng.choice([0, 0, 1, 2]), (0, 1))
    result = (frame + (255 - level - frame) * shadow * (shadow != ink)) * (1 - ink) + level * ink
    stored = io.BytesIO()
    Image.fromarray(np.rint(result).astype(np.uint8)).save(
        stored, "JPEG", quality=int(rng.choice([60, 75, 90, 100]))
    )
    return np.asarray(Image.open(stored)), inks


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    paths = [run for name in ("runs", "other-runs") for run in xa.find_runs(data / name)]
    runs = list(map(xa.read_run, [*paths, *sorted(data.glob("dicom/real/*.dcm"))]))
    stills = [s.run for name in ("ica_nj", "dca1") for s in xa.read_stills(data / "stills" / name)]
    for kind, group in (("runs", runs), ("stills", stills)):
        covered = {run.name: run.covered_boxes for run in group if run.covered_boxes}
        print(f"Something is covered in {len(covered)} of {len(group)} {kind}: {covered}")
    rng, leaks = np.random.default_rng(0), 0
    for number in range(500):
        group = runs[: len(paths)] if number % 2 else stills
        run = group[rng.integers(len(group))]
        frame, inks = planted(rng, run.frames[int(rng.integers(run.frame_count))].astype(float))
        is_left = blank_text(np.indices(frame.shape).sum(0) ** 2.0, run_from_array(frame))
        is_left = is_left == np.indices(frame.shape).sum(0) ** 2.0
        leaks += any(np.average(is_left, weights=ink) > READABLE_SHARE for ink in inks)
    print(f"A line is left readable in {leaks} of 500 plantings, each in a single frame.")


if __name__ == "__main__":
    main()
