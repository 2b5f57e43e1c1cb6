"""Batch lines: what each finished job used, in the form of one of four batch systems."""

import re

from ..base import Context, Fields, Format, Record, Sample, State, present
from ..text import is_prompt
from .common import LineParser, condor_id, mostly_records, sample_lines
from .htcondor import HTCONDOR
from .pbs import PBS
from .sge import SGE
from .slurm import SLURM
from .usage import BatchType

DATASET = "apel.batch"

# HTCondor comes last because a damaged Slurm line resembles it too.
_TYPES = {kind.name: kind for kind in (PBS, SGE, SLURM, HTCONDOR)}
_SACCT_HEADER = re.compile(r"(?:^|\|)JobID(?:Raw)?(?:\||$)", re.IGNORECASE)
_SHORT_CONDOR_LINE = re.compile(r"[^\s|]++\|[^\s|]*+(?:\|-?[0-9]++){4}")


class BatchParser(LineParser):
    """The state's `type` is that of the last record, and goes to a malformed line that follows it."""

    def __init__(self, context: Context, state: State) -> None:
        self._context = context
        self._state = state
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
            job = kind.read(match, self._context, self._state) if match else (None, _malformed(kind, line))
        except (ValueError, OverflowError):
            job = None, _malformed(kind, line)
        if job is None:
            return None
        time_ms, event = job
        event.setdefault("event.action", "job_finished")
        event["event.dataset"] = DATASET
        event["apel.batch_type"] = kind.name
        event["message"] = line
        return Record(offset, size, line, time_ms, [event])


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
        }
    )


def _recognise(sample: Sample) -> bool:
    found = sample_lines(sample)
    # An hour's file may hold only jobs that never ran. Then the name has to vouch for it.
    named = sample.name.startswith("batch-")
    for line in found:
        if _well_formed(line) or (named and _SHORT_CONDOR_LINE.match(line)):
            return mostly_records(found, _resembled)
        if "|" in line and _SACCT_HEADER.search(line):
            return False
    return False


FORMAT = Format(DATASET, (DATASET,), _recognise, BatchParser)
