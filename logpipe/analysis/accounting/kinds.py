"""Every finding: how grave it is, what APEL does, and what to change. The names are part of the interface."""

from typing import Literal, NamedTuple

Severity = Literal["critical", "warning", "info"]
"""Usage is lost; usage is miscounted; the totals are as meant."""


class FindingKind(NamedTuple):
    """What a finding means, and how to mend it."""

    severity: Severity
    effect: str
    fix: str
    unit: str = "job"
    """What one case of it is."""


_RESEND = "Run apelclient with interval = gap (job records) or all (summaries) to send the period again."

_LINES = {
    "blah_missing_field": FindingKind(
        "critical",
        "Lost: APEL drops a blah line that lacks timestamp, userDN, userFQAN, ceID, jobID or lrmsID.",
        "Token jobs have no DN or FQAN. Upgrade HTCondor-CE to 24.10 or later and map each token to an accounting "
        "group; add the items to the lines that are written already.",
    ),
    "fqan_unusable": FindingKind(
        "critical",
        "Lost: the first FQAN is empty or does not start with /, so it gives no group and role. Loading the rest of "
        "the file probably fails too.",
        "Make the CE write an FQAN such as /vo/Role=NULL, and mend or remove these lines.",
    ),
    "batch_malformed": FindingKind(
        "critical",
        "Lost, or loaded with wrong values: columns are missing or unreadable.",
        "HTCondor leaves out the column of an undefined attribute. Give each attribute a default in the CE's script, "
        "and mend these lines from the job's history.",
    ),
    "scaling_undefined": FindingKind(
        "critical",
        "Lost: APEL drops a batch line whose scaling factor is not a number.",
        "Set ApelScaling on every worker node, or upgrade HTCondor-CE to 5.1.6 or later, where it defaults to 1.0. "
        "Write the factor into these lines.",
    ),
    "negative_value": FindingKind(
        "critical",
        "Once APEL has loaded a negative duration, size or core count, the whole join fails at every run and nothing "
        "is published, though the service exits 0.",
        "Mend or delete the row in APEL's EventRecords table, and the line. Sizes wrap before HTCondor-CE 5.1.3.",
    ),
    "state_ignored": FindingKind(
        "critical",
        "Lost: APEL takes only the exact states CANCELLED, COMPLETED, FAILED, NODE_FAIL, PREEMPTED and TIMEOUT.",
        "Rewrite the state in slurm_acc.sh: 'CANCELLED by N' to CANCELLED, and OUT_OF_MEMORY to FAILED.",
    ),
    "zero_memory": FindingKind(
        "critical",
        "Lost: APEL drops a Slurm line with a memory column of 0.",
        "Write 0K, or nothing, in place of 0 in slurm_acc.sh.",
    ),
    "batch_rejected": FindingKind(
        "critical",
        "Lost: APEL's parser for this batch system refuses the line, as when a time or the usage is missing, the end "
        "is before the start, or a PBS value holds a space.",
        "If the job used anything, mend the line.",
    ),
    "file_not_read": FindingKind(
        "critical",
        "Lost: the file's name does not match parser.cfg, so APEL never opens it.",
        "Set filename_prefix in parser.cfg to the start of these names: blah and batch for an HTCondor-CE.",
    ),
}

_MATCHING = {
    "duplicate_batch": FindingKind(
        "info",
        "Counted once. The first copy wins even if later ones differ; with reparse = true, the last. Elements "
        "of an LSF array that end in the same second look like copies, and all but one are lost.",
        "Nothing, if the copies are equal. To load a corrected line, run apelparser once with reparse = true.",
    ),
    "duplicate_blah": FindingKind(
        "info",
        "Counted once. The first copy wins even if later ones differ.",
        "Nothing, if the copies are equal.",
    ),
    "blah_without_batch": FindingKind(
        "critical",
        "Lost: no batch line has this id, so nothing says what the job used.",
        "Look for a missing batch file, and compare the form of the ids on both sides: an upgrade can change one.",
    ),
    "batch_without_blah": FindingKind(
        "critical",
        "No blah line has this id, so the job is lost to its VO. With local_jobs = true it counts as a local job.",
        "Nothing, for a job that did not come through a CE. Otherwise look for a missing blah file, and compare the "
        "form of the ids on both sides.",
    ),
    "outside_join_window": FindingKind(
        "critical",
        "Lost: APEL joins a job only if it ends from 1 day before its blah timestamp to less than 28 days after.",
        "Check the CE's clock. For a job that really took so long, add a blah line stamped with its end.",
    ),
    "spec_numbering_gap": FindingKind(
        "critical",
        "Lost: the CE's manual_spec lies past a missing number, where APEL stops reading.",
        "Number the manual_spec lines of client.cfg from 1, with no gap. The next run of apelclient joins the jobs.",
    ),
    "ce_id_mismatch": FindingKind(
        "critical",
        "Lost: a spec names this CE's host, but APEL compares the whole ceID, and the port or the tail differs.",
        "Add a spec with the exact ceID to [spec_updater] in client.cfg. The next run of apelclient joins the jobs.",
    ),
    "missing_spec": FindingKind(
        "critical",
        "Lost: no benchmark value is in force for this CE.",
        "Add a spec to [spec_updater] in client.cfg. The next run of apelclient joins the jobs.",
    ),
    "site_name_mismatch": FindingKind(
        "critical",
        "Lost: lines are loaded under the site_name of parser.cfg and specs under that of client.cfg, so none join.",
        "Give both files the site's name in GOCDB.",
    ),
    "job_counted_twice": FindingKind(
        "warning",
        "One id joins with several end times, and each is counted.",
        "If it is one run, remove the surplus line and its row in APEL's JobRecords table.",
        unit="end time",
    ),
    "vo_not_published": FindingKind(
        "info",
        "Joined, and left out on purpose by include_vos or exclude_vos.",
        "Nothing, or change that list in client.cfg.",
    ),
    "timestamp_offset": FindingKind(
        "warning",
        "Still counted. The blah timestamp is whole half-hours from the job's end, so its writer uses local time.",
        "Run the CE's APEL script with TZ=UTC.",
    ),
    "spec_conflict": FindingKind(
        "warning",
        "Several specs are in force for the CE, and it is open which APEL takes. The totals here use the first.",
        "Keep one manual_spec for each CE, and end the other in APEL's SpecRecords table.",
    ),
    "spec_type_invalid": FindingKind(
        "critical",
        "The jobs join, but APEL cannot unload job records with this benchmark type.",
        "Write HEPSPEC, HEPscore23 or Si2k, with no space beside the commas.",
    ),
}

_VALUES = {
    "zero_start_time": FindingKind(
        "warning",
        "Published with a start in 1970. For LSF, the wall time is counted from then too.",
        "Leave out jobs that never started, or give the start a default in the script that writes the line.",
    ),
    "end_before_start": FindingKind(
        "critical",
        "Counted in summaries, but sending job records stops with an error at this job.",
        "Mend the row in APEL's JobRecords table, and check the clocks of the submit host and the worker nodes.",
    ),
    "zero_wall_time": FindingKind(
        "warning",
        "Inflates the number of jobs.",
        "Leave out jobs that never ran, in the script that writes the line.",
    ),
    "spans_month_boundary": FindingKind(
        "info",
        "The whole job counts in the UTC month of its end, which explains gaps against reports that split usage.",
        "Nothing.",
    ),
    "scaled_twice": FindingKind(
        "warning",
        "The wall time is the elapsed time times the factor already, and APEL applies the factor again.",
        "Write unscaled times, or a factor of 1.",
    ),
    "wall_exceeds_elapsed": FindingKind(
        "warning",
        "Overcounted: the wall time is longer than from start to end.",
        "Check that the line holds wall time, and not core-seconds.",
    ),
    "scaling_implausible": FindingKind(
        "warning",
        "The factor is below 0.25 or above 4. If it is a benchmark score, that score is applied twice.",
        "Set the factor to the worker node's score divided by the CE's manual_spec value.",
    ),
    "cpu_exceeds_cores": FindingKind(
        "warning",
        "The efficiency is above 100%: the job used more cores than its line reports.",
        "Check the core count in the line, and confine jobs to the cores that they ask for.",
    ),
    "job_id_too_long": FindingKind(
        "critical",
        "The id exceeds the 60 characters of APEL's column. MySQL refuses or cuts it, so the job is probably lost.",
        "Shorten the schedd's name, or widen JobName and LocalJobId in APEL's tables.",
    ),
    "cores_not_reported": FindingKind(
        "warning",
        "A job on several cores is published with 0 processors, so it counts as one.",
        "Set parallel = true in the [batch] section of parser.cfg.",
    ),
}

_BATCH_SYSTEM = {
    "missing_from_apel": FindingKind(
        "critical",
        "Lost: the batch system ran the job, and APEL has no batch line for it.",
        "Check that the script that writes batch lines runs. On an HTCondor-CE, look in "
        "/var/lib/condor/history/quarantine, and upgrade from the daily scripts of version 4.",
    ),
    "wall_mismatch": FindingKind(
        "warning",
        "APEL's batch line and the batch system disagree on the wall time.",
        "Check the script that writes batch lines: it may scale times, or run before the job's record is final.",
    ),
    "cpu_mismatch": FindingKind(
        "warning",
        "APEL's batch line and the batch system disagree on the CPU time.",
        "Check the script that writes batch lines: it may scale times, or leave out system time.",
    ),
}

_MESSAGES = {
    "not_published": FindingKind("critical", "The job joins, but no job message holds it.", _RESEND),
    "published_unexpected": FindingKind(
        "warning",
        "A job message holds a job that should not have been sent, by the stored lines and the configuration.",
        "Ingest any files that logpipe lacks, and compare APEL's SpecRecords table with client.cfg.",
    ),
    "published_differs": FindingKind(
        "warning",
        "The job's last record in the messages differs from what its lines and the configuration give.",
        "APEL never joins a job again. Delete its rows in the client's database, parse the file again and resend it.",
    ),
    "summary_differs": FindingKind(
        "critical", "The summaries of this month and VO do not add up to its jobs.", _RESEND, "total"
    ),
    "sync_differs": FindingKind(
        "warning",
        "APEL's own count of joined jobs differs from the count that the stored lines give.",
        "Look in apelparser's log for files that it skipped, and ingest any that logpipe lacks.",
        unit="total",
    ),
    "stale_summary": FindingKind(
        "warning",
        "Jobs count twice: summaries were sent with two spec values, or as local and as grid, and none is deleted.",
        "Delete the old rows in the client's SuperSummaries table, and ask APEL's operators to do the same.",
        unit="total",
    ),
    "machine_name_changed": FindingKind(
        "warning",
        "The job was sent under two machine names, so the client's summaries count it twice.",
        "Keep one lrms_server in parser.cfg, and delete the rows of the other name in the client's database.",
    ),
    "timezone_mismatch": FindingKind(
        "warning",
        "The job was sent with an end that is whole half-hours off, which moves jobs across the ends of months.",
        "Run apelparser in the zone in which Slurm wrote the lines, and give logpipe that zone as --timezone.",
    ),
}

KINDS: dict[str, FindingKind] = _LINES | _MATCHING | _VALUES | _BATCH_SYSTEM | _MESSAGES

SPEC_FINDINGS = ("spec_numbering_gap", "ce_id_mismatch", "missing_spec")
"""Those that a line in client.cfg mends."""
