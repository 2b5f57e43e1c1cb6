"""How do the sites fare, and the pipeline itself?"""

from logpipe.config.tables import Config, silent_after_ms
from logpipe.dashboards.definition import accounting, holds, outages
from logpipe.dashboards.model import ALL_TIME, SPANS, TIMESTAMP, Chart, Dashboard, Documents, Measure, Row, Table, Terms
from logpipe.parsers.base import UNPARSED
from logpipe.schema import ACCOUNTING_FINDING, ACCOUNTING_JOB, EVENT_DATASETS, HEARTBEAT, HOLD
from logpipe.stores.window import CLOCK_SKEW_MS

_EVENTS = f"event.dataset:({' OR '.join(EVENT_DATASETS)})"
_STALEST_HOSTS = Terms("Host", "host.name", order="smallest", rest=False)
_USUAL_SILENCE_SECONDS = silent_after_ms(Config.model_fields["heartbeat_interval"].default) // 1000
_ALIVE = (
    f"{TIMESTAMP}:[* TO now+{CLOCK_SKEW_MS // 1000}s] AND (heartbeat.overdue:[now TO *] OR "
    # Version 0.1.0 does not say when it is overdue.
    f"({TIMESTAMP}:[now-{_USUAL_SILENCE_SECONDS}s TO *] AND NOT _exists_:heartbeat.overdue))"
)

_SITES = Table(
    "sites",
    "How does each site fare?",
    f"event.dataset:({HOLD} OR {ACCOUNTING_JOB} OR {ACCOUNTING_FINDING}) OR ({outages.PLACES})",
    description="By the site where jobs run. An incident counts for each site that it affected.",
    view=SPANS,
    groups=(Terms("Site", "site.name", order="a-z"),),
    metrics=(
        outages.INCIDENTS._replace(only=outages.PLACES),
        Measure("Holds", only=holds.HOLDS),
        Measure("Jobs published", only=accounting.PUBLISHED),
        Measure("Critical findings", only=f"{accounting.CONFIRMED} AND accounting.severity:critical"),
    ),
)
_HOLDS_BY_SITE = Chart(
    "holds-by-site",
    "At which sites were jobs held?",
    holds.HOLDS,
    description="Each hold once, at the time when it began.",
    metrics=(Measure("Holds"),),
    split=(Terms("Site", "site.name", 10),),
)
_AGENTS = Table(
    "agents",
    "Are the agents alive, and do they keep up?",
    f"event.dataset:{HEARTBEAT}",
    description="Each input of `logpipe run`, the longest silent first, whatever the time range.",
    view=ALL_TIME,
    groups=(_STALEST_HOSTS, Terms("Input", "heartbeat.input", order="smallest", rest=False)),
    metrics=(
        Measure("Last heartbeat", "max", TIMESTAMP),
        Measure("Alive (1) or silent (0)", "distinct", "heartbeat.input", only=_ALIVE),
        Measure("Files", "latest", "heartbeat.files"),
        Measure("Unreadable", "latest", "heartbeat.failing_files"),
        Measure("Yet to be read", "latest", "heartbeat.lag_bytes"),
        Measure("Agent's spool", "latest", "heartbeat.spool_bytes"),
    ),
)
_SOURCES = Table(
    "sources",
    "When was each source's last event?",
    _EVENTS,
    description="The longest silent first, whatever the time range.",
    view=ALL_TIME,
    groups=(_STALEST_HOSTS, Terms("Dataset", "event.dataset", order="smallest", rest=False)),
    metrics=(Measure("Last event", "max", TIMESTAMP),),
)
_VOLUME = Chart(
    "volume",
    "How many events are stored?",
    _EVENTS,
    description="Log records and rows of listings, by their own time.",
    metrics=(Measure("Events"),),
    split=(Terms("Dataset", "event.dataset"),),
)
_UNPARSED = Documents(
    "unparsed-list",
    "Which records were not understood?",
    f"event.dataset:{UNPARSED}",
    description="They are kept as text, and no other panel knows what they say.",
    columns=("host.name", "log.file.path", "error.message", "message"),
)

DASHBOARD = Dashboard(
    id="overview",
    title="Overview",
    description="All sites, and the pipeline's own health. Most panels need `logpipe correlate`. Agents and "
    "sources belong to no CE or incident, so such a filter hides them.",
    since="now-7d",
    rows=(
        Row(7, (outages.OPEN_NOW, holds.HELD_NOW, holds.TOTAL, accounting.LOST)),
        Row(13, (_SITES, _HOLDS_BY_SITE)),
        Row(10, (outages.OPEN_LIST,)),
        Row(12, (_AGENTS,)),
        Row(15, (_SOURCES, _VOLUME)),
        Row(12, (_UNPARSED,)),
    ),
)
