"""The rules that hold for every loss and overlap, around the formulas."""

import math
from typing import Any, cast

import torch
from torch import Tensor

from boxloss import _modes
from boxloss._checks import arithmetic_dtype, check_pairs, working_dtype
from boxloss._formats import unwrap_pairs
from boxloss._spec import MIN_SIDE, ROTATED_FORMATS, LossSpec
from boxloss._targets import raise_on_negative_target, sides
from boxloss._weighting import weigh_and_reduce
from boxloss.reference import _aligned, _rotated

_LOWEST = {"giou": -1.0, "diou": -1.0, "ciou": -1.5}
# The others have a kink at a match. These keep their curvature there.
_SMOOTH_AT_MATCH = ("mkiou", "gaussian_angle", "kfiou", "kld")


def _raised(size: Tensor) -> Tensor:
    return torch.where(size < MIN_SIDE, MIN_SIDE, size)


def rotated_box(fmt: str, boxes: Tensor, size: Tensor) -> _rotated.Box:
    angle = boxes[..., 4] if fmt == "cxcywha" else boxes[..., 4].fmod(360) * (-math.pi / 180)
    return _rotated.Box(boxes[..., 0], boxes[..., 1], size[..., 0], size[..., 1], angle)


def _aligned_box(fmt: str, boxes: Tensor, origin: Tensor) -> _aligned.Box:
    """Measured from `origin`, so that tiny boxes far away keep their size."""
    given, low = sides(fmt, boxes), boxes[..., :2] - origin
    if fmt == "cxcywh":
        low = low - given / 2
    high = boxes[..., 2:] - origin if fmt == "xyxy" else low + given
    size, centre = _raised(given), (low + high) / 2
    low = torch.where(given < MIN_SIDE, centre - size / 2, low)
    high = torch.where(given < MIN_SIDE, centre + size / 2, high)
    return _aligned.Box(*low.unbind(-1), *high.unbind(-1), *size.unbind(-1))


def _formula(spec: LossSpec, pred: Tensor, target: Tensor) -> Tensor:
    if spec.fmt in ROTATED_FORMATS:
        formula = getattr(_rotated, spec.name)
        both: list[Any] = [rotated_box(spec.fmt, b, _raised(b[..., 2:4])) for b in (pred, target)]
    else:
        formula = getattr(_aligned, spec.name)
        both = [_aligned_box(spec.fmt, b, target[..., :2].detach()) for b in (pred, target)]
    return cast(Tensor, formula(*both, *spec.options))


def _per_pair(spec: LossSpec, pred: Tensor, target: Tensor, mask: Tensor | None) -> Tensor:
    dtype = arithmetic_dtype(pred, target, mask)
    pred, target = torch.broadcast_tensors(
        *(boxes.to(working_dtype(boxes)) for boxes in (pred, target))
    )
    pred_size, target_size = sides(spec.fmt, pred), sides(spec.fmt, target)
    counted = ~((pred_size <= 0) | (target_size <= 0)).any(-1) if mask is None else mask != 0
    sound = (pred.isfinite() & target.isfinite()).all(-1) & (target_size > 0).all(-1)

    # NaN in the value and in every column's gradient, for bad pairs that count.
    poisoned = (counted & ~sound)[..., None]
    poison = (torch.where(poisoned, pred + target, 0) * torch.where(poisoned, math.nan, 0)).sum(-1)

    # Pairs that are left out are replaced, so that not even a NaN flows back through them.
    unit_box = torch.arange(pred.shape[-1], device=pred.device) // 2 == 1
    pred, target = (boxes.where((counted & sound)[..., None], unit_box) for boxes in (pred, target))
    loss, match = _formula(spec, pred, target), (pred == target).all(-1)
    if spec.name not in _SMOOTH_AT_MATCH:
        loss = torch.where(match, loss.detach(), loss)
    if spec.similarity:
        return torch.where(counted, 1 - loss + poison, _LOWEST.get(spec.name, 0.0)).to(dtype)
    if spec.name != "gaussian_angle":
        missing = (MIN_SIDE - sides(spec.fmt, pred)).relu().sum(-1)
        longer = torch.maximum(*_raised(sides(spec.fmt, target)).unbind(-1))
        loss = loss + torch.where(match, 0, missing / longer)
    return torch.where(counted, loss + poison, 0).to(dtype)


def checked_pairs(
    spec: LossSpec,
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    avg_factor: float | Tensor | None,
) -> Tensor:
    readable = not (_modes.is_traced() or _modes.in_transform() or pred.is_meta)
    if readable and not spec.similarity and (pred.is_cpu or torch.is_anomaly_enabled()):
        raise_on_negative_target(spec.fmt, pred, target, weight)
    return weigh_and_reduce(_per_pair, spec, pred, target, weight, avg_factor)


def pairs(
    spec: LossSpec,
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    avg_factor: float | Tensor | None,
) -> Tensor:
    spec, pred, target = unwrap_pairs(spec, pred, target)
    check_pairs(spec, pred, target, weight, avg_factor)
    return checked_pairs(spec, pred, target, weight, avg_factor)
