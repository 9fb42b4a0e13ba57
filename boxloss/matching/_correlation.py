"""Dense feature correlation: it proposes boxes, scores them and aligns them."""

import math

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from boxloss.matching._boxes import around, best_distinct, centres, clipped, scaled, sizes
from boxloss.matching._images import Size, centre_weights, crops, grid_like, whole
from boxloss.matching._models import Network

_STRIDE = 8
_SIDE = 8  # of a template, in cells
_MARGIN = 4  # cells of context around a region
_USUAL_PIXELS = 600_000  # of the scene as the backbone sees it
_SCALES = (1, 0.5, 0.5**0.5, 2**0.5, 2)
_MIRROR_SHARE = 1 / 3  # objects turn; the mirrored template favours what they keep
# Alignment: how far it looks, in cells and in the logarithm of a side, and how it weighs fits.
_REACH, _STRETCH = 2, 0.12
_TEMPERATURE, _STRETCH_COST = 0.02, 1.0


def _on_one_grid(fine: Tensor, middle: Tensor, coarse: Tensor) -> list[Tensor]:
    """Cell i of a layer is centred on pixel i * its stride."""
    coarse = functional.pad(coarse, (0, 1, 0, 1), mode="replicate")
    doubled = [2 * side - 1 for side in coarse.shape[2:]]
    coarse = functional.interpolate(coarse, doubled, mode="bilinear", align_corners=True)
    fine = functional.avg_pool2d(fine, 3, 2, 1, count_include_pad=False)
    return [fine, middle, coarse[..., : middle.shape[2], : middle.shape[3]]]


def _whitening(layer: Tensor) -> tuple[Tensor, Tensor]:
    """A 1 x 1 convolution that plays down whatever is common in this scene."""
    cells = layer[0].flatten(1)
    mean, covariance = cells.mean(1), cells.cov(correction=0)
    covariance.diagonal().add_(0.3 * covariance.diagonal().mean() + 1e-6)
    matrix = torch.linalg.inv(torch.linalg.cholesky(covariance))
    return matrix[..., None, None], -matrix @ mean


def _vertices(before: Tensor, peak: Tensor, after: Tensor) -> Tensor:
    """Where the parabola through three neighbours is highest, in cells from the middle one."""
    return (after - before) / (2 * (2 * peak - before - after)).clamp(min=1e-9)


class Correlation:
    """The mean cosine between the template's cells and the scene's, over three layers."""

    def __init__(self, backbone: Network, template: Image.Image, scene: Image.Image) -> None:
        self._backbone, self._template, self._scene = backbone, template, scene
        side = math.sqrt(template.width * template.height)
        wanted = _SIDE * _STRIDE / side
        # A large scene saves time at the cost of detail, but never more than half of it.
        affordable = max(
            math.sqrt(_USUAL_PIXELS / (scene.width * scene.height)), min(wanted / 2, 1)
        )
        width, height = (max(round(length * min(wanted, affordable)), 16) for length in scene.size)
        self._zoom = torch.tensor([width / scene.width, height / scene.height])

        layers = _on_one_grid(*backbone(crops(scene, whole(scene), (width, height))))
        self._whitenings = [_whitening(layer) for layer in layers]
        features = self._whitened(layers)
        self._maps = torch.stack([self._map(features, scale) for scale in _SCALES])
        self._cells = grid_like(template, _SIDE + 1)
        self._filter, self._mirrored = self._filters(self._cells)

    def _whitened(self, layers: list[Tensor]) -> Tensor:
        whitened = [
            functional.normalize(functional.conv2d(layer, *whitening))
            for layer, whitening in zip(layers, self._whitenings, strict=True)
        ]
        return torch.cat(whitened, 1).div_(math.sqrt(len(layers)))

    def _features(self, images: Tensor) -> Tensor:
        return self._whitened(_on_one_grid(*self._backbone(images)))

    @staticmethod
    def _in_context(image: Image.Image, boxes: Tensor, cells: Size) -> Tensor:
        """Crops in which the outermost of the `cells` lie on a box's edges."""
        inner = (torch.tensor(cells) - 1) * _STRIDE
        outer = inner + 2 * _MARGIN * _STRIDE + 1
        return crops(image, scaled(boxes, outer / inner), tuple(outer.tolist()))

    def _filters(self, cells: Size) -> tuple[Tensor, Tensor]:
        """The template as a convolution's weights, alone and blended with its mirror image."""
        image = self._in_context(self._template, whole(self._template), cells)
        features = self._features(torch.cat((image, image.flip(-1))))
        features = features[..., _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
        plain, mirrored = (features * centre_weights(cells).to(features)).chunk(2)
        return plain, plain.lerp(mirrored, _MIRROR_SHARE)

    def _map(self, features: Tensor, scale: float) -> Tensor:
        """The score of a box centred on each cell."""
        spans = torch.tensor(self._template.size) * self._zoom * scale / _STRIDE
        columns, rows = (2 * (spans / 2).round().clamp(min=1).int() + 1).tolist()
        weights = self._filters((columns, rows))[1]
        return functional.conv2d(features, weights, padding=(rows // 2, columns // 2))[0, 0].cpu()

    def _peaks(self, index: int) -> tuple[Tensor, Tensor]:
        scores = self._maps[index]
        y, x = (scores == functional.max_pool2d(scores[None], 3, 1, 1)[0]).nonzero().T
        padded, peak = functional.pad(scores[None], (1, 1, 1, 1), mode="replicate")[0], scores[y, x]
        dx = _vertices(padded[y + 1, x], peak, padded[y + 1, x + 2])
        dy = _vertices(padded[y, x + 1], peak, padded[y + 2, x + 1])
        places = (torch.stack((x + dx, y + dy), 1) * _STRIDE + 0.5) / self._zoom
        size = torch.tensor(self._template.size) * _SCALES[index]
        return around(clipped(places, self._scene.size), size), peak

    def peaks(self) -> Tensor:
        """The best boxes of the template's size, and a few of other sizes."""
        own, *others = map(self._peaks, range(len(_SCALES)))
        return torch.cat(
            [best_distinct(*own, 5, 0.35), *(best_distinct(*other, 1, 0.35) for other in others)]
        )

    def estimate(self, boxes: Tensor) -> Tensor:
        """A box's score as read from the map of the nearest scale, which costs nothing."""
        scales = (sizes(boxes) / torch.tensor(self._template.size)).prod(1).sqrt()
        nearest = (scales[:, None] / torch.tensor(_SCALES)).log().abs().argmin(1)
        x, y = (centres(boxes) * self._zoom / _STRIDE).round().long().T
        rows, columns = self._maps.shape[1:]
        return self._maps[nearest, y.clamp(max=rows - 1), x.clamp(max=columns - 1)]

    def _shifted(self, boxes: Tensor, weights: Tensor, reach: int) -> Tensor:
        """The scores of each box when it is moved by up to `reach` cells each way."""
        features = self._features(self._in_context(self._scene, boxes, self._cells))
        cut = slice(_MARGIN - reach, reach - _MARGIN)
        return functional.conv2d(features[..., cut, cut], weights).cpu()

    def __call__(self, boxes: Tensor) -> Tensor:
        return self._shifted(boxes, self._mirrored, 0).flatten().clamp(0, 1)

    def aligned(self, box: Tensor) -> Tensor:
        """The mean of moved and stretched copies of a box, each weighted by how well it fits."""
        stretches = torch.cartesian_prod(*[box.new_tensor([-_STRETCH, 0, _STRETCH])] * 2)
        tried, steps = scaled(box, stretches.exp()), torch.linspace(-_REACH, _REACH, 17).to(box)
        scores = self._shifted(tried, self._filter, _REACH)
        scores = functional.interpolate(scores, len(steps), mode="bicubic", align_corners=True)
        scores = scores.flatten(1) - _STRETCH_COST * stretches.square().sum(1, keepdim=True)
        shares = (scores.flatten() / _TEMPERATURE).softmax(0).view_as(scores)
        shifts = torch.cartesian_prod(steps, steps).flip(1) / (torch.tensor(self._cells) - 1)
        places = centres(tried)[:, None] + shifts * sizes(tried)[:, None]
        place, size = (shares[..., None] * places).sum((0, 1)), shares.sum(1) @ sizes(tried)
        return around(clipped(place, self._scene.size), size)
