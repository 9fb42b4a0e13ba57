"""Reads torchvision's BoundingBoxes in the format that they carry."""

import math
import sys

import torch
from torch import Tensor
from torch.compiler import is_compiling

from boxloss._checks import arithmetic_dtype, working_dtype
from boxloss._spec import ALIGNED_FORMATS, ROTATED_FORMATS, LossSpec


def _carried_format(boxes: Tensor) -> str | None:
    if type(boxes) is Tensor:
        return None
    # Whoever holds a BoundingBoxes has imported torchvision already.
    tv_tensors = sys.modules.get("torchvision.tv_tensors")
    if tv_tensors is None or not isinstance(boxes, tv_tensors.BoundingBoxes):
        return None
    return str(boxes.format.name).lower()


def _check_columns(boxes: Tensor, fmt: str) -> None:
    columns = 4 if fmt in ALIGNED_FORMATS else 8 if fmt == "xyxyxyxy" else 5
    if boxes.shape[-1] != columns:
        raise ValueError(
            f"BoundingBoxes in {fmt.upper()} must have {columns} columns; got {boxes.shape[-1]}"
        )


def _to_centred(boxes: Tensor, fmt: str) -> tuple[Tensor, ...]:
    """Centre, sides, and the angle in clockwise radians."""
    if fmt == "xyxyxyxy":
        first, second, third, _ = boxes.unflatten(-1, (4, 2)).unbind(-2)
        along, across = second - first, third - second
        angle = torch.atan2(along[..., 1], along[..., 0])
        return *((first + third) / 2).unbind(-1), along.norm(dim=-1), across.norm(dim=-1), angle
    x, y, w, h = boxes[..., :4].unbind(-1)
    angle = torch.zeros_like(x) if fmt in ALIGNED_FORMATS else -boxes[..., 4].deg2rad()
    if fmt == "xyxy":
        w, h = w - x, h - y
    if not fmt.startswith("c"):
        cos, sin = angle.cos(), angle.sin()
        x, y = x + (w * cos - h * sin) / 2, y + (w * sin + h * cos) / 2
    return x, y, w, h, angle


def _convert(boxes: Tensor, source: str, fmt: str) -> Tensor:
    if fmt in ALIGNED_FORMATS and source not in ALIGNED_FORMATS:
        raise ValueError(
            f"expected axis-aligned boxes; got BoundingBoxes in the rotated format {source.upper()}"
        )
    x, y, w, h, angle = _to_centred(boxes.to(working_dtype(boxes)), source)
    if fmt in ROTATED_FORMATS:
        columns = [x, y, w, h, angle if fmt == "cxcywha" else angle * (-180 / math.pi)]
    elif fmt == "cxcywh":
        columns = [x, y, w, h]
    else:
        far = [x + w / 2, y + h / 2] if fmt == "xyxy" else [w, h]
        columns = [x - w / 2, y - h / 2, *far]
    return torch.stack(columns, -1).to(arithmetic_dtype(boxes))


def unwrap(fmt: str, *inputs: Tensor) -> tuple[str, tuple[Tensor, ...]]:
    """The inputs as plain tensors in one format, and that format."""
    carried = [_carried_format(boxes) for boxes in inputs]
    if not any(carried):
        return fmt, inputs
    family = ROTATED_FORMATS if fmt in ROTATED_FORMATS else ALIGNED_FORMATS
    if all(carried) and carried[0] in family:
        fmt = str(carried[0])
    plain = []
    for boxes, source in zip(inputs, carried, strict=True):
        if source is not None:
            # torch.compile cannot trace as_subclass, and would drop a view or a clone.
            boxes = (
                torch.stack(boxes.unbind(-1), -1) if is_compiling() else boxes.as_subclass(Tensor)
            )
            _check_columns(boxes, source)
        plain.append(boxes if source is None or source == fmt else _convert(boxes, source, fmt))
    return fmt, tuple(plain)


def unwrap_pairs(spec: LossSpec, pred: Tensor, target: Tensor) -> tuple[LossSpec, Tensor, Tensor]:
    fmt, (pred, target) = unwrap(spec.fmt, pred, target)
    return LossSpec(spec.name, spec.options, fmt, spec.similarity, spec.reduction), pred, target
