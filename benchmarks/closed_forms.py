"""What a user would write and compile: the reference's formula with no checks, masks or float64."""

import math
from collections.abc import Callable

from torch import Tensor

from boxloss._core.spec import Spec
from boxloss._reference import aligned, rotated

Split = Callable[[Tensor], tuple[Tensor, ...]]


def columns(boxes: Tensor) -> tuple[Tensor, ...]:
    return boxes.unbind(-1)


def contiguous_columns(boxes: Tensor) -> tuple[Tensor, ...]:
    """Inductor vectorises on the CPU only when each column is contiguous."""
    return boxes.movedim(-1, 0).contiguous().unbind(0)


def _box(fmt: str, x: Tensor, y: Tensor, w: Tensor, h: Tensor, *angle: Tensor) -> tuple:
    if angle:
        return rotated.Box(x, y, w, h, angle[0] if fmt == "cxcywha" else angle[0] * -math.pi / 180)
    if fmt == "xyxy":
        return aligned.Box(x, y, w, h, w - x, h - y)
    if fmt == "cxcywh":
        x, y = x - w / 2, y - h / 2
    return aligned.Box(x, y, x + w, y + h, w, h)


def closed_form(spec: Spec, split: Split) -> Callable[..., Tensor]:
    """`(pred, target, weight=None)`, reduced as `spec` says."""
    formula = getattr(rotated, spec.name, None) or getattr(aligned, spec.name)
    options, fmt, similarity, reduction = (
        dict(spec.options),
        spec.fmt,
        spec.similarity,
        spec.reduction,
    )

    def evaluate(pred: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
        boxes = (_box(fmt, *split(boxes)) for boxes in (pred.to(target.dtype), target))
        values = formula(*boxes, **options)
        if similarity:
            return 1 - values
        if weight is not None:
            values = values * weight
        if reduction == "mean":
            return values.mean() if weight is None else values.sum() / weight.count_nonzero()
        return values.sum() if reduction == "sum" else values

    return evaluate
