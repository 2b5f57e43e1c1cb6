import re

import pytest
from hypothesis import given

from logpipe.parsers.apel.batch import FORMAT
from tests.support.parsing import assert_chunking_is_invisible, damaged, events, recognised, records

CONDOR = {
    "id": "ce.example.org#12.0#1773100000",
    "owner": "atl01",
    "wall": 100,
    "user": 700,
    "system": 11,
    "start": 1773129600,
    "end": 1773129700,
    "resident": 2,
    "virtual": 3,
    "cores": 8,
    "factor": "1.15",
}
SLURM = {
    "id": "501",
    "name": "pilot",
    "user": "atl01",
    "group": "atlas",
    "start": "2026-03-10T09:00:00",
    "end": "2026-03-10T09:01:40",
    "elapsed": "00:01:40",
    "cpu": "800",
    "partition": "grid",
    "cores": 8,
    "nodes": 2,
    "hosts": "wn[1-2]",
    "resident": "1.50M",
    "virtual": "2048K",
    "state": "COMPLETED",
}
PBS = {
    "user": "atl01",
    "group": "atlas",
    "jobname": "pilot",
    "queue": "grid",
    "ctime": 1773129000,
    "start": 1773129600,
    "exec_host": "wn2/0-1,5+wn1/3+wn2/7",
    "Resource_List.nodes": "2:ppn=4",
    "end": 1773129700,
    "Exit_status": -11,
    "resources_used.cput": "100:2:3",
    "resources_used.mem": "2kb",
    "resources_used.vmem": "3kb",
    "resources_used.walltime": "100",
}
SGE = {1: "grid", 2: "wn1", 3: "atlas", 4: "atl01", 5: "pilot", 6: 43, 9: 1773129000, 10: 1773129600, 11: 1773129700}
SGE |= {42: "NONE", 13: 137, 14: "100.500", 35: 8, 37: "701.5", 38: "9.9", 43: "3072.000000"}
SCALED = {"apel.scaled_wall_seconds", "apel.scaled_cpu_seconds"}


def piped(columns):
    return "|".join(str(value) for value in columns.values() if value is not None)


def condor(**changes):
    return piped(CONDOR | changes) + "|"


def slurm(**changes):
    return piped(SLURM | changes)


def pbs(changes=(), kind="E"):
    pairs = " ".join(f"{key}={value}" for key, value in (PBS | dict(changes)).items() if value is not None)
    return f"03/10/2026 23:59:59;{kind};88.pbs.example.org;{pairs}"


def sge(changes=(), columns=43):
    return ":".join(str((SGE | dict(changes)).get(column, 0)) for column in range(1, columns + 1))


def only(text, **options):
    (event,) = events(FORMAT, text, **options)
    return event


def finished(text, batch_type):
    return {
        "@timestamp": "2026-03-10T08:01:40.000Z",
        "event.time_source": "record",
        "event.dataset": "apel.batch",
        "event.action": "job_finished",
        "message": text,
        "apel.batch_type": batch_type,
        "apel.rules_version": 1,
        "user.name": "atl01",
        "job.start_time": "2026-03-10T08:00:00.000Z",
        "job.end_time": "2026-03-10T08:01:40.000Z",
    }


NAMED = {"job.name": "pilot", "group.name": "atlas", "job.queue": "grid"}
LINES = {"HTCondor": condor(), "SLURM": slurm(), "PBS": pbs(), "SGE": sge()}
PIPELINE_SAMPLES = {"20260310": f"{pbs()}\n{pbs(kind='D')}\n"}
MIXED = "title\n" + "".join(f"{text[:70]}\n{text}\n{text[:9]}\n" for text in LINES.values())


@pytest.mark.parametrize(("slots", "for_apel"), [("4-7", None), ("7-4", -2)])
def test_apel_counts_a_range_of_slots_as_logpipe_does_unless_it_falls(slots, for_apel):
    event = only(pbs({"exec_host": f"wn1/{slots}", "resources_used.cput": "01:00:00"}))
    assert (event["job.cores"], event.get("apel.processors")) == (4, for_apel)


def test_an_htcondor_line_is_scaled_in_doubles_and_truncated():
    assert only(condor(), zone="Asia/Tokyo") == finished(condor(), "HTCondor") | {
        "job.id": "ce.example.org#12.0#1773100000",
        "apel.condor_id": "12.0",
        "job.wall_seconds": 100,
        "job.cpu_seconds": 711,
        "job.cores": 8,
        "job.memory_max_bytes": 2048,
        "apel.memory_virtual_bytes": 3072,
        "apel.scaling_factor": 1.15,
        "apel.scaled_wall_seconds": 114,
        "apel.scaled_cpu_seconds": 817,
    }


@pytest.mark.parametrize("ending", ["", "|", "||"])
def test_an_absent_or_empty_factor_is_one(ending):
    event = only(piped(CONDOR | {"factor": None}) + ending)
    assert event["apel.scaled_wall_seconds"] == 100
    assert not event.keys() & {"apel.scaling_factor", "apel.problem"}


@pytest.mark.parametrize("factor", ["undefined", "nan", "1e999"])
def test_a_factor_that_is_no_number_keeps_the_job_but_not_its_scaled_times(factor):
    event = only(condor(factor=factor, resident=-1))
    assert (event["apel.problem"], event["job.wall_seconds"]) == ("scaling_undefined", 100)
    assert not event.keys() & {*SCALED, "apel.scaling_factor"}


@pytest.mark.parametrize("column", ["wall", "user", "system", "resident", "virtual", "cores"])
def test_a_negative_value_is_marked_although_apel_loads_it(column):
    event = only(condor(**{column: -5000}))
    assert event["apel.problem"] == "negative_value"
    assert event.keys() >= SCALED
    assert ("job.memory_max_bytes" in event) == (column != "resident")


def test_a_start_of_zero_gives_no_start_time():
    assert not only(condor(start=0)).keys() & {"job.start_time", "apel.problem"}


@pytest.mark.parametrize(
    "changes",
    [
        {"wall": None, "factor": 1},
        {"start": None, "resident": None},
        {"resident": None},
        {"start": 999_999_999},
        {"end": 999_999_999},
        {"end": 999_999_999_999},
        {"wall": "1.5"},
        {"wall": "\u0663"},
        {"virtual": "9" * 5000},
        {"factor": "1e308"},
    ],
)
def test_a_malformed_line_gives_only_its_id_and_user_at_its_neighbours_time(changes):
    text = condor(**changes)
    event = events(FORMAT, f"{condor()}\n{text}\n")[1]
    assert event["apel.problem"] in ("batch_malformed", "value_refused", "end_before_start")
    assert {name: value for name, value in event.items() if not name.startswith("apel.")} == {
        "@timestamp": "2026-03-10T08:01:40.000Z",
        "event.time_source": "neighbour",
        "event.dataset": "apel.batch",
        "event.action": "malformed_record",
        "message": text,
        "job.id": "ce.example.org#12.0#1773100000",
        "user.name": "atl01",
    }


@pytest.mark.parametrize("text", [condor() + "wn1|", slurm() + "|account"])
def test_a_line_with_further_columns_is_whole_and_keeps_the_time_that_its_id_has_always_had(text):
    assert recognised(text) is FORMAT
    event = events(FORMAT, f"{condor(end=1773129999)}\n{text}\n" if "#" in text else f"{slurm(id=1)}\n{text}\n")[1]
    assert (event["event.action"], event["event.time_source"]) == ("job_finished", "neighbour")
    assert event.keys() >= {"job.end_time", *SCALED} and "apel.problem" not in event


@pytest.mark.parametrize("missing", ["resident", "virtual"])
def test_a_line_whose_last_columns_have_shifted_does_not_pass(missing):
    event = only(condor(**{"resident": 900_000, "virtual": 950_000, "factor": 1} | {missing: None}))
    assert (event["apel.problem"], event["job.cores"], event["apel.processors"]) == ("batch_malformed", 8, 1)
    assert "job.memory_max_bytes" not in event


@pytest.mark.parametrize(
    ("text", "problem", "reach"),
    [
        (condor(id="j" * 61), "job_id_too_long", "rest_of_file"),
        (condor(id="j" * 60, owner="ë" * 20, user=2**31 - 12, factor=1), None, None),
        (condor(user=2**31 - 11, factor=1), "value_refused", "rest_of_file"),
        (slurm(group="g" * 21), "value_refused", "rest_of_file"),
        (slurm(partition="None"), "value_refused", "rest_of_file"),
        (slurm(cpu="12:30"), "batch_rejected", None),
        (slurm(cpu="01:02:03.5"), "batch_rejected", None),
        (pbs({"resources_used.mem": "0b"}), "batch_rejected", None),
        (pbs({"exec_host": None}), "cores_unreadable", None),
        (sge({10: 1773129701}), "end_before_start", "all_jobs"),
        (condor(end=1773100000 + 28 * 86_400), None, "other_months"),
        (b"\0\0" + condor().encode(), "id_garbled", None),
        (condor(owner="Zoë").encode("latin-1"), "not_utf8", "rest_of_run"),
    ],
)
def test_a_line_says_what_apel_makes_of_it_and_how_far_that_reaches(text, problem, reach):
    event = only(text)
    assert (event.get("apel.problem"), event.get("apel.reach")) == (problem, reach)


def test_an_ignored_line_is_kept_if_apel_loads_it_or_crashes_on_it():
    crashing = pbs({"jobname": "Zoë"}, kind="Q").encode("latin-1")
    _, comment, queued = events(FORMAT, f"{pbs()}\n# note\n#{pbs()}\n".encode() + crashing)
    assert {each["event.dataset"] for each in (comment, queued)} == {"logpipe.unparsed"}
    assert (comment["apel.scaled_wall_seconds"], queued["apel.problem"]) == (100, "not_utf8")


def test_a_job_that_pbs_deletes_is_no_batch_line():
    event = events(FORMAT, f"{pbs()}\n{pbs(kind='D')}\n")[1]
    assert (event["event.dataset"], event["job.id"]) == ("apel.deletion", "88.pbs.example.org")


@pytest.mark.parametrize(("batch_type", "text"), LINES.items())
def test_a_torn_line_keeps_its_files_type_before_and_after_a_whole_one(batch_type, text):
    found = events(FORMAT, f"{text[:72]}\n{text}\n{text[:3]}\n")
    assert [event["event.action"] for event in found] == ["malformed_record", "job_finished", "malformed_record"]
    assert {event["apel.batch_type"] for event in found} == {batch_type}
    assert (found[0]["job.id"], found[0]["user.name"]) == (found[1]["job.id"], "atl01")


def test_a_slurm_line_is_in_local_time():
    assert only(slurm(), zone="Europe/Rome") == finished(slurm(), "SLURM") | NAMED | {
        "job.id": "501",
        "job.wall_seconds": 100,
        "job.cpu_seconds": 800,
        "job.cores": 8,
        "job.nodes": 2,
        "job.memory_max_bytes": 1536 * 1024,
        "apel.memory_virtual_bytes": 2048 * 1024,
        "job.status": "completed",
        "apel.state": "COMPLETED",
        "apel.cpu_is_allocation": True,
        "apel.scaled_wall_seconds": 100,
        "apel.scaled_cpu_seconds": 800,
    }


@pytest.mark.parametrize(
    ("cpu", "seconds", "stored"), [("2-01:00:05", 176405, 176405), ("01:04.500", 64.5, 64), ("01:05.753", 65.753, 66)]
)
def test_slurm_cpu_with_a_colon_is_usage_and_rounds_half_to_even(cpu, seconds, stored):
    event = only(slurm(cpu=cpu))
    assert (event["job.cpu_seconds"], event["apel.scaled_cpu_seconds"]) == (seconds, stored)
    assert event["apel.cpu_is_allocation"] is False


def test_a_slurm_step_has_its_own_action_and_whole_kib():
    event = only(slurm(id="501.batch", user="", resident="1.40G"))
    assert (event["event.action"], event["job.memory_max_bytes"]) == ("job_step", 1468006 * 1024)
    assert "user.name" not in event


@pytest.mark.parametrize(
    ("changes", "status", "problem"),
    [
        ({"state": "CANCELLED by 1234", "resident": "0"}, "removed", "state_ignored"),
        ({"state": "OUT_OF_MEMORY"}, "failed", "state_ignored"),
        ({"state": "RUNNING", "end": "Unknown"}, "running", "state_ignored"),
        ({"state": "PENDING", "start": "Unknown", "end": "Unknown"}, "pending", "state_ignored"),
        ({"state": "TIMEOUT", "virtual": "0"}, "failed", "zero_memory"),
        ({"cpu": "-1"}, "completed", "batch_rejected"),
        ({"state": "CANCELLED", "start": "None"}, "removed", "batch_rejected"),
        ({"end": "2026-03-10T08:00:00"}, "completed", "batch_rejected"),
        ({"resident": "512"}, "completed", "batch_rejected"),
    ],
)
def test_a_slurm_line_that_apel_drops_has_no_scaled_times(changes, status, problem):
    event = only(slurm(**changes))
    assert (event["job.status"], event.get("apel.problem"), event["job.wall_seconds"]) == (status, problem, 100)
    assert not event.keys() & SCALED


def test_elapsed_time_and_line_order_resolve_the_repeated_hour():
    jobs = [("02:40", "02:50", "00:10"), ("02:05", "02:10", "00:05"), ("01:30", "02:30", "01:00")]
    jobs += [("02:50", "02:20", "00:30"), ("02:30", "03:30", "01:00")]
    text = "\n".join(
        slurm(start=f"2025-10-26T{start}:00", end=f"2025-10-26T{end}:00", elapsed=f"{elapsed}:00")
        for start, end, elapsed in jobs
    )
    found = events(FORMAT, text, zone="Europe/Rome")
    assert [(event["job.start_time"][11:16], event["job.end_time"][11:16]) for event in found] == [
        ("00:40", "00:50"),
        ("01:05", "01:10"),
        ("23:30", "00:30"),
        ("00:50", "01:20"),
        ("01:30", "02:30"),
    ]
    assert_chunking_is_invisible(FORMAT, text, zone="Europe/Rome")


def test_a_pbs_line_takes_its_times_from_the_epochs():
    assert only(pbs(), zone="Asia/Tokyo") == finished(pbs(), "PBS") | NAMED | {
        "job.id": "88.pbs.example.org",
        "job.submit_time": "2026-03-10T07:50:00.000Z",
        "job.wall_seconds": 100,
        "job.cpu_seconds": 360123,
        "job.cores": 5,
        "job.nodes": 2,
        "job.exec_hosts": ["wn2", "wn1"],
        "job.memory_max_bytes": 2048,
        "apel.memory_virtual_bytes": 3072,
        "apel.exit_status": -11,
        "apel.scaled_wall_seconds": 100,
        "apel.scaled_cpu_seconds": 360123,
    }


def test_pbs_professional_slot_counts_are_cores():
    assert only(pbs({"exec_host": "wn1/0*8+wn2/1*4"}))["job.cores"] == 12


def test_other_pbs_records_give_no_event_but_identify_the_file():
    text = f"{pbs(kind='Q')}\n{pbs(kind='S')}\n"
    assert (recognised(text), events(FORMAT, text)) == (FORMAT, [])


@pytest.mark.parametrize(
    "changes", [{"jobname": "my job"}, {"jobname": "a;b"}, {"start": None, "exec_host": None}, {"end": 1773129599}]
)
def test_a_pbs_line_that_apel_drops_has_no_scaled_times(changes):
    event = only(pbs(changes))
    assert (event["job.name"], event["job.wall_seconds"]) == (changes.get("jobname", "pilot"), 100)
    assert not event.keys() & SCALED


@pytest.mark.parametrize("columns", [43, 45, 53])
def test_an_sge_line_keeps_decimals_and_has_no_resident_memory(columns):
    text = sge(columns=columns)
    assert only(f"# Version: 8.1.9\n#\n{text}\n# end\n") == finished(text, "SGE") | NAMED | {
        "job.id": "43",
        "job.submit_time": "2026-03-10T07:50:00.000Z",
        "job.wall_seconds": 100.5,
        "job.cpu_seconds": 701.5,
        "job.cores": 8,
        "job.exec_hosts": ["wn1"],
        "apel.memory_virtual_bytes": 3072,
        "apel.exit_status": 137,
        "apel.scaled_wall_seconds": 100,
        "apel.scaled_cpu_seconds": 702,
    }


def test_sge_epochs_may_be_milliseconds():
    assert only(sge({11: 1773129700123}))["@timestamp"] == "2026-03-10T08:01:40.123Z"


def test_an_sge_job_that_never_ran_is_not_dated_1970():
    event = events(FORMAT, f"{sge()}\n{sge({10: 0, 11: 0})}\n")[1]
    assert event["event.time_source"] == "neighbour"
    assert not event.keys() & {"job.start_time", "job.end_time", *SCALED}


@pytest.mark.parametrize("text", LINES.values())
def test_a_saved_terminal_session_reads_like_the_file(text):
    saved = f"\ufeffJobs | 10 March\r\nid|user\r\n$ cat batch-1|head\r\n\r\n {text} \r\n\r\n[me@ce01 ~]$ "
    assert recognised(saved) is recognised(text) is FORMAT
    assert events(FORMAT, saved) == events(FORMAT, text)


def test_any_well_formed_line_identifies_the_file():
    assert recognised(f"{condor(wall=None)}\n" * 30 + condor()) is FORMAT


def test_a_file_of_malformed_lines_needs_its_usual_name():
    assert recognised(condor(wall=None), "batch-20260310-0904-ce01") is FORMAT
    assert recognised(condor(wall=None), "table.txt") is None


@pytest.mark.parametrize(
    "text",
    [
        "JobID|JobName|User|Group|Start|End|Elapsed|CPUTimeRAW|Partition|NCPUS|NNodes|NodeList|MaxRSS|MaxVMSize|State\n"
        + slurm(),
        f"[db]\npassword = secret\n{condor()}\n",
        "Some prose.\n" * 10 + condor(),
        "03/10/2026 08:00:00;0008;PBS_Server;Job;88.pbs;Job Queued\n",
        "root:x:0:0:root:/root:/bin/bash\n",
    ],
)
def test_other_files_are_not_recognised(text):
    assert not (form := recognised(text, "batch-notes")) or not form.name.startswith("apel.")


@pytest.mark.parametrize("setting", ["password = 1|2", "password=1|2|3", "password:1|2"])
def test_a_configuration_gives_no_event_even_when_the_format_is_forced(setting):
    assert events(FORMAT, f"[db]\nport = 3306\n{setting}\n[batch]\ntype = HTCondor\n") == []


def test_lines_with_no_time_have_distinct_keys_that_do_not_hold_their_text():
    keys = {record.key for record in records(FORMAT, "1|--password=a\n1|--password=b\n")}
    assert len(keys) == 2
    assert not any("password" in key for key in keys)


def test_a_restart_at_any_byte_changes_nothing():
    assert_chunking_is_invisible(FORMAT, MIXED)


@given(damaged(MIXED))
def test_damaged_input_never_raises_and_reads_the_same_in_pieces(case):
    assert_chunking_is_invisible(FORMAT, *case)


@pytest.mark.parametrize(
    "text", [*LINES.values(), pbs({"exec_host": "wn1/0-3+wn2/4", "resources_used.cput": "1:02:03"})]
)
def test_the_short_way_for_usual_lines_gives_what_the_second_reading_gives(text):
    odd = ["", "0", "-5", "None", "1.5", "x" * 21, "2147483648", "12:30", "01:02.500", "1-02:03:04", "0b", "3-1"]
    words = list(re.finditer(r"(?<=[|=/:])[^|=/: ]*", text))
    changed = "".join(f"{text[: word.start()]}{value}{text[word.end() :]}\n" for word in words for value in odd)
    assert events(FORMAT, f"{text}\n{changed}") == events(FORMAT, f"{text}\n{changed}".replace("\n", "\r\n"))
