"""`holds`, `clusters` and `cluster`, as an operator sees them."""

import csv
import io
import json

import pytest

from logpipe.causes.clustering import cluster_lines
from logpipe.causes.rules import load_rules
from tests.analysis.condor import (
    AUTH,
    CE,
    DISK,
    HOST,
    MEMORY,
    SPOOLING,
    ad,
    held,
    hold_table,
    job_table,
    refused,
    released,
    routed,
)
from tests.support.command import Logpipe

OTHER = "submit2.example.org"
OTHER_CE = "ce02.example.org"
SITES = {"LOGPIPE_SITES": '{"ce0*": "NORTH"}'}

LOG = "".join(
    [
        routed("1.0", "01:00:00", OTHER_CE) + held("1.0", "02:00:00", MEMORY),
        *(held(f"{job}.0", f"09:{job:02}:00") for job in (9, 10, 11)),
        released("11.0", "09:30:00") + held("11.0", "09:40:00") + released("11.0", "09:50:00"),
        *(held(f"{job}.0", "10:00:00", SPOOLING) for job in range(20, 26)),
    ]
)
ADS = ad("9.0", "11:00:00", "09:05:00", host=OTHER, owner="bob") + ad("2.0", "11:00:00", "10:30:00", MEMORY, host=OTHER)


def fill(logpipe, logs):
    (logs / "EventLog").write_text(LOG)
    (logs / "ads.txt").write_text(ADS)
    logpipe("ingest", logs, "--host", HOST, "--site", "NORTH", env=SITES)
    return logpipe


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """Shared, so only for reading."""
    return fill(Logpipe(tmp_path_factory.mktemp("store") / "data"), tmp_path_factory.mktemp("logs"))


def summary(report):
    return [(cause["category"], cause["jobs"], cause["holds"], cause["still_held"]) for cause in report["causes"]]


def test_causes_are_ranked_by_distinct_jobs_with_routine_last(logpipe_on_each, logs):
    report = fill(logpipe_on_each, logs).json("holds", "--since", "2026-03-10T02:00")
    assert summary(report) == [("authentication", 4, 5, 3), ("memory", 2, 2, 2), ("user", 6, 6, 6)]
    top = report["causes"][0]
    assert (top["first_seen"], top["last_seen"]) == ("2026-03-10T09:05:00.000Z", "2026-03-10T09:40:00.000Z")
    assert (top["sites"], top["ces"], top["submit_hosts"]) == ({"NORTH": 4}, {CE: 4}, {HOST: 3, OTHER: 1})
    assert (sum(top["histogram"]), top["example"]["reason"], top["new"]) == (5, AUTH, True)
    assert top["advice"] == load_rules().advice("authentication")
    new = logpipe_on_each.json("holds", "--new", "--since", "2026-03-10T09:00", "--until", "2026-03-10T12:00")
    assert [cause["category"] for cause in new["causes"]] == ["authentication", "user"]


def test_the_text_has_all_that_an_incident_needs_within_100_columns(filled):
    text = filled("holds").stdout
    assert max(map(len, text.splitlines())) <= 100
    for part in (
        "1. authentication: 4 jobs held 5 times, 3 still held",
        "NORTH",
        CE,
        "█",
        "09:05 to 09:40",
        "map file",
    ):
        assert part in text.split("\n\n")[1]
    assert "3. routine: 6 jobs" in text
    assert "And 2 more" in filled("holds", "--limit", 1).stdout


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("site", {"NORTH": 12}),
        ("ce", {CE: 5, OTHER_CE: 1, None: 6}),
        ("user", {"alice": 1, "bob": 1, None: 10}),
        ("category", {"authentication": 4, "memory": 2, "user": 6}),
    ],
)
def test_by_ranks_other_things(filled, by, expected):
    assert {group["name"]: group["jobs"] for group in filled.json("holds", "--by", by)["groups"]} == expected


def test_by_as_text_and_csv(filled):
    text = filled("holds", "--by", "ce").stdout
    assert f"1. {CE}: 5 jobs" in text
    assert max(map(len, text.splitlines())) <= 100
    first = next(csv.DictReader(io.StringIO(filled("holds", "--by", "ce", "--csv").stdout)))
    assert (first["ce"], first["jobs"]) == (CE, "5")


@pytest.mark.parametrize(
    ("flags", "jobs"),
    [(("--ce", "CE02"), 1), (("--user", "b*"), 1), (("--site", "SOUTH"), 0), (("--submit-host", OTHER), 2)],
)
def test_filters(filled, flags, jobs):
    assert filled.json("holds", *flags)["jobs"] == jobs


def test_a_filter_that_fits_nothing_suggests_what_would(filled):
    assert "did you mean memory" in filled("holds", "--category", "memroy").stderr


def test_a_hold_from_before_the_window_is_not_in_it_but_is_still_active(filled):
    window = ("--since", "2026-03-10T09:00", "--category", "memory")
    assert filled.json("holds", *window)["jobs"] == 1
    assert filled.json("holds", "--active", *window)["submit_hosts"] == {HOST: ["1.0"], OTHER: ["2.0"]}


def test_active_with_until_is_the_state_at_that_time(filled):
    report = filled.json("holds", "--active", "--until", "2026-03-10T09:20", "--submit-host", HOST)
    assert report["submit_hosts"] == {HOST: ["1.0", "9.0", "10.0", "11.0"]}


def test_ids_are_commands_for_each_submit_host_without_routine_holds(filled):
    assert filled("holds", "--active", "--ce", CE, "--ids").stdout.splitlines() == [
        f"condor_release -name {HOST} 9.0 10.0",
        f"condor_release -name {OTHER} 9.0",
    ]
    assert filled("holds", "--ce", CE, "--ids", "--all").stdout.endswith(f"{OTHER} 2.0 9.0\n")
    everything = filled("holds", "--ids")
    assert "20.0" not in everything.stdout
    assert "left out 6 jobs" in everything.stderr
    assert "20.0" in filled("holds", "--ids", "--category", "user").stdout
    assert filled("holds", "--ids", "--ce", "nowhere").stdout == ""


def test_text_from_logs_reaches_no_shell_terminal_or_spreadsheet(logpipe):
    ads = ad("1.0", "10:00:00", "09:00:00", "=1+1 \x1b[2J", host="a;reboot")
    ads += ad("2.0", "10:00:00", "09:00:00", "x " * 5000, host="-all")
    result = logpipe("holds", "-", "--ids", input=ads)
    assert (result.stdout, "left out 2 held jobs" in result.stderr) == ("", True)
    text = logpipe("holds", "-", input=ads).stdout
    assert "\x1b" not in text
    assert len(text) < 2000
    rows = csv.DictReader(io.StringIO(logpipe("holds", "-", "--csv", input=ads).stdout))
    assert "'=1+1 \\x1b[2J" in [row["example"] for row in rows]


def test_files_give_what_the_store_gives_and_leave_nothing_behind(filled, logpipe, logs, tmp_path):
    (logs / "ads.txt").write_text(ADS)
    scratch = tmp_path / "tmp"
    scratch.mkdir()
    flags = ("--host", HOST, "--site", "NORTH", "--timezone", "UTC")
    environment = {"TMPDIR": str(scratch), "TZ": "Asia/Tokyo", "LOGPIPE_ES": "not a url", **SITES}
    assert logpipe.json("holds", "-", logs / "ads.txt", *flags, input=LOG, env=environment) == filled.json("holds")
    assert not logpipe.data_dir.exists()
    assert not list(scratch.iterdir())


def test_filtered_ads_with_no_job_id_are_ranked(logpipe):
    ads = "".join(f'GridResource = "condor {CE} {CE}:9619"\nHoldReason = "{why}"\n' for why in (AUTH, DISK, AUTH))
    assert summary(logpipe.json("holds", "-", input=ads)) == [("authentication", 2, 2, 2), ("disk", 1, 1, 1)]


def test_holds_with_no_reason_say_what_to_add(logpipe):
    text = logpipe("holds", "-", input=job_table("10:00:00", {"1.0": "H", "2.0": "R"})).stdout
    assert "1 job, 1 still held" in text
    assert "Add the EventLog" in text


def test_an_empty_queue_is_no_error(logpipe):
    empty = hold_table("10:00:00")
    assert logpipe("holds", "-", "--until", "2026-03-10T10:01", input=empty).stdout == "No holds.\n"


def test_input_that_cannot_be_read_is_named_and_not_taken_for_no_holds(logpipe, logs):
    result = logpipe("holds", "-", logs / "missing", input="Dear reader,\n", status=1)
    assert result.stdout == ""
    assert "error: -: " in result.stderr
    assert "missing" in result.stderr
    batch_view = f"-- Schedd: {HOST} : <192.0.2.1:9618> @ 03/10/26 10:00:00\nOWNER BATCH_NAME SUBMITTED DONE\n"
    assert logpipe("holds", "-", input=batch_view).stdout.startswith("Unknown")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("holds", "--host", HOST), "--submit-host"),
        (("holds", "--ids", "--limit", 1), "leave out"),
        (("holds", "--cluster", "nothing"), "no cluster"),
        (("clusters", "merge", "one"), "clusters merge ID OTHER"),
    ],
)
def test_wrong_usage_says_what_to_change(filled, arguments, message):
    assert message in filled(*arguments, status=2).stderr


def test_holds_and_clusters_only_read(server_url, proxy, index_prefix, tmp_path, logs):
    fill(Logpipe(tmp_path / "data", "--es", server_url, "--index-prefix", index_prefix), logs)
    reader = Logpipe(tmp_path / "none", "--es", proxy.url, "--index-prefix", index_prefix)
    assert len(reader.json("holds")["causes"]) == len(reader.json("clusters")["clusters"]) == 3
    assert all(request.method == "GET" or "/_search" in request.path for request in proxy.requests)
    assert not reader.data_dir.exists()


def test_clusters_lists_shows_decides_and_undoes(logpipe, logs):
    (logs / "more.log").write_text(
        "".join(held("50.0", f"1{n}:00:00", refused(name)) for n, name in enumerate(("zorblat", "quinjo", "vextrel")))
    )
    fill(logpipe, logs)
    ids = {cluster["category"]: cluster["id"] for cluster in logpipe.json("clusters")["clusters"]}
    logpipe("clusters", "name", ids["authentication"][:6], "Token", "trouble")
    logpipe("clusters", "merge", "token trouble", ids["memory"])
    assert "(Token trouble)" in logpipe("clusters").stdout
    shown = logpipe("clusters", "show", ids["memory"]).stdout
    assert f"Cluster {ids['authentication']}" in shown
    assert "2048 megabytes" in shown
    assert summary(logpipe.json("holds", "--cluster", "Token trouble")) == [("authentication", 6, 7, 5)]
    assert "merged" in logpipe("clusters", "undo").stdout
    signature = logpipe.json("clusters", "show", ids["other"])["signatures"][1]["signature"]
    new = logpipe.json("clusters", "split", ids["other"], signature)["new_cluster"]
    assert {cause["id"] for cause in logpipe.json("holds")["causes"]} == {*ids.values(), new}
    rows = csv.DictReader(io.StringIO(logpipe("clusters", "decisions", "--csv").stdout))
    assert [row["action"] for row in rows if row["in_force"] == "true"] == ["name", "split"]


class TestCluster:
    def test_one_final_id_a_line_and_blank_lines_keep_their_place(self, logpipe, logs):
        lines = [refused("zorblat"), "", AUTH, "  ", refused("quinjo"), "odd \f\r \u2028 bytes", refused("vextrel")]
        (logs / "reasons").write_bytes(b"\xef\xbb\xbf" + "\r\n".join(lines).encode().replace(b"odd", b"odd \xff"))
        ids = logpipe("cluster", logs / "reasons").stdout.split("\n")
        assert [bool(id_) for id_ in ids] == [True, False, True, False, True, True, True, False]
        assert ids[0] == ids[4] == ids[6] != ids[2] == cluster_lines([AUTH], load_rules())[0]

    def test_standard_input_gives_the_id_that_events_get_though_secrets_are_redacted(self, logpipe):
        reason = "Transfer failed: the server said password=hunter2 is wrong"
        event = json.loads(logpipe("parse", "-", input=held("1.0", "09:00:00", reason)).stdout)
        assert logpipe("cluster", "-", input=reason).stdout == event["hold.cluster.id"] + "\n"

    def test_a_missing_file_is_named(self, logpipe, logs):
        assert "nothing.txt" in logpipe("cluster", logs / "nothing.txt", status=1).stderr
