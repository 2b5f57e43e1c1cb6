"""Which CE failed, and which holds did it cause?"""

from logpipe.dashboards.definition.holds import BY_INCIDENTS, HOLDS, IN_INCIDENT
from logpipe.dashboards.model import ALL_TIME, TIMESTAMP, Chart, Dashboard, Documents, Measure, Number, Row, Terms
from logpipe.schema import DOWNTIME, INCIDENT

INCIDENTS = f"event.dataset:{INCIDENT}"

_OPEN = f"{INCIDENTS} AND incident.open:true"
_TROUBLE = (
    "event.dataset:htcondor.gridmanager AND "
    "event.action:(resource_down OR resource_still_down OR submit_failed OR poll_failed OR operation_failed)"
)
_FACTS = ("incident.duration_seconds", "incident.declared", "incident.holds", "hold.category", "incident.id")

OPEN_NOW = Number(
    "incidents-open",
    "How many incidents are open now?",
    _OPEN,
    description="Failing CEs and submit hosts that have not recovered, whatever the time range.",
    view=ALL_TIME,
    metric=Measure("Incidents, in any time range"),
)
OPEN_LIST = Documents(
    "incidents-open-list",
    "What is failing now?",
    _OPEN,
    description="Open incidents, whatever the time range. `logpipe outages` gives the evidence and advice.",
    view=ALL_TIME,
    columns=(TIMESTAMP, "message", *_FACTS),
)
_TOTAL = Number(
    "incidents-total",
    "How many incidents began?",
    INCIDENTS,
    description="At CEs and at submit hosts.",
    metric=Measure("Incidents"),
)
_UNDECLARED = Number(
    "incidents-undeclared",
    "How many were not declared?",
    f"{INCIDENTS} AND NOT incident.declared:true",
    description="Incidents that no known outage in GOCDB or OSG's registry covers, also where no list was collected.",
    metric=Measure("Incidents"),
)
_TIMELINE = Chart(
    "incidents-and-holds",
    "When did incidents begin, and which holds did they cause?",
    f"({HOLDS}) OR ({INCIDENTS})",
    description="Bars are holds. A dot is the start of an incident, and its height is how long that lasted.",
    metrics=(
        Measure("Holds from incidents", only=IN_INCIDENT),
        Measure("Other holds", only=f"{HOLDS} AND NOT _exists_:incident.id"),
    ),
    axis_title="Holds",
    dots=Measure("Length of incident", "max", "incident.duration_seconds"),
)
_FAILURES = Chart(
    "gridmanager-failures",
    "Which CEs did the gridmanagers fail to use?",
    _TROUBLE,
    description="Log lines of failed requests and of CEs that are down. One job's retries are several lines.",
    metrics=(Measure("Log lines"),),
    split=(Terms("CE", "ce.host", 10),),
)
_LIST = Documents(
    "incidents-list",
    "Which incidents were there?",
    INCIDENTS,
    description="Those that began in the time range.",
    columns=("message", "incident.end", *_FACTS),
)
_HELD_JOBS = Documents(
    "incidents-holds",
    "Which jobs did incidents put on hold?",
    IN_INCIDENT,
    description="One row for each hold.",
    columns=("incident.id", "ce.host", "job.submit_host", "job.id", "hold.outcome", "hold.reason"),
)
_LOG = Documents(
    "gridmanager-failures-list",
    "What did the gridmanagers log?",
    _TROUBLE,
    description="Failed requests, and CEs that are down.",
    columns=("ce.host", "host.name", "message"),
)
_DOWNTIMES = Documents(
    "downtimes-list",
    "Which downtimes have sites declared?",
    f"event.dataset:{DOWNTIME}",
    description="Latest first, whatever the time range. Coming ones are shown, and withdrawn ones are not.",
    view=ALL_TIME,
    columns=("ce.host", "downtime.start", "downtime.end", "downtime.severity", "message"),
)

DASHBOARD = Dashboard(
    id="outages",
    title="CE outages",
    description="Which CE or submit host failed. Filter for an incident.id to see its holds, or a ce.host for its log.",
    rows=(
        Row(6, (OPEN_NOW, _TOTAL, _UNDECLARED, BY_INCIDENTS)),
        Row(13, (_TIMELINE,)),
        Row(10, (_FAILURES,)),
        Row(12, (_LIST,)),
        Row(16, (_HELD_JOBS,)),
        Row(16, (_LOG, _DOWNTIMES)),
    ),
)
