"""A few small synthetic runs, for trying a study before annotating any."""

import os
from pathlib import Path

from PIL import Image

from napari_xa_layers.core.files import refuse_existing
from napari_xa_layers.phantom import make_phantom

_SIDE_PX, _FRAME_COUNT, _ANNOTATED_FRAMES = 96, 16, (11, 13)


def write_example_runs(folder: str | os.PathLike[str], count: int = 3) -> Path:
    """Write small annotated runs of the phantom, in the layout that a study reads.

    Parameters
    ----------
    folder : str or Path
        Each run gets a subfolder here, with `frames/` and `centrelines/`. None is replaced.
    count : int
        The number of runs.

    Returns
    -------
    Path
        The folder. PNG files hold no spacing, so give the study `spacing_mm=1.5`.

    Examples
    --------
    >>> from napari_xa_layers import study
    >>> runs = study.write_example_runs("runs", count=2)
    >>> sorted(path.name for path in runs.iterdir())
    ['phantom-1', 'phantom-2']
    """
    root = Path(folder).expanduser()
    runs = {seed: root / f"phantom-{seed}" for seed in range(1, count + 1)}
    refuse_existing(runs.values())
    for seed, run in runs.items():
        phantom = make_phantom(seed, size_px=_SIDE_PX, frame_count=_FRAME_COUNT, injection_at_s=0)
        for name, images, indices in (
            ("frames", phantom.run.frames, range(_FRAME_COUNT)),
            ("centrelines", phantom.centrelines, _ANNOTATED_FRAMES),
        ):
            (run / name).mkdir(parents=True)
            for index in indices:
                Image.fromarray(images[index]).save(run / name / f"{index:03d}.png")
    return root
