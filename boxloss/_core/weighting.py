"""Weights and reduction in PyTorch, around any source of per-pair losses.

The reference uses this, and so do the kernels wherever PyTorch must see the reduction: under
torch.func, and for derivatives past the first or by `weight` or `avg_factor`.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from boxloss._core import modes
from boxloss._core.dtypes import exact_dtype, result_dtype, working_dtype
from boxloss._core.kinds import sides
from boxloss._core.options import number
from boxloss._core.spec import Spec, changed

# From the spec, both boxes, and a mask of ones and zeros in the type of the result.
PerPair = Callable[[Spec, Tensor, Tensor, Tensor | None], Tensor]

_LARGEST_COORDINATE = 1e7


def factor_tensor(avg_factor: float | Tensor, pred: Tensor) -> Tensor:
    if isinstance(avg_factor, Tensor):
        # A running normaliser may change in place before backward.
        return avg_factor if avg_factor.requires_grad else avg_factor.clone()
    if (
        modes.is_traced()
    ):  # a product, since torch.compile would recompile torch.full for each value
        return pred.new_ones((), dtype=working_dtype(pred)) * avg_factor
    return torch.scalar_tensor(number("avg_factor", avg_factor), dtype=torch.float64, device="cpu")


def per_pair_weight(weight: Tensor, pred: Tensor, dtype: torch.dtype) -> Tensor:
    weight = weight.to(dtype)
    return weight.mean(-1) if weight.dim() == pred.dim() else weight


def target_sides(fmt: str, target: Tensor) -> Tensor:
    return sides(fmt, target.to(exact_dtype(target)))


def raise_on_negative(
    fmt: str, pred: Tensor, target: Tensor, weight: Tensor | None, avg_factor: Tensor | None
) -> None:
    """For a target's side or `avg_factor`. It waits for the device."""
    if avg_factor is not None and avg_factor.item() < 0:
        raise ValueError(f"avg_factor must be at least 0; got {avg_factor.item():g}")
    target = target.detach().expand(pred.shape)
    size = target_sides(fmt, target)
    wrong = (size < 0).any(-1) & (size != 0).all(-1) & (pred.isfinite() & target.isfinite()).all(-1)
    if weight is not None:
        wrong = wrong & (per_pair_weight(weight.detach(), pred, result_dtype(weight)) != 0)
    if not wrong.any():
        return
    index = tuple(wrong.nonzero()[0].tolist())
    row = index[0] if len(index) == 1 else index or 0
    lengths = " by ".join(f"{side:g}" for side in size[index].tolist())
    raise ValueError(
        f"target row {row} has a negative size: {target[index].tolist()} read as fmt={fmt!r} is "
        f"{lengths}. Pass the fmt that your boxes are in, or make this row padding with zeros"
    )


def _total(losses: Tensor) -> Tensor:
    """On the CPU the bits of torch.sum depend on the thread count, and those of cumsum do not."""
    in_order = losses.is_cpu and not modes.is_traced()
    return (losses.flatten().cumsum(0)[-1:] if in_order else losses).sum()


def weigh_and_reduce(
    per_pair: PerPair,
    spec: Spec,
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    avg_factor: Tensor | None,
) -> Tensor:
    unreduced = changed(spec, reduction="none")
    if spec.similarity:
        return per_pair(unreduced, pred, target, None)
    dtype, size = result_dtype(pred, target, weight), target_sides(spec.fmt, target)
    counted = evaluated = (size != 0).all(-1).expand(pred.shape[:-1])
    if weight is not None:
        weight = per_pair_weight(weight, pred, dtype)
        counted = evaluated = counted & (weight != 0)
        if weight.requires_grad or modes.in_transform() or modes.in_forward_mode():
            # The slope by a weight of 0 is its pair's loss, wherever that is sure to be finite.
            in_range = torch.maximum(pred.abs(), target.to(dtype).abs()) <= _LARGEST_COORDINATE
            evaluated = counted | (in_range.all(-1) & (size > 0).all(-1))

    divisor = None
    if spec.reduction == "mean":
        count = counted.sum() if avg_factor is None else avg_factor
        divisor = pred.new_ones((), dtype=dtype) * count.to(dtype)
        evaluated = evaluated & (divisor != 0)
    losses = per_pair(unreduced, pred, target, evaluated.to(dtype))
    if weight is not None:
        losses = losses * torch.where(evaluated, weight, 0)
    if spec.reduction == "none":
        return losses
    if divisor is None:
        return _total(losses)
    scaled = _total(losses) * torch.where(divisor < 0, math.nan, 1).to(dtype)
    return scaled / torch.where(divisor == 0, 1, divisor)
