"""What a call computes, apart from its tensors."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor
from torch.compiler import is_compiling

from boxloss._core.kinds import ROTATED, Kind
from boxloss._core.options import choice
from boxloss._core.table import TABLE, Record, loss_names, metric_names, metrics_with

REDUCTIONS = ("none", "sum", "mean")
_TERMS = ("center_weight", "ga_weight")  # which a metric leaves out
Named = tuple[tuple[str, Any], ...]


class Spec(NamedTuple):
    """A loss, metric or building block with checked settings."""

    name: str
    fmt: str  # one that the kernels read
    given_fmt: str  # that of plain tensors; they are converted if it is another
    options: Named = ()  # the record's
    similarity: bool = False  # an overlap, under the overlaps' rules
    reduction: str = "none"
    settings: Named = ()  # the operator's own constants, which JSON can hold
    sizes: tuple[int, ...] = ()  # the operator's own integers, which may be symbolic
    needs: tuple[bool, ...] = ()  # the inputs whose gradients it is to return
    traced: bool = False  # so it does not raise for the values in its tensors
    schedule: Tensor | None = None  # the options that change between runs of a compiled graph


def changed(spec: Spec, **fields: Any) -> Spec:
    """What `_replace` does, in a form that torch.compile can trace."""
    values: list[Any] = [fields.get(name, spec[place]) for place, name in enumerate(_FIELDS)]
    return Spec(*values)


_FIELDS = Spec._fields


def check_format(fmt: str, formats: Sequence[str], name: str = "fmt") -> str:
    if fmt == "xywhr":
        raise ValueError(
            f"{name}='xywhr' means different things in Ultralytics and torchvision. Pass 'cxcywha' "
            "for radians, clockwise (Ultralytics, MMRotate), or 'cxcywhr' for degrees, "
            "counter-clockwise (torchvision, detectron2); both start with the centre"
        )
    return choice(name, fmt, formats)


def formats_for(kind: Kind, fmt: str | None) -> tuple[str, str]:
    """A Spec's `fmt` and `given_fmt`."""
    given = kind.formats[0] if fmt is None else check_format(fmt, kind.formats + kind.converts)
    return given if given in kind.formats else kind.formats[0], given


def _options(record: Record, given: dict[str, Any]) -> Named:
    for name in given:
        if name not in record.options:
            known = ", ".join(record.options) or "none"
            raise TypeError(f"{record.name} has no option {name!r}; it has {known}")
    values = {**record.defaults, **given}
    return tuple([(name, it.checked(name, values[name])) for name, it in record.options.items()])


def _remembered(make: Callable[..., Spec]) -> Callable[..., Spec]:
    """Checking the settings anew would take a tenth of a small call."""
    cached = functools.lru_cache(256, typed=True)(make)

    @functools.wraps(make)
    def spec(*arguments: Any, **settings: Any) -> Spec:
        if not is_compiling():
            try:
                return cached(*arguments, **settings)
            except TypeError:  # perhaps only from hashing, so let the checks name the cause
                pass
        return make(*arguments, **settings)

    return spec


@_remembered
def loss_spec(name: str, fmt: str | None = None, reduction: str = "mean", **options: Any) -> Spec:
    """The loss of that name with its `reduction`, `fmt` and options, for `BoxLoss.apply`."""
    if not (isinstance(name, str) and name in TABLE and TABLE[name].is_loss):
        choice("name", name, loss_names())
    record, reduction = TABLE[name], choice("reduction", reduction, REDUCTIONS)
    return Spec(name, *formats_for(record.kind, fmt), _options(record, options), False, reduction)


@_remembered
def metric_spec(
    metric: str, fmt: str | None = None, pairwise: bool = False, **options: Any
) -> Spec:
    """Options that are None keep their defaults."""
    record = TABLE[choice("metric", metric, metric_names(pairwise))]
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        owners = metrics_with(name)
        if not owners:
            raise TypeError(f"no metric has an option {name!r}")
        if metric not in owners:
            raise ValueError(f"{name} belongs to metric {owners[0]!r}; got it with {metric!r}")
    no_terms: dict[str, Any] = {name: 0.0 for name in _TERMS if name in record.options}
    return Spec(
        metric, *formats_for(record.kind, fmt), _options(record, {**no_terms, **given}), True
    )


def cost_spec(name: str, fmt: str | None, options: dict[str, Any]) -> Spec:
    if "reduction" in options:
        raise TypeError("pairwise_loss returns the loss of every pair, and takes no reduction")
    return loss_spec(name, fmt, "none", **options)


def gaussian_spec(fmt: str) -> Spec:
    return Spec("to_gaussian", *formats_for(ROTATED, fmt))
