"""The types that a call computes in, and returns."""

import torch
from torch import Tensor, float32, float64

FLOATS = frozenset((torch.float16, torch.bfloat16, float32, float64))
INTEGERS = frozenset(getattr(torch, f"{u}int{bits}") for u in ("", "u") for bits in (8, 16, 32, 64))
_BEYOND_FLOAT32 = frozenset((float64, torch.int32, torch.uint32, torch.int64, torch.uint64))


def result_dtype(*tensors: Tensor | None) -> torch.dtype:
    for tensor in tensors:
        if tensor is not None and tensor.dtype is float64:
            return float64
    return float32


def arithmetic_dtype(*tensors: Tensor | None) -> torch.dtype:
    """float32 would round large integers, so they are read in float64."""
    for tensor in tensors:
        if tensor is not None and tensor.dtype in _BEYOND_FLOAT32:
            return float64
    return float32


def working_dtype(tensor: Tensor) -> torch.dtype:
    """What the reference computes in: float64, on devices that are sure to have it."""
    return float64 if tensor.is_cpu or tensor.is_cuda else result_dtype(tensor)


def exact_dtype(tensor: Tensor) -> torch.dtype:
    """The type of the arithmetic, as far as the tensor's device has it."""
    return arithmetic_dtype(tensor) if working_dtype(tensor) is float64 else float32
