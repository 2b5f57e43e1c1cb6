"""Every finding: how grave it is, what APEL does, and what to change. The names are part of the interface."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from logpipe.config.values import did_you_mean
from logpipe.errors import UsageError

Severity = Literal["critical", "warning", "info"]
"""Usage is lost; usage is miscounted; the totals are as meant."""


class FindingKind(NamedTuple):
    """What a finding means, and how to mend it."""

    severity: Severity
    effect: str
    fix: str
    unit: str = "job"
    """What one case of it is."""


_MEND = "APEL reads a file again once its content has changed."
_REPARSE = (
    "Then run apelparser once with reparse = true in [batch], and not in [blah], set that back, and run apelclient."
)
_STALE_SUMMARIES = (
    "If you send summaries, also delete the month's rows from SuperSummaries, and ask APEL's operators to do the same."
)
_RESEND = (
    "Run apelclient once with interval = gap, gap_start and gap_end around these days and dict_benchmark_type = false "
    "or, if you send summaries, with interval = all. Then set these back."
)
_CATCH_UP = (
    "The next run sends what has piled up. For summaries from before last month, run it once with interval = all."
)
_REST_OF_FILE = (
    "Lost: the database refuses one value, so APEL rolls back that block of 1,000 lines and gives up the file."
)
_REST_OF_RUN = "Lost: apelparser crashes here at every run, and never reads the files that follow, blah before batch."
_ALL_JOBS = "Lost: at every run, one job stops apelclient before it sends anything new."

_SETTINGS = {
    "parser_misconfigured": FindingKind(
        "critical",
        "Lost: apelparser stops at this setting, and loads no further line.",
        "Change parser.cfg as said above. APEL has not marked the files as read, so its next run loads them.",
    ),
    "client_misconfigured": FindingKind(
        "critical",
        "Lost: with this setting, apelclient sends no job.",
        f"Change client.cfg as said above. {_CATCH_UP}",
    ),
    "site_name_mismatch": FindingKind(
        "critical",
        "Lost: lines are loaded under the site_name of parser.cfg and specs under that of client.cfg, so none join.",
        "Give both files the site's name in GOCDB. If parser.cfg was the wrong one, that alone brings "
        "nothing back: run "
        f"DELETE FROM ProcessedFiles in APEL's database. {_REPARSE}",
    ),
    "wrong_batch_type": FindingKind(
        "critical",
        "Lost: APEL reads these lines with another batch system's parser, and marks their files as read.",
        "Correct the type in parser.cfg. That alone brings nothing back: run DELETE FROM ProcessedFiles "
        "WHERE Parsed = 0 "
        "in APEL's database, then apelparser and apelclient.",
    ),
    "wrong_time_unit": FindingKind(
        "critical",
        "Lost: APEL reads Grid Engine's times in the wrong unit, and marks the files as read.",
        f"Correct ge_ms_timestamps in parser.cfg. {_REPARSE}",
    ),
    "outside_gap": FindingKind(
        "critical",
        "Lost: with interval = gap, apelclient sends only the jobs of those days.",
        "Run it once with a gap that covers these jobs, and then set interval = latest.",
    ),
}

_FILES = {
    "file_not_read": FindingKind(
        "critical",
        "Lost: parser.cfg does not lead APEL to these files.",
        "Correct dir, subdirs or filename_prefix in parser.cfg, or move the files. The next run of apelparser loads "
        "them. An HTCondor-CE's prefixes are blah and batch.",
    ),
    "file_skipped": FindingKind(
        "critical",
        "Lost: APEL parsed no line of these files, marked them as read, and now skips them.",
        "Correct parser.cfg if it is still wrong. That alone brings nothing back: run DELETE FROM ProcessedFiles WHERE "
        "Parsed = 0 in APEL's database, then apelparser and apelclient.",
    ),
    "bad_archive": FindingKind(
        "critical",
        _REST_OF_RUN,
        "Put a whole copy in its place, plain or packed with gzip or bzip2, or move it out of the folder. The next run "
        "loads it and all that follow.",
    ),
    "not_utf8": FindingKind(
        "critical", _REST_OF_RUN, "Mend the line in place. The next run loads this file and all that follow."
    ),
    "job_id_too_long": FindingKind(
        "critical",
        _REST_OF_FILE,
        "Shorten the id in place in the batch line and the blah line, and shorten the schedd's name for new jobs. "
        f"{_MEND}",
    ),
    "fqan_unusable": FindingKind(
        "critical",
        _REST_OF_FILE,
        f"Make the CE write an FQAN such as /vo/Role=NULL, and mend the line in place. {_MEND}",
    ),
    "value_refused": FindingKind(
        "critical",
        _REST_OF_FILE,
        f"Mend the line in place, or remove it; a copy elsewhere does not bring back the other lines. {_MEND}",
    ),
}

_LINES = {
    "blah_missing_field": FindingKind(
        "critical",
        "Lost: APEL drops a blah line that lacks timestamp, userDN, userFQAN, ceID, jobID or lrmsID.",
        "Token jobs have no DN or FQAN. Upgrade HTCondor-CE to 24.10 or later and map each token to an accounting "
        f"group. Add the items to the lines that are written already. {_MEND}",
    ),
    "blah_rejected": FindingKind(
        "critical",
        "Lost: APEL takes only quoted items with one space between them, a line feed after the last, and no quote "
        "inside.",
        f"Mend these lines, and the script that writes them. {_MEND}",
    ),
    "batch_malformed": FindingKind(
        "critical",
        "Lost, or loaded with wrong values: columns are missing or unreadable.",
        "HTCondor leaves out the column of an undefined attribute. Give each attribute a default in the CE's script, "
        f"and mend these lines from the job's history. {_REPARSE}",
    ),
    "scaling_undefined": FindingKind(
        "critical",
        "Lost: APEL drops a batch line whose scaling factor is not a number.",
        "Set ApelScaling on every worker node, or upgrade HTCondor-CE to 5.1.6 or later, where it defaults to 1.0. "
        f"Write the factor into these lines. {_MEND}",
    ),
    "state_ignored": FindingKind(
        "critical",
        "Lost: APEL takes only the exact states CANCELLED, COMPLETED, FAILED, NODE_FAIL, PREEMPTED and TIMEOUT.",
        "Rewrite 'CANCELLED by N' to CANCELLED and OUT_OF_MEMORY to FAILED, in these lines and in slurm_acc.sh. "
        f"{_MEND}",
    ),
    "zero_memory": FindingKind(
        "critical",
        "Lost: APEL drops a Slurm line with a memory column of 0.",
        f"Write 0K in place of 0, in these lines and in slurm_acc.sh. {_MEND}",
    ),
    "cores_unreadable": FindingKind(
        "critical",
        "Lost: with parallel = true, APEL needs a PBS exec_host of the form host/slot, or SGE's slots as a number.",
        f"Mend these lines. {_MEND}",
    ),
    "batch_rejected": FindingKind(
        "critical", "Lost: APEL's parser for this batch system refuses the line.", f"Mend these lines. {_MEND}"
    ),
    "id_garbled": FindingKind(
        "critical",
        "Lost: APEL takes a byte order mark or other invisible bytes for a part of the job's id, which then fits no "
        "other line.",
        f"Remove those bytes. {_MEND}",
    ),
    "line_mended": FindingKind(
        "info",
        "No loss: the faulty line has been mended, or has a whole copy.",
        "Nothing, unless APEL had loaded the faulty line, as it does with a negative value, an end before the start or "
        f"shifted columns. {_REPARSE}",
    ),
    "used_nothing": FindingKind("info", "No loss: APEL has no record of the job, which never ran.", "Nothing."),
    "local_job": FindingKind(
        "info",
        "No loss: the job has no blah line, and no grid job runs under its account or one like it.",
        "Nothing, unless it is a grid account after all. Then look for a missing blah file.",
    ),
}

_MATCHING = {
    "duplicate_batch": FindingKind(
        "info",
        "Counted once. The first copy wins even if later ones differ; with reparse = true, the last.",
        f"Nothing, if the copies are equal. If a later copy is a correction, keep it. {_REPARSE}",
    ),
    "duplicate_blah": FindingKind(
        "info",
        "Counted once. The first copy wins even if later ones differ.",
        "Nothing, if the copies are equal.",
    ),
    "array_task_lost": FindingKind(
        "critical",
        "Lost: the tasks of an array share one id, so APEL keeps only one of those that end in the same second.",
        f"Move the end of each such line by a second. {_MEND}",
    ),
    "blah_without_batch": FindingKind(
        "critical",
        "Lost: no batch line has this id, so nothing says what the job used.",
        "Look for a missing batch file, and compare the form of the ids on both sides: an upgrade can change one.",
    ),
    "batch_without_blah": FindingKind(
        "critical",
        "Lost to its VO: a job of a grid account has no blah line. With local_jobs = true it counts as a local job.",
        "Look for a missing blah file, and compare the form of the ids on both sides. APEL joins the job once the blah "
        "line is there.",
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
    "wrong_owner": FindingKind(
        "warning",
        "The id was used twice within 28 days, and APEL gives the job the VO or the CE of the other job.",
        f"Give one of the two jobs another id in both of its lines, and delete the old id's rows from BlahdRecords, "
        f"EventRecords and JobRecords. {_REPARSE}",
    ),
    "job_counted_twice": FindingKind(
        "warning",
        "One run of a job has several end times, and each is counted.",
        "Remove the surplus line, delete its rows from EventRecords and JobRecords, and ask APEL's operators to delete "
        "the record that was sent.",
        unit="end time",
    ),
    "step_published": FindingKind(
        "warning",
        "Overcounted: with local_jobs = true, APEL publishes each Slurm step as a local job, on top of its job.",
        "Add -X to sacct in slurm_acc.sh, or add None to exclude_vos.",
        unit="step",
    ),
    "vo_not_published": FindingKind(
        "info",
        "Left out on purpose by include_vos or exclude_vos.",
        f"Nothing. Changing that list does not send the jobs that have joined already. For those: {_RESEND}",
    ),
    "timestamp_offset": FindingKind(
        "info",
        "Still counted. The blah timestamp is whole half-hours from the job's end, so its writer uses local time.",
        "Run the CE's APEL script with TZ=UTC.",
    ),
    "spec_conflict": FindingKind(
        "warning",
        "Several specs are in force for the CE. APEL takes the type that sorts last, and the first value of that type.",
        "Keep one manual_spec for the CE. APEL remembers the others, so delete them from SpecRecords, or set their "
        f"StopTime to the day from which they no longer held. {_REPARSE} {_STALE_SUMMARIES}",
    ),
}

_STOPPERS = {
    "negative_value": FindingKind(
        "critical",
        "Lost: a negative duration, size or core count makes the whole join fail at every run.",
        f"Mend the line in place. That alone is not enough, since APEL keeps the row that it has loaded. {_REPARSE}",
    ),
    "end_before_start": FindingKind(
        "critical",
        _ALL_JOBS,
        "Mend the start in place. That alone is not enough, since APEL keeps the row that it has loaded. If you change "
        f"the end instead, also delete the job's rows from EventRecords and JobRecords. {_REPARSE}",
    ),
    "value_missing": FindingKind(
        "critical",
        _ALL_JOBS,
        f"Mend the line in place, and delete the job's rows from EventRecords and JobRecords. {_REPARSE}",
    ),
    "end_in_future": FindingKind(
        "critical",
        _ALL_JOBS,
        "Mend the times in the job's two lines, and delete its rows from EventRecords, JobRecords and SuperSummaries. "
        "Then run apelparser and apelclient.",
    ),
    "spec_type_invalid": FindingKind(
        "critical",
        "Lost: the jobs join, but APEL cannot send any while one has this benchmark type.",
        "Write HEPSPEC, HEPscore23 or Si2k, with no space beside the commas. APEL remembers the old type, so "
        "delete its "
        f"rows from SpecRecords and SuperSummaries. {_REPARSE}",
    ),
}

_VALUES = {
    "zero_start_time": FindingKind(
        "info",
        "Published with a start in 1970.",
        "Leave out jobs that never started, or give the start a default in the script that writes the line.",
    ),
    "zero_wall_time": FindingKind(
        "info", "Adds to the number of jobs, and nothing to the hours.", "Nothing, or leave out jobs that never ran."
    ),
    "spans_month_boundary": FindingKind(
        "info",
        "The whole job counts in the UTC month of its end, which explains gaps against reports that split usage.",
        "Nothing.",
    ),
    "scaled_twice": FindingKind(
        "warning",
        "The wall time is the elapsed time times the factor already, and APEL applies the factor again.",
        f"Write unscaled times, or a factor of 1, in the script and in these lines. {_REPARSE}",
    ),
    "wall_exceeds_elapsed": FindingKind(
        "warning",
        "Overcounted: the wall time is longer than from start to end.",
        f"Check that the line has a start, and holds wall time and not core-seconds. Mend it in place. {_REPARSE}",
    ),
    "scaling_implausible": FindingKind(
        "warning",
        "The factor is below 0.25 or above 4. If it is a benchmark score, that score is applied twice.",
        "Set the factor to the worker node's score divided by the CE's manual_spec value, also in these "
        f"lines. {_REPARSE}",
    ),
    "cpu_exceeds_cores": FindingKind(
        "warning",
        "The efficiency is above 100%: the job used more cores than its line reports.",
        "Check the core count in the line, and confine jobs to the cores that they ask for.",
    ),
    "cores_not_reported": FindingKind(
        "warning",
        "Undercounted: a job on several cores is published with 0 processors, so it counts as one.",
        f"Set parallel = true in [batch] of parser.cfg. That alone changes no loaded job. {_REPARSE} "
        f"{_STALE_SUMMARIES}",
    ),
    "cores_miscounted": FindingKind(
        "warning",
        "Undercounted: APEL takes PBS's host/0*8 and LSF's 8*host for one core.",
        "Rewrite them in these lines as host/0-7, or as the host eight times. For new jobs, rewrite PBS's log before "
        f"APEL reads it, or turn off SHORT_EVENTFILE in LSF. {_REPARSE} {_STALE_SUMMARIES}",
    ),
}

_LOGS = {
    "parser_failed": FindingKind(
        "critical",
        "The last run of apelparser failed, so it loaded no further file.",
        "Remove the cause that its log gives. The next run loads the files that it has missed.",
    ),
    "client_failed": FindingKind(
        "critical",
        "The last run of apelclient failed, so it sent no job.",
        f"Remove the cause that its log gives. If that is a line, mend it in place. {_REPARSE}",
    ),
    "file_refused": FindingKind(
        "critical",
        "Lost: APEL's log says that its database refused the file. Earlier blocks of 1,000 lines may have been loaded.",
        "Remove the cause that the log gives. APEL tries the file again at every run.",
    ),
    "parser_not_running": FindingKind(
        "critical",
        "Lost so far: apelparser has not run since these lines were written, over two days ago.",
        "Start its timer or cron job again. If it does run, ingest its newer logs.",
    ),
    "client_not_running": FindingKind(
        "critical",
        "Lost so far: apelclient has not run for days, so it has sent no job since then.",
        f"Start its timer or cron job again. {_CATCH_UP} If it does run, ingest its newer logs.",
    ),
    "nothing_unloaded": FindingKind(
        "critical",
        "Lost: apelclient has run since these jobs were due, and has unloaded nothing.",
        "Check that apelparser runs and uses the same database. Jobs that joined while a VO filter withheld them count "
        f"as sent. For those: {_RESEND}",
    ),
    "unloaded_too_few": FindingKind(
        "critical",
        "APEL's log counts fewer job records than the files give, so the totals here are too high.",
        f"Ingest any part of the log that is missing, and compare APEL's SpecRecords table with client.cfg. {_RESEND}",
    ),
    "parsed_too_few": FindingKind(
        "warning",
        "APEL's log counts fewer parsed lines in a file than were predicted, so the totals here may be too high.",
        f"The log's next lines give the errors. Mend those lines. {_MEND}",
    ),
}

_DOUBTS = {
    "needs_rereading": FindingKind(
        "warning",
        "An earlier release stored these files without all that APEL's run depends on, so more may be lost.",
        "Stop any agent that reads them, and run this on their host, with the --config, --data-dir, --es and "
        "--timezone "
        "that you first read them with. It stores nothing twice.",
        unit="file",
    ),
    "file_not_ingested": FindingKind(
        "warning",
        "These files lie in or below APEL's folders, and the store lacks them.",
        "Run this with your usual --config, --data-dir, --es and --timezone.",
        unit="file",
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
    "not_published": FindingKind("critical", "Lost: the job joins, but no message holds it.", _RESEND),
    "published_unexpected": FindingKind(
        "warning",
        "A job message holds a job that should not have been sent, by the stored lines and the configuration.",
        "Ingest any files that logpipe lacks, and compare APEL's SpecRecords table with client.cfg.",
    ),
    "published_differs": FindingKind(
        "warning",
        "The job's last record in the messages differs from what its lines and the configuration give.",
        "APEL joins a job only once, and a new spec value holds only for later jobs. If the spec differs, correct the "
        f"old row in SpecRecords, or set its StopTime. {_REPARSE}",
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

KINDS: dict[str, FindingKind] = (
    _SETTINGS | _FILES | _LINES | _MATCHING | _STOPPERS | _VALUES | _LOGS | _BATCH_SYSTEM | _MESSAGES | _DOUBTS
)

SPEC_FINDINGS = ("spec_numbering_gap", "ce_id_mismatch", "missing_spec")
"""Those that a line in client.cfg mends."""


def finding_names(given: Sequence[str]) -> tuple[str, ...]:
    """What `--finding` gives. None stands for all."""
    names = [name.strip().lower().replace("-", "_") for each in given for name in each.split(",")]
    for name in names:
        if name not in KINDS and name != "all":
            hint = did_you_mean(name, KINDS) or f"; there are {', '.join(KINDS)}"
            raise UsageError(f"--finding: none is named {name!r}{hint}")
    return () if "all" in names else tuple(names)
