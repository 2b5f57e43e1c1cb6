from datetime import date

import pytest

from logpipe.analysis.accounting import periods
from logpipe.config.tables import AccountingConfig
from tests.analysis.accounting.apel import (
    CE,
    DAY,
    END,
    HOUR,
    JOB,
    OTHER,
    at,
    batch,
    blah,
    client_cfg,
    job_id,
    lsb_acct,
    parser_cfg,
    pbs,
    slurm,
)

APRIL = at("2026-04-01 00:00:00")


def columns(result, *names):
    return [tuple(total[name] for name in names) for total in result.totals]


def test_times_are_scaled_as_doubles_and_truncated_for_each_job(grid):
    result = grid(blah() + blah(OTHER), batch(wall=100, cpu=100, factor="1.15") + batch(OTHER, wall=287, factor="1.5"))
    assert columns(result, "jobs", "wall_seconds", "cpu_seconds") == [(2, 114 + 430, 114 + 214)]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [("HEPSPEC,12.75", 45_900), ("hepscore23,15.2", 54_720), ("Si2k,2793", 40_219), ("HEPSPEC,1.0005", 3604)],
)
def test_each_type_of_spec_gives_hs06_seconds(grid, spec, expected):
    assert columns(grid(blah(), batch(), client=client_cfg(f"{CE},{spec}")), "normalised_wall") == [(expected,)]


@pytest.mark.parametrize(
    ("second_blah", "cores", "expected"),
    [
        ({}, 1, 5),
        ({"dn": "/dc=org/dc=example/cn=PILOT", "fqan": "/ATLAS/role=Pilot/Capability=NULL", "ce": CE.upper()}, 1, 5),
        ({}, 2, 6),
        ({"dn": "/DC=org/DC=example/CN=Another"}, 1, 6),
        ({"fqan": "/atlas/Role=production"}, 1, 6),
        ({"fqan": "/atlas/de/Role=pilot"}, 1, 6),
    ],
)
def test_halves_are_rounded_up_once_for_each_of_apels_groups(grid, second_blah, cores, expected):
    batches = batch(wall=1) + batch(OTHER, wall=1, cores=cores)
    result = grid(blah() + blah(OTHER, **second_blah), batches, client=client_cfg(f"{CE},HEPSPEC,2.5"))
    assert columns(result, "vo", "normalised_wall") == [("atlas", expected)]


def test_efficiency_and_hs23_hours_count_cores_though_wall_time_does_not(grid):
    result = grid(blah() + blah(OTHER, dn=None, fqan="/atlas"), batch(cpu=6 * HOUR, cores=8) + batch(OTHER, cores=4))
    names = "wall_seconds", "hs06_wall_hours", "cpu_efficiency", "hs23_hours", "lost_hs23_hours"
    assert columns(result, *names) == [(HOUR, 10, 0.75, 80, 40)]


def test_hs23_hours_have_the_cores_that_apel_counts(grid):
    result = grid(blah("77"), files={"lsb.acct": lsb_acct(host="8*wn1")})
    assert (result.findings, columns(result, "hs23_hours")) == ({"cores_miscounted": ["77"]}, [(10,)])


@pytest.mark.parametrize(
    ("specs", "hours"),
    [(("HEPSPEC,1", "HEPscore23,2"), 1), (("HEPSPEC,1", "Si2k,750"), 3), (("HEPSPEC,2", "HEPSPEC,1"), 2)],
)
def test_of_several_specs_apel_takes_the_first_of_the_type_that_sorts_last(grid, specs, hours):
    result = grid(blah(), batch(), client=client_cfg(*(f"{CE},{spec}" for spec in specs)))
    assert columns(result, "hs23_hours") == [(hours,)]


def test_an_id_that_two_ces_use_goes_to_the_ce_that_apel_met_last(grid):
    first, second = "ce1.example.org:2811/arc", "ce2.example.org:2811/arc"
    blahs = blah("5", END - 2 * HOUR, ce=first) + blah("77", END - 2 * HOUR, "/cms", second)
    blahs += blah("77", END + 5 * DAY, ce=first)
    batches = slurm("5") + slurm() + slurm(end=END + 6 * DAY)
    unread = {"a-blah": blah("77", END - 2 * HOUR, "/cms", second)}
    client = client_cfg(f"{first},HEPSPEC,1", f"{second},HEPSPEC,1")
    result = grid(blahs, batches, unread, client=client, parser=parser_cfg(kind="SLURM"))
    assert (result.findings, columns(result, "vo", "jobs")) == ({"wrong_owner": ["77"]}, [("atlas", 1), ("cms", 2)])


@pytest.mark.parametrize(("reparse", "wall"), [("false", 100), ("true", 300)])
def test_the_first_copy_by_file_name_and_offset_wins_unless_apel_reparses(each_grid, reparse, wall):
    each_grid.read({"batch-2": batch(wall=300)})
    files = {"batch-1": batch(wall=100) + batch(JOB.upper(), wall=200), "blah-1": blah(fqan="/cms")}
    result = each_grid(blah(), files=files, parser=parser_cfg(more=f"reparse = {reparse}"))
    assert columns(result, "vo", "jobs", "wall_seconds") == [("cms", 1, wall)]
    assert "3 copies, which differ" in result.cases["duplicate_batch"][0]["detail"]


def test_lost_jobs_are_valued_by_the_likeliest_spec(grid):
    blahs = blah(ce=CE.replace("9619", "1")) + blah(OTHER) + blah(job_id(3))
    result = grid(blahs, batch(factor="2") + batch(OTHER, factor="undefined") + batch(job_id(4), wall=2 * HOUR))
    assert columns(result, "vo", "jobs", "lost_jobs", "lost_jobs_without_usage", "lost_hs06_wall_hours") == [
        ("atlas", 0, 3, 1, 30),
        (None, 0, 1, 0, 20),
    ]


def test_a_filtered_vo_is_withheld_and_not_lost(grid):
    result = grid(
        blah() + blah(OTHER, fqan="/ops"), batch() + batch(OTHER), client=client_cfg(unloader="include_vos=atlas")
    )
    assert columns(result, "vo", "jobs", "withheld_jobs", "lost_jobs") == [("atlas", 1, 0, 0), ("ops", 0, 1, 0)]


def test_local_jobs_count_under_their_unix_group_with_the_last_manual_spec(grid):
    local = "lrms_server = lrms.example.org\nspec_type = HEPSPEC\nspec_value = 2"
    client = client_cfg(spec_updater=local, joiner="local_jobs = true")
    result = grid(batches=batch(), files={"batch-slurm": slurm()}, client=client)
    assert columns(result, "vo", "normalised_wall", "lost_jobs") == [("None", 10 * HOUR, 0), ("pilots", 10 * HOUR, 0)]
    assert "the type and value of manual_spec1" in result.warnings


def test_without_a_client_cfg_all_that_needs_no_spec_is_done(grid):
    result = grid(blah(ce="any.example.org:1/x") + blah(OTHER), batch(), client=False)
    assert result.findings == {"blah_without_batch": [OTHER]}
    assert columns(result, "site", "jobs", "wall_seconds", "normalised_wall") == [(None, 1, HOUR, None)]
    assert "missing_spec" in result.left_out


@pytest.mark.parametrize(
    ("period", "march", "april"),
    [
        ({"until": date(2026, 4, 1)}, 5, 10),
        ({"since": date(2026, 4, 1)}, 0, 5),
        ({"since": date(2026, 3, 31), "until": date(2026, 4, 2)}, 5, 5),
    ],
)
def test_a_dated_spec_holds_in_its_period_and_client_cfg_only_after_it(grid, period, march, april):
    spec = {"ce": CE, "type": "HEPSPEC", "value": 5, **period}
    result = grid(blah(when=APRIL) + blah(OTHER, APRIL), batch(end=APRIL - 1) + batch(OTHER, APRIL), spec=[spec])
    assert columns(result, "month", "hs06_wall_hours") == [(3, march), (4, april)]
    assert result.findings.get("missing_spec") == (None if march else [JOB])


def test_sites_do_not_join_each_others_lines_or_share_specs(each_grid):
    each_grid.read({"north/blah-1": blah(), "north/batch-1": batch() + batch(OTHER)}, site="north")
    each_grid.read({"south/blah-2": blah() + blah(OTHER), "south/batch-2": batch()}, site="S")
    south = each_grid.write("south.cfg", client_cfg(f"{CE},HEPSPEC,20", site="SOUTH-LCG2"))
    tables = [*each_grid.table(), AccountingConfig(site="S", client_cfg=south)]
    result = each_grid.check(tables)
    assert [each for each in columns(result, "site", "hs06_wall_hours") if each[1]] == [("NORTH", 10), ("S", 20)]
    assert result.findings == {"batch_without_blah": [OTHER], "blah_without_batch": [OTHER]}
    assert each_grid.check(tables, site="south-lcg2").findings == {"blah_without_batch": [OTHER]}


def test_two_ces_of_one_site_each_bring_their_own_client(grid):
    other = "ce2.example.org:9619/ce2-condor"
    grid.read({"blah-1": blah() + blah(OTHER, ce=other), "batch-1": batch() + batch(OTHER)})
    second = grid.write("ce2.cfg", client_cfg(f"{other},HEPSPEC,20", unloader="exclude_vos = atlas"))
    result = grid.check([*grid.table(), AccountingConfig(client_cfg=second)])
    assert columns(result, "jobs", "withheld_jobs") == [(1, 1)]


def test_each_month_alone_gives_its_part_of_the_whole(each_grid):
    jobs = [job_id(number) for number in range(7)]
    stamps = [APRIL - 27 * DAY, APRIL + HOUR + 7, APRIL - 90 * DAY, APRIL + 90 * DAY, APRIL - 5, APRIL - 1, APRIL]
    ends = [APRIL + HOUR, APRIL - 1, APRIL + HOUR, APRIL - 1, APRIL - 5]
    batches = [*map(batch, jobs, ends), batch(jobs[4], APRIL + 2 * HOUR + 1), batch(jobs[6], APRIL, memory="x")]
    whole = each_grid("".join(map(blah, jobs, stamps)) + blah(jobs[0], APRIL + 70 * DAY, dn=None), "".join(batches))
    assert whole.findings == {
        "blah_missing_field": [jobs[0]],
        "batch_malformed": [jobs[6]],
        "blah_without_batch": [jobs[5]],
        "outside_join_window": jobs[2:4],
        "job_counted_twice": [jobs[4]],
    }
    for month in range(1, 8):
        part = each_grid.check(window=periods.window_of((2026, month)))
        assert part.totals == [total for total in whole.totals if total["month"] == month]
        own = {name: [c for c in cases if int(c["time"][5:7]) == month] for name, cases in whole.cases.items()}
        assert part.cases == {name: cases for name, cases in own.items() if cases}


def test_more_jobs_than_the_buffers_hold_all_join(grid, monkeypatch):
    monkeypatch.setattr("logpipe.analysis.accounting.temporary._BUFFERED_ROWS", 2)
    jobs = [job_id(number) for number in range(1500)]
    result = grid("".join(map(blah, jobs[1:])), "".join(map(batch, jobs)))
    assert result.findings == {"batch_without_blah": jobs[:1]}
    assert result.totals[0]["jobs"] == 1499


def test_parallel_false_sums_jobs_of_all_sizes_in_one_group(grid):
    inputs = blah("1.pbs") + blah("2.pbs"), pbs("1.pbs", "0") + pbs("2.pbs", "0-3")
    client = client_cfg(f"{CE},Si2k,250.035")
    assert columns(grid(*inputs, client=client), "normalised_wall") == [(7202,)]
    assert columns(grid.check(grid.table(client, parser_cfg(kind="PBS", more="parallel"))), "normalised_wall") == [
        (7201,)
    ]


@pytest.mark.parametrize(("scale", "expected"), [("false", (HOUR, 1800)), ("true", (5400, 2701))])
def test_lsb_acct_is_the_batch_side_of_an_lsf_site(grid, scale, expected):
    parser = parser_cfg(kind="LSF", batch="lsb.acct", more=f"scale_host_factor = {scale}")
    result = grid(blah("77"), files={"lsb.acct": lsb_acct(factor=1.5)}, parser=parser)
    assert (result.findings, columns(result, "wall_seconds", "cpu_seconds")) == ({}, [expected])


def test_lsf_array_elements_join_on_the_bare_id_and_are_lost_if_they_end_together(grid):
    elements = lsb_acct(index=1) + lsb_acct(index=2, end=END + 1) + lsb_acct(index=3, end=END + 1)
    result = grid(blah("77") + blah("78"), files={"lsb.acct": elements + lsb_acct(78, start=0, cpu=-1)})
    assert result.findings == {"array_task_lost": ["77[3]"], "used_nothing": ["78"]}
    assert columns(result, "jobs", "lost_jobs") == [(2, 1)]


def test_an_lsf_site_that_does_not_use_apel_loses_nothing(grid):
    grid.read({"lsb.acct": lsb_acct()}, site="SOUTH")
    result = grid(blah(), batch())
    assert (result.findings, columns(result, "site")) == ({}, [("NORTH",)])
