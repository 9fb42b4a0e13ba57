"""Checks float32 against the float64 reference on millions of pairs, and looks for leaks."""

import argparse
import math
import resource
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

import boxloss
from benchmarks import report
from benchmarks.boxes import gradient_errors, in_format, jittered, synthetic_boxes
from boxloss.autograd import LOSS_NAMES, loss_spec

BATCH = 1 << 15  # the reference's intermediates stay in cache


def _jittered(spread: float, seed: int) -> tuple[Tensor, Tensor]:
    target = synthetic_boxes(BATCH, seed)
    return jittered(target, spread, seed + 1), target


def _thin(seed: int) -> tuple[Tensor, Tensor]:
    target = synthetic_boxes(BATCH, seed)
    target[:, 3] = target[:, 2] / 1e4 ** torch.rand(BATCH)
    pred = jittered(target, 0.15, seed + 1)
    pred[:, 4] = target[:, 4] + (pred[:, 4] - target[:, 4]) * target[:, 3] / target[:, 2]
    return pred, target


def _touching(seed: int) -> tuple[Tensor, Tensor]:
    """Small whole numbers and eighth turns, so that edges and corners coincide."""
    both = torch.randint(1, 5, (2, BATCH, 5)) * torch.tensor([1, 1, 1, 1, math.pi / 4])
    return both[0], both[1]


def _extreme(seed: int) -> tuple[Tensor, Tensor]:
    both = 5e6 * 1e-15 ** torch.rand(2, BATCH, 5) * torch.randn(2, BATCH, 5).sign()
    both[1, :, 2:4].abs_()
    return both[0], both[1]


FAMILIES: dict[str, Callable[[int], tuple[Tensor, Tensor]]] = {
    "close": lambda seed: _jittered(1e-3, seed),
    "usual": lambda seed: _jittered(0.15, seed),
    "far": lambda seed: _jittered(1.5, seed),
    "thin": _thin,
    "touching": _touching,
    "extreme": _extreme,
}


def _with_gradients(loss: Callable[..., Tensor], *boxes: Tensor) -> tuple[Tensor, ...]:
    boxes = tuple(rows.detach().requires_grad_() for rows in boxes)
    values = loss(*boxes, reduction="none")
    return values.detach(), *torch.autograd.grad(values.sum(), boxes)


def errors(name: str, family: str, seed: int, device: str) -> Tensor:
    """Per pair: whether anything is not finite, the value's error, and the gradient's."""
    torch.manual_seed(seed)
    fmt = loss_spec(name).fmt
    pred, target = (in_format(boxes, fmt).to(device) for boxes in FAMILIES[family](seed))
    ours = _with_gradients(getattr(boxloss, name), pred, target)
    exact = _with_gradients(getattr(boxloss.reference, name), pred.double(), target.double())
    not_finite = ~torch.column_stack(ours).isfinite().all(1)
    value = (ours[0] - exact[0]).abs() / exact[0].abs().clamp(min=1)
    return torch.stack((not_finite, value, gradient_errors(ours[1], exact[1], pred, fmt))).float()


def memory_growth(calls: int, device: str) -> int:
    """In KiB, between the first tenth of the calls and the last one."""

    def peak() -> int:
        on_gpu = torch.cuda.max_memory_allocated() if device.startswith("cuda") else 0
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss + on_gpu // 1024

    pred, target = (boxes[:300].to(device) for boxes in _jittered(0.15, 0))
    weight = torch.ones(300, device=device)
    for call in range(calls):
        if call == calls // 10:
            settled = peak()
        boxes = pred.clone().requires_grad_()
        loss = boxloss.mkiou(boxes, target, weight=weight, alpha=3 * call / calls)
        (loss + boxloss.to_gaussian(boxes)[1].sum()).backward()
        boxloss.top_overlaps(pred[:8], target[:8], "rotated_iou")
    return peak() - settled


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--losses", nargs="+", default=LOSS_NAMES, choices=LOSS_NAMES)
    parser.add_argument("--pairs", type=int, default=10_000_000, help="per loss")
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--out", type=Path, help="a Markdown file")
    arguments = parser.parse_args()

    growth = memory_growth(arguments.calls, arguments.device)  # first, while the peak is low
    batches, failures = math.ceil(arguments.pairs / len(FAMILIES) / BATCH), 0
    lines = [
        f"{report.hardware(arguments.device)}; {batches * BATCH:,} pairs a row.",
        f"Peak memory grew by {growth} KiB over {arguments.calls:,} steps.",
        "",
        "| loss | pairs | not finite | value, 99.9% | worst | gradient, 99.9% | worst |",
        "|---|---|--:|--:|--:|--:|--:|",
    ]
    for name in arguments.losses:
        for family in FAMILIES:
            parts = [errors(name, family, 2 * seed, arguments.device) for seed in range(batches)]
            not_finite, *both = torch.cat(parts, 1)
            failures += (count := int(not_finite.sum()))
            cells = (f"{error.quantile(0.999):.0e} | {error.max():.0e}" for error in both)
            lines.append(f"| {name} | {family} | {count} | {' | '.join(cells)} |")
    print(text := "\n".join(lines))
    if arguments.out:
        arguments.out.write_text(text + "\n", encoding="utf-8")
    if failures or growth > 1024:
        raise SystemExit(f"{failures} pairs were not finite, and memory grew by {growth} KiB")


if __name__ == "__main__":
    main()
