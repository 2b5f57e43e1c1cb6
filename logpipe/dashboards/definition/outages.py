"""Which CE failed, and which holds did it cause?

An incident has a row for each place, so it is counted by distinct id and listed in tables that group by that.
"""

from logpipe.dashboards.definition.holds import BY_INCIDENTS, HOLDS, IN_INCIDENT
from logpipe.dashboards.model import ALL_TIME, SPANS, Chart, Dashboard, Documents, Measure, Number, Row, Table, Terms
from logpipe.schema import DOWNTIME, INCIDENT_PART

PLACES = f"event.dataset:{INCIDENT_PART} AND event.action:place"
INCIDENTS = Measure("Incidents", "distinct", "incident.id")

_OPEN = f"{PLACES} AND incident.open:true"
_BY_INCIDENT = (Terms("Incident", "incident.id", rest=False), Terms("What", "incident.summary", rest=False))
_START = Measure("Start", "max", "incident.start")
_HOLDS = Measure("Holds that pass the filters", "sum", "incident.part.holds")
_FAULT = Measure("Whose fault", "latest", "incident.fault")
_ADVICE = Measure("Advice", "latest", "incident.advice")
_CE = Terms("CE", "ce.host")

OPEN_NOW = Number(
    "incidents-open",
    "How many incidents are open now?",
    _OPEN,
    description="Failing CEs and submit hosts that have not recovered, whatever the time range.",
    view=ALL_TIME,
    metric=INCIDENTS._replace(label="Incidents, in any time range"),
)
OPEN_LIST = Table(
    "incidents-open-list",
    "What is failing now?",
    _OPEN,
    description="Open incidents, latest first, whatever the time range.",
    view=ALL_TIME,
    groups=_BY_INCIDENT,
    metrics=(_START, _HOLDS, _FAULT, _ADVICE),
)
_TOTAL = Number(
    "incidents-total",
    "How many incidents were there?",
    PLACES,
    description="At CEs and at submit hosts. All that reach into the time range count.",
    view=SPANS,
    metric=INCIDENTS,
)
_UNDECLARED = Number(
    "incidents-undeclared",
    "How many were not declared?",
    f"{PLACES} AND NOT incident.declared:true",
    description="Incidents that no known outage in GOCDB or OSG's registry covers, also where no list was collected.",
    view=SPANS,
    metric=INCIDENTS,
)
_TIMELINE = Chart(
    "incidents-and-holds",
    "When did incidents begin, and which holds did they cause?",
    f"({HOLDS}) OR ({PLACES})",
    description="Bars are holds. A dot is the start of an incident, and its height is how long that lasted.",
    metrics=(
        Measure("Holds from incidents", only=IN_INCIDENT),
        Measure("Other holds", only=f"{HOLDS} AND NOT _exists_:incident.id"),
    ),
    axis_title="Holds",
    dots=Measure("Length of incident", "max", "incident.duration_seconds"),
)
_LIST = Table(
    "incidents-list",
    "Which incidents were there?",
    PLACES,
    description="All that reach into the time range, latest first. The holds are those of each incident's whole time, "
    "and their total is empty if none were collected.",
    view=SPANS,
    groups=_BY_INCIDENT,
    metrics=(
        _START,
        Measure("End", "max", "incident.end"),
        Measure("Length", "max", "incident.duration_seconds"),
        _HOLDS,
        Measure("Holds at all sites", "max", "incident.holds"),
        Measure("Declared", "latest", "incident.declaration"),
    ),
)
_EXPLANATIONS = Table(
    "incidents-advice",
    "Whose fault was each, and what should be done?",
    PLACES,
    description="`logpipe outages --incident ID --ticket` prints a text to send to the site.",
    view=SPANS,
    groups=_BY_INCIDENT,
    metrics=(_START, _FAULT, Measure("Evidence", "latest", "incident.evidence"), _ADVICE),
)
_HELD_JOBS = Documents(
    "incidents-holds",
    "Which jobs did incidents put on hold?",
    IN_INCIDENT,
    description="One row for each hold that began in the time range.",
    columns=("incident.id", "ce.host", "job.submit_host", "job.id", "hold.state", "hold.reason"),
)
_ERRORS = Table(
    "incidents-errors",
    "What did the gridmanagers log?",
    f"event.dataset:{INCIDENT_PART} AND event.action:error",
    description="The first error of each cause in an incident, with the number of such lines in its whole time. "
    "The dashboard Gridmanager logs has every line.",
    view=SPANS,
    groups=(_BY_INCIDENT[0], _CE, Terms("Submit host", "job.submit_host"), Terms("Error", "incident.part.error")),
    metrics=(
        Measure("First seen", "min", "incident.part.start"),
        Measure("Failure lines", "sum", "incident.part.failure_lines"),
    ),
)
_DOWNTIMES = Table(
    "downtimes-list",
    "Which downtimes have sites declared?",
    f"event.dataset:{DOWNTIME} OR (event.dataset:{INCIDENT_PART} AND event.action:downtime)",
    description="The latest 200, whatever the time range. Coming ones are shown, and withdrawn ones are not.",
    view=ALL_TIME,
    groups=(Terms("Downtime", "downtime.id", 200, rest=False), _CE),
    metrics=(
        Measure("Start", "max", "downtime.start"),
        Measure("End", "max", "downtime.end"),
        Measure("Severity", "latest", "downtime.severity"),
        Measure("Description", "latest", "downtime.description"),
    ),
)

DASHBOARD = Dashboard(
    id="outages",
    title="CE outages",
    description="Which CE or submit host failed. Filter for an incident to see its holds, errors and downtimes.",
    rows=(
        Row(6, (OPEN_NOW, _TOTAL, _UNDECLARED, BY_INCIDENTS)),
        Row(13, (_TIMELINE,)),
        Row(12, (_LIST,)),
        Row(16, (_EXPLANATIONS,)),
        Row(16, (_HELD_JOBS,)),
        Row(13, (_ERRORS,)),
        Row(11, (_DOWNTIMES,)),
    ),
)
