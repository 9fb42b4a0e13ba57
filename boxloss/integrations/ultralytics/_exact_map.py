"""mAP by exact IoU, beside the mAP by ProbIoU that their OBB validator reports.

Only the overlap differs: the detections, the matching and the average are theirs.
"""

import functools
import math
from typing import Any

from ultralytics.utils import LOGGER
from ultralytics.utils.metrics import OBBMetrics, ap_per_class

import boxloss
from boxloss.integrations.ultralytics._box_term import with_positive_sides

_KEYS = ("exact/mAP50(B)", "exact/mAP75(B)", "exact/mAP50-95(B)")
_MATCHES = "exact_tp"  # kept among their statistics, which they also gather from other processes


class ExactMetrics(OBBMetrics):  # type: ignore[misc]
    exact = dict.fromkeys(_KEYS, 0.0)

    def process(self, *arguments: Any, **settings: Any) -> Any:
        stats = super().process(*arguments, **settings)
        columns = (stats[key] for key in (_MATCHES, "conf", "pred_cls", "target_cls"))
        precisions = ap_per_class(*columns)[5]  # for each class, at IoU 0.5, 0.55, ..., 0.95
        means = precisions.sum(0) / max(len(precisions), 1)
        self.exact = dict(zip(_KEYS, map(float, (means[0], means[5], means.mean())), strict=True))
        return stats

    @property
    def results_dict(self) -> dict[str, float]:
        return {**super().results_dict, **self.exact}


def _match_both_ways(validator: Any, found: dict[str, Any], true: dict[str, Any]) -> Any:
    boxes = true["bboxes"].reshape(-1, 5), with_positive_sides(found["bboxes"])
    overlaps = boxloss.pairwise(*boxes, "rotated_iou")
    theirs = type(validator)._process_batch(validator, found, true)
    if not overlaps.numel():
        return {**theirs, _MATCHES: theirs["tp"]}
    matches = validator.match_predictions(found["cls"], true["cls"], overlaps)
    return {**theirs, _MATCHES: matches.cpu().numpy()}


def _install(validator: Any) -> None:
    if type(validator.metrics) is OBBMetrics:
        validator.metrics.__class__, validator.metrics.stats[_MATCHES] = ExactMetrics, []
        validator._process_batch = functools.partial(_match_both_ways, validator)


def _log(validator: Any) -> None:
    if isinstance(validator.metrics, ExactMetrics):
        line = "By exact IoU: mAP50 {:.3g}, mAP75 {:.3g}, mAP50-95 {:.3g}"
        LOGGER.info(line.format(*validator.metrics.exact.values()))


def _save_row(trainer: Any, metrics: dict[str, float]) -> None:
    """Rows of results.csv must fit its first: ours come last, also without a validation."""
    row = {key: value for key, value in metrics.items() if key not in _KEYS}
    if not trainer.csv.exists() or _KEYS[0] in trainer.csv.read_text(encoding="utf-8"):
        row |= {key: metrics.get(key, math.nan) for key in _KEYS}
    type(trainer).save_metrics(trainer, row)


def _keep_columns(trainer: Any) -> None:
    trainer.save_metrics = functools.partial(_save_row, trainer)


def add_callbacks(model: Any) -> None:
    callbacks = {"on_train_start": _keep_columns, "on_val_start": _install, "on_val_end": _log}
    for event, callback in callbacks.items():
        if callback not in model.callbacks[event]:
            model.add_callback(event, callback)
