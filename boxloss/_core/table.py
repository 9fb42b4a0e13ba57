"""One record per loss or metric. boxloss/losses.py enters each beside its function."""

from dataclasses import dataclass, field
from typing import Any

from boxloss._core import modes
from boxloss._core.kinds import ALIGNED, ROTATED, Kind
from boxloss._core.options import Option


@dataclass(frozen=True)
class Record:
    name: str
    kind: Kind
    options: dict[str, Option] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)
    is_loss: bool = True
    is_metric: bool = False  # 1 - the loss, without the centre and angle terms
    is_pairwise: bool = False  # a metric for matrices and searches too
    metric_options: tuple[str, ...] = ()  # those that a caller of the metric may set
    lowest: float = 0.0  # of the metric
    regrows: bool = True  # a collapsed prediction costs what it lacks
    smooth_at_match: bool = False  # the others have a kink there


TABLE = {
    name: Record(name, kind, is_loss=False, is_metric=True, is_pairwise=True)
    for name, kind in (("rotated_coverage", ROTATED), ("coverage", ALIGNED))
}


@modes.constant_when_compiled  # so that a compiled call has no guards on the whole table
def loss_names() -> tuple[str, ...]:
    return tuple(name for name, record in TABLE.items() if record.is_loss)


@modes.constant_when_compiled
def metric_names(pairwise: bool = False) -> tuple[str, ...]:
    chosen = (it for it in TABLE.values() if (it.is_pairwise if pairwise else it.is_metric))
    return tuple(record.name for record in chosen)


@modes.constant_when_compiled
def metrics_with(option: str) -> tuple[str, ...]:
    return tuple(name for name, record in TABLE.items() if option in record.metric_options)
