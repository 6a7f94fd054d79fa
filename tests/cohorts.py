"""Small annotated cohorts on disk, in folders named after their patients."""

import csv
from functools import cache

import numpy as np
import pydicom
from PIL import Image

import napari_xa_layers as xa
from napari_xa_layers.annotation.model import Annotations, FrameAnnotation, trace_along
from napari_xa_layers.annotation.store import Store
from napari_xa_layers.study import CohortOptions, Overrides, StudyOptions, Watcher, Workers
from napari_xa_layers.vessels.paths import split_into_paths

SIDE_PX, FRAME_COUNT, ANNOTATED = 96, 16, (11, 13)
SPACING_MM = 143 / SIDE_PX
PATIENTS = ("Müller", "Okafor", "Lindqvist", "Tanaka", "Rossi", "Dubois")


@cache
def phantom(seed):
    return xa.make_phantom(seed, size_px=SIDE_PX, frame_count=FRAME_COUNT, injection_at_s=0.0)


def write_run(folder, seed, frames=None, annotated=ANNOTATED):
    (folder / "frames").mkdir(parents=True, exist_ok=True)
    (folder / "centrelines").mkdir(exist_ok=True)
    for index, frame in enumerate(phantom(seed).run.frames if frames is None else frames):
        Image.fromarray(frame).save(folder / "frames" / f"{index:03d}.png")
    for index in annotated:
        mask = Image.fromarray(phantom(seed).centrelines[index])
        mask.save(folder / "centrelines" / f"{index:03d}.png")
    return folder


def write_cohort(folder, runs_per_patient=(2, 1, 1)):
    """Return the table of patients, which lies beside the folder."""
    lines = ["run,patient"]
    for patient, count in zip(PATIENTS, runs_per_patient, strict=False):
        for number in range(count):
            write_run(folder / f"{patient}_{number}", seed=len(lines))
            lines.append(f"{patient}_{number},{patient}")
    table = folder.with_name("patients.csv")
    table.write_text("\n".join(lines), encoding="utf-8")
    return table


def write_traced_dicom(path, seed, *, reviewed=True, **tags):
    """A DICOM run, with traces as the dock saves them."""
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.XRayAngiographicImageStorage
    dataset.Modality, dataset.FrameTime = "XA", 66.7
    dataset.update(tags)
    dataset.set_pixel_data(phantom(seed).run.frames, "MONOCHROME2", 8)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    run = xa.read_run(path)
    frames = {
        index: FrameAnnotation(
            traces=tuple(
                trace_along(line, reviewed=reviewed)
                for line in split_into_paths(phantom(seed).centrelines[index])
            )
        )
        for index in ANNOTATED
    }
    empty = Annotations.empty(run)
    Store(run).save(empty, empty.with_frames(frames))
    return run


def options(
    table=None,
    *,
    spacing_mm=SPACING_MM,
    planes=None,
    workers=None,
    watcher=None,
    paper_regions=False,
    **overrides,
):
    """Work in this process, and replace earlier files."""
    calibration = xa.Calibration.typed(spacing_mm) if spacing_mm else None
    cohort = CohortOptions(
        table, Overrides(calibration=calibration, **overrides), planes, paper_regions
    )
    return StudyOptions(cohort, workers or Workers(0), True, watcher or Watcher())


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def run_id(folder):
    return xa.read_run(folder).run_id


def plain_scores(frames, vessel, centrelines, spacing_mm):
    """Local CNR, global CNR and retention, by brute force from their definitions."""
    pixels_mm = np.indices(frames.shape[1:]).reshape(2, -1).T * spacing_mm
    local, overall, kept, present = [], [], 0.0, 0.0
    for index, line in centrelines.items():
        gaps = pixels_mm[:, None] - np.argwhere(line) * spacing_mm
        distance = np.sqrt((gaps**2).sum(axis=2).min(axis=1))
        core, ring, rest = distance <= 0.5, (distance > 2) & (distance <= 5), distance > 2
        layer, frame = (image[index].ravel().astype(float) for image in (vessel, frames))
        local.append(abs(layer[core].mean() - layer[ring].mean()) / layer[ring].std())
        overall.append(abs(layer[core].mean() - layer[rest].mean()) / layer[rest].std())
        kept += layer[ring].mean() - layer[core].mean()
        present += frame[ring].mean() - frame[core].mean()
    return np.mean(local), np.mean(overall), kept / present
