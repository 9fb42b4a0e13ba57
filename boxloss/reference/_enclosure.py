"""The generalised and distance forms of rotated IoU. docs/formulas.md derives the hull's area."""

import torch
from torch import Tensor

from boxloss.reference._rotated import Box, _intersection, _offset_along


def _overhang(offset: Tensor, excess: Tensor) -> Tensor:
    """How far one interval sticks out of another that is shorter by `excess`, at both ends."""
    zero = torch.zeros_like(offset)
    return (excess / 2 + offset).maximum(zero) + (excess / 2 - offset).maximum(zero)


def _shadows(box: Box, frame: Box) -> tuple[Tensor, Tensor]:
    """The lengths of `box` along the sides of `frame`."""
    cos, sin = (box.angle - frame.angle).cos().abs(), (box.angle - frame.angle).sin().abs()
    return box.w * cos + box.h * sin, box.w * sin + box.h * cos


def _overhangs(p: Box, t: Box) -> tuple[Tensor, Tensor]:
    (x, y), (w, h) = _offset_along(p, t, t), _shadows(p, t)
    return _overhang(x, w - t.w), _overhang(y, h - t.h)


def hull_area(p: Box, t: Box) -> Tensor:
    (x, y), (w, h), (over_w, over_h) = _offset_along(p, t, p), _shadows(t, p), _overhangs(p, t)
    on_pred = p.h * _overhang(x, p.w - w) + p.w * _overhang(y, p.h - h)
    return t.w * t.h + (t.h * over_w + t.w * over_h + on_pred) / 2


def squared_enclosing_diagonal(p: Box, t: Box) -> Tensor:
    over_w, over_h = _overhangs(p, t)
    return (t.w + over_w) ** 2 + (t.h + over_h) ** 2


def _shared_and_union(p: Box, t: Box) -> tuple[Tensor, Tensor]:
    shared = _intersection(p, t)
    return shared, p.w * p.h + (t.w * t.h - shared)


def rotated_giou(p: Box, t: Box) -> Tensor:
    shared, union = _shared_and_union(p, t)
    return 2 - shared / union - union / hull_area(p, t)


def rotated_diou(p: Box, t: Box) -> Tensor:
    shared, union = _shared_and_union(p, t)
    squared_offset = (p.x - t.x) ** 2 + (p.y - t.y) ** 2
    return 1 - shared / union + squared_offset / squared_enclosing_diagonal(p, t)
