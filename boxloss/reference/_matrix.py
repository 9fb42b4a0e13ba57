"""`pairwise` and `top_overlaps`, a band of rows at a time."""

import math

import torch
from torch import Tensor

from boxloss._spec import LossSpec
from boxloss.reference._rules import checked_pairs

_PAIRS_PER_BAND = 1 << 18


def _best(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    order = values.nan_to_num(-math.inf).argsort(dim=-1, descending=True, stable=True)
    indices = order[..., :k].clone()  # a view would keep the whole order alive
    return values.gather(-1, indices), indices


def matrix(spec: LossSpec, a: Tensor, b: Tensor, k: int | None) -> tuple[Tensor, ...]:
    bands = []
    for band in a.split(max(1, _PAIRS_PER_BAND // max(1, math.prod(b.shape[:-1]))), -2):
        values = checked_pairs(spec, band.unsqueeze(-2), b.unsqueeze(-3), None, None)
        bands.append((values,) if k is None else _best(values, k))
    return tuple(torch.cat(parts, -2) for parts in zip(*bands, strict=True))
