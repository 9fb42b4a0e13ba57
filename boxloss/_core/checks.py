"""Checks of tensors: their types, shapes and devices."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import torch
from torch import SymInt, Tensor, strided

from boxloss._core.dtypes import FLOATS, INTEGERS
from boxloss._core.kinds import KIND_OF, KINDS
from boxloss._core.spec import Spec

_FLOAT_NAMES = "float16, bfloat16, float32 or float64"
FLOAT = (FLOATS, _FLOAT_NAMES)
NUMBER = (FLOATS | INTEGERS, f"an integer type, {_FLOAT_NAMES}")
_WEIGHT = (FLOATS | {torch.bool}, f"bool, {_FLOAT_NAMES}")


def broadcast_shape(a: Sequence[int], b: Sequence[int]) -> tuple[int, ...] | None:
    """None if the shapes do not broadcast. Far quicker than `torch.broadcast_shapes`."""
    a, b = (1,) * (len(b) - len(a)) + tuple(a), (1,) * (len(a) - len(b)) + tuple(b)
    shape = []
    for a_size, b_size in zip(a, b, strict=True):
        if isinstance(a_size, SymInt) or isinstance(b_size, SymInt):  # it may have no value yet
            return tuple(torch.broadcast_shapes(a, b))
        if a_size != b_size and a_size != 1 and b_size != 1:
            return None
        shape.append(b_size if a_size == 1 else a_size)
    return tuple(shape)


def check_count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, (Integral, SymInt)):
        raise TypeError(f"{name} must be an integer; got {type(value).__name__}")
    count: Any = value if isinstance(value, (int, SymInt)) else int(value)
    return count  # type: ignore[no-any-return]


def check_tensor(name: str, tensor: Tensor, dtypes: tuple[frozenset[torch.dtype], str]) -> None:
    if not isinstance(tensor, Tensor):
        remedy = ""
        if isinstance(tensor, (list, tuple)) and tensor and isinstance(tensor[0], Tensor):
            remedy = ". Pad them with zeros: torch.nn.utils.rnn.pad_sequence(..., batch_first=True)"
        elif isinstance(tensor, (list, tuple)) or hasattr(tensor, "__array__"):
            remedy = ". Convert it with torch.as_tensor"
        raise TypeError(f"{name} must be a torch.Tensor; got {type(tensor).__name__}{remedy}")
    if tensor.dtype not in dtypes[0]:
        raise TypeError(f"{name} must be {dtypes[1]}; got {tensor.dtype}")
    if tensor.layout is not strided or tensor.is_nested:
        layout = "a nested tensor. Pad it with zeros" if tensor.is_nested else tensor.layout
        raise TypeError(f"{name} must be a dense tensor; got {layout}")


def check_columns(name: str, shape: Sequence[int], fmt: str, least_dims: int = 1) -> None:
    columns = KIND_OF[fmt].columns
    if len(shape) >= least_dims and shape[-1] == columns:
        return
    expected = f"[..., {'N, ' * (least_dims - 1)}{columns}]"
    message = f"{name} must have shape {expected} for fmt={fmt!r}; got {list(shape)}"
    if shape and shape[-1] == 8 != columns and "xyxyxyxy" in KIND_OF[fmt].converts:
        message += (
            ". For four corners, call boxloss.convert, or pass fmt='xyxyxyxy' if both have them"
        )
    elif fmt == "xyxyxyxy":
        message += ". boxloss.convert brings boxes into one format"
    else:
        for kind in KINDS:
            if shape and shape[-1] == kind.columns != columns:
                message += f". For {kind.name} boxes, use {kind.iou} or another call of their kind"
    raise ValueError(message)


def check_device(name: str, tensor: Tensor, first_name: str, first: Tensor) -> None:
    if not (tensor.is_cpu and first.is_cpu) and tensor.device != first.device:
        raise ValueError(
            f"{name} must be on {first_name}'s device, {first.device}; got {tensor.device}"
        )


def check_broadcast(names: Sequence[str], a: Tensor, b: Tensor, trailing_dims: int) -> None:
    check_device(names[1], b, names[0], a)
    if broadcast_shape(a.shape[:-trailing_dims], b.shape[:-trailing_dims]) is None:
        raise ValueError(
            f"the leading dimensions of {names[0]} and {names[1]} must broadcast; "
            f"got {list(a.shape)} and {list(b.shape)}"
        )


def check_box_sets(
    fmt: str, a: Tensor, b: Tensor, trailing_dims: int = 2, names: Sequence[str] = "ab"
) -> None:
    for name, boxes in ((names[0], a), (names[1], b)):
        check_tensor(name, boxes, NUMBER)
        check_columns(name, boxes.shape, fmt, trailing_dims)
    check_broadcast(names, a, b, trailing_dims)


def check_pairs(
    spec: Spec, pred: Tensor, target: Tensor, weight: Tensor | None, avg_factor: Tensor | None
) -> None:
    if spec.similarity:
        check_box_sets(spec.fmt, pred, target, 1)
        return
    check_tensor("pred", pred, FLOAT)
    check_tensor("target", target, NUMBER)
    if not (pred.is_cpu and target.is_cpu):
        check_device("target", target, "pred", pred)
    shape, target_shape = pred.shape, target.shape
    if not shape or shape[-1] != KIND_OF[spec.fmt].columns:
        check_columns("pred", shape, spec.fmt)
    if len(target_shape) != len(shape) or target_shape != shape:
        check_columns("target", target_shape, spec.fmt)
        if broadcast_shape(shape, target_shape) != tuple(shape):
            raise ValueError(
                f"target must broadcast to pred's shape, {list(shape)}; got {list(target_shape)}"
            )
    if weight is not None:
        check_weight(weight, pred)
    if avg_factor is not None:
        _check_avg_factor(avg_factor, spec.reduction, pred)


def check_weight(weight: Tensor, pred: Tensor) -> None:
    check_tensor("weight", weight, _WEIGHT)
    check_device("weight", weight, "pred", pred)
    (*pairs, columns), given = pred.shape, list(weight.shape)
    if len(given) == len(pairs) + 1 and (given[-1] == 1 or given[-1] == columns):
        given = given[:-1]
    if len(given) != len(pairs) or given != pairs:
        raise ValueError(
            f"weight must have shape {pairs}, {[*pairs, 1]} or {[*pairs, columns]}; "
            f"got {list(weight.shape)}"
        )


def _check_avg_factor(avg_factor: Tensor, reduction: str, pred: Tensor) -> None:
    if reduction == "sum":
        raise ValueError("avg_factor divides the sum under reduction='mean'; got reduction='sum'")
    check_tensor("avg_factor", avg_factor, NUMBER)
    if avg_factor.dim():
        raise ValueError(
            f"avg_factor must be a number or a 0-d tensor; got shape {list(avg_factor.shape)}"
        )
    if not avg_factor.is_cpu:
        check_device("avg_factor", avg_factor, "pred", pred)
