"""Every way of calling a loss, one change at a time, then each overlap and a range of sizes."""

import argparse
import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from benchmarks import peers, report, timing
from benchmarks.boxes import jittered, sample
from benchmarks.cases import Case, measure
from boxloss._core.kinds import ROTATED
from boxloss._core.table import TABLE, metric_names
from boxloss.autograd import LOSS_NAMES

PARTS = ("calls", "overlaps", "sizes", "adapter")
CHANGES: dict[str, dict[str, Any]] = {
    "module": {"interface": "module"},
    "under torch.compile": {"interface": "compiled"},
    "forward only": {"backward": False},
    "both gradients": {"by_target": True},
    "sum": {"reduction": "sum"},
    "no reduction": {"reduction": "none"},
    "float64": {"dtypes": (torch.float64, torch.float64)},
    "float16 pred": {"dtypes": (torch.float16, torch.float32)},
    "bfloat16 pred": {"dtypes": (torch.bfloat16, torch.float32)},
    "slice of a head": {"head_columns": 15},
    "dense weights": {"weighted_share": 1},
    "99% weight 0": {"weighted_share": 0.01},
}
# These could meet slow paths, and exist only for rotated boxes.
ROTATED_CHANGES: dict[str, dict[str, Any]] = {
    "denormal centres and angles": {"column_scales": (1e-42, 1e-42, 1, 1, 1e-40)},
    "angles to 1e7": {"column_scales": (1, 1, 1, 1, 5e6)},
}


def changes(name: str) -> dict[str, dict[str, Any]]:
    kind = TABLE[name].kind
    formats = {fmt: {"fmt": fmt} for fmt in kind.formats[1:]}
    return CHANGES | formats | (ROTATED_CHANGES if kind is ROTATED else {})


def retina_head(arguments: argparse.Namespace, size: int = 300_000) -> timing.Row:
    """MMRotate's dense head passes every anchor, of which one in a thousand has a weight."""
    from boxloss.integrations import mmrotate

    boxes, weight, positives = sample(arguments.boxes, size), torch.zeros(size, 5), size // 1000
    weight[torch.randperm(size)[:positives]] = 1
    tensors = (torch.randn(size, 5), jittered(boxes), torch.randn(size, 5), boxes, weight)
    offsets, decoded, target_offsets, boxes, weight = (x.to(arguments.device) for x in tensors)
    inputs = offsets.requires_grad_(), decoded.requires_grad_()

    def step(loss: torch.nn.Module) -> None:
        value = loss(offsets, target_offsets, weight, positives, decoded, boxes)
        torch.autograd.grad(value, inputs)

    steps = {
        rival: partial(step, module.KFLoss(loss_weight=5))
        for rival, module in (
            (timing.OURS, mmrotate),
            ("library", peers.mmrotate_losses()),
        )
    }
    seconds = timing.medians(steps, arguments.device, arguments.seconds)
    return timing.Row("KFLoss of the MMRotate adapter", f"{size:,}", seconds)


def rows(arguments: argparse.Namespace) -> Iterator[timing.Row]:
    if "calls" in arguments.parts:
        for name in arguments.losses:
            for (label, change), size in itertools.product(changes(name).items(), arguments.sizes):
                yield from measure(f"{name}, {label}", Case(name, size, **change), arguments)
    if "overlaps" in arguments.parts:
        for metric, size in itertools.product(metric_names(), arguments.sizes):
            yield from measure(f"overlap {metric}", Case(metric, size, "overlap"), arguments)
    if "sizes" in arguments.parts:
        for name, size in itertools.product(arguments.losses, (16, 65_537, 1 << 22, 1 << 24)):
            yield from measure(name, Case(name, size), arguments)
    if "adapter" in arguments.parts:
        yield retina_head(arguments)


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    parser.add_argument("--losses", nargs="+", default=["mkiou", "ciou"], choices=LOSS_NAMES)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1001, 1_000_003])
    parser.add_argument(
        "--parts", nargs="+", default=PARTS, choices=PARTS, help="adapter needs MMRotate"
    )
    arguments = parser.parse_args()
    torch.manual_seed(0)
    report.write(rows(arguments), arguments)
