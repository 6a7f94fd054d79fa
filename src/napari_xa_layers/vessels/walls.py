"""Fitting both walls of a tube along a path, to a fraction of a pixel.

Each cross-section of the logarithm is compared with the shadows of blurred cylinders of every
centre and radius. The comparison is weighted by the anatomy and the noise beside the tube
(generalised least squares), and neighbouring sections pull on each other. Lengths are in steps:
the side of the frame's pixels, or of the shorter side where they are oblong.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import linalg, ndimage, optimize, sparse
from scipy.sparse.linalg import spsolve

from napari_xa_layers.core.frames import Array, Image
from napari_xa_layers.core.kernels import kernel
from napari_xa_layers.vessels.paths import smoothed

#: Sigma of the averaging along the tube.
_ALONG = 1.2
#: How much background is read on each side, and how far the centre may lie from the path.
_BANK, _OFF_CENTRE = 14.0, 4.0
#: The system's blur, and the edge enhancement that scanners add at a sigma of 2 pixels.
_BLURS, _SHARPENINGS = (0.5, 0.75, 1.0, 1.3, 1.7, 2.3), (0.0, 0.3, 0.6)
#: The scales at which the background varies.
_CLUTTER_SCALES = (0.1, 0.8, 1.6, 3.2, 6.4, 12.8)
#: No lumen is quite a cylinder: the misfit to expect, as a share of its depth.
_SHAPE_ERROR = 0.01
#: How far the agent's density may differ from that further along, as a share.
_DENSITY_SPREAD = 0.08
#: Sigma of the window in which the density is taken to be even.
_DENSITY_WINDOW = 35.0
#: By how much the centre typically changes from one section to the next.
_CENTRE_DRIFT = 0.2
#: The same for the radius: in an even stretch, and where it changes by the slope of a lesion.
_RADIUS_DRIFTS, _LESION_SLOPE = (0.05, 0.3), 0.042
_SLOPE_ROUNDS, _SLOPE_WINDOW = 4, 4.0
#: Neighbouring sections share their noise, so each counts by this much.
_INDEPENDENCE = 0.22
#: The length over which the centre keeps its direction where the lumen is at its widest.
_STIFFNESS = 4.5
_RADIUS_COUNT, _LEAST_ROUGH_RADIUS = 72, 6.0


@dataclass(frozen=True, eq=False)
class Walls:
    """One value for each section, a step apart."""

    #: (n, 2): the middle of the lumen in pixels, and one step to the side of it.
    centres: Array
    normals: Array
    radii: Array
    #: The standard deviation of each radius, from the noise alone.
    radius_sd: Array
    #: The attenuation of one step of lumen.
    density: Array
    #: (n, 2): the attenuation just outside each wall, as a share of a section's own.
    beyond: Array


class _Sections:
    """The image across a path, (n, m), as attenuation."""

    def __init__(
        self, attenuation: Image, path: Array, aspect: Array, reach: float, bend: float
    ) -> None:
        course = _evenly_spaced(smoothed(_evenly_spaced(path * aspect), bend))
        tangents = np.gradient(smoothed(course, 2.0), axis=0)
        tangents /= np.maximum(np.linalg.norm(tangents, axis=1, keepdims=True), 1e-9)
        self.centres, self.normals = course / aspect, tangents[:, ::-1] * [1, -1] / aspect
        self.offsets = np.arange(-np.ceil(reach), np.ceil(reach) + 1)
        points = self.centres[:, None] + self.offsets[:, None] * self.normals[:, None]
        values = ndimage.map_coordinates(attenuation, points.T, order=1, mode="nearest").T
        self.values = ndimage.gaussian_filter1d(values.astype(float), _ALONG, axis=0)

    def weighting(self, rough_radius: float) -> Array:
        """Return W such that |W y|² is the misfit of a section y, whatever its level and slope."""
        banks = [self.values[:, side * self.offsets > rough_radius + 1.5] for side in (-1, 1)]
        lags = np.arange(1, banks[0].shape[1] - 1)
        spreads = [
            (1.48 * np.median(np.abs(np.hstack([b[:, lag:] - b[:, :-lag] for b in banks])))) ** 2
            for lag in lags
        ]
        expected = 2 - 2 * np.exp(-0.5 * (lags[:, None] / _CLUTTER_SCALES) ** 2)
        typical = np.mean(spreads) + 1e-12
        relative = np.divide(spreads, typical)[:, None] + 0.01
        variances = (
            typical
            * optimize.lsq_linear(expected / relative, np.ones(len(lags)), (0, np.inf), "bvls").x
        )
        depth = np.median(self.values.max(axis=1) - np.median(self.values, axis=1))
        variances[:2] += (_SHAPE_ERROR * depth) ** 2 + 1e-12
        apart = np.subtract.outer(self.offsets, self.offsets)[..., None]
        covariance = np.exp(-0.5 * (apart / _CLUTTER_SCALES) ** 2) @ variances
        whitening = linalg.inv(linalg.cholesky(covariance, lower=True))
        trend = linalg.orth(whitening @ np.vander(self.offsets, 2))
        return np.asarray(whitening - trend @ (trend.T @ whitening))


def attenuation_of(image: Image) -> Image:
    """Return minus the logarithm of a frame with dark vessels, whatever its black level."""
    lowest, typical = min(float(image.min()), 0.0), float(np.median(image[::4, ::4]))
    return np.asarray(-np.log(image - lowest + np.float32(0.01 * (typical - lowest) or 1)))


def fit_walls(
    attenuation: Image, path: Array, aspect: Array, rough_radius: float, *, hollow: bool = False
) -> Walls:
    """Fit the walls of the tube that an (n, 2) path follows roughly.

    `aspect` is a pixel's (row, column) size in steps, and `rough_radius` the tube's widest. A
    `hollow` tube, such as a catheter, may be denser in its wall; its radius is the outer one.
    """
    rough_radius = max(rough_radius, _LEAST_ROUGH_RADIUS)
    radii = np.linspace(0, 1.35 * rough_radius + 1.5, _RADIUS_COUNT)
    shifts = np.arange(-_OFF_CENTRE, _OFF_CENTRE + 0.1, 0.5)
    sections = _Sections(attenuation, path, aspect, rough_radius + _BANK + 1.5, bend=4.0)
    weighting = sections.weighting(rough_radius)
    look = (1.0, 0.0, 0.0)
    for round_ in range(2):
        shadows = _shadows(sections.offsets, shifts, radii, *look) @ weighting.T
        match, power = (
            np.tensordot(sections.values @ weighting.T, shadows, (1, 2)),
            (shadows**2).sum(2),
        )
        free = np.maximum(match, 0) ** 2 / np.maximum(power, 1e-12)
        density = _density(match, power, *_best_course(-free / 2, shifts, radii), radii)
        evidence = _evidence(match, power, density)
        across, at = _best_course(-evidence, shifts, radii)
        shift = ndimage.gaussian_filter1d(shifts[across], 1.5, mode="nearest")
        centres = sections.centres + shift[:, None] * sections.normals
        if round_ == 0:
            rough_radius = float(np.percentile(radii[at], 80))
            centres = _stiffened(centres, np.minimum(radii[at] / max(rough_radius, 1e-6), 1) ** 6)
            sections = _Sections(attenuation, centres, aspect, rough_radius + _BANK + 1.5, bend=1.0)
            weighting, shifts = sections.weighting(rough_radius), np.arange(-1.5, 1.6, 0.25)
            look = _best_look(sections, weighting, radii, hollow)
    every = np.arange(len(at))
    mean, sd = _posterior(evidence[every, across], radii)
    beyond = _beyond_walls(sections, shift, mean, density, look[0])
    return Walls(centres, sections.normals, mean, sd, density, beyond)


def pooled_radius(stretches: Sequence[tuple[Image, Walls]], aspect: Array) -> float:
    """Return the outer radius of one catheter, from the mean of its sections in several frames.

    A dense wall and a sharp picture look much alike, and only the mean can tell them apart.
    """
    rough = float(np.median([np.median(walls.radii) for _, walls in stretches]))
    reach = max(rough, _LEAST_ROUGH_RADIUS) + _BANK + 1.5
    frames = [_Sections(image, walls.centres, aspect, reach, 4.0) for image, walls in stretches]
    weighting, radii = frames[0].weighting(rough), np.linspace(0.65, 1.45, 120) * rough
    profile = weighting @ np.mean([each.values.mean(axis=0) for each in frames], axis=0)
    best = []
    for look in product(np.geomspace(0.3, 2.4, 12), _SHARPENINGS, np.linspace(0, 1, 6)):
        shadows = _shadows(frames[0].offsets, np.zeros(1), radii, *look)[0] @ weighting.T
        explained = np.maximum(shadows @ profile, 0) ** 2 / (shadows**2).sum(axis=1)
        best.append((explained.max(), radii[explained.argmax()]))
    return float(max(best)[1])


def _shadows(
    offsets: Array, shifts: Array, radii: Array, blur: float, sharpening: float, wall_share: float
) -> Array:
    """The (shifts, radii, offsets) shadows of tubes of density 1, as the scanner draws them."""
    fine = np.arange(4 * (offsets[0] - 6), 4 * (offsets[-1] + 6) + 1) / 4
    chords = _chords(fine, radii) - wall_share * _chords(fine, 0.78 * radii)
    # Pixels and the reading between them blur a little more.
    drawn = ndimage.gaussian_filter1d(chords, 4 * np.hypot(blur, 0.5))
    drawn += sharpening * (drawn - ndimage.gaussian_filter1d(drawn, 4 * 2.0))
    return np.asarray(
        drawn[:, np.rint(4 * (offsets - shifts[:, None] - fine[0])).astype(int)].swapaxes(0, 1)
    )


def _chords(offsets: Array, radii: Array) -> Array:
    """Each disc's chords, averaged over a quarter of a step."""
    radii = np.maximum(radii, 1e-6)[:, None]
    edges = np.clip((offsets + np.array([-0.125, 0.125])[:, None, None]) / radii, -1, 1)
    areas = radii**2 * (edges * np.sqrt(1 - edges**2) + np.arcsin(edges))
    return np.asarray(4 * (areas[1] - areas[0]))


def _best_look(
    sections: _Sections, weighting: Array, radii: Array, hollow: bool
) -> tuple[float, float, float]:
    """The blur, the sharpening and the wall's share that explain the centred sections best."""
    pooled = ndimage.gaussian_filter1d(sections.values, 3.0, axis=0)[::5] @ weighting.T

    def explained(look: tuple[float, float, float]) -> float:
        shadows = _shadows(sections.offsets, np.zeros(1), radii[4::2], *look)[0] @ weighting.T
        return float((np.maximum(pooled @ shadows.T, 0) ** 2 / (shadows**2).sum(1)).max(1).sum())

    return max(product(_BLURS, _SHARPENINGS, (0, 0.3, 0.6, 1) if hollow else (0,)), key=explained)


def _density(match: Array, power: Array, across: Array, at: Array, radii: Array) -> Array:
    """The agent's density along the tube, which wide sections show and narrow ones need."""
    own = match[np.arange(len(at)), across, at] / np.maximum(power[across, at], 1e-12)
    weight = (radii[at] >= 0.8 * np.median(radii[at])) * (own > 0) * power[across, at] + 1e-12
    typical = float(np.quantile(own, 0.5, weights=np.sqrt(weight), method="inverted_cdf"))
    if typical <= 0:
        return np.full(len(at), 1e-6)
    weight = np.sqrt(weight) / (1 + (np.log(np.maximum(own, 1e-9) / typical) / 0.4) ** 4)
    total, support = (ndimage.gaussian_filter1d(x, _DENSITY_WINDOW) for x in (weight * own, weight))
    return np.asarray((total + 0.05 * weight.mean() * typical) / (support + 0.05 * weight.mean()))


def _evidence(match: Array, power: Array, density: Array) -> Array:
    """The log-likelihood of each centre and radius, where the density is known only roughly."""
    known = density[:, None, None]
    give = (_DENSITY_SPREAD * known) ** 2
    excess = match - known * power
    return np.asarray(
        known * (match - known * power / 2) + excess**2 * give / (2 + 2 * give * power)
    )


def _best_course(cost: Array, shifts: Array, radii: Array) -> tuple[Array, Array]:
    """The centre and radius of each section on the cheapest way through them all."""
    moves = [
        _change_cost(values, drift)
        for values, drift in ((shifts, _CENTRE_DRIFT), (radii, sum(_RADIUS_DRIFTS) / 2))
    ]
    # The path is a hint too, which holds the fit to its own vessel beside a stronger one.
    cost = _INDEPENDENCE * cost + (shifts[:, None] / shifts[-1] ** 2 * 3) ** 2
    course = _cheapest_way(np.ascontiguousarray(cost), moves[0], moves[1])
    return course[:, 0], course[:, 1]


def _change_cost(values: Array, drift: float) -> Array:
    """Quadratic for small changes and linear for large ones, so that a sharp lesion stays sharp."""
    change = np.subtract.outer(values, values) / drift
    return np.asarray(2 * np.sqrt(4 + change**2) - 4)


def _posterior(evidence: Array, radii: Array) -> tuple[Array, Array]:
    """The mean and the standard deviation of each radius, given all the sections."""
    likelihood = np.exp(
        np.maximum(_INDEPENDENCE * (evidence - evidence.max(1, keepdims=True)), -200)
    )
    changes = np.exp(-np.array([_change_cost(radii, drift) for drift in _RADIUS_DRIFTS])) + 1e-30
    changes /= changes.sum(axis=2).max(axis=1)[:, None, None]
    slopes, freedom = np.zeros(len(likelihood)), np.full(len(likelihood), 0.5)
    # Evenness would fill a lesion in. So each round expects the slopes that the last one found.
    for _ in range(_SLOPE_ROUNDS):
        belief = _passed_along(likelihood, changes, freedom, slopes / radii[1]) * likelihood
        belief *= _passed_along(likelihood[::-1], changes, freedom[::-1], -slopes[::-1] / radii[1])[
            ::-1
        ]
        belief /= belief.sum(axis=1, keepdims=True)
        mean = belief @ radii
        slopes = ndimage.gaussian_filter1d(mean, _SLOPE_WINDOW, order=1, mode="nearest")
        freedom = ndimage.maximum_filter1d(slopes**4 / (slopes**4 + _LESION_SLOPE**4), 13)
        slopes *= freedom
    return mean, np.sqrt(np.maximum(belief @ radii**2 - mean**2, 0))


def _passed_along(likelihood: Array, changes: Array, freedom: Array, slopes: Array) -> Array:
    """What the sections before each one say of its radius; `slopes` are in grid steps."""
    messages, grid = np.ones_like(likelihood), np.arange(likelihood.shape[1])
    for section in range(1, len(likelihood)):
        tight, loose = changes @ (messages[section - 1] * likelihood[section - 1])
        known = tight ** (1 - freedom[section]) * loose ** freedom[section]
        messages[section] = np.interp(grid - slopes[section - 1], grid, known / known.sum()) + 1e-30
    return messages


def _beyond_walls(
    sections: _Sections, shift: Array, radii: Array, density: Array, blur: float
) -> Array:
    """A branch or a crossing vessel darkens one bank for a short stretch."""
    every, usual = np.arange(len(radii))[:, None], ndimage.median_filter(radii, 41, mode="nearest")
    outwards = np.maximum(radii, 0.8 * usual)[:, None] + blur + np.array([1.0, 2.0, 3.0])
    banks = [
        ndimage.map_coordinates(
            sections.values,
            np.broadcast_arrays(every, shift[:, None] + side * outwards - sections.offsets[0]),
            order=1,
            mode="nearest",
        ).mean(axis=1)
        for side in (-1, 1)
    ]
    lower = np.minimum(*banks)
    ground = [ndimage.percentile_filter(bank, 25, 61) for bank in banks]
    excess = np.maximum(np.subtract(banks, ground), (banks - lower) / 2)
    return np.asarray(excess.T / (2 * np.maximum(usual, 1) * density)[:, None])


def _stiffened(points: Array, weight: Array) -> Array:
    """A smoothing spline. In a lesion the centre is unsure, and follows the wider parts."""
    bends = sparse.diags([1.0, -2.0, 1.0], [0, 1, 2], (max(len(points) - 2, 0), len(points)))
    weight = weight + 1e-3
    system = sparse.diags(weight) + _STIFFNESS**4 * bends.T @ bends
    return np.asarray(spsolve(system.tocsc(), weight[:, None] * points))


def _evenly_spaced(points: Array) -> Array:
    along = np.r_[0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))]
    steps = np.linspace(0, along[-1], max(round(along[-1]) + 1, 2))
    return np.transpose([np.interp(steps, along, axis) for axis in points.T])


@kernel
def _cheapest_way(cost: Array, centre_moves: Array, radius_moves: Array) -> Array:
    """Viterbi's algorithm on (sections, centres, radii), whose two kinds of move are separable."""
    count, centres, radii = cost.shape
    totals, halfway = cost.copy(), np.empty((count, centres, radii))
    for section in range(1, count):
        before, half = totals[section - 1], halfway[section]
        half[:] = 1e300
        for centre in range(centres):
            for source in range(radii):
                for radius in range(radii):
                    moved = before[centre, source] + radius_moves[source, radius]
                    half[centre, radius] = min(half[centre, radius], moved)
        best = np.full((centres, radii), 1e300)
        for centre in range(centres):
            for source in range(centres):
                for radius in range(radii):
                    moved = half[source, radius] + centre_moves[source, centre]
                    best[centre, radius] = min(best[centre, radius], moved)
        totals[section] += best
    course = np.empty((count, 2), np.int64)
    centre, radius = divmod(int(np.argmin(totals[-1])), radii)
    for section in range(count - 1, 0, -1):
        course[section, 0], course[section, 1] = centre, radius
        centre = int(np.argmin(halfway[section, :, radius] + centre_moves[centre]))
        radius = int(np.argmin(totals[section - 1, centre] + radius_moves[radius]))
    course[0, 0], course[0, 1] = centre, radius
    return course
