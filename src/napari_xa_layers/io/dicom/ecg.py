"""The ECG recorded with a run, from a waveform or a retired curve."""

import numpy as np
from numpy.typing import NDArray

from napari_xa_layers.core.run import Ecg
from napari_xa_layers.io.dicom.header import Header, Tags
from napari_xa_layers.io.dicom.timing import date_time_ms
from napari_xa_layers.io.quantities import Times

Signal = NDArray[np.float64]

_CURVE_TYPES = ("u2", "i2", "f4", "f8", "i4")
_WAVEFORM_TYPES = {"SB": "i1", "UB": "u1", "SS": "i2", "US": "u2", "SL": "i4", "UL": "u4"}
#: A stated rate below this cannot be an ECG's: old cines put samples per frame there.
_LOWEST_RATE_PER_S = 100
_TYPICAL_INTERVAL_MS = 1000 / 15
_QRS_MS = 80
_SHORTEST_BEAT_MS = 280


def read_ecg(header: Header, times_ms: Times | None, count: int) -> Ecg | None:
    """R waves come from RWavePointer, else from the trace; either may be there alone."""
    if count < 2:
        return None
    frame_times = np.arange(count) * _TYPICAL_INTERVAL_MS if times_ms is None else times_ms
    order = "<" if header.is_little_endian else ">"
    trace = _waveform(header.tags, order) or _curve(header.tags, order)
    pointers = {int(n) - 1 for n in header.tags.numbers("RWavePointer") if 1 <= n <= count}
    if trace is None or len(trace[0]) < 2 or not np.isfinite(trace[0]).all():
        return Ecg(np.empty(0), np.empty(0), tuple(sorted(pointers))) if pointers else None
    samples, rate_per_s, start_ms = trace
    # The last frame lasts as long as the one before it.
    edges_ms = np.append(frame_times, 2 * frame_times[-1] - frame_times[-2])
    if times_ms is None or rate_per_s < _LOWEST_RATE_PER_S:
        rate_per_s, start_ms = 1000 * len(samples) / edges_ms[-1], 0
    sample_ms = start_ms + np.arange(len(samples)) * 1000 / rate_per_s
    positions = np.interp(sample_ms, edges_ms, np.arange(count + 1.0), np.nan, np.nan)
    if not pointers:
        peaks = positions[find_r_waves(samples, rate_per_s)]
        pointers = {min(round(peak), count - 1) for peak in peaks if np.isfinite(peak)}
    within = np.isfinite(positions)
    if not within.any() and not pointers:
        return None
    return Ecg(samples[within], positions[within], tuple(sorted(pointers)))


def find_r_waves(samples: Signal, rate_per_s: float) -> NDArray[np.intp]:
    """The sample of each QRS complex's largest swing, whichever way the lead points."""
    from scipy.ndimage import gaussian_filter1d, uniform_filter1d
    from scipy.signal import find_peaks

    width = max(1, round(_QRS_MS * rate_per_s / 1000))
    slope = gaussian_filter1d(samples, width / 10, order=1)
    steepness = np.sqrt(np.abs(uniform_filter1d(slope**2, width)))
    # Noise and a flat line have no burst that stands this far out.
    height = max(0.35 * np.quantile(steepness, 0.99), 3 * np.median(steepness), 1e-9)
    bursts, _ = find_peaks(steepness, height, distance=max(1, width * _SHORTEST_BEAT_MS / _QRS_MS))
    peaks = []
    for burst in bursts:
        start = max(0, burst - width)
        stretch = samples[start : burst + width]
        peaks.append(start + np.abs(stretch - np.median(stretch)).argmax())
    return np.array(peaks, np.intp)


def _values(data: object, dtype: str) -> Signal:
    if not isinstance(data, bytes):
        return np.empty(0)
    with np.errstate(invalid="ignore"):
        return np.frombuffer(data, dtype, len(data) // np.dtype(dtype).itemsize).astype(np.float64)


def _curve(tags: Tags, order: str) -> tuple[Signal, float, float] | None:
    for group in range(0x5000_0000, 0x5020_0000, 0x0002_0000):
        kind = int(tags.number(group + 0x0103) or 0)
        if tags.text(group + 0x0020).upper() != "ECG" or not 0 <= kind < len(_CURVE_TYPES):
            continue
        values = _values(tags.value(group + 0x3000), order + _CURVE_TYPES[kind])
        points = int(tags.number(group + 0x0010) or len(values))
        is_paired = tags.number(group + 0x0005) == 2 and len(values) >= 2 * points
        is_rate = tags.texts(group + 0x0030)[:1] == ["DPPS"]
        rate_per_s = next(iter(tags.numbers(group + 0x0114)), 0) if is_rate else 0
        return (values[1::2] if is_paired else values)[:points], rate_per_s, 0
    return None


def _waveform(tags: Tags, order: str) -> tuple[Signal, float, float] | None:
    for group in tags.items("WaveformSequence"):
        channel = _ecg_channel(group)
        channels = int(group.number("NumberOfWaveformChannels") or 1)
        dtype = _WAVEFORM_TYPES.get(group.text("WaveformSampleInterpretation"))
        if channel is None or dtype is None or channels < 1:
            continue
        samples = _values(group.value("WaveformData"), order + dtype)[channel::channels]
        first_frame_ms = date_time_ms(next(tags.for_frames()).text("FrameReferenceDateTime"))
        lead_ms = np.nan_to_num(first_frame_ms - date_time_ms(tags.text("AcquisitionDateTime")))
        start_ms = (group.number("MultiplexGroupTimeOffset") or 0) - lead_ms
        points = int(group.number("NumberOfWaveformSamples") or len(samples))
        return samples[:points], group.number("SamplingFrequency") or 0, float(start_ms)
    return None


def _ecg_channel(group: Tags) -> int | None:
    """Lead II if there is one, else any lead; never a pressure."""
    labels = []
    for channel in group.items("ChannelDefinitionSequence"):
        meanings = [code.text("CodeMeaning") for code in channel.items("ChannelSourceSequence")]
        labels.append(" ".join([*meanings, channel.text("ChannelLabel")]).upper().split())
    for wanted in ({"II"}, {"LEAD", "ECG", "EKG"}):
        for index, words in enumerate(labels):
            if wanted.intersection(words):
                return index
    is_ecg = "ECG" in group.text("MultiplexGroupLabel").upper()
    return 0 if is_ecg or not any(labels) else None
