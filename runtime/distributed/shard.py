"""A parameter server's shard: its variables, and the updates that sessions push to them."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any

from runtime.execution.bfloat16 import compress, decompress
from runtime.execution.remote import RemoteUpdate
from runtime.execution.session import Session
from runtime.graph.errors import FailedPreconditionError
from runtime.graph.graph import Graph
from runtime.graph.tensor import Tensor
from runtime.ops.sources import placeholder
from runtime.ops.state import ReadVariable, VariableHandle
from runtime.protos import ConfigProto

MAX_CACHED_PUSHES = 1 << 17


class Shard:
    """The variables of one parameter server. It is a Dask actor, so its calls are serialized."""

    def __init__(self, threads: int) -> None:
        self._session = Session(
            "", Graph(), ConfigProto(intra_op_parallelism_threads=threads, device_count={"GPU": 0})
        )
        self._reads: dict[str, Tensor] = {}
        self._updates: dict[str, tuple[list[Tensor], list[Any]]] = {}
        self._results_by_tag: OrderedDict[Hashable, list[Any]] = OrderedDict()

    def pull(self, names: Sequence[str], use_bfloat16: bool) -> list[Any]:
        """Returns the values of the named variables, with None for an uninitialized one."""
        return [self._value(name, use_bfloat16) for name in names]

    def push(
        self,
        key: str,
        values: Sequence[Any],
        updates: Sequence[RemoteUpdate] | None,
        tag: Hashable = None,
    ) -> list[Any]:
        """Runs a set of updates, and returns the outputs that are fetched.

        Args:
            key: Identifies the set of updates.
            values: One for each input of the updates that is not a variable.
            updates: Their definitions, which only the first push with this `key` needs.
            tag: An idempotency key. A repeated push changes nothing, and gets the first's results.
        """
        if updates is not None and key not in self._updates:
            with self._session.graph.as_default():
                self._updates[key] = self._build_updates(updates)
        if tag in self._results_by_tag:
            return self._results_by_tag[tag]
        inputs, fetches = self._updates[key]
        results = self._session.run(
            fetches, dict(zip(inputs, map(decompress, values), strict=True))
        )
        outputs = [x for x in results if x is not None]
        if tag is not None:
            self._results_by_tag[tag] = outputs
            if len(self._results_by_tag) > MAX_CACHED_PUSHES:
                self._results_by_tag.popitem(last=False)
        return outputs

    def _value(self, name: str, use_bfloat16: bool) -> Any:
        try:
            return compress(self._session.run(self._reads[name]), use_bfloat16)
        except (KeyError, FailedPreconditionError):
            return None

    def _build_updates(self, updates: Sequence[RemoteUpdate]) -> tuple[list[Tensor], list[Any]]:
        feeds, fetches = [], []
        for definition, input_specs, is_fetched in updates:
            inputs = [
                self._handle(x) if isinstance(x, VariableHandle) else placeholder(*x)
                for x in input_specs
            ]
            feeds += [x for x in inputs if not isinstance(x.op.definition, VariableHandle)]
            op = self._session.graph.add(definition, inputs)
            fetches.append(op.outputs[0] if is_fetched else op)
        return feeds, fetches

    def _handle(self, definition: VariableHandle) -> Tensor:
        if definition.variable not in self._reads:
            self._reads[definition.variable] = ReadVariable()(definition())
        return definition()
