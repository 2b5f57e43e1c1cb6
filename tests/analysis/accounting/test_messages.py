"""APEL's outgoing messages against what it should have sent."""

import pytest

from logpipe.errors import UsageError
from logpipe.stores.window import Window
from tests.analysis.accounting.apel import (
    DAY,
    END,
    HOUR,
    JOB,
    OTHER,
    batch,
    blah,
    client_cfg,
    job_message,
    stamp,
    summary_message,
    sync_message,
)

NO_LEVEL = {"ServiceLevelType": None, "ServiceLevel": None}


def usage_record(level):
    return (
        '<?xml version="1.0" ?><urf:UsageRecords xmlns:urf="http://example.org/car"><urf:UsageRecord>'
        f"<urf:JobIdentity><urf:LocalJobId>{JOB}</urf:LocalJobId></urf:JobIdentity><urf:Site>NORTH</urf:Site>"
        f"<urf:WallDuration>PT{HOUR}S</urf:WallDuration><urf:ServiceLevel>{level}</urf:ServiceLevel>"
        f"<urf:EndTime>{stamp(END, '%Y-%m-%dT%H:%M:%SZ')}</urf:EndTime></urf:UsageRecord></urf:UsageRecords>"
    )


FORMS = {
    "job v0.3": lambda level: job_message({"ServiceLevel": level}),
    "job v0.4": lambda level: job_message({"ServiceLevel": f"{{HEPSPEC: {level}}}"}, version="v0.4"),
    "job XML": usage_record,
    "as saved on Windows": lambda level: "\ufeff" + job_message({"ServiceLevel": level}).replace("\n", " \r\n")[:-5],
    "summary v0.2": lambda level: summary_message({"ServiceLevel": level}),
    "summary v0.3": lambda level: summary_message(
        NO_LEVEL | {"NormalisedWallDuration": level * HOUR}, header="summary-job-message: v0.3"
    ),
    "summary v0.4": lambda level: summary_message(
        NO_LEVEL | {"ServiceLevel": f"{{Si2k: {level * 250}}}"}, header="summary-job-message: v0.4"
    ),
    "normalised v0.4": lambda level: summary_message(
        NO_LEVEL | {"NormalisedWallDuration": f"{{HEPSPEC: {level * HOUR}}}"}, header="normalised-summary-message: v0.4"
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_message_is_compared(grid, form):
    assert grid(blah(), batch(), messages=[FORMS[form](10)]).findings == {}
    wrong = grid.check(grid.table(messages=[FORMS[form](11)]))
    assert set(wrong.findings) == {"summary_differs" if form.startswith(("summary", "norm")) else "published_differs"}


def test_a_vo_that_the_summaries_lack_is_named(grid):
    result = grid(blah() + blah(OTHER, fqan="/cms"), batch() + batch(OTHER), messages=[summary_message({})])
    assert result.findings == {"summary_differs": ["2026-03 cms"]}


def test_a_job_of_a_filtered_vo_should_not_have_been_sent(grid):
    result = grid(blah(), batch(), client=client_cfg(unloader="exclude_vos = atlas"), messages=[job_message({})])
    assert result.findings == {"published_unexpected": [JOB], "vo_not_published": [JOB]}


def test_jobs_from_before_the_first_message_are_not_expected_in_it(grid):
    earlier = END - DAY
    assert (
        grid(blah() + blah(OTHER, earlier), batch() + batch(OTHER, earlier), messages=[job_message({})]).findings == {}
    )


def test_messages_that_lag_behind_the_present_are_pending(grid):
    messages = [job_message({}), summary_message({}), sync_message(1)]
    result = grid(blah() + blah(OTHER), batch() + batch(OTHER), messages=messages, now=END + DAY)
    assert (result.findings, set(result.pending)) == ({}, {"summary_differs", "sync_differs"})
    (grid.folder / "outgoing/69af0000" / f"{1:014x}").unlink()
    assert grid.check(grid.table(messages=messages[:1]), END + DAY).pending["not_published"] == [OTHER]


def test_part_of_a_month_is_not_compared_with_its_summary(grid):
    grid.read({"blah-1": blah() + blah(OTHER, END - DAY), "batch-1": batch() + batch(OTHER, END - DAY)})
    assert grid.check(grid.table(messages=[job_message({}), sync_message(2)]), window=Window(END * 1000)).findings == {}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("a note\n", "is no job, summary or sync message"),
        (usage_record(10)[:-9], "its XML cannot be read"),
        (job_message({"Site": "SOUTH"}), "records of the other site SOUTH: 1"),
        (job_message({"EndTime": "9" * 18}), "no usable LocalJobId or EndTime: 1"),
        (sync_message(1, month=13), "no usable Year, Month or NumberOfJobs: 1"),
        (sync_message(1, month=1), "2026-01: the store has no job of that month"),
    ],
)
def test_what_cannot_be_compared_is_named(grid, text, reason):
    result = grid(blah(), batch(), messages=[text, job_message({})])
    assert result.findings == {}
    assert reason in result.left_out


def test_a_missing_folder_is_an_error(grid):
    with pytest.raises(UsageError, match="nowhere: No such file"):
        grid(blah(), batch(), published=grid.folder / "nowhere")


@pytest.mark.parametrize("messages", [[], [sync_message(1)]], ids=["empty", "only sync"])
def test_a_folder_without_jobs_or_summaries_loses_every_job_that_is_due(grid, messages):
    (grid.folder / "outgoing").mkdir()
    result = grid(blah(), batch(), messages=messages, published=grid.folder / "outgoing")
    assert (result.findings, result.published, result.lost) == ({"not_published": [JOB]}, 0, 1)


@pytest.mark.parametrize("message", [job_message({}), summary_message({})], ids=["jobs", "summaries"])
def test_a_figure_that_the_messages_hold_says_so(grid, message):
    assert grid(blah(), batch(), messages=[message]).totals[0]["basis"] == "messages"
