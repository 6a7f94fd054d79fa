"""A run and what is known about it: what everything else passes around."""

import hashlib
import operator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from napari_xa_layers.core.calibration import Calibration
from napari_xa_layers.core.cover import Cover
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import (
    Array,
    Box,
    Frames,
    Indices,
    Mask,
    check_size,
    shows_anatomy,
    spread_indices,
)
from napari_xa_layers.core.inspection.kinship import UNRELATED, are_unrelated
from napari_xa_layers.core.inspection.overlays import Overlays
from napari_xa_layers.core.inspection.polarity import contrast_is_bright
from napari_xa_layers.core.inspection.repeats import first_showings
from napari_xa_layers.core.kernels import on_threads
from napari_xa_layers.core.mask_plan import MaskPlan
from napari_xa_layers.core.picture import Picture

#: How stored values relate to X-ray intensity, as far as the file says.
Intensity = Literal["linear", "log", "unknown"]

FRAME_RATE_RANGE_PER_S = (0.1, 1000.0)
#: For playing and tracking a run that states no rate. No measurement uses it.
ASSUMED_FRAMES_PER_S = 15
#: A picture that spans less of a side of its frame is worth a word.
_MENTIONED_SHARE = 0.98
#: Each completes "15 frames/s, …".
RATE_OF_USER = "as given by the user"
RATE_OF_FILE = "as the file states"
RATE_OF_PLAYER = "as the film plays"


@dataclass(frozen=True, eq=False)
class Ecg:
    """An ECG on the run's frame axis: position 2.5 lies midway between frames 2 and 3."""

    samples: NDArray[np.float64]
    positions: NDArray[np.float64]
    r_wave_frames: tuple[int, ...] = ()


class _PixelFacts:
    """What takes a pass over the pixels to learn; shared by recalibrated copies of a run."""

    def __init__(self, run: "Run", field_of_view: Mask) -> None:
        self.frames, self.files, self.field_of_view = run.frames, run.files, field_of_view
        self.known_overlays = run.known_overlays
        self._latest_cover: tuple[tuple[Box, ...], Cover] | None = None
        earlier = run._facts
        #: Whether the frames are no longer those of the files, which then cannot identify them.
        self.is_edited: bool = bool(
            earlier
            and earlier.files is run.files
            and (earlier.is_edited or earlier.frames is not run.frames)
        )

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        files = () if self.is_edited else self.files
        for path in files:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        if not files:
            digest.update(f"{self.frames.shape} {self.frames.dtype}".encode())
            for index in range(self.frames.shape[0]):
                digest.update(np.asarray(self.frames[index]).tobytes())
        return digest.hexdigest()

    @cached_property
    def pixel_digest(self) -> str:
        digest = hashlib.sha256(str(tuple(self.frames.shape)).encode())

        def add(frame: Array) -> None:
            digest.update(np.ascontiguousarray(frame, "<f4").data)

        # Hashing a frame takes as long as decoding the next, so the two go on at once.
        frame = self.frames[0]
        for index in range(1, self.frames.shape[0]):
            steps = partial(self.frames.__getitem__, index), partial(add, frame)
            frame, _ = on_threads(operator.call, steps)
        add(frame)
        return digest.hexdigest()

    @cached_property
    def shows_anatomy(self) -> bool:
        indices = spread_indices(self.frames.shape[0], 3)
        return any(shows_anatomy(np.asarray(self.frames[index])) for index in indices)

    def __getstate__(self) -> dict[str, Any]:
        """A pickled run keeps its ID where its files cannot be reached."""
        return self.__dict__ | {"fingerprint": self.fingerprint}

    @cached_property
    def overlays(self) -> Overlays:
        return self.known_overlays or Overlays(self.frames)

    @cached_property
    def exposed_pixels(self) -> Mask:
        return self.field_of_view & ~self.overlays.border

    @cached_property
    def picture(self) -> Picture:
        return Picture(self.exposed_pixels)

    def cover(self, boxes: tuple[Box, ...]) -> Cover:
        if (latest := self._latest_cover) is None or latest[0] != boxes:
            latest = self._latest_cover = boxes, Cover(boxes, self.exposed_pixels)
        return latest[1]

    @cached_property
    def are_unrelated(self) -> bool:
        return are_unrelated(self.picture.cropped(self.frames))

    @cached_property
    def new_frames(self) -> Indices:
        """Text is left out, as a clock or a counter may change in every frame."""
        if self.overlays.is_bare:
            return np.arange(self.frames.shape[0])
        frames = self.overlays.without_ink(self.frames)
        return first_showings(frames, self.exposed_pixels & ~self.overlays.text)

    @cached_property
    def bright_contrast(self) -> bool:
        frames = self.picture.cropped(self.overlays.without_ink(self.frames))
        return contrast_is_bright(frames, self.exposed_pixels[self.picture.window])


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """One cine run. Change it with `dataclasses.replace`.

    `pixel_digest`, `run_id`, `picture`, `overlays`, `bright_contrast`, `new_frames` and all that
    tells of usable pixels read the frames on first use, so ask for them off the GUI thread.
    """

    #: Stored values, (T, Y, X).
    frames: Frames
    calibration: Calibration | None = None
    #: Time of each frame, from 0.
    times_ms: NDArray[np.float64] | None = None
    #: Where the times came from, in words.
    rate_source: str = RATE_OF_FILE
    #: Each frame's place in the whole cine, from 0; None if no frame is known to be missing.
    frame_places: Indices | None = None
    #: What the shutter tags leave visible, (Y, X); None without such tags.
    shutter: Mask | None = None
    #: Grey level of white, where the file says.
    full_scale: float | None = None
    intensity: Intensity = "unknown"
    #: The user's word on whether the agent is bright; None leaves it to the pixels.
    bright_contrast_override: bool | None = None
    #: Borders and text taken over from the run that these frames were computed from.
    known_overlays: Overlays | None = None
    #: The user's word on where the burnt-in text is; None leaves it to the text that is found.
    covered_boxes_override: tuple[Box, ...] | None = None
    #: Where a file that we wrote holds a hatch instead of pixels.
    hatched_boxes: tuple[Box, ...] = ()
    #: What the file gives as the spacing at the detector, whatever `calibration` is.
    detector_spacing_mm: tuple[float, float] | None = None
    #: A pixel's height over its width, which counts where there is no calibration.
    pixel_aspect: float = 1.0
    #: The EXIF orientation by which the stored frames were turned upright.
    stored_orientation: int = 1
    #: The rate at which the file asks to be played, which counts where there are no times.
    display_frames_per_s: float | None = None
    #: The share of the agent that is left, if the run is a simulation of less.
    simulated_alpha: float | None = None
    #: Primary and secondary positioner angle.
    angles_deg: tuple[float, float] | None = None
    ecg: Ecg | None = None
    #: The mask frames and shifts that the file or the user gives for `dsa`.
    mask_plan: MaskPlan = field(default_factory=MaskPlan)
    #: Equal only for runs that are surely one patient's. Never write it out, nor the next two.
    patient_key: str | None = None
    #: Runs that share one of these may be one patient's.
    patient_hints: tuple[str, ...] = ()
    #: Equal for the runs of one examination.
    study_key: str | None = None
    #: The phantom is nobody's, whatever study ID it is given.
    is_phantom: bool = False
    #: The ID under which masks were exported from another copy of this run.
    run_id_override: str | None = None
    #: For the screen only: names and paths often identify the patient.
    name: str = "run"
    #: What `read_run` opens to give this run.
    path: Path | None = None
    #: The files that hold the frames, in frame order.
    files: tuple[Path, ...] = ()
    #: What the reader wants the user to know, one sentence each. They name no file.
    notes: tuple[str, ...] = ()
    _facts: _PixelFacts = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        check_size(self.frames.shape)
        if self.frames.dtype.kind not in "uif":
            raise InputError(f"Frames must hold grey levels, not {self.frames.dtype} values.")
        if self.times_ms is not None and len(self.times_ms) != self.frame_count:
            raise InputError(
                f"The run has {self.frame_count} frames but {len(self.times_ms)} frame times; "
                "replace times_ms together with the frames."
            )
        if self.frame_places is not None and len(self.frame_places) != self.frame_count:
            object.__setattr__(self, "frame_places", None)  # the frames were replaced
        visible = np.ones(self.frame_shape, bool) if self.shutter is None else self.shutter
        known = self._facts
        if not (
            known
            and known.frames is self.frames
            and known.known_overlays is self.known_overlays
            and np.array_equal(known.field_of_view, visible)
        ):
            object.__setattr__(self, "_facts", _PixelFacts(self, visible))

    def __repr__(self) -> str:
        spacing = self.calibration.describe() if self.calibration else "spacing unknown"
        return "<Run: {}, {} × {} pixels, {}>".format(
            self.describe_timing(), *self.frame_shape, spacing
        )

    @property
    def frame_count(self) -> int:
        return self.frames.shape[0]

    @property
    def frame_shape(self) -> tuple[int, int]:
        return self.frames.shape[1], self.frames.shape[2]

    @property
    def spacing_mm(self) -> tuple[float, float] | None:
        """(row, column), or None where it is not known."""
        return self.calibration.spacing_mm if self.calibration else None

    @property
    def working_calibration(self) -> Calibration:
        """The calibration for separating, which makes do with an assumed one."""
        return self.calibration or Calibration.assumed(self.picture.shape, self.pixel_aspect)

    @cached_property
    def frame_interval_ms(self) -> float | None:
        """The median time from one frame to the next, as if none were missing."""
        if self.times_ms is None or len(self.times_ms) < 2:
            return None
        return float(np.median(np.diff(self.times_ms) / np.diff(self._places))) or None

    @property
    def _places(self) -> Indices:
        return np.arange(self.frame_count) if self.frame_places is None else self.frame_places

    @property
    def frame_clock(self) -> NDArray[np.float64]:
        """When each frame comes, in usual intervals between frames. It needs no rate."""
        if self.times_ms is None or not (interval_ms := self.frame_interval_ms):
            return self._places.astype(float)
        return np.asarray(self.times_ms / interval_ms)

    @property
    def new_frames(self) -> Indices:
        """The frames that show a new exposure, and not the one before them again."""
        return self._facts.new_frames

    @property
    def frames_per_s(self) -> float | None:
        return 1000 / self.frame_interval_ms if self.frame_interval_ms else None

    @property
    def field_of_view(self) -> Mask:
        """What the shutter tags declare visible: everything, where there are none."""
        return self._facts.field_of_view

    @property
    def overlays(self) -> Overlays:
        """Borders, burnt-in text and drawn lines, found from the pixels."""
        return self._facts.overlays

    @property
    def picture(self) -> Picture:
        """Where the X-ray picture lies in the frame."""
        return self._facts.picture

    def usable_in(self, index: int) -> Mask:
        """`usable_pixels` without the ECG traces, boxes and arrows of one frame."""
        usable, overlays = self.usable_pixels, self.overlays
        return usable & ~overlays.ink(index) if overlays.has_ink else usable

    @property
    def frames_without_ink(self) -> Frames:
        """The frames with ECG traces, boxes and arrows filled in; `frames` if there are none."""
        return self.overlays.without_ink(self.frames)

    @property
    def usable_pixels(self) -> Mask:
        """The pixels that are measured: the field of view without borders and covered text."""
        return self.cover.usable_pixels

    @property
    def covered_boxes(self) -> tuple[Box, ...]:
        """The boxes around burnt-in text: the user's, or else those that are found."""
        chosen = self.covered_boxes_override
        return self.hatched_boxes + self.overlays.text_boxes if chosen is None else chosen

    @property
    def cover(self) -> Cover:
        return self._facts.cover(self.covered_boxes)

    @property
    def covered_pixels(self) -> Mask:
        """`covered_boxes` with their margin, (Y, X). Exports hatch it, and nothing measures it."""
        return self.cover.pixels

    @property
    def frames_without_text(self) -> Frames:
        """`frames_without_ink`, with `covered_pixels` filled in from around too."""
        return self.cover.without_text(self.frames_without_ink)

    @property
    def bright_contrast(self) -> bool:
        """Whether the contrast agent is brighter than its surroundings."""
        if self.bright_contrast_override is not None:
            return self.bright_contrast_override
        return self._facts.bright_contrast

    @property
    def cautions(self) -> list[str]:
        """What a user must know before separating this run, one sentence each."""
        return [UNRELATED] * self._facts.are_unrelated

    @property
    def all_notes(self) -> str:
        """`notes` and `cautions` as one text, which results carry as `run_notes`."""
        return " ".join((*self.notes, *self.cautions))

    @property
    def fingerprint(self) -> str:
        """SHA-256 of the stored bytes, whatever the files are called and wherever they lie."""
        return self._facts.fingerprint

    @property
    def pixel_digest(self) -> str:
        """SHA-256 of the grey levels alone, which an anonymised copy shares."""
        return self._facts.pixel_digest

    @property
    def copy_key(self) -> str:
        """Equal for the copies of one run. A blank run's pixels may be any patient's."""
        return self.pixel_digest if self._facts.shows_anatomy else self.fingerprint

    @property
    def run_id(self) -> str:
        """A neutral name for everything that is made to be shared."""
        return self.run_id_override or f"run-{self.fingerprint[:10]}"

    def describe_timing(self) -> str:
        """For example "96 frames at 30 frames/s"."""
        count = f"{self.frame_count} frame{'s' * (self.frame_count != 1)}"
        return f"{count} at {self.frames_per_s:.3g} frames/s" if self.frames_per_s else count

    def describe_picture(self) -> list[str]:
        """What of the frames is no X-ray picture, apart from text; one sentence each."""
        sentences = []
        if min(np.divide(self.picture.shape, self.frame_shape)) < _MENTIONED_SHARE:
            sentences.append(f"The X-ray picture lies in {self.picture.describe()}.")
        if self.overlays.has_ink:
            sentences.append("Drawn lines, such as an ECG trace or an arrow, are left out.")
        return sentences

    def describe_angles(self) -> str:
        """For example "RAO 32°, CRA 2°"; empty where the angles are not known."""
        if self.angles_deg is None:
            return ""
        primary, secondary = self.angles_deg
        return (
            f"{'RAO' if primary < 0 else 'LAO'} {abs(primary):.0f}°, "
            f"{'CAU' if secondary < 0 else 'CRA'} {abs(secondary):.0f}°"
        )

    def with_frame_rate(self, frames_per_s: float) -> Self:
        """Return this run with evenly spaced frame times, apart from gaps for missing frames."""
        times_ms = self._places * 1000.0 / checked_frame_rate(frames_per_s)
        return replace(self, times_ms=times_ms, rate_source=RATE_OF_USER)


def checked_frame_rate(frames_per_s: float) -> float:
    low, high = FRAME_RATE_RANGE_PER_S
    if not low <= frames_per_s <= high:
        raise InputError(
            f"The frame rate must lie between {low:g} and {high:g} frames/s, not {frames_per_s:g}."
        )
    return frames_per_s


def parse_frame_rate(text: str) -> float:
    try:
        frames_per_s = float(text.replace(",", "."))
    except ValueError:
        raise InputError(f"{text!r} is no frame rate; type a number, such as 15.") from None
    return checked_frame_rate(frames_per_s)
