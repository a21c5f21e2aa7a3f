"""A traced run as a Chrome trace, which Perfetto (ui.perfetto.dev) opens."""

import json
from typing import Any

__all__ = ["Timeline"]


class Timeline:
    """Converts a traced run to a Chrome trace, with a process per device and a slice per op.

    Args:
        step_stats: The `step_stats` of the `RunMetadata` that a traced `Session.run` filled.
    """

    def __init__(self, step_stats: Any) -> None:
        self._step_stats = step_stats

    def generate_chrome_trace_format(self) -> str:
        """Returns the trace as JSON text, which Perfetto opens."""
        events: list[dict[str, Any]] = []
        for pid, device in enumerate(self._step_stats.dev_stats, 1):
            name = {"name": device.device}
            events.append({"ph": "M", "name": "process_name", "pid": pid, "args": name})
            for node in device.node_stats:
                kind = node.timeline_label.partition(" = ")[2].partition("(")[0]
                size = sum(memory.total_bytes for memory in node.memory)
                events.append(
                    {
                        "ph": "X",
                        "cat": "Op",
                        "name": kind,
                        "pid": pid,
                        "tid": pid,
                        "ts": node.all_start_micros,
                        "dur": node.all_end_rel_micros,
                        "args": {"name": node.node_name, "op": kind, "output_bytes": size},
                    }
                )
        return json.dumps({"traceEvents": events})
