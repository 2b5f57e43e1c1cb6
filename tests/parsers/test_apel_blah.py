import pytest
from hypothesis import given

from logpipe.parsers.apel.blah import FORMAT
from tests.support.parsing import assert_chunking_is_invisible, damaged, events, recognised

ITEMS = {
    "timestamp": "2026-03-10 08:15:30",
    "userDN": "/DC=org/DC=example/CN=Robot: Pilot, Zoë=1",
    "userFQAN": "/atlas/ca/Role=pilot/Capability=NULL",
    "ceID": "CE01.example.org:9619/batch.example.org-condor",
    "jobID": "77.0_ce01.example.org",
    "lrmsID": "batch.example.org#120.3#1773100000",
    "localUser": "4100",
}


def line(**changes):
    return " ".join(f'"{key}={value}"' for key, value in (ITEMS | changes).items() if value is not None)


def only(text, **options):
    (event,) = events(FORMAT, text, **options)
    return event


FILE = f"{line()}\n{line(userDN=None)}\nstray text\n{line(timestamp=None)}\n{line(clientID='c1')}\n"


def test_a_line_gives_every_field_and_its_time_is_utc_in_any_zone():
    assert only(line(clientID="c_9"), zone="Asia/Tokyo") == {
        "@timestamp": "2026-03-10T08:15:30.000Z",
        "event.time_source": "record",
        "event.dataset": "apel.blah",
        "event.action": "job_mapped",
        "message": line(clientID="c_9"),
        "job.id": "batch.example.org#120.3#1773100000",
        "apel.condor_id": "120.3",
        "apel.grid_job_id": "77.0_ce01.example.org",
        "apel.client_id": "c_9",
        "apel.rules_version": 1,
        "user.name": "4100",
        "user.dn": "/DC=org/DC=example/CN=Robot: Pilot, Zoë=1",
        "ce.id": "CE01.example.org:9619/batch.example.org-condor",
        "ce.host": "ce01.example.org",
        "ce.port": 9619,
        "vo.fqan": "/atlas/ca/Role=pilot/Capability=NULL",
        "apel.fqans": ["/atlas/ca/Role=pilot/Capability=NULL"],
        "vo.name": "atlas",
        "apel.vo_group": "/atlas/ca",
        "apel.vo_role": "Role=pilot",
    }


@pytest.mark.parametrize("fqan", ["/cms", "", '" "userFQAN=/ops', '/cms" "userFQAN=', '" "userFQAN='.join(["/a"] * 60)])
@pytest.mark.parametrize("changes", [{}, {"clientID": "c1"}, {"localUser": None}, {"jobID": ""}])
def test_the_order_of_the_keys_changes_nothing(fqan, changes):
    items = ITEMS | changes | {"userFQAN": fqan}
    backwards = " ".join(f'"{key}={value}"' for key, value in reversed(items.items()) if value is not None)
    assert only(backwards) == only(line(**items)) | {"message": backwards}


def test_the_first_fqan_counts_and_all_are_listed():
    event = only(line(userFQAN='/cms/Role=a" "userFQAN=/ops'))
    assert (event["vo.name"], event["apel.fqans"]) == ("cms", ["/cms/Role=a", "/ops"])


@pytest.mark.parametrize(
    ("fqan", "parts"),
    [
        ("/dteam", ("dteam", "/dteam", None)),
        ("/a/b/ROLE=NULL/Capability=NULL", ("a", "/a/b", "ROLE=NULL")),
        ("/a/b;/c/Role=x", ("a", "/a/b", None)),
        ("/None/Role=NULL", ("None", "/None", "Role=NULL")),
    ],
)
def test_an_fqan_splits_into_vo_group_and_role(fqan, parts):
    event = only(line(userFQAN=fqan))
    assert (event["vo.name"], event["apel.vo_group"], event.get("apel.vo_role")) == parts
    assert "apel.problem" not in event


@pytest.mark.parametrize("fqan", ["", "atlas", '" "userFQAN=/atlas'])
def test_an_empty_or_relative_first_fqan_is_unusable(fqan):
    event = only(line(userFQAN=fqan))
    assert event["apel.problem"] == "fqan_unusable"
    assert not event.keys() & {"vo.name", "apel.vo_group", "apel.vo_role"}


@pytest.mark.parametrize("key", ["timestamp", "userDN", "userFQAN", "ceID", "jobID", "lrmsID"])
def test_a_line_without_a_required_key_is_kept_and_marked(key):
    event = only(line(**{key: None}))
    assert (event["apel.problem"], event["user.name"]) == ("blah_missing_field", "4100")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (line(localUser=None, jobID="", userDN="/" + "ë" * 254), None),
        (line(userDN=""), "value_refused"),
        (line(ceID="NULL"), "value_refused"),
        (line(userDN="/" + "x" * 255), "value_refused"),
        (line() + " \n", "blah_rejected"),
        (line().replace('" "', '"  "', 1), "blah_rejected"),
        (line(userDN='/CN=A "Bo" C'), "blah_rejected"),
        (line(timestamp="2026-03-10 08:15:30Z"), "blah_rejected"),
        (line(timestamp="2026-03-10T08:15:30"), None),
    ],
)
def test_a_line_says_what_apel_makes_of_it(text, problem):
    assert only(text).get("apel.problem") == problem


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r"/CN=A \"B\" \"C=\\", '/CN=A "B" "C=\\'),
        (r"/CN=ends in \"", '/CN=ends in "'),
        ('/CN=A "B" C', '/CN=A "B" C'),
        (r"/CN=Zo\xC3\xAB", r"/CN=Zo\xC3\xAB"),
    ],
)
def test_quotes_and_backslashes_in_a_value_are_read(written, meant):
    event = only(line(userDN=written))
    assert (event["user.dn"], event["vo.name"]) == (meant, "atlas")


@pytest.mark.parametrize(
    ("job_id", "short"), [("31.2_ce.example.org", "31.2"), ("31_ce", None), ("31.pbs", None), ("ce#7", None)]
)
def test_only_htcondor_ids_give_a_cluster_and_proc(job_id, short):
    assert only(line(lrmsID=job_id)).get("apel.condor_id") == short


@pytest.mark.parametrize(
    ("ce_id", "place"),
    [
        ("a.example.org:2811/nordugrid-pbs-q", ("a.example.org", 2811)),
        ("a.example.org/blah-lsf", ("a.example.org", None)),
    ],
)
def test_a_ce_id_gives_its_host_and_any_port(ce_id, place):
    event = only(line(ceID=ce_id))
    assert (event["ce.host"], event.get("ce.port")) == place


def test_a_torn_line_never_gives_part_of_a_value():
    whole = line()
    id_is_whole = whole.index(' "localUser')
    for cut in range(whole.index(' "userDN'), len(whole)):
        event = only(whole[:cut])
        assert event.get("job.id") == (ITEMS["lrmsID"] if cut >= id_is_whole else None)
        assert "apel.problem" in event or cut >= id_is_whole
        assert "user.name" not in event


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (line(timestamp="2026-02-30 00:00:00"), "timestamp"),
        (line(timestamp="10/03/2026 08:00"), "YYYY-MM-DD"),
        (line(timestamp="0001-01-01 00:00:00"), "1970"),
        (line()[:60] + line(), "run together"),
        (line()[40:], "not a blah line"),
        ("disk quota exceeded", "not a blah line"),
    ],
)
def test_a_line_that_cannot_be_understood_is_kept_with_the_cause(text, cause):
    _, bad, good = events(FORMAT, f"{line()}\n{text}\n{line()}\n")
    assert (bad["event.dataset"], bad["message"], good["vo.name"]) == ("logpipe.unparsed", text.strip(), "atlas")
    assert cause in bad["error.message"]


def test_a_saved_terminal_session_reads_like_the_file():
    saved = f"\ufeffMarch records\r\n[root@ce01 apel]# cat blah-*\r\n\r\n  {line()}  \r\nroot@ce01:~$ "
    assert recognised(saved) is FORMAT
    verdict = {"apel.problem": "blah_rejected", "apel.detail": "it does not end with the quote of its last item"}
    assert only(saved) == only(line()) | verdict


def test_a_byte_that_is_not_utf8_is_replaced():
    assert only(line(userDN="/CN=é").encode("latin-1"))["user.dn"] == "/CN=\ufffd"


def test_text_that_only_quotes_a_line_is_not_recognised():
    assert recognised(line()) is FORMAT
    assert recognised("Some prose.\n" * 10 + line()) is None
    assert recognised(f"echo {line()}\n") is None


def test_a_restart_at_any_byte_changes_nothing():
    assert_chunking_is_invisible(FORMAT, "title\n" + FILE)


@given(damaged(FILE))
def test_damaged_input_never_raises_and_reads_the_same_in_pieces(case):
    assert_chunking_is_invisible(FORMAT, *case)
