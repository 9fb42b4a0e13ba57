"""Forward and backward of each loss in float32, against its peers.

The closed form is the reference's formula alone: no checks, no masks, no float64.
"""

import functools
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
    spec = loss_spec(name)
    rotated, options = spec.fmt == "cxcywha", spec.options
    formula = getattr(_rotated if rotated else _aligned, name)

    def box(boxes: Tensor) -> tuple[Tensor, ...]:
        c = split(boxes)
        return _rotated.Box(*c) if rotated else _aligned.Box(*c, c[2] - c[0], c[3] - c[1])

    return lambda pred, target: formula(box(pred), box(target), *options).mean()


def rivals(name: str, device: str) -> dict[str, Loss]:
    torch.compiler.reset()
    plain = closed_form(name, lambda boxes: boxes.unbind(1))
    found = {timing.OURS: getattr(boxloss, name), "compiled": torch.compile(plain, dynamic=False)}
    if device == "cpu":
        # Inductor vectorises on the CPU only when each column is contiguous.
        by_columns = closed_form(name, lambda boxes: boxes.T.contiguous().unbind(0))
        found["compiled, transposed"] = torch.compile(by_columns, dynamic=False)
    found["eager"] = plain
    if hasattr(matrix_forms, name):
        found["matrix form"] = lambda pred, target: getattr(matrix_forms, name)(pred, target).mean()
    if library := library_loss(name):
        found["library"] = library
    return found


def step(loss: Loss, pred: Tensor, target: Tensor, incoming: Tensor) -> None:
    pred.grad = None
    loss(pred, target).backward(incoming)


def main() -> None:
    parser = timing.parser(__doc__)
    parser.add_argument("--losses", nargs="+", default=LOSS_NAMES, choices=LOSS_NAMES)
    parser.add_argument("--sizes", nargs="+", type=int, default=[256, 4096, 1 << 20])
    arguments = parser.parse_args()
    device, rows = arguments.device, []
    incoming = torch.tensor(0.7, device=device)
    for name in arguments.losses:
        for size in arguments.sizes:
            boxes = sample(arguments.boxes, size)
            pred, target = (
                in_format(b, loss_spec(name).fmt).to(device) for b in (jittered(boxes), boxes)
            )
            steps = {
                rival: functools.partial(step, loss, pred.requires_grad_(), target, incoming)
                for rival, loss in rivals(name, device).items()
            }
            rows.append(
                timing.Row(name, f"{size:,}", timing.medians(steps, device, arguments.seconds))
            )
    timing.report(rows, arguments)


if __name__ == "__main__":
    main()
