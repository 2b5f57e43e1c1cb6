"""Where do jobs fail? The products share no way to divide two sums, so rates are shown as the shares of a bar."""

from logpipe.dashboards.model import Chart, Dashboard, Documents, Measure, Number, Row, Table, Terms
from logpipe.schema import RATE, SUSPECT

_RATES = f"event.dataset:{RATE}"
_FAILURES = f"{_RATES} AND _exists_:rate.failure"

_FAILED, _HELD, _SUCCEEDED, _STARTED = (
    Measure(name.capitalize(), "sum", f"rate.{name}") for name in ("failed", "held", "succeeded", "started")
)
_OUTCOMES = (_FAILED, _HELD, _SUCCEEDED)
_LOST = Measure("Core-hours lost", "sum", "rate.lost_core_hours")
_SITE, _CE = Terms("Site", "site.name"), Terms("CE", "ce.host")
_SHARE = "Share of the jobs with an outcome"


def _total(metric: Measure, title: str) -> Number:
    description = "Each job once, in HTCondor, LSF and Slurm alike."
    return Number(f"rates-{metric.field.partition('.')[2]}", title, _RATES, description=description, metric=metric)


def _shares(name: str, title: str, terms: Terms) -> Chart:
    description = "The 15 with the most failed jobs. The failed and the held together are the failure rate."
    ranks = terms._replace(size=15)
    return Chart(
        name, title, _RATES, description=description, metrics=_OUTCOMES, ranks=ranks, shares=True, axis_title=_SHARE
    )


_HEADLINES = (
    _total(_STARTED, "How many jobs started?"),
    _total(_FAILED, "How many failed?"),
    _total(_HELD, "How many were held?"),
    _total(_LOST, "How much work did that cost?"),
)
_SUSPECTS = Documents(
    "suspect-nodes",
    "Which nodes are suspects?",
    f"event.dataset:{SUSPECT}",
    description="Nodes on which jobs fail far more than the same users' jobs do elsewhere, once for each day.",
    columns=("rate.node", "site.name", "ce.host", "message", "suspect.drain"),
)
_OVER_TIME = Chart(
    "rates-over-time",
    "When did jobs fail?",
    _RATES,
    description="The failed and the held together are the failure rate.",
    metrics=_OUTCOMES,
    shares=True,
    axis_title=_SHARE,
)
_PLACES = Table(
    "rates-places",
    "How many jobs failed at each site and CE?",
    _RATES,
    description="The jobs of a local batch system have no CE.",
    groups=(_SITE, _CE),
    metrics=(*_OUTCOMES, _STARTED, _LOST),
)
_USERS = Table(
    "rates-users",
    "Whose jobs failed?",
    _RATES,
    description="Most failures first.",
    groups=(Terms("User", "user.name"),),
    metrics=(*_OUTCOMES, _STARTED, _LOST),
)
_WAYS = Table(
    "rates-ways",
    "How did they fail?",
    _FAILURES,
    description="By exit code, signal or kind of hold.",
    groups=(Terms("Failure", "rate.failure"),),
    metrics=(_FAILED, _HELD, _LOST),
)
_NODES = Table(
    "rates-nodes",
    "On which nodes did they fail?",
    _FAILURES,
    description="The 100 with the most failed jobs. A job counts for each of its nodes.",
    groups=(Terms("Node", "rate.node", 100, rest=False), _SITE),
    metrics=(_FAILED, _HELD, _LOST),
)

DASHBOARD = Dashboard(
    id="rates",
    title="Failure rates",
    description="Where jobs fail, and which nodes are to blame. Jobs are counted by the hour, and a time range has "
    "the hours that begin in it.",
    rows=(
        Row(6, _HEADLINES),
        Row(11, (_SUSPECTS,)),
        Row(12, (_OVER_TIME,)),
        Row(
            15,
            (
                _shares("rates-by-site", "Which sites fail most?", _SITE),
                _shares("rates-by-ce", "Which CEs fail most?", _CE),
            ),
        ),
        Row(13, (_PLACES, _USERS)),
        Row(13, (_WAYS, _NODES)),
    ),
)
