"""`nms` against its peers on a crowded DOTA image, and against the plain matrix at its worst."""

import argparse
import importlib
import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

import boxloss
from benchmarks import peers, report, timing
from benchmarks.boxes import in_format, jittered, sample
from examples.dota import read_labels

Rivals = dict[str, Callable[[], object]]
THRESHOLD = 0.5
METRICS = {"xyxy": "iou", "cxcywha": "rotated_iou"}
MOST_FOR_A_MATRIX = 10_000  # boxes, beyond which Ultralytics' rotated NMS takes gigabytes


def most_crowded(folder: str) -> Tensor:
    images = [read_labels(path) for path in sorted(Path(folder).glob("*.txt"))]
    if not any(images):
        raise SystemExit(f"{folder}: expected DOTA label files, named *.txt")
    return torch.tensor([label.box for label in max(images, key=len)])


def scores_for(boxes: Tensor) -> Tensor:
    scores = torch.rand(boxes.shape[:-1], generator=torch.Generator().manual_seed(2))
    return scores.to(boxes.device)


def ultralytics_nms() -> type:
    peers.ultralytics_metrics()
    return importlib.import_module("ultralytics.utils.nms").TorchNMS


def aligned_peers(boxes: Tensor, scores: Tensor) -> Rivals:
    corners, found = in_format(boxes, "xyxy"), {}
    if peers.installed("torchvision"):
        nms = importlib.import_module("torchvision.ops").nms
        found["torchvision"] = partial(nms, corners, scores, THRESHOLD)
    if peers.installed("ultralytics"):
        found["Ultralytics"] = partial(ultralytics_nms().nms, corners, scores, THRESHOLD)
    if boxes.is_cpu:
        rectangles = in_format(boxes, "xywh").double().numpy()
        found["OpenCV"] = partial(cv2.dnn.NMSBoxes, rectangles, scores.numpy(), 0, THRESHOLD)
    if boxes.is_cpu and peers.installed("powerboxes"):
        nms = importlib.import_module("powerboxes").rtree_nms
        found["powerboxes"] = partial(nms, corners.numpy(), scores.double().numpy(), THRESHOLD, 0)
    return found


def panics(call: Callable[[], object]) -> bool:
    """powerboxes does on some pairs of rotated boxes, with an error that cannot be imported."""
    try:
        call()
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        return True
    return False


def rotated_peers(boxes: Tensor, scores: Tensor) -> Rivals:
    """Ultralytics' is not exact: it is the fast method, by ProbIoU."""
    found = {}
    if peers.installed("ultralytics") and len(boxes) <= MOST_FOR_A_MATRIX:
        overlap = peers.ultralytics_metrics().batch_probiou
        nms = ultralytics_nms().fast_nms
        found["Ultralytics"] = partial(nms, boxes, scores, THRESHOLD, iou_func=overlap)
    if not boxes.is_cpu:  # there the yardstick is torchvision on the same boxes, unturned
        unturned = aligned_peers(boxes, scores)
        return found | {name: call for name, call in unturned.items() if name == "torchvision"}
    degrees = torch.cat((boxes[:, :4], boxes[:, 4:].rad2deg()), 1)
    rectangles = [((x, y), (w, h), angle) for x, y, w, h, angle in degrees.tolist()]
    found["OpenCV"] = partial(cv2.dnn.NMSBoxesRotated, rectangles, scores.numpy(), 0, THRESHOLD)
    if peers.installed("powerboxes"):
        nms = importlib.import_module("powerboxes").rtree_rotated_nms
        call = partial(nms, degrees.numpy(), scores.double().numpy(), THRESHOLD, 0)
        if not panics(call):
            found["powerboxes"] = call
    return found


def by_matrix(boxes: Tensor, scores: Tensor, threshold: float, metric: str) -> np.ndarray:
    """Which of the sorted boxes greedy suppression keeps, from all of `pairwise`."""
    order = scores.argsort(dim=-1, descending=True)
    boxes = boxes.take_along_dim(order[..., None], -2)
    spared = (boxloss.pairwise(boxes, boxes, metric) <= threshold).cpu().numpy()
    kept = np.ones(scores.shape, bool)
    for rank in range(scores.shape[-1]):
        if kept.ndim > 1:
            kept[:, rank + 1 :] &= spared[:, rank, rank + 1 :] | ~kept[:, rank, None]
        elif kept[rank]:
            kept[rank + 1 :] &= spared[rank, rank + 1 :]
    return kept


def worst_cases(objects: Tensor, count: int) -> Iterator[tuple[str, Tensor, float]]:
    """Each with its threshold."""
    heap = jittered(objects[:1].expand(count, -1))
    yield "all overlap, few kept", heap, THRESHOLD
    yield "all overlap, all kept", heap, 0.999
    apart, side = sample(objects, count), math.ceil(count**0.5)
    cells = torch.stack((torch.arange(count) % side, torch.arange(count) // side), 1)
    apart[:, :2] = cells * 2 * apart[:, 2:4].max()
    yield "none overlap", apart, THRESHOLD
    huge = apart.clone()
    huge[0, :2], huge[0, 2:4] = apart[:, :2].mean(0), 2 * apart[:, :2].max()
    yield "one huge box", huge, THRESHOLD
    tiny_sets = objects[torch.arange(200_000) // 4 % len(objects)]
    yield "tiny sets", jittered(tiny_sets).view(10_000, 20, 5), THRESHOLD


def measure(arguments: argparse.Namespace) -> Iterator[timing.Row]:
    def row(case: str, boxes: Tensor, rivals: Rivals) -> timing.Row:
        size = " x ".join(f"{length:,}" for length in boxes.shape[:-1])
        return timing.Row(case, size, timing.medians(rivals, arguments.device, arguments.seconds))

    objects = arguments.boxes
    for fmt, peers_of in (("xyxy", aligned_peers), ("cxcywha", rotated_peers)):
        for count in (1_000, 30_000, 300_000):
            # The largest is ten such images side by side, where only an R-tree keeps up.
            boxes = jittered(sample(objects, count), seed=2).to(arguments.device)
            boxes[:, 0] += torch.arange(count).to(boxes) // 30_000 * objects[:, 0].max()
            scores = scores_for(boxes)
            rivals = peers_of(boxes, scores)
            if count > 30_000:
                quick = "powerboxes" if boxes.is_cpu else "torchvision"
                rivals = {name: call for name, call in rivals.items() if name == quick}
            ours = partial(boxloss.nms, in_format(boxes, fmt), scores, THRESHOLD)
            yield row(METRICS[fmt], boxes, {timing.OURS: ours, **rivals})
    for fmt, metric in METRICS.items():
        for case, rotated, threshold in worst_cases(objects, 5_000):
            boxes = in_format(rotated, fmt).to(arguments.device)
            inputs = boxes, scores_for(boxes), threshold
            rivals = {
                timing.OURS: partial(boxloss.padded_nms, *inputs, boxes.shape[-2]),
                "matrix": partial(by_matrix, *inputs, metric),
            }
            yield row(f"{metric}, {case}", boxes, rivals)


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    parser.add_argument(
        "boxes", metavar="labels", type=most_crowded, help="a folder of DOTA labels"
    )
    arguments = parser.parse_args()
    report.write(measure(arguments), arguments)
