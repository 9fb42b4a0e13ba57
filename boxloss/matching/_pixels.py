"""Compares the template's pixels with the scene's at every place. It needs no model."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

_TILE = 512  # transforms of this size stay in the cache
_FLAT = 0.05  # a variance, in squared grey levels, that is no more than the transforms' rounding
_SILHOUETTE_SPREAD = 8  # grey levels; a cut-out with less is known only by its outline
_RIM = 2  # pixels around a silhouette that must differ from it


def grey(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(image.convert("L")))


class Pattern:
    """What is compared of a template, all `[height, width]`.

    That is its `grey` levels, weighted by `alpha`. A silhouette, such as a black icon, would fit
    any area of its `ink`. So its pattern is its shape, with a `rim` that is not ink.
    """

    def __init__(self, template: Image.Image) -> None:
        self.grey = grey(template).float()
        self.alpha = grey(template.convert("RGBA").getchannel("A")) / 255
        self.opacity = (self.alpha / self.alpha.max()) ** 4  # edges show what is behind them
        self.ink = self._mean(self.grey, self.opacity)
        spread = self._mean((self.grey - self.ink).square(), self.opacity).sqrt()
        self.is_silhouette = bool(spread < _SILHOUETTE_SPREAD and self.opacity.min() < 0.01)
        values, weights = self.grey, self.opacity
        if self.is_silhouette:
            visible = (self.opacity >= 0.01).float()
            weights = functional.max_pool2d(visible[None], 2 * _RIM + 1, 1, _RIM)[0]
            values, self.rim = 255 * (1 - self.alpha), weights - visible
        self.weights, self.mean = weights / weights.sum(), self._mean(values, weights)
        self.centred = values - self.mean
        self.variance = self._mean(self.centred.square(), weights)

    @staticmethod
    def _mean(values: Tensor, weights: Tensor) -> Tensor:
        return (values * weights).sum() / weights.sum()

    def comparable(self, levels: Tensor) -> Tensor:
        """A scene's grey levels, on the scale of `centred`."""
        return ((levels - self.ink).abs() if self.is_silhouette else levels) - self.mean


class Maps(NamedTuple):
    """One value for each place of the template's top left corner."""

    correlation: Tensor  # zero-mean and normalised, so blind to brightness and contrast
    closeness: Tensor  # highest where the pixels are equal


def compare(pattern: Pattern, scene: Tensor) -> Maps:
    """By Fourier transforms of tiles of the grey `scene`."""
    height, width = pattern.grey.shape
    shape = [
        min(max(_TILE, 2 ** math.ceil(math.log2(2 * inner))), math.ceil(outer / 32) * 32)
        for inner, outer in zip((height, width), scene.shape, strict=True)
    ]
    filters = torch.stack((pattern.weights, pattern.weights * pattern.centred))
    window, weighted = torch.fft.rfft2(filters, shape).conj_physical()
    rows, columns = scene.shape[0] - height + 1, scene.shape[1] - width + 1
    maps = Maps(*pattern.grey.new_empty(2, rows, columns))
    down, across = shape[0] - height + 1, shape[1] - width + 1
    for y, x in itertools.product(range(0, rows, down), range(0, columns, across)):
        tile = pattern.comparable(scene[y : y + shape[0], x : x + shape[1]].float())
        levels, squares = torch.fft.rfft2(tile, shape), torch.fft.rfft2(tile.square(), shape)
        mean, power, covariance = (
            torch.fft.irfft2(product, shape)[: min(down, rows - y), : min(across, columns - x)]
            for product in (levels * window, squares * window, levels * weighted)
        )
        variance = power.addcmul(mean, mean, value=-1).clamp_(min=0).add_(_FLAT)
        correlation = (covariance + _FLAT) * variance.mul_(pattern.variance + _FLAT).rsqrt_()
        places = slice(y, y + down), slice(x, x + across)
        maps.correlation[places] = correlation
        maps.closeness[places] = correlation if pattern.is_silhouette else 2 * covariance - power
    return maps


def local_bests(values: Tensor, pattern: Pattern) -> tuple[Tensor, Tensor]:
    """The box and the value of the best place in each block of half the template's size."""
    height, width = pattern.grey.shape
    block = max(height // 2, 1), max(width // 2, 1)
    best, index = functional.max_pool2d(values[None], block, ceil_mode=True, return_indices=True)
    x, y = index.flatten() % values.shape[1], index.flatten() // values.shape[1]
    return torch.stack((x, y, x + width, y + height), 1), best.flatten()
