"""The public face of matching."""

import os

import torch

from boxloss._core.options import number
from boxloss.matching._detectors import DETR, WIDEN, Detector, Detr
from boxloss.matching._images import ImageLike, read_pair
from boxloss.matching._models import Device, Source, load_backbone, load_embedder, usable_device
from boxloss.matching._search import Match, Search
from boxloss.matching._verification import WEIGHTS, Parts

BACKBONE, EMBEDDER = "timm/resnet18.a1_in1k", "facebook/dinov2-small"
THRESHOLD = 0.52


def check_threshold(threshold: float) -> None:
    if number("threshold", threshold) > 1:
        raise ValueError(f"threshold must be from 0 to 1; got {threshold}")


class Matcher:
    """Loads its models once, by their names on the model hub or from folders.

    `detector` is a callable, a DETR's name, or None for correlation peaks alone. `weights` are
    those of the score's parts. `widen` is relocation's factor, and None switches it off.
    """

    def __init__(
        self,
        detector: Detector | Source | None = DETR,
        *,
        weights: Parts = WEIGHTS,
        widen: float | None = WIDEN,
        backbone: Source = BACKBONE,
        embedder: Source = EMBEDDER,
        device: Device = "cpu",
    ) -> None:
        if not isinstance(weights, Parts):
            raise TypeError(f"weights must be a boxloss.matching.Parts; got {weights!r}")
        shares = [
            number(f"the weight of {name}", value) for name, value in weights._asdict().items()
        ]
        if not sum(shares):
            raise ValueError("at least one of the weights must be above 0")
        self.weights = Parts(*(share / sum(shares) for share in shares))
        self._widen = None if widen is None else number("widen", widen, 1.0)
        if isinstance(detector, str | os.PathLike):
            detector = Detr(detector, device=device)
        if detector is not None and not callable(detector):
            raise TypeError(
                f"detector must be a callable, a model's name or None; got {detector!r}"
            )
        self._detector, self._device_type = detector, usable_device(device).type
        self._networks = load_backbone(backbone, device), load_embedder(embedder, device)

    def _search(self, template: ImageLike, scene: ImageLike) -> Search:
        return Search(*read_pair(template, scene), self._detector, *self._networks)

    def match(
        self, template: ImageLike, scene: ImageLike, threshold: float = THRESHOLD
    ) -> Match | None:
        """The best place for `template` in `scene`, or None if it scores below `threshold`."""
        check_threshold(threshold)
        # Whitening needs float32, whatever the caller's autocast.
        with (
            torch.no_grad(),
            torch.autocast("cpu", enabled=False),
            torch.autocast(self._device_type, enabled=False),
        ):
            match = self._search(template, scene).best(self.weights, self._widen)
        return match if match.score >= threshold else None
