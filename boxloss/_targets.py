"""The sizes of targets, which decide what is padding and what is an error."""

import torch
from torch import Tensor

from boxloss._checks import arithmetic_dtype


def sides(fmt: str, boxes: Tensor) -> Tensor:
    """Width and height, `[..., 2]`, of floating-point boxes."""
    return boxes[..., 2:4] - boxes[..., :2] if fmt == "xyxy" else boxes[..., 2:4]


def per_pair_weight(weight: Tensor, pred: Tensor, dtype: torch.dtype) -> Tensor:
    weight = weight.to(dtype)
    return weight.mean(-1) if weight.dim() == pred.dim() else weight


def raise_on_negative_target(fmt: str, pred: Tensor, target: Tensor, weight: Tensor | None) -> None:
    """Waits for the device."""
    dtype = arithmetic_dtype(pred, target, weight)
    target = target.detach().to(dtype).expand(pred.shape)
    size = sides(fmt, target)
    wrong = (size < 0).any(-1) & (size != 0).all(-1) & (pred.isfinite() & target.isfinite()).all(-1)
    if weight is not None:
        wrong = wrong & (per_pair_weight(weight.detach(), pred, dtype) != 0)
    if not wrong.any():
        return
    index = tuple(wrong.nonzero()[0].tolist())
    row = index[0] if len(index) == 1 else index or 0
    width, height = size[index].tolist()
    raise ValueError(
        f"target row {row} has a negative size: {target[index].tolist()} read as fmt={fmt!r} is "
        f"{width:g} wide and {height:g} high. Pass the fmt that your boxes are in, or give "
        "this row weight 0"
    )
