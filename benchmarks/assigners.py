"""The label assigners and `top_overlaps`: against their peers, and at their worst.

"The rule" is that of `boxloss.reference.assign`, or `topk`. For atss and task_aligned it sorts each
column, so "pairwise alone" is also given: no assigner that forms the matrix can be quicker.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

import boxloss
from benchmarks import peer_assigners, peers, report, timing
from benchmarks.boxes import in_format, jittered, sample, synthetic_boxes
from benchmarks.pyramids import anchor_pyramid, point_pyramid, predictions
from boxloss._core import assigning
from boxloss._runtime.assigners import ATSS, MAX_IOU, TASK_ALIGNED

Calls = dict[str, Callable[[], object]]
SIDE, CLASSES = 1024, 15
FORMATS = {"iou": "xyxy", "ciou": "xyxy", "rotated_iou": "cxcywha", "probiou": "cxcywha"}
MATRIX, WITH_RULE = "pairwise alone", "pairwise, then the rule"


def crowded_scene(folder: Path | None) -> Tensor:
    """The objects of the label file that has the most, scaled to the image."""
    if folder is None:
        return synthetic_boxes(536) * torch.tensor([1.28, 1.28, 0.5, 0.5, 1])
    from examples.dota import read_labels  # it needs OpenCV

    labels = max(map(read_labels, sorted(folder.glob("*.txt"))), key=len, default=[])
    if not labels:
        raise SystemExit(f"{folder}: expected .txt files of DOTA labels")
    boxes = torch.tensor([label.box for label in labels])
    boxes[:, :4] *= SIDE / boxes[:, :2].max()
    return boxes


def scattered(boxes: Tensor, count: int, side: float, seed: int) -> Tensor:
    """These boxes' shapes, at random places in a square."""
    places = side * torch.rand(count, 2, generator=torch.Generator().manual_seed(seed))
    return torch.cat((places, sample(boxes, count, seed)[:, 2:]), 1)


def batch_of(boxes: Tensor, images: int, most: int) -> Tensor:
    """Images with from half of `most` objects to all of them, padded."""
    counts = torch.linspace(most, most / 2, images).long()
    return pad_sequence([boxes[torch.randperm(len(boxes))[:n]] for n in counts], batch_first=True)


class Scene(NamedTuple):
    anchors: Tensor  # [..., N, 5]; task_aligned takes them as predictions at their centres
    objects: Tensor
    level_sizes: list[int]


def hard_scenes(objects: Tensor) -> Iterator[tuple[str, Scene]]:
    anchors, sizes = anchor_pyramid(SIDE, scales=(4,), ratios=(1,))
    objects, middle = objects[:500], torch.tensor([SIDE / 2, SIDE / 2, 600, 400, 0.3])
    piled = [jittered(middle.expand(len(it), 5), 0.1, len(it)) for it in (anchors, objects)]
    yield "all overlapping", Scene(*piled, sizes)
    yield "none overlapping", Scene(anchors, objects + torch.tensor([9000, 0, 0, 0, 0]), sizes)
    huge = torch.tensor([[SIDE / 2, SIDE / 2, SIDE, SIDE, 0]])
    yield "one huge object", Scene(anchors, torch.cat((objects[1:], huge)), sizes)
    yield "shuffled anchors", Scene(anchors[torch.randperm(len(anchors))], objects, sizes)
    tiny = [scattered(objects, 10_000 * n, 60, n).view(10_000, n, 5) for n in (20, 3)]
    yield "tiny sets", Scene(*tiny, [16, 4])


class Benchmark:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.device, self.seconds = arguments.device, arguments.seconds
        self.objects = crowded_scene(arguments.labels)

    def boxes(self, metric: str, *boxes: Tensor) -> list[Tensor]:
        return [in_format(it, FORMATS[metric]).to(self.device) for it in boxes]

    def row(self, case: str, a: Tensor, b: Tensor, calls: Calls) -> timing.Row:
        """A call that is slow even once is timed only once."""
        seconds = {}
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            seconds[name] = time.perf_counter() - start
        is_queued = self.device.startswith("cuda")
        quick = {name: calls[name] for name in calls if is_queued or seconds[name] < 0.15}
        seconds |= timing.medians(quick, self.device, self.seconds)
        size = " x ".join(f"{n:,}" for n in (*b.shape[:-2], a.shape[-2], b.shape[-2]))
        return timing.Row(case, size, seconds)

    def calls_of(self, metric: str, scene: Scene) -> dict[str, Calls]:
        """Each search, and the same by way of the matrix."""
        a, b = self.boxes(metric, scene.anchors, scene.objects)
        sizes, matrix = scene.level_sizes, partial(boxloss.pairwise, a, b, metric)
        scores = torch.rand(*a.shape[:-1], CLASSES, device=self.device)
        labels = torch.randint(CLASSES, b.shape[:-1], device=self.device)
        points = scene.anchors[..., :2].contiguous().to(self.device)
        given = (metric, None, {})
        ours_and_rules = {
            "max_iou": (
                partial(boxloss.assign.max_iou, a, b, metric),
                lambda: MAX_IOU.rule(assigning.max_iou_spec(*given, 0.5, 0.4, 0.0), matrix(), a, b),
            ),
            "atss": (
                partial(boxloss.assign.atss, a, b, metric, sizes),
                lambda: ATSS.rule(assigning.atss_spec(*given, sizes, 9), matrix(), a, b),
            ),
            "task_aligned": (
                partial(boxloss.assign.task_aligned, a, scores, points, b, labels, metric),
                lambda: TASK_ALIGNED.rule(
                    assigning.task_aligned_spec(*given, 10, 0.5, 6, 0, None),
                    *(matrix(), a, b, scores, points, labels),
                ),
            ),
            "top 3": (partial(boxloss.top_overlaps, a, b, metric, 3), lambda: matrix().topk(3)),
        }
        return {
            name: {timing.OURS: ours, WITH_RULE: rule, MATRIX: matrix}
            for name, (ours, rule) in ours_and_rules.items()
        }

    def anchor_peers(self) -> Iterator[timing.Row]:
        anchors, sizes = anchor_pyramid(SIDE)
        a, b = self.boxes("iou", anchors, self.objects)
        calls: Calls = {timing.OURS: partial(boxloss.assign.max_iou, a, b, "iou")}
        if peers.installed("torchvision"):
            calls["torchvision"] = partial(peer_assigners.torchvision_max_iou, a, b)
        yield self.row("max_iou, iou", a, b, calls)
        calls = self.calls_of("rotated_iou", Scene(anchors, self.objects, sizes))["max_iou"]
        yield self.row("max_iou, rotated_iou", a, b, calls)
        calls = {timing.OURS: partial(boxloss.assign.atss, a, b, "iou", sizes)}
        if peers.installed("mmdet"):
            calls["MMDetection"] = partial(peer_assigners.mmdet_atss, a, b, sizes)
        yield self.row("atss, iou", a, b, calls)

    def point_peers(self) -> Iterator[timing.Row]:
        points = point_pyramid(SIDE)
        scores = torch.rand(16, len(points), CLASSES, device=self.device)
        for most in (500, 10):
            objects = batch_of(self.objects, 16, most)
            labels = torch.randint(CLASSES, objects.shape[:-1], device=self.device)
            guesses = predictions(points, objects)
            for metric in ("ciou", "probiou"):
                pred, b = self.boxes(metric, guesses, objects)
                inputs = (pred, scores, points.to(self.device), b, labels)
                calls: Calls = {
                    timing.OURS: partial(boxloss.assign.task_aligned, *inputs, metric, min_side=16)
                }
                if peers.installed("ultralytics"):
                    peers.ultralytics_metrics()  # so that the import is not timed
                    theirs = peer_assigners.ultralytics_task_aligned
                    calls["Ultralytics"] = partial(theirs, *inputs, min_side=16)
                yield self.row(f"task_aligned, {metric}", pred, b, calls)

    def large(self) -> Iterator[timing.Row]:
        """The matrix would not fit, so it is worked out in bands that are not kept."""

        def in_bands(a: Tensor, b: Tensor) -> None:
            for band in a.split(2**21 // len(b)):
                boxloss.pairwise(band, b, "rotated_iou")

        side = SIDE * (5000 / len(self.objects)) ** 0.5  # as crowded as the scene
        many, few = (scattered(self.objects, count, side, count) for count in (200_000, 5_000))
        for sets in ((many, few), (few, many), (few[:30], many)):
            a, b = self.boxes("rotated_iou", *sets)
            ours = partial(boxloss.top_overlaps, a, b, "rotated_iou", 9)
            calls: Calls = {timing.OURS: ours, MATRIX: partial(in_bands, a, b)}
            yield self.row("top 9, rotated_iou", a, b, calls)
        anchors, sizes = anchor_pyramid(SIDE)
        scene = Scene(anchors, scattered(self.objects, 10 * len(self.objects), SIDE, 0), sizes)
        a, b = self.boxes("rotated_iou", scene.anchors, scene.objects)
        for name, calls in self.calls_of("rotated_iou", scene).items():
            calls = {timing.OURS: calls[timing.OURS], MATRIX: partial(in_bands, a, b)}
            yield self.row(f"{name}, ten times the objects", a, b, calls)

    def worst(self) -> Iterator[timing.Row]:
        for case, scene in hard_scenes(self.objects):
            for name, calls in self.calls_of("rotated_iou", scene).items():
                yield self.row(f"{name}, {case}", scene.anchors, scene.objects, calls)


def measure(arguments: argparse.Namespace) -> Iterator[timing.Row]:
    torch.manual_seed(0)
    benchmark = Benchmark(arguments)
    parts = {
        "anchors": benchmark.anchor_peers,
        "points": benchmark.point_peers,
        "large": benchmark.large,
        "worst": benchmark.worst,
    }
    for part in arguments.parts:
        yield from parts[part]()


if __name__ == "__main__":
    names = ("anchors", "points", "large", "worst")
    parser = timing.parser(__doc__)
    parser.add_argument("--labels", type=Path, help="a folder of DOTA label files")
    parser.add_argument("--parts", nargs="+", choices=names, default=names)
    parser.set_defaults(seconds=0.2)
    arguments = parser.parse_args()
    arguments.boxes = arguments.labels  # the report says whether the boxes are real
    report.write(measure(arguments), arguments)
