"""YARN's FairScheduler: its state dumps, and the ResourceManager's lines about scheduling."""

from ..fields import Field
from . import log

FORMATS = (log.FORMAT,)


def _resource(prefix: str, what: str) -> tuple[Field, ...]:
    return (
        Field(f"{prefix}.memory_mb", "long", f"{what}: memory in MiB."),
        Field(f"{prefix}.vcores", "long", f"{what}: virtual cores."),
        Field(f"{prefix}.custom.*", "double", f"{what}: a custom resource, such as `yarn_io_gpu`, in its base unit."),
    )


FIELDS = (
    Field(
        "yarn.dump.source",
        "keyword",
        "What printed the queue: `periodic`, `max_share_exceeded` or `am_limit_exceeded`. Chart `periodic` only.",
    ),
    Field("yarn.queue.name", "keyword", "The queue's full name, such as `root.prod.etl`."),
    Field("yarn.queue.parent", "keyword", "The parent queue's name."),
    Field("yarn.queue.depth", "long", "How many queues lie above this one."),
    Field("yarn.queue.leaf", "boolean", "The queue holds applications. Parents include their children, so sum leaves."),
    Field("yarn.queue.weight", "double", "The queue's weight among its siblings."),
    Field("yarn.queue.policy", "keyword", "`fair`, `drf` or `fifo`."),
    Field(
        "yarn.queue.max_am_share", "double", "The part of the share that ApplicationMasters may use; -1 is no limit."
    ),
    *_resource("yarn.queue.fair_share", "The share among active queues"),
    *_resource("yarn.queue.steady_fair_share", "The share if all queues were active"),
    *_resource("yarn.queue.max_share", "The cap, where there is one"),
    Field("yarn.queue.max_share.unbounded", "boolean", "Neither memory nor virtual cores have a cap."),
    *_resource("yarn.queue.min_share", "The guaranteed minimum"),
    *_resource("yarn.queue.usage", "In use"),
    *_resource("yarn.queue.demand", "In use and requested, cut off at the cap"),
    *_resource("yarn.queue.max_am_resource", "The limit on a leaf's ApplicationMasters"),
    *_resource("yarn.queue.am_usage", "In use by a leaf's ApplicationMasters"),
    Field("yarn.queue.runnable_apps", "long", "Applications that may run."),
    Field("yarn.queue.pending_apps", "long", "A leaf's applications with no container yet, runnable or not."),
    Field("yarn.queue.non_runnable_apps", "long", "A leaf's applications that `maxRunningApps` keeps back."),
    Field("yarn.queue.last_time_at_min_share", "date", "As printed. It does not tell how long a queue has starved."),
    Field("yarn.queue.starved_min_share", "boolean", "A leaf with waiting work uses less than its minimum."),
    Field(
        "yarn.queue.starved_fair_share",
        "boolean",
        "A leaf with waiting work uses less than the threshold's part of its fair share.",
    ),
    Field(
        "yarn.queue.am_blocked", "boolean", "A leaf has a waiting application and no room for its ApplicationMaster."
    ),
    Field("yarn.queue.at_max_share", "boolean", "Usage has reached the cap in some resource."),
    Field("yarn.queue.demand_at_max_share", "boolean", "Demand has reached the cap, so the true backlog is hidden."),
    Field(
        "yarn.queue.capped_by",
        "keyword",
        "The queue whose cap has no room for a leaf's next container, or else the nearest queue at its cap.",
    ),
    Field(
        "yarn.queue.waits_for",
        "keyword",
        "What holds a leaf back in this dump: `nodes`, `max_share`, `am_share`, `its_share`, `max_running_apps`, "
        "`free_resources`, `placement` or `nothing`.",
    ),
    *_resource("yarn.cluster.capacity", "The cluster's size"),
    *_resource("yarn.cluster.allocated", "Allocated in the cluster"),
    *_resource("yarn.cluster.available", "Free in the cluster"),
    *_resource("yarn.cluster.demand", "In use and requested in the cluster"),
    *_resource("yarn.request", "The request that was refused"),
    *_resource("yarn.usage_with_request", "A queue's usage plus the refused request"),
    *_resource("yarn.limit", "The cap that refused the request"),
    Field("yarn.node.host", "keyword", "The NodeManager's host, without its port."),
    Field("yarn.exception", "keyword", "The Java class that opens a problem's stack trace."),
)
