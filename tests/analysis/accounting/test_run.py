"""APEL loses a line, the rest of a file, the rest of a run, or everything. A real APEL 2.5.0 did the same."""

import gzip
import lzma

import pytest

from logpipe.analysis.accounting import periods
from logpipe.stores.window import Window
from tests.analysis.accounting.apel import (
    CE,
    DAY,
    END,
    HOUR,
    JOB,
    NOW,
    OTHER,
    SOON,
    batch,
    blah,
    client_cfg,
    client_log,
    job_id,
    local_client,
    lsb_acct,
    parser_cfg,
    parser_log,
    pbs,
    sge,
    slurm,
)

LONG, LATIN = "u" * 21, "Zo\udceb"
MARCH = periods.window_of((2026, 3))
JOBS = [job_id(number) for number in range(1, 4)]
BLAHS = "".join(map(blah, JOBS))
SUMMARIES = client_cfg(unloader="send_summaries = true")
REPARSE = ("Parser will reparse all logfiles found.",)


def lines(count, **users):
    """Batch lines, of which the one at index N has the user `users['atN']`."""
    return "".join(batch(job_id(number), user=users.get(f"at{number}", "pilot")) for number in range(count))


def blahs(count):
    return "".join(blah(job_id(number)) for number in range(count))


def outcome(result):
    return result.published, result.lost, set(result.findings)


@pytest.mark.parametrize(
    ("dropped", "users", "expected"),
    [
        (0, {"at999": LONG}, (1, 1002, {"value_refused"})),
        (0, {"at1000": LONG}, (1001, 2, {"value_refused"})),
        (1, {"at1000": LONG}, (1, 1002, {"value_refused", "scaling_undefined"})),
        (0, {"at1000": LATIN}, (1000, 3, {"not_utf8"})),
        (0, {"at5": LONG, "at1000": LATIN}, (1, 1002, {"value_refused"})),
    ],
    ids=["first block", "second block", "only parsed lines count", "crash", "given up before the crash"],
)
def test_a_file_is_loaded_in_blocks_of_a_thousand_parsed_lines(grid, dropped, users, expected):
    first = lines(1002, **users).replace("|1.0|", "|undefined|", dropped)
    result = grid(blahs(1003), first, {"batch-20260312-ce1": batch(job_id(1002))}, parser=parser_cfg())
    assert outcome(result) == expected


def test_the_blocks_of_a_longer_copy_start_in_the_file_that_it_copies(grid):
    grid.read({"blah-1": blahs(1003), "batch-1": lines(1001)})
    grid.read({"batch-1.log": lines(1003, at1002=LONG)})
    assert outcome(grid.check(grid.table(parser=parser_cfg()))) == (1001, 2, {"value_refused"})


@pytest.mark.parametrize("parser", [parser_cfg(), parser_cfg(folder="/on/another/host"), None], ids=range(3))
def test_a_crash_costs_the_files_that_follow_by_name_and_a_blah_file_comes_first(each_grid, parser):
    each_grid.read(
        {"blah-1": BLAHS, "batch-1": batch(), "batch-2": batch(OTHER, user=LATIN), "batch-3": batch(JOBS[2])}
    )
    result = each_grid.check(each_grid.table(parser=parser))
    assert (result.published, result.findings) == (1, {"not_utf8": JOBS[1:]})
    assert [(fault["job_id"], fault["lost_jobs"]) for fault in result.faults["not_utf8"]] == [(OTHER, 2)]
    each_grid.read({"blah-2": blah(job_id(9), dn=LATIN)})
    assert each_grid.check(each_grid.table(parser=parser)).published == 0


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("batch-2.gz", gzip.compress(batch(OTHER).encode())[:-9]),
        ("batch-2.xz", lzma.compress(b"x")),
        ("batch-2", b"\xff"),
    ],
    ids=["cut", "xz", "binary"],
)
def test_a_file_that_nobody_can_read_costs_its_own_jobs_and_those_that_follow(grid, name, content):
    result = grid(
        BLAHS, files={"batch-1": batch(), "batch-3": batch(JOBS[2])}, on_disk={name: content}, parser=parser_cfg()
    )
    assert (result.published, list(result.findings.values())) == (1, [JOBS[1:]])


@pytest.mark.parametrize(
    ("name", "content", "is_here"),
    [
        ("batch-2.xz", lzma.compress(batch(OTHER).encode()), True),
        ("batch-2.xz", lzma.compress(batch(OTHER).encode()), False),
        ("batch-2", batch(OTHER).encode("utf-16"), True),
    ],
    ids=["xz", "xz on another host", "UTF-16"],
)
def test_apel_crashes_on_a_file_that_only_logpipe_can_read(grid, name, content, is_here):
    grid.read({"apel/blah-1": BLAHS, "apel/batch-1": batch(), f"apel/{name}": content, "apel/batch-3": batch(JOBS[2])})
    folder = grid.folder / "apel"
    if not is_here:
        folder.rename(grid.folder / "gone")
    result = grid.check(grid.table(parser=parser_cfg(folder=folder)))
    assert (result.published, list(result.findings.values())) == (1, [JOBS[1:]])


def test_a_crash_is_over_once_its_file_is_moved_away(grid):
    grid.read({"blah-1": BLAHS, "batch-1": batch() + batch(OTHER, user=LATIN), "batch-2": batch(JOBS[2])})
    (grid.folder / "batch-1").unlink()
    assert outcome(grid.check(grid.table(parser=parser_cfg()))) == (1, 2, {"not_utf8"})


@pytest.mark.parametrize("bad", [{"user": LONG}, {"user": LATIN}, {"memory": -1}], ids=["refused", "crash", "negative"])
@pytest.mark.parametrize("at", [0, 1], ids=["first line", "later line"])
@pytest.mark.parametrize("is_here", [True, False], ids=["here", "elsewhere"])
def test_a_line_that_was_mended_in_place_is_no_loss(grid, bad, at, is_here):
    assert grid(BLAHS, "".join(batch(job, **bad if n >= at else {}) for n, job in enumerate(JOBS))).published == 0
    grid.read({"batch-20260311-ce1": "".join(map(batch, JOBS))})
    if not is_here:
        (grid.folder / "batch-20260311-ce1").unlink()
    result = grid.check(grid.table(parser=parser_cfg()))
    assert (result.published, result.lost, result.findings["line_mended"]) == (3, 0, JOBS[at:])


@pytest.mark.parametrize("at", range(3))
def test_a_refused_line_that_was_removed_costs_only_its_own_job(grid, at):
    grid(BLAHS, "".join(batch(job, user=LONG if n == at else "pilot") for n, job in enumerate(JOBS)))
    result = grid(batches="".join(batch(job) for job in JOBS if job != JOBS[at]))
    assert (result.published, result.findings["blah_without_batch"]) == (2, [JOBS[at]])


def test_an_edit_that_only_moves_the_faulty_line_mends_nothing(grid):
    grid(BLAHS, batch() + batch(OTHER) + batch(JOBS[2], user=LONG))
    assert grid(batches=batch() + batch(JOBS[2], user=LONG) + batch(OTHER)).published == 0


def test_a_whole_copy_elsewhere_does_not_bring_back_the_rest_of_a_refused_file(grid):
    result = grid(BLAHS, batch(user=LONG) + batch(OTHER), {"batch-mended": batch() + batch(JOBS[2])})
    assert (result.published, result.findings) == (2, {"value_refused": [OTHER]})


def test_a_line_that_is_commented_out_still_counts(grid):
    grid.read({"blah-1": blah() + "#" + blah(OTHER, dn=""), "batch-1": batch()}, unparsed=1)
    assert grid.check().findings == {"value_refused": [JOB, OTHER]}


def test_spaces_at_the_end_of_an_id_or_a_ce_make_no_difference(grid):
    assert outcome(grid("".join(blah(f"{job} ", ce=f"{CE} ") for job in JOBS), "".join(map(batch, JOBS)))) == (
        3,
        0,
        set(),
    )


def test_a_malformed_line_that_apel_loads_is_a_local_job_of_its_group(grid):
    result = grid(blah("77"), sge() + sge("x").replace("pilots", "physics"), client=local_client())
    assert [(total["vo"], total["jobs"]) for total in result.totals] == [("atlas", 1), ("physics", 1)]


def test_a_pbs_line_whose_date_is_damaged_is_published(grid):
    assert grid(blah("77.pbs") + blah("78.pbs"), pbs() + pbs("78.pbs")[11:]).published == 2


def test_a_job_that_is_commented_out_in_lsb_acct_is_published(grid):
    grid.read({"blah-1": blah("77") + blah("78"), "lsb.acct": lsb_acct() + "#" + lsb_acct(78, END + 1)}, unparsed=1)
    assert outcome(grid.check()) == (2, 0, set())


@pytest.mark.parametrize(
    ("name", "changes", "published"),
    [
        ("old/batch-1", {}, 0),
        ("old/batch-1", {"more": "subdirs = true"}, 1),
        ("batch-1", {"more": "dir = nowhere"}, 0),
        ("batch-1", {"more": "enabled = false"}, 0),
        ("batch-1", {"of_blah": "reparse = true"}, 0),
        ("batch-1", {"folder": "/on/another/host"}, 1),
        ("batch-1", {"blah": "", "more": "reparse = true"}, 1),
    ],
)
def test_parser_cfg_decides_which_files_are_read(grid, name, changes, published):
    result = grid(blah(), files={name: batch()}, parser=parser_cfg(**changes))
    assert (result.published, result.lost) == (published, 1 - published)


def test_a_file_that_is_stored_under_the_name_of_its_unread_copy_is_read(grid):
    grid.read({"blah-1": blah(), "a-batch-1.gz": gzip.compress(batch().encode()), "batch-1": batch()})
    assert outcome(grid.check(grid.table(parser=parser_cfg()))) == (1, 0, set())


@pytest.mark.parametrize(
    ("bad_blah", "bad_batch", "client", "published"),
    [
        (blah(OTHER), batch(OTHER, memory=-1), SUMMARIES, 0),
        (blah(OTHER, fqan="/ops"), batch(OTHER, memory=-1), client_cfg(unloader="exclude_vos = ops"), 0),
        ("", batch(OTHER, memory=-1, user="smith"), None, 1),
        ("", batch(OTHER, memory=-1, user="smith"), local_client(), 0),
        (blah(OTHER), batch(OTHER, start=END + 1), None, 0),
        (blah(OTHER), batch(OTHER, start=END + 1), SUMMARIES, 2),
        (blah(OTHER, fqan="/ops"), batch(OTHER, start=END + 1), client_cfg(unloader="exclude_vos = ops"), 1),
        (blah(OTHER, ce="x"), batch(OTHER), client_cfg(f"{CE},HEPSPEC,1", "x,HS23,1"), 0),
        (
            blah(OTHER, ce="x"),
            batch(OTHER),
            client_cfg(f"{CE},HEPSPEC,1", "x,HS23,1", unloader="send_summaries = 1"),
            2,
        ),
    ],
    ids=range(9),
)
def test_a_row_stops_the_client_only_if_it_gets_that_far(grid, bad_blah, bad_batch, client, published):
    assert grid(blah() + bad_blah, batch() + bad_batch, client=client).published == published


@pytest.mark.parametrize(
    ("finding", "end", "values", "of_blah"),
    [
        ("negative_value", END - 90 * DAY, {"memory": -1}, {}),
        ("end_before_start", END + 90 * DAY, {"start": NOW}, {}),
        ("end_in_future", NOW + 90 * DAY, {}, {}),
        ("value_refused", END + 90 * DAY, {"user": LONG}, {}),
        ("not_utf8", END - 90 * DAY, {}, {"dn": LATIN}),
        ("spec_type_invalid", END - 90 * DAY, {}, {"ce": "x"}),
    ],
)
def test_a_month_shows_the_fault_of_another_month_that_costs_its_jobs(each_grid, finding, end, values, of_blah):
    each_grid.read(
        {"blah-1": blah(), "blah-2": blah(OTHER, end, **of_blah), "batch-1": batch() + batch(OTHER, end, **values)}
    )
    result = each_grid.check(each_grid.table(client_cfg(f"{CE},HEPSPEC,1", "x,HS23,1")), window=MARCH)
    assert (result.published, result.findings) == (0, {finding: [JOB]})


def test_each_month_shows_a_job_that_is_counted_twice_months_apart(each_grid):
    later = END + 90 * DAY
    each_grid.read({"blah-1": blah() + blah(when=later), "batch-1": batch() + batch(end=later)})
    for month in (3, 6):
        assert each_grid.check(window=periods.window_of((2026, month))).findings == {"job_counted_twice": [JOB]}


@pytest.mark.parametrize(
    ("blah_lines", "batch_lines", "lost"),
    [
        (blah("77"), slurm() + slurm(end=END + 2 * HOUR), 0),
        (blah("77"), slurm(state="OUT_OF_MEMORY") + slurm(end=END + 2 * HOUR), 1),
        (blah("77"), slurm(state="OUT_OF_MEMORY") + slurm(state="FAILED"), 0),
        (blah("77") + blah("77", END + 9 * DAY), slurm(), 1),
        (blah("77") + blah("78", fqan="/ops"), slurm() + slurm("78", state="OUT_OF_MEMORY"), 0),
        (blah("77"), slurm() + slurm("78", user="smith|pilots", state="OUT_OF_MEMORY"), 0),
        (blah("77"), slurm(user="atlas01|atlas") + slurm("78", user="atlas02|other"), 1),
        (blah("77"), slurm(user="atlas01|atlas") + slurm("78", user="sgm01|atlas"), 1),
        (blah("77"), slurm(user="atlas01|atlas") + slurm("78", user="student1|physics"), 0),
        (blah("77.pbs") + blah("78.pbs"), pbs() + "03/10/2026 12:00:00;D;78.pbs;requestor=pilot@ce\n", 0),
        (
            blah("77") + blah("78"),
            sge() + sge(78).replace(f"{END - HOUR}:{END}:0:0:{HOUR}", "0:0:0:0:0").replace("1800", "0"),
            0,
        ),
    ],
    ids=[
        *("requeued", "one run dropped", "mended", "id used again", "withheld VO", "local user"),
        *("pool account", "grid group", "numbered local user", "deleted in PBS", "never started in SGE"),
    ],
)
def test_only_grid_usage_that_is_due_counts_as_lost(grid, blah_lines, batch_lines, lost):
    result = grid(blah_lines, batch_lines, client=client_cfg(unloader="exclude_vos = ops"))
    alarms = set(result.findings) - {"line_mended", "vo_not_published", "local_job", "used_nothing", "timestamp_offset"}
    assert (result.lost, len(alarms)) == (lost, lost)


def with_log(grid, *runs, blah_line=None, batch_line=None, now=SOON, **table):
    return grid(
        blah_line or blah(), batch_line or batch(), {"apel.log": "".join(runs)}, parser=parser_cfg(), now=now, **table
    )


def test_a_figure_is_confirmed_once_both_programs_have_logged_its_jobs(each_grid):
    assert with_log(each_grid, parser_log(), now=END + DAY).totals[0]["basis"] == "predicted"
    assert with_log(each_grid, parser_log(), client_log()).totals[0]["basis"] == "log"


@pytest.mark.parametrize(
    ("first", "repair", "finding"),
    [
        ({"batch": 0, "kind": "PBS"}, {}, "file_skipped"),
        ({"site": "OLD"}, {"options": REPARSE}, "site_name_mismatch"),
    ],
)
def test_a_corrected_setting_brings_nothing_back_until_the_files_are_parsed_again(grid, first, repair, finding):
    runs = [parser_log(**first), client_log(records=0), parser_log(END + 2 * DAY, blah=None, batch=None)]
    assert outcome(with_log(grid, *runs)) == (0, 1, {finding})
    runs += [parser_log(END + 3 * DAY, **repair), client_log(END + 3 * DAY + 60)]
    assert outcome(with_log(grid, *runs)) == (1, 0, set())


@pytest.mark.parametrize("half", [{"blah": None, "options": REPARSE}, {}], ids=["only reparsed", "only forgotten"])
def test_half_the_repair_of_a_site_name_is_not_enough(grid, half):
    runs = parser_log(site="OLD"), client_log(records=0), parser_log(END + 2 * DAY, **half)
    assert outcome(with_log(grid, *runs)) == (0, 1, {"site_name_mismatch"})


def test_jobs_that_were_sent_under_the_sites_former_name_are_no_loss(grid):
    assert outcome(with_log(grid, parser_log(site="OLD"), client_log())) == (1, 0, set())


@pytest.mark.parametrize(
    "values", [{"user": LONG}, {"user": LATIN}, {"factor": "undefined"}, {"memory": -1}], ids=range(4)
)
def test_a_log_that_shows_a_line_loaded_and_sent_overrules_the_prediction(grid, values):
    assert outcome(with_log(grid, parser_log(), client_log(), batch_line=batch(**values))) == (1, 0, set())


@pytest.mark.parametrize(("version", "findings"), [("2.5.0", {"client_misconfigured"}), ("2.1.0", set())])
def test_jobs_that_were_sent_before_a_setting_broke_stay_published(grid, version, findings):
    result = with_log(
        grid, parser_log(), client_log(version=version), client=client_cfg(unloader="dict_benchmark_type")
    )
    assert outcome(result) == (1, 0, findings)


def test_a_run_over_a_gap_says_nothing_of_the_jobs_before_it(grid):
    gap = client_cfg(unloader="interval = gap\ngap_start = 2026-03-11\ngap_end = 2026-03-11")
    log = client_log().replace("Getting records updated since: None", "Finding records with end times between:")
    assert outcome(with_log(grid, parser_log(), log, client=gap)) == (0, 1, {"outside_gap"})


def test_a_log_that_starts_long_after_a_job_says_nothing_against_it(grid):
    later = END + 9 * DAY
    assert outcome(
        with_log(grid, parser_log(later, None, None), client_log(later + 60, records=0, is_first=False))
    ) == (
        1,
        0,
        set(),
    )


def test_a_window_after_the_clients_last_run_still_knows_that_it_has_stopped(each_grid):
    each_grid.read({"blah-1": blah(), "batch-1": batch(), "apel.log": client_log(END - 90 * DAY)})
    assert each_grid.check(window=MARCH).findings == {"client_not_running": [JOB]}


def test_a_client_that_has_not_run_for_three_days_has_stopped_though_no_job_waits(grid):
    assert outcome(with_log(grid, parser_log(), client_log(), now=END + 5 * DAY)) == (1, 0, {"client_not_running"})
    assert grid.check(window=Window(until_ms=SOON * 1000)).findings == {}


def test_the_log_cannot_clear_a_job_record_that_only_the_server_checks(grid):
    client, line = client_cfg(unloader="send_ur = true"), batch(start=END + 1)
    assert set(with_log(grid, parser_log(), client_log(), batch_line=line, client=client).findings) == {
        "end_before_start"
    }


def test_a_crash_on_another_host_is_over_once_its_log_shows_a_whole_run(grid):
    log = parser_log(END + 3 * DAY, None, None)
    result = grid(BLAHS, files={"batch-1": batch(user=LATIN), "batch-2": batch(OTHER) + batch(JOBS[2]), "log": log})
    assert outcome(result) == (2, 1, {"not_utf8"})
