"""Seeded boxes and their units, for the benchmarks and the tests."""

import math

import torch
from torch import Tensor


def synthetic_boxes(count: int, seed: int = 0) -> Tensor:
    """Rotated boxes in an 800-pixel image, 8 to 160 pixels across, with aspect ratios up to 8."""
    x, y, size, aspect, angle = torch.rand(5, count, generator=torch.Generator().manual_seed(seed))
    size, stretch = 8 * 20**size, 8 ** (aspect - 0.5)
    return torch.stack((800 * x, 800 * y, size * stretch, size / stretch, math.pi * angle - 1.5), 1)


def sample(boxes: Tensor | None, count: int, seed: int = 0) -> Tensor:
    """`count` of the boxes, or synthetic ones."""
    if boxes is None:
        return synthetic_boxes(count, seed)
    return boxes[torch.randint(len(boxes), (count,), generator=torch.Generator().manual_seed(seed))]


def jittered(boxes: Tensor, spread: float = 0.15, seed: int = 1) -> Tensor:
    """What a half-trained detector would predict for these targets."""
    noise = spread * torch.randn(boxes.shape, generator=torch.Generator().manual_seed(seed))
    centre, size, angle = boxes.split(2, -1)
    shift = noise[..., :2] * size.prod(-1, keepdim=True).sqrt()
    return torch.cat((centre + shift, size * noise[..., 2:4].exp(), angle + noise[..., 4:]), -1)


def in_format(boxes: Tensor, fmt: str) -> Tensor:
    """From "cxcywha". The axis-aligned formats drop the angle."""
    centre, size, angle = boxes.split(2, -1)
    columns = {
        "cxcywha": (centre, size, angle),
        "cxcywhr": (centre, size, -angle.rad2deg()),
        "cxcywh": (centre, size),
        "xywh": (centre - size / 2, size),
        "xyxy": (centre - size / 2, centre + size / 2),
    }
    return torch.cat(columns[fmt], -1)


def gradient_errors(actual: Tensor, expected: Tensor, boxes: Tensor, fmt: str) -> Tensor:
    """Each row's error over its norm, with lengths measured in box sides."""
    size = boxes[:, 2:4] - boxes[:, :2] if fmt == "xyxy" else boxes[:, 2:4]
    size = size.double().abs()
    if boxes.shape[1] == 4:
        units = size.repeat(1, 2)
    else:
        radian = torch.full_like(size[:, :1], 57.3 if fmt == "cxcywhr" else 1)
        units = torch.cat((size.prod(1, keepdim=True).sqrt().expand(-1, 2), size, radian), 1)
    # The floor is where float32 runs out.
    return ((actual - expected) * units).norm(dim=1) / ((expected * units).norm(dim=1) + 1e-30)
