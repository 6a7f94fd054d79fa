"""The motions that a user gives for a run: landmarks, and motions from a file."""

from dataclasses import dataclass, field, replace

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.separation.motion.checks import MAX_LAYERS
from napari_xa_layers.separation.motion.fields import Motion, Shape
from napari_xa_layers.separation.motion.landmarks import MAX_LANDMARKS, Landmark, motion_of


@dataclass(eq=False)
class Guide:
    """One layer of the user's own: it follows its landmarks, or a motion that was loaded."""

    name: str
    loaded: Motion | None = None
    landmarks: dict[int, Landmark] = field(default_factory=dict)

    @property
    def title(self) -> str:
        count = len(self.landmarks)
        return self.name if self.loaded else f"{self.name}: {count} landmark{'s' * (count != 1)}"


@dataclass(frozen=True)
class GivenMotions:
    """What the guides say at one moment, for another thread to use."""

    sources: tuple[Motion | tuple[Landmark, ...], ...] = ()
    #: Whether more motions are looked for.
    automatic: bool = True

    def motions(self, frame_shape: Shape) -> list[Motion]:
        return [
            source if isinstance(source, Motion) else motion_of(source, frame_shape)
            for source in self.sources
        ]


class MotionGuides:
    """They last as long as the run is open, whatever happens to docks and layers."""

    def __init__(self) -> None:
        self.guides: list[Guide] = []
        self._automatic = True
        self._made = 0

    @property
    def given(self) -> GivenMotions:
        sources = (guide.loaded or tuple(guide.landmarks.values()) for guide in self.guides)
        given = GivenMotions(tuple(filter(None, sources)))
        return replace(given, automatic=self._automatic or not given.sources)

    def set_automatic(self, automatic: bool) -> None:
        self._automatic = automatic

    def add_for_landmarks(self) -> Guide:
        self._check_room(len(self.guides) + 1)
        self._made += 1
        self.guides.append(Guide(f"Layer {self._made}"))
        return self.guides[-1]

    def set_loaded(self, motions: list[Motion]) -> None:
        """Use a file's motions in place of an earlier file's and of the automatic ones."""
        kept = [guide for guide in self.guides if not guide.loaded]
        self._check_room(len(kept) + len(motions))
        self.guides = kept + [Guide(f"Loaded motion {n}", m) for n, m in enumerate(motions, 1)]
        self.set_automatic(False)

    def remove(self, guide: Guide) -> None:
        self.guides.remove(guide)
        self.set_automatic(self._automatic or not self.guides)

    def set_landmark(self, guide: Guide, key: int, landmark: Landmark | None) -> None:
        """Add, replace or, with None, remove a landmark."""
        if landmark is None:
            guide.landmarks.pop(key, None)
        elif key in guide.landmarks or len(guide.landmarks) < MAX_LANDMARKS:
            guide.landmarks[key] = landmark
        else:
            raise InputError(f"A layer can have up to {MAX_LANDMARKS} landmarks.")

    def _check_room(self, count: int) -> None:
        if count >= MAX_LAYERS:  # the still layer is one
            raise InputError(f"There can be up to {MAX_LAYERS - 1} layers of your own.")
