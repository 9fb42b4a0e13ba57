"""A Spec as the first three arguments of a registered operator, and back.

Exported programs store the text, so its fields and option names must stay readable.
"""

import functools
import json
from typing import Any

import torch
from torch import Tensor

from boxloss._core import modes
from boxloss._core.spec import Named, Spec, changed

SCHEMA = "str settings, Tensor? schedule, SymInt[] sizes"
_SCHEDULED = "scheduled"  # in place of the value of an option or a setting


@modes.constant_when_compiled
def _text(*fields: Any) -> str:
    name, fmt, options, similarity, reduction, settings, needs, traced = fields
    named = {"name": name, "fmt": fmt, "options": dict(options), "similarity": similarity}
    named |= {"reduction": reduction, "settings": dict(settings), "needs": needs, "traced": traced}
    return json.dumps(named)


def _constant_part(named: Named, varying: list[Tensor]) -> Named:
    constants = []
    for name, value in named:
        if modes.is_varying(value):
            varying.append(torch.ones((), dtype=torch.float64, device="cpu") * value)
            value = _SCHEDULED
        constants.append((name, value))
    return tuple(constants)


def encoded(spec: Spec) -> tuple[str, Tensor | None, list[int]]:
    """A number that varies between calls travels in a tensor, so that nothing recompiles."""
    varying: list[Tensor] = []
    options = _constant_part(spec.options, varying)
    settings = _constant_part(spec.settings, varying)
    traced = spec.traced or modes.is_traced()
    text = _text(
        spec.name,
        spec.fmt,
        options,
        spec.similarity,
        spec.reduction,
        settings,
        spec.needs,
        traced,
    )
    return text, torch.stack(varying) if varying else spec.schedule, list(spec.sizes)


@functools.lru_cache(256)
def _parsed(text: str) -> Spec:
    fields = json.loads(text)
    fields |= {key: tuple(fields[key].items()) for key in ("options", "settings")}
    return Spec(**fields | {"given_fmt": fields["fmt"], "needs": tuple(fields["needs"])})


def decoded(text: str, schedule: Tensor | None, sizes: list[int]) -> Spec:
    spec = _parsed(text)
    return (
        changed(spec, schedule=schedule, sizes=tuple(sizes))
        if sizes or schedule is not None
        else spec
    )


def with_schedule_read(spec: Spec) -> Spec:
    if spec.schedule is None:
        return spec
    values = iter(spec.schedule.tolist())
    options, settings = (
        tuple((name, next(values) if it == _SCHEDULED else it) for name, it in named)
        for named in (spec.options, spec.settings)
    )
    return changed(spec, options=options, settings=settings, schedule=None)
