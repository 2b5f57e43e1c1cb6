"""How a field is declared, and the fields that formats share."""

from dataclasses import dataclass
from typing import Literal

FieldType = Literal["keyword", "text", "long", "double", "boolean", "date", "date_range"]


@dataclass(frozen=True, slots=True)
class Field:
    """Declares one field of an event. The index templates, the query checks and docs/fields.md follow from it."""

    name: str
    """Dotted. A name that ends in `.*` stands for any key below it."""
    type: FieldType
    description: str
    many: bool = False
    """The value is a list."""


COMMON_FIELDS = (
    Field("@timestamp", "date", "When it happened."),
    Field("message", "text", "The record's text, or a one-line summary of it."),
    Field("event.dataset", "keyword", "The kind of record, such as `htcondor.gridmanager`."),
    Field("event.action", "keyword", "What happened, such as `hold` or `job_finished`."),
    Field("log.level", "keyword", "Severity. YARN's and a pattern's are as printed; the others are in lower case."),
    Field("error.message", "text", "Why a record could not be understood."),
    Field("process.name", "keyword", "The program that wrote the line, such as `condor_schedd`."),
    Field("process.pid", "long", "The process that wrote the line."),
    Field(
        "site.name", "keyword", "Where the job runs: from `[sites]` or the record, else with no CE the input's site."
    ),
    Field("ce.host", "keyword", "The compute element's host name, in lower case."),
    Field("ce.port", "long", "The compute element's port, if written."),
    Field("ce.id", "keyword", "APEL's `ceID`, as written."),
    Field("user.name", "keyword", "The job's owner."),
    Field("user.dn", "keyword", "The subject of the owner's certificate or token."),
    Field("group.name", "keyword", "The owner's Unix group."),
    Field("vo.name", "keyword", "The virtual organisation."),
    Field("vo.fqan", "keyword", "The first FQAN."),
    Field("job.id", "keyword", "The batch system's id. HTCondor's is unique per submit host only."),
    Field("job.name", "keyword", "The job's name."),
    Field("job.queue", "keyword", "The batch queue or partition; for a pilot, the PanDA queue."),
    Field("job.command", "text", "The executable with its arguments, or the script."),
    Field(
        "job.status",
        "keyword",
        "`pending`, `held`, `running`, `suspended`, `completed`, `failed`, `removed` or `unknown`.",
    ),
    Field("job.pending_reason", "text", "Why the job waits."),
    Field("job.submit_host", "keyword", "The host that the job was submitted on."),
    Field("job.exec_hosts", "keyword", "The worker nodes.", many=True),
    Field("job.submit_time", "date", "When the job was submitted."),
    Field("job.start_time", "date", "When the job started."),
    Field("job.end_time", "date", "When the job ended."),
    Field("job.wall_seconds", "double", "Elapsed run time, not scaled."),
    Field("job.wall_limit_seconds", "double", "The limit on run time."),
    Field("job.cpu_seconds", "double", "User and system CPU time over all cores, not scaled."),
    Field("job.cores", "long", "Cores or slots."),
    Field("job.nodes", "long", "Distinct worker nodes."),
    Field("job.memory_max_bytes", "long", "Peak resident memory."),
    Field("job.memory_requested_bytes", "long", "The memory that an HTCondor or LSF job asked for."),
    Field("job.exit_code", "long", "The exit code, where the record states one."),
    Field("job.signal", "long", "The signal that ended the job."),
    Field("hold.reason", "text", "Why the job is held, as written."),
    Field("hold.code", "long", "HTCondor's HoldReasonCode."),
    Field("hold.subcode", "long", "HTCondor's HoldReasonSubCode, often an errno."),
    Field("snapshot.time", "date", "When the listing that holds this row was taken."),
    Field("snapshot.dataset", "keyword", "On a marker: its rows' dataset, plus `.failed` or its `snapshot.view`."),
    Field("snapshot.view", "keyword", "`partial`, `holds` or `totals`, if the row's listing is not the whole queue."),
    Field("snapshot.held", "long", "On the marker of a listing that gave only totals: how many jobs are held."),
    Field("snapshot.rows", "long", "On a snapshot marker: how many rows the listing has."),
)
