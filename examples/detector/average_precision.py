"""Average precision as COCO defines it, by exact rotated IoU, ignoring difficult objects."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from hotcoco import COCO, COCOeval
from torch import Tensor

import boxloss
from examples.detector.data import Objects


class Detections(NamedTuple):
    """Best first."""

    boxes: Tensor
    classes: Tensor
    scores: Tensor


def _annotations(image: int, truth: Objects, found: Detections) -> Iterator[dict[str, Any]]:
    """COCO ignores an object of area -1, and one detection of it. So each detection gets a copy."""
    near = (boxloss.pairwise(truth.boxes, found.boxes, "rotated_iou") > 0.49).sum(1)
    for box, label, difficult, copies in zip(*(it.tolist() for it in (*truth, near)), strict=True):
        row = {"image_id": image, "category_id": label, "obb": box, "area": -1 if difficult else 1}
        yield from [row] * (copies if difficult else 1)


def average_precisions(
    found: Sequence[Detections], truths: Sequence[Objects], names: Sequence[str]
) -> dict[str, float]:
    """In percent, averaged over the classes that have objects, and each class's own AP75."""
    images = list(enumerate(zip(truths, found, strict=True)))
    objects = [row for image, both in images for row in _annotations(image, *both)]
    labels = COCO(
        {
            "images": [{"id": image} for image, _ in images],
            "categories": [{"id": index, "name": name} for index, name in enumerate(names)],
            "annotations": [row | {"id": index} for index, row in enumerate(objects, 1)],
        }
    )
    detections = [
        {"image_id": image, "category_id": label, "obb": box, "score": score}
        for image, fields in enumerate(found)
        for box, label, score in zip(*(field.tolist() for field in fields), strict=True)
    ]
    evaluator = COCOeval(labels, labels.load_res(detections), "obb")
    params = evaluator.params
    params.area_rng, params.area_rng_lbl = [[0, math.inf]], ["all"]
    params.max_dets = [max(len(detections), 1)]
    params.rec_thrs = [level / 100 for level in range(101)]  # some defaults round above these
    evaluator.evaluate()
    evaluator.accumulate()

    precision = evaluator.eval["precision"][..., 0, 0].round(14)  # COCO's epsilon lowers each 1
    columns = 100 * precision.mean(1).T  # [classes, thresholds], negative without objects
    by_class = {name: aps for name, aps in zip(names, columns, strict=True) if aps[0] >= 0}
    ap = sum(by_class.values()) / len(by_class)
    overall = {"AP50": ap[0], "AP75": ap[5], "AP85": ap[7], "AP50:95": ap.mean()}
    return overall | {f"AP75 {name}": aps[5] for name, aps in by_class.items() if len(by_class) > 1}
