"""Small DICOM files, frame folders and burnt-in text for tests."""

import struct

import imagecodecs
import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels.encoders import RLELosslessEncoder


def ramp(count=4, rows=16, columns=24, dtype=np.uint16):
    """Frames in which every frame, row and column differs from the next."""
    t, y, x = np.indices((count, rows, columns))
    return (200 * t + 24 * y + x if dtype != np.uint8 else 10 * t + 2 * y + x).astype(dtype)


def item(**attributes):
    dataset = pydicom.Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def compress(frame, dataset):
    syntax, bits = dataset.file_meta.TransferSyntaxUID, dataset.BitsStored
    if syntax == uid.RLELossless:
        options = pydicom.pixels.as_pixel_options(dataset, number_of_frames=1)
        return RLELosslessEncoder.encode(frame, encoding_plugin="pydicom", **options)
    if syntax == uid.JPEGLosslessSV1:
        return imagecodecs.jpeg8_encode(frame, lossless=True, predictor=1, bitspersample=bits)
    if syntax == uid.JPEGLSLossless:
        return imagecodecs.jpegls_encode(frame)
    if syntax == uid.JPEG2000Lossless:
        return imagecodecs.jpeg2k_encode(frame, codecformat="j2k", reversible=True)
    if syntax == uid.HTJ2KLossless:
        if not hasattr(imagecodecs, "htj2k_encode"):
            pytest.skip("this imagecodecs reads HTJ2K but cannot write it")
        return imagecodecs.htj2k_encode(frame, reversible=True)
    return imagecodecs.jpeg8_encode(frame, level=98, bitspersample=bits)


def write_dicom(
    path, frames, syntax=uid.ExplicitVRLittleEndian, *, streams=None, fragments=1, **attributes
):
    """Write an XA file. An attribute of None is left out; `streams` edits compressed frames."""
    bits = 8 * frames.itemsize
    stored = attributes.get("BitsStored", min(bits, 12))
    values = {
        "SOPClassUID": uid.XRayAngiographicImageStorage,
        "SOPInstanceUID": uid.generate_uid(entropy_srcs=[path.name]),
        "StudyInstanceUID": "1.2.3",
        "SeriesInstanceUID": "1.2.3.4",
        "Modality": "XA",
        "PatientName": "Phantom^Ramp",
        "PatientID": "P-1",
        "NumberOfFrames": len(frames) if len(frames) > 1 else None,
        "FrameTime": 40 if len(frames) > 1 else None,
        "Rows": frames.shape[1],
        "Columns": frames.shape[2],
        "SamplesPerPixel": 3 if frames.ndim == 4 else 1,
        "PlanarConfiguration": 0 if frames.ndim == 4 else None,
        "PhotometricInterpretation": "RGB" if frames.ndim == 4 else "MONOCHROME2",
        "BitsAllocated": bits,
        "BitsStored": stored,
        "HighBit": stored - 1,
        "PixelRepresentation": int(frames.dtype.kind == "i"),
    } | attributes
    dataset = item(**{keyword: value for keyword, value in values.items() if value is not None})
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    if syntax.is_encapsulated:
        coded = [bytes(compress(frame, dataset)) for frame in frames]
        dataset.PixelData = encapsulate(streams(coded) if streams else coded, fragments, False)
    else:
        order = "<" if syntax.is_little_endian else ">"
        dataset.PixelData = frames.astype(frames.dtype.newbyteorder(order)).tobytes()
    dataset["PixelData"].VR = "OB" if syntax.is_encapsulated or bits == 8 else "OW"
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def set_number(path, keyword, number):
    """Overwrite a 16-bit attribute of an explicit little-endian file in place."""
    tag = pydicom.tag.Tag(keyword)
    start = struct.pack("<HH2sH", tag.group, tag.element, b"US", 2)
    data = path.read_bytes()
    position = data.index(start) + len(start)
    path.write_bytes(data[:position] + struct.pack("<H", number) + data[position + 2 :])


def write_images(folder, frames, name="{:03d}.png", first=0):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / name.format(first + index) for index in range(len(frames))]
    for path, frame in zip(paths, frames, strict=True):
        PIL.Image.fromarray(frame).save(path)
    return paths


def burn_in(frames, text, corner=(12, 10), level=255, size_px=16):
    """Return the frames with text at (row, column), and its pixels; {} is the frame's number."""
    marked, letters = [], np.zeros(frames.shape[1:], bool)
    for index, frame in enumerate(frames):
        stencil = PIL.Image.new("L", frame.shape[::-1])
        font = PIL.ImageFont.load_default(size_px)
        PIL.ImageDraw.Draw(stencil).text(corner[::-1], text.format(index), 255, font)
        cover = np.asarray(stencil) / 255
        marked.append((frame * (1 - cover) + level * cover).round().astype(frames.dtype))
        letters |= cover > 0.3
    return np.stack(marked), letters
