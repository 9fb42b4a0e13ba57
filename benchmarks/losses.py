"""Forward and backward of each loss in float32, against its peers.

The closed form is the reference's formula alone: no checks, no masks, no float64.
"""

import argparse
import functools
import itertools
from collections.abc import Callable

import torch
from torch import Tensor

import boxloss
from benchmarks import matrix_forms, timing
from benchmarks.boxes import in_format, jittered, sample
from benchmarks.peers import Loss, library_loss
from boxloss.autograd import LOSS_NAMES, loss_spec
from boxloss.reference import _aligned, _rotated


def closed_form(name: str, split: Callable[[Tensor], tuple[Tensor, ...]]) -> Loss:
    """Per pair. `split` takes boxes apart into columns."""
    spec = loss_spec(name)
    rotated, options = spec.fmt == "cxcywha", spec.options
    formula = getattr(_rotated if rotated else _aligned, name)

    def box(boxes: Tensor) -> tuple[Tensor, ...]:
        c = split(boxes)
        return _rotated.Box(*c) if rotated else _aligned.Box(*c, c[2] - c[0], c[3] - c[1])

    return lambda pred, target: formula(box(pred), box(target), *options)


def mean_of(per_pair: Loss) -> Loss:
    return lambda pred, target: per_pair(pred, target).mean()


def rivals(name: str, device: str) -> dict[str, Loss]:
    torch.compiler.reset()
    plain = mean_of(closed_form(name, lambda boxes: boxes.unbind(1)))
    found = {timing.OURS: getattr(boxloss, name), "compiled": torch.compile(plain, dynamic=False)}
    if device == "cpu":
        # Inductor vectorises on the CPU only when each column is contiguous.
        by_columns = mean_of(closed_form(name, lambda boxes: boxes.T.contiguous().unbind(0)))
        found["compiled, transposed"] = torch.compile(by_columns, dynamic=False)
    found["eager"] = plain
    if hasattr(matrix_forms, name):
        found["matrix form"] = mean_of(getattr(matrix_forms, name))
    if library := library_loss(name):
        found["library"] = library
    return found


def step(loss: Loss, pred: Tensor, target: Tensor, incoming: Tensor) -> None:
    pred.grad = None
    loss(pred, target).backward(incoming)


def measure(name: str, size: int, arguments: argparse.Namespace) -> timing.Row:
    boxes, device = sample(arguments.boxes, size), arguments.device
    pred, target = (in_format(b, loss_spec(name).fmt).to(device) for b in (jittered(boxes), boxes))
    inputs = pred.requires_grad_(), target, pred.new_tensor(0.7)
    steps = {
        rival: functools.partial(step, loss, *inputs)
        for rival, loss in rivals(name, device).items()
    }
    return timing.Row(name, f"{size:,}", timing.medians(steps, device, arguments.seconds))


def main() -> None:
    parser = timing.parser(__doc__)
    parser.add_argument("--losses", nargs="+", default=LOSS_NAMES, choices=LOSS_NAMES)
    parser.add_argument("--sizes", nargs="+", type=int, default=[256, 4096, 1 << 20])
    arguments = parser.parse_args()
    cases = itertools.product(arguments.losses, arguments.sizes)
    timing.report((measure(name, size, arguments) for name, size in cases), arguments)


if __name__ == "__main__":
    main()
