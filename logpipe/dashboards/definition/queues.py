"""Why does work wait? Listings and dumps repeat, so their rows are never counted or summed."""

from logpipe.dashboards.model import ALL_TIME, LISTINGS, TIMESTAMP, Chart, Dashboard, Measure, Row, Table, Terms
from logpipe.schema import QUEUE


def _jobs(label: str) -> Measure:
    """An id is unique on one host only, so every panel with this metric groups by host."""
    return Measure(label, "distinct", "job.id")


def _reasons(system: str, title: str, group: str) -> Table:
    return Table(
        f"{system}-reasons",
        title,
        f"event.dataset:{QUEUE} AND event.action:reason AND queue.system:{system}",
        description="By the latest listing, whatever the time range.",
        view=ALL_TIME,
        groups=(Terms("Cluster", "queue.source"), Terms(group, "queue.name"), Terms("Reason", "queue.reason")),
        metrics=(Measure("Waiting jobs", "sum", "queue.waiting"), _AS_OF),
    )


_PILOTS = "event.dataset:(htcondor.classad OR htcondor.queue) AND _exists_:snapshot.time AND _exists_:job.queue"
_YARN_LEAVES = "event.dataset:yarn.queue AND yarn.dump.source:periodic AND yarn.queue.leaf:true"
_YARN_HINDERED = (
    "yarn.queue.waits_for:(nodes OR max_share OR am_share OR its_share OR max_running_apps) OR "
    # Version 0.1.0 stored only these flags.
    "((yarn.queue.starved_min_share:true OR yarn.queue.starved_fair_share:true OR yarn.queue.am_blocked:true OR "
    "_exists_:yarn.queue.capped_by) AND NOT _exists_:yarn.queue.waits_for)"
)
_SLURM_PENDING = "event.dataset:slurm.queue AND job.status:pending"
_LSF_PENDING = "event.dataset:lsf.job AND _exists_:snapshot.time AND job.status:pending"

_STATES = f"event.dataset:{QUEUE} AND event.action:queue"

_AS_OF = Measure("As of", "max", TIMESTAMP)
_COUNTS = tuple(Measure(name.capitalize(), "sum", f"queue.{name}") for name in ("pending", "held", "running"))
_HOST = Terms("Host", "host.name", rest=False)
_SCHEDD = Terms("Submit host", "job.submit_host", rest=False)
_PANDA_QUEUE = Terms("PanDA queue", "job.queue", 20, rest=False)
_YARN_QUEUE = Terms("Queue", "yarn.queue.name", rest=False)
_YARN_USAGE = Measure("In use (MiB)", "average", "yarn.queue.usage.memory_mb")

_TROUBLE = Table(
    "queues-trouble",
    "Which queues are in trouble now, and why?",
    f"{_STATES} AND queue.severity:(critical OR warning)",
    description="The verdicts of `logpipe queues` on the latest snapshots, whatever the time range.",
    view=ALL_TIME,
    groups=(
        Terms("Verdict", "queue.severity", order="a-z"),
        Terms("Source", "queue.source"),
        Terms("Queue", "queue.name"),
    ),
    metrics=(*_COUNTS, Measure("Why", "latest", "queue.why"), _AS_OF),
)
_HELD_PILOTS = Chart(
    "harvester-held",
    "When did held pilots fill a PanDA queue?",
    f"{_PILOTS} AND job.status:held",
    description="Distinct jobs that condor_q showed as held in each interval, in the 20 fullest queues. Harvester "
    "counts them towards its limit.",
    view=LISTINGS,
    metrics=(_jobs("Held pilots"),),
    split=(_PANDA_QUEUE, _SCHEDD),
)
_PILOT_STATES = Table(
    "harvester-states",
    "How many HTCondor jobs are idle, held or running now?",
    f"{_STATES} AND queue.system:htcondor",
    description="By the latest listings, whatever the time range. Jobs of no PanDA queue go by their CE or user.",
    view=ALL_TIME,
    groups=(Terms("Queue", "queue.name"), Terms("Submit host", "queue.source")),
    metrics=(*_COUNTS, _AS_OF),
)
_YARN_MEMORY = Chart(
    "yarn-memory",
    "How much memory did each YARN queue use?",
    _YARN_LEAVES,
    description="The mean over the periodic dumps in each interval. It shows the 12 largest leaf queues.",
    metrics=(_YARN_USAGE,),
    split=(_YARN_QUEUE._replace(size=12), _HOST),
    lines=True,
)
_YARN_TROUBLE = Chart(
    "yarn-hindered",
    "When was a YARN queue starved, capped or blocked?",
    f"{_YARN_LEAVES} AND ({_YARN_HINDERED})",
    description="A block for each leaf queue that a dump in the interval shows so, however briefly. The "
    "first table says for how long, and finds a request that fits no node.",
    metrics=(Measure("Queues", "distinct", "yarn.queue.name"),),
    split=(_YARN_QUEUE._replace(size=20), _HOST),
)
_YARN_SHARES = Table(
    "yarn-shares",
    "Do YARN queues get their fair share?",
    _YARN_LEAVES,
    description="Each leaf queue in its last dump in the time range. Demand is cut off at the queue's cap.",
    groups=(_HOST._replace(order="a-z"), _YARN_QUEUE._replace(order="a-z")),
    metrics=(
        Measure("In use (MiB)", "latest", "yarn.queue.usage.memory_mb"),
        Measure("Fair share (MiB)", "latest", "yarn.queue.fair_share.memory_mb"),
        Measure("Demand (MiB)", "latest", "yarn.queue.demand.memory_mb"),
        Measure("Waiting applications", "latest", "yarn.queue.pending_apps"),
        Measure("Waits for", "latest", "yarn.queue.waits_for"),
        Measure("Starved of its fair share", "latest", "yarn.queue.starved_fair_share"),
        Measure("Starved of its minimum", "latest", "yarn.queue.starved_min_share"),
        Measure("Capped by", "latest", "yarn.queue.capped_by"),
        _AS_OF,
    ),
)
_SLURM_WAITING = Chart(
    "slurm-waiting",
    "When did Slurm jobs wait?",
    _SLURM_PENDING,
    description="Distinct jobs that squeue showed as pending in each interval. An array's waiting tasks count once.",
    view=LISTINGS,
    metrics=(_jobs("Pending jobs"),),
    split=(Terms("Partition", "job.queue", rest=False), _HOST),
)
_SLURM_REASONS = _reasons("slurm", "Whose Slurm jobs wait now, and why?", "Account")
_SLURM_SHARES = Table(
    "slurm-shares",
    "Which Slurm accounts use more than their share?",
    "event.dataset:slurm.share AND event.action:account_share AND NOT slurm.account:root",
    description="Each account in its last sshare in the time range. A LevelFS below 1 is over the share.",
    view=LISTINGS,
    groups=(_HOST._replace(order="a-z"), Terms("Account", "slurm.account", order="a-z", rest=False)),
    metrics=(
        Measure("Share", "latest", "slurm.share.norm_shares"),
        Measure("Usage", "latest", "slurm.share.effective_usage"),
        Measure("LevelFS", "latest", "slurm.share.level_fs"),
        Measure("Over its share", "latest", "slurm.share.over_served"),
        Measure("As of", "max", "snapshot.time"),
    ),
)
_LSF_WAITING = Chart(
    "lsf-waiting",
    "When did LSF jobs wait?",
    _LSF_PENDING,
    description="Distinct jobs that bjobs showed as pending in each interval.",
    view=LISTINGS,
    metrics=(_jobs("Pending jobs"),),
    split=(Terms("Queue", "job.queue", rest=False), _HOST),
)
_LSF_REASONS = _reasons("lsf", "Why do LSF jobs wait now?", "Queue")

DASHBOARD = Dashboard(
    id="queues",
    title="Queues and fair share",
    description="Why work waits in Harvester, YARN, Slurm and LSF. A job counts once, however often it is listed.",
    rows=(
        Row(13, (_TROUBLE,)),
        Row(13, (_HELD_PILOTS, _PILOT_STATES)),
        Row(13, (_YARN_MEMORY, _YARN_TROUBLE)),
        Row(11, (_YARN_SHARES,)),
        Row(13, (_SLURM_WAITING, _SLURM_REASONS)),
        Row(11, (_SLURM_SHARES,)),
        Row(13, (_LSF_WAITING, _LSF_REASONS)),
    ),
)
