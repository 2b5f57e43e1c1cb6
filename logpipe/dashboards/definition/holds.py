"""Why are jobs held?"""

from logpipe.dashboards.model import (
    ALL_TIME,
    TIMESTAMP,
    Chart,
    Dashboard,
    Documents,
    Measure,
    Number,
    Row,
    Table,
    Terms,
)
from logpipe.schema import ADVICE, HOLD

HOLDS = f"event.dataset:{HOLD}"
IN_INCIDENT = f"{HOLDS} AND _exists_:incident.id"

_COUNT = Measure("Holds")
_STILL_HELD = "hold.active:true"
_CATEGORY = Terms("Kind of cause", "hold.category")
_CAUSE = Terms("Cause", "hold.cluster.title")

TOTAL = Number(
    "holds-total",
    "How many holds were there?",
    HOLDS,
    description="A hold counts once, however many logs and listings show it. A job that was held twice counts twice.",
    metric=_COUNT,
)
HELD_NOW = Number(
    "holds-now",
    "How many jobs are held now?",
    f"{HOLDS} AND {_STILL_HELD}",
    description="Holds that nothing has ended, whatever the time range.",
    view=ALL_TIME,
    metric=Measure("Jobs, in any time range"),
)
BY_INCIDENTS = Number(
    "holds-by-incidents",
    "How many holds did incidents cause?",
    IN_INCIDENT,
    description="Holds that are put down to a failing CE or submit host.",
    metric=_COUNT,
)
_OVER_TIME = Chart(
    "holds-over-time",
    "When were jobs held, and for what?",
    HOLDS,
    description="Each hold at the time when it began, by the kind of its cause.",
    metrics=(_COUNT,),
    split=(_CATEGORY,),
)
_ACTIONS = Table(
    "holds-actions",
    "What should be done with the jobs that are held now?",
    f"event.dataset:{ADVICE}",
    description="Whatever the time range. `logpipe holds --action release --ids` prints the release commands.",
    view=ALL_TIME,
    groups=(Terms("Action", "advice.action"), _CAUSE, Terms("Advice", "advice.text")),
    metrics=(Measure("Jobs", "sum", "advice.jobs"),),
)
_CAUSES = Table(
    "holds-causes",
    "What are the causes?",
    HOLDS,
    description="Hold reasons that differ only in their values are one cause. `logpipe clusters` takes its id, and can "
    "name it. The remedy is that for its latest hold.",
    groups=(_CAUSE, _CATEGORY, Terms("Id", "hold.cluster.id")),
    metrics=(
        _COUNT,
        Measure("Still held", only=_STILL_HELD),
        Measure("First", "min", TIMESTAMP),
        Measure("Last", "max", TIMESTAMP),
        Measure("Remedy", "latest", "hold.remedy"),
    ),
)
_BY_CE = Chart(
    "holds-by-ce",
    "At which CEs were jobs held?",
    HOLDS,
    description="Jobs that went to no CE are shown as missing.",
    metrics=(_COUNT,),
    ranks=Terms("CE", "ce.host", 10),
    split=(_CATEGORY,),
)
_BY_OWNER = Table(
    "holds-by-owner",
    "Whose jobs were held?",
    HOLDS,
    description="The queue is known for pilots that a listing or the history shows.",
    groups=(Terms("Submit host", "job.submit_host"), Terms("User", "user.name"), Terms("PanDA queue", "job.queue")),
    metrics=(_COUNT, Measure("Still held", only=_STILL_HELD)),
)
_LIST = Documents(
    "holds-list",
    "Which jobs were held?",
    HOLDS,
    description="One row for each hold. `logpipe job ID` tells a job's whole story.",
    columns=("job.submit_host", "job.id", "ce.host", "hold.category", "hold.state", "hold.reason"),
)

DASHBOARD = Dashboard(
    id="holds",
    title="Holds",
    description="Why jobs are held. Filter for a cause, a CE or a user, and the last table lists those jobs.",
    rows=(
        Row(6, (TOTAL, HELD_NOW, BY_INCIDENTS)),
        Row(14, (_ACTIONS,)),
        Row(12, (_OVER_TIME,)),
        Row(14, (_CAUSES,)),
        Row(13, (_BY_CE, _BY_OWNER)),
        Row(18, (_LIST,)),
    ),
)
