"""One template in one scene: the candidates, their tests, and relocation."""

from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor

from boxloss.matching._boxes import best_distinct, clipped
from boxloss.matching._cooccurrence import Cooccurrence
from boxloss.matching._correlation import Correlation
from boxloss.matching._detectors import Box, Detector, detect, detect_again
from boxloss.matching._images import whole
from boxloss.matching._models import Network
from boxloss.matching._verification import Parts, Similarity, shape_recall

_MOST_DETECTIONS = 3


@dataclass(frozen=True)
class Match:
    box: Box  # "xyxy", in the pixels of the upright scene
    score: float
    parts: Parts
    relocated: bool


class Search:
    """`boxes` are the candidates, `detected` of them the detector's, and `parts` their results."""

    def __init__(
        self,
        template: Image.Image,
        scene: Image.Image,
        detector: Detector | None,
        backbone: Network,
        embedder: Network,
    ) -> None:
        self._template, self._scene, self._detector = template, scene, detector
        self._correlation = Correlation(backbone, template, scene)
        self._similarity = Similarity(backbone, embedder, template, scene)
        self._cooccurrence = Cooccurrence(template, scene)

        found = whole(scene)[:0] if detector is None else detect(detector, scene)[0]
        promise = self._correlation.estimate(found) + 0.1 * shape_recall(template, found)
        found = best_distinct(found, promise, _MOST_DETECTIONS, 0.8)
        self.boxes, self.detected = torch.cat((found, self._correlation.peaks())), len(found)
        self.parts = self._verify(self.boxes)

    def _verify(self, boxes: Tensor) -> Tensor:
        """`[N, 4]`, in the order of `Parts`."""
        results = (
            self._similarity(boxes),
            self._cooccurrence(boxes),
            shape_recall(self._template, boxes),
            self._correlation(boxes),
        )
        return torch.stack(results, 1)

    def _second_look(self, box: Tensor, widen: float) -> Tensor:
        """What each source of candidates finds when it sees only this region."""
        boxes = self._correlation.aligned(box)[None]
        if self._detector is None:
            return boxes
        again = detect_again(self._detector, self._scene, box, widen)
        return torch.cat((boxes, best_distinct(*again, 1, 1)))

    def best(self, weights: Parts, widen: float | None) -> Match:
        shares = self.parts.new_tensor(weights)
        chosen = (self.parts * shares).sum(1).argmax()[None]
        boxes, parts = self.boxes[chosen], self.parts[chosen]
        if widen is not None:
            again = self._second_look(boxes[0], widen)
            boxes, parts = torch.cat((boxes, again)), torch.cat((parts, self._verify(again)))
        score, index = (parts * shares).sum(1).max(0)  # a tie keeps the first
        box = clipped(boxes[index], self._scene.size).tolist()
        return Match(tuple(box), score.item(), Parts(*parts[index].tolist()), bool(index))
