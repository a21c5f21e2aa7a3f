"""The cores and the memory that this process may use, under Slurm, systemd or a container too."""

import contextlib
import ctypes
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_PROCESS = Path("/proc/self")


def available_cores() -> int:
    """Returns the usable cores: by the CPU affinity, and the lowest cgroup quota."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    for group in _control_groups("cpu"):
        version_1 = _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        match _numbers(group / "cpu.max") or version_1:
            case [quota, period]:
                cores = min(cores, math.ceil(quota / period))
    return cores


def available_memory() -> int:
    """In bytes: the machine's, or the lowest limit among its control groups."""
    limits = [_physical_memory()]
    for group in _control_groups("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limits += _numbers(group / name)
    return min(limits)


def _physical_memory() -> int:
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX: its own size, and then the total.
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[1])
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def _numbers(path: Path) -> list[int]:
    """Reads a cgroup file's limits. There are none if it is absent, or says `max` or -1."""
    with contextlib.suppress(OSError, ValueError):
        return [x for x in map(int, path.read_text().split()) if x > 0]
    return []


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of its visible ancestors, in cgroup v1 and v2."""
    try:
        memberships, mounts = (
            os.fsdecode((_PROCESS / x).read_bytes()).splitlines() for x in ("cgroup", "mountinfo")
        )
    except OSError:
        return
    groups = {}  # By the type of the file system.
    for _, controllers, group in (line.split(":", 2) for line in memberships):
        if not controllers or controller in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(group)
    for line in mounts:
        fields = line.split(" ")
        (root, mount_point), (kind, _, options) = fields[3:5], fields[-3:]
        if kind in groups and (kind == "cgroup2" or controller in options.split(",")):
            # A container may see its own group as the mount's root, under another name.
            is_visible = groups[kind].is_relative_to(root)
            own = groups[kind].relative_to(root) if is_visible else PurePosixPath()
            yield from (Path(mount_point, x) for x in (own, *own.parents))
