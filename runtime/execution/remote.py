"""Runs with variables on parameter servers, which hold them and run their updates.

Every read precedes every update, so a run is a pull, a local plan and a push. Only ops that wait
for a remote update need a further such phase.
"""

import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from runtime.execution.bfloat16 import as_received, for_sending
from runtime.execution.placement import Placement
from runtime.execution.plan import Plan
from runtime.execution.watching import Watch
from runtime.graph.devices import DeviceSpec
from runtime.graph.errors import InvalidArgumentError
from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, Effect, OpDef
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.state import Assign, Cell, VariableHandle

# From ops, feeds, fetches and targets.
Planner = Callable[
    [Sequence[Operation], Sequence[Tensor], Sequence[Tensor], Sequence[Operation]], Plan
]


class Connection(Protocol):
    task: DeviceSpec
    parameter_servers: list[DeviceSpec]

    def call(
        self, method: str, arguments: Mapping[DeviceSpec, tuple[Any, ...]], watch: Watch | None
    ) -> list[Any]:
        """Calls several servers' shards at once."""


class RemoteUpdate(NamedTuple):
    """An op as its server gets it. A value is pushed for each input that is not a variable."""

    definition: OpDef
    inputs: list[VariableHandle | Spec]
    is_fetched: bool


class Split(NamedTuple):
    """What a session lends to a run that it splits."""

    connection: Connection
    placement: Placement
    plan: Planner
    cell_of: Callable[[VariableHandle], Cell]
    narrows: bool


class RemotePlan:
    def __init__(
        self,
        split: Split,
        ops: Sequence[Operation],
        feeds: Sequence[Tensor],
        fetches: Sequence[Tensor],
        targets: Sequence[Operation],
    ) -> None:
        self._feeds, self._fetches = feeds, fetches
        groups: dict[int, list[Operation]] = defaultdict(list)
        ready: dict[Operation, int] = {}  # The first phase that can use each op.
        for op in ops:
            if not isinstance(op.definition, VariableHandle):
                before = [*op.control_inputs, *(x.op for x in op.inputs if x not in feeds)]
                groups[phase := max((ready.get(x, 0) for x in before), default=0)].append(op)
                ready[op] = phase + bool(_updating_server(op, split.placement))
        self._phases: list[_Phase] = []
        wanted = set(fetches)
        for number in sorted(groups, reverse=True):
            self._phases.insert(0, _Phase(split, groups[number], set(feeds), wanted, targets))
            wanted |= {x for op in groups[number] for x in op.inputs}

    def run(self, feeds: Sequence[Array], watch: Watch | None) -> list[Any]:
        values = dict(zip(self._feeds, feeds, strict=True))
        for phase in self._phases:
            phase.run(values, watch)
        return [values[x] for x in self._fetches]


class _Phase:
    def __init__(
        self,
        split: Split,
        ops: Sequence[Operation],
        fed: set[Tensor],
        wanted: set[Tensor],
        targets: Sequence[Operation],
    ) -> None:
        self._split, self._wanted = split, set(wanted)
        self._pushes: dict[DeviceSpec, list[Operation]] = defaultdict(list)
        local: list[Operation] = []
        for op in ops:
            server = _updating_server(op, split.placement)
            (self._pushes[server] if server else local).append(op)
        handles = list(dict.fromkeys(x.op for op in local for x in op.inputs if _handle(x)))
        self._pulls: dict[DeviceSpec, list[Any]] = defaultdict(list)
        for op in handles:
            if server := split.placement.server_of(op):
                self._pulls[server].append(op.definition)

        made = dict.fromkeys(y for op in local for y in op.outputs if y not in fed)
        used = dict.fromkeys(x for op in local for x in op.inputs if not _handle(x))
        pushed = {x for each in self._pushes.values() for op in each for x in op.inputs}
        self._inputs = [x for x in {**used, **dict.fromkeys(fed)} if x not in made]
        self._outputs = [y for y in made if y in wanted or y in pushed]
        self._plan = split.plan([*handles, *local], self._inputs, self._outputs, targets)
        # A server plans the updates when it first sees their key.
        self._key, self._unsent = uuid.uuid4().hex, set(self._pushes)

    def run(self, values: dict[Tensor, Any], watch: Watch | None) -> None:
        call, narrows = self._split.connection.call, self._split.narrows
        names = {task: ([x.variable for x in own], narrows) for task, own in self._pulls.items()}
        for handles, arrays in zip(self._pulls.values(), call("pull", names, watch), strict=True):
            for handle in handles:
                if (array := arrays.pop(0)) is not None:
                    self._split.cell_of(handle).assign(as_received(array))
        results = self._plan.run([values[x] for x in self._inputs], watch)
        values.update(zip(self._outputs, results, strict=True))
        pushes = {task: self._push(task, values) for task in self._pushes}
        for ops, arrays in zip(self._pushes.values(), call("push", pushes, watch), strict=True):
            outputs = [y for op in ops for y in op.outputs if y in self._wanted]
            values.update(zip(outputs, arrays, strict=True))
        self._unsent.clear()

    def _push(self, task: DeviceSpec, values: Mapping[Tensor, Any]) -> tuple[Any, ...]:
        ops, narrows = self._pushes[task], self._split.narrows
        arrays = [
            for_sending(values[x], narrows and not isinstance(op.definition, Assign))
            for op in ops
            for x in op.inputs
            if not _handle(x)
        ]
        return self._key, arrays, list(map(self._describe, ops)) if task in self._unsent else None

    def _describe(self, op: Operation) -> RemoteUpdate:
        inputs = [_handle(x) or x.spec for x in op.inputs]
        return RemoteUpdate(op.definition, inputs, not self._wanted.isdisjoint(op.outputs))


def _handle(x: Tensor) -> VariableHandle | None:
    return x.op.definition if isinstance(x.op.definition, VariableHandle) else None


def _updating_server(op: Operation, placement: Placement) -> DeviceSpec | None:
    if op.definition.effect is not Effect.WRITE:
        return None
    first, *others = (placement.server_of(x.op) for x in op.inputs if _handle(x))
    if any(other != first for other in others):
        raise InvalidArgumentError(
            f"{op.name}, made at {op.origin}, updates variables of different tasks together"
        )
    return first
