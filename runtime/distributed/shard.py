"""What a parameter server holds: some variables, and the updates that sessions push to them."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any

from runtime.execution.bfloat16 import as_received, for_sending
from runtime.execution.remote import RemoteUpdate
from runtime.execution.session import Session
from runtime.graph.errors import FailedPreconditionError
from runtime.graph.graph import Graph
from runtime.graph.tensor import Tensor
from runtime.ops.sources import placeholder
from runtime.ops.state import ReadVariable, VariableHandle
from runtime.protos import ConfigProto

REMEMBERED_PUSHES = 1 << 17


class Shard:
    """A Dask actor, whose calls run one at a time."""

    def __init__(self, threads: int) -> None:
        self._session = Session(
            "", Graph(), ConfigProto(intra_op_parallelism_threads=threads, device_count={"GPU": 0})
        )
        self._reads: dict[str, Tensor] = {}
        self._updates: dict[str, tuple[list[Tensor], list[Any]]] = {}
        self._pushed: OrderedDict[Hashable, list[Any]] = OrderedDict()  # The results, by tag.

    def pull(self, names: Sequence[str], narrows: bool) -> list[Any]:
        """None for a variable that has no value yet."""
        return [self._value(name, narrows) for name in names]

    def push(
        self,
        key: str,
        values: Sequence[Any],
        updates: Sequence[RemoteUpdate] | None,
        tag: Hashable = None,
    ) -> list[Any]:
        """Runs the updates that came with this key, and returns the outputs that are fetched.

        A push with the `tag` of an earlier one changes nothing, and gets that one's results.
        """
        if updates is not None and key not in self._updates:
            with self._session.graph.as_default():
                self._updates[key] = self._add(updates)
        if tag in self._pushed:
            return self._pushed[tag]
        inputs, fetches = self._updates[key]
        results = self._session.run(
            fetches, dict(zip(inputs, map(as_received, values), strict=True))
        )
        outputs = [x for x in results if x is not None]
        if tag is not None:
            self._pushed[tag] = outputs
            if len(self._pushed) > REMEMBERED_PUSHES:
                self._pushed.popitem(last=False)
        return outputs

    def _value(self, name: str, narrows: bool) -> Any:
        try:
            return for_sending(self._session.run(self._reads[name]), narrows)
        except (KeyError, FailedPreconditionError):
            return None

    def _add(self, updates: Sequence[RemoteUpdate]) -> tuple[list[Tensor], list[Any]]:
        fed, fetches = [], []
        for definition, given, is_fetched in updates:
            inputs = [
                self._handle(x) if isinstance(x, VariableHandle) else placeholder(*x) for x in given
            ]
            fed += [x for x in inputs if not isinstance(x.op.definition, VariableHandle)]
            op = self._session.graph.add(definition, inputs)
            fetches.append(op.outputs[0] if is_fetched else op)
        return fed, fetches

    def _handle(self, definition: VariableHandle) -> Tensor:
        if definition.variable not in self._reads:
            self._reads[definition.variable] = ReadVariable()(definition())
        return definition()
