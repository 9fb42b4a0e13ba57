"""Weights and reduction in PyTorch, around any source of per-pair losses.

The reference uses this, and so do the kernels wherever PyTorch must see the reduction: under
torch.func, and for derivatives by `weight` or `avg_factor`.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from boxloss import _modes
from boxloss._checks import arithmetic_dtype
from boxloss._spec import LossSpec
from boxloss._targets import per_pair_weight, sides

# From the spec, both boxes, and a mask of ones and zeros in the type of the arithmetic.
PerPair = Callable[[LossSpec, Tensor, Tensor, Tensor | None], Tensor]

_LARGEST_COORDINATE = 1e7


def weigh_and_reduce(
    per_pair: PerPair,
    spec: LossSpec,
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    avg_factor: float | Tensor | None,
) -> Tensor:
    unreduced = LossSpec(spec.name, spec.options, spec.fmt, spec.similarity, "none")
    if spec.similarity:
        return per_pair(unreduced, pred, target, None)
    dtype = arithmetic_dtype(pred, target, weight)
    target_sides = sides(spec.fmt, target.to(dtype))
    counted = evaluated = (target_sides != 0).all(-1).expand(pred.shape[:-1])
    if weight is not None:
        weight = per_pair_weight(weight, pred, dtype)
        counted = evaluated = counted & (weight != 0)
        if weight.requires_grad or _modes.in_transform() or _modes.in_forward_mode():
            # The slope by a weight of 0 is its pair's loss, wherever that is sure to be finite.
            in_range = torch.maximum(pred.abs(), target.to(dtype).abs()) <= _LARGEST_COORDINATE
            evaluated = counted | (in_range.all(-1) & (target_sides > 0).all(-1))

    divisor = None
    if spec.reduction == "mean":
        divisor = pred.new_ones((), dtype=dtype) * (
            counted.sum() if avg_factor is None else avg_factor
        )
        evaluated = evaluated & (divisor != 0)
    losses = per_pair(unreduced, pred, target, evaluated.to(dtype))
    if weight is not None:
        losses = losses * torch.where(evaluated, weight, 0)
    if spec.reduction == "none":
        return losses
    if divisor is None:
        return losses.sum()
    return losses.sum() / torch.where(divisor == 0, 1, divisor).to(dtype)
