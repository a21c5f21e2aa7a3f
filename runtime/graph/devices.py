"""Device names, such as `/job:ps/task:0/device:CPU:1` or `/gpu:0`, which may be partial."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

_PART = re.compile(
    r"job:(?P<job>\w+)|replica:(?P<replica>\d+)|task:(?P<task>\d+)"
    r"|(?:device:|(?=(?i:cpu|gpu)))(?P<device_type>\w+)(?::(?:(?P<device_index>\d+)|\*))?"
)


class DeviceSpec(NamedTuple):
    """A parsed device name. A field that is None is unspecified, and matches any value."""

    job: str | None = None
    replica: int | None = None
    task: int | None = None
    device_type: str | None = None
    device_index: int | None = None

    @classmethod
    def from_string(cls, name: str) -> DeviceSpec:
        """Parses a name such as `/job:ps/task:0/device:CPU:1` or `/gpu:0`.

        Raises:
            ValueError: If a part of the name is malformed.
        """
        spec = cls()
        for part in filter(None, name.split("/")):
            if not (match := _PART.fullmatch(part)):
                raise ValueError(f"{name!r} is not a device's name, such as '/cpu:0'")
            fields: dict[str, Any] = {}
            for field, text in match.groupdict().items():
                if text is None:
                    continue
                if field == "job":
                    fields[field] = text
                elif field == "device_type":
                    fields[field] = text.upper()
                else:
                    fields[field] = int(text)
            spec = spec._replace(**fields)
        return spec

    def merged(self, inner: DeviceSpec) -> DeviceSpec:
        """Returns this spec, overridden by the fields that `inner` specifies."""
        return self._replace(**{k: v for k, v in inner._asdict().items() if v is not None})

    def matches(self, device: DeviceSpec) -> bool:
        """Whether `device` agrees with every field that this spec specifies."""
        return device.merged(self) == device

    def to_string(self) -> str:
        """Returns the canonical name, such as `/job:ps/device:CPU:0`."""
        index = "*" if self.device_index is None else self.device_index
        device = None if self.device_type is None else f"{self.device_type}:{index}"
        parts = {"job": self.job, "replica": self.replica, "task": self.task, "device": device}
        return "".join(f"/{key}:{value}" for key, value in parts.items() if value is not None)
