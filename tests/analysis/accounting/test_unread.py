"""Files of which the store does not tell enough."""

import shlex

from logpipe.parsers.apel import common
from tests.analysis.accounting.apel import JOB, OTHER, batch, blah, client_cfg, parser_cfg


def test_a_file_that_apel_reads_and_the_store_lacks_is_named_and_its_jobs_are_not_called_lost(grid):
    on_disk = {"batch-2": batch(OTHER), "batch-20260311-ce1.bak": batch(), "batch-empty": ""}
    result = grid(blah() + blah(OTHER), batch(), on_disk=on_disk, parser=parser_cfg())
    assert (result.findings, result.unverified) == (
        {},
        {"blah_without_batch": [OTHER], "file_not_ingested": ["batch-2"]},
    )
    assert f"logpipe ingest --site NORTH {grid.folder}/batch-2*" in result.gaps


def test_lines_without_a_verdict_are_not_ok_until_the_advised_command_has_read_them_again(grid, logpipe, monkeypatch):
    def as_released(parser, *arguments, feed=common.LineParser.feed):
        records, used = feed(parser, *arguments)
        for record in records:
            del record.events[0]["apel.rules_version"]
        return records, used

    monkeypatch.setattr(common.LineParser, "feed", as_released)
    grid.read({"blah-1": blah(), "batch-1": batch()})
    monkeypatch.undo()
    (grid.folder / "batch-1").rename(grid.folder / "batch-1.1")
    store = "--data-dir", grid.config.data_dir
    flags = *store, "--client-cfg", grid.write("client.cfg", client_cfg())
    line = logpipe("accounting", *flags, "--check", status=3).stdout
    assert "2 files must be read again" in line
    logpipe(*shlex.split(line.partition("again: logpipe ")[2].partition("; otherwise")[0]), *store, "--timezone", "UTC")
    assert "1 job published" in logpipe("accounting", *flags, "--check").stdout
    assert len(logpipe("search", *store, "--json", f'job.id:"{JOB}"').stdout.splitlines()) == 2


def test_files_in_a_subfolder_that_neither_apel_nor_ingest_reads_are_named(grid):
    on_disk = {
        "march/blah-2": blah(OTHER),
        "march/batch-2": batch(OTHER),
        "old/batch-1": batch(),
        "old/batch-3": b"\xff",
    }
    result = grid(blah(), batch(), on_disk=on_disk, parser=parser_cfg())
    assert (result.findings, result.unverified) == ({}, {"file_not_ingested": ["batch-2", "blah-2"]})
