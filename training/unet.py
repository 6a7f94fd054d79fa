"""The network: a U-Net that works at half the frame's size and gives logits for each pixel."""

import torch
from torch import nn
from torch.nn import functional


def _convolution(inputs, outputs, size=3, stride=1):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class UNet(nn.Module):
    """Takes (N, channels, Y, X), with sides that are multiples of 32."""

    def __init__(self, channels, classes, widths, head_size=3):
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(_convolution(inputs, outputs, size, 2), _convolution(outputs, outputs))
            for inputs, outputs, size in zip(
                (channels, *widths), widths, (6, 3, 3, 3, 3), strict=False
            )
        )
        self.bottom = _convolution(widths[-1], widths[-1])
        finer, coarser = widths[-2::-1], widths[:0:-1]
        self.narrow = nn.ModuleList(
            nn.Conv2d(inputs, outputs, 1) for inputs, outputs in zip(coarser, finer, strict=True)
        )
        self.up = nn.ModuleList(
            nn.Sequential(
                *(_convolution(width, width) for _ in range(1 if width == widths[0] else 2))
            )
            for width in finer
        )
        self.head = nn.Conv2d(widths[0], classes * 4, head_size, padding=head_size // 2)
        nn.init.constant_(self.head.bias, -3)

    def forward(self, image):
        return functional.pixel_shuffle(self.head(self.features(image)[-1]), 2)

    def features(self, image):
        """What each step of the way up gives; the last is half the image's size."""
        skips = []
        for step in self.down:
            skips.append(image := step(image))
        levels = [skips.pop() + self.bottom(image)]
        for narrow, step in zip(self.narrow, self.up, strict=True):
            coarse = functional.interpolate(narrow(levels[-1]), scale_factor=2)
            levels.append(step(skips.pop() + coarse))
        return levels


class Muon(torch.optim.Optimizer):
    """Momentum whose step is made orthogonal; it needs fewer steps than Adam on a CPU's budget."""

    def __init__(self, weights, lr, decay):
        super().__init__(weights, {"lr": lr, "decay": decay})

    @torch.no_grad()
    def step(self):
        (group,) = self.param_groups
        for weight in group["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            momentum.lerp_(weight.grad, 0.08)
            step = weight.grad.lerp(momentum, 0.92).flatten(1)
            step = (step / (step.norm() + 1e-12)).bfloat16()
            for _ in range(5):  # Newton–Schulz, which draws all singular values towards 1
                gram = step @ step.T
                step = 3.4445 * step + (2.0315 * gram @ gram - 4.775 * gram) @ step
            weight.mul_(1 - group["lr"] * group["decay"])
            weight.sub_(step.reshape(weight.shape), alpha=group["lr"])
