"""Why does work wait? Listings and dumps repeat, so nothing here is a count or a sum of rows."""

from logpipe.dashboards.model import LISTINGS, TIMESTAMP, Chart, Dashboard, Measure, Row, Table, Terms


def _jobs(label: str, status: str = "") -> Measure:
    """An id is unique on one host only, so every panel with this metric groups by host."""
    return Measure(label, "distinct", "job.id", only=status and f"job.status:{status}")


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

_HOST = Terms("Host", "host.name", rest=False)
_SCHEDD = Terms("Submit host", "job.submit_host", rest=False)
_PANDA_QUEUE = Terms("PanDA queue", "job.queue", 100, rest=False)
_YARN_QUEUE = Terms("Queue", "yarn.queue.name", 100, rest=False)
_YARN_USAGE = Measure("In use (MiB)", "average", "yarn.queue.usage.memory_mb")

_HELD_PILOTS = Chart(
    "harvester-held",
    "When did held pilots fill a PanDA queue?",
    f"{_PILOTS} AND job.status:held",
    description="Distinct jobs that condor_q showed as held in each interval. Harvester counts them towards its limit.",
    view=LISTINGS,
    metrics=(_jobs("Held pilots"),),
    split=(_PANDA_QUEUE._replace(size=20), _SCHEDD),
)
_PILOT_STATES = Table(
    "harvester-states",
    "How many pilots were held, idle or running?",
    _PILOTS,
    description="Distinct jobs in the time range. One job counts in each state in which it was listed.",
    view=LISTINGS,
    groups=(_PANDA_QUEUE, _SCHEDD),
    metrics=(_jobs("Pilots"), _jobs("Held", "held"), _jobs("Idle", "pending"), _jobs("Running", "running")),
)
_YARN_MEMORY = Chart(
    "yarn-memory",
    "How much memory did each YARN queue use?",
    _YARN_LEAVES,
    description="The mean over the periodic dumps in each interval. Leaf queues only, since parents include them.",
    metrics=(_YARN_USAGE,),
    split=(_YARN_QUEUE._replace(size=12), _HOST),
    lines=True,
)
_YARN_TROUBLE = Chart(
    "yarn-hindered",
    "When was a YARN queue starved, capped or blocked?",
    f"{_YARN_LEAVES} AND ({_YARN_HINDERED})",
    description="A block for each leaf queue that a dump in the interval shows so, however briefly. Only "
    "`logpipe queues` says for how long, and finds a request that fits no node.",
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
        Measure("Capped by", "latest", "yarn.queue.capped_by"),
        Measure("As of", "max", TIMESTAMP),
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
_SLURM_REASONS = Table(
    "slurm-reasons",
    "Whose Slurm jobs waited, and why?",
    _SLURM_PENDING,
    description="Distinct jobs in the time range. One job counts for each reason with which it was listed.",
    view=LISTINGS,
    groups=(_HOST, Terms("Account", "slurm.account", 50), Terms("Reason", "slurm.reason_code")),
    metrics=(_jobs("Pending jobs"),),
)
_SLURM_SHARES = Table(
    "slurm-shares",
    "Which Slurm accounts use more than their share?",
    "event.dataset:slurm.share AND event.action:account_share AND NOT slurm.account:root",
    description="Each account in its last sshare in the time range. A LevelFS below 1 is over the share.",
    view=LISTINGS,
    groups=(_HOST._replace(order="a-z"), Terms("Account", "slurm.account", 200, "a-z", rest=False)),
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
_LSF_REASONS = Table(
    "lsf-reasons",
    "Why did LSF jobs wait?",
    _LSF_PENDING,
    description="Distinct jobs in the time range. One job counts for each wording with which it was listed.",
    view=LISTINGS,
    groups=(_HOST, Terms("Queue", "job.queue"), Terms("Reasons", "job.pending_reason.keyword", 10)),
    metrics=(_jobs("Pending jobs"),),
)

DASHBOARD = Dashboard(
    id="queues",
    title="Queues and fair share",
    description="Why work waits in Harvester, YARN, Slurm and LSF. A job counts once, however often it is listed.",
    rows=(
        Row(13, (_HELD_PILOTS, _PILOT_STATES)),
        Row(13, (_YARN_MEMORY, _YARN_TROUBLE)),
        Row(11, (_YARN_SHARES,)),
        Row(13, (_SLURM_WAITING, _SLURM_REASONS)),
        Row(11, (_SLURM_SHARES,)),
        Row(13, (_LSF_WAITING, _LSF_REASONS)),
    ),
)
