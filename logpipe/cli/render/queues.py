"""What `queues` shows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import NoReturn

from logpipe.analysis.coverage.gaps import Coverage
from logpipe.analysis.queues.future import FutureSnapshot
from logpipe.analysis.queues.model import Queue, Source
from logpipe.analysis.queues.sources import rank
from logpipe.cli.coverage import nothing_found
from logpipe.cli.render import nagios
from logpipe.cli.render.terminal import print_csv, print_json, say_lines, wrapped
from logpipe.parsers.base import Fields
from logpipe.parsers.times import iso
from logpipe.phrases import counted, minute, spoken

SYSTEMS = {"htcondor": "HTCondor", "yarn": "YARN", "slurm": "Slurm", "lsf": "LSF", "apel": "APEL"}

_COLUMNS = ("system", "source", "snapshot_time", "kind", "name", "severity", "pending", "held", "running", "why")
_WORTH_A_REMARK_MS = 600_000


@dataclass(frozen=True)
class QueuesPrinter:
    """Prints the queues that were found as text, JSON, CSV or a Nagios line."""

    sources: list[Source]
    coverage: Coverage
    future: list[FutureSnapshot]
    at_ms: int
    """What ages are counted up to."""

    def print_text(self) -> None:
        blocks = [self._lines(source) for source in self.sources]
        say_lines(*blocks or [nothing_found("blocked queues", self.coverage)])

    def print_json(self) -> None:
        snapshots = [
            _about(source) | {"age_seconds": self._age_ms(source) // 1000, "missing_rows": source.missing_rows}
            for source in self.sources
        ]
        future = {"future_snapshots": [each.as_data() for each in self.future]}
        print_json(
            {"queues": list(self._rows()), "snapshots": snapshots, **future, **self.coverage.as_data()}, indent=True
        )

    def print_csv(self) -> None:
        print_csv(_COLUMNS, ([row[column] for column in _COLUMNS] for row in self._rows()))

    def finish_check(self) -> NoReturn:
        found = sorted(
            ((queue, source) for source in self.sources for queue in source.queues), key=lambda at: rank(at[0])
        )
        queues = [queue for queue, _ in found]
        severities = Counter(queue.severity for queue in queues)
        status = nagios.Status[queues[0].severity.upper()] if queues else nagios.Status.OK
        findings = [
            f"{queue.label} on {source.name} [{queue.why}]" for queue, source in found if queue.severity != "ok"
        ]
        oldest_ms = max(map(self._age_ms, self.sources), default=0)
        text = nagios.first_few(findings) or f"none of {counted(len(queues), 'queue')} is blocked"
        if self.sources:
            text += f" (oldest snapshot {spoken(oldest_ms)} old)"
        if left_out := [each for each in self.future if not each.hides_queue]:
            text += f"; left out: {nagios.first_few(left_out)}, in the future"
        numbers = {
            "critical": severities["critical"],
            "warning": severities["warning"],
            "pending": sum(queue.pending for queue in queues),
            "held": sum(queue.held for queue in queues),
            "snapshot_age_seconds": oldest_ms // 1000,
        }
        nagios.finish("queues", status, text, numbers, self.coverage)

    def _age_ms(self, source: Source) -> int:
        return max(self.at_ms - source.time_ms, 0)

    def _rows(self) -> Iterator[Fields]:
        return (_about(source) | asdict(queue) for source in self.sources for queue in source.queues)

    def _lines(self, source: Source) -> Iterator[str]:
        taken = f"{minute(source.time_ms)} UTC, {spoken(self._age_ms(source))} old"
        yield from wrapped("", f"{SYSTEMS[source.system]} {source.name}: snapshot of {taken}")
        waiting = [queue for queue in source.queues if queue.why]
        for queue in waiting:
            yield from _queue_lines(queue)
        if not waiting:
            yield "  Nothing waits." if source.queues else "  The queue is empty."
        elif rest := len(source.queues) - len(waiting):
            yield f"  Nothing waits in {counted(rest, 'other')}."
        if (lag_ms := source.time_ms - source.oldest_ms) > _WORTH_A_REMARK_MS:
            yield f"  Some jobs are counted from a listing that is {spoken(lag_ms)} older."
        if source.missing_rows:
            yield f"  Incomplete: the store lacks {counted(source.missing_rows, 'row')} of this snapshot."


def _about(source: Source) -> Fields:
    return {"system": source.system, "source": source.name, "snapshot_time": iso(source.time_ms)}


def _queue_lines(queue: Queue) -> list[str]:
    mark = "ok" if queue.severity == "ok" else queue.severity.upper()
    return wrapped(f"  {mark:<10}", f"{queue.label}: {queue.why}")
