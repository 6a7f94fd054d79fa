"""Real coronary runs, brought to each size and stored as a CD would hold them."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import av
import imagecodecs
import numpy as np
import pydicom
from PIL import Image

import napari_xa_layers as xa

SIDES_PX, FRAME_COUNTS = (512, 1024), (40, 400)
#: A left coronary view of 82 frames, and a film of 99 frames in 720p.
FILM, LARGE_FILM = "smooth-patient/RAO28.mp4", "smooth-patient/RAO32-ventricle.mp4"
#: The sources do not say, so these are usual values.
FIELD_MM, FRAMES_PER_S = 143, 15


class Size(NamedTuple):
    side_px: int
    frame_count: int


SIZES = Size(512, 40), Size(512, 400), Size(1024, 40)


@dataclass(frozen=True)
class RealRun:
    path: Path
    #: The best-filled frame, the ends of its longest branch, and a folder with its mask.
    frame: int
    clicks: list[list[float]]
    masks: Path
    #: A short run of the same size, to switch to.
    other_view: Path


def build_runs(data: Path, size: Size, scratch: Path) -> list[RealRun]:
    """Return short runs from three sources, or one long run that plays forth and back."""
    sources = [*data.glob("dicom/real/cine_coronary*"), *xa.find_runs(data / "other-runs")]
    folder = scratch / "{}-{}".format(*size)
    # The first size has all six, as the views of a report.
    count = 1 if size.frame_count > FRAME_COUNTS[0] else 6 if size == SIZES[0] else 3
    return [
        _build(xa.read_run(source), size, folder, number)
        for number, source in enumerate(sources[:count])
    ]


def _build(source: xa.Run, size: Size, folder: Path, number: int) -> RealRun:
    chosen = np.linspace(0, source.frame_count - 1, FRAME_COUNTS[0]).round().astype(int)
    shape = size.side_px, size.side_px
    frames = [
        np.asarray(Image.fromarray(f).resize(shape, Image.BICUBIC)) for f in source.frames[chosen]
    ]
    run = xa.Run(np.stack(frames), xa.Calibration.typed(FIELD_MM / size.side_px))
    best = int(np.argmax(xa.filling_scores(run)))
    tree = xa.find_tree(run, frame=best)
    (masks := folder / "masks" / str(number)).mkdir(parents=True)
    Image.fromarray(tree.mask).save(masks / f"{best}.png")
    longest = max((branch.path for branch in tree.branches), key=len)
    _write_dicom(path := folder / "cd" / f"IM{number}", frames, size)
    mirrored = [np.ascontiguousarray(frame[:, ::-1]) for frame in frames[:10]]
    _write_dicom(other := folder / "others" / f"IM{number}", mirrored, Size(size.side_px, 10))
    return RealRun(path, best, longest[[0, -1]].tolist(), masks, other)


def repeated_film(source: Path, count: int, path: Path) -> Path:
    """Write a film so many times in a row, without coding its frames anew."""
    with av.open(path, "w") as film:
        with av.open(source) as original:
            stream = film.add_stream_from_template(original.streams.video[0])
            duration = original.streams.video[0].duration
        for turn in range(count):
            with av.open(source) as original:
                for packet in (packet for packet in original.demux(video=0) if packet.size):
                    packet.pts += turn * duration
                    packet.dts += turn * duration
                    packet.stream = stream
                    film.mux(packet)
    return path


def _write_dicom(path: Path, frames: list[np.ndarray], size: Size) -> None:
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.XRayAngiographicImageStorage
    dataset.Modality, dataset.PatientID, dataset.StudyInstanceUID = "XA", "benchmark", "1.2.3"
    dataset.SeriesInstanceUID = pydicom.uid.generate_uid()
    dataset.FrameTime = round(1000 / FRAMES_PER_S, 2)
    dataset.ImagerPixelSpacing = [round(FIELD_MM / size.side_px, 4)] * 2
    dataset.set_pixel_data(np.stack(frames), "MONOCHROME2", 8)
    coded = [imagecodecs.jpeg8_encode(frame, lossless=True, predictor=1) for frame in frames]
    cycle = coded + coded[::-1]
    streams = [bytes(cycle[index % len(cycle)]) for index in range(size.frame_count)]
    dataset.NumberOfFrames, dataset.PixelData = len(streams), pydicom.encaps.encapsulate(streams)
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLosslessSV1
    path.parent.mkdir(exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
