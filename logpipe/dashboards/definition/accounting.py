"""What does APEL publish, and what does it lose?

A summary is stamped with the start of its month, where a time range would mostly miss it, so those panels have none.
"""

from logpipe.dashboards.model import ALL_TIME, Chart, Dashboard, Documents, Measure, Number, Row, Table, Terms
from logpipe.schema import ACCOUNTING_FINDING, ACCOUNTING_JOB, ACCOUNTING_PART

PUBLISHED = f"event.dataset:{ACCOUNTING_JOB} AND accounting.published:true"
CONFIRMED = f"event.dataset:{ACCOUNTING_FINDING} AND accounting.status:confirmed"

_SUMMARIES = f"event.dataset:{ACCOUNTING_PART}"
_MONTH = Terms("Month", "accounting.month", 13, "z-a", rest=False)
_SITE = Terms("Site", "site.name")
_VO = Terms("VO", "vo.name")
_FINDING = Terms("Finding", "accounting.finding")

_JOBS = Measure("Jobs published", "sum", "accounting.jobs")
_LOST_JOBS = Measure("Jobs lost", "sum", "accounting.lost_jobs")
_HOURS = Measure("HS23-hours published", "sum", "accounting.hs23_hours")
_LOST_HOURS = Measure("HS23-hours lost", "sum", "accounting.lost_hs23_hours")


def _in_latest_month(panel_id: str, title: str, metric: Measure) -> Number:
    description = "In the latest month that has jobs, whatever the time range."
    return Number(
        panel_id, title, _SUMMARIES, description=description, view=ALL_TIME, metric=metric, per=_MONTH._replace(size=1)
    )


LOST = _in_latest_month("accounting-lost-jobs", "How many jobs does APEL lose?", _LOST_JOBS)
_HEADLINES = (
    _in_latest_month("accounting-jobs", "How many jobs does APEL publish?", _JOBS),
    LOST,
    _in_latest_month("accounting-hours", "How much work is published?", _HOURS),
    _in_latest_month("accounting-lost-hours", "How much work is lost?", _LOST_HOURS),
)
_WORK = Chart(
    "accounting-work",
    "Whose work is published?",
    PUBLISHED,
    description="Each job's wall time times its cores and its benchmark value, at its end.",
    metrics=(_HOURS,),
    split=(_VO._replace(size=20),),
)
_FINDINGS_OVER_TIME = Chart(
    "accounting-findings-over-time",
    "When did accounting go wrong?",
    f"{CONFIRMED} AND accounting.severity:(critical OR warning)",
    description="Confirmed findings by which usage is lost or miscounted, at the job's end. One job can have several.",
    metrics=(Measure("Findings"),),
    split=(_FINDING,),
)
_FIXES = Table(
    "accounting-fixes",
    "What is wrong, and what fixes it?",
    CONFIRMED,
    description="Critical means that usage is lost, and a warning that it is miscounted.",
    groups=(_FINDING, Terms("Severity", "accounting.severity"), _SITE, Terms("Fix", "accounting.fix")),
    metrics=(Measure("Jobs", "distinct", "job.id"),),
)
_MONTHS = Table(
    "accounting-months",
    "What is published and lost each month?",
    _SUMMARIES,
    description="The last 13 months, whatever the time range. A job whose blah line is unusable has no VO.",
    view=ALL_TIME,
    groups=(_MONTH, _SITE, _VO),
    metrics=(
        _JOBS,
        _LOST_JOBS,
        Measure("Jobs withheld", "sum", "accounting.withheld_jobs"),
        Measure("Jobs pending", "sum", "accounting.pending_jobs"),
        Measure("Jobs unverified", "sum", "accounting.unverified_jobs"),
        _HOURS,
        _LOST_HOURS,
    ),
)
_CES = Table(
    "accounting-ces",
    "What does each CE publish and lose?",
    _SUMMARIES,
    description="The last 3 months, whatever the time range. At a site with several CEs, a job with no blah line "
    "may have no known CE.",
    view=ALL_TIME,
    groups=(_MONTH._replace(size=3), Terms("CE", "ce.host")),
    metrics=(_JOBS, _LOST_JOBS, _HOURS, _LOST_HOURS),
)
_LIST = Documents(
    "accounting-findings-list",
    "Which jobs are affected?",
    f"event.dataset:{ACCOUNTING_FINDING}",
    description="Every finding, also pending and unverified ones, with the file and the byte of the line at fault.",
    columns=(
        "site.name",
        "ce.host",
        "job.id",
        "accounting.finding",
        "accounting.status",
        "log.file.path",
        "log.offset",
    ),
)

DASHBOARD = Dashboard(
    id="accounting",
    title="Accounting",
    description="What APEL publishes and loses. Filter for a finding, and the last table lists its jobs.",
    since="now-30d",
    rows=(
        Row(7, _HEADLINES),
        Row(13, (_WORK, _FINDINGS_OVER_TIME)),
        Row(13, (_FIXES,)),
        Row(13, (_MONTHS,)),
        Row(10, (_CES,)),
        Row(18, (_LIST,)),
    ),
)
