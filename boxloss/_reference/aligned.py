"""The formulas for axis-aligned boxes with positive sides."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from boxloss._core.kinds import MIN_SIDE, sides


class Box(NamedTuple):
    left: Tensor
    top: Tensor
    right: Tensor
    bottom: Tensor
    w: Tensor
    h: Tensor


def _box(fmt: str, boxes: Tensor, origin: Tensor) -> Box:
    """Measured from `origin`, so that tiny boxes far away keep their size."""
    given, low = sides(fmt, boxes), boxes[..., :2] - origin
    if fmt == "cxcywh":
        low = low - given / 2
    high = boxes[..., 2:] - origin if fmt == "xyxy" else low + given
    size, centre = given.where(given >= MIN_SIDE, MIN_SIDE), (low + high) / 2
    low = torch.where(given < MIN_SIDE, centre - size / 2, low)
    high = torch.where(given < MIN_SIDE, centre + size / 2, high)
    return Box(*low.unbind(-1), *high.unbind(-1), *size.unbind(-1))


def read_pair(fmt: str, pred: Tensor, target: Tensor) -> list[Box]:
    return [_box(fmt, boxes, target[..., :2].detach()) for boxes in (pred, target)]


def _intersection(p: Box, t: Box) -> Tensor:
    w = p.right.minimum(t.right) - p.left.maximum(t.left)
    h = p.bottom.minimum(t.bottom) - p.top.maximum(t.top)
    return w.relu() * h.relu()


def _union(p: Box, t: Box, shared: Tensor) -> Tensor:
    return p.w * p.h + t.w * t.h - shared


def _enclosing(p: Box, t: Box) -> tuple[Tensor, Tensor]:
    w = p.right.maximum(t.right) - p.left.minimum(t.left)
    return w, p.bottom.maximum(t.bottom) - p.top.minimum(t.top)


def _over_diagonal(squared_length: Tensor, p: Box, t: Box) -> Tensor:
    w, h = _enclosing(p, t)
    return squared_length / (w**2 + h**2)


def _center_distance(p: Box, t: Box) -> Tensor:
    dx, dy = (p.left - t.left) + (p.right - t.right), (p.top - t.top) + (p.bottom - t.bottom)
    return _over_diagonal((dx**2 + dy**2) / 4, p, t)


def _aspect_mismatch(p: Box, t: Box) -> Tensor:
    return 4 / math.pi**2 * (torch.atan(t.w / t.h) - torch.atan(p.w / p.h)) ** 2


def iou(p: Box, t: Box) -> Tensor:
    shared = _intersection(p, t)
    return 1 - shared / _union(p, t, shared)


def coverage(p: Box, t: Box) -> Tensor:
    return 1 - _intersection(p, t) / (t.w * t.h)


def giou(p: Box, t: Box) -> Tensor:
    shared, (w, h) = _intersection(p, t), _enclosing(p, t)
    union = _union(p, t, shared)
    return 2 - shared / union - union / (w * h)


def diou(p: Box, t: Box) -> Tensor:
    return iou(p, t) + _center_distance(p, t)


def ciou(p: Box, t: Box) -> Tensor:
    missed, aspect = iou(p, t), _aspect_mismatch(p, t)
    trade_off = torch.where(aspect > 0, aspect / (missed.clamp(min=0) + aspect), 0).detach()
    return missed + _center_distance(p, t) + trade_off * aspect


def coiou(p: Box, t: Box, alpha: float) -> Tensor:
    shared = _intersection(p, t)
    overlap = shared * (alpha / _union(p, t, shared) + (1 - alpha) / (t.w * t.h))
    near = (p.left - t.left) ** 2 + (p.top - t.top) ** 2
    far = (p.right - t.right) ** 2 + (p.bottom - t.bottom) ** 2
    return 1 - (1 - _aspect_mismatch(p, t)) * overlap + _over_diagonal((near + far) / 4, p, t)
