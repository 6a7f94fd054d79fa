"""AVI and MP4 files, through PyAV."""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, check_size
from napari_xa_layers.core.run import RATE_OF_PLAYER, Run
from napari_xa_layers.io.arrays import as_viewers_show, grey_frames, to_grey
from napari_xa_layers.io.provenance import Provenance
from napari_xa_layers.io.quantities import places_by_times, plausible_times
from napari_xa_layers.io.sources import SourceFile

#: Decoded frames kept around the last one asked for, since most depend on those before them.
_CACHE_BYTES = 64 * 2**20
_FULL_RANGE = 2  # as FFmpeg numbers it
_STILL_BRANDS = (b"heic", b"heix", b"mif1", b"avif", b"M4A ")
#: FFmpeg's numbers for the orders of two fields.
_FIELD_ORDERS = (2, 3, 4, 5)
_INTERLACED = "The video is interlaced, so one field of each frame is used."
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}


def load_pyav() -> Any:
    try:
        import av
    except ImportError:
        raise InputError(
            "Videos need PyAV, which the video extra brings; add it with: pip install av"
        ) from None
    return av


def _opened(file: "BinaryIO | _Tape") -> Any:
    """Before version 19, PyAV must be told to pass over a title that is not UTF-8."""
    av = load_pyav()
    is_old = int(av.__version__.split(".")[0]) < 19
    return av.open(file, "r", **({"metadata_errors": "ignore"} if is_old else {}))


def recognises(head: bytes) -> bool:
    is_avi = head.startswith(b"RIFF") and head[8:12] == b"AVI "
    return is_avi or (head[4:8] == b"ftyp" and head[8:12] not in _STILL_BRANDS)


def read_provenance(path: Path) -> Provenance | None:
    try:
        with SourceFile(path).open() as file, _opened(file) as container:
            return Provenance.parse(container.metadata.get("comment"))
    except InputError:
        return None


def read(path: Path) -> Run:
    video = _Video(SourceFile(path, "The video"))
    provenance = read_provenance(path)
    times_ms, dtype = plausible_times(video.times_ms, video.shape[0]), video.frame(0).dtype
    run = Run(
        grey_frames(video.shape, dtype, video.frame),
        times_ms=None if provenance and not provenance.is_timed else times_ms,
        rate_source=RATE_OF_PLAYER,
        frame_places=places_by_times(times_ms),
        notes=(_INTERLACED,) if video.is_interlaced else (),
        full_scale=255.0 if dtype == np.uint8 else None,
        files=(video.source.path,),
    )
    return as_viewers_show(run, video.orientation, video.pixel_aspect)


class _Tape:
    """What a decoder reads. It keeps its place while the file is closed between two frames."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._place = file, 0

    def paused(self) -> Self:
        self._place = self._file.tell()
        return self

    def resumed_in(self, file: BinaryIO) -> Self:
        self._file = file
        file.seek(self._place)
        return self

    def read(self, size: int) -> bytes:
        return self._file.read(size)

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell()


class _Paused(NamedTuple):
    tape: _Tape
    #: The numbered frames that follow the one with this index.
    frames: Iterator[tuple[int, Any]]
    last: int


class _Video:
    """Decodes from the key frame before the one asked for, counting frames as they come."""

    def __init__(self, source: SourceFile) -> None:
        self.source = source
        self._lock = threading.Lock()
        self._cache: OrderedDict[int, Array] = OrderedDict()
        self._paused: _Paused | None = None
        with source.open() as file, _opened(file) as container:
            if not container.streams.video:
                raise InputError("The file holds no video.")
            stream = container.streams.video[0]
            if (codec := stream.codec_context) is None:
                raise EOFError
            check_size((stream.frames or 1, codec.height, codec.width))
            self._index(container, stream)
            self.pixel_aspect = 1 / float(stream.sample_aspect_ratio or 1)
            self.orientation = 1
            # Older versions of PyAV tell this only of each frame.
            self.is_interlaced = getattr(codec, "field_order", 0) in _FIELD_ORDERS
            self._palette = _avi_palette(source) if self._is_avi else None
            self.shape = (len(self.times_ms), codec.height, codec.width)
        self._capacity = max(2, _CACHE_BYTES // (self.shape[1] * self.shape[2]))

    def _index(self, container: Any, stream: Any) -> None:
        is_avi = container.format.name == "avi"  # it has times for decoding only
        stamps, keys, stored_count = [], [], 0
        for packet in container.demux(stream):
            if packet.is_corrupt:
                raise EOFError
            if packet.size:
                stamp = packet.dts if is_avi else packet.pts
                stored_count = stamp + 1 if is_avi else stored_count + 1
                stamps += [] if packet.is_discard else [stamp]
                keys += [stamp] if packet.is_keyframe else []
                check_size((len(stamps) or 1, 1, 1))
        is_short = stored_count < stream.frames
        if not stamps or (is_short and not (is_avi and self._has_declared_length())):
            raise EOFError
        self._stamps = np.sort(stamps)
        # Without display times, frames that are stored out of order can only be counted.
        self._must_count = is_avi and stream.codec_context.has_b_frames
        self._is_avi = is_avi
        self._keys = np.sort([] if self._must_count else keys)
        self.times_ms = self._stamps * float(stream.time_base) * 1000

    def _has_declared_length(self) -> bool:
        """An AVI file counts dropped frames too, so only its length shows that it is cut."""
        with self.source.open() as file:
            return 8 + int.from_bytes(file.read(8)[4:], "little") == self.source.size

    def frame(self, index: int) -> Array:
        with self._lock, self.source.open() as file:
            if index not in self._cache:
                self._decode(file, index)
            return self._cache[index].copy()

    def _decode(self, file: BinaryIO, wanted: int) -> None:
        """Go on from the last frame that was decoded, unless a key frame is nearer."""
        paused, self._paused = self._paused, None  # after an error, it starts anew
        key = self._keys[self._keys <= self._stamps[wanted]].max(initial=self._stamps[0])
        if paused and paused.last < wanted and self._stamps[paused.last + 1] >= key:
            tape, frames, kept = paused.tape.resumed_in(file), paused.frames, 1
        else:
            tape = _Tape(file)
            # Whoever steps back will want the frames before this one too.
            is_stepping_back = any(wanted + step in self._cache for step in (1, 2))
            kept = self._capacity // 2 if is_stepping_back else 1
            frames = self._decode_towards(tape, wanted)
        for index, frame in frames:
            self.is_interlaced |= index == 0 and bool(frame.interlaced_frame)
            if index > wanted - kept:
                self._keep(index, frame)
            if index >= wanted:
                self._paused = _Paused(tape.paused(), frames, index)
                return

    def _keep(self, index: int, frame: Any) -> None:
        grey, has_fields = _grey_levels(frame, self._palette), frame.interlaced_frame
        self._cache[index] = _upper_field(grey) if self.is_interlaced or has_fields else grey
        self.orientation = _orientation(frame)
        self._cache.move_to_end(index)
        if len(self._cache) > self._capacity:
            self._cache.popitem(last=False)

    def _decode_towards(self, tape: "_Tape", wanted: int) -> Iterator[tuple[int, Any]]:
        stream = (container := _opened(tape)).streams.video[0]
        stream.codec_context.options = {"err_detect": "explode"}  # never conceal damage
        earlier_keys = self._keys[self._keys <= self._stamps[wanted]]
        if len(earlier_keys) > 1:
            container.seek(int(earlier_keys[-1]), stream=stream)
        index = None
        for packet in container.demux(stream):
            if self._is_avi and index is None:
                index = int(np.searchsorted(self._stamps, packet.dts))
            for frame in packet.decode():
                if not self._is_avi:
                    index = int(np.flatnonzero(self._stamps == frame.pts)[0])
                if frame.is_corrupt or index is None:
                    raise EOFError
                yield index, frame
                index += 1


def _orientation(frame: Any) -> int:
    """The display matrix as an EXIF orientation."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return 1
    a, b, _, c, d = np.rint(np.frombuffer(matrix, np.int32)[:5] / 2**16).astype(int).tolist()
    return _ORIENTATIONS.get((a, b, c, d), 1)


def _upper_field(frame: Array) -> Array:
    """The two fields were taken at different times, so the odd rows are made of the even ones."""
    field = np.pad(frame[::2].astype(np.float32), [(1, 2), (0, 0)], "edge")
    between = (9 * (field[1:-2] + field[2:-1]) - field[:-3] - field[3:]) / 16  # cubic
    whole = frame.copy()
    whole[1::2] = np.rint(between[: len(frame) // 2]).clip(frame.min(), frame.max())
    return whole


def _avi_palette(source: SourceFile) -> Array | None:
    """The grey level of each index in an 8-bit AVI's header, which PyAV does not pass on."""
    with source.open() as file:
        head = file.read(2**14)
    start = head.find(b"strf") + 8
    table = head[start + 40 : start + int.from_bytes(head[start - 4 : start], "little")]
    if head[start + 14 : start + 16] != b"\x08\x00" or len(table) < 8:
        return None
    blue_green_red = np.frombuffer(table.ljust(1024, b"\0")[:1024], np.uint8).reshape(1, 256, 4)
    return np.asarray(to_grey(blue_green_red[..., 2::-1])[0])


def _grey_levels(frame: Any, palette: Array | None) -> Array:
    if frame.format.has_palette and palette is not None:
        return np.asarray(palette[frame.to_ndarray()[0]])
    bits = max(component.bits for component in frame.format.components)
    if frame.format.has_palette or (frame.format.is_rgb and bits <= 8):
        return to_grey(frame.to_ndarray(format="rgb24"))
    if frame.format.is_rgb:
        green, blue, red = (_plane(frame.reformat(format=f"gbrp{bits}le"), i) for i in range(3))
        return to_grey(np.dstack([red, green, blue]))
    # The luma is read as it lies: asked for grey, some versions of PyAV clip a full range.
    name = frame.format.name
    if not name.startswith(("gray", "yuv", "nv")):  # packed, or of one bit
        frame = frame.reformat(format="yuv444p" if bits <= 8 else f"yuv444p{bits}le")
    luma, bits = _plane(frame, 0), max(bits, 8)
    if name.startswith(("gray", "yuvj")) or frame.color_range == _FULL_RANGE:
        return luma
    # Other video stores black as 16 and white as 235, or their multiples.
    black, span, white = 16 << (bits - 8), 219 << (bits - 8), 2**bits - 1
    if bits == 8:  # the same as the table below, in a sixth of the time
        above_black = (luma.clip(black, black + span) - black).astype(np.uint16)
        return np.asarray((above_black * white + span // 2) // span, np.uint8)
    levels = np.rint((np.arange(white + 1) - black) * white / span).clip(0, white)
    return np.asarray(levels.astype(luma.dtype).take(luma, mode="clip"))


def _plane(frame: Any, number: int) -> Array:
    plane, order = frame.planes[number], ">" if frame.format.is_big_endian else "<"
    dtype = np.dtype(f"{order}u2" if frame.format.components[0].bits > 8 else "u1")
    rows = np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width]
    # Uncompressed AVI frames lie bottom-up in memory.
    return rows[:: -1 if plane.line_size < 0 else 1].astype(dtype.newbyteorder("="))
