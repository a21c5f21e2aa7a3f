"""Device placement: a session's devices, and the one that each op runs on."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from runtime.control.subgraph import ControlFlow
from runtime.graph.devices import DeviceSpec
from runtime.graph.errors import InvalidArgumentError, NotFoundError
from runtime.graph.graph import Operation

LOCAL_TASK = DeviceSpec("localhost", 0, 0)
MAX_DEVICES = 4096


class DeviceAttributes(NamedTuple):
    name: str
    device_type: str


class Placement:
    """Assigns ops to devices. CPU devices share memory and threads, and differ only in name."""

    def __init__(
        self, config: Any, own: DeviceSpec, servers: Sequence[DeviceSpec], has_gpu: bool
    ) -> None:
        """`own` is the session's task, and `servers` are the tasks that can hold variables."""
        self._is_soft, self._logs = config.allow_soft_placement, config.log_device_placement
        count = config.device_count.get("CPU", 1)
        if count > MAX_DEVICES:
            raise InvalidArgumentError(f"device_count has {count} CPUs; the limit is {MAX_DEVICES}")
        self._devices = [own._replace(device_type="CPU", device_index=i) for i in range(count)]
        if has_gpu:  # The first device is the default.
            self._devices.insert(0, own._replace(device_type="GPU", device_index=0))
        try:
            filters = list(map(DeviceSpec.from_string, config.device_filters))
        except ValueError as error:
            raise InvalidArgumentError(f"In device_filters, {error}") from None
        # Filters that name only other tasks say nothing of this one's devices.
        local = [x for x in filters if DeviceSpec(x.job, x.replica, x.task).matches(own)]
        if local:
            self._devices = [d for d in self._devices if any(x.matches(d) for x in local)]
        if not self._devices:
            raise NotFoundError("device_count and device_filters leave no CPU device")
        self._server_of = {}
        for task in servers:
            device = task._replace(device_type="CPU", device_index=0)
            if not filters or any(x.matches(device) for x in filters):
                self._devices.append(device)
                self._server_of[device.to_string()] = task
        self._chosen: dict[str, str] = {}
        self._placed: set[Operation] = set()
        if self._logs:
            print("Device mapping:", *(x.name for x in self.devices()), sep="\n", file=sys.stderr)

    def devices(self) -> list[DeviceAttributes]:
        return [DeviceAttributes(x.to_string(), x.device_type or "") for x in self._devices]

    def place(self, ops: Iterable[Operation]) -> None:
        """Checks that each op has a device, and logs it once if that is asked for."""
        for op in ops:
            device = self.device_of(op)
            if self._logs and op not in self._placed:
                self._placed.add(op)
                print(f"{op.name}: ({op.type}): {device}", file=sys.stderr)
            if isinstance(op.definition, ControlFlow):
                self.place(x for body in op.definition.subgraphs for x in body.operations)

    def server_of(self, op: Operation) -> DeviceSpec | None:
        """Returns the parameter server that the op is placed on, or None if it is local."""
        return self._server_of.get(self.device_of(op))

    def device_of(self, op: Operation) -> str:
        if op.device not in self._chosen:
            wanted = DeviceSpec.from_string(op.device)
            if wanted.job == LOCAL_TASK.job:  # Whatever a cluster calls this task.
                wanted = wanted._replace(job=self._devices[0].job)
            matching = list(filter(wanted.matches, self._devices))
            if not matching and not self._is_soft:
                raise InvalidArgumentError(
                    f"Cannot assign a device for operation {op.name}, made at {op.origin}: it asks "
                    f"for {op.device}, but the devices are "
                    f"{', '.join(x.name for x in self.devices())}. Set allow_soft_placement."
                )
            self._chosen[op.device] = (matching or self._devices)[0].to_string()
        return self._chosen[op.device]
