"""The one schema. Index templates, the field reference and query checks all follow from it."""

from logpipe.parsers import registry
from logpipe.parsers.base import SNAPSHOT, UNPARSED
from logpipe.parsers.downtime import replies
from logpipe.parsers.fields import Field

HEARTBEAT = "logpipe.heartbeat"
CLUSTER = "logpipe.cluster"
DECISION = "logpipe.decision"
HOLD = "logpipe.hold"
INCIDENT = "logpipe.incident"
INCIDENT_PART = "logpipe.incident_part"
DOWNTIME = "logpipe.downtime"
ADVICE = "logpipe.advice"
QUEUE = "logpipe.queue"
RATE = "logpipe.rate"
SUSPECT = "logpipe.suspect"
ACCOUNTING_JOB = "logpipe.accounting_job"
ACCOUNTING_FINDING = "logpipe.accounting_finding"
ACCOUNTING_SUMMARY = "logpipe.accounting_summary"
ACCOUNTING_PART = "logpipe.accounting_part"
_ROWS = (HOLD, INCIDENT, INCIDENT_PART, DOWNTIME, ADVICE, QUEUE, RATE, SUSPECT)
_ACCOUNTING = (ACCOUNTING_JOB, ACCOUNTING_FINDING, ACCOUNTING_SUMMARY, ACCOUNTING_PART)
PAGE = "logpipe.page"
"""What `correlate` has derived, packed for the commands. It cannot be searched, and is made again if it is deleted."""

REVISED_DATASETS = (replies.DATASET,)
"""Parsed records that are edited at their source. They are stored under a natural key, undated, and overwritten."""

EVENT_DATASETS = (*(name for name in registry.DATASETS if name not in REVISED_DATASETS), UNPARSED)
"""All that `search` covers unless a dataset is named."""

OWN_DATASETS = (*REVISED_DATASETS, SNAPSHOT, HEARTBEAT, CLUSTER, DECISION, *_ROWS, *_ACCOUNTING)
"""Revised records, what logpipe writes about its own work, and what it derives. `search` covers one if it is named."""

_PIPELINE_FIELDS = (
    Field("event.id", "keyword", "The document's id. Reading the same record again gives the same id."),
    Field(
        "event.time_source", "keyword", "Source of `@timestamp`: `record`, `neighbour`, `snapshot`, `command`, `mtime`."
    ),
    Field("event.span", "date_range", "On a row of `correlate`: the time that it covers, for Kibana's time range."),
    Field("host.name", "keyword", "The input's host."),
    Field("observer.site", "keyword", "The input's site."),
    Field("log.file.path", "keyword", "The file's path when it was read, or `command:` or `url:` and the input."),
    Field("log.file.fingerprint", "keyword", "Names one generation of a file, through renames and compression."),
    Field("log.offset", "long", "The record's first byte, counted after decompression."),
    Field("hold.signature", "keyword", "A hash of the hold reason or error without its values; the same everywhere."),
    Field("hold.cluster.id", "keyword", "The cause: on an event as its agent saw it, elsewhere the final one."),
    Field("hold.cluster.template", "keyword", "The cause in words, with placeholders for values."),
    Field("hold.category", "keyword", "The kind of cause, such as `authentication` or `memory`."),
    Field("heartbeat.input", "keyword", "The input that the heartbeat is for."),
    Field("heartbeat.interval_seconds", "double", "When the next heartbeat is due."),
    Field("heartbeat.overdue", "date", "When the input counts as silent, unless another heartbeat has come."),
    Field("heartbeat.files", "long", "The input's files of a known format."),
    Field("heartbeat.failing_files", "long", "The input's paths that cannot be read."),
    Field("heartbeat.lag_bytes", "long", "Bytes of the input that are yet to be read."),
    Field("heartbeat.events", "long", "Events read from the input since the agent started."),
    Field("heartbeat.spool_bytes", "long", "The size of the agent's spool."),
)

_CATALOGUE_FIELDS = (
    Field("catalogue.version", "long", "The format of a catalogue entry or a decision."),
    Field("catalogue.template", "keyword", "The text that the signature is a hash of."),
    Field("catalogue.shape", "keyword", "That text's words, marked for clustering."),
    Field("catalogue.category", "keyword", "The signature's own category."),
    Field("catalogue.base_id", "keyword", "The cluster's id before any decision. Absent until the entry is settled."),
    Field("catalogue.former_ids", "keyword", "Ids that the signature's cluster had before.", many=True),
    Field("decision.signatures", "keyword", "The signatures that an operator's decision is about.", many=True),
    Field("decision.undoes", "keyword", "The `event.id` of the decision that this one takes back."),
    Field("hold.cluster.name", "keyword", "The name that an operator gave the cause."),
)

_HOLD_FIELDS = (
    Field("hold.active", "boolean", "Nothing says that the hold has ended."),
    Field("hold.state", "keyword", "`held` while nothing says that the hold has ended, and then its `hold.outcome`."),
    Field("hold.cluster.title", "keyword", "The cause's name if an operator gave it one, and otherwise its template."),
    Field("hold.remedy", "keyword", "What usually mends the cause, unless an incident caused the hold."),
    Field("hold.last_seen", "date", "The last time at which the job is known to have been held."),
    Field("hold.end_time", "date", "When the job was first known to be held no longer."),
    Field("hold.outcome", "keyword", "How the hold ended: `released`, `removed`, or `unlisted` by a newer snapshot."),
    Field("hold.sources", "keyword", "The datasets that showed the hold.", many=True),
    Field("advice.action", "keyword", "What to do now: `release`, `wait`, `fix_first`, `remove` or `unknown`."),
    Field("advice.text", "keyword", "The same in sentences, with the reason."),
    Field("advice.jobs", "long", "The jobs that are still held and get this advice."),
)

_QUEUE_FIELDS = (
    Field("queue.system", "keyword", "`htcondor`, `yarn`, `slurm` or `lsf`."),
    Field("queue.source", "keyword", "The schedd or cluster."),
    Field("queue.name", "keyword", "The queue, account, partition, CE or user, as `logpipe queues` names it."),
    Field("queue.severity", "keyword", "The verdict on the whole queue: `critical`, `warning` or `ok`."),
    Field("queue.why", "keyword", "Why its work waits."),
    Field("queue.pending", "long", "Its pending jobs at the row's site and CE."),
    Field("queue.held", "long", "Its held jobs there."),
    Field("queue.running", "long", "Its running jobs there."),
    Field("queue.reason", "keyword", "A reason that Slurm or LSF gives for waiting."),
    Field("queue.waiting", "long", "The queue's jobs that wait for that reason."),
)

_INCIDENT_FIELDS = (
    Field("incident.id", "keyword", "The incident, on its own row, its parts and the holds that it caused."),
    Field("incident.version", "long", "The format of an incident's row."),
    Field("incident.scope", "keyword", "Whose fault it looks like: `ce` or `submit_host`."),
    Field("incident.subject", "keyword", "That CE or submit host."),
    Field("incident.start", "date", "The first sign of it."),
    Field("incident.end", "date", "When it ended. Absent while it is open."),
    Field("incident.last_seen", "date", "Its end or, while it is open, the last sign of it."),
    Field("incident.duration_seconds", "double", "From `incident.start` to `incident.last_seen`."),
    Field("incident.open", "boolean", "Nothing says that it has ended."),
    Field(
        "incident.declared", "boolean", "The site declared an outage for it. Absent if no list of downtimes covers it."
    ),
    Field(
        "incident.signals",
        "keyword",
        "What shows it: `down`, `not_accepted`, `not_started`, `dying`, `failures` or `holds`.",
        many=True,
    ),
    Field("incident.holds", "long", "The distinct holds that it caused. Absent if none were collected."),
    Field("incident.summary", "keyword", "What happened, in a few words."),
    Field("incident.fault", "keyword", "Whose fault it looks like, and why."),
    Field("incident.evidence", "keyword", "What shows it, in sentences."),
    Field("incident.declaration", "keyword", "Whether the site declared it, in sentences."),
    Field("incident.advice", "keyword", "What to do about it."),
    Field("incident.part.holds", "long", "On a part: the holds at its submit host and CE."),
    Field("incident.part.error", "keyword", "On a part: the first error of one cause that the gridmanager gave."),
    Field("incident.part.failure_lines", "long", "On a part: the gridmanager's lines of that cause."),
    Field("incident.part.start", "date", "On a part: when that error was first seen."),
    Field("incident.submit_hosts", "keyword", "The submit hosts that it affected.", many=True),
    Field("incident.ces", "keyword", "The CEs that it affected.", many=True),
    Field("incident.sites", "keyword", "The sites that it affected.", many=True),
    Field("downtime.description", "keyword", "On a row of `correlate`: what the site says about the downtime."),
    Field(
        "downtime.vanished", "date", "On a row of `logpipe.downtime`: when a reply first left it out, before its end."
    ),
)

_RATE_FIELDS = (
    Field("rate.started", "long", "The jobs that started. Over all rows of `logpipe.rate`, each job counts once."),
    Field("rate.succeeded", "long", "The jobs that succeeded."),
    Field("rate.failed", "long", "The jobs that failed."),
    Field("rate.held", "long", "The jobs that were held, other than on purpose."),
    Field("rate.lost_core_hours", "double", "Cores times the length of the runs that failed or were held."),
    Field("rate.node", "keyword", "The suspect node, or the nodes of jobs that failed or were held.", many=True),
    Field("rate.failure", "keyword", "How they failed, such as `exit code 1` or `held: disk`."),
    Field("suspect.since", "date", "When the node began to fail, at the earliest on the day before."),
    Field("suspect.jobs", "long", "The jobs that ran on the node from then on."),
    Field("suspect.failed", "long", "Those of them that failed."),
    Field("suspect.held", "long", "Those of them that were held."),
    Field("suspect.drain", "keyword", "The command that drains the node."),
)

_ACCOUNTING_FIELDS = (
    Field("accounting.version", "long", "The format of a joined job, a finding or a summary."),
    Field("accounting.month", "keyword", "The UTC month in which APEL counts it, such as `2026-03`."),
    Field("accounting.finding", "keyword", "The finding's name, such as `missing_spec`."),
    Field("accounting.status", "keyword", "Of a finding: `confirmed`, `pending` or `unverified`."),
    Field("accounting.severity", "keyword", "`critical` (usage is lost), `warning` (miscounted) or `info`."),
    Field("accounting.effect", "keyword", "What APEL does with such a job."),
    Field("accounting.fix", "keyword", "What to change."),
    Field("accounting.published", "boolean", "On a joined job: no VO filter withholds it."),
    Field("accounting.jobs", "long", "The jobs that APEL publishes."),
    Field("accounting.wall_seconds", "long", "Their scaled wall time, not multiplied by cores."),
    Field("accounting.cpu_seconds", "long", "Their scaled CPU time."),
    Field("accounting.normalised_wall", "long", "Their wall time in HS06-seconds, rounded as APEL does."),
    Field("accounting.normalised_cpu", "long", "Their CPU time in HS06-seconds, rounded as APEL does."),
    Field(
        "accounting.hs23_hours",
        "double",
        "Their wall time times cores times the spec, which pledges are compared with.",
    ),
    Field("accounting.basis", "keyword", "What a summary rests on: `predicted`, APEL's `log`, or its `messages`."),
    Field("accounting.hs06_wall_hours", "double", "Their wall time in HS06-hours."),
    Field("accounting.hs06_cpu_hours", "double", "Their CPU time in HS06-hours."),
    Field("accounting.cpu_efficiency", "double", "CPU time divided by wall time times cores; 1 is full use."),
    Field("accounting.lost_jobs", "long", "The jobs that APEL loses."),
    Field("accounting.lost_jobs_without_usage", "long", "Those of them for which no line gives the usage."),
    Field("accounting.lost_wall_seconds", "long", "The scaled wall time of the other lost jobs."),
    Field("accounting.lost_cpu_seconds", "long", "The scaled CPU time of the other lost jobs."),
    Field("accounting.lost_hs06_wall_hours", "double", "That wall time in HS06-hours, by the likeliest spec."),
    Field("accounting.lost_hs06_cpu_hours", "double", "That CPU time in HS06-hours, by the likeliest spec."),
    Field("accounting.lost_hs23_hours", "double", "That wall time times cores in HS23-hours, by the likeliest spec."),
    Field("accounting.withheld_jobs", "long", "The jobs that join, and that a VO filter leaves out."),
    Field("accounting.pending_jobs", "long", "The jobs whose other line may not be written yet."),
    Field("accounting.unverified_jobs", "long", "The jobs whose other line a silent agent may have missed."),
)

FIELDS: dict[str, Field] = {
    field.name: field
    for field in (
        *registry.FIELDS,
        *_PIPELINE_FIELDS,
        *_CATALOGUE_FIELDS,
        *_HOLD_FIELDS,
        *_QUEUE_FIELDS,
        *_INCIDENT_FIELDS,
        *_RATE_FIELDS,
        *_ACCOUNTING_FIELDS,
    )
}


def field_named(name: str) -> Field | None:
    """The declaration that covers `name`, also where that ends in `.*`."""
    return FIELDS.get(name) or FIELDS.get(name.rpartition(".")[0] + ".*")
