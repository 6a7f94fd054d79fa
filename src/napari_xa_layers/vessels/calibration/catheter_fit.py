"""A catheter's width, from the shadow of a short stretch of it in several frames.

A catheter is 5 to 15 pixels wide, so a click that is one pixel out would be a tenth out. Instead
its mean cross-section is compared with the shadows of hollow tubes. Lengths are in steps, which
are the pixels of a frame of 512².
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import scipy
import skimage
from scipy import linalg, ndimage

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.filters import blur
from napari_xa_layers.core.frames import Array, Image
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.vessels.exposure import Exposure
from napari_xa_layers.vessels.paths import normals_of
from napari_xa_layers.vessels.walls.strip import Strip

#: Half the stretch that is fitted, and how far it is sought in the next frame.
_HALF_LENGTH, _SEARCH = 24, 32
_FRAMES_EACH_WAY = 8
#: Sections are sampled this finely, and the fit takes in this much background on each side.
_SAMPLING, _BANK = 0.5, 4.0
#: The last fit takes in more, or it would cut off the flanks of a blurred catheter.
_WIDE_BANK = 5.0
#: How a scanner may draw a tube: its blur, and its edge enhancement at a sigma of 2 steps.
_LOOKS = tuple(product(np.geomspace(0.4, 2.0, 9), (0.0, 0.3, 0.6)))
#: The lumen's share of a catheter's width. It is paler than the wall if empty, and darker if full.
_LUMEN_SHARE, _LUMEN_PALENESS = 0.78, np.linspace(-0.4, 1, 8)
#: How alike the parts of a stretch, or the stretches of two frames, are if they show one catheter.
_ALIKE = 0.75
#: Each sixth of a stretch has this share of the mean shadow, unless it runs off at a sharp bend.
_LEAST_SHADOW_SHARE = 0.3
#: What no count of frames removes, such as a wall that is thicker than assumed.
_MODEL_ERROR_SHARE = 0.025
_CLICK_ERROR = 3.0
#: How many independent samples a mean cross-section is worth.
_INDEPENDENT_SAMPLES = 22
#: A shadow whose width is less sure than this has no edges, as a shutter has none.
_LARGEST_ERROR_SHARE = 0.16
#: A rib's edge is as blurred as a catheter in a soft picture, but it stops less of the beam.
_FAINT_ATTENUATION, _LARGEST_ERROR_SHARE_IF_FAINT = 0.12, 0.10
_NO_CATHETER = (
    "No catheter stands out between the two clicks; click to either side of a straight stretch "
    "that nothing overlaps."
)
_TOO_BLURRED = (
    "The shadow between the two clicks is too blurred to give a width. If it is the catheter, try "
    "another stretch, or a frame in which it moves less."
)


@dataclass(frozen=True, eq=False)
class CatheterFit:
    #: (2, n, 2): both edges along the fitted stretch, in the frame's pixels.
    edges: Array
    #: The true width lies within this share of the fitted one in about nine cases of ten.
    error_share: float
    #: In square pixels, so that it does not depend on the way that the catheter runs.
    width_px: float


def fit_catheter(
    run: Run, index: int, clicks: Array, progress: Progress = ignore_progress
) -> CatheterFit:
    """Fit the catheter that two (row, column) clicks lie across, here and in the frames around."""
    exposure = Exposure.of_run(run, index)
    image, ends = exposure.attenuation, exposure.to_square(clicks)
    step_px = max(1.0, max(image.shape) / 512)
    half_span = float(np.hypot(*(ends[1] - ends[0]))) / step_px / 2
    reach = np.ceil(half_span + _CLICK_ERROR + _BANK)
    offsets = np.arange(-reach, reach + 0.1, _SAMPLING)
    strip = _line_between(image, ends, step_px, offsets)
    for _ in range(3):
        middle = strip.read(image, offsets)[_HALF_LENGTH // 2 : -_HALF_LENGTH // 2]
        strip = _aligned(image, strip, _symmetric(_profile(middle)), offsets)
    sections = strip.read(image, offsets)
    rough = _fit_radius(_profile(sections)[None], offsets, np.geomspace(1.2, reach - _BANK, 40))[0]
    near = np.abs(offsets) <= rough + _BANK
    parts = [_profile(part[:, near]) for part in np.array_split(sections, 3)]
    profile = _profile(sections[:, near])
    weakest = min(_profile(part[:, near]) @ profile for part in np.array_split(sections, 6))
    off_centre = np.hypot(*(strip.centres[_HALF_LENGTH] - ends.mean(axis=0))) / step_px
    if (
        min(_likeness(*pair) for pair in zip(parts, np.roll(parts, 1, 0), strict=True)) < _ALIKE
        or weakest < _LEAST_SHADOW_SHARE * (profile @ profile)
        or _likeness(profile, profile[::-1]) < _ALIKE
        or not 1.5 < rough < half_span + _CLICK_ERROR - off_centre
    ):
        raise InputError(_NO_CATHETER)
    offsets = offsets[near]
    samples_each_way = int((rough + _WIDE_BANK) / _SAMPLING)
    wide = _SAMPLING * np.arange(-samples_each_way, samples_each_way + 1)
    profiles = [_symmetric(_profile(strip.read(image, wide)))]
    for way in (1, -1):
        before, moved, like = image, strip, profile
        for other in range(index + way, index + way * (_FRAMES_EACH_WAY + 1), way):
            if not 0 <= other < run.frame_count:
                break
            progress((abs(other - index) / _FRAMES_EACH_WAY + (way < 0)) / 2)
            now = Exposure.of_run(run, other).attenuation
            shift = _shift(before, now, moved.centres[_HALF_LENGTH], step_px)
            guess = _aligned(
                now, Strip(moved.centres + shift, moved.normals, step_px), like, offsets
            )
            seen = _profile(guess.read(now, offsets))
            if _likeness(seen, like) >= _ALIKE and _likeness(seen, seen[::-1]) >= _ALIKE:
                before, moved, like = now, guess, seen
                profiles.append(_symmetric(_profile(guess.read(now, wide))))
    radii = rough * np.geomspace(0.6, 1.5, 70)
    radius, error = _fit_radius(np.array(profiles), wide, radii)
    edges = strip.centres + np.reshape([-1, 1], (2, 1, 1)) * radius * step_px * strip.normals
    error_share = 1.65 * float(np.hypot(error / radius, _MODEL_ERROR_SHARE))
    is_faint = np.ptp(np.mean(profiles, axis=0)) < _FAINT_ATTENUATION
    if error_share > (_LARGEST_ERROR_SHARE_IF_FAINT if is_faint else _LARGEST_ERROR_SHARE):
        raise InputError(_TOO_BLURRED)
    return CatheterFit(exposure.from_square(edges), error_share, 2 * radius * step_px)


def _line_between(image: Image, ends: Array, step_px: float, offsets: Array) -> Strip:
    """The straight stretch between the clicks along which the edges add up most."""
    along = step_px * np.arange(-_HALF_LENGTH, _HALF_LENGTH + 1)[:, None]

    def line(angle: float) -> Strip:
        centres = ends.mean(axis=0) + along * [np.cos(angle), -np.sin(angle)]
        return Strip(centres, normals_of(centres), step_px)

    def sharpness(strip: Strip) -> float:
        middle = strip.read(image, offsets)[_HALF_LENGTH // 2 : -_HALF_LENGTH // 2]
        return float(np.diff(middle.mean(axis=0)).var())

    angles = np.arctan2(*(ends[1] - ends[0])) + np.radians(np.arange(-52, 53, 4))
    return max(map(line, angles), key=sharpness)


def _symmetric(profile: Array) -> Array:
    """A cross-section, centred on its axis of symmetry and averaged with its mirror image.

    A tube is symmetric. The rest is background or a slip of the axis, and would inflate the error.
    """
    slopes = ndimage.gaussian_filter1d(profile, 1.5, order=1, mode="nearest")
    mismatch = ndimage.zoom(np.convolve(slopes, slopes), 8)
    off_centre = (mismatch.argmin() / (len(mismatch) - 1) - 0.5) * (len(slopes) - 1)
    centred = ndimage.shift(profile, -off_centre, mode="nearest")
    return np.asarray(np.asarray(centred + centred[::-1]) / 2)


def _aligned(image: Image, strip: Strip, profile: Array, offsets: Array) -> Strip:
    """Shift, turn and bend a stretch so that its sections match a profile best."""
    shifts = np.arange(-12, 12.1, _SAMPLING)
    wide = strip.read(
        image, np.arange(offsets[0] + shifts[0], offsets[-1] + shifts[-1] + 0.1, _SAMPLING)
    )
    pattern = ndimage.gaussian_filter1d(
        profile, 1.5, order=2, mode="nearest"
    ) * scipy.signal.windows.tukey(len(profile))
    match = scipy.signal.correlate(wide, -scipy.signal.detrend(pattern)[None], "valid")
    # A wire or a vessel that crosses the stretch must not outweigh the rest of it.
    match /= (
        np.maximum(np.abs(match).max(axis=1, keepdims=True), np.median(match.max(axis=1))) + 1e-12
    )
    shapes = np.vander(np.linspace(-1, 1, len(match)), 3, increasing=True)
    best, sections = np.zeros(3), np.arange(len(match))
    for spacing in (1.0, 0.15):
        tried = best + spacing * np.mgrid[-7:8, -6:7, -6:7].reshape(3, -1).T
        places = (tried @ shapes.T - shifts[0]) / _SAMPLING
        scores = ndimage.map_coordinates(match, np.broadcast_arrays(sections, places), order=1)
        best = tried[scores.sum(axis=1).argmax()]
    centres = strip.centres + (strip.step_px * shapes @ best)[:, None] * strip.normals
    return Strip(centres, normals_of(centres), strip.step_px)


def _profile(sections: Array) -> Array:
    """The mean cross-section, without what crosses the stretch."""
    return np.asarray(
        scipy.signal.detrend(
            scipy.stats.trim_mean(sections - np.median(sections, 1)[:, None], 0.15)
        )
    )


def _likeness(one: Array, other: Array) -> float:
    return float(one @ other / (linalg.norm(one) * linalg.norm(other) + 1e-20))


def _fit_radius(profiles: Array, offsets: Array, radii: Array) -> tuple[float, float]:
    """Return the radius and its standard error.

    A dense wall and a sharp picture look much alike. So all frames share the scanner's look, while
    each has its own agent in the lumen.
    """
    # Differences make the broad background count little against the edges.
    weighting = np.eye(len(offsets))[1:] - 0.85 * np.eye(len(offsets))[:-1]
    trend = linalg.orth(weighting @ np.vander(offsets, 3))
    weighting -= trend @ (trend.T @ weighting)
    seen = profiles @ weighting.T
    seen /= linalg.norm(seen, axis=1, keepdims=True) + 1e-20
    drawn = np.array([_shadows(offsets, radii, *look) for look in _LOOKS]) @ weighting.T
    drawn /= linalg.norm(drawn, axis=-1, keepdims=True)
    # (looks, radii, frames)
    misfits = 1.002 - (drawn @ seen.T).max(axis=1).clip(0) ** 2
    total = np.log(misfits).mean(axis=2)
    belief = np.exp(-_INDEPENDENT_SAMPLES * (total - total.min()))
    radius = float(np.average(radii, weights=belief.sum(axis=0)))
    unsure = np.average((radii - radius) ** 2, weights=belief.sum(axis=0))
    own = radii[misfits[belief.sum(axis=1).argmax()].argmin(axis=0)]
    return radius, float(np.sqrt(unsure + own.var() / len(own)))


def _shadows(offsets: Array, radii: Array, blur_steps: float, sharpening: float) -> Array:
    """The (lumens, radii, offsets) shadows of hollow tubes, as a scanner draws them."""
    fine = np.arange(8 * (offsets[0] - 6), 8 * (offsets[-1] + 6) + 1) / 8
    whole, lumen = (
        np.sqrt(np.maximum((share * radii[:, None]) ** 2 - fine**2, 0))
        for share in (1, _LUMEN_SHARE)
    )
    # Pixels and the reading between them blur a little more.
    drawn = ndimage.gaussian_filter1d([whole, lumen], 8 * np.hypot(blur_steps, 0.5))
    drawn += sharpening * (drawn - ndimage.gaussian_filter1d(drawn, 8 * 2.0))
    whole, lumen = drawn[..., np.rint(8 * (offsets - fine[0])).astype(int)]
    return np.asarray(whole - _LUMEN_PALENESS[:, None, None] * lumen)


def _shift(before: Image, now: Image, centre: Array, step_px: float) -> Array:
    """How far the catheter around a point has moved; the nearest of equally good places."""
    half, search = round(_HALF_LENGTH * step_px), round(_SEARCH * step_px)

    def cut(image: Image, reach: int) -> Array:
        rows, columns = (np.arange(-reach, reach + 1) + round(at) for at in centre)
        part = image.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
        return (blur(part, step_px) - blur(part, 5 * step_px)).astype(float)

    match = skimage.feature.match_template(cut(now, half + search), cut(before, half))
    offsets = np.indices(match.shape) - search
    best = np.argmax(match - 0.15 * (offsets**2).sum(axis=0) / search**2)
    return np.asarray(offsets.reshape(2, -1)[:, best])
