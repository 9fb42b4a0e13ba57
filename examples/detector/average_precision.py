"""Average precision as COCO defines it, by exact rotated IoU, ignoring difficult objects."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

import boxloss
from examples.detector.data import Objects

THRESHOLDS = np.linspace(0.5, 0.95, 10)
MISS, HIT, IGNORED = 0, 1, -1


class Detections(NamedTuple):
    """Best first."""

    boxes: Tensor
    classes: Tensor
    scores: Tensor


def _match(found: Detections, truth: Objects) -> np.ndarray:
    """`[detections, thresholds]`: each detection takes the free object that it overlaps most."""
    iou = boxloss.pairwise(found.boxes, truth.boxes, "rotated_iou")
    iou = (iou * (found.classes[:, None] == truth.classes)).numpy()
    difficult = truth.difficult.numpy()
    outcomes = np.full((len(iou), len(THRESHOLDS)), MISS)
    free = np.tile(~difficult, (len(THRESHOLDS), 1))
    for index, row in enumerate(iou):
        close = row >= THRESHOLDS[:, None] - 1e-7
        outcomes[index, (close & difficult).any(1)] = IGNORED
        for threshold in np.flatnonzero((close & free).any(1)):
            free[threshold, np.argmax(row * free[threshold])] = False
            outcomes[index, threshold] = HIT
    return outcomes


def _area_under_curve(outcomes: np.ndarray, object_count: int) -> float:
    hits = np.cumsum(outcomes[outcomes != IGNORED])
    precision = np.append(hits / np.arange(1, len(hits) + 1), 0)
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    return best_from_here[np.searchsorted(100 * hits, np.arange(101) * object_count)].mean()


def average_precisions(
    found: Sequence[Detections], truths: Sequence[Objects], names: Sequence[str]
) -> dict[str, float]:
    """In percent, averaged over the classes that have objects, and each class's own AP75."""
    outcomes = np.concatenate([_match(*pair) for pair in zip(found, truths, strict=True)])
    order = np.argsort(-np.concatenate([image.scores.numpy() for image in found]), kind="stable")
    outcomes, classes = (
        outcomes[order],
        np.concatenate([image.classes.numpy() for image in found])[order],
    )
    wanted = np.concatenate([truth.classes[~truth.difficult].numpy() for truth in truths])
    by_class = {
        names[index]: [
            100 * _area_under_curve(column, count) for column in outcomes[classes == index].T
        ]
        for index, count in zip(*np.unique(wanted, return_counts=True), strict=True)
    }
    ap = np.mean(list(by_class.values()), 0)
    overall = {"AP50": ap[0], "AP75": ap[5], "AP85": ap[7], "AP50:95": ap.mean()}
    return overall | {f"AP75 {name}": aps[5] for name, aps in by_class.items() if len(by_class) > 1}
