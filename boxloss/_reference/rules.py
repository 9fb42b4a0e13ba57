"""The rules that hold for every loss and overlap, around the formulas."""

import math

import torch
from torch import Tensor

from boxloss._core import modes
from boxloss._core.dtypes import result_dtype, working_dtype
from boxloss._core.kinds import ALIGNED, CUBOID, MIN_SIDE, QUADRILATERAL, ROTATED, sides
from boxloss._core.spec import Spec
from boxloss._core.table import TABLE
from boxloss._core.weighting import raise_on_negative, weigh_and_reduce
from boxloss._reference import aligned, cuboid, quadrilateral, rotated

# Each has `read_pair`, and a formula for each loss, which takes its options by name.
FORMULAS = {
    ALIGNED.name: aligned,
    ROTATED.name: rotated,
    CUBOID.name: cuboid,
    QUADRILATERAL.name: quadrilateral,
}
TOO_LARGE = 1e36  # the formulas would overflow float64


def _regrowth_of_sides(fmt: str, pred: Tensor, target: Tensor) -> Tensor:
    """What a collapsed prediction costs, unless its kind has a `regrowth` of its own."""
    missing = (MIN_SIDE - sides(fmt, pred)).relu().sum(-1)
    return missing / sides(fmt, target).amax(-1).clamp(min=MIN_SIDE)


def _per_pair(spec: Spec, pred: Tensor, target: Tensor, mask: Tensor | None) -> Tensor:
    record, dtype = TABLE[spec.name], result_dtype(pred, target, mask)
    pred, target = torch.broadcast_tensors(
        *(boxes.to(working_dtype(boxes)) for boxes in (pred, target))
    )
    pred_size, target_size = sides(spec.fmt, pred), sides(spec.fmt, target)
    counted = ~((pred_size <= 0) | (target_size <= 0)).any(-1) if mask is None else mask != 0
    sound = (pred.abs().maximum(target.abs()) < TOO_LARGE).all(-1) & (target_size > 0).all(-1)

    # NaN in the value and in every column's gradient, for bad pairs that count.
    poisoned = (counted & ~sound)[..., None]
    poison = (torch.where(poisoned, pred + target, 0) * torch.where(poisoned, math.nan, 0)).sum(-1)

    # Pairs that are left out are replaced, so that not even a NaN flows back through them.
    unit_box = torch.stack([pred.new_full((), column) for column in record.kind.unit_box])
    pred, target = (boxes.where((counted & sound)[..., None], unit_box) for boxes in (pred, target))
    formulas, match = FORMULAS[record.kind.name], (pred == target).all(-1)
    both = formulas.read_pair(spec.fmt, pred, target)
    loss = getattr(formulas, spec.name)(*both, **dict(spec.options))
    if not record.smooth_at_match:
        loss = torch.where(match, loss.detach(), loss)
    if spec.similarity:
        return torch.where(counted, 1 - loss + poison, record.lowest).to(dtype)
    if record.regrows:
        regrowth = getattr(formulas, "regrowth", _regrowth_of_sides)
        loss = loss + torch.where(match, 0, regrowth(spec.fmt, pred, target))
    return torch.where(counted, loss + poison, 0).to(dtype)


def raise_if_readable(
    spec: Spec, pred: Tensor, target: Tensor, weight: Tensor | None, avg_factor: Tensor | None
) -> None:
    readable = not (spec.traced or modes.is_traced() or modes.in_transform() or pred.is_meta)
    if readable and (pred.is_cpu or torch.is_anomaly_enabled()):
        raise_on_negative(
            spec.fmt, pred, target, weight, avg_factor if spec.reduction == "mean" else None
        )


def pairs(
    spec: Spec, pred: Tensor, target: Tensor, weight: Tensor | None, avg_factor: Tensor | None
) -> Tensor:
    if not spec.similarity:
        raise_if_readable(spec, pred, target, weight, avg_factor)
    return weigh_and_reduce(_per_pair, spec, pred, target, weight, avg_factor)
