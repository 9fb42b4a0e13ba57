"""The decorators of the public functions."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from boxloss._core.kinds import Kind
from boxloss._core.options import Option
from boxloss._core.table import TABLE, Record

Function = TypeVar("Function", bound=Callable[..., Any])

_ARGUMENTS = """\
pred: The predicted boxes, `[..., {columns}]`, of any floating-point dtype.
target: The true boxes, which broadcast to `pred` and may be integers. One without area, such as a \
row of zeros, is padding and does not count. A negative side is an error.
weight: A bool or float for each pair. A pair of weight 0 does not count, even if it holds NaN.
reduction: "mean" divides the weighted sum by `avg_factor`, or else by the number of pairs that \
count. "sum" gives that sum, and "none" each pair's weighted loss.
avg_factor: A number or a 0-d tensor to divide by.
fmt: The columns of the {name} boxes. {layouts}"""


def refuse_scripting(*_: Any) -> NoReturn:
    raise RuntimeError(
        "boxloss cannot run under torch.jit.script. Use torch.compile or torch.export, "
        "or mark the calling function with @torch.jit.ignore"
    )


def public(function: Function) -> Function:
    function.__prepare_scriptable__ = refuse_scripting  # type: ignore[attr-defined]
    return function


def loss(
    kind: Kind, options: dict[str, Option] | None = None, **traits: Any
) -> Callable[[Function], Function]:
    """Enters a loss in the table, and adds the common arguments to its docstring's `Args:`."""

    def declare(function: Any) -> Any:
        defaults = {name: function.__kwdefaults__[name] for name in options or {}}
        traits.setdefault("is_metric", traits.get("is_pairwise", False))
        TABLE[function.__name__] = Record(
            function.__name__, kind, options or {}, defaults, **traits
        )
        indents = {"initial_indent": " " * 4, "subsequent_indent": " " * 8}
        lines = _ARGUMENTS.format(**vars(kind)).splitlines()
        common = "\n".join(textwrap.fill(line, 92, **indents) for line in lines)  # type: ignore[arg-type]
        text = inspect.cleandoc(function.__doc__ or "")
        if "Args:" not in text:
            text = text.replace("Example:", "Args:\n\nExample:")
        function.__doc__ = text.replace("Args:", f"Args:\n{common}")
        return public(function)

    return declare
