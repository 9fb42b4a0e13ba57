"""Their detection and OBB criteria, worked out without the parts that are zero.

Assignment needs every point's box, but no gradient. After it, only the few points that have an
object are decoded again and differentiated. The host waits for the device twice: for the largest
number of objects in an image, and for the number of those points.
"""

from typing import Any, SupportsIndex

import torch
from torch import Tensor, nn
from ultralytics.utils import loss, tal

import boxloss
from boxloss.integrations.ultralytics._box_term import BoxTerm, Positives, pickled_as

_THINNEST_ROTATED = 2  # in pixels; they train on no thinner object


def _points_and_strides(feats: list[Tensor], strides: list[float]) -> tuple[Tensor, Tensor]:
    """Each cell's centre, in cells, and its stride. Theirs would copy them from the host."""
    levels = []
    for level, stride in zip(feats, strides, strict=True):
        y, x = (torch.arange(0.5, count, device=level.device) for count in level.shape[2:])
        columns = torch.broadcast_tensors(x, y[:, None], x.new_full((), stride))
        levels.append(torch.stack(columns, -1).flatten(0, 1))
    table = torch.cat(levels)
    return table[:, :2], table[:, 2:]


def _by_image(rows: Tensor, image: Tensor, images: int) -> Tensor:
    """`[images, most, columns]`, padded with zeros."""
    image, order = image.sort(stable=True)
    place = torch.arange(len(image), device=image.device) - torch.searchsorted(image, image)
    padded = rows.new_zeros(images, int(place.max()) + 1 if len(rows) else 0, rows.shape[1])
    padded[image, place] = rows[order]
    return padded


def _scaled(boxes: Tensor, factor: Tensor) -> Tensor:
    """Any angle stays."""
    return torch.cat((boxes[..., :4] * factor, boxes[..., 4:]), -1)


def _rows_at(channels: Tensor, image: Tensor, point: Tensor) -> Tensor:
    """Some points of `[images, channels, points]`, one to a row."""
    return channels[image, :, point].float()


def _has_plain_pieces(criterion: Any, rotated: bool) -> bool:
    assigner = tal.RotatedTaskAlignedAssigner if rotated else tal.TaskAlignedAssigner
    bce = getattr(criterion, "bce", None)
    return (
        type(getattr(criterion, "assigner", None)) is assigner
        and type(bce) is nn.BCEWithLogitsLoss
        and bce.weight is None
        and bce.pos_weight is None
    )


class _Quick:
    """Mixed into their class, whose settings it reads at each step."""

    rotated: bool

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return pickled_as(type(self).__bases__[1], self)

    def loss(self: Any, preds: dict[str, Any], batch: dict[str, Any]) -> tuple[Tensor, Any]:
        # A user may have swapped a piece since this was installed.
        if not (_has_plain_pieces(self, self.rotated) and isinstance(self.bbox_loss, BoxTerm)):
            return super().loss(preds, batch)  # type: ignore[misc, no-any-return]
        with torch.autocast(preds["scores"].device.type, enabled=False):
            terms = torch.stack(self._terms(preds, batch))
        logged, names = terms.detach(), getattr(self, "loss_names", None)
        by_name = logged if names is None else dict(zip(names, logged, strict=True))
        return terms * len(preds["scores"]), by_name

    def _terms(self: Any, preds: dict[str, Any], batch: dict[str, Any]) -> list[Tensor]:
        logits, feats = preds["scores"], preds["feats"]
        image_size = [cells * self.assigner.stride[0] for cells in feats[0].shape[2:]]
        points, strides = _points_and_strides(feats, self.assigner.stride)
        objects, labels = self._objects(batch, len(logits), *image_size, logits.device)
        index, quality = self._assign(preds, points, strides, objects, labels)

        image, point = (index >= 0).nonzero(as_tuple=True)
        chosen, weight = (image, index[image, point]), quality[image, point]
        points, strides = points[point], strides[point]
        distances = _rows_at(preds["boxes"], image, point)
        angles = [_rows_at(preds["angle"], image, point)[None]] if self.rotated else []
        pred = self.bbox_decode(points, distances[None], *angles)[0]
        # The sum is over all points, so that the NaN of a faulty label reaches the loss on a GPU.
        target, total = _scaled(objects[chosen], 1 / strides), quality.sum().clamp(min=1)
        positives = Positives(distances, pred, target, points, strides, image_size, weight, total)

        terms = [
            self.hyp.box * self.bbox_loss.overlap_term(positives),
            self.hyp.cls
            * self._cross_entropy(logits, image, labels[chosen], point, weight)
            / total,
            self.hyp.dfl * self.bbox_loss.distance_term(positives),
        ]
        if self.rotated:
            every_row = slice(None)
            angle_term = self.calculate_angle_loss(pred, target, every_row, weight, total)
            terms.append(self.hyp.angle * angle_term)
        return terms

    def _objects(
        self, batch: dict[str, Any], images: int, height: float, width: float, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        """Each image's boxes, in pixels, and their classes."""
        image, labels, boxes = (batch[key].to(device) for key in ("batch_idx", "cls", "bboxes"))
        columns = 4 + self.rotated
        if boxes.numel() != columns * image.numel():
            raise TypeError(
                f"this model needs labels of {columns} columns; got {list(boxes.shape)}. "
                "Is the dataset one for its task?"
            )
        x, y, w, h, *angle = boxes.reshape(-1, columns).float().unbind(1)
        x, y, w, h = x * width, y * height, w.clamp(min=0) * width, h.clamp(min=0) * height
        if self.rotated:  # a side of 0 makes it padding
            box = [x, y, w * (w.minimum(h) >= _THINNEST_ROTATED), h, *angle]
        else:
            box = [x - w / 2, y - h / 2, x + w / 2, y + h / 2]
        rows = torch.stack((*box, labels.flatten().float()), 1)
        padded = _by_image(rows, image.flatten().long(), images)
        return padded[..., :-1], padded[..., -1].long()

    @torch.no_grad()
    def _assign(
        self: Any,
        preds: dict[str, Any],
        points: Tensor,
        strides: Tensor,
        objects: Tensor,
        labels: Tensor,
    ) -> boxloss.assign.Assignment:
        """The channels stay before the points, as the head gives them, which saves a copy."""
        lengths = self._expected_distances(preds["boxes"]) * strides.T
        points, rule = points * strides, self.assigner
        if self.rotated:
            angle = preds["angle"].float()
            boxes = torch.cat((tal.dist2rbox(lengths, angle, points.T, dim=1), angle), 1)
            boxes[:, 2:4].abs_()  # as in with_positive_sides
        else:
            boxes = tal.dist2bbox(lengths, points.T, xywh=False, dim=1)
        return boxloss.assign.task_aligned(
            *(boxes.mT, preds["scores"].float().sigmoid().mT, points, objects, labels),
            "probiou" if self.rotated else "ciou",
            k=rule.topk,
            alpha=rule.alpha,
            beta=rule.beta,
            min_side=rule.stride_val,
            keep=rule.topk2,
        )

    def _expected_distances(self: Any, channels: Tensor) -> Tensor:
        if not self.use_dfl:
            return channels.float()
        # On the CPU, one image at a time stays in the cache.
        chunks = channels.unflatten(1, (4, -1)).split(1 if channels.is_cpu else len(channels))
        return torch.cat([self.proj @ it.softmax(2, dtype=torch.float32) for it in chunks])

    def _cross_entropy(
        self: Any, logits: Tensor, image: Tensor, label: Tensor, point: Tensor, target: Tensor
    ) -> Tensor:
        """Summed. Nearly every target is 0, and another lowers it by target * logit."""
        logits = logits.float()
        as_background = self.bce(logits, logits.new_zeros(()).expand_as(logits)).sum((0, 2))
        relief = target * logits[image, label, point]
        if (weights := getattr(self, "class_weights", None)) is not None:
            weights = weights.flatten()
            as_background, relief = as_background * weights, relief * weights[label]
        summed: Tensor = as_background.sum() - relief.sum()
        return summed


class QuickDetection(_Quick, loss.v8DetectionLoss):  # type: ignore[misc]
    rotated = False


class QuickRotated(_Quick, loss.v8OBBLoss):  # type: ignore[misc]
    rotated = True


QUICK_CLASS_OF: dict[type, type[_Quick]] = {
    loss.v8DetectionLoss: QuickDetection,
    loss.v8OBBLoss: QuickRotated,
}


def is_plain(criterion: Any) -> bool:
    """Whether it is built only of the classes that this file stands in for."""
    quick = QUICK_CLASS_OF.get(type(criterion))
    return (
        quick is not None
        and _has_plain_pieces(criterion, quick.rotated)
        and type(criterion.bbox_loss) is (loss.RotatedBboxLoss if quick.rotated else loss.BboxLoss)
    )
