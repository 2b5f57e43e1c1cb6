"""`logpipe accounting` as its users run it."""

import csv
import time
from pathlib import Path

import pytest

from tests.analysis.accounting.apel import (
    CE,
    DAY,
    END,
    JOB,
    OTHER,
    PASSWORD,
    batch,
    blah,
    client_cfg,
    client_log,
    job_id,
    job_message,
    lsb_acct,
    parser_cfg,
    parser_log,
)
from tests.support.command import eventually

EXAMPLES = Path(__file__).parents[3] / "examples"
FORMULA = "=1+1\x1b[2J"
NO_SPEC = "ce2.example.org:9619/ce2-condor"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def ingest(logpipe, logs, blahs, batches, *flags):
    write(logs, {"blah-1": blahs, "batch-1": batches, "client.cfg": client_cfg()})
    logpipe("ingest", logs, *flags)
    return "--client-cfg", logs / "client.cfg"


def test_json_has_the_findings_and_summaries_and_the_details_beside_them(logpipe_on_each, logs):
    flags = ingest(logpipe_on_each, logs, blah() + blah(OTHER, ce=NO_SPEC), batch() + batch(OTHER))
    report = logpipe_on_each.json("accounting", *flags)
    assert report["findings"] == {"missing_spec": [OTHER]}
    assert report["summaries"] == [
        {"site": "NORTH", "year": 2026, "month": 3, "vo": "atlas", "jobs": 1, "wall_seconds": 3600, "cpu_seconds": 1800}
        | {"normalised_wall": 36_000, "normalised_cpu": 18_000}
    ]
    details = report["details"]["missing_spec"]
    assert [(case["file"], case["offset"]) for case in details["cases"]] == [(str(logs / "batch-1"), len(batch()))]
    assert details["config_changes"][0]["change"].startswith(f"manual_spec2 = {NO_SPEC},")
    assert report["totals"][0]["lost_hs06_wall_hours"] == 10


def test_text_shows_a_few_jobs_of_each_finding_and_all_of_one_that_is_named(logpipe, logs):
    jobs = [job_id(number) for number in range(1, 7)]
    flags = ingest(
        logpipe, logs, blah() + "".join(blah(job, ce=NO_SPEC) for job in jobs[1:]), "".join(map(batch, jobs))
    )
    text = logpipe("accounting", *flags).stdout
    assert ["2026-03", "atlas", "1", "10", "50.0%", "5", "50", "predicted"] in map(str.split, text.splitlines())
    assert "CRITICAL missing_spec: 5 jobs" in text and "and 2 more" in text and f"manual_spec2 = {NO_SPEC}" in text
    assert [line for line in text.splitlines() if len(line) > 100 and str(logs) not in line] == []
    assert jobs[-1] not in text
    assert jobs[-1] in logpipe("accounting", *flags, "--finding", "missing_spec").stdout


def test_a_fault_is_shown_once_with_the_jobs_that_go_down_with_it(logpipe, logs):
    flags = ingest(logpipe, logs, blah() + blah(OTHER), batch() + batch(OTHER, user="u" * 21))
    place = f"{logs / 'batch-1'}, byte {len(batch())}"
    cause = f"{OTHER}: the user name has 21 characters, and APEL takes 20"
    lines = [line.strip() for line in logpipe("accounting", *flags).stdout.splitlines()]
    at = lines.index("CRITICAL value_refused: 2 jobs")
    assert lines[at + 1 : at + 6] == [place, cause, "2 jobs go down with it:", JOB, OTHER]
    (fault,) = logpipe.json("accounting", *flags)["details"]["value_refused"]["faults"]
    assert (fault["job_id"], fault["offset"], fault["lost_jobs"]) == (OTHER, len(batch()), 2)
    rows = csv.DictReader(logpipe("accounting", *flags, "--csv", "--finding", "all").stdout.splitlines())
    assert [row["cause"] for row in rows] == [f"{place}: {cause}"] * 2


def test_an_excerpt_of_client_cfg_gives_totals_and_is_not_ok(logpipe, logs):
    flags = ingest(logpipe, logs, blah(), batch())
    write(logs, {"client.cfg": f"[spec_updater]\nsite_name = NORTH\nmanual_spec1 = {CE},HEPSPEC,10\n"})
    assert logpipe.json("accounting", *flags)["totals"][0]["hs23_hours"] == 10
    assert "taken for an excerpt" in logpipe("accounting", *flags, "--check", status=3).stdout


def test_month_vo_and_finding_narrow_the_result(logpipe, logs):
    blahs = blah() + blah(OTHER, END + 30 * DAY) + blah(job_id(3), fqan="/cms")
    flags = ingest(logpipe, logs, blahs, batch(start=0))
    report = logpipe.json("accounting", *flags, "--month", "2026-03", "--vo", "ATLAS")
    assert (report["findings"], len(report["totals"])) == ({"zero_start_time": [JOB]}, 1)
    report = logpipe.json("accounting", *flags, "--finding", "blah_without_batch")
    assert report["findings"] == {"blah_without_batch": [OTHER, job_id(3)]}


def test_an_id_stays_text_in_a_spreadsheet_and_a_terminal(logpipe, logs):
    flags = ingest(logpipe, logs, blah(fqan="/=SUM(A1)") + blah(FORMULA), batch())
    (case,) = csv.DictReader(logpipe("accounting", *flags, "--csv", "--finding", "all").stdout.splitlines())
    assert (case["finding"], case["job_id"]) == ("blah_without_batch", "'=1+1\\x1b[2J")
    totals = csv.DictReader(logpipe("accounting", *flags, "--csv").stdout.splitlines())
    assert [(row["vo"], row["jobs"]) for row in totals] == [("'=SUM(A1)", "1"), ("atlas", "0")]
    assert "\x1b" not in logpipe("accounting", *flags).stdout


def test_check_prints_one_line_and_exits_as_nagios_expects(logpipe, logs):
    def check(status, *flags):
        (line,) = logpipe("accounting", "--check", *flags, status=status).stdout.splitlines()
        return line

    assert check(3).startswith("ACCOUNTING UNKNOWN - there is no store")
    blahs = blah() * 2 + blah(job_id(4), int(time.time())) + blah(OTHER, fqan="/cms") + blah(job_id(3), fqan="/lhcb")
    flags = ingest(logpipe, logs, blahs, batch() + batch(OTHER, cpu=DAY))
    assert check(0, *flags, "--vo", "atlas").startswith("ACCOUNTING OK - 1 job published, 0 lost (predicted) | ")
    assert "cpu_exceeds_cores 1" in check(1, *flags, "--vo", "cms")
    assert "lost_jobs=1 pending=1" in check(2, *flags)
    assert "no APEL line" in check(3, *flags, "--month", "2020-01")
    assert "--mnth" in check(3, "--mnth")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--month", "March"), "is not a month such as"),
        (("--month", "2026-03", "--since", "1d"), "not both"),
        (("--finding", "mising_spec"), "did you mean missing_spec"),
        (("--client-cfg", "nowhere.cfg"), "nowhere.cfg: No such file"),
    ],
)
def test_wrong_usage_is_one_line(logpipe, flags, cause):
    (line,) = logpipe("accounting", *flags, status=2).stderr.splitlines()
    assert cause in line


def test_a_client_cfg_for_another_site_says_whose_lines_there_are(logpipe, logs):
    flags = ingest(logpipe, logs, blah(), batch(), "--site", "N1")
    assert "the APEL lines of N1; --site" in logpipe("accounting", *flags).stdout
    assert logpipe.json("accounting", *flags, "--site", "N1")["summaries"][0]["normalised_wall"] == 36_000


def test_messages_are_compared_with_no_configuration(logpipe, logs):
    ingest(logpipe, logs, blah(), batch(), "--site", "NORTH")
    write(logs, {"outgoing/1": job_message({"CpuDuration": 1})})
    assert logpipe.json("accounting", "--published", logs / "outgoing")["findings"] == {"published_differs": [JOB]}


def test_the_config_file_gives_files_and_dated_specs_and_the_password_goes_nowhere(logpipe, logs):
    spec = f'[[accounting.spec]]\nce = "{CE}"\ntype = "HEPSPEC"\nvalue = 5\nuntil = 2026-04-01\n'
    table = f'[[accounting]]\nclient_cfg = "client.cfg"\nparser_cfg = "parser.cfg"\n{spec}'
    write(logs, {"logpipe.toml": table, "parser.cfg": parser_cfg()})
    flags = ingest(logpipe, logs, blah(), batch())
    config = "--config", logs / "logpipe.toml"
    assert logpipe.json("accounting", *config, *flags)["summaries"][0]["normalised_wall"] == 18_000
    results = [logpipe("accounting", *config), logpipe("correlate", *config)]
    assert logpipe.count("event.dataset:logpipe.accounting_summary AND accounting.normalised_wall:18000") == 1
    assert PASSWORD not in "".join(result.stdout + result.stderr for result in results)
    assert not any(PASSWORD.encode() in path.read_bytes() for path in logpipe.data_dir.iterdir())


def test_ingest_takes_folders_prefixes_type_site_and_logs_from_parser_cfg(logpipe, logs):
    parser = parser_cfg(kind="LSF", folder=logs, batch="lsb.acct", more="subdirs = true")
    files = {"blah-1": blah("77"), "old/blah-2": blah("78"), "old/lsb.acct.1": lsb_acct(), "batch-1": batch()}
    client = client_cfg(logging="logfile = client.log")
    write(
        logs, files | {"parser.cfg": parser, "apel.log": parser_log(), "client.cfg": client, "client.log": client_log()}
    )
    logpipe("ingest", "--parser-cfg", logs / "parser.cfg")
    stored = {(Path(event["log.file.path"]).name, event["site.name"]) for event in logpipe.search()}
    assert stored == {(name, "NORTH") for name in ("blah-1", "lsb.acct.1", "apel.log", "client.log")}


def test_run_follows_apels_folder_and_a_stopped_agent_makes_the_check_unknown(logpipe, logs):
    write(logs, {"parser.cfg": parser_cfg(), "logpipe.toml": 'heartbeat_interval = "1s"'})
    with logpipe.running("--parser-cfg", logs / "parser.cfg", "--config", logs / "logpipe.toml"):
        write(logs, {"blah-1": blah(), "batch-1": batch()})
        eventually(lambda: logpipe.count() == 2 and logpipe.count("event.dataset:logpipe.heartbeat"))
    eventually(lambda: logpipe("accounting", "--check", status=None).returncode == 3)
    report = logpipe.json("accounting")
    assert report["silent_sources"] and report["summaries"][0]["site"] == "NORTH"


def test_the_examples_lose_jobs_for_three_reasons(logpipe):
    logpipe("ingest", EXAMPLES / "north/apel", "--site", "NORTH")
    configs = [f"--{name}-cfg={EXAMPLES}/apel-config/{name}.cfg" for name in ("client", "parser")]
    report = logpipe.json("accounting", *configs)
    assert {"blah_missing_field", "batch_malformed", "blah_without_batch"} <= set(report["findings"])
    assert report["warnings"] == []
