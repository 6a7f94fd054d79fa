"""Finding the motions of a run without help: breathing, table pans and the heart's shadow.

Layers are added one at a time. Several guesses at the next layer's motion are each improved a
little, by fitting layers and motions in turn, and the one that explains most is kept.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.filters import resized
from napari_xa_layers.core.frames import Array, Image
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.separation.motion.energy import Energy, EnergySettings
from napari_xa_layers.separation.motion.fields import Motion, Shape, layer_shape, regrid
from napari_xa_layers.separation.motion.registration import improve_motion, residual_of
from napari_xa_layers.separation.motion.resample import rescale_layers, resized_all, shape_within
from napari_xa_layers.separation.motion.solver import descend
from napari_xa_layers.separation.shifts import fitted_shift

#: With fewer frames than this for each, layers could take up anything, vessels included.
FRAMES_PER_LAYER = 4

_COARSE_PX, _FINE_PX, _LEAST_PX = 48, 96, 8
_GRID = (4, 4)
#: Shading broader than this share of the field is left out: exposure changes it.
_SHADING_SHARE = 1 / 12
#: A layer must explain this share of what is left, beyond what it would of noise.
_LEAST_GAIN = 0.06
_ENERGY = EnergySettings(
    data_term="l1",
    prior="tikhonov",
    noise_level=0.005,
    smoothness=0.003,
    sparsity=0,
    non_negative=False,
)


@dataclass(frozen=True)
class _Effort:
    rounds: int
    iterations: int
    stiffness: float


_TRIAL, _SETTLE, _POLISH = _Effort(3, 10, 1.0), _Effort(8, 8, 0.3), _Effort(6, 8, 0.1)


@dataclass(frozen=True, eq=False)
class _Fit:
    motions: list[Motion]
    layers: Image
    residual: Image
    cost: float


class _Level:
    """The frames at one resolution, without their broad shading."""

    def __init__(self, frames: Image, weight: Image, shape: Shape) -> None:
        self.shape = shape
        self.weight = resized(weight, shape)
        small = resized_all(frames, shape)
        sigma = _SHADING_SHARE * max(shape)
        shading = ndimage.gaussian_filter(small * self.weight, (0, sigma, sigma), mode="constant")
        support = ndimage.gaussian_filter(self.weight, sigma, mode="constant")
        self.frames = small - shading / (support + np.float32(1e-4))

    def fit(
        self, motions: Sequence[Motion], layers: Image, fixed: int, effort: _Effort, tick: Progress
    ) -> _Fit:
        """Fit the layers, and all motions but the first `fixed`, in turn."""
        motions = list(motions)
        noise = _ENERGY.noise_level
        for round_ in range(effort.rounds):
            tick(0)
            energy = Energy(self.frames, motions, _ENERGY, self.weight[None])
            layers = rescale_layers(layers, np.ones(2), layer_shape(motions))
            layers = descend(energy, layers, effort.iterations * (1 if round_ else 2))
            residual = residual_of(self.frames, layers, motions)
            for n in range(fixed, len(motions)):
                weight = self.weight / np.sqrt(1 + (residual / noise) ** 2)
                moved = improve_motion(motions[n], layers[n], residual, weight, effort.stiffness)
                residual += motions[n].warp(layers[n]) - moved.warp(layers[n])
                motions[n] = moved
        cost = self.weight * (np.sqrt(residual**2 + (noise / 2) ** 2) - noise / 2)
        return _Fit(motions, layers, residual, float(cost.mean()))


def estimate_motions(
    frames: Image,
    weight: Image,
    spacing_mm: tuple[float, float],
    known: Sequence[Motion],
    most: int,
    progress: Progress,
) -> list[Motion]:
    """Return up to `most` motions that explain the frames, besides stillness and the `known` ones.

    `frames` are attenuation without vessels, and `weight`, (Y, X), is 0 where they show no anatomy.
    """
    count, shape = len(frames), (frames.shape[1], frames.shape[2])
    most = min(most, count // FRAMES_PER_LAYER - 1 - len(known))
    coarse_shape = shape_within(shape, spacing_mm, _COARSE_PX)
    if most < 1 or min(coarse_shape) < _LEAST_PX or not weight.any():
        return []
    coarse = _Level(frames, weight, coarse_shape)
    fine = _Level(frames, weight, shape_within(shape, spacing_mm, _FINE_PX))
    zoom = np.divide(fine.shape, coarse.shape)
    given = [Motion.still(count, shape), *known]
    share_done = 0.0

    def tick(_: float) -> None:
        progress(share_done)

    start = np.zeros((len(given), *coarse.shape), np.float32)
    start[0] = np.median(coarse.frames, axis=0)
    best = coarse.fit([m.resized(coarse.shape) for m in given], start, len(given), _TRIAL, tick)
    for added in range(most):
        share_done = added / (most + 1)
        start = np.concatenate([best.layers, np.zeros_like(best.layers[:1])])
        trials = (
            coarse.fit([*best.motions, guess], start, len(best.motions), _TRIAL, tick)
            for guess in _guesses(best, coarse, fine)
        )
        trial = min(trials, key=lambda fit: fit.cost)
        trial = coarse.fit(trial.motions, trial.layers, len(given), _SETTLE, tick)
        if trial.cost >= best.cost * (1 - _LEAST_GAIN - 1 / (count - len(best.motions))):
            break
        best = trial
    found = best.motions[len(given) :]
    if not found:
        return []
    share_done = most / (most + 1)
    motions = [*given, *(Motion(regrid(m.nodes, _GRID), coarse.shape) for m in found)]
    motions = [motion.resized(fine.shape) for motion in motions]
    start = rescale_layers(best.layers, zoom, layer_shape(motions))
    polished = fine.fit(motions, start, len(given), _POLISH, tick)
    return [motion.resized(shape) for motion in polished.motions[len(given) :]]


def _guesses(fit: _Fit, coarse: _Level, fine: _Level) -> Iterator[Motion]:
    """Possible motions of one more layer."""
    # A large motion shows from frame to frame, once the known moving layers are taken out.
    moving = [motion.resized(fine.shape) for motion in fit.motions]
    layers = rescale_layers(fit.layers, np.divide(fine.shape, coarse.shape), layer_shape(moving))
    rest = residual_of(fine.frames, layers[1:], moving[1:])
    # Structures that stand still can hold the shift at zero, so try without them too.
    still = np.clip(0, *np.quantile(rest, [0.15, 0.85], axis=0)).astype(np.float32)
    for frames in (rest, rest - still):
        shifts = _chained_shifts(frames, fine.weight)
        yield Motion.from_shifts(shifts, fine.shape).resized(coarse.shape)

    # A small one, on its own or on top of a known one, is the main rhythm of what is left.
    left = (fit.residual * coarse.weight).reshape(len(rest), -1).astype(float)
    left -= left.mean(axis=0)
    rhythm = np.linalg.eigh(np.einsum("ip,jp->ij", left, left))[1][:, -1] * np.sqrt(len(left))
    for base in fit.motions:
        for direction in np.eye(2):
            swing = np.outer(rhythm, direction).astype(np.float32)[:, :, None, None]
            yield Motion(regrid(base.nodes, (2, 2)) + swing, coarse.shape)


def _chained_shifts(frames: Image, weight: Image) -> Array:
    """Add up the shifts between consecutive frames: (T, 2), from a frame to the layer."""
    steps = [fitted_shift(before, now, weight > 0.5) for before, now in pairwise(frames)]
    shifts = -np.cumsum([(0, 0), *steps], axis=0)
    return np.asarray(shifts - (shifts.min(axis=0) + shifts.max(axis=0)) / 2)
