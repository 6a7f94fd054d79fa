"""Online robust PCA after a closing: Ma et al. 2017, doi 10.1016/j.media.2017.04.011.

Symbols are the paper's: z = Lr + e + noise is the frame less its closing, and the history is
A = Σ rrᵀ and B = Σ (z − e)rᵀ. L and B are written as weights of the images in an `ImageBank`, so
the algebra here is on small float64 matrices, and only the bank touches pixels.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from napari_xa_layers.core.frames import Array, Image
from napari_xa_layers.core.layers import Layers
from napari_xa_layers.core.record import MethodInputs
from napari_xa_layers.separation.contract import Acquisition, Method, OnlineAlgorithm
from napari_xa_layers.separation.limits import check_working_memory
from napari_xa_layers.separation.rpca.huber import fit_coefficients
from napari_xa_layers.separation.rpca.image_bank import ImageBank
from napari_xa_layers.separation.rpca.settings import (
    ExponentialDecaySettings,
    OnlineRpcaSettings,
    SlidingWindowSettings,
    SupralinearDecaySettings,
)

# In exact arithmetic L has rank 1 from the first frame on; as published, rounding errors grow and
# restore the rank. This seeded nudge to each remembered r, in units of √λ₁, does it repeatably.
_NUDGE = 0.1
_WARM_UP_FRAMES = 10


class _Sums(NamedTuple):
    a: Array
    #: (images, rank) weights, which hold once `rewrites` are done.
    b: Array
    rewrites: dict[int, Array]


class _DecayingHistory:
    """Keeps the columns of B as the bank's first images, and the newest frame after them."""

    def __init__(self, settings: OnlineRpcaSettings) -> None:
        self._settings, self._frame_number = settings, 0
        self._a = np.zeros((settings.rank, settings.rank))
        self.image_count = settings.rank + 1
        self.next_image = settings.rank

    def add(self, r: Array, bank_size: int) -> _Sums:
        self._frame_number += 1
        weight = self._settings.history_weight(self._frame_number)
        self._a = weight * self._a + np.outer(r, r)
        b = np.eye(bank_size, len(r))
        grown = weight * b
        grown[self.next_image] = r
        return _Sums(self._a, b, dict(enumerate(grown.T)))


class _WindowHistory:
    """Keeps each z − e of the window in a ring of the bank's first images."""

    def __init__(self, settings: SlidingWindowSettings) -> None:
        self.image_count = settings.window_frames + 1
        self.next_image = 0
        self._coefficients = np.zeros((self.image_count, settings.rank))

    def add(self, r: Array, bank_size: int) -> _Sums:
        self._coefficients[self.next_image] = r
        self.next_image = (self.next_image + 1) % self.image_count
        self._coefficients[self.next_image] = 0
        b = np.zeros((bank_size, len(r)))
        b[: self.image_count] = self._coefficients
        return _Sums(b.T @ b, b, {})


class OnlineRpcaInputs(MethodInputs, frozen=True):
    #: Makes each frame's breathing layer, so that many settings can share one closing.
    close_frame: Callable[[Image], Image] | None = Field(default=None, exclude=True)


class OnlineRpca(OnlineAlgorithm[OnlineRpcaSettings, OnlineRpcaInputs]):
    """What the eight methods share; a subclass gives the rule that updates the basis."""

    def __init__(
        self, settings: OnlineRpcaSettings, acquisition: Acquisition, inputs: OnlineRpcaInputs
    ) -> None:
        super().__init__(settings, acquisition, inputs)
        shape, rank = acquisition.frame_shape, settings.rank
        pixel_count = math.prod(shape)
        self._lambda1 = settings.lambda1 / math.sqrt(pixel_count)
        self._lambda2 = settings.lambda2 / math.sqrt(pixel_count)
        self._history = (
            _WindowHistory(settings)
            if isinstance(settings, SlidingWindowSettings)
            else _DecayingHistory(settings)
        )
        bank_size = self._history.image_count + rank
        check_working_memory(4 * bank_size * pixel_count, "lower rank or window_frames")
        self._bank = ImageBank(bank_size, shape)
        self._basis_images = range(self._history.image_count, bank_size)
        self._stored_basis = np.eye(bank_size)[:, self._basis_images]
        self._basis = self._stored_basis
        self._coefficients = np.zeros(rank)
        self._random = np.random.default_rng(settings.seed)
        zeros = np.zeros(shape, np.float32)
        for index in self._basis_images:
            self._bank.store_difference(index, self._random.random(shape, np.float32), zeros, 1.0)

    def update(self, frame: Image) -> Layers:
        close = partial(self.settings.breathing_layer, spacing_mm=self.acquisition.spacing_mm)
        breathing = (self.inputs.close_frame or close)(frame)
        bank, newest, full_scale = self._bank, self._history.next_image, self.acquisition.full_scale
        bank.store_difference(newest, frame, breathing, full_scale)
        r = self._coefficients = fit_coefficients(
            bank, newest, self._basis, self._lambda1, self._lambda2, self._coefficients
        )
        static_weights = self._basis @ r
        nudge = _NUDGE * math.sqrt(self._lambda1) * self._random.standard_normal(len(r))
        a, b, rewrites = self._history.add(r + nudge, bank.count)
        self._basis, basis_rewrites = self._next_basis(a + self._lambda1 * np.eye(len(r)), b)
        static, vessel = bank.split(
            newest, static_weights, self._lambda2, full_scale, rewrites | basis_rewrites
        )
        return Layers(breathing, static, vessel)

    @abstractmethod
    def _next_basis(self, a: Array, b: Array) -> tuple[Array, dict[int, Array]]:
        """Return the next L from Ã and B, and the rewrites of the bank that it needs."""

    def _store(self, columns: Array) -> tuple[Array, dict[int, Array]]:
        return self._stored_basis, dict(zip(self._basis_images, columns.T, strict=True))


class ClosedFormRpca(OnlineRpca):
    """L = BÃ⁻¹."""

    def _next_basis(self, a: Array, b: Array) -> tuple[Array, dict[int, Array]]:
        basis = np.linalg.solve(a, b.T).T
        # A short window spans L with fewer images than L has columns, so L is never formed.
        if isinstance(self._history, _WindowHistory) and self._history.image_count <= len(a) + 1:
            return basis, {}
        return self._store(basis)


class BlockDescentRpca(OnlineRpca):
    """One sweep over the columns, in place: lⱼ += (bⱼ − Lãⱼ)/Ãⱼⱼ."""

    def _next_basis(self, a: Array, b: Array) -> tuple[Array, dict[int, Array]]:
        diagonal = np.diag(a)
        return self._store((b - self._stored_basis @ (a - np.diag(diagonal))) / diagonal)


def _method(prefix: str, rule: str, kind: type[OnlineRpcaSettings], **forgetting: Any) -> Method:
    algorithm, update, rank, weight = {
        "cf": (ClosedFormRpca, "in closed form", 5, 2.1),
        "bcd": (BlockDescentRpca, "by block-coordinate descent", 14, 2.3),
    }[rule]
    short, memory = {
        "": ("all frames", "all earlier frames"),
        "ed-": ("fading", "an exponentially fading history"),
        "sld-": ("slowly fading", "a history that fades ever more slowly"),
        "sw-": ("last frames", "the last few frames"),
    }[prefix]
    return Method(
        name=prefix + rule,
        title=f"Online robust PCA, {short}",
        summary=f"Online robust PCA that learns the static layer from {memory}, {update}.",
        algorithm=algorithm,
        defaults=kind(rank=rank, lambda1=weight, lambda2=weight, **forgetting),
        warm_up_frames=_WARM_UP_FRAMES,
        inputs=OnlineRpcaInputs,
    )


METHODS: tuple[Method, ...] = (
    _method("", "cf", OnlineRpcaSettings),
    _method("ed-", "cf", ExponentialDecaySettings, decay=0.6),
    _method("sld-", "cf", SupralinearDecaySettings, decay_exponent=36),
    _method("sw-", "cf", SlidingWindowSettings, window_frames=3),
    _method("", "bcd", OnlineRpcaSettings),
    _method("ed-", "bcd", ExponentialDecaySettings, decay=0.9),
    _method("sld-", "bcd", SupralinearDecaySettings, decay_exponent=42),
    _method("sw-", "bcd", SlidingWindowSettings, window_frames=2),
)
