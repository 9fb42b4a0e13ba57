"""The formulas for quadrilaterals. docs/formulas.md derives the shared area."""

from typing import NamedTuple

import torch
from torch import Tensor

_MIN_AREA = 1e-14
# An upright edge has no height at a given x. After this shear, which keeps areas, none is upright.
_SHEAR = 0.41830127018922193


class Box(NamedTuple):
    """[..., 4] corners. No edges cross, and they wind from +x towards +y."""

    x: Tensor
    y: Tensor


def _next(corners: Tensor) -> Tensor:
    return torch.cat((corners[..., 1:], corners[..., :1]), -1)


def _exchanged(box: Box, where: Tensor, first: int, second: int) -> Box:
    order = [{first: second, second: first}.get(corner, corner) for corner in range(4)]
    x, y = (torch.stack([at[..., corner] for corner in order], -1) for at in box)
    return Box(torch.where(where[..., None], x, box.x), torch.where(where[..., None], y, box.y))


def area(box: Box) -> Tensor:
    x, y = (at[..., 2:] - at[..., :2] for at in box)
    return (x[..., 0] * y[..., 1] - y[..., 0] * x[..., 1]) / 2


def outline(boxes: Tensor) -> Box:
    """From corners in any order. An outline that crosses or touches itself becomes its hull."""
    box = Box(boxes[..., 0::2], boxes[..., 1::2])
    dx, dy = (_next(at.detach()) - at.detach() for at in box)
    ways = (dx * _next(dy) - dy * _next(dx)).sign()  # of the turns at corners 1, 2, 3 and 0
    first, last = ways[..., 3] * ways[..., 0], ways[..., 1] * ways[..., 2]
    crossing = (ways.amin(-1) * ways.amax(-1) < 0) & (first * last >= 0)
    starts_on_hull = first.maximum(last) > 0
    box = _exchanged(box, crossing & starts_on_hull, 2, 3)
    box = _exchanged(box, crossing & ~starts_on_hull, 1, 2)
    return _exchanged(box, area(box) < 0, 1, 3)


def _edges(box: Box, origin: Box, dim: int) -> tuple[Tensor, ...]:
    """Each edge's start, run and rise, along `dim` of the 4 by 4 pairs of edges."""
    y = box.y - origin.y[..., :1].detach()
    x = box.x - origin.x[..., :1].detach() + _SHEAR * y
    run = _next(x) - x
    run = torch.where(run.abs() < 1e-25, run - run.detach() + 1e-25, run)
    return tuple(part.unsqueeze(-1 if dim == -2 else -2) for part in (x, y, run, _next(y) - y))


def _intersection(p: Box, t: Box) -> Tensor:
    """The signed sum, over pairs of edges, of the area by which the target's lies above."""
    (x, y, run, rise), (tx, ty, t_run, t_rise) = _edges(p, t, -2), _edges(t, t, -1)
    start = ((tx - x) / run).clamp(0, 1)
    end = _next(start)
    first, last = (
        ty + (x + place * run - tx) / t_run * t_rise - (y + place * rise) for place in (start, end)
    )
    zero = torch.zeros_like(first)
    above, both = first.maximum(zero) + last.maximum(zero), first.abs() + last.abs()
    covered = torch.where(both > 0, above / torch.where(both > 0, both, 1), 0.5)
    inner = (start - end) * covered * run.detach().sign()
    shared = (inner * above * run).sum((-2, -1)) / 2

    # Rounding is cut off without cutting the gradient.
    noise = 16 * torch.finfo(shared.dtype).eps
    apart = (inner.sum(-1).abs() < noise).all(-1) & (shared <= area(t) / 2)
    for ours, theirs in zip(p, t, strict=True):
        apart = apart | (ours.amin(-1) >= theirs.amax(-1)) | (theirs.amin(-1) >= ours.amax(-1))
    shared = shared + (shared.minimum(area(p)).minimum(area(t)).clamp(min=0) - shared).detach()
    return torch.where(apart, 0, shared)


def quad_iou(p: Box, t: Box) -> Tensor:
    shared = _intersection(p, t)
    iou = shared / (area(p) + (area(t) - shared)).clamp(min=_MIN_AREA)
    same = [((p.x.roll(i, -1) == t.x) & (p.y.roll(i, -1) == t.y)).all(-1) for i in range(4)]
    return torch.where(torch.stack(same).any(0), 0, 1 - iou)
