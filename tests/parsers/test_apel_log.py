import pytest
from hypothesis import given

from logpipe.parsers.apel.log import FORMAT
from tests.analysis.accounting.apel import END, client_log, parser_log
from tests.support.parsing import assert_chunking_is_invisible, damaged, events, recognised

PARALLEL = "Parser will retrieve per-processor accounting information."
LOG = parser_log(END, blah=(5, 2), batch="(1406, 'too long')", options=(PARALLEL,)) + client_log(
    crash="DataError: 1264"
)
PIPELINE_SAMPLES = {"apelclient.log": client_log(records=7)}


def facts(text, **options):
    wanted = [event for event in events(FORMAT, text, **options) if "event.action" in event]
    return [{name: value for name, value in each.items() if name.startswith(("apel.", "event.a"))} for each in wanted]


def test_the_last_line_of_each_fact_has_all_of_it():
    parser, client = {"apel.program": "apelparser"}, {"apel.program": "apelclient"}
    started, site = {"event.action": "run_started", "apel.version": "2.5.0"}, {"apel.site": "NORTH"}
    assert facts(LOG) == [
        parser | started,
        (parser | site | {"event.action": "file_parsed", "apel.file": "blah-20260311-ce1", "apel.batch_type": "blah"})
        | {"apel.records": 5, "apel.skipped_lines": 2},
        (parser | site | {"event.action": "file_refused", "apel.file": "batch-20260311-ce1"})
        | {"apel.batch_type": "HTCondor", "apel.options": ["parallel"], "apel.detail": "(1406, 'too long')"},
        parser | {"event.action": "run_finished"},
        client | started,
        client | {"event.action": "run_failed", "apel.detail": "DataError: 1264"},
    ]


@pytest.mark.parametrize("records", [0, 7])
def test_the_client_says_how_much_it_unloaded(records):
    assert facts(client_log(records=records))[1]["apel.records"] == records


def test_its_times_are_local():
    assert events(FORMAT, LOG, zone="Europe/Rome")[1]["@timestamp"] == "2026-03-10T11:00:00.001Z"


def test_a_saved_terminal_session_reads_like_the_file():
    saved = "\ufeffAPEL, 10 March\r\n$ cat apel.log\r\n\r\n" + LOG.replace("\n", " \r\n") + "$ "
    assert recognised(saved) is recognised(LOG) is FORMAT
    assert events(FORMAT, saved) == events(FORMAT, LOG)


def test_other_text_among_its_lines_is_kept():
    assert events(FORMAT, LOG + "Killed\n")[-1]["event.dataset"] == "logpipe.unparsed"


def test_another_programs_log_in_the_same_layout_is_not_recognised():
    assert recognised("2026-03-10 12:00:00,000 - client - INFO - Connected.\n") is None


def test_a_restart_at_any_byte_changes_nothing():
    assert_chunking_is_invisible(FORMAT, parser_log(batch=None, crash="OSError"))


@given(damaged(LOG))
def test_damaged_input_never_raises_and_reads_the_same_in_pieces(case):
    assert_chunking_is_invisible(FORMAT, *case)
