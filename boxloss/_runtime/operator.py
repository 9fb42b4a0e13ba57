"""What there is to know about an operator. The router and the registry work from this alone."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from boxloss._core.spec import Spec
from boxloss._runtime.backends import Backend, backend_of

Inputs = Sequence[Any]  # tensors, or None where one is optional
Gradients = Sequence[Tensor | None]


class Operator:
    """It treats the leading dimensions of its inputs as a batch, and broadcasts them."""

    name: str
    inputs: dict[str, int]  # the trailing dimensions of each; a name ends in ? if it is optional
    boxes: tuple[int, ...] = (0, 1)  # the inputs that hold boxes in the spec's format
    differentiable = 0  # this many of the first inputs have gradients from `gradients`, at most 2
    results = 1
    integer_results = 0  # the last ones; `gradients` is given them after the inputs

    # Set by registry.register.
    names: tuple[str, ...]  # of the inputs
    registered: Any
    gradient: "Operator"

    def check(self, spec: Spec, *inputs: Any) -> None:
        """Raises for any bad argument. It also runs each time a traced graph does."""
        raise NotImplementedError

    def allocate(self, spec: Spec, *inputs: Any) -> list[Tensor]:
        """The uninitialised results. For fake and meta tensors this is the whole call."""
        raise NotImplementedError

    def launch(self, backend: Backend, spec: Spec, inputs: Inputs, results: list[Tensor]) -> None:
        """Fills the results, none of which is empty. The tensors are plain memory."""
        raise NotImplementedError

    def reference(self, spec: Spec, *inputs: Any) -> Sequence[Tensor]:
        raise NotImplementedError

    def gradients(self, backend: Backend, spec: Spec, *tensors: Any) -> Gradients:
        """Those of `spec.needs`, from the inputs, any integer results and the incoming gradients.

        They may still have the results' batch dimensions and precision.
        """
        raise NotImplementedError

    def compute(self, spec: Spec, inputs: Inputs) -> list[Tensor]:
        results = self.allocate(spec, *inputs)
        if results[0].numel():
            self.launch(backend_of(inputs[0]), spec, inputs, results)
        return results


class OnePass(Operator):
    """Its forward pass keeps the gradients. With `spec.needs`, they follow the results."""

    def compute_keeping(self, spec: Spec, inputs: Inputs, needs: Sequence[bool]) -> tuple[Any, ...]:
        """The result, and what `finish` takes."""
        raise NotImplementedError

    def finish(self, kept: Sequence[Any], inputs: Inputs, incoming: Tensor) -> Gradients:
        """The gradients. This uses up what was kept."""
        raise NotImplementedError

    def decomposed(self, rows: Any, spec: Spec, *inputs: Any) -> Sequence[Tensor]:
        """The call as PyTorch operations around `rows(spec, *inputs)`, which reduces nothing."""
        raise NotImplementedError


def fitted(gradient: Tensor | None, tensor: Tensor) -> Tensor | None:
    """A broadcast input's gradient is summed before it is rounded."""
    if gradient is None or (gradient.shape == tensor.shape and gradient.dtype is tensor.dtype):
        return gradient
    return gradient.sum_to_size(tensor.shape).to(tensor.dtype)


class GradientOf(Operator):
    """An operator's backward pass. It returns two tensors, empty where none is needed."""

    results = 2

    def __init__(self, forward: Operator) -> None:
        self.forward, self.name = forward, f"{forward.name}_gradient"
        self.inputs = forward.inputs | {f"result_{i}": 0 for i in range(forward.results)}

    def check(self, spec: Spec, *inputs: Any) -> None:
        self.forward.check(spec, *inputs[: len(self.forward.inputs)])

    def allocate(self, spec: Spec, *inputs: Any) -> list[Tensor]:
        needs = (*spec.needs, False)
        return [inputs[i].new_empty(inputs[i].shape if needs[i] else 0) for i in (0, 1)]

    def compute(self, spec: Spec, inputs: Inputs) -> list[Tensor]:
        found = [*self.forward.gradients(backend_of(inputs[0]), spec, *inputs), None]
        both = [fitted(found[i], inputs[i]) for i in (0, 1)]
        return [inputs[i].new_empty(0) if it is None else it for i, it in enumerate(both)]
