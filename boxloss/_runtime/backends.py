"""Which kernels serve a device, and how they are launched there."""

import functools
import os
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from boxloss._core import modes
from boxloss._core.options import choice
from boxloss._core.spec import Spec
from boxloss._core.table import TABLE
from boxloss._runtime.diagnosis import explain

try:
    import boxloss._C
except ModuleNotFoundError as error:
    raise ImportError(
        "boxloss is not built for this Python: run `pip install .` in its source folder"
    ) from error

extension = boxloss._C


class Backend:
    """One set of kernels. Each takes a queue first, which `launch` supplies."""

    is_queued = False  # a launch returns before its results are there

    def __init__(self, native: Any) -> None:
        vars(self).update({name: getattr(native, name) for name in dir(native) if name[0] != "_"})

    if TYPE_CHECKING:

        def __getattr__(self, kernel: str) -> Any: ...

    def launch(self, kernel: Callable[..., Any], tensor: Tensor, *arguments: Any) -> Any:
        raise NotImplementedError


class CpuBackend(Backend):
    def launch(self, kernel: Callable[..., Any], tensor: Tensor, *arguments: Any) -> Any:
        # OpenMP's own setting is per thread, and a new Python thread does not inherit it.
        return kernel(torch.get_num_threads(), *arguments)


class CudaBackend(Backend):
    is_queued = True

    def launch(self, kernel: Callable[..., Any], tensor: Tensor, *arguments: Any) -> Any:
        """Runs the kernel on the tensor's device and that device's current stream."""
        index = tensor.get_device()
        if index == torch.cuda.current_device():
            return kernel(modes.current_stream(index), *arguments)
        with torch.cuda.device(index):
            return kernel(modes.current_stream(index), *arguments)


def instruction_set() -> str:
    available = list(extension.cpu_backends)
    chosen = os.environ.get("BOXLOSS_CPU") or available[-1]
    choice("BOXLOSS_CPU", chosen, available)
    return chosen


cpu: Backend = CpuBackend(extension.cpu_backends[instruction_set()])
cuda = CudaBackend(extension.cuda_backend) if extension.cuda_backend else None


def backend_of(tensor: Tensor) -> Backend:
    backend = cpu if tensor.is_cpu else cuda
    if backend is None:
        raise RuntimeError(f"boxloss has no kernels for {tensor.device}; see `python -m boxloss`")
    return backend


@functools.lru_cache(256)
def settings_for(spec: Spec, arithmetic: torch.dtype, result: torch.dtype) -> Any:
    """A spec's loss or metric as the kernels take it."""
    options = TABLE[spec.name].options
    numbers = dict(options[name].for_kernel(name, value) for name, value in spec.options)
    wide, rounded = arithmetic is torch.float64, arithmetic is not result
    return extension.Settings(spec.name, spec.fmt, spec.similarity, numbers, wide, rounded)


def cuda_problem(index: int) -> str:
    """Why the kernels cannot run on a GPU, and the remedy; empty if they can."""
    if extension.cuda_backend is None:
        cause = f"it was built without CUDA, as {extension.why_no_cuda}"
    else:
        with torch.cuda.device(index):
            problem = extension.cuda_problem()
        if not problem:
            return ""
        cause = f"{problem} (built with {extension.cuda_build})"
    return explain(cause, torch.cuda.get_device_capability(index))


@functools.cache
def _warn_once(problem: str) -> None:
    message = f"boxloss runs its slower PyTorch reference on this GPU: {problem}."
    warnings.warn(message, RuntimeWarning, stacklevel=2)


@functools.cache
def _gpu_has_kernels(index: int) -> bool:
    if torch.version.hip:
        return False
    if not torch.cuda.is_available():
        return True  # a fake tensor, traced for another machine
    problem = cuda_problem(index)
    if problem:
        _warn_once(problem)
    return not problem


@modes.constant_when_compiled
def has_kernels(device: torch.device) -> bool:
    if device.type == "cuda":
        return _gpu_has_kernels(device.index)
    return device.type in ("cpu", "meta")
