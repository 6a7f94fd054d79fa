"""`xa-layers train`."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from napari_xa_layers.annotation.exchange.training_pairs import TrainingPairs
from napari_xa_layers.cli.options import Output, Overwrite
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.files import atomic_file, refuse_existing
from napari_xa_layers.core.frames import Mask
from napari_xa_layers.core.progress import progress_bar
from napari_xa_layers.io.read.stills import Still
from napari_xa_layers.vessels.exposure import Exposure
from napari_xa_layers.vessels.finding import find_vessels
from napari_xa_layers.vessels.segmentation.finder_model import FinderModel, load_model
from napari_xa_layers.vessels.segmentation.masks import Agreement


def train(
    pairs: Path,
    /,
    *,
    output: Output,
    model: Path | None = None,
    steps: int = 600,
    seed: int = 0,
    overwrite: Overwrite = False,
) -> None:
    """Fine-tune the vessel finder on reviewed pairs, and report Dice on pairs that it kept out.

    Parameters
    ----------
    pairs
        A folder of pictures with their masks, such as segment writes. Masks that its masks.csv
        marks as not reviewed are skipped.
    output
        The file to write. Its name must end in .onnx.
    model
        Go on from this earlier result of train. By default, training starts from the built-in
        finder.
    steps
        How long to train. Each step learns from four random parts of your pictures.
    seed
        The number that fixes those random choices, so that a training can be repeated.
    """
    if steps < 1 or seed < 0:
        raise InputError("--steps must be 1 or more, and --seed 0 or more.")
    if output.suffix.lower() != ".onnx":
        raise InputError("The output's name must end in .onnx.")
    if not overwrite:
        refuse_existing([output])
    start, split = load_model(model), TrainingPairs.in_folder(pairs)
    if not (find_spec("torch") and find_spec("onnx")):
        raise InputError('Training needs PyTorch; run pip install "napari-xa-layers[train]".')
    from napari_xa_layers.vessels.segmentation.fine_tuning import fine_tuned

    print(
        f"Learning from {len(split.learning)} pairs and keeping out {len(split.kept_out)}; "
        f"{split.skipped_count} pictures have no reviewed mask."
    )
    before = _mean_dice(start, split.kept_out)
    with atomic_file(output, overwrite=overwrite) as partial, progress_bar("Training") as progress:
        examples = ((Exposure.of_run(s.run, 0), mask) for s, mask in _with_masks(split.learning))
        tuned = fine_tuned(start, examples, steps, seed, progress)
        after = _mean_dice(tuned, split.kept_out)
        partial.write_bytes(tuned.onnx_bytes)
        progress(1)
    print(f"Dice on the pairs kept out: {before:.3f} before, {after:.3f} after.")
    if not split.is_split_by_patient:
        print("A patient may have pairs on both sides, which would overstate the gain.")
    if after <= before:
        print("The new model is no better on them; keep the old one, or review more pairs.")
    print(f'Wrote {output.name}, which results call "{tuned.name}".')


def _with_masks(stills: Sequence[Still]) -> Iterator[tuple[Still, Mask]]:
    return ((still, mask) for still in stills if (mask := still.mask) is not None)


def _mean_dice(model: FinderModel, stills: Sequence[Still]) -> float:
    """Two empty masks agree."""
    found = ((find_vessels(s.run, frame=0, model=model), mask) for s, mask in _with_masks(stills))
    scores = (Agreement.of(*masks).dice for masks in found)
    return float(np.mean([1 if dice is None else dice for dice in scores]))
