"""Batch lines: what each finished job used, in the form of one of four batch systems."""

import re
from contextlib import suppress

from ..base import Context, Fields, Format, Record, Sample, State, present
from ..text import is_prompt
from .common import LineParser, condor_id, mostly_records, queued_at, sample_lines
from .htcondor import HTCONDOR, NEVER_RAN
from .pbs import DELETION, PBS
from .rules import LATEST_END, OTHER_MONTHS
from .sge import SGE
from .slurm import SLURM
from .usage import BatchType
from .verdict import DroppedLineError, add_row, mark

DATASET = "apel.batch"

# HTCondor comes last because a damaged Slurm line resembles it too.
_TYPES = {kind.name: kind for kind in (PBS, SGE, SLURM, HTCONDOR)}
_SACCT_HEADER = re.compile(r"(?:^|\|)JobID(?:Raw)?(?:\||$)", re.IGNORECASE)
_SHORT_CONDOR_LINE = re.compile(r"[^\s|]++\|[^\s|]*+(?:\|-?[0-9]++){3}\|\|?-?[0-9]")


class BatchParser(LineParser):
    """The state's `type` is that of the last record, and goes to a malformed line that follows it."""

    dataset = DATASET

    def __init__(self, context: Context, state: State) -> None:
        super().__init__(context, state)
        self._kind = _TYPES.get(state.get("type", ""))

    def read(self, line: str, offset: int, size: int) -> Record | None:
        kind = self._kind
        match = kind.well_formed.fullmatch(line) if kind else None
        if kind is None or match is None:
            if is_prompt(line):
                return None
            kind, match = _well_formed(line) or (kind or _resembled(line), None)
            if kind is None:
                return None
            self._kind, self._state["type"] = kind, kind.name
        try:
            job = kind.read(match, self._context, self._state) if match else (None, self._widened(kind, line))
        except (ValueError, OverflowError):
            job = None, _malformed(kind, line)
        if job is None:
            return None
        time_ms, event = job
        if event.setdefault("event.dataset", DATASET) == DATASET:
            event.setdefault("event.action", "job_finished")
            event["apel.batch_type"] = kind.name
        event["message"] = line
        return Record(offset, size, line, time_ms, [event])

    def _widened(self, kind: BatchType, line: str) -> Fields:
        """A line with further columns is whole. It keeps its neighbour's time, since that is part of its event's id."""
        match = _without_further_columns(kind, line)
        job = match and kind.read(match, self._context, dict(self._state))
        return job[1] if job else _malformed(kind, line)

    def judge(self, raw: str, line: str, event: Fields | None) -> Fields:
        if event is None:
            return self._stray(raw)
        if "apel.scaled_wall_seconds" in event:
            if raw.removesuffix("\n") == line:
                return {}
            del event["apel.scaled_wall_seconds"], event["apel.scaled_cpu_seconds"]
        assert self._kind
        try:
            row = self._kind.as_apel(raw, self._context)
            if row is None:
                raise DroppedLineError("APEL takes it for no finished job")
            if event["event.action"] == "malformed_record":  # APEL joins or sums it by these
                event |= present({"job.id": event.get("job.id", row.job), "group.name": row.group})
            add_row(event, row)
        except DroppedLineError as error:
            if "apel.problem" not in event:
                mark(event, error.problem, error.detail)
        else:
            if row.end and row.end - min(row.start or 0, queued_at(row.job) or row.end) >= LATEST_END:
                event.setdefault("apel.reach", OTHER_MONTHS)  # an earlier line of the same job can be as far off
        return {}

    def _stray(self, raw: str) -> Fields:
        """APEL knows no comments, so it loads a line that was commented out."""
        for kind in [self._kind] if self._kind else _TYPES.values():
            with suppress(DroppedLineError):
                if row := kind.as_apel(raw, self._context):
                    names = {"job.id": row.job, "user.name": row.user, "group.name": row.group}
                    add_row(fields := present(names | {"apel.batch_type": kind.name}), row)
                    return fields
        return {}


def _without_further_columns(kind: BatchType, line: str) -> re.Match[str] | None:
    columns = line.split("|", kind.columns)
    return kind.well_formed.fullmatch("|".join(columns[:-1])) if 0 < kind.columns < len(columns) else None


def _well_formed(line: str) -> tuple[BatchType, re.Match[str]] | None:
    for kind in _TYPES.values():
        if match := kind.well_formed.fullmatch(line):
            return kind, match
    return None


def _resembled(line: str) -> BatchType | None:
    return next((kind for kind in _TYPES.values() if kind.resembles.match(line)), None)


def _malformed(kind: BatchType, line: str) -> Fields:
    job_id, user = kind.identify(line)
    return present(
        {
            "event.action": "malformed_record",
            "job.id": job_id,
            "apel.condor_id": condor_id(job_id),
            "user.name": user,
            "apel.problem": "batch_malformed",
            "apel.never_ran": True if kind is HTCONDOR and NEVER_RAN.match(line) else None,
        }
    )


def _recognise(sample: Sample) -> bool:
    found = sample_lines(sample)
    # An hour's file may hold only jobs that never ran. Then the name has to vouch for it.
    named = sample.name.startswith("batch-")
    for line in found:
        is_whole = _well_formed(line) or any(_without_further_columns(kind, line) for kind in (SLURM, HTCONDOR))
        if is_whole or (named and _SHORT_CONDOR_LINE.match(line)):
            return mostly_records(found, _resembled)
        if "|" in line and _SACCT_HEADER.search(line):
            return False
    return False


FORMAT = Format(DATASET, (DATASET, DELETION), _recognise, BatchParser, noise=r"[\d/: ]{19};[A-DF-Za-z];")
"""The noise is the records of PBS other than a job's end."""
