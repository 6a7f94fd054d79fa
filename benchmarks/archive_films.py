"""What is taken for a drawing, a repeat or a doubled vessel in real data, and what is missed.

python benchmarks/archive_films.py DATA_FOLDER [drawings] [doubling] [real_blends] [gaps]
"""

import csv
import io
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

import napari_xa_layers as xa
from napari_xa_layers.core.inspection.ink import ink_in
from napari_xa_layers.vessels.lumen.fit import CLIPPED, DOUBLED

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from films import arrow, box, drawn_on, ecg

RUN_FOLDERS = ("runs", "other-runs", "lesion-runs", "smooth-patient", "dicom/real")


def as_jpeg(frame):
    Image.fromarray(frame).save(file := io.BytesIO(), "JPEG", quality=75)
    return np.asarray(Image.open(file))


def drawings(data):
    stills = sorted(data.glob("stills/*/images/*"))
    count, taken = 0, []
    for path in [*stills, *(p for folder in RUN_FOLDERS for p in xa.find_runs(data / folder))]:
        run = xa.read_run(path)
        count += run.frame_count
        taken += [path.name for frame in run.picture.cropped(run.frames) if ink_in(frame).any()]
    print(f"Of {count} real frames, {len(taken)} have a false drawing:", *taken)
    frames = [np.asarray(Image.open(p).convert("L"))[None] for p in stills if "val" in p.stem][::10]
    for grey in (255, 0, 180, 70):
        kinds = {"ECG": ecg(grey, 450), "box": box(grey, 250, 250), "arrow": arrow(grey, 250, 250)}
        for name, draw in kinds.items():
            pairs = (drawn_on(frame, draw) for frame in frames)
            found = sum(ink_in(as_jpeg(film[0]))[ink[0]].mean() > 0.9 for film, ink in pairs)
            print(f"{name} of grey {grey}: found in {found} of {len(frames)}")


def doubling(data):
    with (data / "stills/lesions/clicks.csv").open() as file:
        rows = list(csv.DictReader(file))[1::4]
    reasons = []
    for row in rows:
        frame = np.asarray(
            Image.open(data / f"stills/lesions/images/{row['name']}.jpg").convert("L")
        )
        points = [(float(row[f"row_{end}"]), float(row[f"column_{end}"])) for end in "ab"]
        reasons.append(xa.measure_lumen(frame, points).reason)
    counts = [sum(flaw in reason for reason in reasons) for flaw in (DOUBLED, CLIPPED)]
    print("Of {} real traces, {} count as doubled and {} as clipped".format(len(rows), *counts))
    phantom = xa.make_phantom(frame_count=15, injection_at_s=-2)
    frames, diameters_mm = np.asarray(phantom.run.frames, np.float32), []
    for index in range(14):
        blend, points = frames[index : index + 2].mean(axis=0), phantom.artery_px("LAD", index)
        lumen = xa.measure_lumen(blend, points[[60, 400]], phantom.spacing_mm)
        diameters_mm.append(round(lumen.minimal_diameter_mm, 2))
    print("The phantom's 1.2 mm, in blends of two frames:", *diameters_mm)


def real_blends(data):
    """An artery's first stretch, in a frame and in its even blend with the next one."""
    errors = []
    for path in [*xa.find_runs(data / "runs")[1::2], *xa.find_runs(data / "other-runs")]:
        run = xa.read_run(path)
        for index in sorted(int(p.stem) for p in (path / "centrelines").iterdir())[2:-1:2]:
            frame, later = np.asarray(run.frames[index : index + 2], np.float32)
            lines = map(xa.find_tree(frame).path_of, ("RCA", "LAD", "LCx"))
            for line in [x for x in lines if x is not None and len(x) > 150][:1]:
                plain, blend = (
                    xa.measure_lumen(shown, line[[30, 130]]).stenosis_percent
                    for shown in (frame, (frame + later) / 2)
                )
                errors += [] if np.isnan(plain) else [abs(blend - plain)]
    counts = len(errors), np.isnan(errors).sum(), np.sum(np.greater(errors, 15))
    print("Of {} real blends, {} give no number and {} are over 15 points off".format(*counts))


def gaps(_):
    rng, outcomes = np.random.default_rng(0), []
    for velocity in (90, 120, 170):
        timing = {"frame_count": 28, "injection_at_s": 0.3, "velocity_mm_per_s": velocity}
        phantom = xa.make_phantom(size_px=256, **timing)
        points = phantom.artery_px("LAD", 27)[[15, 130, 250, 360]]
        for missing in (rng.choice(np.arange(3, 19), count, False) for count in (2, 4, 6, 8)):
            kept = np.delete(np.arange(28), missing)
            run = replace(phantom.run, frames=phantom.run.frames[kept], times_ms=None, ecg=None)
            run = replace(run, frame_places=kept).with_frame_rate(15)
            low, high = xa.measure_flow(run, points, len(kept) - 1).velocity_range_mm_per_s
            outcomes.append(
                "none" if np.isnan(low) else "holds" if low < velocity < high else "misses"
            )
    print("Ranges with dropped frames:", {kind: outcomes.count(kind) for kind in set(outcomes)})


if __name__ == "__main__":
    for part in (drawings, doubling, real_blends, gaps):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part(Path(sys.argv[1]))
