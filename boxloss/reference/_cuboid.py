"""The formulas for upright 3-D boxes with positive sides."""

from typing import NamedTuple

from torch import Tensor

from boxloss.reference import _rotated
from boxloss.reference._enclosure import hull_area, squared_enclosing_diagonal


class Box(NamedTuple):
    footprint: _rotated.Box
    bottom: Tensor
    top: Tensor
    height: Tensor


def _volume(box: Box) -> Tensor:
    return box.footprint.w * box.footprint.h * box.height


def _shared_and_union(p: Box, t: Box) -> tuple[Tensor, Tensor]:
    height = (p.top.minimum(t.top) - p.bottom.maximum(t.bottom)).relu()
    shared = _rotated._intersection(p.footprint, t.footprint) * height
    return shared, _volume(p) + (_volume(t) - shared)


def _span(p: Box, t: Box) -> Tensor:
    return p.top.maximum(t.top) - p.bottom.minimum(t.bottom)


def iou3d(p: Box, t: Box) -> Tensor:
    shared, union = _shared_and_union(p, t)
    return 1 - shared / union


def giou3d(p: Box, t: Box) -> Tensor:
    shared, union = _shared_and_union(p, t)
    return 2 - shared / union - union / (hull_area(p.footprint, t.footprint) * _span(p, t))


def diou3d(p: Box, t: Box) -> Tensor:
    a, b, rise = p.footprint, t.footprint, ((p.bottom - t.bottom) + (p.top - t.top)) / 2
    squared_offset = (a.x - b.x) ** 2 + (a.y - b.y) ** 2 + rise**2
    return iou3d(p, t) + squared_offset / (squared_enclosing_diagonal(a, b) + _span(p, t) ** 2)
