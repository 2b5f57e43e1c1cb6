"""For each finding, the input that raises it and a near miss. Neither may raise any other."""

import gzip
from pathlib import Path

import pytest

from logpipe.analysis.accounting.kinds import KINDS
from tests.analysis.accounting.apel import (
    CE,
    CE_HOST,
    DAY,
    END,
    HOUR,
    JOB,
    NOW,
    OTHER,
    SOON,
    SPEC,
    at,
    batch,
    blah,
    client_cfg,
    client_log,
    history,
    job_id,
    job_message,
    local_client,
    lsb_acct,
    parser_cfg,
    parser_log,
    pbs,
    sge,
    slurm,
    summary_message,
    sync_message,
)

APRIL = at("2026-04-01 00:00:00")
ELSEWHERE = "ce2.example.org:9619/ce2.example.org-condor"
CREAM = f"{CE_HOST}:8443/cream-pbs-grid"
LONGEST_ID = "7" * 60


def site(blahs=None, batches=None, **more):
    return {"blahs": blah() if blahs is None else blahs, "batches": batch() if batches is None else batches, **more}


def slurm_site(**values):
    return site(blah("77"), slurm(**values))


def ending(end, **values):
    return site(blah(when=end), batch(end=end, **values))


def two_jobs(**more):
    return site(blah() + blah(OTHER), batch() + batch(OTHER), **more)


def pbs_site(parallel, slots):
    return site(blah("77.pbs"), pbs(slots=slots), parser=parser_cfg(kind="PBS", more=f"parallel = {parallel}"))


def sge_site(lines, in_ms="false"):
    return site(blah("77"), lines, parser=parser_cfg(kind="SGE", more=f"ge_ms_timestamps = {in_ms}"))


def logged(*runs, now=SOON, **more):
    return site(files={"apel.log": "".join(runs)}, parser=parser_cfg(), now=now, **more)


def in_gap(first, last):
    return site(client=client_cfg(unloader=f"interval = gap\ngap_start = 2026-03-{first}\ngap_end = 2026-03-{last}"))


def used_twice(days):
    blahs = blah("77", END - 2 * HOUR, ce=CREAM) + blah("77", END + days * DAY - 2 * HOUR, "/cms", CREAM)
    return site(blahs, slurm() + slurm(end=END + days * DAY), client=client_cfg(f"{CREAM},HEPSPEC,10"))


def local_steps(steps):
    return site(blah("77"), slurm() + slurm("77.0", user="|") * steps, client=local_client())


PACKED = gzip.compress(b"")
EARLIER = END - DAY

CASES = {
    "parser_misconfigured": (JOB, site(parser=parser_cfg(more="subdirs")), site(parser=parser_cfg(more="parallel"))),
    "client_misconfigured": (JOB, site(client=client_cfg(unloader="send_ur")), site(client=client_cfg(ssm="enabled"))),
    "wrong_batch_type": (JOB, site(parser=parser_cfg(kind="PBS")), site(parser=parser_cfg())),
    "wrong_time_unit": ("77", sge_site(sge(unit=1000)), sge_site(sge(unit=1000), "true")),
    "outside_gap": (JOB, in_gap("01", "09"), in_gap("10", "10")),
    "file_skipped": (JOB, site(parser=parser_cfg(blah="")), site(parser=parser_cfg(batch=""))),
    "bad_archive": (
        JOB,
        site(on_disk={"batch-1.gz": PACKED[:-1]}, parser=parser_cfg()),
        site(on_disk={"batch-1.gz": PACKED, "other.gz": PACKED[:-1]}, parser=parser_cfg()),
    ),
    "not_utf8": (JOB, site(blah(dn="/CN=Zo\udceb")), site(blah(dn="/CN=Zoë"))),
    "value_refused": (JOB, site(batches=batch(user="ë" * 21)), site(batches=batch(user="ë" * 20))),
    "blah_rejected": (JOB, site(blah().replace("\n", "\r\n")), site(" " + blah())),
    "cores_unreadable": (
        "77.pbs",
        site(blah("77.pbs"), pbs().replace("/0-3", "")),
        site(blah("77.pbs"), pbs().replace("/0-3", ""), parser=parser_cfg(kind="PBS", more="parallel = false")),
    ),
    "id_garbled": (JOB, site(batches="\ufeff" + batch()), site("\ufeff" + blah())),
    "line_mended": (JOB, site(blah(dn=None) + blah()), site()),
    "used_nothing": (JOB, site(batches=batch(wall=0).replace(f"|{END}|", "|", 1)), site()),
    "local_job": (
        OTHER,
        site(batches=batch() + batch(OTHER, user="smith")),
        site(batches=batch() + batch(OTHER, user="smith"), client=local_client()),
    ),
    "array_task_lost": ("77", sge_site(sge(task=1) + sge(task=2)), sge_site(sge(task=1) + sge(task=2, end=END + 1))),
    "wrong_owner": ("77", used_twice(1), used_twice(2)),
    "step_published": ("77.0", local_steps(1), local_steps(0)),
    "value_missing": (JOB, site(batches=batch(start="")), site()),
    "end_in_future": (JOB, ending(NOW + 2 * DAY + 1), ending(NOW + 2 * DAY)),
    "cores_miscounted": ("77.pbs", pbs_site("true", "0*8"), pbs_site("true", "0-3,5")),
    "parser_failed": (
        None,
        logged(parser_log(crash="OSError")),
        logged(parser_log(crash="OSError"), parser_log(END + 2 * DAY)),
    ),
    "client_failed": (JOB, logged(parser_log(), client_log(crash="DataError")), logged(parser_log(), client_log())),
    "file_refused": (
        JOB,
        logged(parser_log(batch="(1366)")),
        logged(parser_log(batch="(1366)"), parser_log(END + 2 * DAY)),
    ),
    "parser_not_running": (JOB, logged(parser_log(EARLIER)), logged(parser_log(EARLIER), now=END + DAY)),
    "client_not_running": (
        JOB,
        logged(client_log(EARLIER), parser_log()),
        logged(client_log(EARLIER), parser_log(), now=END + DAY + HOUR),
    ),
    "nothing_unloaded": (
        JOB,
        logged(parser_log(), client_log(records=0)),
        logged(parser_log(), client_log(), client_log(END + 2 * DAY, records=0)),
    ),
    "unloaded_too_few": (
        None,
        two_jobs(files={"apel.log": parser_log(blah=2, batch=2) + client_log(records=1)}, now=SOON),
        two_jobs(files={"apel.log": parser_log(blah=2, batch=2) + client_log(records=2)}, now=SOON),
    ),
    "parsed_too_few": (
        None,
        two_jobs(files={"apel.log": parser_log(blah=2, batch=(1, 1))}),
        two_jobs(files={"apel.log": parser_log(blah=2, batch=(2, 1))}),
    ),
    "blah_missing_field": (JOB, site(blah(dn=None)), site(blah(dn="-"))),
    "fqan_unusable": (JOB, site(blah(fqan="atlas")), site(blah(fqan="/atlas"))),
    "batch_malformed": (JOB, site(batches=batch().replace("|1800|", "|")), site(batches=batch().replace("|1.0|", ""))),
    "scaling_undefined": (JOB, site(batches=batch(factor="undefined")), site(batches=batch(factor=""))),
    "negative_value": (JOB, site(batches=batch(memory=-1)), site(batches=batch(memory=0))),
    "state_ignored": ("77", slurm_site(state="CANCELLED by 0"), slurm_site(state="CANCELLED")),
    "zero_memory": ("77", slurm_site(memory="0"), slurm_site(memory="0K")),
    "batch_rejected": ("77", slurm_site(start=END + 1), slurm_site(start=END - HOUR)),
    "file_not_read": (JOB, site(parser=parser_cfg(blah="blahp.log")), site(parser=parser_cfg(blah="blah.2"))),
    "duplicate_batch": (JOB, site(batches=batch() * 2), two_jobs()),
    "duplicate_blah": (JOB, site(blah() * 2), site(blah() + blah(when=END + 1))),
    "blah_without_batch": (OTHER, site(blah() + blah(OTHER)), site(blah(JOB.upper()))),
    "batch_without_blah": (OTHER, site(batches=batch() + batch(OTHER)), site(blah("77"), slurm() + slurm("77.batch"))),
    "outside_join_window": (JOB, site(blah(when=END - 28 * DAY)), site(blah(when=END - 28 * DAY + 1))),
    "spec_numbering_gap": (
        JOB,
        site(client=client_cfg(f"{CREAM},Si2k,2500", None, SPEC)),
        site(client=client_cfg(f"{CREAM},Si2k,2500", SPEC, None, f"{ELSEWHERE},Si2k,2500")),
    ),
    "ce_id_mismatch": (JOB, site(blah(ce=CE.replace("9619", "9618"))), site(blah(ce=CE.upper()))),
    "missing_spec": (JOB, site(blah(ce=ELSEWHERE)), site(blah(ce=ELSEWHERE) + blah(when=END + 1))),
    "site_name_mismatch": (JOB, site(parser=parser_cfg(site="NORTH-LCG2")), site(parser=parser_cfg(site="north"))),
    "job_counted_twice": (JOB, site(batches=batch() + batch(end=END + 1)), two_jobs()),
    "vo_not_published": (
        JOB,
        site(client=client_cfg(unloader="exclude_vos = ops, ATLAS")),
        site(client=client_cfg(unloader="exclude_vos = atlas\ninclude_vos = cms , atlas")),
    ),
    "timestamp_offset": (JOB, site(blah(when=END + 14 * HOUR)), site(blah(when=END + 14 * HOUR + 1800))),
    "spec_conflict": (
        JOB,
        site(client=client_cfg(SPEC, f"{CE},HEPscore23,10")),
        site(client=client_cfg(SPEC, f"{CE},hepspec,10.0004")),
    ),
    "spec_type_invalid": (JOB, site(client=client_cfg(f"{CE}, HEPSPEC,10")), site(client=client_cfg(f"{CE},si2K, 10"))),
    "zero_start_time": (JOB, site(batches=batch(start=0)), site(batches=batch(start=END - DAY))),
    "end_before_start": (JOB, site(batches=batch(wall=60, start=END + 1)), site(batches=batch(wall=60, start=END))),
    "zero_wall_time": (JOB, site(batches=batch(wall=0)), site(batches=batch(wall=1, factor="0.5"))),
    "spans_month_boundary": (JOB, ending(APRIL), ending(APRIL + HOUR)),
    "scaled_twice": (
        JOB,
        site(batches=batch(wall=480, start=END - 600, factor="0.8")),
        site(batches=batch(wall=479, start=END - 599, factor="0.8")),
    ),
    "wall_exceeds_elapsed": (
        JOB,
        site(batches=batch(wall=1081, start=END - 1000)),
        site(batches=batch(wall=1080, start=END - 1000)),
    ),
    "scaling_implausible": (JOB, site(batches=batch(factor="4.01")), site(batches=batch(factor="4"))),
    "cpu_exceeds_cores": (JOB, site(batches=batch(cpu=7921, cores=2)), site(batches=batch(cpu=7920, cores=2))),
    "job_id_too_long": (
        f"{LONGEST_ID}7",
        site(blah(f"{LONGEST_ID}7"), batch(f"{LONGEST_ID}7")),
        site(blah(LONGEST_ID), batch(LONGEST_ID)),
    ),
    "cores_not_reported": ("77.pbs", pbs_site("false", "0-3"), pbs_site("false", "0")),
    "missing_from_apel": ("2.0", site(files={"history": history(2)}), site(files={"history": history(2, wall=0)})),
    "wall_mismatch": (JOB, site(files={"history": history(wall=3700)}), site(files={"history": history(wall=3630)})),
    "cpu_mismatch": (JOB, site(files={"history": history(cpu=1700)}), site(files={"history": history(cpu=1790)})),
    "not_published": (
        OTHER,
        two_jobs(messages=[job_message({})]),
        two_jobs(messages=[job_message({}), job_message({"LocalJobId": OTHER.upper()})]),
    ),
    "published_unexpected": (
        OTHER,
        site(messages=[job_message({}, {"LocalJobId": OTHER})]),
        site(messages=[job_message({}, {"LocalJobId": OTHER, "EndTime": END - DAY})]),
    ),
    "published_differs": (
        JOB,
        site(messages=[job_message({}), job_message({"WallDuration": HOUR + 1})]),
        site(messages=[job_message({"WallDuration": HOUR + 1}), job_message({})]),
    ),
    "summary_differs": (
        "2026-03 atlas",
        site(messages=[summary_message({"CpuDuration": 1801})]),
        site(messages=[summary_message({"CpuDuration": 1801}), summary_message({})]),
    ),
    "sync_differs": (
        f"2026-03 {CE}",
        site(messages=[job_message({}), sync_message(2)]),
        site(messages=[job_message({}), sync_message(1)]),
    ),
    "stale_summary": (
        "2026-03 atlas",
        site(messages=[summary_message({"ServiceLevel": "9.000"}), summary_message({})]),
        site(messages=[summary_message({"ServiceLevel": "10.0"}), summary_message({})]),
    ),
    "machine_name_changed": (
        JOB,
        site(messages=[job_message({}, {"MachineName": "new"})]),
        site(messages=[job_message({}, {"MachineName": "LRMS"})]),
    ),
    "timezone_mismatch": (JOB, site(messages=[job_message({"EndTime": END - HOUR})]), site(messages=[job_message({})])),
}


def test_every_finding_has_its_cases_here_and_its_row_in_the_manual():
    assert CASES.keys() == KINDS.keys() - {"needs_rereading", "file_not_ingested"}  # see test_unread.py
    manual = (Path(__file__).parents[3] / "docs/accounting.md").read_text(encoding="utf-8")
    assert [name for name, kind in KINDS.items() if f"| `{name}` | {kind.severity} |" not in manual] == []


@pytest.mark.parametrize("name", CASES)
def test_the_fault_raises_its_finding_alone_and_names_a_place_in_a_file(grid, name):
    job, fault, _ = CASES[name]
    result = grid(**fault)
    assert result.findings == {name: [job] if job else []}
    for case in result.cases[name]:
        before = Path(case["file"]).read_bytes()[: case["offset"]]
        assert before in (b"", "\ufeff".encode()) or before.endswith(b"\n")


@pytest.mark.parametrize("name", CASES)
def test_the_near_miss_raises_nothing(grid, name):
    assert grid(**CASES[name][2]).findings == {}


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        (site(blah(when=END + DAY)), {}),
        (site(blah(when=END + DAY + 1)), {"outside_join_window"}),
        (site(blah(when=END - 1800)), {"timestamp_offset"}),
        (site(blah(when=END - 1801)), {}),
        (site(blah(when=END - HOUR) + blah(when=END + 5)), {}),
        (site(blah(when=END - HOUR, ce=CREAM), client=client_cfg(f"{CREAM},Si2k,2500")), {}),
        (site(batches=batch(factor="0.25")), {}),
        (site(batches=batch(factor="0.24")), {"scaling_implausible"}),
        (site(batches=batch(wall=4500, start=END - HOUR, factor="1.25")), {"scaled_twice"}),
        (site(batches=batch(wall=4546, start=END - HOUR, factor="1.25")), {"wall_exceeds_elapsed"}),
        (site(batches=batch(wall=3700, start=END - HOUR, factor="1.03")), {}),
        (site(batches=batch(cpu=3960, cores=0)), {}),
        (site(batches=batch(wall=0, cpu=1)), {"zero_wall_time"}),
        (
            site(blah("77"), files={"lsb.acct": lsb_acct(start=0)}) | {"batches": ""},
            {"zero_start_time", "wall_exceeds_elapsed"},
        ),
        (site(batches=batch(cores=8, factor="1").replace("|1000|", "|")), {"batch_malformed"}),
    ],
)
def test_the_other_edges_of_the_rules(grid, inputs, expected):
    assert set(grid(**inputs).findings) == set(expected)


def test_a_dropped_line_takes_no_further_part_but_its_id_is_seen(grid):
    result = grid(blah(dn=None) * 2 + blah(OTHER), batch(start=0) + batch(OTHER, start=0, factor="undefined") * 2)
    assert result.findings == {"blah_missing_field": [JOB], "scaling_undefined": [OTHER]}
    assert sum(total["lost_jobs"] for total in result.totals) == 2


def test_a_blah_line_with_no_id_is_named_by_its_place(grid):
    result = grid(blah(None) * 2, batch())
    assert result.findings == {"blah_missing_field": [], "batch_without_blah": [JOB]}
    assert [case["offset"] for case in result.cases["blah_missing_field"]] == [0, len(blah(None))]


def test_a_job_with_a_good_copy_of_its_dropped_line_is_not_lost(grid):
    result = grid(blah(), batch(factor="undefined") + batch())
    assert [(total["jobs"], total["lost_jobs"]) for total in result.totals] == [(1, 0)]


def test_the_changes_for_missing_specs_mend_them_all_together(grid):
    tail, stranded = f"{CE_HOST}:9619/cm.example.org-condor", "ce3.example.org:9619/ce3-condor"
    blahs = "".join(blah(job_id(number), ce=ce) for number, ce in enumerate((tail, stranded, ELSEWHERE)))
    client = client_cfg(SPEC, None, None, f"{stranded},Si2k,2500")
    assert grid(blahs, "".join(batch(job_id(number)) for number in range(3)), client=client).changes == {
        "spec_numbering_gap": ["rename manual_spec4 to manual_spec2"],
        "ce_id_mismatch": [f"manual_spec3 = {tail},HEPSPEC,10"],
        "missing_spec": [f"manual_spec4 = {ELSEWHERE},HEPscore23,<score per core>"],
    }
    mended = client_cfg(SPEC, f"{stranded},Si2k,2500", f"{tail},HEPSPEC,10", f"{ELSEWHERE},HEPscore23,12")
    assert grid.check(grid.table(mended)).findings == {}


@pytest.mark.parametrize(("cpu", "is_named"), [("3600", True), ("01:00:00", False)])
def test_slurm_cpu_that_is_an_allocation_is_named_once_for_the_site(grid, cpu, is_named):
    assert ("cpu_is_allocation" in grid(**slurm_site(cpu=cpu)).warnings) == is_named
