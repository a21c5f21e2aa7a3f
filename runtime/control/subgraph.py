"""The graphs that loops and branches hold."""

from collections.abc import Sequence
from typing import Any

from runtime.graph import dtypes, nest
from runtime.graph.graph import Graph, get_default_graph
from runtime.graph.opdef import OpDef
from runtime.graph.shapes import TensorShape
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.sources import Placeholder, convert_to_tensor


class Subgraph(Graph):
    """A function from `arguments` to `results`, nested in the default graph.

    An outer tensor that it uses is captured: the op that holds the subgraph takes it as a further
    input, and a placeholder stands for it inside. A loop body's first argument is its iteration.
    """

    def __init__(self, is_loop: bool = False) -> None:
        super().__init__()
        self.parent = get_default_graph()
        self._root = self.parent.root
        self.arguments: list[Tensor] = []
        self.captures: dict[Tensor, Tensor] = {}
        self.results: list[Tensor] = []
        self._iteration = [self.add_argument(Spec(dtypes.int32, ()))] if is_loop else []

    @property
    def root(self) -> Graph:
        return self._root

    @property
    def iterations(self) -> tuple[Tensor, ...]:
        return (*self.parent.iterations, *self._iteration)

    def add_argument(self, spec: Spec) -> Tensor:
        self.arguments.append(self._placeholder(spec))
        return self.arguments[-1]

    def add_results(self, values: Any) -> list[Tensor]:
        """Makes the leaves of a nested structure further results."""
        with self.as_default():
            added = [self.capture(convert_to_tensor(leaf)) for leaf in nest.flatten(values)]
        self.results += added
        return added

    def capture(self, tensor: Tensor) -> Tensor:
        if tensor.graph is self:
            return tensor
        outer = self.parent.capture(tensor)
        if outer not in self.captures:
            self.captures[outer] = self._placeholder(outer.spec)
            self.captures[outer].op.stands_for = outer
        return self.captures[outer]

    def _placeholder(self, spec: Spec) -> Tensor:
        return self.add(Placeholder(spec.dtype, TensorShape(spec.shape)), []).outputs[0]


class ControlFlow(OpDef, abstract=True):
    """An op that runs subgraphs. Its inputs end with what each of them captures, in order.

    It has no kernel: a plan turns it into a Python loop or branch.
    """

    is_view = True

    @property
    def subgraphs(self) -> Sequence[Subgraph]:
        raise NotImplementedError

    def build(self, *inputs: Tensor) -> list[Tensor]:
        return self.outputs(*inputs, *(x for graph in self.subgraphs for x in graph.captures))


def check_state(before: Sequence[Tensor], after: Sequence[Tensor]) -> None:
    """Checks that a loop body returns state like that which it was given."""
    if len(before) != len(after):
        raise ValueError(f"the loop has {len(before)} variables, but its body returns {len(after)}")
    for old, new in zip(before, after, strict=True):
        if old.dtype is not new.dtype:
            raise TypeError(
                f"a loop variable enters as {old.dtype.name} and leaves as {new.dtype.name}"
            )
        if not old.shape.is_compatible_with(new.shape):
            raise ValueError(
                f"a loop variable enters with shape {old.shape} and leaves with {new.shape}"
            )


def check_predicate(predicate: Tensor) -> None:
    if predicate.dtype is not dtypes.bool_ or not predicate.shape.is_compatible_with(()):
        raise TypeError(f"the condition must be a bool scalar, not {predicate}")
