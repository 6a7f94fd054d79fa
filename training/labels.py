"""Completing ARCADE's masks, which leave out whole branches and say nothing of the catheter."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from skimage.graph import MCP_Geometric

#: What is known of a pixel.
BACKGROUND, VESSEL, DEVICE, UNSURE, STRAY = range(5)
#: SYNTAX segments that start at the catheter: the proximal right artery and the left main.
OSTIAL_SEGMENTS = (1, 5)


@dataclass
class Example:
    frame: np.ndarray
    #: The doctors' SYNTAX segments and outlines of lesions. Most frames have only one of them.
    segments: np.ndarray | None
    lesions: np.ndarray | None
    #: The catheter's centreline; empty where it was not found.
    catheter: np.ndarray | None = None
    classes: np.ndarray | None = None
    #: The frame with its vessels painted over.
    without_agent: np.ndarray | None = None

    @property
    def labelled(self):
        """What doctors marked as vessel."""
        return self.lesions if self.segments is None else self.segments > 0


def is_held_out(name: str) -> bool:
    """Whether a `train` frame or patient is kept out of training, to choose thresholds on."""
    return int(re.findall(r"\d+", name)[0]) % 8 == 7


def load_training_frames(stills: Path, held_out: bool = False) -> list[Example]:
    """Read the `train` frames of `arcade/` and `lesions/`, less any that is also a `val` frame."""

    def read(part, name):
        file = stills / part / f"{name}.{'png' if part.endswith('masks') else 'jpg'}"
        return cv2.imread(str(file), cv2.IMREAD_GRAYSCALE)

    def names(part):
        return sorted(file.stem for file in (stills / part / "masks").glob("train*"))

    with (stills / "lesions" / "also_in_arcade.csv").open() as table:
        twins = [(row["name"], row["name_in_arcade"]) for row in csv.DictReader(table)]
    examples = []
    for name in names("arcade"):
        same = [ours for ours, theirs in twins if theirs == name]
        if all(twin.startswith("train") for twin in same) and is_held_out(name) == held_out:
            lesions = read("lesions/masks", same[0]) > 0 if same else None
            frame, segments = read("arcade/images", name), read("arcade/masks", name)
            examples.append(Example(frame, segments, lesions))
    for name in sorted(set(names("lesions")) - {ours for ours, _ in twins}):
        if is_held_out(name) == held_out:
            frame, lesions = read("lesions/images", name), read("lesions/masks", name) > 0
            examples.append(Example(frame, None, lesions))
    return examples


def load_training_clips(folder: Path, held_out: bool = False) -> dict[str, np.ndarray]:
    """Read the (T, Y, X) frames of the `train` clips of `lesion-runs/`, by their names."""
    return {
        clip.name: np.array([cv2.imread(str(file), 0) for file in sorted(clip.glob("*.jpg"))])
        for clip in sorted(folder.glob("train*"))
        if is_held_out(clip.name) == held_out
    }


def boxed_frames(folder: Path):
    """Yield every second frame of those clips with the two corners of its box."""
    clips = load_training_clips(folder)
    for row in csv.DictReader((folder / "boxes.csv").read_text().splitlines()):
        if row["run"] in clips and int(row["frame"]) % 2 == 0:
            edges = [int(row[edge]) for edge in ("top", "left", "bottom", "right")]
            yield clips[row["run"]][int(row["frame"])], np.reshape(edges, (2, 2))


def dilated(mask, radius_px):
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius_px + 1,) * 2)
    return cv2.dilate(mask.astype(np.uint8), disc) > 0


def joined_to(mask, seeds):
    """The pieces of `mask` that touch `seeds`."""
    _, pieces = cv2.connectedComponents((mask | seeds).astype(np.uint8))
    return mask & np.isin(pieces, np.unique(pieces[seeds]))


def dark_lines(frame):
    """Curvature across dark lines, in multiples of what the frame's texture gives."""
    log, strongest = np.log(frame + np.float32(20)), np.float32(0)
    for sigma in (1.5, 2.5, 4):
        smooth = cv2.GaussianBlur(log, (0, 0), sigma)
        xx, yy, xy = (cv2.Sobel(smooth, -1, *order) for order in ((2, 0), (0, 2), (1, 1)))
        slope = np.hypot(cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)) / 2
        line = sigma**2 * ((xx + yy) / 2 + np.hypot((xx - yy) / 2, xy)) - 0.5 * sigma * slope
        strongest = np.maximum(strongest, line)
    exposed = cv2.erode(cv2.GaussianBlur(frame, (0, 0), 2), np.ones((9, 9), np.uint8)) > 12
    return strongest * exposed / (np.percentile(strongest[exposed], 70) + 1e-4)


def catheter_path(frame, segments):
    """Follow the darkest line from the ostium out of the field, away from the labelled tree."""
    half = segments[::2, ::2]
    ostial = np.isin(half, OSTIAL_SEGMENTS)
    distal = (half > 0) & ~ostial
    if not ostial.any() or not distal.any():
        return None
    along, _ = MCP_Geometric(np.where(half > 0, 1.0, 20.0)).find_costs(np.argwhere(distal))
    ostium = np.unravel_index(np.argmax(along * ostial), half.shape)
    ridges = dark_lines(frame)[::2, ::2]
    cost = 1 / (0.1 + np.minimum(ridges, 6) / 6) ** 2
    # A way out that passes the tree is a branch that nobody labelled.
    beside_tree = dilated((half > 0) & (along < along[ostium] - 8), 4)
    cost[beside_tree] = 1000
    field = dilated(cv2.blur(frame[::2, ::2], (5, 5)) <= 20, 6) == 0
    field[:10] = field[-10:] = field[:, :10] = field[:, -10:] = False
    outside = joined_to(~field, _rim(half.shape))
    search = MCP_Geometric(cost)
    reached, _ = search.find_costs([ostium])
    path = np.array(
        search.traceback(
            np.unravel_index(np.argmin(np.where(outside, reached, np.inf)), half.shape)
        )
    )
    return 2 * path if np.median(ridges[tuple(path.T)]) > 2 else None


def catheter_line(frame, segments):
    line = np.zeros(frame.shape, np.uint8)
    if (path := catheter_path(frame, segments)) is not None:
        cv2.polylines(line, [path[:, ::-1].astype(np.int32)], False, 1)
    return (line > 0) & (segments == 0)


def _rim(shape):
    rim = np.ones(shape, bool)
    rim[1:-1, 1:-1] = False
    return rim


def label_by_filter(example):
    """Before there is a network: no opinion on any dark line that joins the labelled tree."""
    lines = dark_lines(example.frame)
    clear = dilated(lines > 3.5, 3)
    near_tree = dilated(joined_to((lines > 2) | clear, example.labelled), 2)
    example.catheter = catheter_line(example.frame, example.segments)
    _assign(example, example.labelled, near_tree, clear)


def label_by_network(example, probability):
    """Add the branches that the network finds and that join the labelled tree."""
    beside_catheter = dilated(example.catheter, 7)
    possible = (probability > 0.15) & ~beside_catheter
    tree = joined_to(dilated(possible, 3), example.labelled) & possible
    # Beside a labelled vessel, the people who drew its wall know better.
    found = tree & (probability > 0.5)
    branches = found & dilated(found & ~dilated(example.labelled, 3), 4)
    unsure = tree & dilated(tree & ~dilated(example.labelled, 3), 3) & (probability > 0.3)
    unsure |= tree & ~dilated(branches | example.labelled, 3)
    _assign(example, example.labelled | branches, unsure, possible & ~tree)


def _assign(example, vessel, unsure, stray):
    classes = np.full(example.frame.shape, BACKGROUND, np.uint8)
    classes[stray] = STRAY
    classes[unsure] = UNSURE
    classes[dilated(example.catheter, 7)] = STRAY
    classes[dilated(example.catheter, 3)] = DEVICE
    classes[vessel] = VESSEL
    example.classes = classes
    example.without_agent = painted_over(example.frame, dilated(vessel | (classes == UNSURE), 4))


def painted_over(frame, hole):
    """Continue the surroundings into the hole, with grain from another part of the frame."""
    image, known = frame.astype(np.float32), (~hole).astype(np.float32)
    total = support = np.float32(0)
    for size, weight in ((7, 1), (19, 0.05), (61, 0.002)):
        total = total + weight * cv2.blur(cv2.blur(image * known, (size,) * 2), (size,) * 2)
        support = support + weight * cv2.blur(cv2.blur(known, (size,) * 2), (size,) * 2)
    grain = image - cv2.GaussianBlur(image, (0, 0), 2)
    grain = np.where(hole, np.roll(grain * known, (47, 31), (0, 1)), grain)
    filled = total / (support + 1e-9) + np.roll(grain, (-23, 29), (0, 1)).clip(-12, 12)
    share = cv2.GaussianBlur(1 - known, (0, 0), 1.2)
    return np.rint(image + share * (filled - image)).clip(0, 255).astype(np.uint8)
