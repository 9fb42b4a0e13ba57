"""`pairwise` at the sizes of label assignment."""

import argparse
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

import boxloss
from benchmarks import peers, report, timing
from benchmarks.boxes import in_format, sample
from benchmarks.closed_forms import closed_form, contiguous_columns
from boxloss._core.spec import metric_spec


def rivals(metric: str, a: Tensor, b: Tensor) -> dict[str, partial]:
    torch.compiler.reset()
    fmt, their_fmt = ("xyxy", "xyxy") if metric == "iou" else ("cxcywha", "cxcywhr")
    ours = in_format(a, fmt), in_format(b, fmt)
    overlap = closed_form(metric_spec(metric, fmt), contiguous_columns)
    compiled = torch.compile(lambda a, b: overlap(a[:, None], b), dynamic=False)
    found = {
        timing.OURS: partial(boxloss.pairwise, *ours, metric),
        "compiled": partial(compiled, *ours),
    }
    if metric == "probiou":
        if peers.installed("ultralytics"):
            found["Ultralytics"] = partial(peers.ultralytics_metrics().batch_probiou, a, b)
    elif box_iou := peers.torchvision_box_iou(their_fmt):
        found["torchvision"] = partial(box_iou, in_format(a, their_fmt), in_format(b, their_fmt))
    return found


def measure(arguments: argparse.Namespace) -> Iterator[timing.Row]:
    def box_sets(sizes: tuple[int, int]) -> list[Tensor]:
        return [sample(arguments.boxes, size, seed=size).to(arguments.device) for size in sizes]

    def row(case: str, sizes: tuple[int, int], calls: dict[str, partial]) -> timing.Row:
        seconds = timing.medians(calls, arguments.device, arguments.seconds)
        return timing.Row(case, "{:,} x {:,}".format(*sizes), seconds)

    for metric in ("rotated_iou", "probiou", "iou"):
        for sizes in ((20_000, 100), (100, 20_000)):
            yield row(f"pairwise {metric}", sizes, rivals(metric, *box_sets(sizes)))


if __name__ == "__main__":
    arguments = timing.parser(__doc__).parse_args()
    report.write(measure(arguments), arguments)
