"""The fields of APEL's datasets that no other format has."""

from ..fields import Field

FIELDS = (
    Field("apel.problem", "keyword", "Why APEL cannot use the line, named as in the findings of `accounting`."),
    Field("apel.detail", "keyword", "That problem in words, or the error that APEL's log gives."),
    Field(
        "apel.reach", "keyword", "What the line bears on: `rest_of_file`, `rest_of_run`, `all_jobs`, `other_months`."
    ),
    Field("apel.rules_version", "long", "The edition of logpipe's model of APEL by which the line was judged."),
    Field("apel.dataset", "keyword", "On an unparsed line that matters to APEL: the dataset of its file."),
    Field("apel.condor_id", "keyword", "The `cluster.proc` within an HTCondor `job.id`."),
    Field("apel.grid_job_id", "keyword", "The CE's id for the job: blah's `jobID`."),
    Field("apel.client_id", "keyword", "Blah's `clientID`."),
    Field("apel.fqans", "keyword", "Every FQAN of a blah line, in order.", many=True),
    Field("apel.vo_group", "keyword", "The group in the first FQAN, such as `/atlas/ca`."),
    Field("apel.vo_role", "keyword", "The role in the first FQAN, such as `Role=pilot`."),
    Field("apel.batch_type", "keyword", "`HTCondor`, `SLURM`, `PBS` or `SGE`."),
    Field("apel.scaling_factor", "double", "The worker node's speed relative to the CE's benchmark value."),
    Field("apel.scaled_wall_seconds", "long", "The wall time that APEL stores. Absent if APEL drops the line."),
    Field("apel.scaled_cpu_seconds", "long", "The CPU time that APEL stores. Absent if APEL drops the line."),
    Field("apel.time_seconds", "long", "The job's end or blah timestamp as APEL reads it, if that differs; Unix time."),
    Field("apel.start_seconds", "long", "The job's start as APEL reads it, if that differs; Unix time."),
    Field("apel.processors", "long", "The cores that APEL counts, if that is not `job.cores`."),
    Field("apel.nodes", "long", "The nodes that APEL counts, if that is not `job.nodes`."),
    Field("apel.never_ran", "boolean", "A malformed HTCondor line starts with a wall time and CPU times of 0."),
    Field("apel.task", "keyword", "SGE's array task, then `/` and the task of a parallel job if there is one."),
    Field("apel.stamps_in_ms", "boolean", "SGE's times are milliseconds, which needs `ge_ms_timestamps`."),
    Field("apel.memory_virtual_bytes", "long", "Peak virtual memory."),
    Field("apel.exit_status", "long", "PBS's or SGE's exit status, which mixes exit codes and signals."),
    Field("apel.state", "keyword", "Slurm's State, as written."),
    Field("apel.cpu_is_allocation", "boolean", "Slurm's CPU column is elapsed time times cores, not usage."),
    Field("apel.version", "keyword", "In APEL's log: its release."),
    Field("apel.site", "keyword", "In APEL's log: the `site_name` under which a file was parsed."),
    Field("apel.file", "keyword", "In APEL's log: the file that was parsed."),
    Field(
        "apel.options", "keyword", "In APEL's log: `reparse`, `parallel`, `summaries`, `gap` or `first_run`.", many=True
    ),
    Field("apel.records", "long", "In APEL's log: the lines of a file that were parsed, or the records unloaded."),
    Field("apel.skipped_lines", "long", "In APEL's log: the lines of a file that were ignored or failed."),
    Field("apel.program", "keyword", "In APEL's log: `apelparser` or `apelclient`."),
)
