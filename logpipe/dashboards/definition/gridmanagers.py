"""The gridmanagers' own lines. They know of no incident, so they stand apart from the panels that do."""

from logpipe.dashboards.model import Chart, Dashboard, Documents, Measure, Row, Terms

_TROUBLE = (
    "event.dataset:htcondor.gridmanager AND "
    "event.action:(resource_down OR resource_still_down OR submit_failed OR poll_failed OR operation_failed)"
)

_FAILURES = Chart(
    "gridmanager-failures",
    "Which CEs did the gridmanagers fail to use?",
    _TROUBLE,
    description="Log lines of failed requests and of CEs that are down. One job's retries are several lines.",
    metrics=(Measure("Log lines"),),
    split=(Terms("CE", "ce.host", 10),),
)
_LINES = Documents(
    "gridmanager-failures-list",
    "Which lines tell of a failure?",
    _TROUBLE,
    description="Failed requests, and CEs that are down.",
    columns=("ce.host", "host.name", "message"),
)

DASHBOARD = Dashboard(
    id="gridmanagers",
    title="Gridmanager logs",
    description="Every line of trouble, as it was logged. Choose a CE and a time range. A line names no incident, and "
    "has a site only if `[sites]` maps its CE.",
    rows=(Row(12, (_FAILURES,)), Row(26, (_LINES,))),
)
