"""Training batches, cut from a set that stays on the device."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from zoo.data.images import Images
from zoo.recipe import DataSpec

# Mirroring suits photographs, but would change the meaning of digits or of unknown data.
MIRRORED, ROTATED_DEGREES = ("cifar10", "cifar100"), {"cifar100": 15.0}


class TrainingSet:
    """With `augment`, images shift by up to an eighth of their side over a black border."""

    def __init__(self, images: Images, spec: DataSpec, augment: bool, device: torch.device) -> None:
        _, self.height, self.width = spec.shape
        self.border = min(self.height, self.width) // 8 if augment else 0
        self.mirrors = augment and spec.source.name in MIRRORED
        self.degrees = ROTATED_DEGREES.get(spec.source.name, 0) if augment else 0
        pixels = torch.tensor(images.pixels, device=device)
        self.padded = F.pad(pixels, [self.border] * 4).permute(0, 2, 3, 1).contiguous()
        self.labels = torch.tensor(images.labels, device=device)

    def __len__(self) -> int:
        return len(self.labels)

    def batch(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        count, device = len(rows), rows.device
        top, left = torch.randint(2 * self.border + 1, (2, count, 1, 1), device=device)
        down, across = torch.arange(self.height, device=device)[:, None], torch.arange(self.width, device=device)
        if self.mirrors:
            across = torch.where(torch.rand(count, 1, 1, device=device) < 0.5, across, across.flip(0))
        pixels = self.padded[rows[:, None, None], top + down, left + across].permute(0, 3, 1, 2)
        images = pixels / 255 if pixels.dtype == torch.uint8 else pixels
        return self._rotated(images) if self.degrees else images, self.labels[rows]

    def _rotated(self, images: Tensor) -> Tensor:
        angle = torch.empty(len(images), device=images.device).uniform_(-1, 1) * math.radians(self.degrees)
        cos, sin, zero = angle.cos(), angle.sin(), torch.zeros_like(angle)
        with torch.autocast(images.device.type, enabled=False):
            matrices = torch.stack([cos, -sin, zero, sin, cos, zero], 1).view(-1, 2, 3)
            grid = F.affine_grid(matrices, list(images.shape), align_corners=False)
            turned = F.grid_sample(images, grid, mode="nearest", align_corners=False)
        return turned.contiguous(memory_format=torch.channels_last)
