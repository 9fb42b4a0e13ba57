"""The small inputs of the self-check. They leave the global random state alone."""

import inspect
from typing import Any

import torch
from torch import Tensor
from ultralytics.utils.loss import RotatedBboxLoss, v8OBBLoss

_HEIGHT, _WIDTH = 128, 192
# Image, centre, sides and angle. The second image is empty. No point lies in three objects, where
# their result would depend on how torch.topk breaks ties.
_OBJECTS = (
    (0, 50.3, 60.6, 61.0, 43.0, 0.4),
    (0, 61.1, 66.2, 47.0, 55.0, 1.1),  # it competes with the first for points
    (0, 150.7, 30.4, 21.0, 11.0, -0.3),  # shorter than the second stride
    (0, 160.2, 101.3, 5.0, 13.0, 0.7),  # and than the first
    (2, 101.4, 63.3, 120.0, 90.0, 0.2),
    (2, 180.6, 115.1, 19.0, 1.5, 0.0),  # so thin that an OBB model leaves it out
)


def outputs_and_batch(criterion: Any) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """A head's outputs in training, and labels for them."""
    random, device = torch.Generator().manual_seed(0), criterion.device
    grids = [(-(-_HEIGHT // int(it)), -(-_WIDTH // int(it))) for it in criterion.stride]
    points = sum(rows * columns for rows, columns in grids)

    def noise(channels: int) -> Tensor:
        return torch.randn(3, channels, points, generator=random)

    bins, rotated = criterion.reg_max, isinstance(criterion, v8OBBLoss)
    # Near boxes, which make good matches. Without bins, some of their sides are negative.
    nearness = 1.5 if bins == 1 else -0.5 * torch.arange(bins).repeat(4)[:, None]
    leaves = {"boxes": 1.5 * noise(4 * bins) + nearness, "scores": noise(criterion.nc)}
    if rotated:
        leaves["angle"] = noise(1)
    outputs: dict[str, Any] = {name: it.to(device).requires_grad_() for name, it in leaves.items()}
    outputs["feats"] = [torch.zeros(3, 1, *grid, device=device) for grid in grids]

    objects = torch.tensor(_OBJECTS) / torch.tensor([1, _WIDTH, _HEIGHT, _WIDTH, _HEIGHT, 1])
    batch = {
        "batch_idx": objects[:, 0],
        "cls": torch.arange(float(len(objects)))[:, None] % criterion.nc,
        "bboxes": objects[:, 1 : 5 + rotated].contiguous(),
    }
    return outputs, {name: it.to(device) for name, it in batch.items()}


def box_term_arguments(criterion: Any) -> list[Tensor]:
    """As many as this release's box term takes."""
    random = torch.Generator().manual_seed(0)

    def uniform(*shape: int) -> Tensor:
        return torch.rand(*shape, generator=random)

    points = 9 * uniform(20, 2)
    if isinstance(criterion.bbox_loss, RotatedBboxLoss):
        boxes = torch.cat((points + uniform(2, 2, 20, 2), 1 + 3 * uniform(2, 2, 20, 3)), -1)
    else:
        boxes = points.repeat(1, 2) + uniform(2, 2, 20, 4) * torch.tensor([-3, -3, 3, 3])
    arguments = (
        *(uniform(2, 20, 4 * criterion.reg_max), boxes[0], points, boxes[1]),
        *(uniform(2, 20, 3), 1 + uniform(1)[0], uniform(2, 20) > 0.5),
        *(torch.tensor([_HEIGHT, _WIDTH]).float(), 8 + 8 * uniform(20, 1).round()),
    )
    count = len(inspect.signature(criterion.bbox_loss.forward).parameters)
    return [it.to(criterion.device) for it in arguments[:count]]


def raw_detections(rotated: bool, classes: int) -> Tensor:
    """A head's output before NMS, `[2, channels, 60]`, crowded enough for chains of overlaps."""
    random = torch.Generator().manual_seed(0)
    raw = torch.rand(2, 4 + classes + rotated, 60, generator=random)
    raw[:, :2] *= 30
    raw[:, 2:4] = 15 + 15 * raw[:, 2:4]
    return raw
