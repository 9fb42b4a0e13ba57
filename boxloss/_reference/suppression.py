"""Non-maximum suppression, from a band of the matrix of overlaps at a time."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from boxloss._core.dtypes import working_dtype
from boxloss._core.spec import Spec, changed
from boxloss._reference.matrix import matrix
from boxloss._reference.regions import is_sound

_BAND = 128


def suppress(
    spec: Spec, boxes: Tensor, scores: Tensor, labels: Tensor | None, length: int
) -> Tensor:
    """The kept indices, filled with -1 to `length`. The three have the same leading dimensions."""
    rule, metric = dict(spec.settings), changed(spec, sizes=())
    scores, order = scores.detach().sort(dim=-1, descending=True, stable=True)
    boxes = boxes.detach().take_along_dim(order.unsqueeze(-1), -2)
    labels = torch.zeros_like(order) if labels is None else labels.long().gather(-1, order)
    sound = is_sound(spec.fmt, boxes.to(working_dtype(boxes))) & ~scores.isnan()
    if rule["min_score"] is not None:
        sound = sound & (scores > rule["min_score"])

    kept = sound.clone()
    rivals = sound if rule["method"] == "fast" else kept
    for first in range(0, order.shape[-1], _BAND):
        band = slice(first, first + _BAND)
        above = matrix(metric, boxes[..., band, :], boxes[..., first:, :])[0] > rule["threshold"]
        above = (above & (labels[..., band, None] == labels[..., None, first:])).triu(1)
        for rank, struck in enumerate(above.unbind(-2), first):
            kept[..., first:] &= ~(struck & rivals[..., rank, None])

    is_kept, ranks = kept.byte().sort(dim=-1, descending=True, stable=True)
    indices = order.gather(-1, ranks).where(is_kept > 0, -1)[..., :length]
    return pad(indices, (0, length - indices.shape[-1]), value=-1)
