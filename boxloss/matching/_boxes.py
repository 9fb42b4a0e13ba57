"""The few operations on "xyxy" boxes that matching needs."""

import torch
from torch import Tensor

import boxloss


def centres(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sizes(boxes: Tensor) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def around(centre: Tensor, size: Tensor) -> Tensor:
    return torch.cat((centre - size / 2, centre + size / 2), -1)


def scaled(boxes: Tensor, factor: float | Tensor) -> Tensor:
    return around(centres(boxes), sizes(boxes) * factor)


def clipped(boxes: Tensor, size: tuple[int, int]) -> Tensor:
    """Boxes or points."""
    return boxes.clamp(min=0).minimum(boxes.new_tensor(size).repeat(boxes.shape[-1] // 2))


def best_distinct(boxes: Tensor, scores: Tensor, count: int, most_iou: float) -> Tensor:
    """Up to `count` boxes, best first, none overlapping a better one by more than `most_iou`."""
    return boxes[boxloss.nms(boxes, scores, most_iou, max_kept=count)]
