"""Slurm: the output of squeue, sshare and sacct."""

from ..fields import Field
from . import json_listing, table

# The tables lead, so that they get the output that is not recognised, for lack of a header.
FORMATS = (*table.FORMATS, json_listing.FORMAT)


FIELDS = (
    Field("slurm.cluster", "keyword", "The cluster, where the output names it. Job ids are unique within one only."),
    Field("slurm.account", "keyword", "The account. A table may have cut its name."),
    Field("slurm.qos", "keyword", "The quality of service."),
    Field("slurm.state", "keyword", "The job's state in full, such as `PENDING` or `OUT_OF_MEMORY`."),
    Field("slurm.reason_code", "keyword", "The word that starts the pending reason, such as `Priority`."),
    Field("slurm.step", "keyword", "The job step: `batch`, `extern`, `interactive` or a number."),
    Field("slurm.job_id_raw", "keyword", "sacct's JobIDRaw without the step: an array task's own id."),
    Field("slurm.array.job_id", "keyword", "The job array that the row belongs to."),
    Field("slurm.array.task_id", "long", "The task's index in its array."),
    Field("slurm.array.task_count", "long", "How many tasks the row stands for. Absent if their list is cut."),
    Field("slurm.array.max_running", "long", "How many of the array's tasks may run at once."),
    Field("slurm.time_left_seconds", "double", "What is left of the limit on run time."),
    Field("slurm.expected_start_time", "date", "When the scheduler expects a waiting job to start."),
    Field("slurm.tres_per_node", "keyword", "The generic resources, such as GPUs, asked for on each node."),
    Field("slurm.min_memory_bytes", "long", "squeue's memory request, which may be per CPU or per node."),
    Field("slurm.req_mem_bytes", "long", "sacct's memory request: for the job, unless `slurm.req_mem_per` is set."),
    Field("slurm.req_mem_per", "keyword", "`cpu` or `node`, up to Slurm 20.11."),
    Field("slurm.cpu_allocated_seconds", "double", "Cores times elapsed time, used or not."),
    Field("slurm.exit_code_raw", "keyword", "sacct's ExitCode as printed: status and signal."),
    Field("slurm.cancelled_by_uid", "long", "The user id that cancelled the job; 0 is root."),
    Field("slurm.share.depth", "long", "The row's level in the printed tree of accounts, from 0."),
    Field("slurm.share.parent_account", "keyword", "On an account's row: the account above it."),
    Field("slurm.share.raw_shares", "long", "The shares assigned."),
    Field("slurm.share.uses_parent_shares", "boolean", "RawShares is `parent`."),
    Field("slurm.share.norm_shares", "double", "The shares as a fraction; under Fair Tree, among siblings."),
    Field("slurm.share.raw_usage", "long", "Billing-seconds used. They decay, so this is no accounting total."),
    Field("slurm.share.norm_usage", "double", "Usage as a fraction of the cluster's."),
    Field("slurm.share.effective_usage", "double", "Usage as a fraction; under Fair Tree, among siblings."),
    Field("slurm.share.fair_share", "double", "The fair-share factor in a job's priority, from 0 to 1."),
    Field("slurm.share.level_fs", "double", "Shares divided by usage, among siblings. Absent if infinite."),
    Field("slurm.share.level_fs_infinite", "boolean", "LevelFS is `inf`: there is no usage."),
    Field("slurm.share.over_served", "boolean", "LevelFS is below 1: more was used than the share."),
)
