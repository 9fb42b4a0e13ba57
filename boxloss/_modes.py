"""What PyTorch is doing around a call. Every private torch query of the package is here."""

from typing import TypeVar

import torch
from torch import _C, Tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling
from torch.overrides import has_torch_function

Function = TypeVar("Function")

_PLAIN_TYPES = (Tensor, torch.nn.Parameter)


def constant_when_compiled(function: Function) -> Function:
    """What torch.compiler.assume_constant_result does, without importing the whole compiler."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def is_traced() -> bool:
    """Whether the call is being recorded, so that it must not depend on the tensors' values."""
    return is_compiling() or _C._len_torch_dispatch_stack() > 0 or _C._is_tracing()  # type: ignore[attr-defined]


@constant_when_compiled  # torch 2.4 cannot trace the query
def in_transform() -> bool:
    """Whether a torch.func transform is active."""
    return _C._are_functorch_transforms_active()


def in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def is_direct(*tensors: Tensor) -> bool:
    """Whether nothing records or transforms the call, and the tensors are plain memory."""
    if is_traced() or _C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return False
    for tensor in tensors:
        if (
            type(tensor) not in _PLAIN_TYPES
            or not _C._has_storage(tensor)  # type: ignore[attr-defined]
            or tensor.is_neg()
            or tensor._is_zerotensor()
        ):
            return False
    return not has_torch_function(tensors)


def current_stream(device_index: int) -> int:
    return _C._cuda_getCurrentRawStream(device_index)
