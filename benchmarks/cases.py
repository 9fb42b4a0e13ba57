"""One call to time: its inputs, its peers, and the floor that memory and autograd set."""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

import boxloss
from benchmarks import matrix_forms, timing
from benchmarks.boxes import in_format, jittered, sample
from benchmarks.closed_forms import closed_form, columns, contiguous_columns
from benchmarks.peers import library_loss
from boxloss._core.spec import Spec, loss_spec, metric_spec

Call = Callable[..., Tensor]
# The other peers wait for the GPU, or replay a graph of their own.
CAPTURABLE = (timing.OURS, timing.FLOOR, "compiled", "eager")
MOST_EAGER_PAIRS_ON_CPU = 1 << 21  # eager keeps some 600 bytes a pair for backward


@dataclass(frozen=True)
class Case:
    name: str
    size: int
    interface: str = "function"  # or "module", "compiled", "overlap"
    backward: bool = True
    by_target: bool = False
    reduction: str = "mean"
    fmt: str | None = None
    dtypes: tuple[torch.dtype, torch.dtype] = (torch.float32, torch.float32)
    head_columns: int = 0  # beside the box, in the tensor that `pred` is a slice of
    weighted_share: float | None = None
    column_scales: tuple[float, ...] = (1, 1, 1, 1, 1)  # of the boxes as "cxcywha"

    @property
    def settings(self) -> dict[str, str]:
        return {"reduction": self.reduction} | ({"fmt": self.fmt} if self.fmt else {})

    @property
    def spec(self) -> Spec:
        if self.interface == "overlap":
            return metric_spec(self.name, self.fmt)
        return loss_spec(self.name, **self.settings)


def inputs(case: Case, real_boxes: Tensor | None, device: str) -> tuple[Tensor, ...]:
    """The predictions, the targets, and the weights if there are any."""
    boxes = sample(real_boxes, case.size)
    pred, target = (
        in_format(rows * torch.tensor(case.column_scales), case.spec.fmt).to(device, dtype)
        for rows, dtype in zip((jittered(boxes), boxes), case.dtypes, strict=True)
    )
    pred = torch.nn.functional.pad(pred, (0, case.head_columns))[:, : pred.shape[1]]
    both = pred.requires_grad_(case.backward), target.requires_grad_(case.by_target)
    if case.weighted_share is None:
        return both
    random = torch.Generator().manual_seed(2)
    weight = torch.rand(case.size, generator=random) + 0.5
    weight[torch.randperm(case.size, generator=random)[int(case.weighted_share * case.size) :]] = 0
    return *both, weight.to(device)


def _ours(case: Case) -> Call:
    if case.interface == "overlap":
        return partial(boxloss.overlap, metric=case.name, fmt=case.fmt)
    if case.interface == "module":
        modules = {module().name: module for module in boxloss.nn.LossModule.__subclasses__()}
        return modules[case.name](**case.settings)
    loss = partial(getattr(boxloss, case.name), **case.settings)

    def call(pred: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
        return loss(pred, target, weight=weight)

    if case.interface == "compiled":
        return torch.compile(call, dynamic=False)
    return loss if case.weighted_share is None else call


def _peers(case: Case, device: str) -> dict[str, Call]:
    torch.compiler.reset()
    plain = closed_form(case.spec, columns)
    found = {"compiled": torch.compile(plain, dynamic=False)}
    if device == "cpu":
        by_columns = closed_form(case.spec, contiguous_columns)
        found["compiled, transposed"] = torch.compile(by_columns, dynamic=False)
        if case.size > MOST_EAGER_PAIRS_ON_CPU:
            return found
    else:
        found["reduce-overhead"] = torch.compile(
            closed_form(case.spec, columns), dynamic=False, mode="reduce-overhead"
        )
    found["eager"] = plain
    if case.weighted_share is not None and case.weighted_share < 1:

        def indexed(pred: Tensor, target: Tensor, weight: Tensor) -> Tensor:
            rows = weight.nonzero()[:, 0]
            return plain(pred[rows], target[rows], weight[rows])

        found["eager, indexed"] = indexed
    if case == Case(case.name, case.size):
        if per_pair := getattr(matrix_forms, case.name, None):
            found["matrix form"] = lambda pred, target: per_pair(pred, target).mean()
        if library := library_loss(case.name):
            found["library"] = library
    return found


def _floor(case: Case, tensors: tuple[Tensor, ...], result: Tensor) -> Call:
    """A loss that only moves the bytes: it reads the rows that count once in each direction."""
    pred, target, *weight = tensors
    read = (case.weighted_share or 1) * (pred.nbytes + target.nbytes) + sum(
        w.nbytes for w in weight
    )
    moved = (1 + case.backward) * read + result.nbytes * case.backward
    source, copy = (pred.new_ones(int(moved) // 8, dtype=torch.float32) for _ in range(2))

    def move(*tensors: Tensor) -> Tensor:
        copy.copy_(source)
        return torch.zeros_like(result)

    class Floor(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *tensors: Tensor) -> Tensor:
            return move()

        @staticmethod
        def backward(ctx: Any, incoming: Tensor) -> tuple[Tensor | None, ...]:
            return tuple(torch.zeros_like(x) if x.requires_grad else None for x in tensors)

    return Floor.apply if case.backward else move


def _step(call: Call, tensors: tuple[Tensor, ...], incoming: Tensor) -> None:
    tensors[0].grad = tensors[1].grad = None
    call(*tensors).backward(incoming)


def measure(label: str, case: Case, arguments: argparse.Namespace) -> Iterator[timing.Row]:
    tensors, ours = inputs(case, arguments.boxes, arguments.device), _ours(case)
    calls = {timing.OURS: ours, **_peers(case, arguments.device)}
    incoming = torch.full_like(ours(*tensors), 0.7)  # 1 would spare us a pass
    calls[timing.FLOOR] = _floor(case, tensors, incoming)
    steps = {
        name: partial(_step, call, tensors, incoming) if case.backward else partial(call, *tensors)
        for name, call in calls.items()
    }
    size = f"{case.size:,}"
    if arguments.device == "cpu":
        yield timing.Row(label, size, timing.medians(steps, "cpu", arguments.seconds))
        return
    for mode in arguments.modes:
        chosen = {name: it for name, it in steps.items() if mode != "graph" or name in CAPTURABLE}
        seconds = timing.medians(chosen, arguments.device, arguments.seconds, mode)
        yield timing.Row(f"{label}, {mode}", size, seconds)
