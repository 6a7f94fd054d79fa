"""Rebuild the network that marks lesions in whole frames, on one core of a CPU.

    python training/lesion_map.py DATA/stills src/napari_xa_layers/vessels/lesions/lesion_map.onnx

It starts from the first layers of an ImageNet ResNet-18, which it downloads from Hugging Face.
docs/reference/vessel-finder.md describes the result, and train.py the folder.
"""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from labels import boxed_frames, dilated, load_training_frames
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional
from train import fit, parse_arguments

from napari_xa_layers.vessels.network_input import LESION_MAP_STEP_PX, lesion_planes
from napari_xa_layers.vessels.segmentation.finder import detect

BATCH, SIDE_PX = 14, 160
#: The weights of a vessel beside a lesion, of one in a clip that has no box, and of the background.
BESIDE_WEIGHT, UNBOXED_WEIGHT, BACKGROUND_WEIGHT = 0.1, 0.7, 0.03
PACE = 1.5e-3


class Block(nn.Module):
    """Its parts have the names of the pretrained weights."""

    def __init__(self, inputs, outputs):
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(outputs), nn.BatchNorm2d(outputs)
        narrowing = nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential(*narrowing[: 2 * (stride - 1)])

    def forward(self, features):
        inner = self.bn1(self.conv1(features)).relu()
        return (self.downsample(features) + self.bn2(self.conv2(inner))).relu()


class LesionMapNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(2, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Block(64, 64), Block(64, 64))
        self.layer2 = nn.Sequential(Block(64, 128), Block(128, 128))
        self.layer3 = nn.Sequential(Block(128, 256))
        self.coarse, self.fine = nn.Conv2d(256, 64, 1), nn.Conv2d(128, 64, 1)
        self.head = nn.Conv2d(64, 1, 3, padding=1)
        nn.init.constant_(self.head.bias, -2.5)
        weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
        grey = weights["conv1.weight"].sum(1, keepdim=True)
        self.load_state_dict(weights | {"conv1.weight": torch.cat([grey, 0 * grey], 1)}, False)

    def forward(self, planes):
        start = functional.max_pool2d(self.bn1(self.conv1(planes)).relu(), 3, 2, 1)
        features = self.layer2(self.layer1(start))
        context = functional.interpolate(self.coarse(self.layer3(features)), scale_factor=2)
        return self.head((self.fine(features) + context).relu())


@dataclass
class Marked:
    planes: np.ndarray
    #: (Y, X, 2), up to 255: whether a pixel lies on a lesion, and its weight.
    truth: np.ndarray
    #: Some pixels of the lesions, and some of all vessels.
    places: tuple[np.ndarray, np.ndarray]


def marked(frame, outline, is_box):
    found = detect(frame.astype(np.float32))
    planes, is_vessel = lesion_planes(found.detail, found.vessel), found.vessel > 0
    is_lesion = outline & is_vessel if is_box else outline
    weights = np.where(is_vessel, UNBOXED_WEIGHT if is_box else 1, BACKGROUND_WEIGHT)
    weights = np.where(dilated(outline, 8), BESIDE_WEIGHT * is_vessel, weights)
    truth = np.uint8(255 * np.dstack([is_lesion, np.maximum(weights, is_lesion)]))
    places = np.argwhere(is_lesion)[::5], np.argwhere(is_vessel)[::40]
    return Marked(planes.astype(np.float16), truth, places)


def training_frames(stills):
    frames = [
        *(
            marked(e.frame, e.lesions, False)
            for e in load_training_frames(stills)
            if e.lesions is not None
        ),
    ]
    for frame, ((top, left), (bottom, right)) in boxed_frames(stills.parent / "lesion-runs"):
        box = np.zeros(frame.shape, bool)
        box[top : bottom + 1, left : right + 1] = True
        frames.append(marked(frame, box, True))
    return [frame for frame in frames if all(map(len, frame.places))]


def sample(rng, frame):
    centre = rng.choice(frame.places[rng.integers(2)]) + rng.uniform(-45, 45, 2)
    turn = rng.uniform(-180, 180) if rng.random() < 0.5 else rng.normal(0, 15)
    warp = cv2.getRotationMatrix2D((0, 0), turn, np.exp(rng.uniform(-0.3, 0.35)))
    warp[:, 0] *= rng.choice([-1, 1], p=[0.3, 0.7])
    warp[:, 2] = SIDE_PX / 2 - warp[:, :2] @ centre[::-1]
    detail, vessel, truth = (
        cv2.warpAffine(image, warp, (SIDE_PX,) * 2)
        for image in (*frame.planes.astype(np.float32), frame.truth)
    )
    detail *= np.exp(rng.normal(0, 0.15))
    if rng.random() < 0.3:
        detail = cv2.GaussianBlur(detail, (0, 0), rng.uniform(0.5, 1.4))
    detail += rng.uniform(0, 0.3) * rng.standard_normal(detail.shape, np.float32)
    return np.array([detail, vessel]), *np.float32(truth.transpose(2, 0, 1)) / 255


def main():
    arguments = parse_arguments(__doc__, step_count=5000)
    frames, network = training_frames(arguments.stills), LesionMapNet()

    def loss_at(step, rng):
        crops = [sample(rng, frames[at]) for at in rng.integers(len(frames), size=BATCH)]
        planes, targets, weights = (torch.from_numpy(np.stack(x)) for x in zip(*crops, strict=True))
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(planes.contiguous(memory_format=torch.channels_last)).float()
        logits = functional.interpolate(logits, scale_factor=LESION_MAP_STEP_PX, mode="bilinear")
        entropy = functional.binary_cross_entropy_with_logits(logits[:, 0], targets, weights)
        return entropy / weights.mean()

    # Muon's steps would soon wipe out what the pretrained weights know.
    optimiser = torch.optim.AdamW(network.parameters(), PACE, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, PACE, arguments.steps, pct_start=0.05)
    fit(network, loss_at, arguments, steppers=[optimiser, schedule])


if __name__ == "__main__":
    main()
