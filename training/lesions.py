"""Rebuild the network that marks lesions on straightened vessels, on one core of a CPU.

    python training/lesions.py DATA/stills src/napari_xa_layers/vessels/lesions/lesions.onnx

It learns along the trees that the installed finder and namer give, so train those first.
docs/reference/vessel-finder.md describes the result, and train.py the folder.
"""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from drawn_angiograms import draw_angiogram
from labels import boxed_frames, dilated, load_training_frames
from namer_views import empty_frame
from scipy import ndimage
from scipy.spatial import KDTree
from torch.nn import functional
from train import fit, parse_arguments
from unet import UNet

from napari_xa_layers.vessels.network_input import (
    STRIP_AXIS,
    STRIP_OFFSETS_PX,
    STRIP_SMOOTHING_PX,
    STRIP_STEP_PX,
    WORKING_SIDE_PX,
    lesion_input,
    lesion_planes,
)
from napari_xa_layers.vessels.paths import evenly_spaced, smoothed
from napari_xa_layers.vessels.segmentation.finder import detect
from napari_xa_layers.vessels.tracing.anatomy import Anatomy
from napari_xa_layers.vessels.tree.rooted_tree import RootedTree

BATCH, ROWS = 40, 160
#: The shares of the strips that are cut at a lesion, and that get a drawn one if they are wide.
AT_LESION, DRAWN = 0.3, 0.25
UNBOXED_WEIGHT = 0.7
DRAWN_TREES = 500


@dataclass
class Course:
    planes: np.ndarray
    #: Points a pixel apart from the root, and for each the vessel's radius and the doctors' word.
    points: np.ndarray
    radii_px: np.ndarray
    is_lesion: np.ndarray
    #: How far that word is trusted.
    weights: np.ndarray
    #: Where it leaves the larger courses.
    own_start: int


def courses_in(frame):
    """Return the courses of a frame's tree, with nothing marked on them."""
    found, courses = detect(frame.astype(np.float32)), []
    planes = lesion_planes(found.detail, found.vessel)
    radius = cv2.distanceTransform(found.lumen_cells.view(np.uint8), cv2.DIST_L2, 3)
    for path, own_start in RootedTree(Anatomy(found)).courses():
        if len(path) - own_start > 15:
            points = evenly_spaced(smoothed(path, STRIP_SMOOTHING_PX), 1.0)
            radii_px, own_start = radius[pixels_at(points)], own_start * len(points) // len(path)
            marks = np.zeros(len(points), bool), np.ones(len(points))
            courses.append(Course(planes, points, radii_px, *marks, own_start))
    return courses


def pixels_at(points):
    return tuple(np.rint(points).astype(int).clip(0, WORKING_SIDE_PX - 1).T)


def outlined_courses(stills):
    for example in (e for e in load_training_frames(stills) if e.lesions is not None):
        outlined = dilated(example.lesions, 2)
        for course in courses_in(example.frame):
            course.is_lesion = outlined[pixels_at(course.points)]
            yield course


def boxed_courses(folder):
    """A box is about the vessel through its middle. What has no box may still be a lesion."""
    for frame, box in boxed_frames(folder):
        if not (courses := courses_in(frame)):
            continue
        meant = min(courses, key=lambda c: np.hypot(*(c.points - box.mean(axis=0)).T).min())
        for course in courses:
            outside = np.maximum(box[0] - course.points, course.points - box[1]).max(axis=1)
            course.is_lesion = (outside <= 0) & (KDTree(meant.points).query(course.points)[0] < 3)
            course.weights = np.where(outside <= 10, course.is_lesion, UNBOXED_WEIGHT)
            yield course


def drawn_courses(rng, ground):
    """Here it is known that a crossing, a step at a fork or a wrong line is no lesion."""
    drawn = draw_angiogram(rng, ground.astype(np.float32))
    arteries = drawn.courses[:-1]
    points, narrowed, radii_px = (
        np.concatenate([getattr(artery, part) for artery in arteries])
        for part in ("points", "narrowed", "radii_px")
    )
    for course in courses_in(drawn.frame):
        apart, nearest = KDTree(points).query(course.points)
        own = np.where(apart < 4, narrowed[nearest], 0)
        healthy_px = radii_px[nearest] / (1 - narrowed[nearest])
        worst = ndimage.maximum_filter1d(own * (healthy_px > 2.5), 25)
        course.is_lesion = (own > 0.15) & (worst > 0.45)
        # Doctors may or may not outline what is mild, or lies on a twig.
        course.weights = course.is_lesion | (ndimage.maximum_filter1d(own, 15) < 0.2)
        yield course


def sample(rng, course, middle):
    """Return a strip around a point of a course, its targets, and the weights of its rows."""
    zoom = np.exp(rng.uniform(-0.35, 0.35))
    step = STRIP_STEP_PX * zoom * np.exp(rng.normal(0, 0.12))
    first = max(middle - rng.uniform(0.1, 0.9) * ROWS * step, 0)
    along = np.arange(first, len(course.points) - 1, step)[:ROWS]
    centres = np.transpose([np.interp(along, np.arange(len(x)), x) for x in course.points.T])
    centres += ndimage.gaussian_filter1d(rng.normal(0, 5, centres.shape), 8, axis=0)
    is_lesion, weights, radii_px = (
        values[along.astype(int)] for values in (course.is_lesion, course.weights, course.radii_px)
    )
    offsets = np.tile(STRIP_OFFSETS_PX * zoom * rng.choice([-1, 1]), (len(along), 1))
    share, at = np.ones((len(along), 1)), rng.integers(len(along))
    radius_px = np.median(radii_px[max(at - 8, 0) : at + 8])
    if rng.random() < DRAWN and radius_px >= 4 and 8 < at < len(along) - 15:
        notch = np.exp(-(np.abs((along - along[at]) / (radius_px * rng.uniform(1, 4))) ** 3))
        share = 1 - rng.uniform(0.45, 0.8) * notch[:, None]
        aside = rng.uniform(-0.7, 0.7) * radius_px * (1 - share)
        offsets += (
            radius_px * (1 - share) * np.tanh((offsets - aside) / (radius_px * share)) - aside
        )
        is_lesion = is_lesion | ndimage.binary_dilation(notch > 0.1, iterations=3)
    strip = lesion_input(course.planes, centres, offsets, int(first / step))
    strip[0] *= np.exp(rng.normal(0, 0.15)) * (1 - (1 - share) * 0.4 * strip[1])
    if rng.random() < 0.3:
        strip[0] = cv2.GaussianBlur(strip[0], (0, 0), rng.uniform(0.4, 1))
    strip[0] += rng.uniform(0, 0.3) * rng.standard_normal(strip[0].shape, np.float32)
    missing = (0, ROWS - len(along))
    truth = np.pad(np.float32([is_lesion, weights]), [(0, 0), missing])
    return np.pad(strip, [(0, 0), missing, (0, 0)]), *truth


def training_courses(stills, rng):
    grounds = [empty_frame(example) for example in load_training_frames(stills)[:DRAWN_TREES]]
    return [
        *outlined_courses(stills),
        *boxed_courses(stills.parent / "lesion-runs"),
        *(course for ground in grounds for course in drawn_courses(rng, ground)),
    ]


def main():
    arguments = parse_arguments(__doc__, step_count=4000)
    courses = training_courses(arguments.stills, np.random.default_rng(arguments.seed))
    # Each tenth point stands for its surroundings. Wide vessels are where lesions are outlined.
    places = [(c, at) for c in courses for at in range(c.own_start, len(c.points), 10)]
    calibres = np.array([min(course.radii_px[at], 6) + 0.5 for course, at in places])
    outlined = np.array([course.is_lesion[at] for course, at in places])
    chances = (1 - AT_LESION) * calibres / calibres.sum() + AT_LESION * outlined / outlined.sum()
    chances = chances.astype(float) / chances.sum(dtype=float)
    network = UNet(channels=3, classes=1, widths=(16, 32, 48, 64, 64), head_size=1)

    def loss_at(step, rng):
        samples = [sample(rng, *places[at]) for at in rng.choice(len(places), BATCH, p=chances)]
        strips, *truth = (torch.from_numpy(np.stack(part)) for part in zip(*samples, strict=True))
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(strips.contiguous(memory_format=torch.channels_last))
        on_axis = logits[:, 0, :, STRIP_AXIS].float().mean(-1)
        return 4 * functional.binary_cross_entropy_with_logits(on_axis, *truth)

    fit(network, loss_at, arguments)


if __name__ == "__main__":
    main()
