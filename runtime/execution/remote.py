"""Runs with variables on parameter servers, which hold them and run their updates.

Every read precedes every update, so a run is a pull, a local plan and a push. Only ops that wait
for a remote update need a further such phase.
"""

import secrets
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from runtime.execution.bfloat16 import compress, decompress
from runtime.execution.placement import Placement
from runtime.execution.plan import Plan
from runtime.execution.watching import Watch
from runtime.graph.devices import DeviceSpec
from runtime.graph.errors import InvalidArgumentError
from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, Effect, OpDef
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.state import Assign, Cell, VariableHandle

# Builds a local plan from ops, feeds, fetches and targets.
Planner = Callable[
    [Sequence[Operation], Sequence[Tensor], Sequence[Tensor], Sequence[Operation]], Plan
]


class Connection(Protocol):
    task: DeviceSpec
    parameter_servers: list[DeviceSpec]

    def call(
        self, method: str, arguments: Mapping[DeviceSpec, tuple[Any, ...]], watch: Watch | None
    ) -> list[Any]:
        """Calls a `Shard` method on several parameter servers concurrently."""


class RemoteUpdate(NamedTuple):
    """An update op, as sent to its server. A value is pushed for each non-variable input."""

    definition: OpDef
    inputs: list[VariableHandle | Spec]
    is_fetched: bool


class Split(NamedTuple):
    """What a session provides, to partition a run between itself and the parameter servers."""

    connection: Connection
    placement: Placement
    plan: Planner
    cell_of: Callable[[VariableHandle], Cell]
    use_bfloat16: bool


class RemotePlan:
    """A plan that runs as a sequence of phases."""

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
        first_usable_phase: dict[Operation, int] = {}
        for op in ops:
            if not isinstance(op.definition, VariableHandle):
                before = [*op.control_inputs, *(x.op for x in op.inputs if x not in feeds)]
                phase = max((first_usable_phase.get(x, 0) for x in before), default=0)
                groups[phase].append(op)
                is_remote = _updating_server(op, split.placement) is not None
                first_usable_phase[op] = phase + 1 if is_remote else phase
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
    """Pulls variables, runs a local plan, and pushes the inputs of the remote updates."""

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
            if server:
                self._pushes[server].append(op)
            else:
                local.append(op)
        handles = list(dict.fromkeys(x.op for op in local for x in op.inputs if _handle(x)))
        self._pulls: dict[DeviceSpec, list[Any]] = defaultdict(list)
        for op in handles:
            if server := split.placement.server_of(op):
                self._pulls[server].append(op.definition)

        produced = dict.fromkeys(y for op in local for y in op.outputs if y not in fed)
        used = dict.fromkeys(x for op in local for x in op.inputs if not _handle(x))
        pushed = {x for each in self._pushes.values() for op in each for x in op.inputs}
        self._inputs = [x for x in {**used, **dict.fromkeys(fed)} if x not in produced]
        self._outputs = [y for y in produced if y in wanted or y in pushed]
        self._plan = split.plan([*handles, *local], self._inputs, self._outputs, targets)
        # A server plans the updates when it first sees their key.
        self._key, self._awaiting_first_push = secrets.token_hex(16), set(self._pushes)

    def run(self, values: dict[Tensor, Any], watch: Watch | None) -> None:
        call, use_bfloat16 = self._split.connection.call, self._split.use_bfloat16
        names = {
            task: ([x.variable for x in own], use_bfloat16) for task, own in self._pulls.items()
        }
        for handles, arrays in zip(self._pulls.values(), call("pull", names, watch), strict=True):
            for handle in handles:
                if (array := arrays.pop(0)) is not None:
                    self._split.cell_of(handle).assign(decompress(array))
        results = self._plan.run([values[x] for x in self._inputs], watch)
        values.update(zip(self._outputs, results, strict=True))
        pushes = {task: self._push(task, values) for task in self._pushes}
        for ops, arrays in zip(self._pushes.values(), call("push", pushes, watch), strict=True):
            outputs = [y for op in ops for y in op.outputs if y in self._wanted]
            values.update(zip(outputs, arrays, strict=True))
        self._awaiting_first_push.clear()

    def _push(self, task: DeviceSpec, values: Mapping[Tensor, Any]) -> tuple[Any, ...]:
        ops, use_bfloat16 = self._pushes[task], self._split.use_bfloat16
        arrays = [
            compress(values[x], use_bfloat16 and not isinstance(op.definition, Assign))
            for op in ops
            for x in op.inputs
            if not _handle(x)
        ]
        is_first_push = task in self._awaiting_first_push
        updates = [self._describe(op) for op in ops] if is_first_push else None
        return self._key, arrays, updates

    def _describe(self, op: Operation) -> RemoteUpdate:
        inputs = [_handle(x) or x.spec for x in op.inputs]
        return RemoteUpdate(op.definition, inputs, not self._wanted.isdisjoint(op.outputs))


def _handle(x: Tensor) -> VariableHandle | None:
    return x.op.definition if isinstance(x.op.definition, VariableHandle) else None


def _updating_server(op: Operation, placement: Placement) -> DeviceSpec | None:
    """Returns the parameter server that runs `op`, or None unless it is a remote update."""
    if op.definition.effect is not Effect.WRITE:
        return None
    first, *others = (placement.server_of(x.op) for x in op.inputs if _handle(x))
    if any(other != first for other in others):
        raise InvalidArgumentError(
            f"{op.name}, made at {op.origin}, updates variables of different tasks together"
        )
    return first
