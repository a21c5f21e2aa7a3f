"""`scan`: a differentiable loop over the first axis of its inputs."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from runtime.autodiff import backpropagate, dense_total
from runtime.control.subgraph import ControlFlow, Subgraph, check_state
from runtime.graph import nest
from runtime.graph.frozen import frozen
from runtime.graph.gradients import Deferred, Gradient
from runtime.graph.graph import Operation
from runtime.graph.scopes import operation
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.filling import zeros_for_missing, zeros_like
from runtime.ops.joining import concat
from runtime.ops.sources import Const, convert_to_tensor


@frozen
class Scan(ControlFlow):
    """Takes the initial state, then sequences; outputs the final state, then stacked outputs.

    The body maps (iteration, state, one element of each sequence) to (state, outputs).
    """

    body: Subgraph
    state_count: int
    reverse: bool

    @property
    def subgraphs(self) -> list[Subgraph]:
        return [self.body]

    def infer(self, *inputs: Tensor) -> list[Spec]:
        count = self.state_count
        state = self.body.arguments[1 : 1 + count]
        check_state(state, self.body.results[:count])
        stacked = (_stacked(y, inputs[count]) for y in self.body.results[count:])
        return [*(x.spec for x in state), *stacked]

    def gradient(self, op: Operation, *dys: Tensor | None) -> list[Any]:
        return _BackwardBody(op, self).differentiate(dys)


def _stacked(element: Tensor, sequence: Tensor) -> Spec:
    return Spec(element.dtype, [sequence.shape.size(0), *element.dims] if element.shape else None)


def _element(sequence: Tensor) -> Spec:
    return Spec(sequence.dtype, sequence.shape[1:])


class _LoopVariable(NamedTuple):
    initial: Tensor  # Outside the body.
    argument: Tensor
    updated: Tensor


class _BackwardBody(Subgraph):
    """Backpropagation through time: the body of the scan that differentiates a forward scan."""

    def __init__(self, op: Operation, forward: Scan) -> None:
        super().__init__(is_loop=True)
        self._op, self._forward = op, forward
        self._state: list[_LoopVariable] = []
        self._elements: dict[Tensor, Tensor] = {}  # Outer sequence -> its element in here.
        self._outputs: dict[Tensor, int] = {}
        body, count = forward.body, forward.state_count
        inner = [*body.arguments[1 + count :], *body.captures.values()]
        self._outer = dict(zip(inner, op.inputs[count:], strict=True))

    def capture(self, tensor: Tensor) -> Tensor:
        """Gives access to the forward step's values, too."""
        if tensor.graph is not self._forward.body:
            return super().capture(tensor)
        if isinstance(tensor.op.definition, Const):
            return self.add(tensor.op.definition, []).outputs[0]
        if tensor in self._forward.body.captures.values():
            return super().capture(self._outer[tensor])
        return self._element_of(self._forward_history(tensor))

    def _element_of(self, sequence: Tensor) -> Tensor:
        if sequence not in self._elements:
            self._elements[sequence] = self._placeholder(_element(sequence))
        return self._elements[sequence]

    def _forward_history(self, tensor: Tensor) -> Tensor:
        """A value of the forward body at every step: a further output of the forward scan."""
        op, body, count = self._op, self._forward.body, self._forward.state_count
        if tensor in body.arguments[1 + count :]:
            return self._outer[tensor]
        if tensor not in body.results[count:]:
            body.results.append(tensor)
        for result in body.results[len(op.outputs) :]:
            op.add_output(_stacked(result, op.inputs[count]))
        return op.outputs[body.results.index(tensor, count)]

    def _history(self, tensor: Tensor) -> Callable[[Sequence[Tensor]], Tensor]:
        """A way to find `tensor` at every step, given the backward scan's stacked outputs."""
        if tensor.graph is self._forward.body:
            history = self._forward_history(tensor)
            return lambda _: history
        index = self._outputs.setdefault(self.capture(tensor), len(self._outputs))
        return lambda stacked: stacked[index]

    def differentiate(self, dys: Sequence[Tensor | None]) -> list[Any]:
        """Builds the backward scan, and returns the gradients of the forward scan's inputs."""
        op, body, count = self._op, self._forward.body, self._forward.state_count
        arguments = [*body.arguments[1:], *body.captures.values()]
        floats = [i for i, x in enumerate(arguments) if x.dtype.is_floating]
        last = zeros_for_missing(dys[:count], op.outputs[:count])
        carried = {i: self.add_argument(arguments[i].spec) for i in floats if i < count}
        seeds = [(body.results[i], dy) for i, dy in carried.items()]
        for y, dy in zip(body.results[count:], dys[count:], strict=False):
            if dy is not None:
                seeds.append((y, self._element_of(dy)))

        # For each input: the state that ends as its gradient, and terms to find in stacked outputs.
        state_of: dict[int, int] = {}
        stacked_terms: list[tuple[int, Callable[..., Any], list[Any]]] = []
        with self.as_default():
            all_terms = backpropagate(body, seeds, [arguments[i] for i in floats])
            for i, terms in zip(floats, all_terms, strict=True):
                x, is_captured = arguments[i], i >= len(body.arguments) - 1
                if is_captured:
                    for term in terms:
                        if isinstance(term, Deferred):
                            finders = [self._history(factor) for factor in term.factors]
                            stacked_terms.append((i, _deferring(term), finders))
                    terms = [term for term in terms if not isinstance(term, Deferred)]
                dx = dense_total(terms, x)
                if i < count:
                    state_of[i] = len(self._state)
                    updated = zeros_like(x) if dx is None else dx
                    self._state.append(_LoopVariable(last[i], carried[i], updated))
                elif dx is not None and is_captured:
                    with self.parent.as_default():
                        zero = zeros_like(op.inputs[i])
                    accumulator = self.add_argument(x.spec)
                    state_of[i] = len(self._state)
                    self._state.append(_LoopVariable(zero, accumulator, accumulator + dx))
                elif dx is not None:
                    stacked_terms.append((i, lambda stacked: stacked, [self._history(dx)]))

        final, stacked = self._build_scan()
        gradients: list[list[Gradient]] = [[] for _ in op.inputs]
        for i, position in state_of.items():
            gradients[i].append(final[position])
        for i, make, finders in stacked_terms:
            gradients[i].append(make(*(finder(stacked) for finder in finders)))
        return gradients

    def _build_scan(self) -> tuple[list[Tensor], list[Tensor]]:
        count = len(self._state)
        self.add_results([[x.updated for x in self._state], list(self._outputs)])
        self._element_of(self._op.inputs[self._forward.state_count])  # Sets the number of steps.
        self.arguments += self._elements.values()
        scan = Scan(self, count, not self._forward.reverse)
        outputs = scan.build(*(x.initial for x in self._state), *self._elements)
        return outputs[:count], outputs[count:]


def _deferring(term: Deferred) -> Callable[..., Deferred]:
    return lambda *factors: Deferred(factors, term.combine)


def scan_with_state(
    step: Callable[[Any, Any], tuple[Any, Any]], inputs: Any, state: Any, reverse: bool = False
) -> tuple[Any, Any]:
    """Runs `state, output = step(state, element)` along axis 0 of `inputs`. It is differentiable.

    Args:
        step: Called once, to build the loop body. The state must keep its dtypes and shapes.
        inputs: A tensor [time, ...] or a nest of them, with a `time` of at least 1.
        state: The initial state: a tensor or a nest of them.
        reverse: Whether to go from the last element to the first. Output `t` still belongs to
            element `t`.

    Returns:
        The final state, and the outputs, each stacked to [time, ...].
    """
    initial = [convert_to_tensor(x) for x in nest.flatten(state)]
    sequences = [convert_to_tensor(x) for x in nest.flatten(inputs)]
    body = Subgraph(is_loop=True)
    old_state = nest.pack_as(state, [body.add_argument(x.spec) for x in initial])
    elements = nest.pack_as(inputs, [body.add_argument(_element(x)) for x in sequences])
    with body.as_default():
        new_state, output = step(old_state, elements)
    check_state(initial, body.add_results(new_state))
    body.add_results(output)
    results = Scan(body, len(initial), reverse).build(*initial, *sequences)
    return nest.pack_as(state, results), nest.pack_as(output, results[len(initial) :])


@operation("scan")
def scan(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    *,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Runs `state = fn(state, element)` along axis 0 of `elems`. It is differentiable.

    Args:
        elems: A tensor [time, ...] or a nest of them, with a `time` of at least 1.
        initializer: The initial state. Without one, the first element is the first state, and
            `elems` must be one tensor with a `time` of at least 2.
        reverse: Whether to go from the last element to the first.

    Returns:
        The state after each element, stacked to [time, ...] in the order of `elems`.
    """

    def step(state: Any, element: Any) -> tuple[Any, Any]:
        state = fn(state, element)
        return state, state

    if initializer is not None:
        return scan_with_state(step, elems, initializer, reverse)[1]
    direction = -1 if reverse else 1
    elems = convert_to_tensor(elems)[::direction]
    return concat([elems[:1], scan(fn, elems[1:], elems[0])], 0)[::direction]


@operation("map")
def map_fn(
    fn: Callable[[Any], Any], elems: Any, dtype: Any = None, *, name: str | None = None
) -> Any:
    """Applies `fn` to each slice along axis 0 of `elems`. It is differentiable.

    Args:
        elems: A tensor [count, ...] or a nest of them, with a `count` of at least 1.
        dtype: Ignored: the results have the dtypes that `fn` returns.

    Returns:
        The results of `fn`, each stacked to [count, ...].
    """
    return scan_with_state(lambda _, element: ((), fn(element)), elems, ())[1]
