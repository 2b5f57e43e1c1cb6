"""HTCondor: the logs of its daemons, job event logs, `condor_q` tables and ClassAds."""

from ..fields import Field
from . import ad_text, daemons, gridmanager, listings, userlog

# Both logs can hold the lines of an ad, and ads can stand under a table's title.
FORMATS = (
    gridmanager.FORMAT,
    userlog.FORMAT,
    listings.LONG_FORMAT,
    ad_text.HISTORY_FORMAT,
    listings.JSON_FORMAT,
    listings.TABLE_FORMAT,
    listings.AUTOFORMAT,
    *daemons.FORMATS,
)

_BATCH_STATES = ("done", "running", "idle", "held")

FIELDS = (
    Field("htcondor.schedd", "keyword", "The schedd's whole name, where that is `name@host` and not just its host."),
    Field("htcondor.grid_type", "keyword", "How the job reaches its CE, such as `condor`, `arc` or `batch`."),
    Field("htcondor.grid_resource", "keyword", "The job's GridResource, as written."),
    Field("htcondor.grid_job_id", "keyword", "The job's GridJobId, which ends with its id at the CE."),
    Field("htcondor.resource", "keyword", "The gridmanager's name for a CE, as written."),
    Field("htcondor.gm_state", "keyword", "The gridmanager's state for the job, such as `GM_SUBMIT`."),
    Field("htcondor.gm_state_from", "keyword", "On a state change: the state that the job left."),
    Field("htcondor.harvester_id", "keyword", "The Harvester instance that submitted the pilot."),
    Field("htcondor.worker_id", "keyword", "Harvester's id for the pilot."),
    Field("htcondor.error", "text", "The error that the gridmanager logged."),
    Field("htcondor.reason", "text", "Why the job was removed or released, or why a daemon failed or refused."),
    Field("htcondor.peer", "keyword", "The address of the host that a daemon talked to, without the port."),
    Field("htcondor.command", "keyword", "What the peer asked for, such as `QMGMT_WRITE_CMD`."),
    Field("htcondor.auth_method", "keyword", "How the peer proved who it is, such as `SCITOKENS`."),
    Field("htcondor.token_issuer", "keyword", "Who issued the peer's token."),
    Field("htcondor.route", "keyword", "The route that the job router chose."),
    Field("htcondor.routed_job_id", "keyword", "The id of the job that the job router made of this one."),
    Field("htcondor.remote_job_id", "keyword", "A job that a daemon names, and that may be in another host's queue."),
    Field("htcondor.dag_node", "keyword", "The job's node in its DAG."),
    Field("htcondor.last_hold_reason", "text", "The reason for an earlier hold."),
    Field("htcondor.last_hold_code", "long", "The HoldReasonCode of that earlier hold."),
    Field("htcondor.last_hold_subcode", "long", "Its HoldReasonSubCode."),
    Field("htcondor.ce_down_time", "date", "Since when the gridmanager has found the job's CE to be down."),
    Field("htcondor.event_code", "long", "The number of a job event log's record, such as 12 for a hold."),
    Field("htcondor.priority", "long", "The job's priority among its owner's jobs."),
    Field(
        "htcondor.size_mb", "double", "The SIZE column of `condor_q`: peak memory in MiB. It may be cut to four digits."
    ),
    Field("htcondor.starts", "long", "NumJobStarts: how often the job has been started."),
    Field("htcondor.accounting_group", "keyword", "The job's AccountingGroup."),
    Field("htcondor.grid_status", "keyword", "The STATUS column of `condor_q -grid`: the job's last state at its CE."),
    Field("htcondor.attributes", "keyword", "Those that the input's `attributes` name, as `Name=value`.", many=True),
    Field("htcondor.batch.job_ids", "keyword", "In a row of plain `condor_q`: the batch's job ids, as printed."),
    *(
        Field(f"htcondor.batch.{state}", "long", f"In a row of plain `condor_q`: the batch's jobs {which}.")
        for state, which in (("total", "in all"), *((each, f"that are {each}") for each in _BATCH_STATES))
    ),
    Field("htcondor.status_time", "date", "When the job entered its status; for a held job, the time of the hold."),
)
