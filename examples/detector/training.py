"""Which cells answer for which object, and the training loop."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import trange

from examples.detector.box_losses import BoxLoss
from examples.detector.data import Objects, random_crop, read_image, to_input
from examples.detector.model import STRIDE, Detector, cell_centres

POSITIVE = 0.25  # the closeness from which a cell learns its object's box


def assign(
    cells: Tensor, boxes: Tensor, classes: Tensor, class_count: int
) -> tuple[Tensor, Tensor]:
    """Each cell's target score for each class, and its object's box.

    The score is a Gaussian that is 1 at an object's centre and has the object's shape.
    """
    if not len(boxes):
        return cells.new_zeros(*cells.shape[:2], class_count), cells.new_zeros(*cells.shape[:2], 5)
    dx, dy = (cells[:, :, None] - boxes[:, :2]).unbind(-1)
    cos, sin = boxes[:, 4].cos(), boxes[:, 4].sin()
    offset = torch.stack((dx * cos + dy * sin, dy * cos - dx * sin), -1)
    spread = (boxes[:, 2:4] / 6).clamp(min=0.6 * STRIDE)
    closeness, nearest = (offset / spread).square().sum(-1).div(-2).exp().max(-1)
    return closeness[..., None] * nn.functional.one_hot(classes[nearest], class_count), boxes[
        nearest
    ]


def score_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Quality focal loss."""
    entropy = nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return (entropy * (logits.sigmoid() - targets).square()).sum() / targets.sum().clamp(min=1)


def train(
    model: Detector, dataset: dict[Path, Objects], steps: int, batch: int, crop: int, seed: int
) -> None:
    device, paths, random = model.mean.device, list(dataset), np.random.default_rng(seed)
    box_losses = [BoxLoss(text) for text in model.losses]
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, betas=(0.9, 0.99), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: 5 * min((step + 1) / (0.05 * steps), 1 - step / steps)
    )
    model.train()
    for _ in (progress := trange(steps, desc="training", mininterval=1)):
        chosen = [paths[index] for index in random.integers(len(paths), size=batch)]
        crops = [
            random_crop(read_image(path), dataset[path].boxes, crop, random) for path in chosen
        ]
        logits, all_offsets = model(torch.stack([to_input(image) for image, _ in crops]).to(device))

        cells = cell_centres(logits)
        assigned = [
            assign(cells, boxes.to(device), dataset[path].classes.to(device), len(model.names))
            for path, (_, boxes) in zip(chosen, crops, strict=True)
        ]
        scores, labels = map(torch.stack, zip(*assigned, strict=True))
        closeness = scores.amax(-1)
        positive = closeness > POSITIVE
        cells, labels = cells.expand(batch, -1, -1, -1)[positive], labels[positive]
        losses = [score_loss(logits, scores)] + [
            box_loss(offsets[positive], cells, model.anchor, labels, closeness[positive])
            for box_loss, offsets in zip(box_losses, all_offsets, strict=True)
        ]

        optimizer.zero_grad()
        sum(losses).backward()
        optimizer.step()
        schedule.step()
        progress.set_postfix(score=losses[0].item(), box=losses[1].item(), refresh=False)
