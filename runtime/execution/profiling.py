"""Turns the events of a traced run into step statistics, a cost model and a timeline."""

import itertools
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runtime.execution.placement import Placement
from runtime.execution.timeline import Timeline
from runtime.execution.watching import Event
from runtime.protos import RunMetadata

logger = logging.getLogger(__name__)

LOGGED_TYPES = 15


class Profiler:
    """Reports on the runs that a session's `graph_options` pick, by their count from 1."""

    def __init__(self, graph_options: Any, placement: Placement, directory: Path) -> None:
        self._cost_every = graph_options.build_cost_model
        self._skipped = graph_options.build_cost_model_after
        self._timeline_every = graph_options.timeline_step
        self.is_on = self._cost_every > 0 or self._timeline_every > 0
        self._placement, self._directory, self._timelines = placement, directory, itertools.count(1)

    def wants_costs(self, run: int) -> bool:
        every = self._cost_every
        return bool(
            every > 0 and run > max(self._skipped, 0) and (run - self._skipped) % every == 0
        )

    def wants_timeline(self, run: int) -> bool:
        return bool(self._timeline_every > 0 and run and run % self._timeline_every == 0)

    def report(self, events: Sequence[Event], run: int, is_traced: bool, metadata: Any) -> None:
        """Fills `metadata`. Without one, costs go to the log, and a timeline to a file."""
        result = RunMetadata() if metadata is None else metadata
        result.Clear()
        if is_traced or self.wants_timeline(run):
            self._add_steps(events, result.step_stats)
        if self.wants_costs(run):
            self._add_costs(events, result.cost_graph)
        if metadata is None and self.wants_costs(run):
            logger.info("Costs of run %d:\n%s", run, _cost_table(events))
        if metadata is None and self.wants_timeline(run):
            self._directory.mkdir(parents=True, exist_ok=True)
            path = self._directory / f"timeline-{next(self._timelines)}.json"
            try:
                path.write_text(Timeline(result.step_stats).generate_chrome_trace_format())
            except OSError as error:
                error.filename = str(path)
                raise
            logger.info("Timeline of run %d written to %s", run, path)

    def _add_steps(self, events: Sequence[Event], step_stats: Any) -> None:
        devices: dict[str, Any] = {}
        offset = time.time() - time.perf_counter()
        for node, start, seconds, sizes in events:
            device, op = self._placement.device_of(node.source), node.source
            if device not in devices:
                devices[device] = step_stats.dev_stats.add(device=device)
            # Both ends are rounded alike, so that no two slices overlap.
            first, last = (int(1e6 * (offset + moment)) for moment in (start, start + seconds))
            inputs = ", ".join(x.op.name for x in op.inputs)
            devices[device].node_stats.add(
                node_name=op.name,
                timeline_label=f"{op.name} = {node.definition.type}({inputs})",
                all_start_micros=first,
                op_end_rel_micros=last - first,
                all_end_rel_micros=last - first,
                memory=[{"allocator_name": "cpu", "total_bytes": sum(sizes)}],
            )

    def _add_costs(self, events: Sequence[Event], cost_graph: Any) -> None:
        """An op in a loop gets the sum of its times, and the outputs of its last call."""
        seconds: Counter[Any] = Counter()
        for event in events:
            seconds.update({event.node.source: event.seconds})
        for op, sizes in {event.node.source: event.output_bytes for event in events}.items():
            cost_graph.node.add(
                name=op.name,
                device=self._placement.device_of(op),
                id=len(cost_graph.node),
                compute_cost=round(1e6 * seconds[op]),
                output_info=[{"size": size} for size in sizes],
            )


@dataclass
class _OpTypeCost:
    seconds: float = 0.0
    calls: int = 0
    output_bytes: int = 0


def _cost_table(events: Sequence[Event]) -> str:
    """Formats the costs of the op types that took the most time."""
    costs: dict[str, _OpTypeCost] = defaultdict(_OpTypeCost)
    for event in events:
        cost = costs[event.node.definition.type]
        cost.seconds += event.seconds
        cost.calls += 1
        cost.output_bytes += sum(event.output_bytes)
    total_seconds = sum(event.seconds for event in events) or 1
    rows = [f"{'op':<24}{'ms':>10}{'share':>8}{'calls':>8}{'output MB':>12}"]
    for op_type in sorted(costs, key=lambda x: -costs[x].seconds)[:LOGGED_TYPES]:
        cost = costs[op_type]
        rows.append(
            f"{op_type:<24}{1000 * cost.seconds:>10.2f}{cost.seconds / total_seconds:>8.1%}"
            f"{cost.calls:>8}{cost.output_bytes / 1e6:>12.1f}"
        )
    return "\n".join(rows)
