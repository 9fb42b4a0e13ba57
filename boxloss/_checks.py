"""Checks of tensors: their types, shapes and devices."""

from collections.abc import Sequence

import torch
from torch import Tensor

from boxloss._modes import is_traced
from boxloss._spec import BLOCKS, LossSpec, columns_of, number

_FLOATS = frozenset((torch.float16, torch.bfloat16, torch.float32, torch.float64))
_INTEGERS = {getattr(torch, f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)}
_FLOAT_NAMES = "float16, bfloat16, float32 or float64"
_FLOAT = (_FLOATS, _FLOAT_NAMES)
_NUMBER = (_FLOATS | _INTEGERS, f"an integer type, {_FLOAT_NAMES}")
_WEIGHT = (_FLOATS | {torch.bool}, f"bool, {_FLOAT_NAMES}")


def arithmetic_dtype(*tensors: Tensor | None) -> torch.dtype:
    for tensor in tensors:
        if tensor is not None and tensor.dtype is torch.float64:
            return torch.float64
    return torch.float32


def working_dtype(tensor: Tensor) -> torch.dtype:
    """What the reference computes in: float64, on devices that are sure to have it."""
    return torch.float64 if tensor.is_cpu or tensor.is_cuda else arithmetic_dtype(tensor)


def broadcast_shape(a: Sequence[int], b: Sequence[int]) -> tuple[int, ...] | None:
    """None if the shapes do not broadcast. Far quicker than `torch.broadcast_shapes`."""
    a, b = (1,) * (len(b) - len(a)) + tuple(a), (1,) * (len(a) - len(b)) + tuple(b)
    shape = []
    for a_size, b_size in zip(a, b, strict=True):
        if a_size != b_size and a_size != 1 and b_size != 1:
            return None
        shape.append(b_size if a_size == 1 else a_size)
    return tuple(shape)


def _check_tensor(name: str, tensor: Tensor, kind: tuple[frozenset[torch.dtype], str]) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor; got {type(tensor).__name__}")
    if tensor.dtype not in kind[0]:
        raise TypeError(f"{name} must be {kind[1]}; got {tensor.dtype}")
    if tensor.layout is not torch.strided or tensor.is_nested:
        layout = "a nested tensor" if tensor.is_nested else tensor.layout
        raise TypeError(f"{name} must be a dense tensor; got {layout}")


def _check_columns(name: str, shape: torch.Size, fmt: str, least_dims: int = 1) -> None:
    if len(shape) < least_dims or shape[-1] != columns_of(fmt):
        expected = f"[..., {'N, ' * (least_dims - 1)}{columns_of(fmt)}]"
        raise ValueError(f"{name} must have shape {expected} for fmt={fmt!r}; got {list(shape)}")


def _check_device(name: str, tensor: Tensor, first_name: str, first: Tensor) -> None:
    if not (tensor.is_cpu and first.is_cpu) and tensor.device != first.device:
        raise ValueError(
            f"{name} must be on {first_name}'s device, {first.device}; got {tensor.device}"
        )


def _check_broadcast(
    names: Sequence[str], a: Tensor, b: Tensor, trailing_dims: int
) -> tuple[int, ...]:
    _check_device(names[1], b, names[0], a)
    leading = broadcast_shape(a.shape[:-trailing_dims], b.shape[:-trailing_dims])
    if leading is None:
        raise ValueError(
            f"the leading dimensions of {names[0]} and {names[1]} must broadcast; "
            f"got {list(a.shape)} and {list(b.shape)}"
        )
    return leading


def check_box_sets(fmt: str, a: Tensor, b: Tensor, trailing_dims: int = 2) -> tuple[int, ...]:
    """Checks the two arguments of an overlap, and returns their common leading shape."""
    for name, boxes in (("a", a), ("b", b)):
        _check_tensor(name, boxes, _NUMBER)
        _check_columns(name, boxes.shape, fmt, trailing_dims)
    return _check_broadcast("ab", a, b, trailing_dims)


def check_pairs(
    spec: LossSpec,
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    avg_factor: float | Tensor | None,
) -> None:
    if spec.similarity:
        check_box_sets(spec.fmt, pred, target, 1)
        return
    _check_tensor("pred", pred, _FLOAT)
    _check_tensor("target", target, _NUMBER)
    _check_device("target", target, "pred", pred)
    shape, target_shape = pred.shape, target.shape
    _check_columns("pred", shape, spec.fmt)
    if len(target_shape) != len(shape) or target_shape != shape:
        _check_columns("target", target_shape, spec.fmt)
        if broadcast_shape(shape, target_shape) != tuple(shape):
            raise ValueError(
                f"target must broadcast to pred's shape, {list(shape)}; got {list(target_shape)}"
            )
    if weight is not None:
        check_weight(weight, pred)
    if avg_factor is not None:
        check_avg_factor(avg_factor, spec.reduction, pred)


def check_weight(weight: Tensor, pred: Tensor) -> None:
    _check_tensor("weight", weight, _WEIGHT)
    _check_device("weight", weight, "pred", pred)
    pairs, columns, given = tuple(pred.shape[:-1]), pred.shape[-1], tuple(weight.shape)
    if len(given) == len(pairs) + 1 and (given[-1] == 1 or given[-1] == columns):
        given = given[:-1]
    if len(given) != len(pairs) or given != pairs:
        raise ValueError(
            f"weight must have shape {[*pairs]}, {[*pairs, 1]} or {[*pairs, columns]}; "
            f"got {list(weight.shape)}"
        )


def check_avg_factor(avg_factor: float | Tensor, reduction: str, pred: Tensor) -> None:
    if reduction == "sum":
        raise ValueError("avg_factor divides the sum under reduction='mean'; got reduction='sum'")
    if not isinstance(avg_factor, Tensor):
        if not is_traced():  # a traced number may be symbolic, with no value to test
            number("avg_factor", avg_factor)
        return
    _check_tensor("avg_factor", avg_factor, _NUMBER)
    if avg_factor.dim():
        raise ValueError(
            f"avg_factor must be a number or a 0-d tensor; got shape {list(avg_factor.shape)}"
        )
    if not avg_factor.is_cpu:
        _check_device("avg_factor", avg_factor, "pred", pred)


def check_block(name: str, inputs: tuple[Tensor, ...]) -> None:
    names = ("boxes",) if len(inputs) == 1 else ("cov_a", "cov_b")
    for argument, tensor, trailing in zip(names, inputs, BLOCKS[name].inputs, strict=True):
        _check_tensor(argument, tensor, _NUMBER)
        if tuple(tensor.shape[-len(trailing) :]) != trailing:
            expected = ", ".join(map(str, trailing))
            raise ValueError(
                f"{argument} must have shape [..., {expected}]; got {list(tensor.shape)}"
            )
    if len(inputs) == 2:
        _check_broadcast(names, inputs[0], inputs[1], 2)
