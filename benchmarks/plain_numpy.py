"""`sw-cf` as one would first write it down: NumPy in float64, solving for r and e in turn."""

from collections import deque

import numpy as np

RANK, WINDOW_FRAMES, RADIUS_MM = 5, 3, 4.25


def dilate(image: np.ndarray, radius_px: float) -> np.ndarray:
    """Widen the rows step by step, from the disc's shortest chord to its longest."""
    reach, (rows, columns) = int(radius_px), image.shape
    padded = np.pad(image, reach)
    widened, half_width = padded[:, reach : reach + columns].copy(), 0
    dilated = np.zeros_like(image)
    for offset in range(reach, -1, -1):
        while half_width < int(np.sqrt(radius_px**2 - offset**2)):
            half_width += 1
            for start in (reach - half_width, reach + half_width):
                np.maximum(widened, padded[:, start : start + columns], out=widened)
        for start in (reach - offset, reach + offset):
            np.maximum(dilated, widened[start : start + rows], out=dilated)
    return dilated


def less_closing(frame: np.ndarray, spacing_mm: float) -> np.ndarray:
    """The z of an 8-bit frame, as a vector in units of the full scale."""
    radius_px = RADIUS_MM / spacing_mm
    closed = ~dilate(~dilate(frame, radius_px), radius_px)
    return (closed - frame).ravel() / -255


class PlainSeparator:
    def __init__(self, pixel_count: int, spacing_mm: float) -> None:
        self.spacing_mm = spacing_mm
        self.weight = 2.1 / np.sqrt(pixel_count)
        self.basis = np.random.default_rng(0).random((pixel_count, RANK))
        self.window = deque(maxlen=WINDOW_FRAMES)

    def update(self, frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the static and the vessel layer."""
        z, ridge = less_closing(frame, self.spacing_mm), self.weight * np.eye(RANK)
        solver = np.linalg.inv(self.basis.T @ self.basis + ridge) @ self.basis.T
        e = np.zeros_like(z)
        for _ in range(100):
            r = solver @ (z - e)
            static, earlier = self.basis @ r, e
            residual = z - static
            e = residual - residual.clip(-self.weight, self.weight)
            if np.linalg.norm(e - earlier) <= 1e-4 * np.linalg.norm(z):
                break
        self.window.append((r, z - e))
        rs, inliers = map(np.array, zip(*self.window, strict=True))
        self.basis = inliers.T @ rs @ np.linalg.inv(rs.T @ rs + ridge)
        return 255 * static.reshape(frame.shape), 255 * np.minimum(e, 0).reshape(frame.shape)
